/// The anomalies that parsers report, as `app-layer-event` spells them. A rule that names
/// another is rejected, so a name belongs here only once a parser raises it.
pub const ANOMALIES: &[&str] = &[];
