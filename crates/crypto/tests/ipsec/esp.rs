use std::collections::HashSet;

use ngfwd_crypto::*;
use ring::{aead, hmac};

use crate::sa::*;

#[test]
fn engines_agree_on_every_algorithm_and_read_each_other() {
    let engines = CHOICES.map(Engines::new);
    let mut random = fastrand::Rng::with_seed(1);
    assert_eq!(every_esp().len(), 56);
    for keying in every_esp() {
        let all = engines.each_ref().map(|engines| ends(&keying, engines, false));
        let sequence = sequence_for(&keying);
        let mut most_added = 0;
        for len in (0..34).chain([300, 1420, 9000]) {
            let mut payload = vec![0; len];
            random.fill(&mut payload);
            let esp = sealed(&all[0].0, &payload, sequence, 0);
            assert_eq!(esp.len() % 4, 0);
            most_added = most_added.max(esp.len() - len);
            for (sealer, opener) in &all {
                assert_eq!(sealed(sealer, &payload, sequence, 0), esp, "{keying:?}");
                assert_eq!(opened(opener, &esp, sequence).as_ref(), Ok(&payload), "{keying:?}");
            }
        }
        assert_eq!(most_added, keying.suite.overhead());
    }
}

#[test]
fn an_sa_names_its_engines() {
    let named = |proposal, choice| {
        let (sealer, opener) = ends(&keying(proposal, Purpose::Esp), &Engines::new(choice), false);
        assert_eq!(sealer.engine(), opener.engine());
        sealer.engine()
    };
    assert_eq!(named("aes256gcm16", EngineChoice::Ring), "ring");
    assert_eq!(named("aes256gcm16", EngineChoice::AwsLc), "aws-lc-rs");
    assert_eq!(named("aes192gcm16", EngineChoice::Ring), "aws-lc-rs");
    assert_eq!(named("aes128-sha1", EngineChoice::Ring), "aws-lc-rs, HMAC by ring");
    assert_eq!(named("aes128-sha1", EngineChoice::AwsLc), "aws-lc-rs");
}

#[test]
fn no_changed_cut_or_lengthened_packet_passes() {
    let mut random = fastrand::Rng::with_seed(2);
    for engines in [EngineChoice::Ring, EngineChoice::AwsLc].map(Engines::new) {
        for keying in every_esp() {
            let (sealer, opener) = ends(&keying, &engines, true);
            let sequence = sequence_for(&keying);
            let esp = sealed(&sealer, &[5; 41], sequence, 9);
            for at in 0..esp.len() {
                let mut changed = esp.clone();
                changed[at] ^= random.u8(1..);
                assert_eq!(opened(&opener, &changed, sequence), Err(Refusal::Forged));
                assert!(opened(&opener, &esp[..at], sequence).is_err());
                assert!(opened(&opener, &[&esp, &esp[at..]].concat(), sequence).is_err());
                assert!(at >= 10 || opener.flow_hash(&esp[..at]).is_none());
            }
            assert_eq!(opened(&opener, &esp[..20], sequence), Err(Refusal::Malformed));
            if keying.is_extended {
                assert_eq!(opened(&opener, &esp, sequence + (1 << 32)), Err(Refusal::Forged));
            }
        }
    }
}

#[test]
fn a_sealer_refuses_the_wrong_room_and_numbers_that_it_cannot_use() {
    for (proposal, is_tagged, last) in [
        ("aes256gcm16", true, (1 << 32) - 1),
        ("aes256gcm16-esn", true, (1 << 48) - 1),
        ("aes128-sha1-esn", false, u64::MAX),
    ] {
        let (sealer, _) = ends(&keying(proposal, Purpose::Esp), &ring(), is_tagged);
        let mut esp = roomy(&sealer, &[1; 30]);
        assert_eq!(sealer.last_sequence(), last);
        for sequence in [0, last.wrapping_add(1)] {
            assert!(!sealer.seal(&mut esp, 30, 4, sequence, 0));
        }
        assert!((0..esp.len()).all(|len| !sealer.seal(&mut esp[..len], 30, 4, 1, 0)));
        assert!(!sealer.seal(&mut esp, usize::MAX, 4, 1, 0));
        assert!(!sealer.sign(&mut esp, 20, 4, 1));
        assert!(sealer.seal(&mut esp, 30, 4, last, 0));
    }
}

