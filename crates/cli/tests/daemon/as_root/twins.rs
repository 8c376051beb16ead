//! Linux's own services, addresses and routes on the twins of ports.

use std::io::Write;
use std::net::{TcpStream, UdpSocket};
use std::process::Stdio;
use std::time::{Duration, Instant};

use ngfwd_lab::{Daemon, SERVER, Server, Trickle, wait_until};

use crate::nodes::{BGP, MASQUERADE, Nodes, OUTBOUND, STATIC_ROUTES, show};
use crate::{assert_downloads, wait_for_log};

const TWINS: [&str; 2] = ["host = 'fw-lan'", "host = 'fw-wan'"];
const LOCAL: &str = "
[[policy]]
name = 'services'
from = 'inside'
to = 'local'
service = ['tcp/80', 'udp/67']
action = 'allow'\n";
const SOON: Duration = Duration::from_secs(1);

fn routes(daemon: &Daemon) -> u64 {
    show(daemon, "routes --limit 1")["matched"].as_u64().unwrap()
}

#[test]
fn linux_gets_what_policy_allows_and_its_answers_and_no_flood() {
    let nodes = Nodes::new(1);
    let (site, linux) = (&nodes.site, &nodes.site.nodes[0]);
    let ports =
        Nodes::ports(1, TWINS).replace("'10.1.0.11/24'", "['10.1.0.11/24', '2001:db8:1::11/64']");
    let rest = "floods.host_rate = 1000\ncontrol = { socket = 'control.sock', state_dir = 'state', metrics = '172.16.0.11:9464' } # [control]\n";
    let daemon = nodes.start(1, &[&ports, rest, MASQUERADE, LOCAL].concat());
    site.inside.configure("lan0", "2001:db8:1::254/64", "").unwrap();
    let _servers = [linux, &site.outside].map(|host| Server::start(host).unwrap());

    assert_downloads(&site.inside, "10.1.0.11", 300_000);
    assert_downloads(&site.inside, "[2001:db8:1::11]", 300_000);
    assert_downloads(linux, "203.0.113.254", 300_000);
    let refused =
        site.outside.enter(|| TcpStream::connect_timeout(&([203, 0, 113, 11], 80).into(), SOON));
    assert_eq!(refused.unwrap_err().kind(), std::io::ErrorKind::TimedOut);
    assert_eq!(
        site.inside.run("ping -c 2 -i 0.2 10.1.0.11").unwrap().matches("bytes from").count(),
        2
    );
    linux.run("ping -c 1 203.0.113.254").unwrap();

    let dhcp = linux.enter(|| UdpSocket::bind("0.0.0.0:67")).unwrap();
    dhcp.set_read_timeout(Some(SOON)).unwrap();
    let sender = || site.inside.enter(|| UdpSocket::bind("10.1.0.254:0")).unwrap();
    let broadcaster = sender();
    broadcaster.set_broadcast(true).unwrap();
    broadcaster.send_to(b"discover", "255.255.255.255:67").unwrap();
    assert_eq!(dhcp.recv(&mut [0; 100]).unwrap(), 8);
    let start = Instant::now();
    (0..1000).for_each(|_| _ = broadcaster.send_to(b"flood", "255.255.255.255:67"));
    let most = 100 * (start.elapsed().as_secs() as usize + 2);
    assert!((1..=most).contains(&std::iter::from_fn(|| dhcp.recv(&mut [0; 100]).ok()).count()));
    assert!(daemon.ask("show drops").unwrap().contains("host_limit"));

    for (probe, answer) in [("healthz", "every worker is polling\n"), ("readyz", "forwarding\n")] {
        let output = linux
            .curl(5, &format!("http://172.16.0.11:9464/{probe}"))
            .arg("--fail")
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), answer);
    }
}

