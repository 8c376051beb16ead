//! An established flow allocates nothing.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use ngfwd_dataplane::Counter;
use ngfwd_wire::HeapPacket;
use ngfwd_wire::protocol::TCP;
use ngfwd_wire::tcp::ACK;

use crate::frames::*;
use crate::lab::*;

thread_local! {
    pub(crate) static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the ones that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Those made once the connections, and their first twenty rounds of data, have warmed things up.
pub(crate) fn allocations_when_established(mut lab: Lab) -> usize {
    let tuples = (5000..5020).flat_map(|port| outbound(TCP, port));
    let mut connections: Vec<_> = tuples.map(|tuple| lab.connect(tuple)).collect();
    let mut allocations = 0;
    for round in 0..100 {
        let side = round % 2;
        let frames: Vec<_> =
            connections.iter_mut().map(|it| it.send(side, ACK, &[7; 500])).collect();
        lab.now = lab.now + std::time::Duration::from_secs(3);
        let before = ALLOCATIONS.get();
        lab.port(0, side).incoming.extend(frames.iter().map(|frame| HeapPacket::new(frame)));
        while lab.team.workers.iter_mut().fold(false, |busy, it| it.poll(lab.now) | busy) {}
        for worker in 0..lab.team.workers.len() {
            lab.port(worker, 1 - side).outgoing.clear();
        }
        allocations += if round < 20 { 0 } else { ALLOCATIONS.get() - before };
    }
    assert_eq!(lab.count(Counter::Sent), 40 * 103);
    allocations
}

#[test]
fn a_trusted_flow_allocates_nothing_even_when_handed_off() {
    let config = config(r#"{ name = "all", action = "allow", inspect = false }"#);
    assert_eq!(allocations_when_established(Lab::new(&config, 2, "")), 0);
}
