use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use ngfwd_wire::Time;
use zeroize::Zeroizing;

use super::load::{FROM_ONE_SOURCE, IN_ALL, WITHOUT_COOKIE};
use super::*;

const NOW: Time = Time::from_secs(1000);
const SOURCE: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
/// An IPv4 header from `SOURCE`.
const PACKET: [u8; 20] = [0x45, 0, 0, 20, 0, 0, 0, 0, 64, 59, 0, 0, 192, 0, 2, 1, 192, 0, 2, 2];

fn key(seed: u8) -> SecretKey {
    SecretKey(Zeroizing::new([seed; 32]))
}

fn session(own: u8, peer: u8, preshared: Option<u8>) -> Session {
    let (gate, preshared) = (Gate::new(&key(own)), preshared.map(key));
    Session::new(&gate, key(peer).public(), preshared.as_ref(), PeerIndex(own.into()))
}

fn initiation(session: &mut Session) -> Vec<u8> {
    session.initiate(NOW, &mut [0; 200]).unwrap().to_vec()
}

fn answer(session: &mut Session, message: &[u8]) -> Result<Vec<u8>, Refusal> {
    match session.receive(message, NOW, &mut [0; 200])? {
        Received::Handshake(answer) => Ok(answer.to_vec()),
        _ => Ok(Vec::new()),
    }
}

fn sealed(session: &mut Session) -> Option<Vec<u8>> {
    session.seal(&[&PACKET[..], &[0; 12]].concat(), NOW, &mut [0; 200]).map(<[u8]>::to_vec)
}

fn connected() -> (Session, Session) {
    let (mut ours, mut theirs) = (session(1, 2, Some(3)), session(2, 1, Some(3)));
    let response = answer(&mut theirs, &initiation(&mut ours)).unwrap();
    answer(&mut theirs, &answer(&mut ours, &response).unwrap()).unwrap();
    (ours, theirs)
}

#[test]
fn reads_keys_however_their_files_were_saved() {
    // Alice's, in RFC 7748, section 6.1.
    let (private, public) = (
        "dwdtCnMYpX08FsFyUbJmRd9ML4frwJkqsXf7pR25LCo=",
        "hSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo=",
    );
    for text in [private.into(), format!("{private}\n"), format!("\u{feff}{private} \r\n")] {
        let key: SecretKey = text.parse().unwrap();
        assert_eq!(key.public().to_string(), public);
        assert_eq!(Ok(key.public()), public.parse());
        assert_eq!(format!("{key:?}"), "(secret)");
    }
    for text in [&private[..40], &private.repeat(2), &format!("PrivateKey = {private}")] {
        assert_eq!(text.parse::<SecretKey>(), Err(KeyError::Spelling));
    }
    assert_eq!("\n".parse::<SecretKey>(), Err(KeyError::Empty));
    assert_eq!(format!("{}=", "A".repeat(43)).parse::<PublicKey>(), Err(KeyError::Weak));
}

#[test]
fn a_responder_sends_nothing_until_the_initiator_has_used_the_keys() {
    let (mut ours, mut theirs) = (session(1, 2, None), session(2, 1, None));
    assert_eq!(sealed(&mut ours), None);
    let response = answer(&mut theirs, &initiation(&mut ours)).unwrap();
    assert_eq!(Kind::of(&response), Ok(Kind::Response(PeerIndex(1))));
    assert_eq!((sealed(&mut theirs), theirs.handshake_at()), (None, None));
    assert_eq!(theirs.initiate(NOW, &mut [0; 200]), None);

    let keepalive = answer(&mut ours, &response).unwrap();
    assert_eq!(theirs.receive(&keepalive, NOW, &mut [0; 200]), Ok(Received::Keepalive));
    assert_eq!([ours.handshake_at(), theirs.handshake_at()], [Some(NOW); 2]);
    let message = sealed(&mut theirs).unwrap();
    assert_eq!(Kind::of(&message), Ok(Kind::Data(PeerIndex(1))));
    assert_eq!(ours.receive(&message, NOW, &mut [0; 200]), Ok(Received::Packet(&PACKET, SOURCE)));
}

#[test]
fn preshared_keys_must_agree() {
    let (mut ours, mut theirs) = (session(1, 2, Some(3)), session(2, 1, None));
    let response = answer(&mut theirs, &initiation(&mut ours)).unwrap();
    assert_eq!(answer(&mut ours, &response), Err(Refusal::Forged));
    assert!(!ours.is_up());
}

