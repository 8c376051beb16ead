/* The one kind of rte_flow rule that ngfwd makes. */

#include <stdbool.h>

#include <rte_flow.h>

/* ESP with this SPI, and these bits in the two bytes that start `tag_at` bytes into it. */
struct ngfwd_esp_rule {
	bool is_ipv6;
	/* The destination port, or zero for bare ESP. */
	uint16_t udp_port;
	uint8_t spi[4];
	uint8_t tag_at;
	uint8_t tag[2], tag_mask[2];
	uint16_t queue;
};

/* The items, and all that they point to. Specification first, then mask. */
struct ngfwd_pattern {
	struct rte_flow_item items[6];
	struct rte_flow_item_ipv4 ipv4[2];
	struct rte_flow_item_ipv6 ipv6[2];
	struct rte_flow_item_udp udp[2];
	struct rte_flow_item_raw spi[2], tag[2];
};

/* The items point into both arguments. */
const struct rte_flow_item *ngfwd_flow_pattern(struct ngfwd_pattern *room,
					       const struct ngfwd_esp_rule *rule);
/* Validates, then creates. NULL with rte_errno set if the device refuses. */
struct rte_flow *ngfwd_flow_create(uint16_t port, const struct ngfwd_esp_rule *rule);
int ngfwd_flow_destroy(uint16_t port, struct rte_flow *flow);
