//! One crypto device: finding it, starting it, and making its sessions.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};

use ngfwd_crypto::{Keying, MOST_IN_FLIGHT, Task};
use ngfwd_dpdk_sys as sys;

use crate::eal::Eal;
use crate::error::{Error, Result, c_string, check};
use crate::found::Found;

/// More than are ever in flight, because OpenSSL's driver does the work before it looks for room.
const DESCRIPTORS: u32 = 2 * MOST_IN_FLIGHT as u32;

/// Closed when its last pair and session have gone.
pub(super) struct Cryptodev {
    pub(super) id: u8,
    pub(super) socket: i32,
    /// Between its queue pairs. In some releases OpenSSL's driver works inside the session.
    pub(super) shares_sessions: bool,
    can_chain: bool,
    /// Never freed.
    sessions: *mut sys::rte_mempool,
}

// SAFETY: the pool is multi-producer and multi-consumer, and the rest is plain data.
unsafe impl Send for Cryptodev {}
// SAFETY: as above.
unsafe impl Sync for Cryptodev {}

impl Cryptodev {
    pub(super) fn open(eal: &Eal, found: &Found, pairs: u16, sas: usize) -> Result<Self> {
        let (id, name) = find(eal, found)?;
        let mut info = sys::rte_cryptodev_info::default();
        // SAFETY: `info` is writable, the id is a device's, and its driver's name is terminated.
        let (driver, socket) = unsafe {
            sys::rte_cryptodev_info_get(id, &mut info);
            (CStr::from_ptr(info.driver_name), sys::rte_cryptodev_socket_id(id))
        };
        let most = info.max_nb_queue_pairs;
        if u32::from(pairs) > most {
            let error = Error(format!("{name} can serve {most} workers, and would have {pairs}"));
            return Err(error.hint("list more devices"));
        } else if info.min_mbuf_headroom_req > 0 || info.min_mbuf_tailroom_req > 0 {
            return Err(Error(format!("{name} needs room around packets, which they may lack")));
        }
        let mut device = Self {
            id,
            socket,
            shares_sessions: driver != c"crypto_openssl",
            can_chain: info.feature_flags & sys::NGFWD_CRYPTO_FF_CHAINING != 0,
            sessions: ptr::null_mut(),
        };
        device.start(name, pairs, sas).map(|()| device)
    }

    fn start(&mut self, name: &str, pairs: u16, sas: usize) -> Result<()> {
        let (id, socket) = (self.id, self.socket);
        let mut config = sys::rte_cryptodev_config {
            socket_id: socket,
            nb_queue_pairs: pairs,
            ff_disable: sys::NGFWD_CRYPTO_FF_UNUSED,
        };
        let pool_name = c_string(&format!("sessions{id}"))?;
        let count = sas as u32 * if self.shares_sessions { 1 } else { pairs.into() };
        // SAFETY: the device is stopped, and each name and configuration is copied. The size of a
        // session is asked after configuring, since it may depend on the number of pairs.
        unsafe {
            check(&format!("configure {name}"), sys::rte_cryptodev_configure(id, &mut config))?;
            let size = sys::rte_cryptodev_sym_get_private_session_size(id);
            self.sessions = sys::rte_cryptodev_sym_session_pool_create(
                pool_name.as_ptr(),
                count,
                size,
                0,
                0,
                socket,
            );
            if self.sessions.is_null() {
                return Err(Error::last(&format!("take memory for {count} sessions of {name}")));
            }
            let mut pair = sys::rte_cryptodev_qp_conf::default();
            (pair.nb_descriptors, pair.mp_session) = (DESCRIPTORS, self.sessions);
            for number in 0..pairs {
                let result = sys::rte_cryptodev_queue_pair_setup(id, number, &pair, socket);
                check(&format!("set up a queue pair of {name}"), result)?;
            }
            check(&format!("start {name}"), sys::rte_cryptodev_start(id))
        }
    }

    pub(super) fn supports(&self, transform: &sys::ngfwd_transform) -> bool {
        // SAFETY: reads the device's static table of capabilities.
        (transform.aead != 0 || self.can_chain)
            && unsafe { sys::ngfwd_crypto_supports(self.id, transform) }
    }

    pub(super) fn create_session(
        &self,
        transform: &sys::ngfwd_transform,
        keying: &Keying,
        task: Task,
    ) -> Option<NonNull<c_void>> {
        let key = keying.cipher_key().get(..transform.key_len.into())?.as_ptr();
        let auth_key = keying.integrity_key().get(..transform.auth_key_len.into())?.as_ptr();
        // SAFETY: both keys are as long as the transform says, and are copied.
        NonNull::new(unsafe {
            sys::ngfwd_crypto_session(
                self.id,
                self.sessions,
                transform,
                task == Task::Seal,
                key,
                auth_key,
            )
        })
    }
}

impl Drop for Cryptodev {
    fn drop(&mut self) {
        // SAFETY: every pair and session holds a reference, so none is in use.
        unsafe {
            sys::rte_cryptodev_stop(self.id);
            sys::rte_cryptodev_close(self.id);
        }
    }
}

/// Its id, and its name without driver arguments.
fn find<'a>(eal: &Eal, found: &'a Found) -> Result<(u8, &'a str)> {
    let text = match found {
        Found::Vdev(text) => eal.add_vdev(text).map(|()| text)?,
        Found::Pci(text) => text,
        Found::Interface(_) | Found::Bond(_) => return Err(Error("it is a network port".into())),
    };
    let name = text.split(',').next().unwrap_or_default();
    // QAT makes a device of each service that a function offers.
    for spelling in [name.to_owned(), format!("{name}_qat_sym")] {
        // SAFETY: the name is terminated.
        let id = unsafe { sys::rte_cryptodev_get_dev_id(c_string(&spelling)?.as_ptr()) };
        if let Ok(id) = u8::try_from(id) {
            return Ok((id, name));
        }
    }
    Err(Error(format!("{name} offers no symmetric crypto; `ngfwd doctor` checks its driver")))
}
