//! Published packets.

use ngfwd_crypto::*;
use ring::hmac;

use crate::sa::*;

fn with_key(proposal: &str, spi: u32, key: &[u8]) -> Keying {
    Keying { spi, key: key.to_vec().into(), ..keying(proposal, Purpose::Esp) }
}

fn with_iv(keying: &Keying, choice: EngineChoice, iv: u64, sequence: u64) -> Sealer {
    let sealing = Sealing { is_tagged: false, iv_offset: iv.wrapping_sub(sequence) };
    Sealer::new(keying, &Engines::new(choice), sealing)
}

#[test]
fn chacha20_poly1305_from_rfc_7634() {
    let keying = with_key("chacha20poly1305", 0x0102_0304, &Vec::from_iter(0x80..=0xa3));
    let mut ping =
        bytes("45000054a6f200004001e778c6336405c0000205 08005b7a3a080000553bec1000073627");
    ping.extend(0x08..=0x37);
    for choice in CHOICES {
        let esp = sealed(&with_iv(&keying, choice, 0x1011_1213_1415_1617, 5), &ping, 5, 0);
        assert_eq!(esp[..24], bytes("01020304 00000005 1011121314151617 24039428b97f417e"));
        assert_eq!(esp[104..], bytes("76aaa8266b7fb0f7b11b369907e1ad43"));
    }
}

/// RFC 4106 has none of its own, so this is from its authors' draft-mcgrew-gcm-test-01.
#[test]
fn aes_gcm_with_an_extended_sequence_number() {
    let key = bytes("4c80cdefbb5d10da906ac73c3613a634 2e443b68");
    let (keying, sequence) = (with_key("aes128gcm16-esn", 0x4321, &key), 0x8765_4321 << 32);
    let query = bytes(
        "45000048699a000080114db7c0a80102c0a801010a9bf15638d3010000010000000000
         00045f736970045f756470037369700963796265726369747902646b0000210001",
    );
    let published = bytes(
        "00004321 00000000 4956ed7e3b244cfe
         fecf537e729d5b07dc30df528dd22b768d1b98736696a6fd348509fa13ceac34cfa2436f14a3f3cf65925bf1
         f4a13c5d15b21e1884f5ff6247aeabb786b93bce61bc17d768fd9732459018148f6cbe722fd04796562dfdb4",
    );
    for choice in CHOICES {
        let sealer = with_iv(&keying, choice, 0x4956_ed7e_3b24_4cfe, sequence);
        let mut esp = roomy(&sealer, &query);
        assert!(sealer.seal(&mut esp, query.len(), 1, sequence, 0));
        assert_eq!(esp, published);
        let opener = Opener::new(&keying, &Engines::new(choice), false);
        assert_eq!(opened(&opener, &published, sequence), Ok(query.clone()));
    }
}

/// Case 5, which has no ICV: one is added here.
#[test]
fn aes_cbc_from_rfc_3602() {
    let key = [bytes("90d382b4 10eeba7a d938c46c ec1a82bf"), vec![9; 32]].concat();
    let mut esp = bytes(
        "00004321 00000001 e96e8c08 ab465763 fd098d45 dd3ff893
         f663c25d 325c18c6 a9453e19 4e120849 a4870b66 cc6b9965 330013b4 898dc856 a4699e52 3a55db08
         0b59ec3a 8e4b7e52 775b07d1 db34ed9c 538ab50c 551b874a a269add0 47ad2d59 13ac19b7 cfbad4a6",
    );
    let icv = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &[9; 32]), &esp);
    esp.extend(&icv.as_ref()[..16]);
    let mut ping = bytes("08000ebd a70a0000 8e9c083d b95b0700");
    ping.extend(0x08..=0x37);
    let opener = Opener::new(&with_key("aes128-sha256", 0x4321, &key), &ring(), false);
    assert_eq!(opened(&opener, &esp, 1), Ok(ping));
}

/// The second vector.
#[test]
fn aes_ctr_from_rfc_3686() {
    let key = [bytes("7e24067817fae0d743d6ce1f32539163 006cb6db"), vec![9; 20]].concat();
    let keying = with_key("aes128ctr-sha1", 256, &key);
    let sealer = with_iv(&keying, EngineChoice::AwsLc, 0xc054_3b59_da48_d90b, 1);
    let esp = sealed(&sealer, &Vec::from_iter(0..32), 1, 0);
    let published = "5104a106168a72d9790d41ee8edad388 eb2e1efc46da57c8fce630df9141be28";
    assert_eq!(esp[16..48], bytes(published));
}
