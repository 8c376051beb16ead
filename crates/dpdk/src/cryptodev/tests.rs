use ngfwd_crypto::{
    Cipher, Completion, EngineChoice, Engines, Integrity, KeySize, Opener, Sealer, Sealing, Suite,
};
use ngfwd_wire::Packet;

use super::*;
use crate::mbuf::{ANY_SOCKET, Pool, PoolSize};

/// Stands for the headers before the SPI.
const OUTER: [u8; 34] = [0xee; 34];
const GCM: Suite = Suite { cipher: Some(Cipher::AesGcm(KeySize::Bits256)), integrity: None };

struct Rig {
    pool: Pool,
    device: Arc<dyn CryptoDevice>,
    pair: Box<dyn Accelerator<Mbuf>>,
}

fn open(names: &[&str], workers: usize, sas: usize) -> Result<Crypto> {
    let found = Vec::from_iter(names.iter().map(|name| Found::Vdev((*name).into())));
    // DPDK counts its crypto devices without a lock.
    static OPENING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _one_at_a_time = OPENING.lock();
    Crypto::open(Eal::for_tests(), &found, workers, sas)
}

/// One for each worker.
fn rigs(names: &[&str], workers: usize, sas: usize) -> Vec<Rig> {
    let size = PoolSize { buffers: workers * (MOST_IN_FLIGHT + 8), frame: 2048, cache: 0 };
    let pool = Pool::new(Eal::for_tests(), names[0], size, ANY_SOCKET).unwrap();
    let Crypto { device, accelerators } = open(names, workers, sas).unwrap();
    assert_eq!(accelerators.len(), workers);
    accelerators.into_iter().map(|pair| Rig { pool, device: device.clone(), pair }).collect()
}

struct Sa {
    sealer: Sealer,
    opener: Opener,
    sealing: Session,
    opening: Session,
}

fn keying(suite: Suite, is_extended: bool) -> Keying {
    let key = Vec::from_iter((0..suite.key_len()).map(|at| (at * 37 + 11) as u8));
    Keying { spi: 0x0102_0304, suite, is_extended, key: key.into() }
}

fn payload(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at * 7 + length) as u8).collect()
}

impl Sa {
    fn new(device: &dyn CryptoDevice, suite: Suite, is_extended: bool) -> Option<Self> {
        let (keying, engines) = (keying(suite, is_extended), Engines::new(EngineChoice::Ring));
        Some(Self {
            sealing: device.session(&keying, Task::Seal)?,
            opening: device.session(&keying, Task::Open)?,
            sealer: Sealer::new(&keying, &engines, Sealing::default()),
            opener: Opener::new(&keying, &engines, false),
        })
    }

    fn unsealed(&self, length: usize) -> Vec<u8> {
        [vec![0; self.sealer.front()], payload(length), vec![0; self.sealer.back(length)]].concat()
    }

    fn sealed_in_software(&self, length: usize, sequence: u64) -> Vec<u8> {
        let mut esp = self.unsealed(length);
        assert!(self.sealer.seal(&mut esp, length, 4, sequence, 0));
        esp
    }
}

impl Rig {
    fn seal(&mut self, sa: &Sa, length: usize, sequence: u64) -> bool {
        let mut packet = self.pool.allocate(&[&OUTER, &sa.unsealed(length)]).unwrap();
        let esp = &mut packet.frame_mut()[OUTER.len()..];
        let operation = sa.sealer.prepare(esp, length, 4, sequence, 0).unwrap();
        self.pair.submit(packet, OUTER.len(), &operation, &sa.sealing).is_ok()
    }

    fn open(&mut self, sa: &Sa, esp: &[u8], sequence: u64) {
        let mut packet = self.pool.allocate(&[&OUTER, esp]).unwrap();
        let esp = &mut packet.frame_mut()[OUTER.len()..];
        let operation = sa.opener.prepare(esp, sequence).unwrap();
        assert!(self.pair.submit(packet, OUTER.len(), &operation, &sa.opening).is_ok());
    }

    /// Each from its SPI on.
    fn collect(&mut self, count: usize) -> Vec<(Vec<u8>, Completion)> {
        let mut finished = Vec::new();
        (0..=count).for_each(|_| self.pair.collect(&mut finished));
        assert_eq!(finished.len(), count);
        let esp = |packet: Mbuf| packet.frame().strip_prefix(&OUTER).unwrap().to_vec();
        finished.into_iter().map(|(packet, completion)| (esp(packet), completion)).collect()
    }

    fn agrees_with_software(&mut self, sa: &Sa, first: u64) {
        let packets = || (0..70).chain([511, 1420]).zip(first..);
        assert!(packets().all(|(length, sequence)| self.seal(sa, length, sequence)));
        for (sealed, (length, sequence)) in self.collect(72).into_iter().zip(packets()) {
            assert_eq!(sealed, (sa.sealed_in_software(length, sequence), Completion::Done));
            self.open(sa, &sealed.0, sequence);
        }
        for ((esp, completion), (length, _)) in self.collect(72).into_iter().zip(packets()) {
            assert_eq!(completion, Completion::Done);
            assert_eq!(esp[sa.opener.finish(&esp).unwrap().payload], payload(length));
        }
    }

