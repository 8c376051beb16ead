//! The blocks of a little-endian pcapng file.

use ngfwd_wire::Time;

pub(super) const ETHERNET: u16 = 1;
pub(super) const SNAP_LENGTH: u32 = 256 << 10;

const SECTION: u32 = 0x0a0d_0d0a;
const INTERFACE: u32 = 1;
const STATISTICS: u32 = 5;
const PACKET: u32 = 6;

const END_OF_OPTIONS: u16 = 0;
const COMMENT: u16 = 1;
const INTERFACE_NAME: u16 = 2;
const APPLICATION: u16 = 4;
const DROPPED_BY_SYSTEM: u16 = 7;
const TIME_RESOLUTION: u16 = 9;

#[derive(Default)]
pub(super) struct Blocks(pub(super) Vec<u8>);

impl Blocks {
    /// Each port is an interface, with the same number.
    pub(super) fn head<'a>(&mut self, ports: impl Iterator<Item = &'a str>) {
        const NANOSECONDS: u8 = 9;
        let (byte_order, version, unknown_length) = (0x1a2b_3c4d, 1, u32::MAX);
        let application = concat!("ngfwd ", env!("CARGO_PKG_VERSION")).as_bytes();
        let fields = [byte_order, version, unknown_length, unknown_length];
        self.block(SECTION, &fields, &[], &[(APPLICATION, application)]);
        for name in ports {
            let options = [(INTERFACE_NAME, name.as_bytes()), (TIME_RESOLUTION, &[NANOSECONDS])];
            self.block(INTERFACE, &[ETHERNET.into(), SNAP_LENGTH], &[], &options);
        }
    }

    pub(super) fn packet(&mut self, port: usize, time: Time, frame: &[u8], comment: &str) {
        let ([high, low], length) = (halves(time), frame.len() as u32);
        let fields = [port as u32, high, low, length, length];
        self.block(PACKET, &fields, frame, &[(COMMENT, comment.as_bytes())]);
    }

    /// The count is of all ports, and goes under the first.
    pub(super) fn missed(&mut self, time: Time, count: u64) {
        let [high, low] = halves(time);
        self.block(STATISTICS, &[0, high, low], &[], &[(DROPPED_BY_SYSTEM, &count.to_le_bytes())]);
    }

    fn block(&mut self, kind: u32, fields: &[u32], data: &[u8], options: &[(u16, &[u8])]) {
        let start = self.0.len();
        self.0.extend([kind, 0].iter().chain(fields).flat_map(|word| word.to_le_bytes()));
        self.padded(data);
        for &(code, value) in options.iter().chain(&[(END_OF_OPTIONS, &[][..])]) {
            let value = &value[..value.len().min(u16::MAX.into())];
            self.0.extend([code, value.len() as u16].map(u16::to_le_bytes).as_flattened());
            self.padded(value);
        }
        let length = ((self.0.len() + 4 - start) as u32).to_le_bytes();
        self.0[start + 4..][..4].copy_from_slice(&length);
        self.0.extend(length);
    }

    fn padded(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
        self.0.resize(self.0.len().next_multiple_of(4), 0);
    }
}

fn halves(time: Time) -> [u32; 2] {
    [(time.nanos() >> 32) as u32, time.nanos() as u32]
}
