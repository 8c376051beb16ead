//! The libraries that compute ciphers and HMACs, and the choice between them.

mod aead;
mod block;
mod mac;
mod plan;
mod race;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

pub use aead::{AeadKey, BareCipher, BulkCipher};
pub(crate) use block::{BlockKey, Mode, Way};
pub(crate) use mac::MacKey;
pub(crate) use plan::Plan;

use crate::{Cipher, CryptoDevice, Integrity, Keying, Session, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Ring,
    AwsLc,
}

impl Engine {
    pub const ALL: [Self; 2] = [Self::Ring, Self::AwsLc];
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Ring => "ring",
            Self::AwsLc => "aws-lc-rs",
        })
    }
}

/// What the named engine lacks is done by the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineChoice {
    #[default]
    Auto,
    Ring,
    AwsLc,
}

/// Something that both engines may offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Algorithm {
    Aead(Cipher),
    Hmac(Integrity),
}

/// Says which engine a new key is for. Under `Auto` the first key of each algorithm takes a few
/// milliseconds more, to measure.
#[derive(Default)]
pub struct Engines {
    choice: EngineChoice,
    device: Option<Arc<dyn CryptoDevice>>,
    measured: Mutex<HashMap<Algorithm, Plan>>,
}

impl Engines {
    pub fn new(choice: EngineChoice) -> Self {
        Self { choice, ..Self::default() }
    }

    /// The libraries are left with what the device cannot do.
    pub fn with_device(self, device: Option<Arc<dyn CryptoDevice>>) -> Self {
        Self { device, ..self }
    }

    pub(crate) fn session(&self, keying: &Keying, task: Task) -> Option<Session> {
        self.device.as_ref()?.session(keying, task)
    }

    pub fn bulk(&self, cipher: Cipher) -> BulkCipher {
        BulkCipher(cipher, self.plan(Algorithm::Aead(cipher)).engine(u16::MAX.into()))
    }

    pub(crate) fn plan(&self, algorithm: Algorithm) -> Plan {
        if matches!(algorithm, Algorithm::Aead(cipher) if aead::in_ring(cipher).is_none()) {
            return Plan::only(Engine::AwsLc);
        }
        match self.choice {
            EngineChoice::Ring => Plan::only(Engine::Ring),
            EngineChoice::AwsLc => Plan::only(Engine::AwsLc),
            EngineChoice::Auto => {
                let mut measured = self.measured.lock().unwrap_or_else(PoisonError::into_inner);
                *measured.entry(algorithm).or_insert_with(|| Plan::fastest(race::run(algorithm)))
            }
        }
    }
}