#[test]
fn a_changed_address_ends_the_flows_that_were_translated_to_it_and_no_others() {
    let nodes = Nodes::new(1);
    let (site, linux) = (&nodes.site, &nodes.site.nodes[0]);
    let ports = Nodes::ports(1, TWINS).replace("addresses = '203.0.113.11/24',", "");
    let nat = "nat = [{ name = 'plain', destination = '192.0.2.81', exempt = true },
                      { name = 'out', to = 'outside', masquerade = true }]\n";
    let daemon = nodes.start(1, &[&ports, nat, OUTBOUND].concat());
    let lease = |address: &str| {
        linux.run("ip address flush dev fw-wan scope global").unwrap();
        linux.configure("fw-wan", &format!("{address}/24"), "203.0.113.254").unwrap();
        site.outside.run(&format!("ip route replace 10.0.0.0/24 via {address}")).unwrap();
    };
    nodes.send_by("10.1.0.11");
    linux.run("ip route add 10.0.0.0/24 via 10.1.0.254").unwrap();
    site.server.configure("eth0", "192.0.2.81/24", "").unwrap();
    lease("203.0.113.50");
    wait_until("the routes are learned", || routes(&daemon) == 4).unwrap();
    let (tied, free) = (
        nodes.download(),
        Trickle::start(&site.client, &site.server, [192, 0, 2, 81].into()).unwrap(),
    );
    assert_eq!(
        [tied.client, free.client].map(|it| it.ip().to_string()),
        ["203.0.113.50", "10.0.0.20"]
    );

    lease("203.0.113.60");
    wait_for_log(&daemon, "203.0.113.50 went away, which ended 1 translated flows", 1);
    wait_until("the routes are back", || routes(&daemon) == 4).unwrap();
    let fresh = nodes.download();
    assert_eq!(fresh.client.ip().to_string(), "203.0.113.60");
    // It may have been reset already, for an acknowledgement.
    _ = tied.say("anybody there?");
    wait_until("the client is reset", || tied.has_ended()).unwrap();

    daemon.ask("reload").unwrap();
    daemon.stop().unwrap();
    let _daemon = nodes.start(1, &[&ports, nat, OUTBOUND].concat());
    for download in [fresh, free] {
        download.wait_for_more().and_then(|()| download.finish()).unwrap();
    }
}

#[test]
fn a_hundred_thousand_routes_arrive_by_bgp_while_a_download_runs() {
    const COUNT: u64 = 100_000;
    let nodes = Nodes::new(1);
    let site = &nodes.site;
    let few = STATIC_ROUTES.replace("0.0.0.0/0", "192.0.2.80/32");
    let daemon =
        nodes.start(1, &[&Nodes::ports(1, TWINS), &few, MASQUERADE, BGP, OUTBOUND].concat());
    nodes.send_by("10.1.0.11");
    let mut ip =
        site.outside.command("ip").args(["-batch", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    let line = |it: u32| {
        format!("route add {}/24 via {SERVER}\n", std::net::Ipv4Addr::from((20 << 24) + (it << 8)))
    };
    ip.stdin
        .take()
        .unwrap()
        .write_all(String::from_iter((0..COUNT as u32).map(line)).as_bytes())
        .unwrap();
    assert!(ip.wait().unwrap().success());
    site.server.configure("eth0", "21.134.159.7/32", "").unwrap();
    let ping = || site.client.run("ping -c 1 -W 1 21.134.159.7");
    let (download, before) = (nodes.download(), routes(&daemon));
    assert!(ping().is_err());

    let (start, router, _frr) = (Instant::now(), nodes.router(true, 3), nodes.frr(1));
    wait_until("all routes are in force", || {
        std::thread::sleep(SOON / 2);
        routes(&daemon) > before + COUNT
    })
    .unwrap();
    eprintln!("from starting FRR: {:?}", start.elapsed());
    ping().unwrap();
    assert_eq!(show(&daemon, "routes --address 21.134.159.7")["routes"][0]["kind"], "learned");
    drop(router);
    wait_until("they are withdrawn", || routes(&daemon) == before).unwrap();
    eprintln!("the longest silence: {:?}", download.finish().unwrap());
}

#[test]
fn across_a_restart_linux_keeps_what_it_began_and_the_rest_is_judged_again() {
    let nodes = Nodes::new(1);
    let (site, linux) = (&nodes.site, &nodes.site.nodes[0]);
    let config = Nodes::ports(1, TWINS) + &LOCAL.replace("'tcp/80'", "'tcp/1024-65535'");
    let daemon = nodes.start(1, &config);
    linux.run("ping -c 1 -W 5 -s 3000 203.0.113.254").unwrap();
    let own = Trickle::start(linux, &site.outside, [203, 0, 113, 254].into()).unwrap();
    let served = Trickle::start(&site.inside, linux, [10, 1, 0, 11].into()).unwrap();
    daemon.stop().unwrap();
    let daemon = nodes.start(1, &Nodes::ports(1, TWINS));
    own.wait_for_more().unwrap();
    served.say("more").unwrap();
    wait_until("it is dropped", || daemon.ask("show drops").unwrap().contains("no_flow")).unwrap();
    own.finish().unwrap();
}
