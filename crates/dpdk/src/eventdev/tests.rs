use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use super::*;
use crate::cpu;

fn open(name: &str, workers: usize) -> Result<EventDevice> {
    EventDevice::open(Eal::for_tests(), &Found::Vdev(name.into()), workers)
}

/// Any core will do, so that the threads run at the same time where they can.
fn attach(worker: usize) {
    let cores = cpu::allowed().unwrap();
    crate::attach_worker(cores[worker % cores.len()]).unwrap();
    cpu::pin(&cores).unwrap();
}

const WORKERS: usize = 3;
const BUCKETS: usize = 7;
const EACH: usize = 30_000;

/// Every worker submits to every bucket. Work is its sender, and its place in that one's order.
fn keeps_buckets_atomic_and_in_order(device: EventDevice) {
    let next: [Mutex<[usize; WORKERS]>; BUCKETS] = Default::default();
    let (arrived, takers) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = |me: usize, mut port: Box<dyn Scheduler<(usize, usize)>>| {
        attach(me);
        let (mut sent, mut burst) = (0, Vec::new());
        // A failed assertion poisons a lock, and that ends the other threads.
        while arrived.load(SeqCst) < WORKERS * EACH && !next.iter().any(Mutex::is_poisoned) {
            port.take(&mut burst);
            let mut held = [const { None }; BUCKETS];
            for (bucket, (sender, place)) in burst.drain(..) {
                let next = held[bucket].get_or_insert_with(|| {
                    next[bucket].try_lock().unwrap_or_else(|_| {
                        arrived.fetch_add(WORKERS * EACH, SeqCst);
                        panic!("two workers have bucket {bucket}")
                    })
                });
                assert_eq!(place, next[sender]);
                next[sender] += 1;
                arrived.fetch_add(1, SeqCst);
                takers.fetch_or(1 << me, SeqCst);
            }
            for _ in 0..(EACH - sent).min(40) {
                sent += usize::from(port.submit(sent % BUCKETS, (me, sent / BUCKETS)).is_ok());
            }
            drop(held);
            port.release();
            thread::yield_now();
        }
        port
    };
    let ports = thread::scope(|scope| {
        let ports = device.schedulers().unwrap().into_iter().enumerate();
        let threads: Vec<_> = ports.map(|(me, port)| scope.spawn(move || work(me, port))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
    });
    assert_eq!(arrived.into_inner(), WORKERS * EACH);
    assert!(takers.into_inner().count_ones() > 1);
    assert!(ports.iter().all(|port| port.in_flight() == 0));
}

#[test]
fn a_buckets_work_arrives_once_in_order_and_at_one_worker_at_a_time() {
    let device = open("event_sw0", WORKERS).unwrap();
    assert!(device.releases_explicitly && device.service.is_some());
    keeps_buckets_atomic_and_in_order(device);
}

#[test]
fn a_full_device_gives_work_back_and_a_stopped_one_frees_the_rest() {
    let mut ports = open("event_sw1", 1).unwrap().schedulers().unwrap();
    attach(0);
    let (port, work) = (&mut ports[0], Arc::new(()));
    for _ in 0..3 {
        let accepted = (0..).take_while(|n| port.submit(n % 128, work.clone()).is_ok()).count();
        assert_eq!([accepted, port.in_flight(), Arc::strong_count(&work) - 1], [3072; 3]);
        let mut burst = Vec::new();
        for _ in 0..accepted {
            port.take(&mut burst);
            port.release();
        }
        assert_eq!((burst.len(), port.in_flight()), (accepted, 0));
    }
    (0..1000).for_each(|n| port.submit(n % 128, work.clone()).unwrap());
    port.take(&mut Vec::new());
    drop(ports);
    assert_eq!(Arc::strong_count(&work), 1);
}

#[test]
fn work_that_the_device_refuses_waits_its_turn() {
    let mut device = open("event_sw2", 1).unwrap();
    device.limit *= 2;
    let port = &mut device.schedulers().unwrap()[0];
    attach(0);
    let accepted = (0..).take_while(|&n| port.submit(5, n).is_ok()).count();
    assert_eq!(accepted, capacity(1));
    let mut burst = Vec::new();
    for _ in 0..accepted {
        port.take(&mut burst);
        port.release();
    }
    assert!(burst.into_iter().eq((0..accepted).map(|n| (5, n))));
}

#[test]
fn too_many_workers_are_refused() {
    let error = open("event_sw3", 65).err().unwrap();
    assert_eq!(error.to_string(), "it can serve 64 workers, and there are 65");
}

#[test]
fn a_device_without_a_service_or_explicit_releases_does_the_same() {
    let device = open("event_dsw0", WORKERS).unwrap();
    assert!(!device.releases_explicitly && device.service.is_none());
    keeps_buckets_atomic_and_in_order(device);
}

#[test]
fn nobody_waits_for_a_worker_that_has_gone() {
    let mut ports = open("event_sw4", 2).unwrap().schedulers().unwrap();
    ports[0].submit(1, ()).unwrap();
    ports[0].release();
    assert_eq!(ports[1].in_flight(), 1);
    ports.remove(0);
    assert_eq!(ports[0].in_flight(), 0);
}
