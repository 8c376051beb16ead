/* What bindgen cannot reach: inline functions, computed macros, and fields whose place in
 * anonymous unions differs between DPDK releases. */

#include <stdbool.h>
#include <stddef.h>

#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>

/* Offsets let Rust read an mbuf without a call. */
static const size_t NGFWD_MBUF_BUF_ADDR = offsetof(struct rte_mbuf, buf_addr);
static const size_t NGFWD_MBUF_BUF_LEN = offsetof(struct rte_mbuf, buf_len);
static const size_t NGFWD_MBUF_DATA_OFF = offsetof(struct rte_mbuf, data_off);
static const size_t NGFWD_MBUF_DATA_LEN = offsetof(struct rte_mbuf, data_len);
static const size_t NGFWD_MBUF_PKT_LEN = offsetof(struct rte_mbuf, pkt_len);
static const size_t NGFWD_MBUF_OL_FLAGS = offsetof(struct rte_mbuf, ol_flags);
static const size_t NGFWD_MBUF_POOL = offsetof(struct rte_mbuf, pool);

static const uint64_t NGFWD_RX_L4_CKSUM_MASK = RTE_MBUF_F_RX_L4_CKSUM_MASK;
static const uint64_t NGFWD_RX_L4_CKSUM_GOOD = RTE_MBUF_F_RX_L4_CKSUM_GOOD;
static const uint64_t NGFWD_RX_IP_CKSUM_MASK = RTE_MBUF_F_RX_IP_CKSUM_MASK;
static const uint64_t NGFWD_RX_IP_CKSUM_BAD = RTE_MBUF_F_RX_IP_CKSUM_BAD;

static const uint64_t NGFWD_RX_OFFLOAD_CHECKSUM = RTE_ETH_RX_OFFLOAD_CHECKSUM;
static const uint64_t NGFWD_RX_OFFLOAD_VLAN_STRIP = RTE_ETH_RX_OFFLOAD_VLAN_STRIP;

static const uint64_t NGFWD_RSS_FLOWS =
	RTE_ETH_RSS_IP | RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV4_UDP |
	RTE_ETH_RSS_NONFRAG_IPV6_TCP | RTE_ETH_RSS_NONFRAG_IPV6_UDP;

int ngfwd_errno(void);
uint64_t ngfwd_cycles(void);
uint16_t ngfwd_rx_burst(uint16_t port, uint16_t queue, struct rte_mbuf **mbufs, uint16_t count);
uint16_t ngfwd_tx_burst(uint16_t port, uint16_t queue, struct rte_mbuf **mbufs, uint16_t count);
struct rte_mbuf *ngfwd_mbuf_alloc(struct rte_mempool *pool);
void ngfwd_mbuf_free(struct rte_mbuf *mbuf);
bool ngfwd_link_is_up(uint16_t port);
uint32_t ngfwd_softrss(uint32_t *tuple, uint32_t words, const uint8_t *key);
uint16_t ngfwd_ring_enqueue(struct rte_ring *ring, struct rte_mbuf **mbufs, uint16_t count);
uint16_t ngfwd_ring_dequeue(struct rte_ring *ring, struct rte_mbuf **mbufs, uint16_t count);

/* Returns the port id of a new LACP bond that spreads flows by address and port. */
int ngfwd_bond_create(const char *name, uint8_t socket);
int ngfwd_bond_add(uint16_t bond, uint16_t member);
/* Whether the member is collecting and distributing. */
bool ngfwd_bond_uses(uint16_t bond, uint16_t member);
