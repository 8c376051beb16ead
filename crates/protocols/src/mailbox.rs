//! IMAP and POP3: recognised, and followed only to see whether they turn to TLS.

use ngfwd_wire::Direction;

use crate::Transport;
use crate::dialogue::{Dialogue, Line, Speakers, opens_with, split_at_byte};
use crate::parser::{Context, Probe, Recognition};

const POP3_PORT: u16 = 110;

pub(crate) fn recognise_imap(probe: &Probe<'_>) -> Recognition {
    match (probe.transport, probe.direction) {
        (Transport::Udp, _) => Recognition::No,
        (_, Direction::ToServer) => opens_with(probe.data, &["1 CAPABILITY"]),
        (_, Direction::ToClient) => opens_with(probe.data, &["* OK ", "* PREAUTH "]),
    }
}

pub(crate) fn recognise_pop3(probe: &Probe<'_>) -> Recognition {
    match (probe.transport, probe.direction, probe.server_port) {
        (Transport::Tcp, Direction::ToClient, POP3_PORT) => opens_with(probe.data, &["+OK"]),
        // A bare "+OK" is also how Redis agrees.
        (Transport::Tcp, Direction::ToClient, _) => opens_with(probe.data, &["+OK "]),
        // FTP opens with the same command.
        (Transport::Tcp, Direction::ToServer, POP3_PORT) => opens_with(probe.data, &["USER "]),
        _ => Recognition::No,
    }
}

pub(crate) type Mailbox = Dialogue<Upgrade>;

#[derive(Default)]
pub(crate) struct Upgrade {
    requested: bool,
}

impl Speakers for Upgrade {
    fn line(&mut self, line: &Line<'_>, cx: &mut Context<'_>) -> bool {
        let (first, rest) = split_at_byte(line.text.trim_ascii_end(), b' ');
        if cx.direction == Direction::ToServer {
            self.requested |=
                first.eq_ignore_ascii_case(b"STLS") || rest.eq_ignore_ascii_case(b"STARTTLS");
            return false;
        }
        // IMAP's untagged lines are not the answer.
        first != b"*"
            && std::mem::take(&mut self.requested)
            && (first == b"+OK" || split_at_byte(rest, b' ').0.eq_ignore_ascii_case(b"OK"))
    }

    /// Mail on its way to the client is not even cut into lines.
    fn listens(&self, direction: Direction) -> bool {
        direction == Direction::ToServer || self.requested
    }
}

#[cfg(test)]
mod tests {
    use crate::Field::TlsSni;
    use crate::Protocol::{Imap, Pop3, Tls};
    use crate::testing::{DOWN, UP, any_segmentation};
    use crate::tls::tests::{client_hello, record};

    #[test]
    fn turns_to_tls_only_when_the_server_agrees() {
        let hello = record(22, &client_hello());
        for (greeting, request, answer, protocols) in [
            ("* OK hi\r\n", "a2 starttls\r\n", "* OK wait\r\na2 OK go\r\n", &[Imap, Tls][..]),
            ("* OK hi\r\n", "a2 STARTTLS\r\n", "a2 BAD\r\n", &[Imap]),
            ("* OK hi\r\n", "a2 NOOP\r\n", "a2 OK\r\n", &[Imap]),
            ("+OK hi\r\n", "STLS\r\n", "+OK\r\n", &[Pop3, Tls]),
            ("+OK hi\r\n", "USER a\r\nSTLS\r\n", "-ERR\r\n", &[Pop3]),
        ] {
            let [greeting, request, answer] = [greeting, request, answer].map(str::as_bytes);
            let script = [(DOWN, greeting), (UP, request), (DOWN, answer), (UP, &hello)];
            let seen = any_segmentation(4000, &script);
            assert_eq!(seen.protocols, protocols);
            assert_eq!(seen.text(TlsSni).len(), protocols.len() - 1);
        }
    }
}
