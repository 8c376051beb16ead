//! The steps that a rule takes over a buffer. Each may read a cursor and move it.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Bounds, Needle};
use crate::ffi::pcre::Regex;

#[derive(Clone, Debug)]
pub(crate) enum Op {
    Content(Content),
    Regex {
        regex: Arc<Regex>,
        relative: bool,
        negated: bool,
    },
    /// At least `count + extra` bytes follow the cursor, or the start.
    DataAt {
        count: Operand,
        extra: u8,
        relative: bool,
        negated: bool,
    },
    /// The length of the buffer, or of what follows the cursor.
    Size {
        bounds: Bounds,
        relative: bool,
    },
    /// The buffer is a decimal number within one of the bounds.
    Number(Box<[Bounds]>),
    /// The buffer is a Unix time that has passed, or one that has not.
    IsPast(bool),
    Bytes(Box<ByteOp>),
    /// The remaining steps run over what this decodes. `bytes` 0 means all.
    Base64 {
        bytes: u32,
        offset: u32,
        relative: bool,
    },
    Dataset {
        set: Arc<Dataset>,
        test: SetTest,
    },
    /// Enters or skips the BER element with this tag.
    Ber {
        tag: u8,
        enter: bool,
        optional: bool,
    },
    Asn1(Box<Asn1>),
    /// The buffer is an address other than the sender's.
    ForeignAddress,
}

impl Op {
    /// The outcome depends on where earlier steps matched, or on what they stored.
    pub(crate) fn is_dependent(&self) -> bool {
        match self {
            Self::Content(content) => content.relative || content.has_variable(),
            Self::Regex { relative, .. }
            | Self::Size { relative, .. }
            | Self::Base64 { relative, .. } => *relative,
            Self::DataAt { count, relative, .. } => *relative || count.fixed().is_none(),
            Self::Bytes(_) | Self::Ber { .. } | Self::Asn1(_) => true,
            Self::Number(_) | Self::IsPast(_) | Self::Dataset { .. } | Self::ForeignAddress => {
                false
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    Fixed(i32),
    Variable(u8),
}

impl Operand {
    pub(crate) fn fixed(self) -> Option<i32> {
        match self {
            Self::Fixed(value) => Some(value),
            Self::Variable(_) => None,
        }
    }
}

/// The needle must lie in the `span` bytes that begin `skip` after the cursor, or the start.
#[derive(Clone, Debug)]
pub(crate) struct Content {
    pub(crate) needle: Needle,
    pub(crate) skip: Operand,
    pub(crate) span: Option<Operand>,
    pub(crate) relative: bool,
    pub(crate) negated: bool,
    pub(crate) at_end: bool,
    /// The rule's author marked it `fast_pattern`.
    pub(crate) preferred: bool,
    /// Once its search fails, other matches of earlier steps cannot help.
    pub(crate) decisive: bool,
}

impl Content {
    pub(crate) fn new(needle: Needle, negated: bool) -> Self {
        Self {
            needle,
            skip: Operand::Fixed(0),
            span: None,
            relative: false,
            negated,
            at_end: false,
            preferred: false,
            decisive: false,
        }
    }

    pub(crate) fn has_variable(&self) -> bool {
        self.skip.fixed().is_none() || self.span.is_some_and(|span| span.fixed().is_none())
    }
}

/// Reads a number from the buffer and does something with it.
#[derive(Clone, Debug)]
pub(crate) struct ByteOp {
    pub(crate) len: Operand,
    pub(crate) offset: Operand,
    pub(crate) relative: bool,
    pub(crate) encoding: Encoding,
    /// Applied, and the result shifted down to its lowest bit.
    pub(crate) mask: Option<u64>,
    pub(crate) multiplier: u64,
    /// Round up to a multiple of this.
    pub(crate) align: u64,
    pub(crate) then: ByteUse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Big,
    Little,
    /// The byte order of the DCERPC call.
    Dce,
    /// Digits in this radix; 0 means as C spells integers.
    Text(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value {
    Fixed(u64),
    Variable(u8),
}

#[derive(Clone, Debug)]
pub(crate) enum ByteUse {
    Test { test: Comparison, negated: bool, value: Value },
    Jump { from: JumpOrigin, post_offset: Operand },
    Extract { variable: u8 },
    Math { op: Arithmetic, value: Value, variable: u8, moves_cursor: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Comparison {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Xor,
}

impl Comparison {
    pub(crate) fn holds(self, left: u64, right: u64) -> bool {
        match self {
            Self::Equal => left == right,
            Self::Less => left < right,
            Self::LessOrEqual => left <= right,
            Self::Greater => left > right,
            Self::GreaterOrEqual => left >= right,
            Self::And => left & right != 0,
            Self::Xor => left ^ right != 0,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum JumpOrigin {
    Number,
    Start,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Asn1 {
    pub(crate) offset: i32,
    pub(crate) relative: bool,
    pub(crate) bitstring_overflow: bool,
    pub(crate) double_overflow: bool,
    pub(crate) oversize_length: Option<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct Dataset {
    /// A digest of its name, so that it is the same in every rule set.
    pub(crate) id: u64,
    /// Of the listed values, in the order of their file.
    pub(crate) digest: u64,
    pub(crate) listed: HashSet<Box<[u8]>>,
    /// The one of the inspector's lists that has its values instead.
    pub(crate) list: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SetTest {
    Member,
    NotMember,
    /// Matches a value that is new, and remembers it.
    Add,
}

#[derive(Clone, Debug)]
pub(crate) enum Transform {
    DotPrefix,
    Lowercase,
    Uppercase,
    StripWhitespace,
    CompressWhitespace,
    UrlDecode,
    HeaderLowercase,
    StripPseudoHeaders,
    Md5,
    Sha1,
    Sha256,
    Xor(Box<[u8]>),
    FromBase64 {
        bytes: u32,
        offset: u32,
    },
    /// The first group that the expression captures.
    Capture(Arc<Regex>),
    /// The value of the header with this name.
    HeaderValue(Box<[u8]>),
    /// The value of the query parameter with this name.
    Parameter {
        name: Box<[u8]>,
        nocase: bool,
    },
    UriPath,
    UriQuery,
    SnortDecode,
    SnortUri,
    SnortHeaders,
}

impl Transform {
    /// A byte of output depends on only a few bytes of input near it, so a piece of a stream
    /// can be transformed by itself.
    pub(crate) fn is_local(&self) -> bool {
        matches!(self, Self::Lowercase | Self::Uppercase | Self::UrlDecode | Self::SnortDecode)
    }
}

impl PartialEq for Transform {
    fn eq(&self, other: &Self) -> bool {
        use Transform::*;
        match (self, other) {
            (Xor(a), Xor(b)) | (HeaderValue(a), HeaderValue(b)) => a == b,
            (Capture(a), Capture(b)) => Arc::ptr_eq(a, b),
            (FromBase64 { bytes: a, offset: b }, FromBase64 { bytes: c, offset: d }) => {
                (a, b) == (c, d)
            }
            (Parameter { name: a, nocase: b }, Parameter { name: c, nocase: d }) => {
                (a, b) == (c, d)
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}
