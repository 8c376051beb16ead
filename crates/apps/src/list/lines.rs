//! Lists as text. Each line says for itself what it is.

use std::net::IpAddr;

use ipnet::IpNet;
use ngfwd_protocols::normal_target;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Key, List, fold_case, without_www};
use crate::{Visit, is_domain};

/// Why a line is not understood in full.
type Understood<T = ()> = Result<T, &'static str>;

const JOINTS: [char; 5] = ['-', '–', '—', ',', ';'];

const NO_ENTRY: &str = "is no address, domain, URL or digest";
const UTF16: &str = "has NUL bytes, as UTF-16 does (save the file as UTF-8)";
const INTERNATIONAL: &str = "has a name that is not ASCII (write its xn-- form)";
const UNCLEAR_ADDRESS: &str = "is not one address, 192.0.2.0/24 or 192.0.2.5-192.0.2.9";
const UNCLEAR_ESCAPE: &str = "has a %u escape that cannot be read (write the letter itself)";
const UNCLEAR_END: &str = "goes on after its name (put one on each line, and write a space as %20)";
const NOT_UTF8: &str = "has bytes that are not UTF-8 (save the file as UTF-8)";
const INVISIBLE: &str =
    "has an invisible character in its path (remove it, or write its % escapes)";

impl List {
    pub(super) fn add_lines(&mut self, text: &str) -> Result<(), String> {
        let (mut understood, mut foreign) = (0, 0);
        for (line, number) in text.lines().flat_map(|it| it.split('\r')).zip(1..) {
            // Files that were joined have a mark at each start.
            let line = line.trim_start_matches('\u{feff}').to_ascii_lowercase();
            let mut words =
                line.split_whitespace().take_while(|it| !it.starts_with(['#', ';', '!']));
            let Some(first) = words.next() else { continue };
            let outcome =
                if line.contains('\0') { Err(UTF16) } else { self.add_line(first, words) };
            // Other flaws are those of an entry, and no sign that this is some other kind of file.
            match outcome {
                Err(NO_ENTRY | UTF16 | INTERNATIONAL) => foreign += 1,
                _ => understood += 1,
            }
            if let Err(why) = outcome {
                if self.skipped.0 == 0 {
                    (self.skipped.1, self.why_skipped) = (number, why);
                }
                self.skipped.0 += 1;
            }
        }
        // Such as an error page.
        if foreign > understood {
            return Err(format!(
                "is not a list: most lines are not understood, and line {} {}",
                self.skipped.1, self.why_skipped
            ));
        }
        Ok(())
    }

