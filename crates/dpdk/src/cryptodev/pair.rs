//! A worker's queue pair, and the packets that it has in flight.

use std::mem;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use ngfwd_crypto::{Accelerator, Completion, MOST_IN_FLIGHT, Operation, Session, Task};
use ngfwd_dpdk_sys as sys;
use ngfwd_wire::{BURST, Packet};

use super::{Cryptodev, Sessions};
use crate::error::{Error, Result, c_string};
use crate::mbuf::Mbuf;

type Op = *mut sys::rte_crypto_op;

/// A ring of slots, each with an operation of its own, so the order is kept whatever the device does.
pub(super) struct Pair {
    device: Arc<Cryptodev>,
    number: u16,
    lane: usize,
    ops: Box<[Op]>,
    slots: Box<[Slot]>,
    /// These count packets for ever, and each is at most the next.
    collected: usize,
    enqueued: usize,
    submitted: usize,
}

// SAFETY: the queue pair and the operations are used by this value alone.
unsafe impl Send for Pair {}

#[derive(Default)]
struct Slot {
    packet: Option<Mbuf>,
    /// Only the last of a run with one session holds it, to spare a count that all workers share.
    session: Option<Session>,
    /// Where the frame wants the ICV that the device makes. Empty when opening.
    icv: Range<usize>,
    completion: Option<Completion>,
}

impl Pair {
    pub(super) fn new(device: Arc<Cryptodev>, number: u16, lane: usize) -> Result<Self> {
        let name = c_string(&format!("ops{}_{number}", device.id))?;
        // SAFETY: the name is terminated and copied.
        let pool = unsafe {
            sys::ngfwd_crypto_ops_create(name.as_ptr(), MOST_IN_FLIGHT as u32, device.socket)
        };
        if pool.is_null() {
            return Err(Error::last("take memory for crypto operations"));
        }
        // SAFETY: the pool has this many, and is never freed.
        let ops =
            (0..MOST_IN_FLIGHT).map(|_| unsafe { sys::ngfwd_item_get(pool) }.cast()).collect();
        let slots = (0..MOST_IN_FLIGHT).map(|_| Slot::default()).collect();
        Ok(Self { device, number, lane, ops, slots, collected: 0, enqueued: 0, submitted: 0 })
    }

    /// Fills in a free slot's operation, and returns the slot's `icv`. None if anything lies outside
    /// the frame or the session is another device's.
    fn describe(
        &mut self,
        at: usize,
        packet: &Mbuf,
        esp_at: usize,
        operation: &Operation,
        session: &Session,
    ) -> Option<Range<usize>> {
        let sessions: &Sessions = session.0.downcast_ref()?;
        let own =
            sessions.lanes.get(self.lane).filter(|it| Arc::ptr_eq(&it.device, &self.device))?;
        let esp = packet.frame().get(esp_at..)?;
        let span = |range: &Range<usize>| {
            let length = esp.get(range.clone())?.len() as u32;
            Some(sys::ngfwd_span { offset: (esp_at + range.start) as u32, length })
        };
        let (encrypted, authenticated) =
            (span(&operation.cipher)?, span(&operation.authenticated)?);
        // The two kinds share their fields in an operation.
        if sessions.is_aead != (authenticated.length == 0) {
            return None;
        }
        let icv_len = esp.get(operation.icv.clone())?.len();
        let mut values =
            sys::ngfwd_scratch { iv: operation.iv, slot: at as u32, ..Default::default() };
        values.aad.get_mut(..operation.aad().len())?.copy_from_slice(operation.aad());
        let icv = values.icv.get_mut(..icv_len)?;
        let is_sealing = sessions.task == Task::Seal;
        if !is_sealing {
            icv.copy_from_slice(&operation.received_icv(esp));
        }
        // SAFETY: the slot is free, so the device does not have its operation. Both spans are
        // within the buffer, and the slot will keep the buffer and the session.
        unsafe {
            let (op, handle) = (self.ops[at], own.handle.as_ptr());
            scratch(op).write(values);
            sys::ngfwd_crypto_fill(op, handle, packet.as_ptr(), encrypted, authenticated);
        }
        let icv_at = esp_at + operation.icv.start;
        Some(icv_at..icv_at + if is_sealing { icv_len } else { 0 })
    }

