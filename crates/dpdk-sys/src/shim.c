#include "shim.h"

#include <rte_eth_bond.h>
#include <rte_eth_bond_8023ad.h>
#include <rte_log.h>
#include <rte_thash.h>
#include <rte_version.h>

#if RTE_VERSION < RTE_VERSION_NUM(23, 11, 0, 0)
#define rte_eth_bond_member_add rte_eth_bond_slave_add
#define rte_eth_bond_8023ad_member_info rte_eth_bond_8023ad_slave_info
#endif

int ngfwd_errno(void)
{
	return rte_errno;
}

uint16_t ngfwd_rx_burst(uint16_t port, uint16_t queue, struct rte_mbuf **mbufs, uint16_t count)
{
	return rte_eth_rx_burst(port, queue, mbufs, count);
}

uint16_t ngfwd_tx_burst(uint16_t port, uint16_t queue, struct rte_mbuf **mbufs, uint16_t count)
{
	return rte_eth_tx_burst(port, queue, mbufs, count);
}

struct rte_mbuf *ngfwd_mbuf_alloc(struct rte_mempool *pool)
{
	return rte_pktmbuf_alloc(pool);
}

void ngfwd_mbuf_free(struct rte_mbuf *mbuf)
{
	rte_pktmbuf_free(mbuf);
}

bool ngfwd_link_is_up(uint16_t port)
{
	struct rte_eth_link link = {0};

	return rte_eth_link_get_nowait(port, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

uint32_t ngfwd_softrss(uint32_t *tuple, uint32_t words, const uint8_t *key)
{
	return rte_softrss(tuple, words, key);
}

uint16_t ngfwd_ring_enqueue(struct rte_ring *ring, struct rte_mbuf **mbufs, uint16_t count)
{
	return rte_ring_enqueue_burst(ring, (void **)mbufs, count, NULL);
}

uint16_t ngfwd_ring_dequeue(struct rte_ring *ring, struct rte_mbuf **mbufs, uint16_t count)
{
	return rte_ring_dequeue_burst(ring, (void **)mbufs, count, NULL);
}

int ngfwd_bond_create(const char *name, uint8_t socket)
{
	/* Its warnings are advice to programmers. */
	rte_log_set_level_pattern("pmd.net.bond*", RTE_LOG_ERR);

	int bond = rte_eth_bond_create(name, BONDING_MODE_8023AD, socket);

	if (bond >= 0 && rte_eth_bond_xmit_policy_set(bond, BALANCE_XMIT_POLICY_LAYER34) != 0)
		return -EINVAL;
	return bond;
}

int ngfwd_bond_add(uint16_t bond, uint16_t member)
{
	return rte_eth_bond_member_add(bond, member) == 0 ? 0 : -EINVAL;
}

bool ngfwd_bond_uses(uint16_t bond, uint16_t member)
{
	const uint8_t both = STATE_COLLECTING | STATE_DISTRIBUTING;
	struct rte_eth_bond_8023ad_member_info info;

	return rte_eth_bond_8023ad_member_info(bond, member, &info) == 0 &&
	       (info.actor_state & both) == both;
}

struct rte_mempool *ngfwd_items_create(const char *name, unsigned count, unsigned size,
				       unsigned cache)
{
	return rte_mempool_create(name, count, size, cache, 0, NULL, NULL, NULL, NULL,
				  SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
}

void *ngfwd_item_get(struct rte_mempool *pool)
{
	void *item;

	return rte_mempool_get(pool, &item) == 0 ? item : NULL;
}

void ngfwd_item_put(struct rte_mempool *pool, void *item)
{
	rte_mempool_put(pool, item);
}

uint16_t ngfwd_event_submit(uint8_t device, uint8_t port, void *const *items, uint16_t count)
{
	struct rte_event events[NGFWD_EVENT_BURST];

	count = RTE_MIN(count, NGFWD_EVENT_BURST);
	for (uint16_t i = 0; i < count; i++)
		events[i] = (struct rte_event){
			.flow_id = *(const uint32_t *)items[i],
			.event_type = RTE_EVENT_TYPE_CPU,
			.op = RTE_EVENT_OP_NEW,
			.sched_type = RTE_SCHED_TYPE_ATOMIC,
			.priority = RTE_EVENT_DEV_PRIORITY_NORMAL,
			.event_ptr = items[i],
		};
	return rte_event_enqueue_new_burst(device, port, events, count);
}

uint16_t ngfwd_event_take(uint8_t device, uint8_t port, void **items, uint16_t count)
{
	struct rte_event events[NGFWD_EVENT_BURST];

	count = rte_event_dequeue_burst(device, port, events, RTE_MIN(count, NGFWD_EVENT_BURST), 0);
	for (uint16_t i = 0; i < count; i++)
		items[i] = events[i].event_ptr;
	return count;
}

uint16_t ngfwd_event_release(uint8_t device, uint8_t port, uint16_t count)
{
	struct rte_event events[NGFWD_EVENT_BURST];

	count = RTE_MIN(count, NGFWD_EVENT_BURST);
	for (uint16_t i = 0; i < count; i++)
		events[i] = (struct rte_event){.op = RTE_EVENT_OP_RELEASE};
	return rte_event_enqueue_burst(device, port, events, count);
}

static void discard_event(uint8_t device __rte_unused, struct rte_event event, void *discard)
{
	((void (*)(void *))discard)(event.event_ptr);
}

void ngfwd_event_stop(uint8_t device, void (*discard)(void *item))
{
	rte_event_dev_stop_flush_callback_register(device, discard_event, (void *)discard);
	rte_event_dev_stop(device);
}

void ngfwd_service_run(uint32_t service)
{
	/* DPDK indexes a table by the id without checking it. */
	if (rte_lcore_id() != LCORE_ID_ANY)
		rte_service_run_iter_on_app_lcore(service, true);
}
