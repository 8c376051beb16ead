use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use sha2::Digest;

use super::{Matcher, snort};
use crate::ffi::pcre::{Found, Regex};
use crate::pause::Pause;
use crate::rule::Transform;

const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Appends the transformed `input` to `output`. `None` when the part asked for is not there.
pub(super) fn apply(
    transform: &Transform,
    input: &[u8],
    output: &mut Vec<u8>,
    matcher: &mut Matcher,
) -> Option<()> {
    let bytes = input.iter().copied();
    let lines = || input.split_inclusive(|&byte| byte == b'\n');
    match transform {
        Transform::DotPrefix => output.extend(b".".iter().copied().chain(bytes)),
        Transform::Lowercase => output.extend(bytes.map(|byte| byte.to_ascii_lowercase())),
        Transform::Uppercase => output.extend(bytes.map(|byte| byte.to_ascii_uppercase())),
        Transform::StripWhitespace => output.extend(bytes.filter(|&byte| !is_space(byte))),
        Transform::CompressWhitespace => {
            output.extend_from_slice(input);
            output.dedup_by(|next, kept| is_space(*next) && is_space(*kept));
        }
        Transform::UrlDecode => url_decode(input, output),
        Transform::HeaderLowercase => {
            for line in lines() {
                let (name, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
                output.extend(name.iter().map(u8::to_ascii_lowercase).chain(value.iter().copied()));
            }
        }
        Transform::StripPseudoHeaders => {
            output.extend(lines().filter(|line| !line.starts_with(b":")).flatten())
        }
        Transform::Md5 => output.extend(md5::Md5::digest(input)),
        Transform::Sha1 => output.extend(sha1::Sha1::digest(input)),
        Transform::Sha256 => output.extend(sha2::Sha256::digest(input)),
        Transform::Xor(key) => {
            output.extend(bytes.zip(key.iter().cycle()).map(|(byte, key)| byte ^ key))
        }
        Transform::FromBase64 { bytes, offset } => {
            decode_base64(input, *offset, *bytes, output);
        }
        Transform::Capture(regex) => {
            let found =
                regex.find(input, 0, &mut matcher.regex, &mut matcher.work, Pause::default());
            let group =
                Regex::first_group(&matcher.regex).filter(|_| matches!(found, Found::At(_)));
            // As in Suricata, a buffer that the expression does not match is left as it is.
            output.extend_from_slice(group.and_then(|group| input.get(group)).unwrap_or(input));
        }
        Transform::HeaderValue(name) => {
            let mut values =
                lines().filter_map(|line| value_of(line, b':', name, true)).map(<[u8]>::trim_ascii);
            output.extend_from_slice(values.next()?);
            values.for_each(|value| output.extend(b",".iter().chain(value)));
        }
        Transform::Parameter { name, nocase } => {
            let mut pairs = input.split(|byte| b"?&".contains(byte));
            url_decode(pairs.find_map(|pair| value_of(pair, b'=', name, *nocase))?, output);
        }
        Transform::SnortDecode => snort::decode(input, output),
        Transform::SnortUri => snort::uri(input, output),
        Transform::SnortHeaders => snort::headers(input, output),
        Transform::UriPath => output.extend(bytes.take_while(|&byte| byte != b'?')),
        Transform::UriQuery => output.extend_from_slice(&input[memchr::memchr(b'?', input)? + 1..]),
    }
    Some(())
}

/// Decodes at most `limit` characters (all, if 0) from `offset`, up to the first that is not
/// base64. True when it stopped for lack of input.
pub(super) fn decode_base64(input: &[u8], offset: u32, limit: u32, output: &mut Vec<u8>) -> bool {
    let rest = input.get(offset as usize..).unwrap_or_default();
    let limit = if limit == 0 { usize::MAX } else { limit as usize };
    let is_digit = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let len = rest.iter().take(limit).take_while(is_digit).count();
    // One character alone holds no whole byte. Without it, decoding cannot fail.
    let usable = len - usize::from(len % 4 == 1);
    LENIENT_BASE64.decode_vec(&rest[..usable], output).is_ok() && len == rest.len() && len < limit
}

pub(crate) fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

fn url_decode(input: &[u8], output: &mut Vec<u8>) {
    for (index, part) in input.split(|&byte| byte == b'+').enumerate() {
        output.extend((index != 0).then_some(b' '));
        output.extend(percent_encoding::percent_decode(part));
    }
}

/// What follows `name` and `separator` in `pair`.
fn value_of<'a>(pair: &'a [u8], separator: u8, name: &[u8], nocase: bool) -> Option<&'a [u8]> {
    let (key, rest) = pair.split_at_checked(name.len())?;
    rest.strip_prefix(&[separator])
        .filter(|_| key == name || nocase && key.eq_ignore_ascii_case(name))
}