    fn enqueue(&mut self) {
        while self.enqueued != self.submitted {
            let at = self.enqueued % MOST_IN_FLIGHT;
            let end = (at + self.submitted - self.enqueued).min(MOST_IN_FLIGHT);
            let count = self.slots[at..end].iter().take_while(|it| it.completion.is_none()).count();
            if count == 0 {
                self.enqueued += 1;
                continue;
            }
            let ops = self.ops[at..].as_mut_ptr();
            // SAFETY: the pair is ours alone, and these operations have been described.
            let taken = usize::from(unsafe {
                sys::ngfwd_crypto_enqueue(self.device.id, self.number, ops, count as u16)
            });
            self.enqueued += taken;
            if taken < count {
                // A driver stops when it is full, and also at an operation that it will never take.
                // SAFETY: the device did not take this one.
                if unsafe { status(self.ops[at + taken]) } == sys::NGFWD_OP_NOT_PROCESSED {
                    return;
                }
                self.slots[at + taken].completion = Some(Completion::Failed);
            }
        }
    }

    fn dequeue(&mut self) {
        let mut ops = [ptr::null_mut(); 2 * BURST];
        for _ in 0..MOST_IN_FLIGHT / ops.len() {
            // SAFETY: the pair is ours alone, and `ops` has room for as many as are asked for.
            let count = usize::from(unsafe {
                sys::ngfwd_crypto_dequeue(
                    self.device.id,
                    self.number,
                    ops.as_mut_ptr(),
                    ops.len() as u16,
                )
            });
            for &op in &ops[..count] {
                // SAFETY: it is one of ours, and the device has done with it.
                let (status, scratch) = unsafe { (status(op), &*scratch(op)) };
                self.slots[scratch.slot as usize % MOST_IN_FLIGHT].complete(status, &scratch.icv);
            }
            if count < ops.len() {
                break;
            }
        }
    }
}

impl Slot {
    fn complete(&mut self, status: u8, icv: &[u8]) {
        self.completion = Some(match status {
            sys::NGFWD_OP_SUCCESS => Completion::Done,
            sys::NGFWD_OP_AUTH_FAILED if self.icv.is_empty() => Completion::Forged,
            _ => Completion::Failed,
        });
        if let Some(packet) = &mut self.packet {
            packet.frame_mut()[self.icv.clone()].copy_from_slice(&icv[..self.icv.len()]);
        }
    }
}

impl Accelerator<Mbuf> for Pair {
    fn submit(
        &mut self,
        packet: Mbuf,
        esp_at: usize,
        operation: &Operation,
        session: &Session,
    ) -> std::result::Result<(), Mbuf> {
        if self.submitted - self.collected == MOST_IN_FLIGHT {
            return Err(packet);
        }
        let at = self.submitted % MOST_IN_FLIGHT;
        let icv = self.describe(at, &packet, esp_at, operation, session);
        let before = &mut self.slots[(at + MOST_IN_FLIGHT - 1) % MOST_IN_FLIGHT].session;
        let inherited = before.take_if(|it| Arc::ptr_eq(&it.0, &session.0));
        self.slots[at] = Slot {
            packet: Some(packet),
            session: inherited.or_else(|| Some(session.clone())),
            completion: icv.is_none().then_some(Completion::Failed),
            icv: icv.unwrap_or_default(),
        };
        self.submitted += 1;
        Ok(())
    }

    fn collect(&mut self, finished: &mut Vec<(Mbuf, Completion)>) {
        self.enqueue();
        self.dequeue();
        while self.collected != self.enqueued {
            let slot = &mut self.slots[self.collected % MOST_IN_FLIGHT];
            let Some(completion) = slot.completion else { break };
            finished.extend(mem::take(slot).packet.map(|packet| (packet, completion)));
            self.collected += 1;
        }
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        // The device may yet write to these packets, and read their sessions.
        if self.collected != self.enqueued {
            mem::forget(mem::take(&mut self.slots));
        }
    }
}

fn scratch(op: Op) -> *mut sys::ngfwd_scratch {
    op.wrapping_byte_add(sys::NGFWD_OP_SCRATCH).cast()
}

/// # Safety
/// The device must not have the operation.
unsafe fn status(op: Op) -> u8 {
    // SAFETY: this is `status`.
    unsafe { *op.byte_add(sys::NGFWD_OP_STATUS).cast() }
}
