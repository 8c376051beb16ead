//! The UDP flows that trials use, and how the device has translated them.

use std::time::Duration;

use anyhow::{Result, ensure};
use ngfwd_wire::build::{self, Transport};
use ngfwd_wire::protocol::UDP;
use ngfwd_wire::{Datagram, Frame, Port, Tuple};

use crate::Rig;
use crate::addresses::{CLIENTS, LEGAL_PORT, SERVERS, TRANSLATED_CLIENTS};

/// A prime, so that no pattern of sizes or of illegal frames keeps to some flows.
pub(super) const FLOWS: usize = 1021;
/// Each is half as fast as the one before, for a device that limits its rate.
const ROUNDS: u32 = 9;
const FIRST_PAUSE: Duration = Duration::from_micros(20);
const ANSWER_TIME: Duration = Duration::from_millis(300);

/// By side: each flow as that side sends it.
pub(crate) struct Flows(pub(super) [Vec<Tuple>; 2]);

impl Flows {
    /// Opens them all. It fails unless each carries a frame both ways, unharmed.
    pub(crate) fn open<T: Port>(rig: &mut Rig<T>, wants_nat: bool) -> Result<Self> {
        let clients = if wants_nat { TRANSLATED_CLIENTS } else { CLIENTS };
        // Unrelated, since RSS goes by their XOR.
        let mut random = fastrand::Rng::with_seed(1);
        let near = Vec::from_iter((0..FLOWS as u32).map(|flow| Tuple {
            addresses: [clients, SERVERS].map(|first| (first.to_bits() + flow + 1).into()),
            ports: [random.u16(32_768..), LEGAL_PORT],
            protocol: UDP,
            ipv6: false,
        }));
        let far = carry(rig, 0, &near, |flow, seen| seen.addresses[1] == near[flow].addresses[1])?;
        let back = Vec::from_iter(far.into_iter().map(Tuple::reverse));
        carry(rig, 1, &back, |flow, seen| *seen == near[flow].reverse())?;
        Ok(Self([near, back]))
    }

    pub(crate) fn count_translated(&self) -> usize {
        self.0[0].iter().zip(&self.0[1]).filter(|(near, back)| **near != back.reverse()).count()
    }

    pub(crate) fn len(&self) -> usize {
        self.0[0].len()
    }
}

/// Returns each flow as the other side has seen it.
fn carry<T: Port>(
    rig: &mut Rig<T>,
    from: usize,
    flows: &[Tuple],
    is_right: impl Fn(usize, &Tuple) -> bool,
) -> Result<Vec<Tuple>> {
    let (mut seen, mut frame) = (vec![None; flows.len()], Vec::new());
    let payload = |flow: usize| [&(flow as u16).to_be_bytes()[..], b"opening the flow"].concat();
    for round in 0..ROUNDS {
        let mut missing = Vec::from_iter((0..flows.len()).rev().filter(|&it| seen[it].is_none()));
        let (mut owed, mut last) = (missing.len(), rig.now()?);
        while let now = rig.now()?
            && owed > 0
            && now < last + ANSWER_TIME
        {
            if let Some(flow) = missing.pop_if(|_| now >= last + FIRST_PAUSE * (1 << round)) {
                let side = &mut rig.sides[from];
                build::frame(
                    &mut frame,
                    &side.link(),
                    &flows[flow],
                    Transport::Udp,
                    &payload(flow),
                );
                (_, last) = (side.queue(&frame), now);
            }
            rig.sides[from].flush();
            rig.sides[from].receive(|_| {});
            rig.sides[1 - from].receive(|frame| {
                let Ok(Frame::Ip(layout)) = &ngfwd_wire::parse(frame) else { return };
                let datagram = Datagram { frame, layout };
                let flow =
                    datagram.payload().first_chunk().map(|it| u16::from_be_bytes(*it).into());
                if let Some(flow) = flow.filter(|&it: &usize| seen.get(it) == Some(&None))
                    && datagram.payload() == payload(flow)
                    && datagram.checksums_are_valid()
                    && is_right(flow, &layout.tuple)
                {
                    (seen[flow], owed) = (Some(layout.tuple), owed - 1);
                }
            });
        }
    }
    let (seen, whom) = (Vec::from_iter(seen.into_iter().flatten()), ["clients", "servers"][from]);
    ensure!(
        seen.len() == flows.len(),
        "the device forwards only {} of the {whom}' {} UDP flows unharmed; the manual's page on \
         `bench` says how to set it up",
        seen.len(),
        flows.len()
    );
    Ok(seen)
}
