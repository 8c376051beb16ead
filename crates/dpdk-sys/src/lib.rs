//! Raw bindings to the part of DPDK that ngfwd uses.

#![allow(unsafe_code, non_camel_case_types, non_snake_case, non_upper_case_globals, clippy::all)]
#![allow(clippy::undocumented_unsafe_blocks, unnecessary_transmutes)]

/// Opaque, because its layout differs between releases. See the `NGFWD_MBUF_*` offsets.
#[repr(C)]
pub struct rte_mbuf([u8; 0]);

#[repr(C)]
pub struct rte_mempool([u8; 0]);

#[repr(C)]
pub struct rte_ring([u8; 0]);

#[repr(C)]
pub struct rte_crypto_op([u8; 0]);

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
