//! Everything that a parser can tell about a transaction. Values are bytes; numbers are decimal
//! text. A field that has the name of a Suricata buffer holds exactly what that buffer holds.

use ngfwd_wire::Direction;

use crate::Protocol::{self, *};

/// How often a field is given, in one direction of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Once,
    /// Any number of values, each matched on its own.
    Many,
    /// Once for each file.
    PerFile,
    /// In pieces, through [`Sink::stream`](crate::Sink::stream).
    Stream,
    /// In pieces, starting anew with each file.
    FileStream,
}

const SERVER: Option<Direction> = Some(Direction::ToServer);
const CLIENT: Option<Direction> = Some(Direction::ToClient);
const EITHER: Option<Direction> = None;

const HTTP: &[Protocol] = &[Http, Http2];
const HELLO: &[Protocol] = &[Tls, Quic];
const RPC: &[Protocol] = &[Dcerpc, Smb];
const FILES: &[Protocol] = &[Http, Http2, Smtp, FtpData, Smb];

macro_rules! fields {
    ($($(#[$doc:meta])* $variant:ident $name:literal $shape:ident $way:ident $protocols:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Field {
            $($(#[$doc])* $variant,)*
        }

        impl Field {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            /// The field's sticky-buffer keyword.
            pub const fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            pub const fn shape(self) -> Shape {
                [$(Shape::$shape),*][self as usize]
            }

            /// The only way that the field travels, if there is just one.
            pub const fn direction(self) -> Option<Direction> {
                [$($way),*][self as usize]
            }

            pub const fn protocols(self) -> &'static [Protocol] {
                match self {
                    $(Self::$variant => $protocols,)*
                }
            }
        }
    };
}

fields! {
    HttpMethod "http.method" Once SERVER HTTP,
    HttpUri "http.uri" Once SERVER HTTP,
    HttpUriRaw "http.uri.raw" Once SERVER HTTP,
    HttpProtocol "http.protocol" Once EITHER HTTP,
    HttpRequestLine "http.request_line" Once SERVER HTTP,
    HttpResponseLine "http.response_line" Once CLIENT HTTP,
    HttpStatCode "http.stat_code" Once CLIENT HTTP,
    HttpStatMsg "http.stat_msg" Once CLIENT HTTP,
    /// Given again for trailers.
    HttpHeader "http.header" Many EITHER HTTP,
    HttpHeaderRaw "http.header.raw" Many EITHER HTTP,
    HttpHeaderNames "http.header_names" Once EITHER HTTP,
    HttpStart "http.start" Once EITHER HTTP,
    HttpRequestHeader "http.request_header" Many SERVER HTTP,
    HttpResponseHeader "http.response_header" Many CLIENT HTTP,
    HttpHost "http.host" Once SERVER HTTP,
    HttpHostRaw "http.host.raw" Once SERVER HTTP,
    HttpUserAgent "http.user_agent" Once SERVER HTTP,
    HttpCookie "http.cookie" Once EITHER HTTP,
    HttpAccept "http.accept" Once SERVER HTTP,
    HttpAcceptEnc "http.accept_enc" Once SERVER HTTP,
    HttpAcceptLang "http.accept_lang" Once SERVER HTTP,
    HttpConnection "http.connection" Once EITHER HTTP,
    HttpContentLen "http.content_len" Once EITHER HTTP,
    HttpContentType "http.content_type" Once EITHER HTTP,
    HttpReferer "http.referer" Once SERVER HTTP,
    HttpServer "http.server" Once CLIENT HTTP,
    HttpLocation "http.location" Once CLIENT HTTP,
    /// A response's body is its [`Field::FileData`].
    HttpRequestBody "http.request_body" Stream SERVER HTTP,

    Http2HeaderName "http2.header_name" Many EITHER &[Http2],
    Http2FrameType "http2.frametype" Many EITHER &[Http2],
    Http2ErrorCode "http2.errorcode" Many EITHER &[Http2],
    /// The weight, as on the wire.
    Http2Priority "http2.priority" Many EITHER &[Http2],
    Http2Window "http2.window" Many EITHER &[Http2],
    /// The identifier and the value, as one 48-bit number.
    Http2Setting "http2.settings" Many EITHER &[Http2],

    FileData "file.data" FileStream EITHER FILES,
    /// The scripts in a file, normalised.
    JsData "js_data" FileStream EITHER FILES,
    FileName "file.name" PerFile EITHER FILES,
    /// What libmagic would call the file.
    FileMagic "file.magic" PerFile EITHER FILES,
    /// Ends in `+` unless the file was seen whole.
    FileSize "file.size" PerFile EITHER FILES,
    /// Lower-case hex. Digests are given only for a file that was seen whole.
    FileSha256 "file.sha256" PerFile EITHER FILES,
    FileSha1 "file.sha1" PerFile EITHER FILES,
    FileMd5 "file.md5" PerFile EITHER FILES,
    ZipMemberName "zip.member.name" Many EITHER FILES,
    /// The contents of all the members of a file, one after another.
    ZipMemberData "zip.member.data" FileStream EITHER FILES,
    ZipMemberSha256 "zip.member.sha256" Many EITHER FILES,

    DnsQuery "dns.query" Many SERVER &[Dns],
    DnsOpcode "dns.opcode" Once EITHER &[Dns],
    DnsId "dns.id" Once EITHER &[Dns],
    /// The header's second word, opcode and response code included.
    DnsFlags "dns.flags" Once EITHER &[Dns],
    DnsRcode "dns.rcode" Once EITHER &[Dns],
    DnsQuestionName "dns.queries.rrname" Many EITHER &[Dns],
    DnsQuestionType "dns.rrtype" Many EITHER &[Dns],
    /// The four fields of a section are in step: each has one value for each record.
    DnsAnswerName "dns.answers.rrname" Many EITHER &[Dns],
    DnsAnswerType "dns.answers.rrtype" Many EITHER &[Dns],
    DnsAnswerTtl "dns.answers.ttl" Many EITHER &[Dns],
    /// An address, a name (for MX too), the joined strings of TXT, the bytes of NULL, or the
    /// parts of SOA and SRV with spaces between them. Other types are in hex.
    DnsAnswerData "dns.answers.rdata" Many EITHER &[Dns],
    DnsAuthorityName "dns.authorities.rrname" Many EITHER &[Dns],
    DnsAuthorityType "dns.authorities.rrtype" Many EITHER &[Dns],
    DnsAuthorityTtl "dns.authorities.ttl" Many EITHER &[Dns],
    DnsAuthorityData "dns.authorities.rdata" Many EITHER &[Dns],
    DnsAdditionalName "dns.additionals.rrname" Many EITHER &[Dns],
    DnsAdditionalType "dns.additionals.rrtype" Many EITHER &[Dns],
    DnsAdditionalTtl "dns.additionals.ttl" Many EITHER &[Dns],
    DnsAdditionalData "dns.additionals.rdata" Many EITHER &[Dns],

    TlsSni "tls.sni" Once SERVER &[Tls],
    /// `sslv2`, `sslv3`, `1.0`, `1.1`, `1.2` or `1.3`.
    TlsVersion "tls.version" Once EITHER &[Tls],
    /// `client_hello`, `server_hello`, `client_keyx` or `server_keyx`, as each is seen.
    TlsState "tls.state" Many EITHER &[Tls],
    TlsRandom "tls.random" Once EITHER &[Tls],
    TlsRandomTime "tls.random_time" Once EITHER &[Tls],
    TlsRandomBytes "tls.random_bytes" Once EITHER &[Tls],
    TlsCerts "tls.certs" Many EITHER &[Tls],
    TlsCertSubject "tls.cert_subject" Once EITHER &[Tls],
    TlsCertIssuer "tls.cert_issuer" Once EITHER &[Tls],
    TlsCertSerial "tls.cert_serial" Once EITHER &[Tls],
    TlsCertFingerprint "tls.cert_fingerprint" Once EITHER &[Tls],
    TlsCertChainLen "tls.cert_chain_len" Once EITHER &[Tls],
    /// In Unix seconds, which may be negative.
    TlsCertNotBefore "tls.cert_notbefore" Once EITHER &[Tls],
    TlsCertNotAfter "tls.cert_notafter" Once EITHER &[Tls],
    TlsSubjectAltName "tls.subjectaltname" Many EITHER &[Tls],
    TlsAlpn "tls.alpn" Many EITHER HELLO,
    Ja3Hash "ja3.hash" Once SERVER HELLO,
    Ja3String "ja3.string" Once SERVER HELLO,
    Ja3sHash "ja3s.hash" Once CLIENT HELLO,
    Ja3sString "ja3s.string" Once CLIENT HELLO,
    Ja4Hash "ja4.hash" Once SERVER HELLO,

    QuicSni "quic.sni" Once SERVER &[Quic],
    /// Only Google's early versions send it in the clear.
    QuicUserAgent "quic.ua" Once SERVER &[Quic],
    /// The four bytes on the wire.
    QuicVersion "quic.version" Once EITHER &[Quic],

    SshProto "ssh.proto" Once EITHER &[Ssh],
    SshSoftware "ssh.software" Once EITHER &[Ssh],
    SshHassh "ssh.hassh" Once SERVER &[Ssh],
    SshHasshString "ssh.hassh.string" Once SERVER &[Ssh],
    SshHasshServer "ssh.hassh.server" Once CLIENT &[Ssh],
    SshHasshServerString "ssh.hassh.server.string" Once CLIENT &[Ssh],

    SmtpHelo "smtp.helo" Once SERVER &[Smtp],
    SmtpMailFrom "smtp.mail_from" Once SERVER &[Smtp],
    SmtpRcptTo "smtp.rcpt_to" Many SERVER &[Smtp],

    FtpCommand "ftp.command" Once SERVER &[Ftp],
    FtpCommandData "ftp.command_data" Once SERVER &[Ftp],
    /// The dotted address that a `PORT` or `EPRT` command names.
    FtpActiveAddress "ftp.active_address" Once SERVER &[Ftp],
    /// `retr` or `stor`.
    FtpDataCommand "ftp.data_command" Once EITHER &[FtpData],

    SmbShare "smb.share" Once SERVER &[Smb],
    SmbNamedPipe "smb.named_pipe" Once SERVER &[Smb],
    /// `1` or `2`, which stands for 3 as well.
    SmbVersion "smb.version" Once EITHER &[Smb],
    /// The interface that a call is bound to: its lower-case UUID, a space and its major version.
    DceInterface "dcerpc.interface" Many EITHER RPC,
    DceOpnum "dcerpc.opnum" Once EITHER RPC,
    /// `little` or `big`: the byte order of the stub data.
    DceByteOrder "dcerpc.byte_order" Once EITHER RPC,
    DceStubData "dcerpc.stub_data" Stream EITHER RPC,

    SipMethod "sip.method" Once SERVER &[Sip],
    SipUri "sip.uri" Once SERVER &[Sip],
    SipProtocol "sip.protocol" Once EITHER &[Sip],
    SipRequestLine "sip.request_line" Once SERVER &[Sip],
    SipResponseLine "sip.response_line" Once CLIENT &[Sip],
    SipStatCode "sip.stat_code" Once CLIENT &[Sip],
    SipStatMsg "sip.stat_msg" Once CLIENT &[Sip],
    SipHeader "sip.header" Once EITHER &[Sip],
    SipBody "sip.body" Once EITHER &[Sip],
    SipFrom "sip.from" Many EITHER &[Sip],
    SipTo "sip.to" Many EITHER &[Sip],
    SipVia "sip.via" Many EITHER &[Sip],
    SipUserAgent "sip.user_agent" Many EITHER &[Sip],
    SipContentType "sip.content_type" Many EITHER &[Sip],
    SipContentLength "sip.content_length" Many EITHER &[Sip],

    /// Something irregular, by one of the names in [`ANOMALIES`](crate::ANOMALIES).
    Anomaly "anomaly" Many EITHER &Protocol::ALL,
}

impl Field {
    pub const fn is_stream(self) -> bool {
        matches!(self.shape(), Shape::Stream | Shape::FileStream)
    }
}
