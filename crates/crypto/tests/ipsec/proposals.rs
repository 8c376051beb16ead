use ngfwd_crypto::Purpose::{self, Ah, Esp, Ike};
use ngfwd_crypto::proposals;

fn read(text: &str, purpose: Purpose) -> String {
    let all = proposals(text, purpose).unwrap();
    let shown = all.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    assert_eq!(proposals(&shown, purpose), Ok(all));
    shown
}

fn assert_refused(text: &str, purpose: Purpose, expected: &str) {
    let message = proposals(text, purpose).unwrap_err();
    assert!(message.contains(expected), "{text}: {message}");
}

#[test]
fn other_spellings_mean_the_same() {
    for (text, purpose, usual) in [
        ("aes256gcm128", Esp, "aes256gcm16"),
        (" AES192GCM-NoESN,\r\n", Esp, "aes192gcm16"),
        ("aes-sha", Esp, "aes128-sha1"),
        ("esn-sha2_512-aes256ctr", Esp, "aes256ctr-sha512-esn"),
        ("chacha20poly1305-sha256-prfsha256-curve25519", Esp, "chacha20poly1305-x25519"),
        ("aes256gcm16-sha384-ecp384", Ike, "aes256gcm16-prfsha384-ecp384"),
        ("aes128-sha256-prfsha256-modp2048", Ike, "aes128-sha256-modp2048"),
        ("aes128-sha1-prfsha512-ecp256", Ike, "aes128-sha1-prfsha512-ecp256"),
        ("SHA2_384-esn", Ah, "sha384-esn"),
    ] {
        assert_eq!(read(text, purpose), usual);
    }
}

#[test]
fn lists_are_expanded_in_order_without_repeats() {
    assert_eq!(
        read("aes256-aes128-sha512-sha1, aes128-sha1, aes128gcm16-esn-noesn", Esp),
        "aes256-sha512, aes256-sha1, aes128-sha512, aes128-sha1, aes128gcm16-esn, aes128gcm16"
    );
    assert_eq!(read("aes128gcm16-x25519-none", Esp), "aes128gcm16-x25519, aes128gcm16");
    let many = "aes128-aes192-aes256-aes128ctr-aes256ctr-sha1-sha256-sha384-sha512-\
                prfsha1-prfsha256-prfsha384-prfsha512-x25519-ecp256-ecp384-modp2048";
    assert_refused(many, Ike, "more than 255");
}

#[test]
fn what_the_rfcs_forbid_is_refused_by_name() {
    assert_refused("DES-sha1", Esp, "\"DES\" is forbidden by RFC 8221");
    assert_refused("aes256gcm16, aes128-md5", Esp, "\"md5\" is forbidden by RFC 8221: MD5");
    assert_refused("blowfish256-sha1", Esp, "\"blowfish256\" is forbidden");
    assert_refused("3des-sha1", Esp, "\"3des\" is discouraged by RFC 8221 and refused");
    assert_refused("aes128-sha1-modp768", Ike, "\"modp768\" is forbidden by RFC 8247");
    assert_refused("aes128-sha1-modp1024", Ike, "\"modp1024\" is discouraged by RFC 8247");
    assert_refused("aes128-sha1-prfmd5-x25519", Ike, "\"prfmd5\" is forbidden");
    assert_refused("aes256", Esp, "\"aes256\" encrypts without integrity");
    assert_refused("aes256gcm16-aes128ctr", Esp, "without integrity");
}

#[test]
fn an_unsupported_algorithm_is_told_from_a_typo() {
    for name in ["aes128gcm8", "aes256ccm16", "camellia256", "null", "aesxcbc", "ecp521", "x448"] {
        assert_refused(name, Esp, &format!("\"{name}\" is not supported"));
    }
    for name in ["aes265gcm16", "aes256gmc16", "sha265", "aesé€", "prf", "\u{1b}[2J"] {
        assert_refused(name, Esp, &format!("{name:?} is not the name of an algorithm"));
    }
    assert_refused("aes128--sha1", Esp, "no algorithm beside it");
}

#[test]
fn a_proposal_says_what_it_lacks() {
    assert_refused(" , ", Esp, "no proposal is given");
    assert_refused("sha256", Esp, "needs a cipher");
    assert_refused("aes128-sha256", Ah, "AH does not encrypt");
    assert_refused("esn", Ah, "needs an integrity algorithm");
    assert_refused("aes256gcm16-x25519", Ike, "needs a PRF");
    assert_refused("aes128-sha256", Ike, "needs a Diffie-Hellman group");
    assert_refused("aes128-sha256-x25519-esn", Ike, "for ESP and AH");
}
