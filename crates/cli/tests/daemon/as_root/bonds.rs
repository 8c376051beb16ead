//! client ── near ══ far ── server: two daemons, joined by a VLAN on a bond of two cables.

use std::fs;

use ngfwd_lab::{Host, Server};

use crate::gateway::{self, ping};
use crate::{assert_downloads, wait_for_log, with_two_workers};

const SERVER: &str = "10.0.2.2";

fn config(own: u8, other: u8) -> String {
    format!(
        r#"
        ports.edge = {{ interface = "edge0", addresses = "10.0.{own}.1/24", mtu = 9000 }}
        ports.trunk = {{ bond = [{{ interface = "m0" }}, {{ interface = "m1" }}], mtu = 9000 }}
        ports.transit = {{ parent = "trunk", vlan = 7, addresses = "10.0.0.{own}/24" }}
        routes = {{ to = "10.0.{other}.0/24", via = "10.0.0.{other}" }}
        policy = {{ destination = "{SERVER}", action = "allow" }}
        "#
    )
}

fn bytes_received(host: &Host, interface: &str) -> u64 {
    let table = host.enter(|| fs::read_to_string("/proc/thread-self/net/dev")).unwrap();
    let row = table.lines().find_map(|row| row.trim_start().strip_prefix(interface)).unwrap();
    row.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn traffic_uses_both_members_and_survives_the_loss_of_either() {
    let [client, near, far, server] = [(); 4].map(|()| Host::new().unwrap());
    for (firewall, host, net) in [(&near, &client, 1), (&far, &server, 2)] {
        firewall.cable("edge0", host, "eth0").unwrap();
        host.run("ip link set eth0 mtu 9000").unwrap();
        host.configure("eth0", &format!("10.0.{net}.2/24"), &format!("10.0.{net}.1")).unwrap();
    }
    let members = ["m0", "m1"];
    members.iter().for_each(|member| near.cable(member, &far, member).unwrap());
    Server::start(&server).unwrap();
    let running = [
        gateway::start(&near, &with_two_workers(config(1, 2))),
        gateway::start(&far, &config(2, 1)),
    ];
    let both_say =
        |text: &str, times| running.iter().for_each(|it| wait_for_log(&it.0, text, times));
    // The driver's hash gives neighbouring ports to different members.
    let mut ports = 20_000..;
    let mut download = || {
        for port in ports.by_ref().take(2) {
            client.tune("ipv4/ip_local_port_range", &format!("{port} {port}")).unwrap();
            assert_downloads(&client, SERVER, 50_000);
        }
    };

    both_say("joined the bond", 2);
    ping(&client, &format!("-M do -s 8972 {SERVER}"));
    download();
    assert!(members.iter().all(|member| bytes_received(&near, member) > 50_000));

    far.run("ip link set m0 down").unwrap();
    both_say(r#""m0" left the bond"#, 1);
    download();
    far.run("ip link set m0 up").unwrap();
    both_say(r#""m0" joined the bond"#, 2);
    far.run("ip link set m1 down").unwrap();
    both_say(r#""m1" left the bond"#, 1);
    download();

    // It was down once before, until LACP had agreed.
    let down = r#"port "trunk": link down"#;
    assert!(running.iter().all(|(daemon, _)| daemon.log().matches(down).count() == 1));
    far.run("ip link set m0 down").unwrap();
    both_say(down, 2);
    running.into_iter().for_each(|(daemon, _folder)| drop(daemon.stop().unwrap()));
}
