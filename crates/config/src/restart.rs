//! What a running daemon cannot change, because its devices and tables were made to fit.

use crate::{Config, Mode, Port};

impl Config {
    /// Makes a configuration fit a daemon that was started with `written`, which its devices made
    /// into `started`. Returns the keys that had to keep their old values.
    ///
    /// If the ports themselves differ, no part of it is safe to apply, and the error says how.
    pub fn fit(&mut self, written: &Self, started: &Self) -> Result<Vec<String>, String> {
        if let Some(difference) = port_difference(written.links(), self.links()) {
            return Err(difference);
        }
        let (new, old) = (&self.dataplane, &written.dataplane);
        let mut kept = Vec::new();
        let mut note = |is_same: bool, key: &str| kept.extend((!is_same).then(|| key.to_owned()));
        note(new.cores == old.cores, "dataplane.cores");
        note(new.balance == old.balance, "dataplane.balance");
        note(new.event_device == old.event_device, "dataplane.event_device");
        note(new.crypto == old.crypto, "dataplane.crypto");
        note(new.crypto_devices == old.crypto_devices, "dataplane.crypto_device");
        let listens = |config: &Self| config.radius.as_ref().map(|it| it.listen);
        note(listens(self) == listens(written), "radius.listen");
        note(self.flows.max == written.flows.max, "flows.max");
        note(self.control.socket == written.control.socket, "control.socket");
        note(self.control.state_dir == written.control.state_dir, "control.state_dir");
        note(self.control.metrics == written.control.metrics, "control.metrics");
        let nodes =
            |config: &Self| config.ha.as_ref().map(|it| (it.mode, it.listen, it.peers.clone()));
        let has_same_nodes = nodes(self) == nodes(written);
        note(has_same_nodes, "ha");
        if !has_same_nodes {
            self.ha.clone_from(&started.ha);
        }
        for ((port, written), started) in
            self.ports.iter_mut().zip(written.links()).zip(&started.ports)
        {
            let key = |key| format!("ports.{}.{key}", written.name);
            let mac = |port: &Port| port.routed().and_then(|routed| routed.mac);
            note(port.mtu == written.mtu, &key("mtu"));
            note(mac(port) == mac(written), &key("mac"));
            let twin = |port: &Port| port.routed().and_then(|routed| routed.twin.clone());
            note(twin(port) == twin(written), &key("host"));
            note(new.cores != old.cores || port.workers == written.workers, &key("cores"));
            (port.mtu, port.workers) = (started.mtu, started.workers.clone());
            if let Mode::Routed(routed) = &mut port.mode {
                (routed.mac, routed.twin) = (mac(started), twin(started));
            }
        }
        let verify_checksums = new.verify_checksums;
        self.dataplane = crate::Dataplane { verify_checksums, ..started.dataplane.clone() };
        self.flows.max = started.flows.max;
        self.control = started.control.clone();
        self.size_tunnels();
        Ok(kept)
    }
}

fn port_difference(old: &[Port], new: &[Port]) -> Option<String> {
    let lacking = |ports: &[Port], others: &[Port]| {
        let lone = ports.iter().find(|port| others.iter().all(|other| other.name != port.name));
        lone.map(|port| port.name.clone())
    };
    if let Some(name) = lacking(new, old) {
        return Some(format!("port {name:?} is new"));
    } else if let Some(name) = lacking(old, new) {
        return Some(format!("port {name:?} is gone"));
    } else if old.iter().zip(new).any(|(old, new)| old.name != new.name) {
        return Some("the ports are in another order".into());
    }
    old.iter().zip(new).find_map(|(old, new)| {
        let what = match (old.device == new.device, old.peer() == new.peer()) {
            (true, true) => return None,
            (false, _) => "device",
            (_, false) => "wire",
        };
        Some(format!("the {what} of port {:?} has changed", new.name))
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const TEXT: &str = "ports.a = { interface = 'a0', zone = 'x', addresses = '10.0.0.1/24' }
        ports.b = { interface = 'b0', zone = 'y', addresses = '10.0.1.1/24', mtu = 1400 }\n";

    fn fit(text: &str) -> Result<(Config, Vec<String>), String> {
        let [written, mut new] = [TEXT, text].map(|it| Config::parse(it, Path::new("c")).unwrap());
        let mut started = written.clone();
        started.ports[0].mtu = Some(9000);
        new.fit(&written, &started).map(|kept| (new, kept))
    }

    #[test]
    fn what_needs_a_restart_is_named_and_the_rest_is_taken() {
        let more = "dataplane = { cores = [4, 5], verify_checksums = false }\nflows.max = 2048";
        let (config, kept) = fit(&(TEXT.replace("1400", "1300") + more)).unwrap();
        assert_eq!(kept, ["dataplane.cores", "flows.max", "ports.b.mtu"]);
        assert_eq!([0, 1].map(|it| config.ports[it].mtu), [Some(9000), Some(1400)]);
        assert_eq!((config.dataplane.workers(), &config.ports[0].workers[..]), (1, &[0][..]));
        assert_eq!((config.flows.max, config.dataplane.verify_checksums), (1 << 20, false));
        assert_eq!(fit(&TEXT.replace("10.0.1.1", "10.0.2.1")).unwrap().1, [""; 0]);
    }

    #[test]
    fn other_ports_are_refused() {
        let reversed = Vec::from_iter(TEXT.lines().rev()).join("\n");
        for (text, why) in [
            (TEXT.replace("ports.b", "ports.c"), r#"port "c" is new"#),
            (TEXT.replace("ports.b", "#"), r#"port "b" is gone"#),
            (TEXT.replace("b0", "b1"), r#"the device of port "b" has changed"#),
            (reversed, "the ports are in another order"),
        ] {
            assert_eq!(fit(&text).unwrap_err(), why);
        }
    }
}
