//! The commands of SMB 2 and 3 (MS-SMB2, 2.2). Offsets count from the command's header.

use ngfwd_wire::Direction::{ToClient, ToServer};

use super::command::{Command, Data, Halt};
use super::state::{State, Target};
use crate::parser::Context;

const TREE_CONNECT: u16 = 3;
const CREATE: u16 = 5;
const CLOSE: u16 = 6;
const READ: u16 = 8;
const WRITE: u16 = 9;
const IOCTL: u16 = 11;

const PENDING: u64 = 0x103;
/// A pipe has more to give.
pub(super) const BUFFER_OVERFLOW: u64 = 0x8000_0005;
const PIPE_TRANSCEIVE: u64 = 0x0011_c017;
const RESPONSE_FLAG: u8 = 1;
const RELATED_FLAG: u8 = 4;
const PIPE_SHARE: u8 = 2;

pub(super) fn command(
    command: &mut Command<'_>,
    state: &mut State,
    cx: &mut Context<'_>,
) -> Result<(), Halt> {
    command.bytes(0, 64)?;
    if let next @ 1.. = command.size(20, 4)? {
        command.end_at(next)?;
    }
    let (status, code, flags) =
        (command.number(8, 4)?, command.number(12, 2)? as u16, command.u8(16)?);
    let (exchange, tree) = ((command.number(24, 8)?, code), command.number(36, 4)? as u32);
    let target = |command: &mut Command<'_>, at| {
        let id = file_id(command, at)?;
        Ok(Target { tree, id: (flags & RELATED_FLAG == 0 || id != u128::MAX).then_some(id) })
    };
    // The flag rather than the direction, which may be wrong in a flow that was picked up.
    match (if flags & RESPONSE_FLAG == 0 { ToServer } else { ToClient }, code) {
        (ToServer, TREE_CONNECT) => State::connect(name(command, 68)?, b"2", cx),
        (ToServer, CREATE) => state.open(exchange, tree, name(command, 108)?, cx),
        (ToServer, CLOSE) => state.close(exchange, target(command, 72)?.id, cx),
        (ToServer, READ) => state.read(exchange, target(command, 80)?, command.number(72, 8)?, cx),
        (ToServer, WRITE) => {
            let (target, offset) = (target(command, 80)?, command.number(72, 8)?);
            state.write(target, offset, data(command, 66, 2, 68)?, cx);
        }
        (ToServer, IOCTL) if command.number(68, 4)? == PIPE_TRANSCEIVE => {
            state.transact(exchange, target(command, 72)?, data(command, 88, 4, 92)?, cx);
        }
        (ToClient, _) if status == PENDING => {}
        (ToClient, _) if status != 0 && status != BUFFER_OVERFLOW => state.failed(exchange, cx),
        (ToClient, TREE_CONNECT) => state.connected(tree, command.u8(66)? == PIPE_SHARE),
        (ToClient, CREATE) => {
            state.opened(exchange, file_id(command, 128)?, command.number(112, 8)?)
        }
        (ToClient, CLOSE) => state.closed(exchange, cx),
        (ToClient, READ) => state.returned(exchange, data(command, 66, 1, 68)?, cx),
        (ToClient, IOCTL) if state.awaits(exchange) => {
            state.returned(exchange, data(command, 96, 4, 100)?, cx);
        }
        _ => {}
    }
    Ok(())
}

fn file_id(command: &mut Command<'_>, at: usize) -> Result<u128, Halt> {
    Ok(u128::from(command.number(at + 8, 8)?) << 64 | u128::from(command.number(at, 8)?))
}

/// The name whose offset and length are at `at`.
fn name<'a>(command: &mut Command<'a>, at: usize) -> Result<&'a [u8], Halt> {
    let (offset, len) = (command.size(at, 2)?, command.size(at + 2, 2)?);
    command.bytes(if len == 0 { 0 } else { offset }, len)
}

fn data<'a>(
    command: &mut Command<'a>,
    offset_at: usize,
    offset_width: usize,
    len_at: usize,
) -> Result<Data<'a>, Halt> {
    let (offset, len) = (command.size(offset_at, offset_width)?, command.size(len_at, 4)?);
    command.data(offset, len)
}
