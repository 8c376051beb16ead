//! No packet allocates.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use ngfwd_crypto::*;

use crate::sa::*;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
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

#[test]
fn no_algorithm_allocates_on_either_engine() {
    for engines in [EngineChoice::Ring, EngineChoice::AwsLc].map(Engines::new) {
        for keying in every_esp().into_iter().chain(every_ah()) {
            let (sealer, opener) = ends(&keying, &engines, true);
            let window = Window::new(keying.is_extended);
            let mut esp = roomy(&sealer, &[1; 500]);
            let mut ip = [bytes(crate::ah::IPV4), vec![1; 500]].concat();
            let before = ALLOCATIONS.get();
            assert!(before > 0);
            if sealer.is_ah() {
                assert!(sealer.sign(&mut ip, 20, 4, 1));
                assert!(opener.verify(&mut ip, 20, 1).is_ok());
            } else {
                assert!(sealer.seal(&mut esp, 500, 4, 1, 7));
                assert_eq!(opener.flow_hash(&esp), Some(7));
                assert!(opener.open(&mut esp, 1).is_ok());
                assert_eq!(opener.open(&mut esp, 1), Err(Refusal::Forged));
            }
            assert_eq!(window.accept(&[window.guess(1).unwrap()]), 1);
            assert_eq!(ALLOCATIONS.get(), before, "{keying:?}");
        }
    }
}