#[test]
fn refuses_what_is_replayed_altered_or_cut_short() {
    let (mut ours, mut theirs) = connected();
    let message = sealed(&mut ours).unwrap();
    for at in 0..message.len() {
        let mut altered = message.clone();
        altered[at] ^= 0x10;
        assert!(answer(&mut theirs, &altered).is_err(), "byte {at}");
        assert!(answer(&mut theirs, &message[..at]).is_err(), "{at} bytes");
    }
    let mut last = message.clone();
    last[8..16].fill(0xff);
    assert_eq!(answer(&mut theirs, &last), Err(Refusal::Malformed));
    assert_eq!(answer(&mut theirs, &message), Ok(Vec::new()));
    assert_eq!(answer(&mut theirs, &message), Err(Refusal::Replayed));

    let hello = initiation(&mut session(1, 2, Some(3)));
    assert!(answer(&mut theirs, &hello).is_ok());
    assert_eq!(answer(&mut theirs, &hello), Err(Refusal::Replayed));
}

#[test]
fn a_short_buffer_is_no_reason_to_panic() {
    let (mut ours, mut theirs) = connected();
    let message = sealed(&mut ours).unwrap();
    assert_eq!(ours.seal(&PACKET, NOW, &mut [0; 51]), None);
    assert_eq!(theirs.receive(&message, NOW, &mut [0; 20]), Err(Refusal::Malformed));
    assert_eq!(session(1, 2, None).initiate(NOW, &mut [0; 147]), None);
}

#[test]
fn a_persistent_keepalive_connects_at_once_and_then_fills_silences() {
    let (out, interval) = (&mut [0; LONGEST_HANDSHAKE], Duration::from_secs(25));
    let mut idle = session(1, 2, None);
    assert_eq!(idle.tick(None, NOW, out), None);
    assert_eq!(idle.tick(Some(interval), NOW, out).map(Kind::of), Some(Ok(Kind::Initiation)));
    assert_eq!(idle.tick(Some(interval), NOW, out), None);

    let (mut ours, mut theirs) = connected();
    assert_eq!(ours.tick(Some(interval), NOW + interval / 2, out), None);
    let keepalive = ours.tick(Some(interval), NOW + interval, out).unwrap();
    assert_eq!(theirs.receive(keepalive, NOW, &mut [0; 200]), Ok(Received::Keepalive));
    assert_eq!(ours.tick(Some(interval), NOW + interval, out), None);
}

/// An initiation that carries the cookie which `gate`, under load, gives to `source`.
fn with_cookie(gate: &Gate, load: &mut Load, source: IpAddr) -> Vec<u8> {
    let (mut ours, out) = (session(1, 2, None), &mut [0; 200]);
    let Ok(Admitted::Challenge(cookie)) =
        gate.admit(&initiation(&mut ours), source, load, NOW, out)
    else {
        panic!("no cookie was demanded");
    };
    assert_eq!(ours.receive(cookie, NOW, &mut [0; 200]), Ok(Received::Cookie));
    // The library retries by its own clock. Answering the peer ends our attempt without a wait.
    answer(&mut ours, &initiation(&mut session(2, 1, None))).unwrap();
    ours.initiate(NOW + Duration::from_secs(5), out).unwrap().to_vec()
}

#[test]
fn under_load_only_proven_addresses_get_handshakes_and_only_so_many() {
    let (gate, load, out) = (Gate::new(&key(2)), &mut Load::default(), &mut [0; 200]);
    let (hello, named) = (initiation(&mut session(1, 2, None)), key(1).public());
    let for_another = initiation(&mut session(1, 3, None));
    for _ in 0..WITHOUT_COOKIE {
        assert_eq!(gate.admit(&for_another, SOURCE, load, NOW, out), Err(Refusal::Forged));
        assert_eq!(gate.admit(&hello, SOURCE, load, NOW, out), Ok(Admitted::Initiation(named)));
    }
    let proven = with_cookie(&gate, load, SOURCE);
    let elsewhere = gate.admit(&proven, [192, 0, 2, 9].into(), load, NOW, out);
    assert!(matches!(elsewhere, Ok(Admitted::Challenge(_))));
    for _ in 0..FROM_ONE_SOURCE {
        assert_eq!(gate.admit(&proven, SOURCE, load, NOW, out), Ok(Admitted::Initiation(named)));
    }
    assert_eq!(gate.admit(&proven, SOURCE, load, NOW, out), Err(Refusal::Busy));

    let others = (0..=255).filter(|&host| load.grant(Some([198, 51, 100, host].into()))).count();
    assert_eq!(others, usize::from(IN_ALL - WITHOUT_COOKIE - FROM_ONE_SOURCE));
    let later = NOW + Duration::from_secs(1);
    assert_eq!(gate.admit(&hello, SOURCE, load, later, out), Ok(Admitted::Initiation(named)));
}

#[test]
fn pads_to_sixteen_bytes_within_the_mtu() {
    assert_eq!([0, 1, 16, 1409, 1421].map(|len| padded_len(len, 1420)), [0, 16, 16, 1420, 1421]);
}