    fn add_line<'a>(
        &mut self,
        first: &str,
        mut rest: impl Iterator<Item = &'a str> + Clone,
    ) -> Understood {
        let first = first.split('#').next().unwrap_or_default().trim_end_matches([';', ',']);
        if let Ok(address) = first.parse::<IpAddr>() {
            // A hosts file begins with the machine's own names, which have no dot.
            let is_own = matches!(first, "255.255.255.255")
                || first.starts_with("ff0")
                || first.starts_with("fe00");
            let is_range = |next| is_joint(next) && continues_address(rest.clone());
            if (address.is_unspecified() || address.is_loopback() || is_own)
                && rest.clone().next().is_some_and(|next| !is_range(next))
            {
                return self.add_hosts(rest);
            }
            self.ranges.push(address..=address);
        } else if let Ok(network) = first.parse::<IpNet>() {
            self.ranges.push(network.network()..=network.broadcast());
        } else if let Some((Ok(low), Ok(high))) =
            first.split_once('-').map(|(a, b)| (a.parse::<IpAddr>(), b.parse::<IpAddr>()))
        {
            self.ranges.push(
                (low.is_ipv4() == high.is_ipv4() && low <= high)
                    .then_some(low..=high)
                    .ok_or(NO_ENTRY)?,
            );
        } else if matches!(first.len(), 32 | 40 | 64)
            && first.bytes().all(|it| it.is_ascii_hexdigit())
        {
            self.add(Key::Digest(first.as_bytes()));
            return Ok(());
        } else {
            self.add_name(first)?;
            // A mask, a port or leading zeros make an address read as a name.
            let is_numeric = first.bytes().all(|it| it.is_ascii_digit() || b"./:-".contains(&it));
            // Words after a name are often a remark, but may be more names or the rest of a path.
            let has_path =
                first.rsplit("://").next().is_some_and(|it| it.trim_end_matches('/').contains('/'));
            let is_name = |it: &str| it.contains('.') && it.contains(char::is_alphabetic);
            return match rest.next() {
                _ if is_numeric => Err(UNCLEAR_ADDRESS),
                Some(next) if has_path || is_name(next) => Err(UNCLEAR_END),
                _ => Ok(()),
            };
        }
        if continues_address(rest) { Err(UNCLEAR_ADDRESS) } else { Ok(()) }
    }

    fn add_hosts<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> Understood {
        let mut outcome = Ok(());
        for name in names {
            match host(name) {
                Ok(name) if name.contains('.') => self.add(Key::Host(name.as_bytes())),
                Err(INTERNATIONAL) => outcome = Err(INTERNATIONAL),
                _ => {}
            }
        }
        outcome
    }

    fn add_name(&mut self, text: &str) -> Understood {
        let url = text.split_once("://").filter(|it| !it.0.contains('.')).map_or(text, |it| it.1);
        let (authority, path) = url.split_at(url.find(['/', '\\', '?']).unwrap_or(url.len()));
        let place = authority.rsplit('@').next().filter(|_| url != text).unwrap_or(authority);
        let name =
            host(place.split(':').next().unwrap_or_default().trim_start_matches(['*', '.']))?;
        let path = path.strip_suffix("/*").unwrap_or(path);
        let normal = normal_path(path)?;
        if !normal.is_empty() {
            let site = without_www(name.as_bytes());
            self.add(Key::Url(site, &normal));
            if let Some(path) = as_latin_1(path) {
                self.add(Key::Url(site, &normal_path(&path)?));
            }
        } else if authority.contains('.') {
            self.add(if url == text {
                Key::Domain(name.as_bytes())
            } else {
                Key::Host(name.as_bytes())
            });
        } else {
            return Err(NO_ENTRY);
        }
        Ok(())
    }
}

/// As a key has it.
fn normal_path(path: &str) -> Understood<Vec<u8>> {
    let is_invisible =
        |it| matches!(it, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
    if path.contains(char::REPLACEMENT_CHARACTER) {
        return Err(NOT_UTF8);
    } else if path.contains(is_invisible) {
        return Err(INVISIBLE);
    }
    let (mut normal, path_len) = normal_target(format!("/{path}").as_bytes());
    let written = path.split('?').next().unwrap_or_default();
    let marks = normal[..path_len].iter().filter(|&&it| it == b'?').count();
    // Such an escape becomes `?`, so the entry would allow or block unrelated paths.
    if written.contains("%u") && marks > written.matches("%3f").count() {
        return Err(UNCLEAR_ESCAPE);
    }
    while normal.pop_if(|it| *it == b'/').is_some() {}
    // Only so much of a request's path is kept.
    normal.truncate(Visit::default().path.capacity());
    fold_case(&mut normal);
    Ok(normal)
}

/// Whether a word is only what people put between two addresses.
fn is_joint(word: &str) -> bool {
    word == "to" || word.trim_matches(JOINTS).is_empty()
}

/// Whether the words after an address start with a range's end, a mask or another address.
fn continues_address<'a>(words: impl Iterator<Item = &'a str>) -> bool {
    let next = words.filter(|it| !is_joint(it)).map(|it| it.trim_matches(JOINTS)).next();
    next.is_some_and(|word| match word.split_once('/').unwrap_or((word, "")) {
        ("", length) => length.parse::<u8>().is_ok(),
        (address, _) => address.parse::<IpAddr>().is_ok(),
    })
}

fn host(text: &str) -> Understood<&str> {
    match text.strip_suffix('.').unwrap_or(text) {
        name if is_domain(name) => Ok(name),
        name if !name.is_ascii() && name.contains('.') => Err(INTERNATIONAL),
        _ => Err(NO_ENTRY),
    }
}

/// If its escapes are not UTF-8: how a browser would send them, were they Latin-1.
fn as_latin_1(target: &str) -> Option<String> {
    let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
    let bytes = percent_decode_str(path);
    bytes.clone().decode_utf8().is_err().then(|| {
        let text = String::from_iter(bytes.map(char::from));
        format!("{}{query}", utf8_percent_encode(&text, NON_ALPHANUMERIC))
    })
}
