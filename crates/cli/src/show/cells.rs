//! How values read in tables.

use ngfwd_api::Limit;
use ngfwd_api::flows::Endpoint;

use crate::terminal::{self, number};

/// A table that says when it is cut short. Without rows it has no headings either.
pub(crate) fn listing<const N: usize>(
    what: &str,
    matched: u64,
    headings: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> String {
    let listed = rows.len();
    let table = if listed == 0 { String::new() } else { terminal::table(headings, rows) };
    let way = if listed < Limit::MOST { "raise --limit, or filter" } else { "filter" };
    match matched {
        0 => format!("no {what}\n"),
        _ if matched <= listed as u64 => table,
        _ if listed == 0 => format!("{what}: {}\n", number(matched)),
        _ => {
            let [listed, matched] = [listed as u64, matched].map(number);
            format!("{table}cut short: {listed} of {matched} {what}; to see the rest, {way}\n")
        }
    }
}

pub(crate) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub(crate) fn endpoint(Endpoint { address, port }: &Endpoint) -> String {
    match port {
        Some(port) if address.contains(':') => format!("[{address}]:{port}"),
        Some(port) => format!("{address}:{port}"),
        None => address.clone(),
    }
}

/// Its two largest units.
pub(crate) fn duration(seconds: u64) -> String {
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{minutes}m{:02}s", seconds % 60),
        3600..86_400 => format!("{hours}h{:02}m", minutes % 60),
        _ => format!("{}d{:02}h", hours / 24, hours % 24),
    }
}

/// To about three digits, in powers of 1,000.
pub(crate) fn rounded(mut value: f64) -> String {
    let mut prefix = "";
    for next in ["k", "M", "G", "T", "P", "E"] {
        if value >= 999.5 {
            (value, prefix) = (value / 1000.0, next);
        }
    }
    let decimals = usize::from(!prefix.is_empty() && value < 99.95);
    format!("{value:.decimals$}{prefix}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_change_where_the_digits_run_out() {
        let values = [0.0, 999.4, 999.5, 12_340.0, 99_960.0, 999_500.0, u64::MAX as f64];
        assert_eq!(values.map(rounded), ["0", "999", "1.0k", "12.3k", "100k", "1.0M", "18.4E"]);
        let times = [59, 60, 3599, 3600, 90_000].map(duration);
        assert_eq!(times, ["59s", "1m00s", "59m59s", "1h00m", "1d01h"]);
    }
}
