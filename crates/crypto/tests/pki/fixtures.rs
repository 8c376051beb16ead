use std::fmt::Debug;
use std::time::SystemTime;

use ngfwd_crypto::{Identity, PeerKey, Trust};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, DistinguishedName,
    DnType, IsCa, Issuer, KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};

pub(crate) const HOST: &str = "gw.example";

pub(crate) fn id(text: &str) -> Identity {
    text.parse().unwrap()
}

pub(crate) fn in_year(year: i32) -> SystemTime {
    date_time_ymd(year, 6, 1).into()
}

#[track_caller]
pub(crate) fn refused<T: Debug>(result: Result<T, String>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.contains(words), "{error}");
}

/// A certificate for 2020 to 2040, and its key.
pub(crate) struct Holder {
    params: CertificateParams,
    pub key: KeyPair,
    pub certificate: rcgen::Certificate,
}

impl Holder {
    pub(crate) fn new(
        name: &str,
        key: KeyPair,
        issuer: Option<&Self>,
        change: impl FnOnce(&mut CertificateParams),
    ) -> Self {
        let mut params = CertificateParams::new([HOST.to_owned()]).unwrap();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, "Example");
        params.distinguished_name.push(DnType::CommonName, name);
        params.serial_number = Some(name.as_bytes().to_vec().into());
        (params.not_before, params.not_after) =
            (date_time_ymd(2020, 1, 1), date_time_ymd(2040, 1, 1));
        change(&mut params);
        let certificate = match issuer {
            Some(issuer) => {
                params.signed_by(&key, &Issuer::from_params(&issuer.params, &issuer.key))
            }
            None => params.self_signed(&key),
        };
        Self { certificate: certificate.unwrap(), params, key }
    }

    pub(crate) fn root(name: &str) -> Self {
        Self::new(name, KeyPair::generate().unwrap(), None, authority)
    }

    pub(crate) fn issue(&self, name: &str, change: impl FnOnce(&mut CertificateParams)) -> Self {
        Self::new(name, KeyPair::generate().unwrap(), Some(self), change)
    }

    /// As PEM, and good for two years.
    pub(crate) fn list(&self, year: i32, revoked: &[&Self]) -> String {
        let this_update = date_time_ymd(year, 1, 1);
        let entry = |holder: &&Self| RevokedCertParams {
            serial_number: holder.params.serial_number.clone().unwrap(),
            revocation_time: this_update,
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update,
            next_update: date_time_ymd(year + 2, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: revoked.iter().map(entry).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(&Issuer::from_params(&self.params, &self.key)).unwrap().pem().unwrap()
    }

    pub(crate) fn der(&self) -> &[u8] {
        self.certificate.der()
    }
}

pub(crate) fn authority(params: &mut CertificateParams) {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.subject_alt_names.clear();
}

pub(crate) fn trust(authorities: &[&Holder], lists: &[&str]) -> Trust {
    let mut trust = Trust::default();
    authorities.iter().for_each(|one| trust.add_authorities(one.der()).unwrap());
    lists.iter().for_each(|list| trust.add_revocation_lists(list.as_bytes()).unwrap());
    trust
}

/// In 2030.
pub(crate) fn judge(trust: &Trust, chain: &[&Holder]) -> Result<PeerKey, String> {
    let chain: Vec<_> = chain.iter().map(|holder| holder.der()).collect();
    trust.verify(&chain, &id(HOST), in_year(2030))
}
