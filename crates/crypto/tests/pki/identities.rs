use std::collections::HashSet;

use ngfwd_crypto::Identity;

use crate::fixtures::{id, refused};

/// `CN=` and a string of this type.
fn common_name(tag: u8, value: &[u8]) -> Identity {
    let len = value.len() as u8;
    let front = [0x30, len + 11, 0x31, len + 9, 0x30, len + 7, 6, 3, 0x55, 4, 3, tag, len];
    Identity::from_payload(9, &[&front, value].concat()).unwrap()
}

#[test]
fn text_gets_the_type_that_strongswan_gives_it() {
    let ipv6 = [&[0x20, 1, 0x0d, 0xb8][..], &[0; 11], &[1]].concat();
    let cases: [(&str, u8, &[u8], &str); 13] = [
        (" 192.0.2.1\r\n", 1, &[192, 0, 2, 1], "192.0.2.1"),
        ("IPv4:192.0.2.1", 1, &[192, 0, 2, 1], "192.0.2.1"),
        ("2001:DB8::1", 5, &ipv6, "2001:db8::1"),
        ("gw.example", 2, b"gw.example", "gw.example"),
        ("@Gw", 2, b"Gw", "Gw"),
        ("@192.0.2.1", 2, b"192.0.2.1", "fqdn:192.0.2.1"),
        ("ops@example.org", 3, b"ops@example.org", "ops@example.org"),
        ("@@branch", 3, b"branch", "email:branch"),
        ("userfqdn:a=b@c", 3, b"a=b@c", "email:a=b@c"),
        ("@#00ff", 11, &[0, 0xff], "keyid:#00ff"),
        ("keyid:branch", 11, b"branch", "keyid:branch"),
        ("site:7", 11, b"site:7", "keyid:site:7"),
        ("/cn=gw", 9, b"\x30\x0d\x31\x0b\x30\x09\x06\x03\x55\x04\x03\x13\x02gw", "CN=gw"),
    ];
    for (text, kind, data, shown) in cases {
        let identity = id(text);
        assert_eq!((identity.kind(), identity.data(), &*identity.to_string()), (kind, data, shown));
        assert_eq!(Identity::from_payload(kind, data).unwrap(), identity);
        assert_eq!(id(shown), identity);
    }
}

#[test]
fn spellings_of_one_name_are_equal_and_no_others() {
    let long = format!("CN={}", "x".repeat(300));
    let groups: &[&[&str]] = &[
        &["gw.example", "@GW.Example", "dns:gw.example"],
        &["keyid:gw.example"],
        &["keyid:GW.example"],
        &["email:gw.example"],
        &["C=CH, O=A B, CN=gw", "/C=ch/O=a  b/CN=GW", "C = CH,O = A B,2.5.4.3 = gw"],
        &["CN=gw, O=A B, C=CH"],
        &["C=CH, O=A B"],
        &["C=CH, OU=A B"],
        &["O=\"A, CN=gw\"", "O=A\\, CN=gw", "/O=A, CN=gw"],
        &["O=A, CN=gw"],
        &["E=a@b", "emailAddress=A@B"],
        &[&long],
    ];
    let mut seen = HashSet::new();
    for group in groups {
        assert!(seen.insert(id(group[0])), "{group:?}");
        for text in *group {
            assert_eq!(seen.get(&id(text)), Some(&id(group[0])), "{text}");
            assert_eq!(id(&id(text).to_string()), id(text));
        }
    }
}

#[test]
fn a_name_matches_in_any_string_type() {
    let strings: [(u8, &[u8]); 5] = [
        (0x0c, "Zü".as_bytes()),
        (0x14, "ZÜ".as_bytes()),
        (0x14, b"Z\xfc"),
        (0x1e, b"\0Z\0\xfc"),
        (0x1c, b"\0\0\0Z\0\0\0\xfc"),
    ];
    for (tag, value) in strings {
        assert_eq!(common_name(tag, value), id("CN=zü"));
    }
    assert_ne!(common_name(0x04, b"gw"), id("CN=gw"));
    assert_ne!(common_name(0x0c, b"gw\0.evil"), id("CN=gw"));
}

#[test]
fn what_is_not_an_identity_says_why() {
    for (text, words) in [
        ("", "1 to 1024 bytes"),
        ("%any", "one peer"),
        ("C=CH, CN=*", "one peer"),
        ("@#abc", "hexadecimal"),
        ("ipv4:2001:db8::1", "not an address"),
        ("Country=CH", "\"Country\" is not a part"),
        ("O=Example, Inc.", "write a comma"),
        ("O=\"Example", "not closed"),
    ] {
        refused(text.parse::<Identity>(), words);
    }
    refused(Identity::from_payload(1, &[0; 16]), "wrong length");
    refused(Identity::from_payload(9, b"CN=gw"), "malformed");
    refused(Identity::from_payload(10, b"x"), "type 10");
    refused(Identity::from_payload(2, &[b'x'; 1025]), "not 1025");
}

#[test]
fn bytes_from_the_wire_are_shown_as_text() {
    assert_eq!(Identity::from_payload(2, b"a\n\x1b[2J").unwrap().to_string(), r"a\n\x1b[2J");
    assert_eq!(common_name(0x0c, "a\n\u{202e}".as_bytes()).to_string(), r"CN=a\n\u{202e}");
    let (mut random, name) = (fastrand::Rng::with_seed(1), id("C=CH, O=Example, CN=gw"));
    for _ in 0..5000 {
        let mut data = name.data().to_vec();
        data[random.usize(..name.data().len())] = random.u8(..);
        if let Ok(identity) =
            Identity::from_payload(random.choice([2, 3, 9, 9, 11]).unwrap(), &data)
        {
            assert!(!identity.to_string().contains(char::is_control), "{data:?}");
        }
    }
}
