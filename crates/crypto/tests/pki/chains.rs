use ngfwd_crypto::Trust;
use rcgen::{
    ExtendedKeyUsagePurpose as Purpose, GeneralSubtree, IsCa, KeyIdMethod, KeyUsagePurpose,
    NameConstraints, SanType, date_time_ymd,
};

use crate::fixtures::{HOST, Holder, authority, id, in_year, judge, refused, trust};

fn family() -> [Holder; 3] {
    let root = Holder::root("root");
    let middle = root.issue("middle", authority);
    let leaf = middle.issue("leaf", |_| ());
    [root, middle, leaf]
}

#[test]
fn an_intermediate_may_come_from_either_side() {
    let [root, middle, leaf] = &family();
    judge(&trust(&[root], &[]), &[leaf, middle]).unwrap();
    judge(&trust(&[root], &[]), &[leaf, root, middle]).unwrap();
    judge(&trust(&[middle, root], &[]), &[leaf]).unwrap();
    judge(&trust(&[middle], &[]), &[leaf]).unwrap();
    refused(judge(&trust(&[root], &[]), &[leaf]), "CN=middle\", which is not a trusted authority");
}

#[test]
fn a_stranger_is_refused_even_under_a_trusted_name() {
    let [root, middle, leaf] = &family();
    let chain = [leaf, middle, root];
    refused(judge(&Trust::default(), &chain), "CN=root\", which is not a trusted authority");
    refused(judge(&trust(&[&Holder::root("other")], &[]), &chain), "not a trusted authority");
    refused(judge(&trust(&[&Holder::root("root")], &[]), &chain), "was not signed by");
    refused(judge(&trust(&[root], &[]), &[]), "no certificate");
    refused(judge(&trust(&[root], &[]), &[leaf; 9]), "more than 8");
}

#[test]
fn every_certificate_must_be_in_date_even_the_root() {
    let [root, middle, leaf] = &family();
    let at =
        |year| trust(&[root], &[]).verify(&[leaf.der(), middle.der()], &id(HOST), in_year(year));
    refused(at(2019), "CN=leaf\" is not valid until 2020-01-01 00:00 UTC");
    refused(at(2040), "CN=leaf\" expired on 2040-01-01 00:00 UTC");
    let old = root.issue("old", |params| {
        authority(params);
        params.not_after = date_time_ymd(2025, 1, 1);
    });
    let leaf = old.issue("leaf", |_| ());
    refused(judge(&trust(&[root], &[]), &[&leaf, &old]), "CN=old\" expired");
    refused(judge(&trust(&[&old], &[]), &[&leaf]), "CN=old\" expired");
}

#[test]
fn only_authorities_issue_and_only_within_their_limits() {
    let [root, middle, leaf] = &family();
    let trusted = trust(&[root], &[]);
    refused(judge(&trusted, &[&leaf.issue("child", |_| ()), leaf, middle]), "may not issue");
    refused(judge(&trusted, &[middle]), "marked as an authority");
    refused(Trust::default().add_authorities(leaf.der()), "not that of an authority");

    let clerk = root.issue("clerk", |params| {
        authority(params);
        params.key_usages = vec![KeyUsagePurpose::CrlSign];
    });
    refused(judge(&trusted, &[&clerk.issue("leaf", |_| ()), &clerk]), "may not issue");

    let narrow = root.issue("narrow", |params| {
        authority(params);
        let permitted_subtrees = vec![GeneralSubtree::DnsName("other.example".into())];
        params.name_constraints =
            Some(NameConstraints { permitted_subtrees, excluded_subtrees: vec![] });
    });
    refused(judge(&trusted, &[&narrow.issue("leaf", |_| ()), &narrow]), "may not vouch");
}

#[test]
fn a_certificate_must_be_meant_for_this() {
    let root = Holder::root("root");
    let with = |purposes: &[Purpose], usages: &[KeyUsagePurpose]| {
        let leaf = root.issue("leaf", |params| {
            params.extended_key_usages = purposes.to_vec();
            params.key_usages = usages.to_vec();
        });
        judge(&trust(&[&root], &[]), &[&leaf])
    };
    let ike = Purpose::Other(vec![1, 3, 6, 1, 5, 5, 7, 3, 17]);
    for purpose in [Purpose::ServerAuth, Purpose::ClientAuth, Purpose::Any, ike] {
        with(&[Purpose::CodeSigning, purpose], &[KeyUsagePurpose::DigitalSignature]).unwrap();
    }
    refused(with(&[Purpose::CodeSigning], &[]), "extended key usage");
    refused(with(&[], &[KeyUsagePurpose::KeyEncipherment]), "does not allow signatures");
}

