use ngfwd_wire::DropReason::NoFlow;

use super::*;

const TARGETS: [&str; 2] = ["198.51.100.1", "2001:db8:9::1"];
const SOURCES: [&str; 2] = ["192.0.2.2", "2001:db8:1::2"];

fn probing(gateway: usize, count: u8) -> Lab {
    let mut probes = [None; 2];
    let (target, interval) = (ip(TARGETS[gateway]), Duration::from_secs(1));
    probes[gateway] = Some(Probe { target, interval, count });
    Lab::new(probes)
}

fn resolve_gateways(lab: &mut Lab) {
    lab.receive(WAN, &who_has("192.0.2.2", GATEWAY)).unwrap();
    lab.receive(WAN, &advertisement(GATEWAY_6, 0x60, PEER)).unwrap();
}

/// The reply to the probe of the next second.
fn next_reply(lab: &mut Lab, gateway: usize) -> Vec<u8> {
    lab.seen.sent.clear();
    lab.run(1000);
    let mut probes = lab.sent(WAN);
    probes.retain(|frame| frame.starts_with(&PEER.0));
    let [frame] = &probes[..] else { panic!("{} probes", probes.len()) };
    let Ok(Frame::Ip(layout)) = parse(frame) else { panic!("not IP") };
    let (target, source) = (TARGETS[gateway], SOURCES[gateway]);
    assert_eq!([layout.tuple.source(), layout.tuple.destination()], [ip(source), ip(target)]);
    let echo = Datagram { frame, layout: &layout };
    assert_eq!(echo.transport()[0], [8, 128][gateway]);
    icmp([target, source], [0, 129][gateway], &[&echo.transport()[4..], echo.payload()].concat())
}

#[test]
fn only_results_in_a_row_change_a_gateway() {
    for gateway in 0..2 {
        let mut lab = probing(gateway, 2);
        lab.run(1000);
        resolve_gateways(&mut lab);
        let health = "+-+--+-++".chars().map(|result| {
            let reply = next_reply(&mut lab, gateway);
            let before = lab.health.gateway_answers(gateway);
            if result == '+' {
                lab.receive(WAN, &reply).unwrap();
            }
            if before { '^' } else { '_' }
        });
        assert_eq!(health.collect::<String>(), "^^^^^____");
        assert!(lab.health.gateway_answers(gateway));
    }
}

#[test]
fn an_unresolved_gateway_goes_down() {
    let mut lab = probing(0, 3);
    lab.run(3000);
    assert!(lab.health.gateway_answers(0));
    lab.run(10);
    assert!(!lab.health.gateway_answers(0) && lab.health.gateway_answers(1));
}

#[test]
fn only_the_reply_to_the_latest_probe_counts_and_only_on_its_port() {
    let mut lab = probing(0, 1);
    lab.run(10);
    resolve_gateways(&mut lab);
    lab.run(10);
    let late = next_reply(&mut lab, 0);
    let reply = next_reply(&mut lab, 0);
    let stranger = icmp(["198.51.100.2", SOURCES[0]], 0, &reply[38..]);
    for (port, frame) in [(WAN, &late), (WAN, &stranger), (LAN, &reply)] {
        assert_eq!(lab.receive(port, frame), Err(NoFlow));
    }
    assert!(!lab.health.gateway_answers(0));
    assert_eq!([lab.receive(WAN, &reply), lab.receive(WAN, &reply)], [Ok(()), Err(NoFlow)]);
    assert!(lab.health.gateway_answers(0));
}
