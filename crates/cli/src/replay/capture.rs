//! The frames of a pcap or pcapng file.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, bail};
use ngfwd_wire::{HeapPacket, Time};
use pcap_parser::traits::{PcapNGPacketBlock, PcapReaderIterator};
use pcap_parser::{Block, InterfaceDescriptionBlock, PcapBlockOwned, PcapError};

use super::link::Link;
use super::source::{Gauge, Source};
use crate::terminal;

/// Large enough to make system calls rare, and small enough to leave the cache to inspection.
const BUFFER: usize = 32 << 10;
const LARGEST_RECORD: usize = 16 << 20;
const NANOS: u64 = 1_000_000_000;

pub(crate) struct Record<'a> {
    pub(crate) packet: HeapPacket,
    pub(crate) time: Time,
    /// The name of a pcapng interface.
    pub(super) interface: Option<&'a str>,
}

/// What the user should know once the frames have been read.
pub(crate) struct Ending {
    warnings: Vec<String>,
    failure: Option<Error>,
}

impl Ending {
    pub(crate) fn warn(&self, file: &Path) {
        terminal::warnings(self.warnings.iter().map(|it| format!("{}: {it}", file.display())));
    }

    pub(super) fn is_whole(&self) -> bool {
        self.failure.is_none()
    }

    pub(crate) fn outcome(self, file: &Path) -> Result<()> {
        let context = format!("cannot read all of {}", file.display());
        self.failure.map_or(Ok(()), |failure| Err(failure.context(context)))
    }
}

pub(crate) struct Capture {
    /// `None` for a file of no bytes.
    reader: Option<Box<dyn PcapReaderIterator + Send>>,
    gauge: Arc<Gauge>,
}

impl Capture {
    pub(crate) fn open(source: Source) -> Result<Self> {
        let gauge = source.gauge();
        let mut reader = match (pcap_parser::create_reader(BUFFER, source), gauge.error.get()) {
            (Ok(reader), _) => reader,
            (Err(_), Some(error)) => bail!("{error}"),
            (Err(PcapError::Eof), None) => return Ok(Self { reader: None, gauge }),
            (Err(_), None) => bail!("it does not start with a pcap or pcapng header"),
        };
        if let Ok((_, PcapBlockOwned::LegacyHeader(header))) = reader.next() {
            Link::new(header.network)?;
        }
        Ok(Self { reader: Some(reader), gauge })
    }

    /// Stops early if `take` returns false.
    pub(crate) fn read(self, mut take: impl FnMut(Record<'_>) -> bool) -> Ending {
        let Some(mut reader) = self.reader else {
            return Ending { warnings: vec!["the file is empty".into()], failure: None };
        };
        let (mut decoder, mut capacity, mut is_cut_short) = (Decoder::default(), BUFFER, false);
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

struct Interface {
    link: Result<Link>,
    name: Option<String>,
    ticks_per_second: u64,
    offset_seconds: i64,
}

impl Interface {
    fn described_by(block: &InterfaceDescriptionBlock<'_>) -> Result<Self> {
        let Some(ticks_per_second) = block.ts_resolution() else {
            bail!("an interface has an impossible time resolution");
        };
        let name =
            block.if_name().and_then(Result::ok).map(|name| name.trim_end_matches('\0').into());
        Ok(Self {
            link: Link::new(block.linktype),
            name,
            ticks_per_second,
            offset_seconds: block.ts_offset(),
        })
    }

    fn time(&self, ticks: u64) -> Time {
        let nanos = i128::from(ticks) * i128::from(NANOS) / i128::from(self.ticks_per_second)
            + i128::from(self.offset_seconds) * i128::from(NANOS);
        Time::from_nanos(nanos.clamp(0, u64::MAX.into()) as u64)
    }
}

#[derive(Default)]
struct Decoder {
    interfaces: Vec<Interface>,
    /// Of a pcap record's fraction of a second.
    nanos_per_tick: u64,
    time: Time,
    frames: u64,
    sliced: u64,
    skipped: u64,
    why_skipped: Option<String>,
}

impl Decoder {
    #[inline]
    fn decode(&mut self, block: &PcapBlockOwned<'_>) -> Result<Option<Record<'_>>> {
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
                (record.if_id as usize, record.packet_data(), record.origlen)
            }
            // It has no time of its own.
            PcapBlockOwned::NG(Block::SimplePacket(record)) => {
                (0, record.packet_data(), record.origlen)
            }
            other => return self.note(other).map(|()| None),
        };
        self.frames += 1;
        let Some(interface) = self.interfaces.get(index) else {
            bail!("frame {} is on an interface that the file does not describe", self.frames);
        };
        match &interface.link {
            Ok(link) => {
                self.sliced += u64::from(data.len() < length as usize);
                let (packet, interface) = (link.packet(data), interface.name.as_deref());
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
                let link = Link::new(header.network);
                self.interfaces = vec![Interface {
                    link,
                    name: None,
                    ticks_per_second: NANOS,
                    offset_seconds: 0,
                }];
            }
            PcapBlockOwned::NG(Block::SectionHeader(_)) => self.interfaces.clear(),
            PcapBlockOwned::NG(Block::InterfaceDescription(block)) => {
                self.interfaces.push(Interface::described_by(block)?);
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
        let Self { frames, sliced, skipped, .. } = self;
        let mut warnings = Vec::new();
        if is_cut_short {
            warnings.push(format!("the file is truncated after {frames} whole frames"));
        }
        if sliced > 0 {
            warnings.push(format!(
                "{sliced} frames were captured only in part; capture with a snap length of 0"
            ));
        }
        match self.why_skipped {
            Some(why) if skipped == frames => failure = Some(anyhow!(why)),
            Some(why) => warnings.push(format!("{skipped} frames were skipped: {why}")),
            None => {}
        }
        Ending { warnings, failure }
    }
}
