//! Saying why a negotiation failed.

/// A peer may send hundreds of proposals or selectors.
const MOST_LISTED: usize = 8;

pub(crate) fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let count = items.len();
    let listed = items.take(MOST_LISTED).collect::<Vec<_>>().join(", ");
    match count {
        0 => "none".into(),
        1..=MOST_LISTED => listed,
        _ => format!("{listed} and {} more", count - MOST_LISTED),
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) reason: String,
    /// We saw the difference ourselves, and did not merely meet silence or a refusal.
    pub(crate) is_firsthand: bool,
}

impl Failure {
    pub(crate) fn found(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_firsthand: true }
    }

    pub(crate) fn hearsay(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), is_firsthand: false }
    }
}
