//! Notifications (RFC 7296, 3.10).

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Notice(pub(crate) u16);

macro_rules! notices {
    ($($name:ident = $number:literal,)*) => {
        impl Notice {
            $(pub(crate) const $name: Self = Self($number);)*
        }

        impl fmt::Display for Notice {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$name => formatter.write_str(stringify!($name)),)*
                    Self(number) => write!(formatter, "notification {number}"),
                }
            }
        }
    };
}

notices! {
    UNSUPPORTED_CRITICAL_PAYLOAD = 1,
    INVALID_SYNTAX = 7,
    NO_PROPOSAL_CHOSEN = 14,
    INVALID_KE_PAYLOAD = 17,
    AUTHENTICATION_FAILED = 24,
    SINGLE_PAIR_REQUIRED = 34,
    NO_ADDITIONAL_SAS = 35,
    INTERNAL_ADDRESS_FAILURE = 36,
    FAILED_CP_REQUIRED = 37,
    TS_UNACCEPTABLE = 38,
    TEMPORARY_FAILURE = 43,
    CHILD_SA_NOT_FOUND = 44,
    INITIAL_CONTACT = 16384,
    NAT_DETECTION_SOURCE_IP = 16388,
    NAT_DETECTION_DESTINATION_IP = 16389,
    COOKIE = 16390,
    USE_TRANSPORT_MODE = 16391,
    REKEY_SA = 16393,
    IKEV2_FRAGMENTATION_SUPPORTED = 16430,
    SIGNATURE_HASH_ALGORITHMS = 16431,
    // From the range for private use.
    FLOW_TAGS = 52839,
}

impl Notice {
    pub(crate) fn is_error(self) -> bool {
        self.0 < 16384
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Notify<'a> {
    pub(crate) notice: Notice,
    pub(crate) spi: &'a [u8],
    pub(crate) data: &'a [u8],
}
