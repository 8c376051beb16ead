//! What is allowed arrives, unchanged.

use std::net::UdpSocket;
use std::time::Duration;

use ngfwd_lab::{CLIENT, SERVER, SERVER6, Tap, conversation, download, wait_until};

use crate::support::{count, events};
use crate::{Lab, two_cores, with_two_workers};

const LARGE: usize = 50_000_000;

#[test]
fn a_download_is_identical_with_one_worker() {
    let lab = Lab::new();
    let daemon = lab.start();
    lab.assert_downloads(&SERVER.to_string(), LARGE);
    daemon.stop().unwrap();

    let flows = events(lab.folder.path(), "flow");
    let flow = flows.iter().find(|flow| flow["dest_port"] == 80).unwrap();
    assert_eq!((&flow["policy"], &flow["in_iface"]), (&"outbound".into(), &"lan".into()));
    assert!(flow["flow"]["bytes_toclient"].as_u64().unwrap() > LARGE as u64);
}

#[test]
fn downloads_are_identical_with_two_workers() {
    let lab = Lab::new();
    let daemon = lab.start_with(with_two_workers);
    lab.assert_downloads(&SERVER.to_string(), LARGE);
    // Enough connections that the kernel gives some to the worker that does not own them.
    (0..30).for_each(|_| lab.assert_downloads(&SERVER.to_string(), 100_000));
    assert!(count(&daemon.stop().unwrap(), "packets.handed_off") > 0);
}

#[test]
fn each_port_can_have_its_own_worker() {
    let (lab, [first, second]) = (Lab::new(), two_cores());
    let daemon = lab.start_with(|config| {
        with_two_workers(config)
            .replace("[ports.lan]", &format!("[ports.lan]\ncores = {first}"))
            .replace("[ports.wan]", &format!("[ports.wan]\ncores = {second}"))
    });
    lab.assert_downloads(&SERVER.to_string(), 5_000_000);
    assert!(count(&daemon.stop().unwrap(), "packets.handed_off") > 0);
}

#[test]
fn ipv6_crosses() {
    let lab = Lab::new();
    let _daemon = lab.start();
    lab.assert_downloads(&format!("[{SERVER6}]"), 5_000_000);
}

#[test]
fn jumbo_frames_cross() {
    let lab = Lab::new();
    for host in [&lab.network.client, &lab.network.server] {
        host.run("ip link set eth0 mtu 9000").unwrap();
    }
    let _daemon = lab.start_with(|config| config.replace("\nzone =", "\nmtu = 9000\nzone ="));
    lab.network.client.run(&format!("ping -c 1 -w 30 -M do -s 8972 {SERVER}")).unwrap();
    lab.assert_downloads(&SERVER.to_string(), 1_000_000);
}

#[test]
fn fragmented_pings_cross() {
    let lab = Lab::new();
    let daemon = lab.start_with(with_two_workers);
    for address in [SERVER.to_string(), SERVER6.to_string()] {
        lab.network.client.run(&format!("ping -c 1 -w 30 -s 5000 {address}")).unwrap();
    }
    assert!(count(&daemon.stop().unwrap(), "datagrams.reassembled") >= 4);
}

#[test]
fn udp_crosses_with_its_checksums_finished() {
    let lab = Lab::new();
    let _daemon = lab.start();
    let server = lab.network.server.enter(|| UdpSocket::bind((SERVER, 7))).unwrap();
    let client = lab.network.client.enter(|| UdpSocket::bind((CLIENT, 7))).unwrap();
    for (from, to, length) in
        [(&client, &server, 99), (&server, &client, 1472), (&client, &server, 9000)]
    {
        let mut buffer = [0; 10_000];
        from.send_to(&download(length), to.local_addr().unwrap()).unwrap();
        to.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        let received = to.recv(&mut buffer).unwrap();
        assert_eq!(buffer[..received], download(length));
    }
}

#[test]
fn tags_cross_unchanged_and_the_firewalls_own_frames_do_not_cross() {
    let lab = Lab::new();
    let _daemon = lab.start();
    let syn = conversation((CLIENT, 999).into(), (SERVER, 80).into(), b"", b"").remove(0);
    let tagged = |tags: &[u8]| [&syn[..12], tags, &syn[12..]].concat();
    let frames = [tagged(&[0x81, 0, 0xa0, 5]), tagged(&[0x88, 0xa8, 0, 7, 0x81, 0, 0, 5])];

    let mut far = Tap::open(&lab.network.server, c"eth0").unwrap();
    Tap::open(&lab.network.firewall, c"lan0").unwrap().send(&tagged(&[0x81, 0, 0, 9])).unwrap();
    let mut near = Tap::open(&lab.network.client, c"eth0").unwrap();
    frames.iter().for_each(|frame| near.send(frame).unwrap());

    let mut arrived = Vec::new();
    wait_until("both frames arrive", || {
        arrived.extend(far.receive().filter(|frame| frame.starts_with(&syn[..12])));
        arrived.len() == 2
    })
    .unwrap();
    assert_eq!(arrived, frames);
}

#[test]
fn a_virtual_device_is_a_port() {
    let lab = Lab::new();
    let _daemon = lab.start_with(|config| {
        config
            .replace(r#"interface = "lan0""#, r#"vdev = "net_af_packet0,iface=lan0""#)
            .replace(r#"interface = "wan0""#, r#"vdev = "net_af_packet1,iface=wan0""#)
    });
    lab.network.client.run(&format!("ping -c 1 -w 30 {SERVER}")).unwrap();
}
