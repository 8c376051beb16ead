//! The tables that hold plain settings.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use ngfwd_crypto::EngineChoice;

use crate::document::Value;
use crate::error::Checked;
use crate::{
    Balance, Control, Dataplane, ElephantAction, Elephants, EventKind, Flows, Log, Syslog,
    Timeouts, Wires, devices, units,
};

const BALANCES: &[(&str, Balance)] =
    &[("steal", Balance::Steal), ("static", Balance::Static), ("eventdev", Balance::Eventdev)];

const ENGINES: &[(&str, EngineChoice)] =
    &[("auto", EngineChoice::Auto), ("ring", EngineChoice::Ring), ("aws-lc", EngineChoice::AwsLc)];

const FACILITIES: &[(&str, u8)] = &[
    ("daemon", 3),
    ("local0", 16),
    ("local1", 17),
    ("local2", 18),
    ("local3", 19),
    ("local4", 20),
    ("local5", 21),
    ("local6", 22),
    ("local7", 23),
];

pub(crate) fn dataplane(value: Value<'_>) -> Checked<Dataplane> {
    let keys = ["cores", "verify_checksums", "balance", "event_device", "crypto", "crypto_device"];
    let table = value.table(&keys, &[])?;
    let mut dataplane = Dataplane::default();
    table.set("cores", &mut dataplane.cores, cores)?;
    table.set("verify_checksums", &mut dataplane.verify_checksums, Value::flag)?;
    table.set("balance", &mut dataplane.balance, |word| word.word("balance", BALANCES))?;
    if dataplane.balance != Balance::Eventdev {
        table.refuse(&["event_device"], r#"needs balance = "eventdev""#)?;
    }
    table.set("event_device", &mut dataplane.event_device, devices::event_device)?;
    table.set("crypto", &mut dataplane.crypto, |word| word.word("engine", ENGINES))?;
    table.set("crypto_device", &mut dataplane.crypto_devices, devices::crypto_devices)?;
    Ok(dataplane)
}

pub(crate) fn elephants(value: Value<'_>, balance: Balance) -> Checked<Elephants> {
    let table = value.table(&["action", "core_percent", "after"], &[])?;
    let mut elephants = Elephants::default();
    table.set("action", &mut elephants.action, |word| {
        let action = word.word("action", &ElephantAction::NAMES)?;
        if action != ElephantAction::Inspect && balance != Balance::Steal {
            return Err(word.fault(r#"this action needs [dataplane] balance = "steal""#));
        }
        Ok(action)
    })?;
    table.set("core_percent", &mut elephants.core_percent, |percent| percent.number(5..=95))?;
    table.set("after", &mut elephants.after, |time| units::interval(time, 10))?;
    Ok(elephants)
}

pub(crate) fn cores(list: Value<'_>) -> Checked<Vec<usize>> {
    let mut cores = Vec::new();
    for item in list.some_items()? {
        let core = item.number(0..=1023)?;
        if cores.contains(&core) {
            return Err(item.fault(format!("core {core} is listed twice")));
        } else if cores.len() == Dataplane::MAX_WORKERS {
            return Err(item.expected(&format!("at most {} cores", Dataplane::MAX_WORKERS)));
        }
        cores.push(core);
    }
    Ok(cores)
}

pub(crate) fn wires(value: Value<'_>) -> Checked<Wires> {
    let table = value.table(&["allow_ethertypes", "propagate_link"], &[])?;
    let mut wires = Wires::default();
    table.set("allow_ethertypes", &mut wires.allow_ethertypes, |list| {
        list.items().into_iter().map(ethertype).collect()
    })?;
    table.set("propagate_link", &mut wires.propagate_link, Value::flag)?;
    Ok(wires)
}

fn ethertype(value: Value<'_>) -> Checked<u16> {
    match value.number(0x0600..=0xffff) {
        Ok(0x0800 | 0x86dd | 0x8100 | 0x88a8 | 0x9100) => {
            Err(value.fault("IP and VLAN frames are always judged by policy"))
        }
        Ok(ethertype) => Ok(ethertype),
        Err(_) => Err(value.expected("numbers from 0x0600 to 0xffff, without quotes")),
    }
}

pub(crate) fn flows(value: Value<'_>) -> Checked<Flows> {
    let table = value.table(&["max", "midstream", "ftp_ports", "timeouts"], &[])?;
    let mut flows = Flows::default();
    table.set("max", &mut flows.max, |max| max.number(1024..=1 << 28))?;
    table.set("midstream", &mut flows.midstream, Value::flag)?;
    table.set("ftp_ports", &mut flows.ftp_ports, |list| {
        list.items().into_iter().map(|port| port.number(1..=u16::MAX)).collect()
    })?;
    table.set("timeouts", &mut flows.timeouts, timeouts)?;
    Ok(flows)
}

fn timeouts(value: Value<'_>) -> Checked<Timeouts> {
    let mut timeouts = Timeouts::default();
    let fields = [
        ("tcp_opening", &mut timeouts.tcp_opening),
        ("tcp_established", &mut timeouts.tcp_established),
        ("tcp_closing", &mut timeouts.tcp_closing),
        ("tcp_closed", &mut timeouts.tcp_closed),
        ("udp_opening", &mut timeouts.udp_opening),
        ("udp_established", &mut timeouts.udp_established),
        ("icmp", &mut timeouts.icmp),
        ("other", &mut timeouts.other),
        ("fragment", &mut timeouts.fragment),
    ];
    let table = value.table(&fields.each_ref().map(|(key, _)| *key), &[])?;
    for (key, field) in fields {
        table.set(key, field, units::timeout)?;
    }
    Ok(timeouts)
}

pub(crate) fn log(value: Value<'_>, folder: &Path) -> Checked<Log> {
    let keys =
        ["eve", "syslog", "syslog_facility", "events", "stats_interval", "community_id_seed"];
    let table = value.table(&keys, &[])?;
    let mut log = Log { eve: table.optional("eve", |eve| eve.path(folder))?, ..Log::default() };
    let facility = table.optional("syslog_facility", |word| word.word("facility", FACILITIES))?;
    let socket = table.optional("syslog", |value| syslog_socket(value, folder))?.flatten();
    log.syslog =
        socket.map(|socket| Syslog { socket, facility: facility.unwrap_or(FACILITIES[0].1) });
    if table.get("syslog").is_none() {
        table.refuse(&["syslog_facility"], "needs syslog = true")?;
    }
    table.set("stats_interval", &mut log.stats_interval, units::timeout)?;
    table.set("events", &mut log.events, |list| {
        list.items().into_iter().map(|kind| kind.word("event type", &EventKind::NAMES)).collect()
    })?;
    table.set("community_id_seed", &mut log.community_id_seed, |seed| seed.number(0..=u16::MAX))?;
    Ok(log)
}

/// A slash tells a path from a host's name, or from a word such as "yes".
fn syslog_socket(value: Value<'_>, folder: &Path) -> Checked<Option<PathBuf>> {
    match (value.flag(), value.text()) {
        (Ok(is_on), _) => Ok(is_on.then(|| "/dev/log".into())),
        (_, Ok(text)) if text.contains('/') && !text.contains("://") => {
            value.path(folder).map(Some)
        }
        _ => Err(value.expected(r#"true, false, or a local socket's path such as "/dev/log""#)),
    }
}

pub(crate) fn listening_address(value: Value<'_>) -> Checked<SocketAddr> {
    let address = value.text().ok().and_then(|text| text.parse::<SocketAddr>().ok());
    address.filter(|address| address.port() != 0).ok_or_else(|| {
        value.expected(r#"an IP address and a port, such as "127.0.0.1:9464" or "[::1]:9464""#)
    })
}

pub(crate) fn control(value: Value<'_>, folder: &Path) -> Checked<Control> {
    let table = value.table(&["socket", "state_dir", "metrics"], &[])?;
    let mut control = Control::default();
    table.set("state_dir", &mut control.state_dir, |value| value.path(folder))?;
    control.socket = table.optional("socket", |value| value.path(folder))?;
    control.metrics = table.optional("metrics", listening_address)?;
    Ok(control)
}
