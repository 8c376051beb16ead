//! The C libraries, behind safe types. All of this crate's `unsafe` is here.
#![allow(unsafe_code)]

pub(crate) mod hyperscan;
pub(crate) mod pcre;
mod stopwatch;
