//! A flow's tuples, before and after [NAT](crate::nat).

use ngfwd_wire::{Direction, FlowKey, Quad, Tuple};

use super::Flow;
use crate::nat::{self, Translation};
use crate::table::{Entry, Value};

impl Flow {
    /// Call it before the flow is put in a table.
    pub(crate) fn translate(&mut self, near: &Tuple, Translation { far, is_mapped }: Translation) {
        self.far = Quad::of(&far);
        if far.ipv6 && far != *near {
            self.extras().far = Some(far.addresses);
        }
        if is_mapped {
            self.extras().is_mapped = true;
        }
    }

    #[inline(always)]
    fn far_of(&self, near: Tuple) -> Tuple {
        let far = self.far.tuple(near.protocol);
        if !near.ipv6 {
            return far;
        }
        let addresses = self.extras.as_ref().and_then(|extras| extras.far);
        Tuple { addresses: addresses.unwrap_or(near.addresses), ports: far.ports, ..near }
    }
}

impl Value for Flow {
    #[inline]
    fn alias(&self, key: &FlowKey) -> Option<FlowKey> {
        let near = key.tuple(self.reversed);
        let far = self.far_of(near);
        (far != near).then(|| nat::far_key(&far))
    }

    #[inline]
    fn is_marked(&self) -> bool {
        self.is_half_open()
    }
}

impl Entry<Flow> {
    #[inline(always)]
    pub(crate) fn near(&self) -> Tuple {
        self.key.tuple(self.value.reversed)
    }

    /// For IPv4.
    #[inline(always)]
    pub(crate) fn near_quad(&self) -> Quad {
        self.key.quad(self.value.reversed)
    }

    #[inline]
    pub(crate) fn far(&self) -> Tuple {
        self.value.far_of(self.near())
    }

    /// What policy, inspection and events see.
    #[inline]
    pub(crate) fn real(&self) -> Tuple {
        self.near().bound_for(&self.far())
    }

    pub(crate) fn translation(&self) -> Translation {
        let is_mapped = self.value.extras.as_ref().is_some_and(|extras| extras.is_mapped);
        Translation { far: self.far(), is_mapped }
    }

    /// The tuples with which a direction's packets arrive and leave.
    #[inline]
    pub(crate) fn crossing(&self, direction: Direction) -> [Tuple; 2] {
        match direction {
            Direction::ToServer => [self.near(), self.far()],
            Direction::ToClient => [self.far().reverse(), self.near().reverse()],
        }
    }

    /// The direction of a packet that has found the flow, by a key that its tuple is, or is not,
    /// the reverse of. Only replies rightly have the alias.
    #[inline(always)]
    pub(crate) fn direction(&self, key: &FlowKey, reversed: bool) -> Direction {
        let is_clients = self.key == *key && reversed == self.value.reversed;
        if is_clients { Direction::ToServer } else { Direction::ToClient }
    }
}
