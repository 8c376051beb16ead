//! Configurations, lists, models, RADIUS, certificates and captures, chosen by the first byte.

use std::path::Path;

use ngfwd_apps::model::Model;
use ngfwd_apps::{List, Visit};
use ngfwd_capture::{Capture, Source};
use ngfwd_config::{Config, Control};
use ngfwd_crypto::{Credentials, Identity, Trust};

use crate::Reached;

pub fn files(input: &[u8]) -> Reached {
    let Some((kind, bytes)) = input.split_first() else { return false };
    match kind & 7 {
        0 => {
            let text = String::from_utf8_lossy(bytes);
            let path = Path::new("/nonexistent/ngfwd.toml");
            let control = Control::parse(&text, path);
            match Config::parse(&text, path) {
                Ok(config) => {
                    _ = config.devices();
                    assert_eq!(control.ok(), Some(config.control));
                }
                Err(error) => assert!(!error.to_string().is_empty()),
            }
        }
        1 => {
            if let Ok(list) = List::read(bytes, &["DE".into()][..usize::from(kind >> 3 & 1)]) {
                list.has_address([192, 0, 2, 1].into());
                let name = b"www.example".iter().copied().collect();
                list.has_visit(&Visit { name, path: b"/a".iter().copied().collect() });
            }
        }
        2 => drop(Model::from_bytes(bytes)),
        3 => ngfwd_control::fuzz::radius(bytes),
        4 => keys_and_certificates(bytes),
        _ => capture(bytes),
    }
    true
}

fn keys_and_certificates(bytes: &[u8]) {
    let mut trust = Trust::default();
    _ = (trust.add_authorities(bytes), trust.add_revocation_lists(bytes));
    _ = Credentials::new(bytes, bytes).map(|it| it.subject().to_string());
    _ = Identity::from_payload(9, bytes).map(|it| it.to_string());
    _ = String::from_utf8_lossy(bytes).parse::<Identity>();
    _ = ngfwd_tls::Authority::load(bytes, bytes);
}

fn capture(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    if let Ok(capture) = Capture::open(Source::open(file.path()).unwrap()) {
        capture.shortening_cut_frames().read(|_| true).warnings(file.path());
    }
}
