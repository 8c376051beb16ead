//! PCRE2 and the cycle counter, behind safe types. All of this crate's `unsafe` is here.
#![allow(unsafe_code)]

pub(crate) mod pcre;
mod stopwatch;
