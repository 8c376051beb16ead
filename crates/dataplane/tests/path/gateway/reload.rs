//! Live flows across changes of NAT and routes.

use ngfwd_wire::DropReason::*;

use super::*;

#[test]
fn a_flow_keeps_its_translation_whatever_becomes_of_the_rule() {
    for mut lab in each_way(MASQUERADE, "") {
        let [old, new] = ["10.0.0.2:1", "10.0.0.2:2"].map(|it| datagram(it, "192.0.2.9:53"));
        let far = lab.converse(old, [LAN, WAN]);
        lab.reload(&office(ALLOW, "", ""));
        assert_eq!([old, new].map(|near| lab.converse(near, [LAN, WAN])), [far, new]);
    }
}

#[test]
fn nat_can_be_turned_on_under_flows_that_have_none() {
    for mut lab in each_way("", "") {
        let [old, new] = ["10.0.0.2:1", "10.0.0.2:2"].map(|it| datagram(it, "192.0.2.9:53"));
        lab.converse(old, [LAN, WAN]);
        lab.reload(&office(ALLOW, MASQUERADE, ""));
        assert_eq!(lab.converse(old, [LAN, WAN]), old);
        assert_eq!(lab.converse(new, [LAN, WAN]).source().to_string(), "203.0.113.2");
    }
}

#[test]
fn a_forwarded_flow_is_judged_again_by_its_real_server() {
    let forward = r#"{ from = "outside", service = "udp/8080", forward_to = "10.0.0.3:80" }"#;
    let to = |server| {
        format!(
            r#"{{ name = "in", destination = "{server}", service = "udp/80", action = "allow" }}"#
        )
    };
    for mut lab in each_way(forward, "") {
        let near = datagram("192.0.2.9:1", "203.0.113.2:8080");
        let far = lab.converse(near, [WAN, LAN]);
        lab.reload(&office(&to("10.0.0.3"), forward, ""));
        assert_eq!(lab.converse(near, [WAN, LAN]), far);
        lab.reload(&office(&to("10.0.0.2"), forward, ""));
        lab.drops(WAN, &udp(near, b"in"), PolicyDefault);
        lab.drops(LAN, &udp(far.reverse(), b"out"), PolicyDefault);
    }
}

#[test]
fn a_flow_keeps_its_port_while_that_has_a_route() {
    for mut lab in each_way("", "") {
        let [old, new] = ["10.0.0.2:1", "10.0.0.2:2"].map(|it| datagram(it, "192.0.2.9:53"));
        lab.converse(old, [LAN, WAN]);
        let with = |route| office(ALLOW, "", &format!("[[routes]]\nto = '192.0.2.0/24'\n{route}"));
        let mut config = with("via = '198.51.100.1'");
        lab.reload(&config);
        lab.converse(old, [LAN, WAN]);
        lab.converse(new, [LAN, BACKUP]);
        config.routes.remove(0);
        lab.reload(&config);
        lab.converse(old, [LAN, BACKUP]);
        lab.reload(&with("drop = true"));
        lab.drops(LAN, &udp(old, b"out"), RouteDrop);
    }
}
