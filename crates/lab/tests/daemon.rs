//! Two strongSwans with each other, which tells a fault in the lab from a fault in ngfwd.

mod as_root {
    use ngfwd_lab::{Authority, Host, KeyKind, StrongSwan, wait_until};
    use tempfile::TempDir;

    const SECRETS: &str = "secrets { ike { secret = only-for-this-test } }\n";
    const INITIATE: &str = "--initiate --child net --timeout 50";

    struct Pair {
        peers: [StrongSwan; 2],
        hosts: [Host; 2],
        folder: TempDir,
    }

    impl Pair {
        fn new() -> Self {
            let (hosts, folder) = ([(); 2].map(|()| Host::new().unwrap()), TempDir::new().unwrap());
            hosts[0].cable("eth0", &hosts[1], "eth0").unwrap();
            let peers = [1, 2].map(|side| {
                let host = &hosts[side - 1];
                host.configure("eth0", &format!("192.0.2.{side}/24"), "").unwrap();
                host.configure("lo", &format!("10.0.{side}.1/32"), "").unwrap();
                wait_until("the link is up", || host.has_link()).unwrap();
                StrongSwan::start(host, &folder.path().join(side.to_string()), "").unwrap()
            });
            Self { peers, hosts, folder }
        }

        fn load(&self, auth: &str) {
            for (peer, (near, far)) in self.peers.iter().zip([(1, 2), (2, 1)]) {
                let config = format!(
                    "connections {{
                        lab {{
                            version = 2
                            remote_addrs = 192.0.2.{far}
                            local {{
                                auth = {auth}
                                id = gw{near}.example
                            }}
                            remote {{
                                auth = {auth}
                                id = gw{far}.example
                            }}
                            children {{
                                net {{
                                    local_ts = 10.0.{near}.0/24
                                    remote_ts = 10.0.{far}.0/24
                                }}
                            }}
                        }}
                    }}
                    {SECRETS}"
                );
                peer.load(&config).unwrap();
            }
        }

        fn connect_and_ping(&self) {
            self.peers[0].swanctl(INITIATE).unwrap();
            self.hosts[0].run("ping -c 1 -w 30 -I 10.0.1.1 10.0.2.1").unwrap();
            let sas = self.peers[1].swanctl("--list-sas").unwrap();
            assert!(sas.contains("INSTALLED, TUNNEL-in-UDP"), "{sas}");
        }
    }

    #[test]
    fn strongswans_connect_with_a_pre_shared_key_and_take_leave() {
        let pair = Pair::new();
        pair.load("psk");
        pair.connect_and_ping();
        let [first, second] = pair.peers;
        first.stop().unwrap();
        wait_until("the peer hears of it", || second.log().contains("received DELETE")).unwrap();
    }

    #[test]
    fn strongswans_connect_with_certificates_until_one_is_revoked() {
        let pair = Pair::new();
        let folder = pair.folder.path().join("ca");
        let authority = Authority::new(&folder, "/O=The Lab/CN=CA", KeyKind::P384).unwrap();
        for (peer, (name, key)) in
            pair.peers.iter().zip([("gw1", KeyKind::Rsa), ("gw2", KeyKind::Ed25519)])
        {
            authority
                .issue(name, &format!("/CN={name}"), &format!("DNS:{name}.example"), key)
                .unwrap();
            peer.install(&authority, name).unwrap();
        }
        pair.load("pubkey");
        pair.connect_and_ping();

        pair.peers[0].swanctl("--terminate --ike lab --timeout 50").unwrap();
        authority.revoke("gw1").unwrap();
        pair.peers[1].install(&authority, "gw2").unwrap();
        pair.load("pubkey");
        assert!(pair.peers[0].swanctl(INITIATE).is_err());
        assert!(pair.peers[1].log().contains("certificate was revoked"));
    }
}
