//! Memory per idle flow, and what ten times the flows or ten times the traffic costs.

use std::sync::Arc;
use std::time::Duration;

use ngfwd_benches::memory::{self, Idle};
use ngfwd_benches::{cycles, rules};
use ngfwd_dataplane::Counter;
use ngfwd_inspect::Engine;
use ngfwd_wire::tcp::{ACK, FIN};

const FLOWS: usize = 100_000;
/// Connections between two steps of the clock, and two readings of memory.
const PER_SECOND: usize = 200;

struct Cost {
    cycles: f64,
    peak_bytes: usize,
    peak_flows: u64,
}

/// HTTP connections that all stay open or, as in a long capture, each close when done.
fn run(engine: &Arc<Engine>, count: usize, close: bool) -> Cost {
    let (mut firewall, mut flow) = (Idle::Http.firewall(engine), Idle::Http.flows());
    let (before, mut cost) = (memory::held(), Cost { cycles: 0.0, peak_bytes: 0, peak_flows: 0 });
    for number in 1..=count {
        let (mut tcp, mut packets) = flow(number);
        if close {
            let ending = [(0, FIN | ACK), (1, FIN | ACK), (0, ACK)];
            packets.extend(ending.map(|(side, flags)| (side, tcp.send(side, flags, b""))));
        }
        cost.cycles += cycles::on_core(|| firewall.play(packets));
        if number % PER_SECOND == 0 {
            cost.peak_bytes = cost.peak_bytes.max(memory::held().saturating_sub(before));
            cost.peak_flows = cost.peak_flows.max(firewall.totals().get(Counter::FlowsActive));
            if close {
                cost.cycles += cycles::on_core(|| firewall.wait(Duration::from_secs(1)));
            }
        }
    }
    assert_eq!(firewall.totals().dropped(), 0, "a benchmark must not measure drops");
    cost
}

fn main() -> anyhow::Result<()> {
    let engine = rules::chosen()?;
    println!("\nbytes per idle TCP flow, at {FLOWS} flows and the most from half as many on");
    let counts = Vec::from_iter((FLOWS / 2..=FLOWS).step_by(FLOWS / 50));
    for kind in Idle::ALL {
        let (sizes, target) = (kind.bytes_per_flow(&engine, &counts), kind.target());
        let (last, most) = (sizes[sizes.len() - 1], sizes.iter().copied().max().unwrap_or(0));
        let remark = if most > target { ": over" } else { "" };
        println!("{:14}{last:8}{most:8}  target {target}{remark}", format!("{kind:?}"));
    }
    for (title, close) in [("flows that stay open", false), ("flows that come and go", true)] {
        println!("\n{title:24} Mcycles  peak flows   peak MB");
        let [small, large] = [FLOWS / 10, FLOWS].map(|count| {
            let cost = run(&engine, count, close);
            let (cycles, bytes) = (cost.cycles / 1e6, cost.peak_bytes as f64 / 1e6);
            println!("{count:<24}{cycles:8.0}{:12}{bytes:10.2}", cost.peak_flows);
            [cycles, cost.peak_flows as f64, bytes]
        });
        let [time, flows, bytes] = [0, 1, 2].map(|at| large[at] / small[at]);
        println!("{:24}{time:7.1}x{flows:11.1}x{bytes:9.1}x", "growth");
    }
    Ok(())
}
