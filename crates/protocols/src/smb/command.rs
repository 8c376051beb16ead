//! One command, of which only the start may have arrived.

use super::v1::Chain;
use crate::dcerpc;

/// Room for the longest name, at the furthest offset that SMB 2 can give it.
const MAX_HEAD_LEN: usize = 128 << 10;

pub(super) enum Halt {
    /// The command is parsed again from its start once this many bytes are there, so a parser
    /// reads all that it needs before it acts.
    Need(usize),
    /// It is not SMB at all.
    Unmarked,
    Malformed,
}

pub(super) struct Command<'a> {
    bytes: &'a [u8],
    len: usize,
    read: usize,
    pub(super) chained: Option<Chain>,
}

/// The data of a read or a write: the first few bytes, and how many there are in all.
pub(super) struct Data<'a> {
    pub(super) start: &'a [u8],
    pub(super) len: usize,
}

impl<'a> Command<'a> {
    /// `bytes` and `len` are not empty.
    pub(super) fn new(bytes: &'a [u8], len: usize) -> Self {
        Self { bytes, len, read: 1, chained: None }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// How far it has been read.
    pub(super) fn read(&self) -> usize {
        self.read
    }

    /// Another command starts at `len`.
    pub(super) fn end_at(&mut self, len: usize) -> Result<(), Halt> {
        if !(self.read..=self.len).contains(&len) {
            return Err(Halt::Malformed);
        }
        self.len = len;
        Ok(())
    }

    pub(super) fn bytes(&mut self, at: usize, len: usize) -> Result<&'a [u8], Halt> {
        let end = at.checked_add(len).filter(|&end| end <= self.len.min(MAX_HEAD_LEN));
        let end = end.ok_or(Halt::Malformed)?;
        self.read = self.read.max(end);
        self.bytes.get(at..end).ok_or(Halt::Need(end))
    }

    /// A little-endian number of up to eight bytes.
    pub(super) fn number(&mut self, at: usize, width: usize) -> Result<u64, Halt> {
        Ok(self.bytes(at, width)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub(super) fn u8(&mut self, at: usize) -> Result<u8, Halt> {
        Ok(self.number(at, 1)? as u8)
    }

    /// A length or an offset.
    pub(super) fn size(&mut self, at: usize, width: usize) -> Result<usize, Halt> {
        Ok(self.number(at, width)? as usize)
    }

    /// Must be read last: the rest of the data is the start of the command's body.
    pub(super) fn data(&mut self, at: usize, len: usize) -> Result<Data<'a>, Halt> {
        let len = len.min(self.len.saturating_sub(at));
        if len == 0 {
            return Ok(Data { start: &[], len });
        }
        let seen = dcerpc::SIGNATURE_LEN.max(self.read.saturating_sub(at));
        Ok(Data { start: self.bytes(at, len.min(seen))?, len })
    }
}
