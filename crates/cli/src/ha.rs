//! `ngfwd ha`, and `ngfwd show ha`.

use anyhow::Result;
use ngfwd_api::ha::Ha;

use crate::client::Target;
use crate::show::cells::or_dash;
use crate::terminal::{self, Style, number};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    order: Order,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    style: Style,
}

#[derive(clap::Subcommand)]
enum Order {
    /// Make this node the active one: take the shared addresses, and announce them
    Promote,
    /// Make this node a standby: give up the shared addresses
    Demote,
}

pub(crate) fn run(Arguments { order, target, style }: &Arguments) -> Result<()> {
    let path = match order {
        Order::Promote => "/v1/ha/promote",
        Order::Demote => "/v1/ha/demote",
    };
    style.print(&target.client()?.post(path, &())?, |it: &Ha| {
        terminal::lines([format!("role: {}", it.role)])
    })
}

pub(crate) fn describe(Ha { mode, role, safe_to_fail_over, peers }: &Ha) -> String {
    let Some(mode) = mode else {
        return "this node is alone: the configuration has no [ha]\n".into();
    };
    let rows = peers.iter().map(|it| {
        let state = it.obstacle.clone().unwrap_or("in step".into());
        [
            it.address.clone(),
            or_dash(it.role.as_ref()),
            number(it.sessions_sent),
            number(it.sessions_received),
            state,
        ]
    });
    let verdict = if *safe_to_fail_over { "yes" } else { "no" };
    let head =
        [format!("mode: {mode}"), format!("role: {role}"), format!("safe to fail over: {verdict}")];
    [terminal::lines(head), terminal::table(["PEER", "ROLE", "SENT", "RECEIVED", "STATE"], rows)]
        .join("\n")
}
