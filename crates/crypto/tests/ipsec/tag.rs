use ngfwd_crypto::*;

use crate::sa::*;

fn tag_under(byte: u8) -> FlowTag {
    let keying = Keying { key: vec![byte; 36].into(), ..keying("aes256gcm16", Purpose::Esp) };
    Opener::new(&keying, &ring(), true).visible_tag().unwrap()
}

#[test]
fn the_receiver_reads_the_hash_before_decrypting_and_other_peers_need_not_know() {
    for keying in every_esp() {
        let (sealer, opener) = ends(&keying, &ring(), true);
        let other = Opener::new(&keying, &ring(), false);
        for hash in [0, 1, 0x1234, u16::MAX] {
            let esp = sealed(&sealer, b"inner", 9, hash);
            assert_eq!(opener.flow_hash(&esp), Some(hash));
            assert_eq!(other.flow_hash(&esp), None);
            assert_eq!(opened(&other, &esp, 9), Ok(b"inner".to_vec()));
            match opener.visible_tag() {
                Some(tag) => assert_eq!(esp[FlowTag::OFFSET..][..2], tag.of(hash).to_be_bytes()),
                None => assert!(matches!(keying.suite.cipher, Some(Cipher::AesCbc(_)))),
            }
        }
    }
}

#[test]
fn a_tag_is_a_permutation_whose_low_bits_depend_on_low_bits_alone() {
    for tag in [1, 2, 3].map(tag_under) {
        for hash in 0..=u16::MAX {
            assert_eq!(tag.hash(tag.of(hash)), hash);
            for mask in [1, 7, 0x7f, 0x1ff] {
                assert_eq!(tag.of(hash) & mask, tag.of(hash & mask) & mask);
            }
        }
    }
}

#[test]
fn a_flow_has_other_tags_under_other_keys() {
    let tags: std::collections::HashSet<_> = (0..50).map(|key| tag_under(key).of(99)).collect();
    assert!(tags.len() >= 48, "{tags:?}");
}
