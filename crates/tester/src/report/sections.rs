//! Each test's results, as bars and rows.

use super::chart::{Bar, figure};
use crate::results::{Frames, Results, Spread, Transfer, Usage};

pub(super) struct Section {
    pub(super) title: &'static str,
    pub(super) about: &'static str,
    pub(super) unit: &'static str,
    pub(super) bars: Vec<Bar>,
    pub(super) headings: &'static [&'static str],
    pub(super) rows: Vec<Vec<String>>,
}

fn nat(frames: &Frames) -> String {
    if frames.nat { "NAT on" } else { "NAT off" }.into()
}

fn size(frames: &Frames) -> String {
    format!("{}{}", frames.frame_size, if frames.frame_size == "IMIX" { "" } else { " B" })
}

fn bar(group: String, series: String, value: f64, is_testers: bool) -> Bar {
    Bar { group, series, value, is_testers }
}

fn at_least(value: f64, unit: &str, is_testers: bool) -> String {
    format!("{}{}", if is_testers { "≥ " } else { "" }, figure(value, unit))
}

fn maybe(value: Option<f64>, unit: &str) -> String {
    value.map_or("–".into(), |value| figure(value, unit))
}

fn usage(usage: Usage) -> [String; 2] {
    [maybe(usage.package_watts, "W"), maybe(usage.memory_bytes_per_second, "B/s")]
}

fn mean_and_p99(spread: Option<Spread>) -> String {
    spread.map_or("–".into(), |it| {
        format!("{} / {}", figure(it.mean_us, "µs"), figure(it.p99_us, "µs"))
    })
}

/// Always the same ones in the same order, though some may be empty.
pub(super) fn all(results: &Results) -> Vec<Section> {
    let mut sections = Vec::from(of_frames(results));
    sections.extend(of_transfers(results));
    sections.extend(of_connections(results));
    sections
}

fn of_frames(Results { throughput, latency, goodput, .. }: &Results) -> [Section; 3] {
    let by_throughput = Section {
        title: "Throughput",
        about: "The highest rate without more loss than is allowed, of both directions together (RFC 2544, 26.1).",
        unit: "pps",
        bars: throughput
            .iter()
            .map(|it| bar(size(&it.frames), nat(&it.frames), it.packets, it.limited_by_tester))
            .collect(),
        headings: &[
            "Frames",
            "",
            "Packets",
            "IP",
            "Line rate",
            "Of that",
            "With loss",
            "Tester alone",
            "Power",
            "Memory",
        ],
        rows: Vec::from_iter(throughput.iter().map(|it| {
            let own = [(it.packets, "pps"), (it.ip_bits, "bit/s")];
            let own = own.map(|(value, unit)| at_least(value, unit, it.limited_by_tester));
            let [line, most, alone] = [it.line_rate, it.most_forwarded, it.tester_in_loopback]
                .map(|it| figure(it, "pps"));
            let share = format!("{:.1}%", 100.0 * it.packets / it.line_rate);
            [
                &[size(&it.frames), nat(&it.frames)][..],
                &own,
                &[line, share, most, alone],
                &usage(it.usage),
            ]
            .concat()
        })),
    };
    let by_latency = Section {
        title: "Latency",
        about: "The mean from port to port, at shares of the throughput (RFC 2544, 26.2).",
        unit: "µs",
        bars: Vec::from_iter(latency.iter().map(|it| {
            bar(
                size(&it.frames),
                format!("{}%, {}", it.load_percent, nat(&it.frames)),
                it.spread.mean_us,
                false,
            )
        })),
        headings: &["Frames", "", "Load", "Least", "Mean", "p99", "Most"],
        rows: Vec::from_iter(latency.iter().map(|it| {
            let Spread { min_us, mean_us, p99_us, max_us } = it.spread;
            let times = [min_us, mean_us, p99_us, max_us].map(|it| figure(it, "µs"));
            [&[size(&it.frames), nat(&it.frames), format!("{}%", it.load_percent)][..], &times]
                .concat()
        })),
    };
    let by_goodput = Section {
        title: "Goodput",
        about: "The legal traffic that gets through, when the rest of the throughput is illegal (RFC 3511, 5.7).",
        unit: "pps",
        bars: Vec::from_iter(goodput.iter().map(|it| {
            let series = format!("{}% legal, {}", it.legal_percent, nat(&it.frames));
            bar(size(&it.frames), series, it.packets, it.limited_by_tester)
        })),
        headings: &[
            "Frames",
            "",
            "Legal",
            "Packets",
            "IP",
            "Legal lost",
            "Illegal sent",
            "Illegal forwarded",
        ],
        rows: Vec::from_iter(goodput.iter().map(|it| {
            vec![
                size(&it.frames),
                nat(&it.frames),
                format!("{}%", it.legal_percent),
                at_least(it.packets, "pps", it.limited_by_tester),
                at_least(it.ip_bits, "bit/s", it.limited_by_tester),
                format!("{:.3}%", 100.0 * it.legal_loss),
                it.illegal_sent.to_string(),
                it.illegal_forwarded.to_string(),
            ]
        })),
    };
    [by_throughput, by_latency, by_goodput]
}

const TRANSFER_HEADINGS: &[&str] = &[
    "",
    "Objects",
    "IP",
    "Content",
    "Transactions",
    "Failed",
    "Planted, blocked",
    "Content, tester alone",
    "Power",
    "Memory",
];

