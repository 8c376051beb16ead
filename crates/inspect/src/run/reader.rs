//! A flow's parser, or the notes that stand in for it while it is lent to a scout.

use ngfwd_protocols::{Phase, Session};
use ngfwd_wire::Direction;

use super::notes::Loan;

/// No larger than a session, so that a flow which is never read ahead pays nothing for it.
pub(super) enum Reader {
    Own(Session),
    Lent(Box<Loan>),
}

const _: () = assert!(size_of::<Reader>() == size_of::<Session>());

/// While the parser is lent, `direction` is taken to be that of the packet being inspected.
impl Reader {
    pub(super) fn phase(&self) -> Phase {
        match self {
            Self::Own(session) => session.phase(),
            Self::Lent(loan) => loan.standing.phase,
        }
    }

    pub(super) fn undecided(&self, direction: Direction) -> bool {
        match self {
            Self::Own(session) => session.undecided(direction),
            Self::Lent(loan) => loan.standing.undecided,
        }
    }

    pub(super) fn between_messages(&self, direction: Direction) -> bool {
        match self {
            Self::Own(session) => session.between_messages(direction),
            Self::Lent(loan) => loan.standing.between_messages,
        }
    }
}
