//! Small parsers of what is kept in files, or told by Linux, a resolver or the API's clients,
//! chosen by the first byte.

mod machine;
mod named_files;
mod record;

use ngfwd_control::fuzz;
use ngfwd_protocols::Lookup;

use crate::Reached;

pub fn stores(input: &[u8]) -> Reached {
    is_accepted(input);
    !input.is_empty()
}

/// Whether the chosen parser makes something of the input.
pub fn is_accepted(input: &[u8]) -> bool {
    let Some((kind, bytes)) = input.split_first() else { return false };
    match kind & 7 {
        0 => fuzz::ledger(bytes),
        1 => named_files::prefixes(bytes),
        2 => named_files::key(bytes),
        3 => network(&String::from_utf8_lossy(bytes)),
        4 => lookup(bytes),
        5 => record::log(input),
        6 => !fuzz::opened_sockets(&String::from_utf8_lossy(bytes)).is_empty(),
        _ => machine::examine(input),
    }
}

fn network(text: &str) -> bool {
    let Some(network) = fuzz::network_in_request(text) else { return false };
    assert_eq!(fuzz::network_in_request(&network.to_string()), Some(network));
    true
}

fn lookup(message: &[u8]) -> bool {
    let Some(lookup) = Lookup::read(message) else { return false };
    if let Ok(name) = str::from_utf8(lookup.name()) {
        let query = Lookup::write(lookup.id, name, false);
        let again = Lookup::read(&query).expect("a written query reads");
        assert_eq!((again.id, again.name()), (lookup.id, lookup.name()));
    }
    lookup.addresses().count() > 0
}
