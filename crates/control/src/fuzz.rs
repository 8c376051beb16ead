//! Ways in to this crate's parsers for a fuzzer, past the checksums that it could not guess.

use std::net::SocketAddr;

use ipnet::IpNet;
use ngfwd_dataplane::{Export, Session};

use crate::ha::messages::Message;
use crate::host::sockets;
pub use crate::objects::radius::request::fuzz as radius;
use crate::state::format::{self, Head, Writer};
use crate::views::terms;
pub use crate::vpn::ledger::fuzz as ledger;

pub fn network_in_request(text: &str) -> Option<IpNet> {
    terms::network(text).ok()
}

pub fn opened_sockets(table: &str) -> Vec<[SocketAddr; 2]> {
    sockets::opened_in(table)
}

/// What is read back once the file has been edited.
pub fn through_state_file(
    exports: impl Iterator<Item = Export>,
    edit: impl FnOnce(&mut Vec<u8>),
) -> Vec<Session> {
    let mut writer = Writer::new(&Head::default()).unwrap();
    exports.for_each(|it| writer.add(&it.session).unwrap());
    edit(&mut writer.0);
    let bytes = writer.finish();
    format::read(&bytes).into_iter().flat_map(|it| it.1).flatten().collect()
}

pub fn through_session_link(
    exports: impl Iterator<Item = Export>,
    edit: impl FnOnce(&mut Vec<u8>),
) -> Vec<Session> {
    let mut bytes = Message::Sessions(exports.collect()).encode().unwrap();
    edit(&mut bytes);
    match Message::read(&mut &bytes[..]) {
        Ok(Message::Sessions(exports)) => exports.into_iter().map(|it| it.session).collect(),
        _ => Vec::new(),
    }
}
