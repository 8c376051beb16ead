//! As many workers as a configuration may have, which is more threads than DPDK may know.

use std::path::Path;
use std::thread;

use ngfwd_config::{Config, Dataplane};
use ngfwd_wire::{Burst, Port};

#[test]
fn every_worker_can_attach_and_forward() {
    let cores = Vec::from_iter(0..Dataplane::MAX_WORKERS);
    let text = format!(
        "dataplane.cores = {cores:?}
        ports.a = {{ vdev = 'net_null0', wire = 'b', cores = 127 }}
        ports.b = {{ vdev = 'net_null1', cores = 0 }}"
    );
    let config = Config::parse(&text, Path::new("test.toml")).unwrap();
    let core = ngfwd_dpdk::default_core().unwrap();
    let ports = ngfwd_dpdk::start(&config, &vec![core; cores.len()], 0).unwrap();
    for (mut queues, _) in ports.workers {
        let work = move || {
            ngfwd_dpdk::attach_worker(core).unwrap();
            let mut burst = Burst::from_iter([queues[0].allocate(&[0; 60]).unwrap()]);
            queues[1].transmit(&mut burst);
            assert!(burst.is_empty());
        };
        thread::spawn(work).join().unwrap();
    }
}
