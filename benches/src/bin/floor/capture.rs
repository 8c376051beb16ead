//! The payloads of a capture, by flow and in order. Tunnels, fragments and what follows a lost
//! segment are left out, which can only lower the floor.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result};
use ngfwd_capture::{Capture, Source};
use ngfwd_wire::protocol::UDP;
use ngfwd_wire::tcp::{ACK, SYN};
use ngfwd_wire::{Datagram, Direction, Frame, Packet};

#[derive(Default)]
pub(crate) struct Flow {
    pub(crate) is_tcp: bool,
    pub(crate) server_port: u16,
    /// Datagrams, or the pieces by which the two streams grew.
    pub(crate) pieces: Vec<(Direction, Vec<u8>)>,
    sides: [Side; 2],
}

#[derive(Default)]
struct Side {
    first_sequence: Option<u32>,
    length: usize,
    /// By offset.
    ahead: BTreeMap<usize, Vec<u8>>,
}

impl Flow {
    fn add_segment(&mut self, direction: Direction, sequence: u32, data: &[u8], depth: usize) {
        let side = &mut self.sides[direction.index()];
        let offset = sequence.wrapping_sub(*side.first_sequence.get_or_insert(sequence)) as usize;
        if offset < depth && !data.is_empty() {
            let data = &data[..data.len().min(depth - offset)];
            side.ahead.entry(offset).or_insert_with(|| data.into());
        }
        while let Some(next) = side.ahead.first_entry().filter(|next| *next.key() <= side.length) {
            let (offset, mut data) = next.remove_entry();
            data.drain(..data.len().min(side.length - offset));
            side.length += data.len();
            self.pieces.push((direction, data));
        }
    }
}

#[derive(Default)]
struct Flows {
    all: Vec<Flow>,
    /// By protocol, then the client's and the server's addresses and ports.
    places: HashMap<(u8, [u128; 2], [u16; 2]), usize>,
}

impl Flows {
    fn add(&mut self, frame: &[u8], depth: usize) {
        let Ok(Frame::Ip(layout)) = ngfwd_wire::parse(frame) else { return };
        let (datagram, tuple) = (Datagram { frame, layout: &layout }, layout.tuple);
        let tcp = datagram.tcp();
        if tcp.is_none() && tuple.protocol != UDP {
            return;
        }
        let [forth, back] =
            [tuple, tuple.reverse()].map(|it| (it.protocol, it.addresses, it.ports));
        let is_syn = tcp.is_some_and(|tcp| tcp.flags() & (SYN | ACK) == SYN);
        let (at, direction) = match (self.places.get(&forth), self.places.get(&back)) {
            (Some(&at), _) if !is_syn => (at, Direction::ToServer),
            (_, Some(&at)) if !is_syn => (at, Direction::ToClient),
            _ => {
                self.places.remove(&back);
                self.places.insert(forth, self.all.len());
                let (is_tcp, server_port) = (tcp.is_some(), tuple.ports[1]);
                self.all.push(Flow { is_tcp, server_port, ..Flow::default() });
                (self.all.len() - 1, Direction::ToServer)
            }
        };
        match tcp {
            Some(tcp) => {
                let sequence = tcp.sequence().wrapping_add(tcp.has(SYN).into());
                self.all[at].add_segment(direction, sequence, datagram.payload(), depth);
            }
            None => self.all[at].pieces.push((direction, datagram.payload().into())),
        }
    }
}

/// Keeps `depth` bytes of each stream.
pub(crate) fn read(path: &Path, depth: usize) -> Result<Vec<Flow>> {
    let open = || Capture::open(Source::open(path)?);
    let capture = open().with_context(|| format!("cannot read {}", path.display()))?;
    let mut flows = Flows::default();
    let ending = capture.read(|record| {
        flows.add(record.packet.frame(), depth);
        true
    });
    ending.outcome(path).map(|()| flows.all)
}
