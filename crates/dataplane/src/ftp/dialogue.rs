//! Finds and rewrites announcements: PORT and the reply to PASV (RFC 959), and EPRT and the reply
//! to EPSV (RFC 2428).

use std::fmt::Write;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use arrayvec::ArrayString;
use ngfwd_wire::Direction;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    /// `10,0,0,2,4,1`
    Commas,
    /// `|1|10.0.0.2|1025|`
    Extended,
    /// `|||1025|`
    PortOnly,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Announcement {
    form: Form,
    /// Of the address and port, in the segment's payload.
    pub(crate) span: Range<usize>,
    pub(crate) address: Option<IpAddr>,
    pub(crate) port: u16,
}

impl Announcement {
    /// What to put in its span to announce `to`.
    pub(crate) fn spell(&self, to: SocketAddr) -> ArrayString<64> {
        let (mut text, port) = (ArrayString::new(), to.port());
        // The longest, with an IPv6 address, has 55 bytes.
        _ = match (self.form, to.ip()) {
            (Form::Commas, IpAddr::V4(address)) => {
                let ([a, b, c, d], [high, low]) = (address.octets(), port.to_be_bytes());
                write!(text, "{a},{b},{c},{d},{high},{low}")
            }
            (Form::PortOnly, _) => write!(text, "|||{port}|"),
            (_, address) => write!(text, "|{}|{address}|{port}|", 1 + u8::from(address.is_ipv6())),
        };
        text
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Heard {
    Nothing,
    /// An announcement that goes on in another segment.
    Partial,
    Whole(Announcement),
}

/// One control connection.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Dialogue {
    /// By direction, the sequence numbers of the last two segments that start a line. Text in the
    /// middle of one, such as an echoed file name, must not pass for an announcement.
    line_starts: [[Option<u32>; 2]; 2],
    /// The client's last command was PASV or EPSV.
    is_passive: bool,
    /// By direction, the ports of the last few pinholes, newest first. Zero for none.
    opened: [[u16; 4]; 2],
}

impl Dialogue {
    /// Notes a pinhole's port, and gives one to close, so that no connection can use up the table.
    pub(crate) fn remember(&mut self, direction: Direction, port: u16) -> Option<u16> {
        let opened = &mut self.opened[direction.index()];
        let last = opened.iter().position(|&it| it == port).unwrap_or(opened.len() - 1);
        opened[..=last].rotate_right(1);
        Some(std::mem::replace(&mut opened[0], port)).filter(|&old| old != 0 && old != port)
    }

    pub(crate) fn hear(&mut self, direction: Direction, sequence: u32, payload: &[u8]) -> Heard {
        let starts = &mut self.line_starts[direction.index()];
        let starts_line = starts.contains(&Some(sequence)) || starts[0].is_none();
        let end = Some(sequence.wrapping_add(payload.len() as u32));
        if starts[0].is_none() {
            starts[0] = Some(sequence);
        }
        if payload.ends_with(b"\n") && !starts.contains(&end) {
            *starts = [end, starts[0]];
        }
        let (mut at, mut heard) = (0, Heard::Nothing);
        for line in payload.split_inclusive(|&byte| byte == b'\n') {
            let start = at;
            at += line.len();
            if start == 0 && !starts_line {
                continue;
            }
            let is = |word: &[u8]| {
                line.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word))
            };
            let form: [(&[u8], Form); 2] = match direction {
                Direction::ToServer => {
                    self.is_passive = is(b"PASV") || is(b"EPSV");
                    [(b"PORT ", Form::Commas), (b"EPRT ", Form::Extended)]
                }
                Direction::ToClient if self.is_passive => {
                    [(b"227 ", Form::Commas), (b"229 ", Form::PortOnly)]
                }
                Direction::ToClient => continue,
            };
            match form.into_iter().find(|(word, _)| is(word)) {
                Some(_) if !line.ends_with(b"\n") => return Heard::Partial,
                Some((word, form)) => {
                    heard = read(form, &line[word.len()..], start + word.len())
                        .map_or(heard, Heard::Whole)
                }
                None => {}
            }
        }
        heard
    }
}

