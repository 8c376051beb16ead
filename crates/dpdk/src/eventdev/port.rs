//! A worker's end of the event device. An event points to an item, from a pool, that holds the work.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use ngfwd_dpdk_sys as sys;
use ngfwd_lb::Scheduler;

use super::{BURST, EventDevice, capacity};
use crate::error::{Error, Result, c_string};

/// How much a port keeps of what the device has not accepted yet.
pub(super) const MOST_WAITING: usize = 4 * BURST;
/// A thread's cache of free items can grow to twice this.
const CACHE: usize = 64;

/// The shim reads the first field. Not every device gives an event's flow id back.
#[repr(C)]
struct Item<M> {
    bucket: u32,
    work: M,
}

struct Shared<M> {
    device: EventDevice,
    /// Of `Item<M>`, and never freed.
    pool: NonNull<sys::rte_mempool>,
    /// Counts work from before the device sees it until its taker calls `release`, so that it is
    /// not zero while work that is in hand may lead to more.
    unfinished: AtomicUsize,
    /// A port has gone, as when its worker fails. What the device gives to it is never taken.
    is_deserted: AtomicBool,
    work: PhantomData<M>,
}

pub(super) struct EventPort<M> {
    shared: Arc<Shared<M>>,
    number: u8,
    /// Filled items for the device, oldest first.
    waiting: Vec<*mut c_void>,
    /// How many of those `unfinished` does not count yet.
    uncounted: usize,
    /// Events taken since the last `release`.
    held: usize,
    /// Releases that the device has yet to accept.
    owed: usize,
}

// SAFETY: the pool is multi-producer and multi-consumer, a device's ports may be used at the same
// time, and each item has one owner, so work is sent between threads but never shared.
unsafe impl<M: Send> Sync for Shared<M> {}
// SAFETY: as above.
unsafe impl<M: Send> Send for Shared<M> {}
// SAFETY: it owns its waiting items, and is the only user of its port.
unsafe impl<M: Send> Send for EventPort<M> {}

pub(super) fn all<M: Send>(device: EventDevice) -> Result<impl Iterator<Item = EventPort<M>>> {
    const { assert!(align_of::<Item<M>>() <= 64, "a pool aligns items to cache lines") };
    let (name, workers) = (c_string(&format!("events{}", device.id))?, device.workers);
    let count = capacity(workers.into()) + usize::from(workers) * 2 * CACHE;
    // SAFETY: the EAL has started, and the name is terminated and copied.
    let pool = unsafe {
        let size = size_of::<Item<M>>() as u32;
        sys::ngfwd_items_create(name.as_ptr(), count as u32, size, CACHE as u32)
    };
    let pool = NonNull::new(pool).ok_or_else(|| Error::last("take memory for events"))?;
    let shared = Arc::new(Shared {
        device,
        pool,
        unfinished: 0.into(),
        is_deserted: false.into(),
        work: PhantomData,
    });
    Ok((0..workers).map(move |number| EventPort {
        shared: shared.clone(),
        number,
        waiting: Vec::with_capacity(MOST_WAITING),
        uncounted: 0,
        held: 0,
        owed: 0,
    }))
}

impl<M> EventPort<M> {
    /// Another worker's doings show once it has called `release`.
    fn untaken(&self) -> usize {
        self.shared.unfinished.load(Ordering::Acquire) + self.uncounted - self.held
    }

    fn pass_on(&mut self) {
        if self.uncounted > 0 {
            self.shared.unfinished.fetch_add(std::mem::take(&mut self.uncounted), Ordering::AcqRel);
        }
        while !self.waiting.is_empty() {
            let (items, count) = (self.waiting.as_ptr(), self.waiting.len() as u16);
            // SAFETY: the port is ours, and the items are filled. Those accepted are forgotten.
            match unsafe {
                sys::ngfwd_event_submit(self.shared.device.id, self.number, items, count)
            } {
                0 => break,
                accepted => drop(self.waiting.drain(..usize::from(accepted))),
            }
        }
    }