#[test]
fn a_counter_iv_is_the_offset_plus_the_sequence_number() {
    let keying = keying("aes256gcm16-esn", Purpose::Esp);
    let iv = |is_tagged, sequence| {
        let sealer = Sealer::new(&keying, &ring(), Sealing { is_tagged, iv_offset: u64::MAX - 1 });
        u64::from_be_bytes(*sealed(&sealer, b"", sequence, 7)[8..].first_chunk().unwrap())
    };
    assert_eq!([1, 2, 1 << 40].map(|it| iv(false, it)), [u64::MAX, 0, (1 << 40) - 2]);
    let tag = u64::from(Opener::new(&keying, &ring(), true).visible_tag().unwrap().of(7)) << 48;
    assert_eq!([1, 2, 3].map(|it| iv(true, it) ^ tag), [(1 << 48) - 1, 0, 1]);
}

#[test]
fn cbc_ivs_of_one_flow_show_no_pattern() {
    let (sealer, _) = ends(&keying("aes128-sha256", Purpose::Esp), &ring(), true);
    let iv = |sequence| {
        u128::from_be_bytes(*sealed(&sealer, b"", sequence, 7)[8..].first_chunk().unwrap())
    };
    let ivs: Vec<_> = (1..=1000).map(iv).collect();
    assert_eq!(ivs.iter().collect::<HashSet<_>>().len(), 1000);
    for bit in 0..128 {
        let changes = ivs.windows(2).filter(|pair| (pair[0] ^ pair[1]) >> bit & 1 == 1).count();
        assert!((400..600).contains(&changes), "bit {bit} changes {changes} times");
    }
}

/// Does to a prepared packet what a device would.
fn seal_as_a_device(keying: &Keying, esp: &mut [u8], operation: &Operation) {
    let key = aead::UnboundKey::new(&aead::AES_256_GCM, keying.cipher_key()).unwrap();
    let nonce = aead::Nonce::try_assume_unique_for_key(&operation.iv[..12]).unwrap();
    let (aad, data) = (aead::Aad::from(operation.aad()), &mut esp[operation.cipher.clone()]);
    let tag = aead::LessSafeKey::new(key).seal_in_place_separate_tag(nonce, aad, data).unwrap();
    esp[operation.icv.clone()].copy_from_slice(tag.as_ref());
}

#[test]
fn an_authentic_packet_with_wrong_padding_is_malformed() {
    let keying = keying("aes256gcm16-esn", Purpose::Esp);
    let (sealer, opener) = ends(&keying, &ring(), false);
    for (ending, expected) in [
        ([1, 2, 3, 3], Ok(b"abc".to_vec())),
        ([9, 9, 9, 0], Ok(b"abc\t\t\t".to_vec())),
        ([1, 2, 4, 3], Err(Refusal::Malformed)),
        ([0, 0, 0, 3], Err(Refusal::Malformed)),
        ([1, 2, 3, 255], Err(Refusal::Malformed)),
    ] {
        let mut esp = roomy(&sealer, b"abc");
        let operation = sealer.prepare(&mut esp, 3, 4, 1 << 35, 0).unwrap();
        esp[19..23].copy_from_slice(&ending);
        seal_as_a_device(&keying, &mut esp, &operation);
        assert_eq!(opened(&opener, &esp, 1 << 35), expected);
    }
}

#[test]
fn a_device_finds_the_high_half_within_what_it_authenticates() {
    let keying = keying("aes128ctr-sha256-esn", Purpose::Esp);
    let (sealer, opener) = ends(&keying, &ring(), false);
    let arrived = sealed(&sealer, b"payload", 3 << 32, 0);
    let (covered, icv) = arrived.split_at(arrived.len() - 16);
    let mut esp = arrived.clone();
    let operation = opener.prepare(&mut esp, 3 << 32).unwrap();
    let authenticated = &esp[operation.authenticated.clone()];
    assert_eq!(authenticated, [covered, &[0, 0, 0, 3]].concat());
    assert_eq!(operation.received_icv(&esp)[..], *icv);
    let key = hmac::Key::new(hmac::HMAC_SHA256, keying.integrity_key());
    assert_eq!(hmac::sign(&key, authenticated).as_ref()[..16], *icv);
}

#[test]
fn a_search_finds_a_sender_that_is_far_ahead() {
    for proposal in ["aes256gcm16-esn", "aes128-sha256-esn"] {
        let (sealer, opener) = ends(&keying(proposal, Purpose::Esp), &ring(), false);
        let packets_needed = |sequence| {
            let esp = sealed(&sealer, b"payload", sequence, 0);
            (1..100).find(|_| opener.search(&esp, 0, sequence as u32) == Some(sequence))
        };
        assert_eq!(packets_needed(200 << 32 | 5), Some(25));
        assert_eq!(packets_needed(7 << 32 | 5), Some(1));
        assert_eq!(packets_needed(5), Some(1));
        assert_eq!(opener.search(&[7; 72], 0, 5), None);
        assert_eq!(opener.search(&[7; 9000], 0, 5), None);
    }
}
