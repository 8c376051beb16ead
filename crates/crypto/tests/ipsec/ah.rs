use ngfwd_crypto::*;
use ring::hmac;

use crate::sa::*;

pub(crate) const IPV4: &str = "45 2e 0000 0001 4000 40 33 abcd 0a000001 0a000002";
/// A router alert, a no-operation, and a recorded route.
const IPV4_OPTIONS: &str =
    "48 2e 0000 0001 4000 40 33 abcd 0a000001 0a000002 94040000 01 07070401020304";
const ADDRESSES: &str = "20010db8000000000000000000000001 20010db8000000000000000000000002";

fn ipv6(next_header: &str, extensions: &str) -> String {
    format!("62e12345 0000 {next_header} 40 {ADDRESSES} {extensions}")
}

/// The packet, if it can be signed, and where AH is in it.
fn signed(sealer: &Sealer, headers: &str, sequence: u64) -> Option<(Vec<u8>, usize)> {
    let headers = bytes(headers);
    let room = vec![0xee; sealer.ah_len(headers[0] >> 4 == 6)];
    let mut ip = [&headers[..], &room, b"payload"].concat();
    sealer.sign(&mut ip, headers.len(), 17, sequence).then_some((ip, headers.len()))
}

#[test]
fn the_icv_is_over_the_packet_without_its_mutable_fields_and_then_the_high_half() {
    let keying = keying("sha256-esn", Purpose::Ah);
    let (sealer, _) = ends(&keying, &Engines::new(EngineChoice::AwsLc), false);
    let (ip, _) = signed(&sealer, IPV4, 2 << 32 | 9).unwrap();
    let covered = bytes(
        "45 00 0000 0001 0000 00 33 0000 0a000001 0a000002 11 05 0000 12345678 00000009
         00000000000000000000000000000000 7061796c6f6164 00000002",
    );
    let icv = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, keying.key.expose()), &covered);
    assert_eq!(ip, [&bytes(IPV4), &covered[20..32], &icv.as_ref()[..16], b"payload"].concat());
}

#[test]
fn only_what_routers_may_change_may_change() {
    // Hop-by-hop options, one mutable and one not, and then a finished route.
    let extended = ipv6("00", "2b01 3e020102 1e020304 00 0103000000  3300 0400 00000000");
    let cases = [
        (IPV4.into(), vec![1, 6, 8, 10, 11]),
        (IPV4_OPTIONS.into(), vec![1, 6, 8, 10, 11, 25, 27, 28, 29, 30, 31]),
        (ipv6("33", ""), vec![0, 1, 2, 3, 7]),
        (extended, vec![0, 1, 2, 3, 7, 44, 45]),
    ];
    let engines = [EngineChoice::Ring, EngineChoice::AwsLc].map(Engines::new);
    for (keying, (headers, mutable)) in
        every_ah().iter().flat_map(|it| cases.iter().map(move |case| (it, case)))
    {
        let (sealer, _) = ends(keying, &engines[0], false);
        let (_, opener) = ends(keying, &engines[1], false);
        let sequence = sequence_for(keying);
        let (ip, ah_at) = signed(&sealer, headers, sequence).unwrap();
        assert!(ip.len() - 7 - ah_at <= keying.suite.overhead());
        for at in 0..ip.len() {
            let mut changed = ip.clone();
            // In the byte of the flags, only "don't fragment" may change.
            changed[at] ^= if at == 6 { 0x40 } else { 1 };
            let before = changed.clone();
            let passed = opener.verify(&mut changed, ah_at, sequence).ok();
            let whole = Opened { payload: ip.len() - 7..ip.len(), next_header: 17 };
            assert_eq!(passed, mutable.contains(&at).then_some(whole), "{at} of {headers}");
            assert_eq!(changed, before);
            assert!(opener.verify(&mut ip[..at].to_vec(), ah_at, sequence).is_err());
        }
        if keying.is_extended {
            assert_eq!(opener.verify(&mut ip.clone(), ah_at, 77), Err(Refusal::Forged));
            assert_eq!(opener.search(&ip, ah_at, 77), Some(sequence));
        }
    }
}

#[test]
fn source_routes_fragments_and_broken_options_are_refused() {
    let (sealer, _) = ends(&keying("sha256", Purpose::Ah), &ring(), false);
    for headers in [
        "47 00 0000 0001 0000 40 33 0000 0a000001 0a000002 83070401020304 00",
        "46 00 0000 0001 0000 40 33 0000 0a000001 0a000002 07000000",
        "46 00 0000 0001 0000 40 33 0000 0a000001 0a000002 07090000",
        "45 00 0000 0001 2000 40 33 0000 0a000001 0a000002",
        "45 00 0000 0001 0000 40 11 0000 0a000001 0a000002",
        &ipv6("2b", "3300 0401 00000000"),
        &ipv6("2c", "3300 0000 00000001"),
        &ipv6("00", "3300 3e09 00000000"),
    ] {
        assert_eq!(signed(&sealer, headers, 1), None, "{headers}");
    }
    assert_eq!(signed(&sealer, IPV4, 0), None);
}

#[test]
fn random_headers_neither_panic_nor_pass() {
    let (sealer, opener) = ends(&keying("sha1", Purpose::Ah), &ring(), false);
    let mut random = fastrand::Rng::with_seed(3);
    for headers in [IPV4_OPTIONS, &ipv6("00", "3c00 3e020102 0000 3300 0104 00000000")] {
        let (ip, ah_at) = signed(&sealer, headers, 1).unwrap();
        for _ in 0..5000 {
            let mut changed = ip.clone();
            (0..4)
                .for_each(|_| changed[random.usize(..ah_at + 2)] = random.u8(..) >> random.u8(..8));
            *changed.last_mut().unwrap() = 0;
            let at = if random.bool() { ah_at } else { random.usize(..300) };
            assert!(opener.verify(&mut changed, at, 1).is_err());
            assert_eq!(opener.open(&mut changed, 1), Err(Refusal::Malformed));
        }
    }
}
