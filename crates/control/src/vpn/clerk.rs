//! Keeps the [`Ledger`] on a thread of its own, so that the control thread never waits for a disk.

use std::io;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use tracing::warn;

use super::Ticket;
use super::ledger::{Grant, KeyName, Ledger};

pub(super) type Answer = (Ticket, Result<Grant, String>);

enum Request {
    Lease(Ticket, KeyName, u64),
    Settle(Vec<(KeyName, u64)>),
}

/// A tunnel has one request under way at most, which bounds both queues.
pub(super) struct Clerk {
    requests: Sender<Request>,
    answers: Receiver<Answer>,
}

impl Clerk {
    pub(super) fn start(state_dir: &Path) -> io::Result<Self> {
        let ((requests, inbox), (outbox, answers)) = (mpsc::channel(), mpsc::channel());
        let ledger = Ledger::new(state_dir);
        thread::Builder::new()
            .name("ngfwd-leases".into())
            .spawn(move || work(ledger, &inbox, &outbox))?;
        Ok(Self { requests, answers })
    }

    pub(super) fn lease(&self, ticket: Ticket, key: KeyName, count: u64) {
        // Without the thread nothing is granted, so nothing is sent.
        let _ = self.requests.send(Request::Lease(ticket, key, count));
    }

    pub(super) fn answer(&self) -> Option<Answer> {
        self.answers.try_recv().ok()
    }

    /// Waits a short while. If that is not enough, the next start only skips some numbers.
    pub(super) fn settle(self, positions: Vec<(KeyName, u64)>) {
        const PATIENCE: Duration = Duration::from_secs(5);
        let _ = self.requests.send(Request::Settle(positions));
        while self.answers.recv_timeout(PATIENCE).is_ok() {}
    }
}

/// All that are waiting share one write.
fn work(mut ledger: Ledger, inbox: &Receiver<Request>, outbox: &Sender<Answer>) {
    while let Ok(first) = inbox.recv() {
        let (mut tickets, mut wanted) = (Vec::new(), Vec::new());
        for request in [first].into_iter().chain(inbox.try_iter()) {
            match request {
                Request::Lease(ticket, key, count) => {
                    tickets.push(ticket);
                    wanted.push((key, count));
                }
                Request::Settle(positions) if positions.is_empty() => return,
                Request::Settle(positions) => {
                    return ledger.settle(&positions).unwrap_or_else(|error| warn!("{error:#}"));
                }
            }
        }
        let grants = ledger.lease(&wanted).map_err(|error| format!("{error:#}"));
        for (index, ticket) in tickets.into_iter().enumerate() {
            let grant = grants.as_ref().map(|all| all[index]).map_err(String::clone);
            // Nobody is left to use it.
            let _ = outbox.send((ticket, grant));
        }
    }
}