    fn pay_releases(&mut self) {
        while self.owed > 0 {
            let count = self.owed.min(BURST) as u16;
            // SAFETY: the port is ours, and has this many events to release.
            match unsafe { sys::ngfwd_event_release(self.shared.device.id, self.number, count) } {
                0 => break,
                accepted => self.owed -= usize::from(accepted),
            }
        }
    }

    fn run_service(&self) {
        if let Some(service) = self.shared.device.service {
            // SAFETY: the service is registered, and the shim lets one thread at a time run it.
            unsafe { sys::ngfwd_service_run(service) }
        }
    }
}

impl<M: Send> Scheduler<M> for EventPort<M> {
    fn submit(&mut self, bucket: usize, work: M) -> std::result::Result<(), M> {
        if self.uncounted == BURST || self.waiting.len() == MOST_WAITING {
            self.pass_on();
        }
        // The last quarter is for releases, which share a ring with new events in `event_sw`, and
        // for the credits that ports keep.
        let is_full = self.untaken() >= self.shared.device.limit / 4 * 3;
        if is_full || self.waiting.len() == MOST_WAITING {
            return Err(work);
        }
        // SAFETY: the pool is valid for ever.
        let item = unsafe { sys::ngfwd_item_get(self.shared.pool.as_ptr()) };
        if item.is_null() {
            return Err(work);
        }
        // SAFETY: the pool's items have this size and alignment, and this one is ours.
        unsafe { item.cast::<Item<M>>().write(Item { bucket: bucket as u32, work }) };
        self.waiting.push(item);
        self.uncounted += 1;
        Ok(())
    }

    fn take(&mut self, burst: &mut Vec<(usize, M)>) {
        if self.held > 0 && !self.shared.device.releases_explicitly {
            return;
        }
        self.run_service();
        let mut items = [ptr::null_mut(); BURST];
        // SAFETY: the port is ours, and `items` has room.
        let count = unsafe {
            sys::ngfwd_event_take(
                self.shared.device.id,
                self.number,
                items.as_mut_ptr(),
                BURST as u16,
            )
        };
        self.held += usize::from(count);
        burst.extend(items.into_iter().take(count.into()).map(|item| {
            // SAFETY: `submit` filled it, and the device delivers it once.
            unsafe {
                let Item { bucket, work } = item.cast::<Item<M>>().read();
                sys::ngfwd_item_put(self.shared.pool.as_ptr(), item);
                (bucket as usize, work)
            }
        }));
    }

    /// Does not wait for a full device to accept what was submitted: only releases make room.
    fn release(&mut self) {
        let has_news = self.held + self.waiting.len() > 0;
        self.pass_on();
        let held = std::mem::take(&mut self.held);
        if self.shared.device.releases_explicitly {
            self.owed += held;
            self.pay_releases();
        }
        if has_news {
            self.shared.unfinished.fetch_sub(held, Ordering::AcqRel);
            self.run_service();
        }
    }

    /// Zero once a port has gone, or the others would wait for ever to drain the device.
    fn in_flight(&self) -> usize {
        if self.shared.is_deserted.load(Ordering::Relaxed) { 0 } else { self.untaken() }
    }
}

/// # Safety
/// `item` must be a filled `Item<M>` that is not used again.
unsafe extern "C" fn discard<M>(item: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { item.cast::<Item<M>>().drop_in_place() }
}

impl<M> Drop for EventPort<M> {
    fn drop(&mut self) {
        self.shared.is_deserted.store(true, Ordering::Relaxed);
        self.shared.unfinished.fetch_add(self.uncounted, Ordering::AcqRel);
        self.shared.unfinished.fetch_sub(self.held, Ordering::AcqRel);
        // SAFETY: they are filled, and the device never had them.
        self.waiting.drain(..).for_each(|item| unsafe { discard::<M>(item) });
    }
}

impl<M> Drop for Shared<M> {
    fn drop(&mut self) {
        let left = *self.unfinished.get_mut();
        if left > 0 {
            tracing::warn!("{left} packets were left in the event device");
        }
        // SAFETY: every port has gone, and every event points to a filled item.
        unsafe {
            sys::ngfwd_event_stop(self.device.id, Some(discard::<M>));
            sys::rte_event_dev_close(self.device.id);
        }
    }
}
