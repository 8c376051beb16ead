//! All that workers share goes through these, so that a model checker can stand in for them.

pub(crate) use std::sync::Arc;
pub(crate) use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering};

pub(crate) use rtrb::{Consumer, Producer, PushError, RingBuffer};
