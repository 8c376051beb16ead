#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int};
use std::fmt::Display;
use std::io;

use ngfwd_dpdk_sys as sys;

/// A start-up failure, worded for the operator.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// For the calls that leave their reason in `rte_errno`.
    pub(crate) fn last(doing: &str) -> Self {
        // SAFETY: reads a thread-local integer.
        Self::from_code(doing, unsafe { sys::ngfwd_errno() })
    }

    fn from_code(doing: &str, code: c_int) -> Self {
        // SAFETY: the result is a terminated thread-local string, copied before the next call.
        let reason = unsafe { CStr::from_ptr(sys::rte_strerror(code)) }.to_string_lossy();
        Self(format!("cannot {doing}: {reason}"))
    }

    pub(crate) fn hint(self, hint: impl Display) -> Self {
        Self(format!("{self}; {hint}"))
    }

    pub(crate) fn on_port(self, name: &str) -> Self {
        Self(format!("port {name:?}: {self}"))
    }
}

/// For the DPDK calls that return a negative error number.
pub(crate) fn check(doing: &str, result: c_int) -> Result<()> {
    if result < 0 { Err(Error::from_code(doing, -result)) } else { Ok(()) }
}

/// For the system calls that return -1.
pub(crate) fn check_os(doing: &str, result: c_int) -> Result<()> {
    if result < 0 { Err(os_error(doing)(io::Error::last_os_error())) } else { Ok(()) }
}

pub(crate) fn os_error(doing: &str) -> impl Fn(io::Error) -> Error {
    move |error| Error(format!("cannot {doing}: {error}"))
}

pub(crate) fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error(format!("{text:?} holds a NUL")))
}
