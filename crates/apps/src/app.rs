//! An application's number, which lasts as long as the process, so that flows can keep it across
//! reloads.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// By number. Only the control thread reads it.
static NAMES: Mutex<Vec<&str>> = Mutex::new(Vec::new());

fn names() -> MutexGuard<'static, Vec<&'static str>> {
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    if names.is_empty() {
        names.push("unknown");
    }
    names
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct App(pub(crate) u16);

impl App {
    pub const UNKNOWN: Self = Self(0);
    /// A sighting has no room for a larger number.
    pub(crate) const MOST: usize = 1 << 11;

    /// `None` once there have been too many names.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let mut names = names();
        let number = names.iter().position(|known| *known == name).unwrap_or(names.len());
        if number == names.len() && number < Self::MOST {
            names.push(String::leak(name.into()));
        }
        (number < Self::MOST).then_some(Self(number as u16))
    }

    /// Takes a lock, so it is not for workers.
    pub fn name(self) -> &'static str {
        names()[usize::from(self.0)]
    }
}

/// What gave an application away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum How {
    /// The structure of its messages, or its IP protocol.
    Protocol,
    Signature,
    Sni,
    Host,
    Certificate,
    /// An earlier answer gave the server's address for one of its names.
    Dns,
    /// The server is in its operator's networks.
    Address,
    /// Another flow arranged this one.
    Announced,
    Model,
}

impl How {
    pub const ALL: [Self; 9] = [
        Self::Protocol,
        Self::Signature,
        Self::Sni,
        Self::Host,
        Self::Certificate,
        Self::Dns,
        Self::Address,
        Self::Announced,
        Self::Model,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Protocol => "protocol",
            Self::Signature => "signature",
            Self::Sni => "sni",
            Self::Host => "host",
            Self::Certificate => "certificate",
            Self::Dns => "dns",
            Self::Address => "address",
            Self::Announced => "announced",
            Self::Model => "model",
        }
    }
}
