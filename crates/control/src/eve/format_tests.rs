use std::sync::Arc;

use ngfwd_dataplane::{FlowPhase, TcpSummary};
use ngfwd_inspect::Signature;
use serde_json::{Value, json};

use super::*;

pub(crate) fn flow_event() -> Event {
    let start = Time::from_nanos(1_709_251_199_000_001_999);
    Event {
        time: start,
        port: 0,
        vlans: [0; 3],
        translated: None,
        tunnel: None,
        tuple: Tuple {
            addresses: [0x0a00_0001, 0x0a00_0002],
            ports: [4000, 80],
            protocol: 6,
            ipv6: false,
        },
        icmp: None,
        direction: Some(Direction::ToServer),
        flow: Some(FlowSummary {
            id: 7,
            start,
            last: Time::from_secs(1_709_251_202),
            packets: [3, 2],
            bytes: [300, 200],
            tcp_flags: [0x1a, 0x12],
            phase: FlowPhase::Established,
            alerted: true,
            decrypted: false,
            blocked: true,
        }),
        app_proto: Some("http"),
        app: Default::default(),
        user: None,
        policy: Some("out".into()),
        detail: Detail::Flow { end: FlowEnd::Timeout },
        record: None,
    }
}

fn written(event: &Event) -> Value {
    let mut line = Vec::new();
    EveFormat { ports: vec!["lan".into()], ..EveFormat::default() }.append(event, &mut line);
    assert_eq!(line.iter().position(u8::is_ascii_control), Some(line.len() - 1));
    serde_json::from_slice(&line).unwrap()
}

#[test]
fn a_flow_has_suricatas_fields() {
    let expected = json!({
        "timestamp": "2024-02-29T23:59:59.000001+0000", "flow_id": 7, "in_iface": "lan",
        "event_type": "flow", "src_ip": "10.0.0.1", "src_port": 4000, "dest_ip": "10.0.0.2",
        "dest_port": 80, "proto": "TCP", "app_proto": "http", "policy": "out",
        "community_id": "1:7ZhQSud9D8YGcE//fM9wM4/3mq8=",
        "flow": {
            "pkts_toserver": 3, "pkts_toclient": 2, "bytes_toserver": 300, "bytes_toclient": 200,
            "start": "2024-02-29T23:59:59.000001+0000", "end": "2024-03-01T00:00:02.000000+0000",
            "age": 2, "state": "established", "reason": "timeout", "alerted": true, "action": "drop"
        },
        "tcp": {
            "tcp_flags": "1a", "tcp_flags_ts": "1a", "tcp_flags_tc": "12",
            "fin": false, "syn": true, "rst": false, "psh": true, "ack": true, "urg": false
        },
        "app": "unknown"
    });
    assert_eq!(written(&flow_event()), expected);
}

#[test]
fn an_alerts_message_stays_text() {
    let message = "a \"b\"\n\x1b[2J";
    let signature = Signature {
        gid: 1,
        sid: 9,
        rev: 2,
        message: message.into(),
        category: "Misc".into(),
        severity: 3,
    };
    let detail = Detail::Alert { signature: Arc::new(signature), blocked: true };
    let line = written(&Event { detail, vlans: [5, 0, 0], ..flow_event() });
    let expected = json!({
        "action": "blocked", "gid": 1, "signature_id": 9, "rev": 2, "signature": message,
        "category": "Misc", "severity": 3
    });
    assert_eq!(line["alert"], expected);
    assert_eq!((&line["direction"], &line["vlan"]), (&json!("to_server"), &json!([5])));
}

#[test]
fn a_drop_gives_its_reason_and_its_protocols_fields() {
    let dropped = |tcp| Detail::Drop {
        reason: DropReason::PolicyDefault,
        packet: PacketSummary { length: 60, ttl: 64, tcp },
    };
    let tcp = TcpSummary { sequence: 1, acknowledgement: 2, window: 3, flags: 2 };
    let expected = json!({
        "len": 60, "ttl": 64, "tcpseq": 1, "tcpack": 2, "tcpwin": 3, "reason": "policy_default",
        "fin": false, "syn": true, "rst": false, "psh": false, "ack": false, "urg": false
    });
    assert_eq!(written(&Event { detail: dropped(Some(tcp)), ..flow_event() })["drop"], expected);

    let tuple = Tuple { addresses: [1, 2], ports: [9, 9], protocol: 58, ipv6: true };
    let ping =
        written(&Event { tuple, icmp: Some([128, 0]), detail: dropped(None), ..flow_event() });
    assert_eq!(ping["drop"], json!({"len": 60, "hoplimit": 64, "reason": "policy_default"}));
    let fields = ["proto", "src_ip", "src_port", "icmp_type"].map(|field| ping[field].clone());
    assert_eq!(fields, [json!("IPv6-ICMP"), json!("::1"), Value::Null, json!(128)]);
}

#[test]
fn a_tunnel_is_named_by_its_outermost_packet() {
    let tuple = Tuple { addresses: [1, 2], ports: [9, 4789], protocol: 17, ipv6: true };
    let tunnel = Some(Tunnel { tuple, depth: 2 });
    let line = written(&Event { tunnel, vlans: [1, 0, 3], ..flow_event() });
    let expected = json!({
        "src_ip": "::1", "src_port": 9, "dest_ip": "::2", "dest_port": 4789, "proto": "UDP",
        "depth": 2
    });
    assert_eq!((&line["tunnel"], &line["vlan"]), (&expected, &json!([1, 0, 3])));
}

#[test]
fn an_elephant_has_its_share_its_fate_and_its_counts_so_far() {
    let detail = Detail::Elephant { action: ElephantAction::Throttle, core_percent: 83 };
    let line = written(&Event { detail, ..flow_event() });
    assert_eq!(line["event_type"], "elephant");
    assert_eq!(line["elephant"], json!({"action": "throttle", "core_percent": 83}));
    let so_far = json!({
        "pkts_toserver": 3, "pkts_toclient": 2, "bytes_toserver": 300, "bytes_toclient": 200,
        "start": "2024-02-29T23:59:59.000001+0000"
    });
    assert_eq!(line["flow"], so_far);
}

#[test]
fn nothing_that_a_terminal_obeys_is_written_raw() {
    let (name, mut line) = ("\u{7f}\u{9b}\u{202e}é", Vec::new());
    let event = Event { policy: Some(name.into()), ..flow_event() };
    EveFormat::default().append(&event, &mut line);
    assert!(String::from_utf8(line).unwrap().contains(r"\u007f\u009b\u202eé"));
    assert_eq!(written(&event)["policy"], name);
}
