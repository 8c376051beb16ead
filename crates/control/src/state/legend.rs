//! Finds this process's ports by the numbers that another gave them.

use std::collections::HashMap;

use ngfwd_config::Config;
use ngfwd_dataplane::Session;

#[derive(Default)]
pub(crate) struct Legend(Vec<Option<u16>>);

impl Legend {
    pub(crate) fn names(config: &Config) -> Vec<String> {
        config.ports.iter().map(|port| port.name.clone()).collect()
    }

    pub(crate) fn new(theirs: &[String], config: &Config) -> Self {
        let named = config.ports.iter().zip(0..).filter(|(port, _)| !port.is_vacant());
        let own: HashMap<_, _> = named.map(|(port, number)| (&port.name, number)).collect();
        Self(theirs.iter().map(|name| own.get(name).copied()).collect())
    }

    pub(crate) fn port(&self, theirs: u16) -> Option<u16> {
        *self.0.get(usize::from(theirs))?
    }

    /// A port that is missing here becomes one that workers refuse, and count.
    pub(crate) fn renumber(&self, session: &mut Session) {
        session.ingress = session.ingress.map(|port| self.port(port).unwrap_or(u16::MAX));
    }
}