    /// Every byte is changed in turn, with a true packet after each.
    fn refuses_forgeries(&mut self, sa: &Sa, sequence: u64) {
        let esp = sa.sealed_in_software(21, sequence);
        for at in 0..esp.len() {
            let mut forged = esp.clone();
            forged[at] ^= 1 << (at % 8);
            self.open(sa, &forged, sequence);
            self.open(sa, &esp, sequence);
        }
        let completions = self.collect(2 * esp.len()).into_iter().map(|it| it.1);
        let expected = [Completion::Forged, Completion::Done].repeat(esp.len());
        assert_eq!(Vec::from_iter(completions), expected);
        if sa.opener.is_extended() {
            self.open(sa, &esp, sequence + (1 << 32));
            assert_eq!(self.collect(1)[0].1, Completion::Forged);
        }
    }
}

fn suites() -> Vec<Suite> {
    use Integrity::{Sha1, Sha256, Sha384, Sha512};
    let mut suites = vec![Suite { cipher: Some(Cipher::ChaCha20Poly1305), integrity: None }];
    for size in [KeySize::Bits128, KeySize::Bits192, KeySize::Bits256] {
        suites.push(Suite { cipher: Some(Cipher::AesGcm(size)), integrity: None });
        for integrity in [Sha1, Sha256, Sha384, Sha512].map(Some) {
            let ciphers = [Cipher::AesCbc(size), Cipher::AesCtr(size)].map(Some);
            suites.extend(ciphers.map(|cipher| Suite { cipher, integrity }));
        }
    }
    suites
}

/// Only `optional` may be left to software.
fn does_every_suite(name: &str, optional: Option<Cipher>) {
    let rig = &mut rigs(&[name], 1, 2)[0];
    for suite in suites() {
        for (is_extended, first) in [(false, 1), (true, (5 << 32) - 30)] {
            println!("{suite:?}, extended: {is_extended}");
            let Some(sa) = Sa::new(&*rig.device, suite, is_extended) else {
                assert_eq!(suite.cipher, optional);
                continue;
            };
            rig.agrees_with_software(&sa, first);
            rig.refuses_forgeries(&sa, first);
        }
    }
    let ah = Suite { cipher: None, integrity: Some(Integrity::Sha256) };
    assert!(Sa::new(&*rig.device, ah, false).is_none());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn aesni_mb_agrees_with_software_and_refuses_forgeries() {
    does_every_suite("crypto_aesni_mb_all", None);
}

#[test]
fn openssl_agrees_with_software_and_refuses_forgeries() {
    does_every_suite("crypto_openssl_all", Some(Cipher::ChaCha20Poly1305));
}

#[test]
fn workers_on_several_devices_use_one_sa_at_once() {
    let other = if cfg!(target_arch = "x86_64") { "crypto_aesni_mb_b" } else { "crypto_openssl_b" };
    let rigs = rigs(&["crypto_openssl_a", other], 5, 4);
    let cbc =
        Suite { cipher: Some(Cipher::AesCbc(KeySize::Bits128)), integrity: Some(Integrity::Sha1) };
    let sas = &[GCM, cbc].map(|suite| Sa::new(&*rigs[0].device, suite, true).unwrap());
    std::thread::scope(|scope| {
        for (mut rig, worker) in rigs.into_iter().zip(1..) {
            let turns = sas.iter().cycle().take(40);
            scope.spawn(move || turns.for_each(|sa| rig.agrees_with_software(sa, worker << 20)));
        }
    });
}

#[test]
fn a_full_pair_refuses_and_a_session_outlasts_its_packets() {
    let rig = &mut rigs(&["crypto_openssl_full"], 1, 2)[0];
    let sa = Sa::new(&*rig.device, GCM, false).unwrap();
    let sequences = 1..=MOST_IN_FLIGHT as u64;
    assert!(sequences.clone().all(|sequence| rig.seal(&sa, 50, sequence)));
    assert!(!rig.seal(&sa, 50, 1000));
    let expected = sequences.map(|it| (sa.sealed_in_software(50, it), Completion::Done));
    let expected = Vec::from_iter(expected);

    drop(sa);
    assert!(Sa::new(&*rig.device, GCM, false).is_none(), "one of the two sessions is in use");
    assert_eq!(rig.collect(MOST_IN_FLIGHT), expected);
    assert!(Sa::new(&*rig.device, GCM, false).is_some());
}

#[test]
fn what_a_device_cannot_be_given_fails_in_its_turn() {
    let rig = &mut rigs(&["crypto_openssl_turn"], 1, 2)[0];
    let sa = Sa::new(&*rig.device, GCM, false).unwrap();
    let operation = sa.opener.prepare(&mut sa.sealed_in_software(100, 1), 1).unwrap();
    let foreign = Session(Arc::new(()));
    for (length, session) in [(99 + 36, &sa.opening), (200, &foreign)] {
        assert!(rig.seal(&sa, 50, 1));
        let packet = rig.pool.allocate(&[&OUTER, &payload(length)]).unwrap();
        assert!(rig.pair.submit(packet, OUTER.len(), &operation, session).is_ok());
    }
    let completions = Vec::from_iter(rig.collect(4).into_iter().map(|it| it.1));
    assert_eq!(completions, [Completion::Done, Completion::Failed].repeat(2));
}

#[test]
fn a_device_that_will_not_do_is_named_with_the_cause() {
    let error = |name| open(&[name], 3, 2).err().unwrap().to_string();
    assert!(error("crypto_missing0").starts_with("cannot create \"crypto_missing0\""));
    assert_eq!(
        error("crypto_openssl_few,max_nb_queue_pairs=2"),
        "crypto_openssl_few can serve 2 workers, and would have 3; list more devices"
    );
    assert!(Sa::new(&*open(&["crypto_null0"], 1, 2).unwrap().device, GCM, false).is_none());
}
