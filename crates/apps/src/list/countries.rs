//! The addresses of some countries, from a database in MaxMind's format.

use std::collections::HashMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use maxminddb::{MaxMindDbError, Reader, WithinOptions, path};

/// `countries` are codes of two capital letters.
pub(super) fn ranges(
    bytes: &[u8],
    countries: &[String],
) -> Result<Vec<RangeInclusive<IpAddr>>, String> {
    let found =
        gather(bytes, countries).map_err(|error| format!("is not an MMDB file: {error}"))?;
    if found.is_empty() {
        Err("has no address in any of those countries".into())
    } else {
        Ok(found)
    }
}

fn gather(
    bytes: &[u8],
    countries: &[String],
) -> Result<Vec<RangeInclusive<IpAddr>>, MaxMindDbError> {
    let (reader, mut ranges) = (Reader::from_source(bytes)?, Vec::new());
    // Millions of networks share a few hundred records.
    let mut verdicts = HashMap::new();
    for found in reader.networks(WithinOptions::default())? {
        let found = found?;
        let is_wanted = *verdicts.entry(found.offset()).or_insert_with(|| {
            // As MaxMind and DB-IP have it, and as IPinfo and others do.
            let places =
                [&path!["country", "iso_code"][..], &path!["country_code"], &path!["country"]];
            let code =
                places.into_iter().find_map(|place| found.decode_path::<&str>(place).ok()?);
            countries.iter().any(|country| Some(&**country) == code)
        });
        if is_wanted {
            let network = found.network()?;
            let network = IpNet::new(network.ip(), network.prefix());
            ranges.extend(network.map(|it| it.network()..=it.broadcast()));
        }
    }
    Ok(ranges)
}
