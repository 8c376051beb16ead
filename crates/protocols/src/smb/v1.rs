//! The commands of SMB 1 (MS-CIFS, 2.2). Each is a count of words, the words, a count of bytes
//! and the bytes. Offsets on the wire count from the message's header.

use super::command::{Command, Data, Halt};
use super::state::{State, Target};
use super::v2::BUFFER_OVERFLOW;
use crate::parser::Context;

const CLOSE: u8 = 0x04;
const WRITE: u8 = 0x0b;
const TRANSACTION: u8 = 0x25;
const TRANSACTION_SECONDARY: u8 = 0x26;
const LOCKING_ANDX: u8 = 0x24;
const OPEN_ANDX: u8 = 0x2d;
const READ_ANDX: u8 = 0x2e;
const WRITE_ANDX: u8 = 0x2f;
const SESSION_SETUP_ANDX: u8 = 0x73;
const LOGOFF_ANDX: u8 = 0x74;
const TREE_CONNECT_ANDX: u8 = 0x75;
const NT_CREATE_ANDX: u8 = 0xa2;
const END_OF_CHAIN: u8 = 0xff;

const HEADER_LEN: usize = 32;
const TRANSACT_NAMED_PIPE: u64 = 0x26;
/// The older form of [`BUFFER_OVERFLOW`].
const MORE_DATA: u64 = 0x00ea_0001;

/// What a command needs of the header that it shares with the others of its message.
#[derive(Clone, Copy)]
pub(super) struct Chain {
    code: u8,
    /// Where the [`Command`] starts in the message.
    base: usize,
    id: u64,
    tree: u32,
    response: bool,
    failed: bool,
    unicode: bool,
    /// An earlier command opened a file, which the later ones mean whatever they say.
    opened: bool,
}

pub(super) fn message(
    command: &mut Command<'_>,
    state: &mut State,
    cx: &mut Context<'_>,
) -> Result<(), Halt> {
    command.bytes(0, HEADER_LEN)?;
    let chain = Chain {
        code: command.u8(4)?,
        base: 0,
        id: command.number(26, 2)? << 16 | command.number(30, 2)?,
        tree: command.number(24, 2)? as u32,
        response: command.u8(9)? & 0x80 != 0,
        failed: !matches!(command.number(5, 4)?, 0 | BUFFER_OVERFLOW | MORE_DATA),
        unicode: command.u8(11)? & 0x80 != 0,
        opened: false,
    };
    chained(chain, command, state, cx)
}

pub(super) fn chained(
    chain: Chain,
    command: &mut Command<'_>,
    state: &mut State,
    cx: &mut Context<'_>,
) -> Result<(), Halt> {
    let start = if chain.base == 0 { HEADER_LEN } else { 0 };
    let count = command.size(start, 1)?;
    let mut block = Block { chain, command, words: start + 1, count };
    block.follow_chain()?;
    if chain.response { block.response(state, cx) } else { block.request(state, cx) }
}

struct Block<'a, 'b> {
    chain: Chain,
    command: &'b mut Command<'a>,
    /// Where the words start, and how many there are.
    words: usize,
    count: usize,
}

