//! Keeps Linux's own stack off an interface, with an nftables table like this:
//!
//! ```text
//! table netdev ngfwd-eth1 {
//!     flags owner
//!     chain in { type filter hook ingress device eth1 priority 0; policy drop; }
//!     chain out { type filter hook egress device eth1 priority 0; policy drop; mark MARK accept }
//! }
//! ```
//!
//! Packet sockets get their copy of a frame before the ingress hook. An owned table outlasts
//! `nft flush ruleset`, and goes with its socket, however the process ends.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read, Write};

use super::netdev::raw_socket;
use crate::error::{Result, os_error};

/// On the frames that ngfwd sends.
pub(super) const MARK: u32 = u32::from_be_bytes(*b"ngfw");

// From linux/netfilter.h and linux/netfilter/nf_tables.h.
const INGRESS: c_int = 0;
const EGRESS: c_int = 1;
const TABLE_OWNER: c_int = 2;
const TABLE_NAME: u16 = 1;
const TABLE_FLAGS: u16 = 2;
const CHAIN_TABLE: u16 = 1;
const CHAIN_NAME: u16 = 3;
const CHAIN_HOOK: u16 = 4;
const CHAIN_POLICY: u16 = 5;
const CHAIN_TYPE: u16 = 7;
const HOOK_NUMBER: u16 = 1;
const HOOK_PRIORITY: u16 = 2;
const HOOK_DEVICE: u16 = 3;
const RULE_TABLE: u16 = 1;
const RULE_CHAIN: u16 = 2;
const RULE_EXPRESSIONS: u16 = 4;
const LIST_ELEMENT: u16 = 1;
const EXPRESSION_NAME: u16 = 1;
const EXPRESSION_DATA: u16 = 2;
/// The first attribute of each expression used here.
const REGISTER: u16 = 1;
const META_KEY: u16 = 2;
const COMPARE_OPERATOR: u16 = 2;
const COMPARE_DATA: u16 = 3;
const IMMEDIATE_DATA: u16 = 2;
const DATA_VALUE: u16 = 1;
const DATA_VERDICT: u16 = 2;
const VERDICT_CODE: u16 = 1;

type Bytes = Vec<u8>;

pub(super) struct Fence(File);

impl Fence {
    pub(super) fn raise(interface: &str) -> Result<Self> {
        let doing = format!("keep Linux off interface {interface:?}");
        let mut fence = Self(raw_socket(&doing, libc::AF_NETLINK, libc::NETLINK_NETFILTER)?.into());
        let table = format!("ngfwd-{interface}");
        let chain = |name, hook| {
            let hook =
                [number(HOOK_NUMBER, hook), number(HOOK_PRIORITY, 0), text(HOOK_DEVICE, interface)];
            let attributes = [
                text(CHAIN_TABLE, &table),
                text(CHAIN_NAME, name),
                text(CHAIN_TYPE, "filter"),
                nest(CHAIN_HOOK, &hook),
                number(CHAIN_POLICY, libc::NF_DROP),
            ];
            (libc::NFT_MSG_NEWCHAIN, attributes.concat())
        };
        let owned = [text(TABLE_NAME, &table), number(TABLE_FLAGS, TABLE_OWNER)].concat();
        fence.commit(&[(libc::NFT_MSG_NEWTABLE, owned), chain("in", INGRESS)]).map_err(
            |error| {
                os_error(&doing)(error)
                    .hint("that needs nftables and Linux 5.13, and no other ngfwd on the interface")
            },
        )?;

        let rule = [text(RULE_TABLE, &table), text(RULE_CHAIN, "out"), accept_our_mark()].concat();
        if let Err(error) = fence.commit(&[chain("out", EGRESS), (libc::NFT_MSG_NEWRULE, rule)]) {
            tracing::warn!(
                "cannot keep Linux from sending on interface {interface:?}, which needs Linux \
                 5.16: {error}; give it no address and turn its IPv6 off"
            );
        }
        Ok(fence)
    }

    /// All or nothing.
    fn commit(&mut self, changes: &[(c_int, Bytes)]) -> io::Result<()> {
        let mut batch = message(libc::NFNL_MSG_BATCH_BEGIN, 0, &[]);
        for (index, (kind, attributes)) in changes.iter().enumerate() {
            // With only the last acknowledged, the first answer is the outcome.
            let acknowledge = if index + 1 == changes.len() { libc::NLM_F_ACK } else { 0 };
            let flags = libc::NLM_F_CREATE | acknowledge;
            batch.extend(message(libc::NFNL_SUBSYS_NFTABLES << 8 | kind, flags, attributes));
        }
        batch.extend(message(libc::NFNL_MSG_BATCH_END, 0, &[]));
        self.0.write_all(&batch)?;

        // A header and an error number. The rest of the datagram is discarded.
        let mut answer = [0; size_of::<libc::nlmsghdr>() + 4];
        self.0.read_exact(&mut answer)?;
        let [.., a, b, c, d] = answer;
        match i32::from_ne_bytes([a, b, c, d]) {
            0 => Ok(()),
            error => Err(io::Error::from_raw_os_error(-error)),
        }
    }
}

fn accept_our_mark() -> Bytes {
    let expression = |name, data: &[Bytes]| {
        nest(LIST_ELEMENT, &[text(EXPRESSION_NAME, name), nest(EXPRESSION_DATA, data)])
    };
    let register = || number(REGISTER, libc::NFT_REG_1);
    let mark = nest(COMPARE_DATA, &[attribute(DATA_VALUE, &MARK.to_ne_bytes())]);
    let accept =
        nest(IMMEDIATE_DATA, &[nest(DATA_VERDICT, &[number(VERDICT_CODE, libc::NF_ACCEPT)])]);
    let steps = [
        expression("meta", &[register(), number(META_KEY, libc::NFT_META_MARK)]),
        expression("cmp", &[register(), number(COMPARE_OPERATOR, libc::NFT_CMP_EQ), mark]),
        expression("immediate", &[number(REGISTER, libc::NFT_REG_VERDICT), accept]),
    ];
    nest(RULE_EXPRESSIONS, &steps)
}

fn message(kind: c_int, flags: c_int, attributes: &[u8]) -> Bytes {
    let subject = [libc::NFPROTO_NETDEV as u8, 0, 0, libc::NFNL_SUBSYS_NFTABLES as u8];
    let length = (size_of::<libc::nlmsghdr>() + subject.len() + attributes.len()) as u32;
    let [kind, flags] = [kind, flags | libc::NLM_F_REQUEST].map(|word| (word as u16).to_ne_bytes());
    [&length.to_ne_bytes()[..], &kind, &flags, &[0; 8], &subject, attributes].concat()
}

fn attribute(kind: u16, value: &[u8]) -> Bytes {
    let length = 4 + value.len();
    let mut bytes = [&(length as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(length.next_multiple_of(4), 0);
    bytes
}

fn nest(kind: u16, attributes: &[Bytes]) -> Bytes {
    attribute(kind | libc::NLA_F_NESTED as u16, &attributes.concat())
}

fn number(kind: u16, value: c_int) -> Bytes {
    attribute(kind, &value.to_be_bytes())
}

fn text(kind: u16, value: &str) -> Bytes {
    attribute(kind, &[value.as_bytes(), &[0]].concat())
}
