use std::sync::Arc;

use ngfwd_crypto::{Credentials, Trust};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};

use super::world::*;
use crate::*;

pub(super) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(super) fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// The certificate is long enough for three fragments, and has its side as its serial number.
    fn issue(&self, side: usize) -> Arc<Credentials> {
        let mut names = vec![["a.example", "b.example"][side].to_owned()];
        names.extend((0..100).map(|number| format!("another-name-{number}.example")));
        let (mut params, key) =
            (CertificateParams::new(names).unwrap(), KeyPair::generate().unwrap());
        params.serial_number = Some((side as u64 + 1).into());
        let certificate = params.signed_by(&key, &self.0).unwrap();
        Arc::new(Credentials::new(certificate.der(), &key.serialize_der()).unwrap())
    }

    fn trust(&self, revoked_side: Option<u64>) -> Arc<Trust> {
        let revoke = |side: u64| RevokedCertParams {
            serial_number: (side + 1).into(),
            revocation_time: date_time_ymd(2020, 1, 1),
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2020, 1, 1),
            next_update: date_time_ymd(2040, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: revoked_side.map(revoke).into_iter().collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        let mut trust = Trust::default();
        trust.add_authorities(self.0.der()).unwrap();
        trust.add_revocation_lists(list.signed_by(&self.0).unwrap().der()).unwrap();
        Arc::new(trust)
    }

    pub(super) fn settings(&self) -> [PeerSettings; 2] {
        let mut both = settings();
        for (side, settings) in both.iter_mut().enumerate() {
            let (credentials, trust) = (self.issue(side), self.trust(None));
            settings.authentication = Authentication::Certificates { credentials, trust };
        }
        both
    }
}

fn trusting(mut settings: PeerSettings, new: Arc<Trust>) -> PeerSettings {
    if let Authentication::Certificates { trust, .. } = &mut settings.authentication {
        *trust = new;
    }
    settings
}

#[test]
fn long_certificates_cross_a_bad_network_in_fragments() {
    let settings = Authority::new("CA").settings();
    for seed in 0..20 {
        let mut world = World::new(settings.clone());
        world.weather = Some(fastrand::Rng::with_seed(seed));
        world.run(100);
        world.assert_settled();
        for end in &world.ends {
            assert!(end.sent.len() >= 4 && end.sent.iter().all(|it| it.payload.len() <= 1280 - 48));
        }
    }
}

#[test]
fn a_new_revocation_list_ends_only_the_sa_that_it_names() {
    let authority = Authority::new("CA");
    for judge in [0, 1] {
        let settings = authority.settings();
        let mut world = World::new(settings.clone());
        world.run(1);
        world.set(judge, trusting(settings[judge].clone(), authority.trust(Some(9))));
        world.run(10);
        world.assert_settled();

        world.allows_loss = true;
        world
            .set(judge, trusting(settings[judge].clone(), authority.trust(Some(1 - judge as u64))));
        assert!(world.ends[judge].inbound.is_empty());
        world.run(300);
        assert!(world.ends[judge].inbound.is_empty() && world.ends[judge].downs.len() == 1);
        assert!(world.failure(judge).contains("revoked"), "{}", world.failure(judge));
        assert!(world.failure(1 - judge).contains("with a certificate"));
    }
}

#[test]
fn a_rekey_notices_that_trust_has_run_out() {
    let mut world = World::new(Authority::new("CA").settings().map(|mut settings| {
        settings.ike_lifetime = std::time::Duration::from_secs(20 * 365 * 86_400);
        settings.child_lifetime = 2 * settings.ike_lifetime;
        settings
    }));
    world.run(1);
    world.allows_loss = true;
    world.leap(18 * 365 * 86_400);
    world.run(10);
    assert!(world.ends.iter().all(|end| end.outbound.is_none() && end.downs.len() == 1));
    assert!(world.failure(1).contains("revocation list"), "{}", world.failure(1));
}

#[test]
fn another_authority_or_a_key_will_not_do() {
    let [_, b] = Authority::new("CA").settings();
    let others = [Authority::new("Other").settings(), settings()];
    for ([a, _], reason) in others.into_iter().zip(["Other", "uses a pre-shared key"]) {
        let mut world = World::new([a, b.clone()]);
        world.run(1);
        assert!(world.ends.iter().all(|end| end.inbound.is_empty()));
        assert!(world.failure(1).contains(reason), "{}", world.failure(1));
    }
}
