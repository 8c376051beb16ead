//! `[ips]` in the engine's terms. Neither crate knows the other.

use ngfwd_config::{self as config, Ips};
use ngfwd_inspect::{
    Dialect, Exception, Limit, Location, Profile, RuleOptions, Selection, Settings, Tuning, Verb,
};

pub(crate) fn options(ips: &Ips) -> RuleOptions {
    let tuning = Tuning {
        profile: ips.profile.map(profile),
        choices: ips.choices.iter().map(|(to, which)| (verb(*to), selection(which))).collect(),
        choice_files: ips.choice_files.iter().map(|(to, path)| (verb(*to), path.clone())).collect(),
        modify_files: ips.modify_files.clone(),
        threshold_files: ips.threshold_files.clone(),
        exceptions: ips.exceptions.iter().map(exception).collect(),
    };
    let (paths, variables) = (ips.rules.clone(), ips.variables.clone());
    RuleOptions {
        paths,
        variables,
        lists: ips.lists.clone(),
        dialect: ips.dialect.map(dialect),
        tuning,
    }
}

pub(crate) fn settings(ips: &Ips) -> Settings {
    let mut stock = Settings::default();
    for &(cause, drops) in &ips.drops_at {
        stock.drop_at.retain(|&known| known != limit(cause));
        stock.drop_at.extend(drops.then_some(limit(cause)));
    }
    Settings {
        stream_depth: ips.stream_depth.unwrap_or(stock.stream_depth),
        body_depth: ips.body_depth.unwrap_or(stock.body_depth),
        memory: ips.memory.map_or(stock.memory, |bytes| bytes.try_into().unwrap_or(usize::MAX)),
        alert_only: ips.alert_only,
        ..stock
    }
}

fn selection(config::Selection { text, file, line }: &config::Selection) -> Selection {
    Selection { text: text.clone(), at: Location { file: file.clone(), line: *line } }
}

fn exception(exception: &config::Exception) -> Exception {
    let config::Exception { rules, source, destination, either_way } = exception.clone();
    Exception { rules: rules.iter().map(selection).collect(), source, destination, either_way }
}

/// A function between two enums of one name, with the same variants.
macro_rules! translate {
    ($function:ident, $kind:ident: $($variant:ident)*) => {
        fn $function(value: config::$kind) -> $kind {
            match value {
                $(config::$kind::$variant => $kind::$variant,)*
            }
        }
    };
}

translate!(dialect, Dialect: Suricata Snort2 Snort3);
translate!(profile, Profile: Connectivity Balanced Security MaxDetect);
translate!(verb, Verb: Enable Disable Drop Reject Alert);
translate!(
    limit,
    Limit: Memory Work Backtracking Malformed Oversized Decompression StreamDepth BodyDepth
);
