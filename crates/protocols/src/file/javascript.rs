//! Normalises JavaScript a byte at a time: drops comments and needless white space, resolves
//! escapes, replaces calls that only decode literals by their result, and joins added strings.

use arrayvec::ArrayVec;

use crate::gather::number;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Code,
    /// After the name of a decoding function, and perhaps its parenthesis.
    Call {
        decoder: Decoder,
        open: bool,
    },
    /// Among the arguments of `fromCharCode`.
    Codes,
    String(u8),
    Slash,
    LineComment,
    BlockComment {
        star: bool,
    },
    Regex {
        escaped: bool,
        class: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Decoder {
    Percent,
    CharCodes,
}

enum Escape {
    Unfinished,
    /// The bytes before the last stand for themselves.
    Invalid,
    Byte(u8),
    Char(u32),
    /// An octal escape that ended before the last byte.
    Ended(u32),
}

#[derive(Default)]
pub(super) struct Normaliser {
    state: State,
    /// An unfinished name, dots included, or character code.
    word: ArrayVec<u8, 32>,
    escape: ArrayVec<u8, 12>,
    /// The quote that will close the output's last string, unless another is added to it.
    quote: Option<u8>,
    plus: bool,
    /// Within the parentheses of a call that decodes percent signs.
    in_call: bool,
    spaced: bool,
    last: u8,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte >= 0x80 || byte == b'_' || byte == b'$'
}

impl Normaliser {
    pub(super) fn write(&mut self, source: &[u8], out: &mut Vec<u8>) {
        source.iter().for_each(|&byte| self.push(byte, out));
    }

    /// Ends a script.
    pub(super) fn finish(&mut self, out: &mut Vec<u8>) {
        match self.state {
            State::String(_) => out.extend_from_slice(&self.escape),
            State::Regex { .. } => {}
            _ => self.push(b' ', out),
        }
        self.flush_word(out);
        self.close_string(out);
        *self = Self { spaced: true, last: self.last, ..Self::default() };
    }

    fn push(&mut self, byte: u8, out: &mut Vec<u8>) {
        if !self.escape.is_empty() {
            return self.continue_escape(byte, out);
        }
        match (self.state, byte) {
            (State::Code | State::String(_), b'\\') => self.escape.push(byte),
            (State::Code, _) => self.code(byte, out),
            (State::String(_), b'%') if self.in_call => self.escape.push(byte),
            (State::String(quote), _) if byte == quote => self.state = State::Code,
            (State::String(b'"' | b'\''), b'\n') => self.state = State::Code,
            (State::String(_), _) => out.push(byte),
            (State::Call { .. } | State::Codes, _) if byte.is_ascii_whitespace() => {}
            (State::Call { decoder, open }, _) => self.call(decoder, open, byte, out),
            (State::Codes, _) => self.codes(byte, out),
            (State::Slash, b'/') => self.state = State::LineComment,
            (State::Slash, b'*') => self.state = State::BlockComment { star: false },
            (State::Slash, _) => {
                let divides =
                    self.quote.is_some() || is_word(self.last) || b")]".contains(&self.last);
                self.put(b'/', out);
                let regex = State::Regex { escaped: false, class: false };
                self.state = if divides { State::Code } else { regex };
                self.push(byte, out);
            }
            (State::LineComment | State::Regex { .. }, b'\n' | b'\r')
            | (State::BlockComment { star: true }, b'/') => {
                (self.state, self.spaced) = (State::Code, true);
            }
            (State::LineComment, _) => {}
            (State::BlockComment { .. }, _) => {
                self.state = State::BlockComment { star: byte == b'*' }
            }
            (State::Regex { escaped, class }, _) => {
                out.push(byte);
                self.state = match byte {
                    _ if escaped => State::Regex { escaped: false, class },
                    b'/' if !class => State::Code,
                    b'[' | b']' => State::Regex { escaped, class: byte == b'[' },
                    _ => State::Regex { escaped: byte == b'\\', class },
                };
            }
        }
    }

    fn code(&mut self, byte: u8, out: &mut Vec<u8>) {
        if is_word(byte) || byte == b'.' {
            if self.word.is_full() {
                self.flush_word(out);
            }
            return self.word.push(byte);
        }
        let decoder = match self.word.strip_prefix(b"window.").unwrap_or(&self.word) {
            b"unescape" | b"decodeURI" | b"decodeURIComponent" => Some(Decoder::Percent),
            b"String.fromCharCode" | b"String.fromCodePoint" => Some(Decoder::CharCodes),
            _ => None,
        };
        if let Some(decoder) = decoder {
            self.state = State::Call { decoder, open: false };
            return self.push(byte, out);
        }
        self.flush_word(out);
        match byte {
            b' ' | b'\t'..=b'\r' => self.spaced = true,
            b'"' | b'\'' | b'`' => {
                self.open_string(byte, out);
                self.state = State::String(byte);
            }
            b'/' => self.state = State::Slash,
            b'+' if self.quote.is_some() && !self.plus => self.plus = true,
            b')' if self.in_call => self.in_call = false,
            _ => self.put(byte, out),
        }
    }

    fn call(&mut self, decoder: Decoder, open: bool, byte: u8, out: &mut Vec<u8>) {
        self.state = State::Code;
        match (decoder, open, byte) {
            (_, false, b'(') => return self.state = State::Call { decoder, open: true },
            (Decoder::Percent, true, b'"' | b'\'' | b'`') => {
                self.word.clear();
                self.push(byte, out);
                return self.in_call = true;
            }
            (Decoder::CharCodes, true, b'0'..=b'9') => {
                self.word.clear();
                self.open_string(b'\'', out);
                self.state = State::Codes;
            }
            (_, true, _) => {
                self.flush_word(out);
                self.put(b'(', out);
            }
            (_, false, _) => {
                self.flush_word(out);
                self.spaced = true;
            }
        }
        self.push(byte, out);
    }

    fn codes(&mut self, byte: u8, out: &mut Vec<u8>) {
        if byte.is_ascii_alphanumeric() && self.word.try_push(byte).is_ok() {
            return;
        }
        let code = match &self.word[..] {
            [b'0', b'x' | b'X', digits @ ..] => number(digits, 16),
            digits => number(digits, 10),
        };
        match (code, byte) {
            (Some(code), b',' | b')') => {
                push_char(code as u32, out);
                self.word.clear();
                self.state = if byte == b',' { State::Codes } else { State::Code };
            }
            _ => {
                self.state = State::Code;
                self.push(byte, out);
            }
        }
    }

    fn continue_escape(&mut self, byte: u8, out: &mut Vec<u8>) {
        self.escape.push(byte);
        let (escape, in_string) = (read_escape(&self.escape), self.state != State::Code);
        if matches!(escape, Escape::Unfinished) && !self.escape.is_full() {
            return;
        }
        let text = self.escape.take();
        match escape {
            Escape::Byte(value) => out.push(value),
            Escape::Char(code) if in_string => push_char(code, out),
            Escape::Char(code) => self.code(code.min(0xff) as u8, out),
            // An escaped quote or backslash must not be read as one.
            _ if in_string && text.len() == 2 && text[0] == b'\\' => out.extend_from_slice(&text),
            Escape::Ended(code) if in_string => {
                push_char(code, out);
                self.push(byte, out);
            }
            _ => {
                for &plain in &text[..text.len() - 1] {
                    if in_string { out.push(plain) } else { self.code(plain, out) }
                }
                self.push(byte, out);
            }
        }
    }

    fn open_string(&mut self, quote: u8, out: &mut Vec<u8>) {
        if !std::mem::take(&mut self.plus) {
            self.put(quote, out);
            self.quote = Some(quote);
        }
    }

    fn close_string(&mut self, out: &mut Vec<u8>) {
        if let Some(quote) = self.quote.take() {
            out.push(quote);
            out.extend(self.plus.then_some(b'+'));
            (self.plus, self.in_call) = (false, false);
        }
    }

    fn flush_word(&mut self, out: &mut Vec<u8>) {
        self.word.take().into_iter().for_each(|byte| self.put(byte, out));
    }

    fn put(&mut self, byte: u8, out: &mut Vec<u8>) {
        self.close_string(out);
        let would_merge = match byte {
            b'+' | b'-' => self.last == byte,
            _ => is_word(byte) && is_word(self.last),
        };
        if std::mem::take(&mut self.spaced) && would_merge {
            out.push(b' ');
        }
        out.push(byte);
        self.last = byte;
    }
}

fn read_escape(text: &[u8]) -> Escape {
    let hex = |digits: &[u8], len: usize, done: fn(u32) -> Escape| match number(digits, 16) {
        Some(value) if digits.len() == len => done(value as u32),
        None if !digits.is_empty() => Escape::Invalid,
        _ => Escape::Unfinished,
    };
    match text {
        [b'\\', b'u', b'{', digits @ .., b'}'] if !digits.is_empty() => {
            hex(digits, digits.len(), Escape::Char)
        }
        [b'\\', b'u', b'{', digits @ ..] => hex(digits, 0, Escape::Char),
        [_, b'u', digits @ ..] => hex(digits, 4, Escape::Char),
        [b'\\', b'x', digits @ ..] => hex(digits, 2, Escape::Char),
        [b'%', digits @ ..] => hex(digits, 2, |value| Escape::Byte(value as u8)),
        [_, digits @ ..] => match (number(digits, 8), number(&digits[..digits.len() - 1], 8)) {
            (Some(value @ ..256), _) if digits.len() == 3 => Escape::Char(value as u32),
            (Some(..256), _) => Escape::Unfinished,
            (_, Some(value)) => Escape::Ended(value as u32),
            _ => Escape::Invalid,
        },
        [] => Escape::Invalid,
    }
}

fn push_char(code: u32, out: &mut Vec<u8>) {
    let decoded = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
    out.extend_from_slice(decoded.encode_utf8(&mut [0; 4]).as_bytes());
}
