use super::*;

const GROUPS: [Group; 4] = [Group::Modp2048, Group::P256, Group::P384, Group::X25519];

fn bytes(digits: &str) -> Vec<u8> {
    hex::decode(digits.replace(' ', "")).unwrap()
}

#[test]
fn both_sides_get_one_secret_of_the_groups_length() {
    for (group, lens) in GROUPS.into_iter().zip([(256, 256), (64, 32), (96, 48), (32, 32)]) {
        let [one, other, third] = [(); 3].map(|()| Ephemeral::new(group).unwrap());
        let secret = one.agree(other.public()).unwrap();
        assert_eq!(secret, other.agree(one.public()).unwrap());
        assert_ne!(secret, one.agree(third.public()).unwrap());
        assert_eq!((one.public().len(), secret.expose().len()), lens);
    }
}

#[test]
fn p256_gives_the_values_of_rfc_5903() {
    let private = bytes("C88F01F5 10D9AC3F 70A292DA A2316DE5 44E9AAB8 AFE84049 C62A9C57 862D1433");
    let public = "DAD0B653 94221CF9 B051E1FE CA5787D0 98DFE637 FC90B9EF 945D0C37 72581180 \
                  5271A046 1CDB8252 D61F1C45 6FA3E59A B1F45B33 ACCF5F58 389E0577 B8990BB3";
    let peer = "D12DFB52 89C8D4F8 1208B702 70398C34 2296970A 0BCCB74C 736FC755 4494BF63 \
                56FBF3CA 366CC23E 8157854C 13C58D6A AC23F046 ADA30F83 53E74F33 039872AB";
    let shared = "D6840F6B 42F6EDAF D13116E0 E1256520 2FEF8E9E CE7DCE03 812464D0 4B9442DE";
    let key = PrivateKey::from_private_key(&agreement::ECDH_P256, &private).unwrap();
    let own = Ephemeral::on_curve(Group::P256, key, UNCOMPRESSED).unwrap();
    assert_eq!(own.public(), bytes(public));
    assert_eq!(own.agree(&bytes(peer)).unwrap().expose(), bytes(shared));
}

#[test]
fn modp_has_the_generator_two() {
    let own = Ephemeral::new(Group::Modp2048).unwrap();
    assert_eq!(own.agree(&[&[0; 255][..], &[2]].concat()).unwrap().expose(), own.public());
}

#[test]
fn values_of_another_length_are_refused() {
    for group in GROUPS {
        let own = Ephemeral::new(group).unwrap();
        for peer in [&[], &own.public()[1..], &[UNCOMPRESSED, own.public()].concat()] {
            assert!(own.agree(peer).unwrap_err().contains(&format!("has {} bytes", peer.len())));
        }
    }
}

#[test]
fn values_outside_the_group_are_refused() {
    for group in GROUPS {
        let own = Ephemeral::new(group).unwrap();
        let zero = vec![0; own.public().len()];
        let (mut one, mut bent) = (zero.clone(), own.public().to_vec());
        one[if group == Group::X25519 { 0 } else { zero.len() - 1 }] = 1;
        bent[9] ^= 1;
        let beyond = vec![0xff; zero.len()];
        let invalid = match group {
            Group::X25519 => vec![zero, one],
            Group::Modp2048 => vec![zero, one, beyond],
            Group::P256 | Group::P384 => vec![zero, one, beyond, bent],
        };
        for peer in invalid {
            assert!(own.agree(&peer).unwrap_err().contains("not valid"), "{group:?}");
        }
    }
}
