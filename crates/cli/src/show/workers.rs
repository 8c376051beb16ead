//! Workers and drops, as tables.

use ngfwd_api::workers::{Drops, Worker, Workers};

use super::cells::{listing, or_dash};
use crate::terminal::{self, number};

pub(super) fn workers(Workers { flows, max_flows, workers, .. }: &Workers) -> String {
    let rows = workers.iter().enumerate().map(|(index, it)| {
        [
            index.to_string(),
            or_dash(it.core),
            format!("{}%", it.load_percent),
            format!("{:.1}%", 100.0 * it.busy_cycles as f64 / it.cycles.max(1) as f64),
            number(it.queue_depth),
            number(it.buckets),
            number(it.steals),
            number(it.rx_packets),
            number(it.handed_off),
        ]
    });
    let headings = [
        "WORKER",
        "CORE",
        "LOAD NOW",
        "SINCE START",
        "QUEUE",
        "BUCKETS",
        "STEALS",
        "RECEIVED",
        "HANDED OFF",
    ];
    let (table, [flows, most]) =
        (terminal::table(headings, rows), [*flows, *max_flows as u64].map(number));
    format!("{table}flows: {flows} of {most}\n{}", histogram(workers))
}

/// Of all workers together, from the first cell that holds anything to the last.
fn histogram(workers: &[Worker]) -> String {
    const WIDEST: u128 = 40;
    let cells = workers.first().map_or(&[][..], |it| &it.cycles_per_packet);
    let counts = Vec::from_iter((0..cells.len()).map(|cell| {
        workers
            .iter()
            .filter_map(|it| it.cycles_per_packet.get(cell))
            .map(|it| it.packets)
            .sum::<u64>()
    }));
    let mut used = (0..cells.len()).filter(|&cell| counts[cell] > 0);
    let Some(first) = used.next() else { return String::new() };
    let tallest: u64 = counts.iter().copied().max().unwrap_or(1);
    let rows = (first..=used.next_back().unwrap_or(first)).map(|cell| {
        let bound = cells[cell].up_to.map_or("more".into(), |it| format!("up to {}", number(it)));
        let bar = (u128::from(counts[cell]) * WIDEST).div_ceil(tallest.into());
        [bound, number(counts[cell]), "#".repeat(bar as usize)]
    });
    format!("\n{}", terminal::table(["CYCLES A PACKET", "PACKETS", ""], rows))
}

pub(super) fn drops(Drops { received, dropped, reasons }: &Drops) -> String {
    let rows = reasons.iter().map(|it| [it.reason.clone(), number(it.packets), it.meaning.clone()]);
    let table = listing("drops", reasons.len() as u64, ["REASON", "PACKETS", "MEANING"], rows);
    format!("{table}packets: {} received, {} dropped\n", number(*received), number(*dropped))
}
