//! The protocols that can be recognised, in the order in which they are tried.

use crate::Protocol::{self, *};
use crate::parser::{Parser, Probe, Recognition};
use crate::{dcerpc, dns, ftp, http, http2, mailbox, quic, sip, smb, smtp, ssh, tls};

pub(crate) struct Entry {
    pub(crate) protocol: Protocol,
    pub(crate) recognise: fn(&Probe<'_>) -> Recognition,
    pub(crate) parser: fn() -> Box<dyn Parser>,
}

const fn entry<P: Parser + Default + 'static>(
    protocol: Protocol,
    recognise: fn(&Probe<'_>) -> Recognition,
) -> Entry {
    Entry { protocol, recognise, parser: || Box::<P>::default() }
}

/// An entry that needs more bytes holds up those after it, so the slow to decide come late.
pub(crate) const REGISTRY: &[Entry] = &[
    // A message's id is its sender's choice, and could be made to look like a signature below.
    entry::<dns::Dns>(Dns, dns::recognise_on_its_port),
    entry::<tls::Tls>(Tls, tls::recognise),
    entry::<quic::Quic>(Quic, quic::recognise),
    // A web server answers a method such as `USER` or `SSH-`, and then reads the next request.
    entry::<http::Http>(Http, http::recognise_before_lookalikes),
    entry::<ssh::Ssh>(Ssh, ssh::recognise),
    entry::<smb::Smb>(Smb, smb::recognise),
    entry::<dcerpc::Dcerpc>(Dcerpc, dcerpc::recognise),
    entry::<http2::Http2>(Http2, http2::recognise),
    entry::<sip::Sip>(Sip, sip::recognise),
    entry::<mailbox::Mailbox>(Imap, mailbox::recognise_imap),
    entry::<mailbox::Mailbox>(Pop3, mailbox::recognise_pop3),
    entry::<ftp::Ftp>(Ftp, ftp::recognise),
    entry::<smtp::Smtp>(Smtp, smtp::recognise),
    entry::<dns::Dns>(Dns, dns::recognise_elsewhere),
    entry::<http::Http>(Http, http::recognise),
    entry::<smb::Smb>(Smb, smb::recognise_midstream),
    // Only ever announced.
    entry::<ftp::FtpData>(FtpData, |_| Recognition::No),
];
