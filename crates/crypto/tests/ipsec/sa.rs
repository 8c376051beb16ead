//! Both ends of an SA, for every algorithm.

use ngfwd_crypto::*;

pub(crate) const CHOICES: [EngineChoice; 3] =
    [EngineChoice::Ring, EngineChoice::AwsLc, EngineChoice::Auto];

pub(crate) fn keying(proposal: &str, purpose: Purpose) -> Keying {
    keyed(proposals(proposal, purpose).unwrap()[0])
}

fn keyed(Proposal { suite, is_extended, .. }: Proposal) -> Keying {
    let key: Vec<u8> = (1..).take(suite.key_len()).collect();
    Keying { spi: 0x1234_5678, suite, is_extended, key: key.into() }
}

pub(crate) fn every_esp() -> Vec<Keying> {
    let all = "aes128gcm16-aes192gcm16-aes256gcm16-chacha20poly1305-esn-noesn, \
               aes128-aes192-aes256-aes128ctr-aes192ctr-aes256ctr-sha1-sha256-sha384-sha512-esn-noesn";
    proposals(all, Purpose::Esp).unwrap().into_iter().map(keyed).collect()
}

pub(crate) fn every_ah() -> Vec<Keying> {
    let all = proposals("sha1-sha256-sha384-sha512-esn-noesn", Purpose::Ah).unwrap();
    all.into_iter().map(keyed).collect()
}

/// One that has a high half if it can.
pub(crate) fn sequence_for(keying: &Keying) -> u64 {
    u64::from(keying.is_extended) << 33 | 77
}

pub(crate) fn ends(keying: &Keying, engines: &Engines, is_tagged: bool) -> (Sealer, Opener) {
    let sealer = Sealer::new(keying, engines, Sealing { is_tagged, iv_offset: 1000 });
    (sealer, Opener::new(keying, engines, is_tagged))
}

pub(crate) fn ring() -> Engines {
    Engines::new(EngineChoice::Ring)
}

/// The payload with room around it, which is not clean.
pub(crate) fn roomy(sealer: &Sealer, payload: &[u8]) -> Vec<u8> {
    [&vec![0xee; sealer.front()], payload, &vec![0xee; sealer.back(payload.len())]].concat()
}

pub(crate) fn sealed(sealer: &Sealer, payload: &[u8], sequence: u64, flow_hash: u16) -> Vec<u8> {
    let mut esp = roomy(sealer, payload);
    assert!(sealer.seal(&mut esp, payload.len(), 4, sequence, flow_hash));
    esp
}

pub(crate) fn opened(opener: &Opener, esp: &[u8], sequence: u64) -> Result<Vec<u8>, Refusal> {
    let mut esp = esp.to_vec();
    opener.open(&mut esp, sequence).map(|it| esp[it.payload].to_vec())
}

pub(crate) fn bytes(text: &str) -> Vec<u8> {
    hex::decode(text.replace(char::is_whitespace, "")).unwrap()
}