/// `text` is the rest of a line, from `offset` in its payload.
fn read(form: Form, text: &[u8], offset: usize) -> Option<Announcement> {
    let first = match form {
        Form::Commas => text.iter().position(u8::is_ascii_digit)?,
        Form::Extended => 0,
        Form::PortOnly => text.iter().position(|&byte| byte == b'(')? + 1,
    };
    let text = &text[first..];
    let (length, address, port) = if form == Form::Commas {
        let length = text.iter().position(|byte| !byte.is_ascii_digit() && *byte != b',')?;
        let mut numbers = str::from_utf8(&text[..length]).ok()?.split(',').map(str::parse::<u8>);
        let [a, b, c, d, high, low] = std::array::from_fn(|_| numbers.next()?.ok());
        numbers.next().is_none().then_some(())?;
        (length, Some([a?, b?, c?, d?].into()), u16::from_be_bytes([high?, low?]))
    } else {
        let delimiter = *text.first()?;
        let length = (1..).zip(text).filter(|(_, byte)| **byte == delimiter).nth(3)?.0;
        let mut fields = str::from_utf8(&text[..length]).ok()?.split(char::from(delimiter)).skip(2);
        let (address, port) = (fields.next()?, fields.next()?.parse().ok()?);
        (length, if form == Form::Extended { Some(address.parse().ok()?) } else { None }, port)
    };
    Some(Announcement { form, span: offset + first..offset + first + length, address, port })
}

#[cfg(test)]
mod tests {
    use Direction::{ToClient, ToServer};

    use super::*;

    fn respelled(asked: &str, direction: Direction, line: &str, to: &str) -> Option<String> {
        let mut dialogue = Dialogue::default();
        dialogue.hear(ToServer, 100 - asked.len() as u32, asked.as_bytes());
        let Heard::Whole(it) = dialogue.hear(direction, 100, line.as_bytes()) else { return None };
        assert_eq!(it.port, 1025);
        let mut line = line.to_owned();
        line.replace_range(it.span.clone(), &it.spell(to.parse().unwrap()));
        Some(line)
    }

    #[test]
    fn reads_and_spells_each_form() {
        let to = "203.0.113.2:5000";
        for (asked, direction, line, to, expected) in [
            ("", ToServer, "port 10,0,0,2,4,1\r\n", to, "port 203,0,113,2,19,136\r\n"),
            (
                "",
                ToServer,
                "TYPE I\r\nEPRT |1|10.0.0.2|1025|\r\n",
                to,
                "TYPE I\r\nEPRT |1|203.0.113.2|5000|\r\n",
            ),
            (
                "",
                ToServer,
                "EPRT !2!fd00::2!1025!\n",
                "[2001:db8::2]:9",
                "EPRT |2|2001:db8::2|9|\n",
            ),
            (
                "PASV\r\n",
                ToClient,
                "227 Ok (10,0,0,2,4,1).\r\n",
                to,
                "227 Ok (203,0,113,2,19,136).\r\n",
            ),
            ("EPSV\r\n", ToClient, "229 Ok (|||1025|)\r\n", to, "229 Ok (|||5000|)\r\n"),
        ] {
            assert_eq!(respelled(asked, direction, line, to).as_deref(), Some(expected));
        }
    }

    #[test]
    fn is_not_fooled_by_text_that_looks_like_one() {
        for (asked, direction, line) in [
            ("STAT x\r\n", ToClient, "227 (10,0,0,2,4,1)\r\n"),
            ("USER ", ToServer, "PORT 10,0,0,2,4,1\r\n"),
            ("", ToServer, "PORT 10,0,0,2,260,1\r\n"),
            ("", ToServer, "PORT 10,0,0,2,4,1,1\r\n"),
            ("", ToServer, "EPRT |1|10.0.0.2|1025\r\n"),
        ] {
            assert_eq!(respelled(asked, direction, line, "1.1.1.1:1"), None, "{line}");
        }
        assert_eq!(Dialogue::default().hear(ToServer, 0, b"PORT 10,0"), Heard::Partial);
    }
}
