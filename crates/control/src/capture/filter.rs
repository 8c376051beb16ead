//! tcpdump's filters, compiled and run by libpcap.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::{ptr, slice};

use anyhow::{Context, Result, anyhow, ensure};

use super::pcapng::{ETHERNET, SNAP_LENGTH};

/// These bound the work of compiling, and the work for each packet.
const LONGEST_TEXT: usize = 4096;
const MOST_INSTRUCTIONS: usize = 4096;
const UNKNOWN_NETMASK: u32 = u32::MAX;
const LOAD_MASK: u16 = 0xe7;
const LOAD_ABSOLUTE: u16 = 0x20;
const JUMP_ALWAYS: u16 = 0x05;

#[repr(C)]
#[derive(Clone, Copy)]
struct Instruction {
    code: u16,
    jumps: [u8; 2],
    operand: u32,
}

#[repr(C)]
struct Program {
    length: c_uint,
    instructions: *const Instruction,
}

#[repr(C)]
struct Header {
    time: libc::timeval,
    captured: u32,
    length: u32,
}

#[link(name = "pcap")]
unsafe extern "C" {
    fn pcap_open_dead(link_type: c_int, snap_length: c_int) -> *mut c_void;
    fn pcap_compile(
        handle: *mut c_void,
        program: *mut Program,
        text: *const c_char,
        optimise: c_int,
        netmask: u32,
    ) -> c_int;
    fn pcap_geterr(handle: *mut c_void) -> *const c_char;
    fn pcap_freecode(program: *mut Program);
    fn pcap_close(handle: *mut c_void);
    fn pcap_offline_filter(program: *const Program, head: *const Header, frame: *const u8)
    -> c_int;
}

pub(super) struct Filter(Vec<Instruction>);

impl Filter {
    /// Blocks if the text has a host's name to look up.
    pub(super) fn compile(text: &str) -> Result<Self> {
        ensure!(text.len() <= LONGEST_TEXT, "it is longer than {LONGEST_TEXT} bytes");
        let instructions = compile(&CString::new(text).ok().context("it holds a NUL")?)?;
        ensure!(instructions.len() <= MOST_INSTRUCTIONS, "it is too much work for each packet");
        // A packet must not decide how long a worker spends on it.
        let loops = |it: &Instruction| it.code == JUMP_ALWAYS && it.operand.cast_signed() < 0;
        ensure!(!instructions.iter().any(loops), "protochain is not supported, since it loops");
        // These compile to questions for Linux, at offsets below zero.
        let asks_linux =
            |it: &Instruction| it.code & LOAD_MASK == LOAD_ABSOLUTE && it.operand.cast_signed() < 0;
        ensure!(
            !instructions.iter().any(asks_linux),
            "inbound, outbound and ifindex are not supported; every frame is captured as it comes in"
        );
        Ok(Self(instructions))
    }

    pub(super) fn matches(&self, frame: &[u8]) -> bool {
        let program = Program { length: self.0.len() as c_uint, instructions: self.0.as_ptr() };
        let (time, length) = (libc::timeval { tv_sec: 0, tv_usec: 0 }, frame.len() as u32);
        let header = Header { time, captured: length, length };
        // SAFETY: the program is libpcap's own, which only reads, and within `captured` bytes.
        unsafe { pcap_offline_filter(&program, &header, frame.as_ptr()) != 0 }
    }
}

fn compile(text: &CStr) -> Result<Vec<Instruction>> {
    let mut program = Program { length: 0, instructions: ptr::null() };
    // SAFETY: the handle is checked, and closed last. A success leaves `length` instructions and a
    // failure a C string, and each is copied before it is freed.
    unsafe {
        let handle = pcap_open_dead(ETHERNET.into(), SNAP_LENGTH.cast_signed());
        ensure!(!handle.is_null(), "out of memory");
        let result = match pcap_compile(handle, &mut program, text.as_ptr(), 1, UNKNOWN_NETMASK) {
            0 => Ok(slice::from_raw_parts(program.instructions, program.length as usize).to_vec()),
            _ => Err(anyhow!("{}", CStr::from_ptr(pcap_geterr(handle)).to_string_lossy())),
        };
        pcap_freecode(&mut program);
        pcap_close(handle);
        result
    }
}

#[cfg(test)]
mod tests {
    use ngfwd_wire::Tuple;
    use ngfwd_wire::build::{self, Transport};

    use super::*;

    #[test]
    fn a_filter_picks_what_tcpdump_would_and_no_frame_that_is_too_short() {
        let tuple = Tuple { addresses: [1, 2], ports: [999, 53], protocol: 17, ipv6: false };
        let mut frame = Vec::new();
        build::frame(&mut frame, &build::ethernet(false), &tuple, Transport::Udp, b"query");
        let picks = |text, length| Filter::compile(text).unwrap().matches(&frame[..length]);
        assert!(picks("", 0) && picks("udp dst port 53 and src host 0.0.0.1", frame.len()));
        assert!(!picks("udp src port 53", frame.len()) && !picks("udp dst port 53", 36));
    }

    #[test]
    fn a_filter_that_is_wrong_or_unbounded_is_refused_with_the_cause() {
        let long = "tcp or ".repeat(1000) + "udp";
        for (text, cause) in [
            ("tcp port", "syntax error"),
            ("tcp\0", "NUL"),
            ("ip6 protochain 6", "loops"),
            ("not inbound", "not supported"),
            (&long, "longer than"),
        ] {
            let error = Filter::compile(text).err().expect(text).to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
