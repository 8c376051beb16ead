/* Cryptodev, cut down to what ESP needs. */

#include <stdbool.h>

#include <rte_cryptodev.h>

static const uint64_t NGFWD_CRYPTO_FF_CHAINING = RTE_CRYPTODEV_FF_SYM_OPERATION_CHAINING;
static const uint64_t NGFWD_CRYPTO_FF_UNUSED =
	RTE_CRYPTODEV_FF_ASYMMETRIC_CRYPTO | RTE_CRYPTODEV_FF_SECURITY;

/* An AEAD, or if `aead` is zero a cipher and an HMAC. */
struct ngfwd_transform {
	enum rte_crypto_aead_algorithm aead;
	enum rte_crypto_cipher_algorithm cipher;
	enum rte_crypto_auth_algorithm auth;
	uint16_t key_len, auth_key_len, iv_len, aad_len, icv_len;
};

/* What follows each operation, where the device can reach it by the operation's IOVA.
 * QAT reads whole blocks of IV and AAD, and wants zeros after the AAD. */
struct ngfwd_scratch {
	uint8_t iv[16];
	uint8_t aad[16];
	uint8_t icv[32];
	uint32_t slot;
};

static const size_t NGFWD_OP_STATUS = offsetof(struct rte_crypto_op, status);
#define NGFWD_SCRATCH_AT (sizeof(struct rte_crypto_op) + sizeof(struct rte_crypto_sym_op))
static const size_t NGFWD_OP_SCRATCH = NGFWD_SCRATCH_AT;
static const uint8_t NGFWD_OP_SUCCESS = RTE_CRYPTO_OP_STATUS_SUCCESS;
static const uint8_t NGFWD_OP_NOT_PROCESSED = RTE_CRYPTO_OP_STATUS_NOT_PROCESSED;
static const uint8_t NGFWD_OP_AUTH_FAILED = RTE_CRYPTO_OP_STATUS_AUTH_FAILED;

/* In bytes from the start of the frame. */
struct ngfwd_span {
	uint32_t offset, length;
};

bool ngfwd_crypto_supports(uint8_t device, const struct ngfwd_transform *transform);
/* The keys are copied. NULL if the device refuses, or the pool is empty. */
void *ngfwd_crypto_session(uint8_t device, struct rte_mempool *pool,
			   const struct ngfwd_transform *transform, bool is_sealing,
			   const uint8_t *key, const uint8_t *auth_key);
struct rte_mempool *ngfwd_crypto_ops_create(const char *name, unsigned count, int socket);
/* Describes work in place on `mbuf`. An AEAD has an empty `authenticated`. */
void ngfwd_crypto_fill(struct rte_crypto_op *op, void *session, struct rte_mbuf *mbuf,
		       struct ngfwd_span encrypted, struct ngfwd_span authenticated);
uint16_t ngfwd_crypto_enqueue(uint8_t device, uint16_t pair, struct rte_crypto_op **ops,
			      uint16_t count);
uint16_t ngfwd_crypto_dequeue(uint8_t device, uint16_t pair, struct rte_crypto_op **ops,
			      uint16_t count);
