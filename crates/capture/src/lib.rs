//! The frames of a pcap or pcapng file.

mod cut;
mod interface;
mod link;
mod source;

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, bail};
use ngfwd_wire::{HeapPacket, Time};
use pcap_parser::traits::{PcapNGPacketBlock, PcapReaderIterator};
use pcap_parser::{Block, PcapBlockOwned, PcapError};

use crate::interface::{Interface, NANOS, number};
use crate::link::Link;
pub use crate::source::{Gauge, Source, file_path};

/// Large enough to make system calls rare, and small enough to leave the cache to inspection.
const BUFFER: usize = 32 << 10;
const LARGEST_RECORD: usize = 16 << 20;
const EPB_FLAGS: u16 = 2;
const EPB_DROPCOUNT: u16 = 4;
const ISB_IFDROP: u16 = 5;
const ISB_OSDROP: u16 = 7;

pub struct Record<'a> {
    pub packet: HeapPacket,
    pub time: Time,
    /// The name of a pcapng interface.
    pub interface: Option<&'a str>,
}

/// What the user should know once the frames have been read.
pub struct Ending {
    warnings: Vec<String>,
    failure: Option<Error>,
}

impl Ending {
    pub fn warnings(&self, file: &Path) -> Vec<String> {
        self.warnings.iter().map(|it| format!("{}: {it}", file.display())).collect()
    }

    pub fn is_whole(&self) -> bool {
        self.failure.is_none()
    }

    pub fn outcome(self, file: &Path) -> Result<()> {
        let context = format!("cannot read all of {}", file.display());
        self.failure.map_or(Ok(()), |failure| Err(failure.context(context)))
    }
}

pub struct Capture {
    /// `None` for a file of no bytes.
    reader: Option<Box<dyn PcapReaderIterator + Send>>,
    gauge: Arc<Gauge>,
    shortens: bool,
}

impl Capture {
    pub fn open(source: Source) -> Result<Self> {
        let gauge = source.gauge();
        let mut reader = match (pcap_parser::create_reader(BUFFER, source), gauge.error.get()) {
            (Ok(reader), _) => reader,
            (Err(_), Some(error)) => bail!("{error}"),
            (Err(PcapError::Eof), None) => {
                return Ok(Self { reader: None, gauge, shortens: false });
            }
            (Err(_), None) => {
                bail!("it does not start with a pcap or pcapng header, or is cut short in one")
            }
        };
        if let Ok((_, PcapBlockOwned::LegacyHeader(header))) = reader.next() {
            Link::new(header.network)?;
        }
        Ok(Self { reader: Some(reader), gauge, shortens: false })
    }

    /// Not for those who go by the sizes of packets, or send them again.
    pub fn shortening_cut_frames(self) -> Self {
        Self { shortens: true, ..self }
    }

