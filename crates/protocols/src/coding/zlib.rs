//! zlib-rs's inflate through its C interface, which alone lets us know where its memory is.
//!
//! Between two packets of a flow, other flows push the decoder's tables and history out of the
//! cache. Back-references then miss one after another, which costs more than decoding does, so
//! all of that memory is read in order first. Prefetches would not do: a processor drops those
//! that it has no room for.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint, c_void};
use std::mem::MaybeUninit;

use libz_rs_sys as z;

/// Negative: bare deflate, with the largest window.
const WINDOW_BITS: c_int = -15;
const WINDOW: usize = 32 << 10;
/// Shorter input refers back too seldom to repay loading the history.
const WORTH_LOADING: usize = 192;

pub(super) enum Outcome {
    More,
    End,
    Corrupt,
}

/// The library's one allocation: its state, and then its window.
type Memory = Vec<MaybeUninit<u64>>;

pub(super) struct Inflate {
    stream: z::z_stream,
    memory: Memory,
}

// SAFETY: the stream points only into `memory`, apart from buffers that each call sets anew.
unsafe impl Send for Inflate {}

impl Default for Inflate {
    fn default() -> Self {
        let mut memory = Memory::new();
        let mut stream = z::z_stream {
            zalloc: Some(allocate),
            zfree: Some(leave_to_drop),
            opaque: (&raw mut memory).cast(),
            ..z::z_stream::default()
        };
        let size = size_of::<z::z_stream>() as c_int;
        // SAFETY: the allocator's fields are set, and `memory` outlives the call. A failure leaves
        // the state null, which every later call reports as an error.
        unsafe { z::inflateInit2_(&mut stream, WINDOW_BITS, z::zlibVersion(), size) };
        stream.opaque = std::ptr::null_mut();
        Self { stream, memory }
    }
}

impl Inflate {
    pub(super) fn reset(&mut self) {
        // SAFETY: the stream was initialised, and zlib-rs lets it move between calls.
        unsafe { z::inflateReset(&mut self.stream) };
    }

    /// Returns how much was read and written.
    pub(super) fn step(&mut self, input: &[u8], output: &mut [u8]) -> (usize, usize, Outcome) {
        let [offered, room] = [input.len(), output.len()].map(|len| len.min(1 << 30));
        if offered >= WORTH_LOADING && self.stream.total_out != 0 {
            let unused = WINDOW.saturating_sub(self.stream.total_out as usize);
            let len = (size_of::<u64>() * self.memory.len()).saturating_sub(unused);
            for line in (0..len / size_of::<u64>()).step_by(8) {
                // SAFETY: it is within `memory`, and may be uninitialised.
                unsafe { self.memory.as_ptr().add(line).read_volatile() };
            }
        }
        let stream = &mut self.stream;
        (stream.next_in, stream.avail_in) = (input.as_ptr(), offered as c_uint);
        (stream.next_out, stream.avail_out) = (output.as_mut_ptr(), room as c_uint);
        // SAFETY: as in `reset`, and both buffers are valid for the lengths just set.
        let outcome = match unsafe { z::inflate(stream, z::Z_NO_FLUSH) } {
            z::Z_OK | z::Z_BUF_ERROR => Outcome::More,
            z::Z_STREAM_END => Outcome::End,
            _ => Outcome::Corrupt,
        };
        (offered - stream.avail_in as usize, room - stream.avail_out as usize, outcome)
    }
}

/// Grants one request, during initialisation.
unsafe extern "C" fn allocate(opaque: *mut c_void, items: c_uint, size: c_uint) -> *mut c_void {
    // SAFETY: `opaque` is null, or the `Memory` that `default` lends for one call.
    match unsafe { opaque.cast::<Memory>().as_mut() } {
        Some(memory) if memory.is_empty() => {
            let words = (items as usize * size as usize).div_ceil(size_of::<u64>());
            *memory = Box::new_uninit_slice(words).into_vec();
            memory.as_mut_ptr().cast()
        }
        _ => std::ptr::null_mut(),
    }
}

extern "C" fn leave_to_drop(_: *mut c_void, _: *mut c_void) {}
