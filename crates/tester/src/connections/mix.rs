//! An application mix: the TCP conversations of captures, as scripts.

use std::collections::HashMap;

use ngfwd_wire::tcp::{ACK, SYN};
use ngfwd_wire::{Datagram, Frame, Tuple};

use super::Script;
use super::script::{CLIENT, SERVER};
use crate::addresses::HOSTS;

/// Each needs a server's address, and one of those is for the planted match.
const MOST_CONVERSATIONS: usize = HOSTS as usize - 1;
const MOST_BYTES: usize = 256 << 20;
/// A conversation ends here, so that none can outlast a trial.
const LONGEST: usize = 4 << 20;
const MOST_STEPS: usize = 2000;

struct Conversation {
    port: u16,
    /// By speaker: the number of its next byte.
    next: [Option<u32>; 2],
    steps: Vec<(usize, Vec<u8>)>,
    bytes: usize,
}

/// It takes conversations that are seen to open, each as far as its first missing byte.
#[derive(Default)]
pub struct Mix {
    /// By the tuple of its client, the latest.
    places: HashMap<Tuple, usize>,
    conversations: Vec<Conversation>,
    bytes: usize,
}

impl Mix {
    /// False once it can take no more.
    pub fn add(&mut self, frame: &[u8]) -> bool {
        if let Ok(Frame::Ip(layout)) = &ngfwd_wire::parse(frame) {
            self.follow(&Datagram { frame, layout });
        }
        self.bytes < MOST_BYTES
    }

    fn follow(&mut self, datagram: &Datagram<'_>) -> Option<()> {
        let (tuple, header) = (datagram.layout.tuple, datagram.tcp()?);
        if header.flags() & (SYN | ACK) == SYN && self.conversations.len() < MOST_CONVERSATIONS {
            self.places.insert(tuple, self.conversations.len());
            let (port, next, steps) = (tuple.ports[1], [None; 2], Vec::new());
            self.conversations.push(Conversation { port, next, steps, bytes: 0 });
        }
        let place = |tuple, speaker| Some((*self.places.get(&tuple)?, speaker));
        let (place, speaker) = place(tuple, CLIENT).or(place(tuple.reverse(), SERVER))?;
        let Conversation { next, steps, bytes, .. } = &mut self.conversations[place];
        if header.has(SYN) {
            next[speaker].get_or_insert(header.sequence().wrapping_add(1));
            return None;
        }
        let next =
            next[speaker].as_mut().filter(|_| *bytes < LONGEST && steps.len() < MOST_STEPS)?;
        let known = next.wrapping_sub(header.sequence()) as usize;
        let fresh = datagram.payload().get(known..).filter(|it| !it.is_empty())?;
        (*next, *bytes) = (next.wrapping_add(fresh.len() as u32), *bytes + fresh.len());
        self.bytes += fresh.len();
        match steps.last_mut() {
            Some((last, said)) if *last == speaker => said.extend_from_slice(fresh),
            _ => steps.push((speaker, fresh.to_vec())),
        }
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub(crate) fn scripts(&self) -> Vec<Script> {
        let script = |Conversation { port, steps, .. }: &Conversation| Script {
            port: *port,
            steps: steps.iter().map(|(speaker, said)| (*speaker, said[..].into())).collect(),
        };
        self.conversations.iter().filter(|it| it.bytes > 0).map(script).collect()
    }
}

#[cfg(test)]
mod tests {
    use ngfwd_wire::build::{self, Transport};

    use super::*;

    #[test]
    fn repeats_are_left_out_and_a_speaker_stops_at_a_gap() {
        let tuple = Tuple { addresses: [1, 2], ports: [5000, 25], protocol: 6, ipv6: false };
        let (mut mix, mut frame) = (Mix::default(), Vec::new());
        for (tuple, flags, sequence, payload) in [
            (Tuple { ports: [7, 7], ..tuple }, ACK, 1, "never opened"),
            (tuple, SYN, u32::MAX, ""),
            (tuple.reverse(), SYN | ACK, 10, ""),
            (tuple.reverse(), ACK, 11, "220 "),
            (tuple.reverse(), ACK, 11, "220 hi"),
            (tuple, ACK, 0, "EHLO"),
            (tuple, ACK, 9, "after a gap"),
        ] {
            let header =
                Transport::Tcp { sequence, acknowledgement: 0, flags, window: 9, options: &[] };
            build::frame(&mut frame, &build::ethernet(false), &tuple, header, payload.as_bytes());
            mix.add(&frame);
        }
        let [Script { port: 25, steps }] = &mix.scripts()[..] else { panic!("not one to port 25") };
        assert_eq!(*steps, [(SERVER, b"220 hi"[..].into()), (CLIENT, b"EHLO"[..].into())]);
    }
}
