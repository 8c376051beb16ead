#![allow(unsafe_code)]

/// Starts loading the cache line that holds the first byte of `value`.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    line(std::ptr::from_ref(value).cast());
}

/// Starts loading every cache line that `value` touches.
#[inline(always)]
pub fn prefetch_all<T>(value: &T) {
    prefetch_bytes(std::ptr::from_ref(value).cast(), size_of::<T>());
}

/// Starts loading `len` bytes from `start`, which need not be valid.
#[inline(always)]
pub fn prefetch_bytes(start: *const u8, len: usize) {
    let (start, mut at) = (start.cast::<i8>(), 0);
    while at + 1 < len {
        line(start.wrapping_add(at));
        at += 64;
    }
    line(start.wrapping_add(len.saturating_sub(1)));
}

#[inline(always)]
fn line(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing that a program can see, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address, std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
