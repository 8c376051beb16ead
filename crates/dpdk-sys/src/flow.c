#include "flow.h"

#include <netinet/in.h>

#include <rte_errno.h>

#define ITEM(kind, pair) \
	(struct rte_flow_item){.type = RTE_FLOW_ITEM_TYPE_##kind, .spec = pair, .mask = pair + 1}

static void raw(struct rte_flow_item_raw pair[2], int offset, uint16_t length,
		const uint8_t *bytes, const uint8_t *mask)
{
	pair[0] = (struct rte_flow_item_raw){
		.relative = 1, .offset = offset, .length = length, .pattern = bytes};
	pair[1] = rte_flow_item_raw_mask;
	pair[1].pattern = mask;
}

/* The ESP item ends before the IV, so the SPI and the tag are both matched as raw bytes. They are
 * whole 16-bit words at relative offsets, as Intel's flow director wants. */
const struct rte_flow_item *ngfwd_flow_pattern(struct ngfwd_pattern *p,
					       const struct ngfwd_esp_rule *rule)
{
	static const uint8_t all[sizeof(rule->spi)] = {0xff, 0xff, 0xff, 0xff};
	struct rte_flow_item *item = p->items;

	memset(p, 0, sizeof(*p));
	(item++)->type = RTE_FLOW_ITEM_TYPE_ETH;
	if (rule->udp_port) {
		p->udp[0].hdr.dst_port = rte_cpu_to_be_16(rule->udp_port);
		p->udp[1].hdr.dst_port = 0xffff;
		(item++)->type = rule->is_ipv6 ? RTE_FLOW_ITEM_TYPE_IPV6 : RTE_FLOW_ITEM_TYPE_IPV4;
		*item++ = ITEM(UDP, p->udp);
	} else {
		p->ipv4[0].hdr.next_proto_id = p->ipv6[0].hdr.proto = IPPROTO_ESP;
		p->ipv4[1].hdr.next_proto_id = p->ipv6[1].hdr.proto = 0xff;
		*item++ = rule->is_ipv6 ? ITEM(IPV6, p->ipv6) : ITEM(IPV4, p->ipv4);
	}
	raw(p->spi, 0, sizeof(rule->spi), rule->spi, all);
	raw(p->tag, rule->tag_at - (int)sizeof(rule->spi), sizeof(rule->tag), rule->tag,
	    rule->tag_mask);
	*item++ = ITEM(RAW, p->spi);
	*item++ = ITEM(RAW, p->tag);
	item->type = RTE_FLOW_ITEM_TYPE_END;
	return p->items;
}

struct rte_flow *ngfwd_flow_create(uint16_t port, const struct ngfwd_esp_rule *rule)
{
	const struct rte_flow_attr attributes = {.ingress = 1};
	const struct rte_flow_action_queue queue = {.index = rule->queue};
	const struct rte_flow_action actions[] = {
		{.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &queue},
		{.type = RTE_FLOW_ACTION_TYPE_END},
	};
	struct rte_flow_error error;
	struct ngfwd_pattern room;
	const struct rte_flow_item *items = ngfwd_flow_pattern(&room, rule);
	int result = rte_flow_validate(port, &attributes, items, actions, &error);

	if (result < 0) {
		rte_errno = -result;
		return NULL;
	}
	return rte_flow_create(port, &attributes, items, actions, &error);
}

int ngfwd_flow_destroy(uint16_t port, struct rte_flow *flow)
{
	struct rte_flow_error error;

	return rte_flow_destroy(port, flow, &error);
}
