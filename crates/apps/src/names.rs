//! Host names.

/// `name`, and then each domain that it is in.
pub fn domains_of(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(name), |rest| {
        Some(&rest[rest.iter().position(|&it| it == b'.')? + 1..])
    })
}

/// Whether it is spelled as names are in DNS messages and handshakes.
pub fn is_domain(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    let is_label = |label: &str| (1..64).contains(&label.len()) && label.bytes().all(is_allowed);
    text.len() <= 253 && text.split('.').all(is_label)
}
