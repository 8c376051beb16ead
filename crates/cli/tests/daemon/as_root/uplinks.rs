//! A second uplink takes over, and hands back.

use crate::gateway::{self, PUBLIC, REMOTE, Workers, source_seen, with_one_and_two_workers};
use crate::{assert_downloads, wait_for_log};

const BACKUP: &str = "198.51.100.2";

with_one_and_two_workers!(on_loss_of_link);
with_one_and_two_workers!(on_a_failed_probe);

/// `steps` are what the provider does to fail and to heal, and what the daemon then says.
fn assert_fails_over(edit: impl FnOnce(String) -> String, steps: [(&str, &str); 2]) {
    let (office, daemon, _folder) = gateway::office(edit);
    let source = || source_seen(&office.client, REMOTE, 7000);
    ngfwd_lab::wait_until("the first uplink is used", || source() == PUBLIC).unwrap();
    for ((command, message), expected) in steps.into_iter().zip([BACKUP, PUBLIC]) {
        let earlier = daemon.log().matches(message).count();
        office.provider.run(command).unwrap();
        wait_for_log(&daemon, message, earlier + 1);
        assert_eq!(source(), expected);
        assert_downloads(&office.client, REMOTE, 100_000);
    }
}

fn on_loss_of_link(workers: Workers) {
    let fail = ("ip link set main down", r#"port "wan": link down"#);
    assert_fails_over(workers, [fail, ("ip link set main up", r#"port "wan": link up"#)]);
}

fn on_a_failed_probe(workers: Workers) {
    let via = r#"via = "203.0.113.1""#;
    let probed = format!("{via}\nprobe = {{ interval = \"300ms\" }}");
    let fail = ("ip address del 203.0.113.1/24 dev main", r#"203.0.113.1 on port "wan": down"#);
    let heal = ("ip address add 203.0.113.1/24 dev main", r#"203.0.113.1 on port "wan": up"#);
    assert_fails_over(|config| workers(config.replace(via, &probed)), [fail, heal]);
}
