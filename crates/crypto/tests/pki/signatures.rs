use ngfwd_crypto::{Credentials, SIGNATURE_HASHES};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P384_SHA384, PKCS_ED25519};

use crate::fixtures::{Holder, authority, id, judge, refused, trust};

fn credentials(holder: &Holder) -> Credentials {
    Credentials::new(holder.der(), holder.key.serialized_der()).unwrap()
}

#[test]
fn the_method_follows_what_the_peer_offers_and_nothing_else_verifies() {
    let root = Holder::root("root");
    let stranger = judge(&trust(&[&root], &[]), &[&root.issue("other", |_| ())]).unwrap();
    for (algorithm, offer, method) in [
        (&PKCS_ECDSA_P256_SHA256, SIGNATURE_HASHES, 14),
        (&PKCS_ECDSA_P256_SHA256, &[], 9),
        (&PKCS_ECDSA_P384_SHA384, SIGNATURE_HASHES, 14),
        (&PKCS_ECDSA_P384_SHA384, &[0, 2, 3], 10),
        (&PKCS_ED25519, SIGNATURE_HASHES, 14),
    ] {
        let leaf =
            Holder::new("leaf", KeyPair::generate_for(algorithm).unwrap(), Some(&root), |_| ());
        let key = judge(&trust(&[&root], &[]), &[&leaf]).unwrap();
        let signature = credentials(&leaf).sign(b"octets", offer).unwrap();
        let data = &signature.data;
        assert_eq!(signature.method, method);
        key.verify(b"octets", method, data).unwrap();
        refused(key.verify(b"others", method, data), "was not made with");
        refused(key.verify(b"octets", 1, data), "does not suit");
        refused(key.verify(b"octets", 2, data), "not a supported signature");
        assert!(stranger.verify(b"octets", method, data).is_err());
        for len in 0..data.len() {
            assert!(key.verify(b"octets", method, &data[..len]).is_err());
        }
    }
}

#[test]
fn ed25519_needs_a_peer_that_offers_it() {
    let own = Holder::new("leaf", KeyPair::generate_for(&PKCS_ED25519).unwrap(), None, |_| ());
    refused(credentials(&own).sign(b"octets", &[0, 2, 0, 3]), "does not offer");
    // RFC 8420, appendix A.
    let signature = credentials(&own).sign(b"octets", &[0, 5]).unwrap();
    assert_eq!(signature.data[..8], [7, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70]);
}

#[test]
fn credentials_load_as_people_save_them() {
    let middle = Holder::root("root").issue("middle", authority);
    let leaf = middle.issue("leaf", |_| ());
    let (own, above, key) =
        (leaf.certificate.pem(), middle.certificate.pem(), leaf.key.serialize_pem());
    let clean = Credentials::new(format!("{own}{above}").as_bytes(), key.as_bytes()).unwrap();
    assert_eq!(Vec::from_iter(clean.chain()), [leaf.der(), middle.der()]);
    assert_eq!(
        format!("{clean:?}"),
        r#"Credentials(["O=Example, CN=leaf", "O=Example, CN=middle"])"#
    );
    assert_ne!(clean, credentials(&leaf));
    let all = format!("{above}{key}{own}");
    for file in [
        format!("\u{feff}{}", all.replace('\n', "\r\n")),
        format!("0 comments\n{}", all.replace('\n', " \n\t")),
        all.replace('\n', ""),
    ] {
        assert_eq!(Credentials::new(file.as_bytes(), file.as_bytes()).unwrap(), clean);
    }
}

#[test]
fn the_wrong_file_is_called_what_it_is() {
    let root = Holder::root("root");
    let leaf = root.issue("leaf", |_| ());
    let (own, key) = (leaf.certificate.pem(), leaf.key.serialize_pem());
    let load = |own: &str, key: &str| Credentials::new(own.as_bytes(), key.as_bytes());
    refused(
        load(&own, &root.key.serialize_pem()),
        "does not belong to the certificate \"O=Example, CN=leaf\"",
    );
    refused(load(&key, &own), "expected a certificate, but found a private key");
    refused(load(&own, &leaf.key.public_key_pem()), "found a public key");
    refused(load(&own, &key.repeat(2)), "several");
    refused(load(&own, ""), "found no private key");
    refused(load(&own, &key[..100]), "cut short");
    refused(load(&own, &key.replacen('M', "?", 1)), "not base64");
    refused(Credentials::new(b"\xff\xfe-\0", key.as_bytes()), "UTF-16");
    refused(Credentials::new(&leaf.der()[..100], key.as_bytes()), "cut short");
    refused(trust(&[], &[]).add_revocation_lists(own.as_bytes()), "but found a certificate");
}

#[test]
fn our_own_name_is_sent_in_the_certificates_bytes() {
    let own = credentials(&Holder::root("root").issue("leaf", |_| ()));
    let typed = id("O=example, CN=LEAF");
    assert_ne!(typed.data(), own.subject().data());
    assert_eq!(own.vouch_for(&typed).unwrap().data(), own.subject().data());
    refused(own.vouch_for(&id("192.0.2.1")), "\"192.0.2.1\" is not the certificate's subject");
}
