use ngfwd_config::{Floods, Scope, ZoneId};

use crate::{load, refused, warned};

#[test]
fn floods_take_their_settings() {
    let config = load("[floods]\nsyn_cookies = false\nsyn_cookie_threshold = 0\nerror_rate = 5");
    let expected = Floods {
        syn_cookies: false,
        syn_cookie_threshold: Some(0),
        error_rate: 5,
        host_rate: 20_000,
    };
    assert_eq!(config.floods, expected);
    warned("[floods]\nsyn_cookie_threshold = 2048\n[flows]\nmax = 2048", "max is 2048");
}

#[test]
fn a_limit_is_for_each_source_unless_it_says_otherwise() {
    let config = load(
        "[[limits]]\nname = 'a'\nfrom = 'lan'\nrate = 9\n[[limits]]\nper = 'zone'\nconnections = 7",
    );
    let [a, b] = &config.limits[..] else { panic!("two limits") };
    assert_eq!((&*a.name, a.per, a.connections, a.rate), ("a", Scope::Source, None, Some(9)));
    assert_eq!((&*b.name, b.per, b.connections, b.rate), ("line-11", Scope::Zone, Some(7), None));
    assert_eq!(a.selector.from, Some(vec![ZoneId(1)]));

    refused("[[limits]] #!\nfrom = 'lan'", "connections, rate or both");
    refused("[[limits]]\nrate = 1_000_001", "from 1 to 1000000");
    refused("[[limits]]\nper = 'host'", r#"one of ["source", "zone"]"#);
}

#[test]
fn ftp_can_be_moved_or_turned_off() {
    let ports = |list: &str| load(&format!("[flows]\nftp_ports = {list}")).flows.ftp_ports;
    assert_eq!((ports("[21, 2121]"), ports("[]")), (vec![21, 2121], vec![]));
}
