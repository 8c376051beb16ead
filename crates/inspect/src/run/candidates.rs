//! The rules in play for one buffer: those just triggered, and those that wait for more data.

/// For one stream or message. Past this, a rule is tried when triggered but cannot wait.
pub(super) const MAX_WAITING: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    /// It is to be tried now.
    Due,
    /// Only a new trigger can make it match.
    Nothing,
    Anything,
    Field,
    /// Its trigger is in the raw stream, and the rest of it in a transaction.
    Transaction,
    /// New bytes that matter to one of these steps.
    Steps {
        section: u8,
        mask: u64,
    },
    /// It has matched this transaction, or given up on it.
    Settled,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub(super) rule: u32,
    pub(super) wait: Wait,
    /// The sections that have matched already.
    pub(super) done: u64,
    /// The offsets between which its trigger was found.
    pub(super) first_hit: u64,
    pub(super) last_hit: u64,
    /// The section and step that were all it waited for, and where their literal has now come.
    pub(super) woken: Option<(u8, u8, u32)>,
}

/// A set of candidates by rule, which empties in constant time.
#[derive(Debug)]
pub(super) struct Candidates {
    pub(super) list: Vec<Candidate>,
    /// By rule: where it is in `list`, if the entry there agrees.
    places: Box<[u32]>,
}

impl Candidates {
    pub(super) fn new(rules: usize) -> Self {
        Self { list: Vec::with_capacity(1024), places: vec![0; rules].into() }
    }

    pub(super) fn get(&mut self, rule: u32) -> Option<&mut Candidate> {
        self.list
            .get_mut(self.places[rule as usize] as usize)
            .filter(|candidate| candidate.rule == rule)
    }

    pub(super) fn insert(&mut self, candidate: Candidate) {
        self.places[candidate.rule as usize] = self.list.len() as u32;
        self.list.push(candidate);
    }

    /// Notes that a rule's trigger lies between two offsets. If the rule is waiting it goes on
    /// doing so, unless `wake`.
    pub(super) fn trigger(&mut self, rule: u32, first_hit: u64, last_hit: u64, wake: bool) {
        let Some(known) = self.get(rule) else {
            return self.insert(Candidate {
                rule,
                wait: Wait::Due,
                done: 0,
                first_hit,
                last_hit,
                woken: None,
            });
        };
        known.first_hit = known.first_hit.min(first_hit);
        known.last_hit = known.last_hit.max(last_hit);
        if wake && known.wait != Wait::Settled {
            (known.wait, known.woken) = (Wait::Due, None);
        }
    }

    /// Moves those that wait into `waiting`, and returns how many did not fit.
    pub(super) fn park(&mut self, waiting: &mut Vec<Candidate>, keep_settled: bool) -> usize {
        let mut staying = self.list.drain(..).filter(|candidate| match candidate.wait {
            Wait::Nothing => false,
            Wait::Settled => keep_settled,
            _ => true,
        });
        waiting.extend(staying.by_ref().take(MAX_WAITING));
        staying.count()
    }
}