fn transfer_row(it: &Transfer) -> Vec<String> {
    let name = it.workers.map_or(it.conditions.to_string(), |count| format!("{count} workers"));
    let rates = [(it.ip_bits, "bit/s"), (it.content_bits, "bit/s"), (it.transactions, "/s")];
    let rates = rates.map(|(value, unit)| at_least(value, unit, it.limited_by_tester));
    let planted = format!("{}, {}", it.planted, it.planted.saturating_sub(it.planted_forwarded));
    let rest = [it.failed_connections.to_string(), planted, figure(it.tester_in_loopback, "bit/s")];
    [&[name, it.objects.clone()][..], &rates, &rest, &usage(it.usage)].concat()
}

fn of_transfers(Results { transfers, .. }: &Results) -> [Section; 3] {
    let bars = |value: fn(&Transfer) -> Option<(f64, bool)>| {
        let one = |it: &Transfer| {
            value(it).map(|(value, is_testers)| {
                bar(it.objects.clone(), it.conditions.to_string(), value, is_testers)
            })
        };
        transfers.iter().filter_map(one).collect()
    };
    let inspected = Section {
        title: "Inspected throughput",
        about: "IP bits of both directions. What lies beyond the inspection depths passes unread (RFC 9411, 7.1, 7.3 and 7.7).",
        unit: "bit/s",
        bars: bars(|it| Some((it.ip_bits, it.limited_by_tester))),
        headings: TRANSFER_HEADINGS,
        rows: transfers.iter().map(transfer_row).collect(),
    };
    let transactions = Section {
        title: "Transactions",
        about: "Requests that are answered in a second, in the same trials.",
        unit: "/s",
        bars: bars(|it| Some((it.transactions, it.limited_by_tester))),
        headings: &[],
        rows: Vec::new(),
    };
    let times = Section {
        title: "Time to first and last byte",
        about: "The mean from a request to its answer's last byte, at half of that throughput (RFC 9411, 7.4 and 7.8).",
        unit: "µs",
        bars: bars(|it| Some((it.last_byte?.mean_us, false))),
        headings: &["", "Objects", "First byte: mean / p99", "Last byte: mean / p99"],
        rows: Vec::from_iter(transfers.iter().map(|it| {
            vec![
                it.conditions.to_string(),
                it.objects.clone(),
                mean_and_p99(it.first_byte),
                mean_and_p99(it.last_byte),
            ]
        })),
    };
    [inspected, transactions, times]
}

fn of_connections(
    Results { connection_rates: rates, concurrency, scaling, .. }: &Results,
) -> [Section; 5] {
    let by_conditions = |it: &crate::results::Conditions, value, is_testers| {
        bar(
            it.carrier.name().into(),
            if it.rules { "rules on" } else { "rules off" }.into(),
            value,
            is_testers,
        )
    };
    let by_rate = Section {
        title: "Connections and handshakes a second",
        about: "Each opens, fetches 1 KB and closes. In TLS each is a whole handshake (RFC 9411, 7.2 and 7.6).",
        unit: "/s",
        bars: rates
            .iter()
            .map(|it| by_conditions(&it.conditions, it.connections, it.limited_by_tester))
            .collect(),
        headings: TRANSFER_HEADINGS,
        rows: rates.iter().map(transfer_row).collect(),
    };
    let by_time = Section {
        title: "Set-up and tear-down time",
        about: "The mean from the SYN until the client may speak, at half of that rate.",
        unit: "µs",
        bars: rates
            .iter()
            .filter_map(|it| Some(by_conditions(&it.conditions, it.set_up?.mean_us, false)))
            .collect(),
        headings: &["", "Set-up: mean / p99", "Tear-down: mean / p99"],
        rows: rates
            .iter()
            .map(|it| {
                vec![it.conditions.to_string(), mean_and_p99(it.set_up), mean_and_p99(it.tear_down)]
            })
            .collect(),
    };
    let by_count = Section {
        title: "Concurrent connections",
        about: "Those that were open and idle at once, and then still worked (RFC 9411, 7.5 and 7.9).",
        unit: "",
        bars: concurrency
            .iter()
            .map(|it| by_conditions(&it.conditions, it.connections as f64, it.limited_by_tester))
            .collect(),
        headings: &["", "Connections", "Memory for each"],
        rows: Vec::from_iter(concurrency.iter().map(|it| {
            let count = at_least(it.connections as f64, "", it.limited_by_tester);
            vec![it.conditions.to_string(), count, maybe(it.bytes_per_connection, "B")]
        })),
    };
    let by_memory = Section {
        title: "Memory for each connection",
        about: "How much the device's resident memory grew, over the number that it held. With few, it is rough.",
        unit: "B",
        bars: concurrency
            .iter()
            .filter_map(|it| Some(by_conditions(&it.conditions, it.bytes_per_connection?, false)))
            .collect(),
        headings: &[],
        rows: Vec::new(),
    };
    let by_workers = Section {
        title: "Scaling with workers",
        about: "Inspected throughput, with objects of 64 KB.",
        unit: "bit/s",
        bars: Vec::from_iter(scaling.iter().map(|it| {
            bar(
                it.workers.unwrap_or(0).to_string(),
                it.conditions.to_string(),
                it.ip_bits,
                it.limited_by_tester,
            )
        })),
        headings: TRANSFER_HEADINGS,
        rows: scaling.iter().map(transfer_row).collect(),
    };
    [by_rate, by_time, by_count, by_memory, by_workers]
}