#[test]
fn a_certificate_vouches_for_its_own_names_only() {
    let root = Holder::root("root");
    let leaf = root.issue("leaf.example", |params| {
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_identifier_method = KeyIdMethod::PreSpecified(vec![0xab, 0xcd]);
        params.subject_alt_names.extend([
            SanType::DnsName("*.wild.example".try_into().unwrap()),
            SanType::Rfc822Name("ops@example.org".try_into().unwrap()),
            SanType::IpAddress("192.0.2.1".parse().unwrap()),
            SanType::IpAddress("2001:db8::1".parse().unwrap()),
        ]);
    });
    let claim = |text| trust(&[&root], &[]).verify(&[leaf.der()], &id(text), in_year(2030));
    let subject = "o=EXAMPLE, cn=leaf.example";
    for text in ["GW.example", "Ops@example.org", "192.0.2.1", "2001:db8::1", "@#abcd", subject] {
        claim(text).unwrap();
    }
    for text in
        ["leaf.example", "a.wild.example", "@192.0.2.1", "CN=leaf.example", "O=Example, CN=root"]
    {
        refused(claim(text), "which are: \"O=Example, CN=leaf.example\", \"gw.example\"");
    }
}

#[test]
fn a_revoked_certificate_is_refused_at_any_depth() {
    let [root, middle, leaf] = &family();
    let (of_root, of_middle) = (&root.list(2030, &[]), &middle.list(2030, &[]));
    judge(&trust(&[root], &[of_root, of_middle]), &[leaf, middle]).unwrap();
    let without_leaf = trust(&[root], &[of_root, &middle.list(2030, &[leaf])]);
    refused(judge(&without_leaf, &[leaf, middle]), "CN=leaf\" (serial 6c656166) is revoked");
    judge(&without_leaf, &[&middle.issue("sibling", |_| ()), middle]).unwrap();
    for authorities in [&[root][..], &[root, middle]] {
        let without_middle = trust(authorities, &[&root.list(2030, &[middle]), of_middle]);
        refused(
            judge(&without_middle, &[leaf, middle]),
            "CN=middle\" (serial 6d6964646c65) is revoked",
        );
    }
}

#[test]
fn a_missing_stale_or_forged_list_fails_closed() {
    let [root, middle, leaf] = &family();
    let with = |lists: &[&str]| judge(&trust(&[root], lists), &[leaf, middle]);
    let (of_root, of_middle) = (&root.list(2030, &[]), &middle.list(2030, &[]));
    refused(with(&[of_root]), "no revocation list from \"O=Example, CN=middle\"");
    refused(with(&[of_middle]), "no revocation list from \"O=Example, CN=root\"");
    refused(
        with(&[of_root, &middle.list(2027, &[])]),
        "CN=middle\" has been stale since 2029-01-01",
    );
    refused(with(&[of_root, &Holder::root("middle").list(2030, &[])]), "its issuer did not sign");
}

#[test]
fn the_newest_list_counts_in_any_order() {
    let root = Holder::root("root");
    let leaf = root.issue("leaf", |_| ());
    let (old, new) = (root.list(2029, &[]), root.list(2030, &[&leaf]));
    for file in [format!("{old}{new}"), format!("{new}{old}")] {
        refused(judge(&trust(&[&root], &[&file]), &[&leaf]), "is revoked");
    }
}

#[test]
fn no_damage_to_a_certificate_passes() {
    let root = Holder::root("root");
    let (leaf, trusted) = (root.issue("leaf", |_| ()), trust(&[&root], &[]));
    let mut random = fastrand::Rng::with_seed(1);
    for at in 0..leaf.der().len() {
        let mut damaged = leaf.der().to_vec();
        damaged[at] ^= random.u8(1..);
        for der in [&damaged, &leaf.der()[..at]] {
            let error = trusted.verify(&[der], &id(HOST), in_year(2030)).unwrap_err();
            assert!(!error.contains(char::is_control), "{error:?}");
        }
    }
}
