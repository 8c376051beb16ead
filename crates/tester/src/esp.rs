//! The far end of a device's IPsec tunnel: ESP in tunnel mode, with AES-256-GCM and static keys.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ngfwd_wire::{Marks, Outline, Tuple};

use crate::addresses::{DEVICE, TESTER};
use crate::rig::{ETHERNET, IPV4};

const ESP: u8 = 50;
const IP_IN_IP: u8 = 4;
/// The SPI, the sequence number and the IV.
const HEADER: usize = 16;
/// With the most padding, and the tag.
pub(crate) const OVERHEAD: usize = IPV4 + HEADER + 5 + 16;

/// Towards the device, and from it. Each is a key and then a salt.
#[derive(Clone, Copy, Debug)]
pub struct TunnelKeys(pub [[u8; 36]; 2]);

impl TunnelKeys {
    pub const SPIS: [u32; 2] = [0x1001, 0x1002];

    /// They guard nothing, and only have to be new.
    pub(crate) fn fresh() -> Self {
        Self([(); 2].map(|()| std::array::from_fn(|_| fastrand::u8(..))))
    }
}

struct Key(LessSafeKey, [u8; 4]);

impl Key {
    fn new(bytes: &[u8; 36]) -> Self {
        let key = UnboundKey::new(&AES_256_GCM, &bytes[..32]).expect("its length is right");
        Self(LessSafeKey::new(key), std::array::from_fn(|at| bytes[32 + at]))
    }

    fn nonce(&self, header: &[u8]) -> Nonce {
        let byte = |at| if at < 4 { self.1[at] } else { header[4 + at] };
        Nonce::assume_unique_for_key(std::array::from_fn(byte))
    }
}

pub(crate) struct Tunnel {
    outward: Key,
    inward: Key,
    sent: u64,
    scratch: Vec<u8>,
}

impl Tunnel {
    pub(crate) fn new(TunnelKeys([outward, inward]): &TunnelKeys) -> Self {
        Self { outward: Key::new(outward), inward: Key::new(inward), sent: 0, scratch: Vec::new() }
    }

    pub(crate) fn seal(&mut self, frame: &[u8]) -> &[u8] {
        let (out, (link, packet)) = (&mut self.scratch, frame.split_at(ETHERNET));
        self.sent += 1;
        out.clear();
        out.extend_from_slice(link);
        out.extend([0; IPV4]);
        out.extend([TunnelKeys::SPIS[0], self.sent as u32].map(u32::to_be_bytes).as_flattened());
        out.extend(self.sent.to_be_bytes());
        out.extend_from_slice(packet);
        let padding = ((packet.len() + 2).next_multiple_of(4) - packet.len() - 2) as u8;
        out.extend((1..=padding).chain([padding, IP_IN_IP]));
        let (header, text) = out[ETHERNET + IPV4..].split_at_mut(HEADER);
        let (nonce, associated) = (self.outward.nonce(header), Aad::from(&header[..8]));
        let tag = self.outward.0.seal_in_place_separate_tag(nonce, associated, text);
        out.extend_from_slice(tag.expect("a packet is not too long").as_ref());
        let addresses = [TESTER[0], DEVICE[0]].map(|it| it.to_bits().into());
        let tuple = Tuple { addresses, ports: [0; 2], protocol: ESP, ipv6: false };
        let marks = Marks { class: 0, ttl: 64, id: 0, may_fragment: false };
        Outline::write(&mut out[ETHERNET..], &tuple, marks);
        out
    }

    /// The frame inside, which may end in padding. `None` for anything that is not the tunnel's.
    pub(crate) fn open<'a>(&self, frame: &'a mut [u8]) -> Option<&'a [u8]> {
        let (headers, text) = frame.split_at_mut_checked(ETHERNET + IPV4 + HEADER)?;
        let header = &headers[ETHERNET + IPV4..];
        self.inward
            .0
            .open_in_place(self.inward.nonce(header), Aad::from(&header[..8]), text)
            .ok()?;
        frame.copy_within(..ETHERNET, IPV4 + HEADER);
        Some(&frame[IPV4 + HEADER..])
    }
}