impl<'a> Block<'a, '_> {
    fn follow_chain(&mut self) -> Result<(), Halt> {
        let opens = matches!(self.chain.code, OPEN_ANDX | NT_CREATE_ANDX);
        let others = [
            LOCKING_ANDX,
            READ_ANDX,
            WRITE_ANDX,
            SESSION_SETUP_ANDX,
            LOGOFF_ANDX,
            TREE_CONNECT_ANDX,
        ];
        if self.count < 2 || !(opens || others.contains(&self.chain.code)) {
            return Ok(());
        }
        let (code, base) = (self.number(0, 1)? as u8, self.number(2, 2)? as usize);
        if code != END_OF_CHAIN && base != 0 {
            self.command.end_at(base.saturating_sub(self.chain.base))?;
            let opened = self.chain.opened || opens;
            self.command.chained = Some(Chain { code, base, opened, ..self.chain });
        }
        Ok(())
    }

    fn request(&mut self, state: &mut State, cx: &mut Context<'_>) -> Result<(), Halt> {
        let (exchange, tree) = ((self.chain.id, self.chain.code.into()), self.chain.tree);
        let code = self.chain.code;
        match code {
            TREE_CONNECT_ANDX => {
                let password_len = self.number(6, 2)? as usize;
                let path = self.string(password_len)?;
                // Suricata's buffer lacks the first backslash.
                State::connect(path.get(1..).unwrap_or_default(), b"1", cx);
            }
            NT_CREATE_ANDX | OPEN_ANDX => state.open(exchange, tree, self.string(0)?, cx),
            CLOSE => state.close(exchange, self.target(0)?.id, cx),
            READ_ANDX => state.read(exchange, self.target(4)?, self.offset(12)?, cx),
            WRITE_ANDX => {
                let len = self.number(18, 2)? << 16 | self.number(20, 2)?;
                state.write(self.target(4)?, self.offset(14)?, self.data(22, len)?, cx);
            }
            WRITE => {
                let (target, len, offset) =
                    (self.target(0)?, self.number(2, 2)?, self.number(4, 4)?);
                // The data follows its format and its length.
                let data = self.command.data(self.bytes_start() + 3, len as usize)?;
                state.write(target, offset, data, cx);
            }
            TRANSACTION if self.count == 16 && self.number(28, 2)? == TRANSACT_NAMED_PIPE => {
                let len = self.number(22, 2)?;
                state.transact(exchange, self.target(30)?, self.data(24, len)?, cx);
            }
            TRANSACTION_SECONDARY => {
                let len = self.number(10, 2)?;
                state.continued((self.chain.id, TRANSACTION.into()), self.data(12, len)?, cx);
            }
            _ => {}
        }
        Ok(())
    }

    fn response(&mut self, state: &mut State, cx: &mut Context<'_>) -> Result<(), Halt> {
        let exchange = (self.chain.id, self.chain.code.into());
        match self.chain.code {
            _ if self.chain.failed && self.count == 0 => state.failed(exchange, cx),
            TREE_CONNECT_ANDX => {
                let service = self.command.bytes(self.bytes_start(), 3)?;
                state.connected(self.chain.tree, service == b"IPC");
            }
            NT_CREATE_ANDX => {
                state.opened(exchange, self.number(5, 2)?.into(), self.number(55, 8)?)
            }
            OPEN_ANDX => state.opened(exchange, self.number(4, 2)?.into(), self.number(12, 4)?),
            CLOSE => state.closed(exchange, cx),
            READ_ANDX => {
                let len = self.number(14, 2)? << 16 | self.number(10, 2)?;
                state.returned(exchange, self.data(12, len)?, cx);
            }
            TRANSACTION if self.count != 0 && state.awaits(exchange) => {
                let len = self.number(12, 2)?;
                state.returned(exchange, self.data(14, len)?, cx);
            }
            _ => {}
        }
        Ok(())
    }

    /// The number that starts `at` bytes into the words.
    fn number(&mut self, at: usize, width: usize) -> Result<u64, Halt> {
        if at + width > 2 * self.count {
            return Err(Halt::Malformed);
        }
        self.command.number(self.words + at, width)
    }

    fn target(&mut self, at: usize) -> Result<Target, Halt> {
        let id = self.number(at, 2)?.into();
        Ok(Target { tree: self.chain.tree, id: (!self.chain.opened).then_some(id) })
    }

    /// The offset of a read or a write. Its long form, of `long` words, ends with the high half.
    fn offset(&mut self, long: usize) -> Result<u64, Halt> {
        let high = if self.count == long { self.number(2 * long - 4, 4)? } else { 0 };
        Ok(high << 32 | self.number(6, 4)?)
    }

    fn data(&mut self, offset_at: usize, len: u64) -> Result<Data<'a>, Halt> {
        let at = (self.number(offset_at, 2)? as usize).checked_sub(self.chain.base);
        // Data that lies outside its own command cannot be followed as it passes.
        let at = at.filter(|&at| len == 0 || at < self.command.len()).ok_or(Halt::Malformed)?;
        self.command.data(at, len as usize)
    }

    fn bytes_start(&self) -> usize {
        self.words + 2 * self.count + 2
    }

    /// The string that starts `skip` bytes into the bytes, without its terminator.
    fn string(&mut self, skip: usize) -> Result<&'a [u8], Halt> {
        let (start, unit) = (self.bytes_start(), 1 + usize::from(self.chain.unicode));
        let len = self.command.size(start - 2, 2)?.min(self.command.len() - start);
        let padding = (self.chain.base + start + skip) % unit;
        let bytes = self.command.bytes(start, len)?.get(skip + padding..).unwrap_or_default();
        let units = bytes.chunks(unit).take_while(|unit| unit.iter().any(|&byte| byte != 0));
        Ok(&bytes[..units.map(<[u8]>::len).sum()])
    }
}
