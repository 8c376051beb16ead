//! Decryption, as text.

use ngfwd_api::tls::Tls;

use super::cells::{duration, listing, or_dash};
use crate::terminal::{self, number};

pub(super) fn tls(tls: &Tls) -> String {
    if tls.rules.is_empty() && tls.decrypted == 0 {
        return "nothing is decrypted: the configuration has no [[tls.decrypt]]\n".into();
    }
    let [now, most, decrypted, exempt, passed, cut, signed] = [
        tls.connections,
        tls.max_connections,
        tls.decrypted,
        tls.exempt,
        tls.passed,
        tls.cut,
        tls.certificates_signed,
    ]
    .map(number);
    let [used, room] = [tls.buffer_bytes, tls.max_buffer_bytes].map(|it| number(it >> 20));
    let mut lines = vec![
        format!("now: {now} of {most} connections, with {used} of {room} MiB in buffers"),
        format!(
            "so far: {decrypted} decrypted, {cut} of them cut; {exempt} exempt; {passed} passed"
        ),
    ];
    lines.extend(tls.ca_expires.iter().map(|it| format!("CA: {signed} signed; expires {it}")));
    let rules =
        tls.rules.iter().map(|it| [it.name.clone(), it.line.to_string(), it.action.clone()]);
    let failures =
        tls.failures.iter().map(|it| [it.reason.clone(), number(it.count), it.explanation.clone()]);
    let exemptions = tls.exemptions.iter().map(|it| {
        let (name, left) = (or_dash(it.name.as_ref()), duration(it.seconds_left));
        [name, it.server.clone(), it.client.clone(), it.reason.clone(), left]
    });
    let columns = ["EXEMPTED", "SERVER", "CLIENT", "REASON", "ENDS IN"];
    [
        terminal::lines(lines),
        listing("rules", tls.rules.len() as u64, ["RULE", "LINE", "ACTION"], rules),
        listing("failures", tls.failures.len() as u64, ["FAILURE", "COUNT", "MEANING"], failures),
        listing("automatic exemptions", tls.exempted, columns, exemptions),
    ]
    .join("\n")
}
