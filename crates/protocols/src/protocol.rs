#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Tcp,
    Udp,
}

macro_rules! protocols {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Protocol {
            $($variant,)*
        }

        impl Protocol {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            /// The name in rules and in an event's `app_proto`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

protocols! {
    Http "http",
    Http2 "http2",
    Dns "dns",
    Tls "tls",
    Quic "quic",
    Ssh "ssh",
    Smtp "smtp",
    Ftp "ftp",
    FtpData "ftp-data",
    Smb "smb",
    Dcerpc "dcerpc",
    Sip "sip",
    Imap "imap",
    Pop3 "pop3",
}
