//! The text after `DATA`, in which a line's first dot is an escape and a lone dot is the end.

use memchr::memchr_iter;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Dots {
    #[default]
    LineStart,
    InLine,
    Dot,
    DotReturn,
}

impl Dots {
    /// Passes on the message's own bytes. True at its end, with what follows left in `data`.
    pub(super) fn unstuff(&mut self, data: &mut &[u8], mut write: impl FnMut(&[u8])) -> bool {
        while let [first, rest @ ..] = *data {
            match (*self, first) {
                (Self::LineStart, b'.') => (*self, *data) = (Self::Dot, rest),
                (Self::Dot, b'\r') => (*self, *data) = (Self::DotReturn, rest),
                (Self::Dot | Self::DotReturn, b'\n') => {
                    *data = rest;
                    return true;
                }
                _ => {
                    if *self == Self::DotReturn {
                        write(b"\r");
                    }
                    let dotted = |at: &usize| matches!(data.get(at + 1), None | Some(b'.'));
                    let end = memchr_iter(b'\n', data).find(dotted);
                    let (text, rest) = data.split_at(end.map_or(data.len(), |at| at + 1));
                    write(text);
                    *self = if end.is_some() { Self::LineStart } else { Self::InLine };
                    *data = rest;
                }
            }
        }
        false
    }
}
