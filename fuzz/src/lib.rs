//! What each fuzz target does with an input. A panic is a finding.

pub mod esp;
pub mod files;
mod firewall;
pub mod ike;
pub mod packets;
mod pki;
pub mod protocols;
pub mod proxy;
pub mod rules;
mod script;
pub mod sessions;
pub mod stores;

/// Whether an input got as far as the code that its target is for, and so is worth keeping.
pub type Reached = bool;

/// Makes a binary of a function from bytes to [`Reached`].
#[macro_export]
macro_rules! target {
    ($run:path) => {
        libfuzzer_sys::fuzz_target!(|input: &[u8]| -> libfuzzer_sys::Corpus {
            if $run(input) { libfuzzer_sys::Corpus::Keep } else { libfuzzer_sys::Corpus::Reject }
        });
    };
}
