//! An event device as the scheduler of buckets: one atomic queue, and a port for each worker.

#![allow(unsafe_code)]

mod port;
#[cfg(test)]
mod tests;

use std::ptr;

use ngfwd_dpdk_sys as sys;
use ngfwd_lb::Scheduler;
use ngfwd_wire::rss::BucketCount;

use crate::eal::Eal;
use crate::error::{Error, Result, c_string, check};
use crate::found::Found;

const BURST: usize = sys::NGFWD_EVENT_BURST as usize;
/// All that `event_sw` can hold. More would only add delay.
const MOST_EVENTS: usize = 4096;

/// The most work that a device and its ports keep.
pub(crate) fn capacity(workers: usize) -> usize {
    MOST_EVENTS + workers * port::MOST_WAITING
}

/// A running device.
pub struct EventDevice {
    id: u8,
    workers: u8,
    /// How many events it holds.
    limit: usize,
    /// Without this, a port's next dequeue is what releases its last.
    releases_explicitly: bool,
    /// A software device schedules only while somebody runs this.
    service: Option<u32>,
}

impl EventDevice {
    pub(crate) fn open(eal: &Eal, found: &Found, workers: usize) -> Result<Self> {
        let id = match found {
            Found::Vdev(device) => {
                eal.add_vdev(device)?;
                let name = c_string(device.split(',').next().unwrap_or_default())?;
                // SAFETY: the name is terminated.
                let id = unsafe { sys::rte_event_dev_get_dev_id(name.as_ptr()) };
                check(&format!("open {device:?}"), id).map(|()| id as u8)?
            }
            // Its driver chooses its name, but no other was probed.
            _ => 0,
        };
        let mut info = sys::rte_event_dev_info::default();
        // SAFETY: `info` is writable, and the id is checked.
        check("open it", unsafe { sys::rte_event_dev_info_get(id, &mut info) })
            .map_err(|error| error.hint("`ngfwd doctor` checks its driver"))?;
        let most = info.max_event_ports;
        let workers =
            u8::try_from(workers).ok().filter(|&count| count <= most).ok_or_else(|| {
                Error(format!("it can serve {most} workers, and there are {workers}"))
            })?;

        let mut device = Self {
            id,
            workers,
            limit: usize::try_from(info.max_num_events).unwrap_or(usize::MAX).min(MOST_EVENTS),
            releases_explicitly: info.event_dev_cap & sys::NGFWD_EVENT_CAP_EXPLICIT_RELEASE != 0,
            service: None,
        };
        device.configure(&info)?;
        device.service = device.claim_service()?;
        // SAFETY: the queue and every port are set up and linked.
        check("start it", unsafe { sys::rte_event_dev_start(id) })?;
        Ok(device)
    }

    /// One for each worker, whose thread must have been [attached](crate::attach_worker).
    pub fn schedulers<M: Send + 'static>(self) -> Result<Vec<Box<dyn Scheduler<M>>>> {
        Ok(port::all(self)?.map(|port| Box::new(port) as _).collect())
    }

    fn configure(&self, info: &sys::rte_event_dev_info) -> Result<()> {
        // A device without a limit says -1, and must be told the same.
        let limit = info.max_num_events.min(self.limit as i32);
        let flows = info.max_event_queue_flows.min(BucketCount::MOST.get() as u32);
        let dequeue_depth = u32::from(info.max_event_port_dequeue_depth).min(BURST as u32);
        let enqueue_depth = info.max_event_port_enqueue_depth.min(BURST as u32);
        let device = sys::rte_event_dev_config {
            dequeue_timeout_ns: info.min_dequeue_timeout_ns,
            nb_events_limit: limit,
            nb_event_queues: 1,
            nb_event_ports: self.workers,
            nb_event_queue_flows: flows,
            nb_event_port_dequeue_depth: dequeue_depth,
            nb_event_port_enqueue_depth: enqueue_depth,
            ..Default::default()
        };
        let queue = sys::rte_event_queue_conf {
            nb_atomic_flows: flows,
            schedule_type: sys::RTE_SCHED_TYPE_ATOMIC as u8,
            priority: sys::RTE_EVENT_DEV_PRIORITY_NORMAL as u8,
            ..Default::default()
        };
        let port = sys::rte_event_port_conf {
            // Any lower, and the credits that idle ports keep could add up to it for good.
            new_event_threshold: limit,
            dequeue_depth: dequeue_depth as u16,
            enqueue_depth: enqueue_depth as u16,
            event_port_cfg: match self.releases_explicitly {
                true => sys::NGFWD_EVENT_PORT_EXPLICIT_RELEASE,
                false => 0,
            },
        };
        // SAFETY: the device is stopped, each configuration is copied, and a null list of queues
        // means all of them.
        unsafe {
            check("configure it", sys::rte_event_dev_configure(self.id, &device))?;
            check("set up its queue", sys::rte_event_queue_setup(self.id, 0, &queue))?;
            for number in 0..self.workers {
                check("set up a port", sys::rte_event_port_setup(self.id, number, &port))?;
                if sys::rte_event_port_link(self.id, number, ptr::null(), ptr::null(), 0) != 1 {
                    return Err(Error::last("link a port to its queue"));
                }
            }
        }
        Ok(())
    }

    /// Lets the device's service, if it has one, run without a core of its own.
    fn claim_service(&self) -> Result<Option<u32>> {
        let mut service = 0;
        // SAFETY: `service` is writable, and then names a registered service.
        unsafe {
            if sys::rte_event_dev_service_id_get(self.id, &mut service) != 0 {
                return Ok(None);
            }
            check("enable its scheduler", sys::rte_service_runstate_set(service, 1))?;
            check("enable its scheduler", sys::rte_service_set_runstate_mapped_check(service, 0))?;
        }
        Ok(Some(service))
    }
}
