#include "crypto.h"

#define SCRATCH(field) (NGFWD_SCRATCH_AT + offsetof(struct ngfwd_scratch, field))

bool ngfwd_crypto_supports(uint8_t device, const struct ngfwd_transform *t)
{
	const struct rte_cryptodev_sym_capability_idx
		aead = {.type = RTE_CRYPTO_SYM_XFORM_AEAD, .algo.aead = t->aead},
		cipher = {.type = RTE_CRYPTO_SYM_XFORM_CIPHER, .algo.cipher = t->cipher},
		auth = {.type = RTE_CRYPTO_SYM_XFORM_AUTH, .algo.auth = t->auth};
	const struct rte_cryptodev_symmetric_capability *can;

	if (t->aead) {
		can = rte_cryptodev_sym_capability_get(device, &aead);
		return can && !rte_cryptodev_sym_capability_check_aead(can, t->key_len, t->icv_len,
								       t->aad_len, t->iv_len);
	}
	can = rte_cryptodev_sym_capability_get(device, &cipher);
	if (!can || rte_cryptodev_sym_capability_check_cipher(can, t->key_len, t->iv_len))
		return false;
	can = rte_cryptodev_sym_capability_get(device, &auth);
	return can && !rte_cryptodev_sym_capability_check_auth(can, t->auth_key_len, t->icv_len, 0);
}

void *ngfwd_crypto_session(uint8_t device, struct rte_mempool *pool,
			   const struct ngfwd_transform *t, bool is_sealing, const uint8_t *key,
			   const uint8_t *auth_key)
{
	struct rte_crypto_sym_xform aead = {
		.type = RTE_CRYPTO_SYM_XFORM_AEAD,
		.aead = {
			.op = is_sealing ? RTE_CRYPTO_AEAD_OP_ENCRYPT : RTE_CRYPTO_AEAD_OP_DECRYPT,
			.algo = t->aead,
			.key = {key, t->key_len},
			.iv = {SCRATCH(iv), t->iv_len},
			.digest_length = t->icv_len,
			.aad_length = t->aad_len,
		},
	};
	struct rte_crypto_sym_xform cipher = {
		.type = RTE_CRYPTO_SYM_XFORM_CIPHER,
		.cipher = {
			.op = is_sealing ? RTE_CRYPTO_CIPHER_OP_ENCRYPT : RTE_CRYPTO_CIPHER_OP_DECRYPT,
			.algo = t->cipher,
			.key = {key, t->key_len},
			.iv = {SCRATCH(iv), t->iv_len},
		},
	};
	struct rte_crypto_sym_xform auth = {
		.type = RTE_CRYPTO_SYM_XFORM_AUTH,
		.auth = {
			.op = is_sealing ? RTE_CRYPTO_AUTH_OP_GENERATE : RTE_CRYPTO_AUTH_OP_VERIFY,
			.algo = t->auth,
			.key = {auth_key, t->auth_key_len},
			.digest_length = t->icv_len,
		},
	};
	struct rte_crypto_sym_xform *first = is_sealing ? &cipher : &auth;

	first->next = is_sealing ? &auth : &cipher;
	return rte_cryptodev_sym_session_create(device, t->aead ? &aead : first, pool);
}

struct rte_mempool *ngfwd_crypto_ops_create(const char *name, unsigned count, int socket)
{
	return rte_crypto_op_pool_create(name, RTE_CRYPTO_OP_TYPE_SYMMETRIC, count, 0,
					 sizeof(struct ngfwd_scratch), socket);
}

void ngfwd_crypto_fill(struct rte_crypto_op *op, void *session, struct rte_mbuf *mbuf,
		       struct ngfwd_span encrypted, struct ngfwd_span authenticated)
{
	struct rte_crypto_sym_op *sym = op->sym;

	__rte_crypto_op_reset(op, RTE_CRYPTO_OP_TYPE_SYMMETRIC);
	rte_crypto_op_attach_sym_session(op, session);
	sym->m_src = mbuf;
	if (authenticated.length == 0) {
		sym->aead.data.offset = encrypted.offset;
		sym->aead.data.length = encrypted.length;
		sym->aead.digest.data = rte_crypto_op_ctod_offset(op, uint8_t *, SCRATCH(icv));
		sym->aead.digest.phys_addr = rte_crypto_op_ctophys_offset(op, SCRATCH(icv));
		sym->aead.aad.data = rte_crypto_op_ctod_offset(op, uint8_t *, SCRATCH(aad));
		sym->aead.aad.phys_addr = rte_crypto_op_ctophys_offset(op, SCRATCH(aad));
	} else {
		sym->cipher.data.offset = encrypted.offset;
		sym->cipher.data.length = encrypted.length;
		sym->auth.data.offset = authenticated.offset;
		sym->auth.data.length = authenticated.length;
		sym->auth.digest.data = rte_crypto_op_ctod_offset(op, uint8_t *, SCRATCH(icv));
		sym->auth.digest.phys_addr = rte_crypto_op_ctophys_offset(op, SCRATCH(icv));
	}
}

uint16_t ngfwd_crypto_enqueue(uint8_t device, uint16_t pair, struct rte_crypto_op **ops,
			      uint16_t count)
{
	return rte_cryptodev_enqueue_burst(device, pair, ops, count);
}

uint16_t ngfwd_crypto_dequeue(uint8_t device, uint16_t pair, struct rte_crypto_op **ops,
			      uint16_t count)
{
	return rte_cryptodev_dequeue_burst(device, pair, ops, count);
}
