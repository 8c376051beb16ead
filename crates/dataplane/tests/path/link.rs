use std::time::Duration;

use ngfwd_dataplane::LinkChange::{Lowered, Raised};
use ngfwd_dataplane::LinkMirror;
use ngfwd_wire::Link;

use crate::lab::*;

#[derive(Clone, Copy)]
struct Socket {
    plugged: bool,
    enabled: bool,
}

impl Link for Socket {
    fn is_up(&mut self) -> bool {
        self.plugged && self.enabled
    }

    fn set_up(&mut self, up: bool) -> bool {
        self.enabled = up;
        true
    }
}

#[test]
fn loss_of_link_crosses_the_wire_and_so_does_its_return() {
    let at = |seconds| START + Duration::from_secs(seconds);
    let mut links = [Socket { plugged: true, enabled: true }; 4];
    let mut mirror = LinkMirror::new(&config(""), START);
    assert_eq!(mirror.poll(&mut links, at(1)), []);
    links[2].plugged = false;
    assert_eq!(mirror.poll(&mut links, at(2)), [Lowered { port: 3 }]);
    assert_eq!(mirror.poll(&mut links, at(60)), []);
    assert_eq!(links.map(|link| link.enabled), [true, true, true, false]);

    // The other cable is pulled meanwhile, which shows only after time to negotiate.
    (links[2].plugged, links[3].plugged) = (true, false);
    assert_eq!(mirror.poll(&mut links, at(61)), [Raised { port: 3 }]);
    assert_eq!(mirror.poll(&mut links, at(65)), []);
    assert_eq!(mirror.poll(&mut links, at(71)), [Lowered { port: 2 }]);
    mirror.release(&mut links);
    assert_eq!(links.map(|link| link.enabled), [true; 4]);
}

#[test]
fn it_can_be_turned_off() {
    let mut config = config("");
    config.wires.propagate_link = false;
    let mut links = [true, false, true, true].map(|plugged| Socket { plugged, enabled: true });
    let later = START + Duration::from_secs(60);
    assert_eq!(LinkMirror::new(&config, START).poll(&mut links, later), []);
}