    /// Stops early if `take` returns false.
    pub fn read(self, mut take: impl FnMut(Record<'_>) -> bool) -> Ending {
        let Some(mut reader) = self.reader else {
            return Ending { warnings: vec!["the file is empty".into()], failure: None };
        };
        let mut decoder = Decoder { shortens: self.shortens, ..Decoder::default() };
        let (mut capacity, mut is_cut_short) = (BUFFER, false);
        let mut failure = loop {
            match reader.next() {
                Ok((length, block)) => {
                    match decoder.decode(&block).map(|record| record.is_none_or(&mut take)) {
                        Ok(true) => reader.consume_noshift(length),
                        stop => break stop.err(),
                    }
                    continue;
                }
                Err(PcapError::Incomplete(_)) => {}
                Err(PcapError::BufferTooSmall) if capacity < LARGEST_RECORD => {
                    capacity *= 2;
                    reader.grow(capacity);
                    continue;
                }
                Err(PcapError::Eof) => break None,
                Err(PcapError::UnexpectedEof) => {
                    is_cut_short = true;
                    break None;
                }
                Err(_) => {
                    break Some(anyhow!("the record after frame {} is damaged", decoder.frames));
                }
            }
            if let Err(error) = reader.refill() {
                break Some(anyhow!("{error}"));
            }
        };
        match self.gauge.error.get() {
            Some(error) if error.kind() == ErrorKind::UnexpectedEof => is_cut_short = true,
            Some(error) => failure = Some(anyhow!("{error}")),
            None => {}
        }
        decoder.end(is_cut_short, failure)
    }
}

#[derive(Default)]
struct Decoder {
    shortens: bool,
    interfaces: Vec<Interface>,
    /// Of the current pcapng section.
    is_big_endian: bool,
    /// Of a pcap record's fraction of a second.
    nanos_per_tick: u64,
    time: Time,
    frames: u64,
    sliced: u64,
    untimed: u64,
    /// By the file's own account.
    lost: u64,
    skipped: u64,
    why_skipped: Option<String>,
}

impl Decoder {
    #[inline(always)] // Or the record is copied whole just after its fields were written, which stalls.
    fn decode(&mut self, block: &PcapBlockOwned<'_>) -> Result<Option<Record<'_>>> {
        let mut own_fcs = 0;
        let (index, data, length) = match block {
            PcapBlockOwned::Legacy(record) => {
                let fraction = u64::from(record.ts_usec) * self.nanos_per_tick;
                self.time = Time::from_nanos(u64::from(record.ts_sec) * NANOS + fraction);
                (0, record.data, record.origlen)
            }
            PcapBlockOwned::NG(Block::EnhancedPacket(record)) => {
                if let Some(interface) = self.interfaces.get(record.if_id as usize) {
                    self.time =
                        interface.time(u64::from(record.ts_high) << 32 | u64::from(record.ts_low));
                }
                let [flags, lost] = [EPB_FLAGS, EPB_DROPCOUNT]
                    .map(|code| number(&record.options, code, self.is_big_endian));
                own_fcs = (flags >> 5 & 0xf) as usize;
                self.lost = self.lost.saturating_add(lost);
                (record.if_id as usize, record.packet_data(), record.origlen)
            }
            // It has no time of its own, and only the snap length tells its data from its padding.
            PcapBlockOwned::NG(Block::SimplePacket(record)) => {
                self.untimed += 1;
                let most = self.interfaces.first().map_or(usize::MAX, |it| it.snap_length);
                let data = record.packet_data();
                (0, &data[..data.len().min(most)], record.origlen)
            }
            other => return self.note(other).map(|()| None),
        };
        self.frames += 1;
        let Some(interface) = self.interfaces.get(index) else {
            bail!("frame {} is on an interface that the file does not describe", self.frames);
        };
        match &interface.link {
            Ok(link) => {
                let fcs = if own_fcs == 0 { interface.fcs } else { own_fcs };
                let length = data.len().max(length as usize).saturating_sub(fcs);
                let data = &data[..data.len().min(length)];
                self.sliced += u64::from(data.len() < length);
                let (mut packet, interface) = (link.packet(data), interface.name.as_deref());
                if self.shortens && data.len() < length {
                    cut::shorten(&mut packet, length - data.len());
                }
                Ok(Some(Record { packet, time: self.time, interface }))
            }
            Err(why) => {
                self.skipped += 1;
                self.why_skipped.get_or_insert_with(|| why.to_string());
                Ok(None)
            }
        }
    }

    fn note(&mut self, block: &PcapBlockOwned<'_>) -> Result<()> {
        const OBSOLETE_PACKET: u32 = 2;
        match block {
            PcapBlockOwned::LegacyHeader(header) => {
                self.nanos_per_tick = if header.is_nanosecond_precision() { 1 } else { 1000 };
                self.interfaces = vec![Interface::of_pcap(header.network)];
            }
            PcapBlockOwned::NG(Block::SectionHeader(header)) => {
                self.is_big_endian = header.big_endian();
                self.interfaces.clear();
            }
            PcapBlockOwned::NG(Block::InterfaceDescription(block)) => {
                self.interfaces.push(Interface::described_by(block, self.is_big_endian)?);
            }
            // These are running totals, which include what packets have reported.
            PcapBlockOwned::NG(Block::InterfaceStatistics(block)) => {
                let [by_card, by_system] = [ISB_IFDROP, ISB_OSDROP]
                    .map(|code| number(&block.options, code, self.is_big_endian));
                self.lost = self.lost.max(by_card.saturating_add(by_system));
            }
            PcapBlockOwned::NG(block)
                if [block.magic(), block.magic().swap_bytes()].contains(&OBSOLETE_PACKET) =>
            {
                bail!("it uses pcapng's obsolete packet block; convert it with editcap");
            }
            _ => {}
        }
        Ok(())
    }

    fn end(self, is_cut_short: bool, mut failure: Option<Error>) -> Ending {
        let Self { frames, sliced, untimed, lost, skipped, .. } = self;
        let mut warnings = Vec::new();
        if is_cut_short {
            warnings.push(format!("the file is truncated after {frames} whole frames"));
        }
        if sliced > 0 {
            warnings.push(format!(
                "{sliced} frames were captured only in part; capture with a snap length of 0"
            ));
        }
        if untimed > 0 {
            warnings
                .push(format!("{untimed} frames have no time, so timeouts and rates may be wrong"));
        }
        if lost > 0 {
            warnings.push(format!("at least {lost} frames were lost while it was captured"));
        }
        match self.why_skipped {
            Some(why) if skipped == frames => failure = Some(anyhow!(why)),
            Some(why) => warnings.push(format!("{skipped} frames were skipped: {why}")),
            None => {}
        }
        Ending { warnings, failure }
    }
}
