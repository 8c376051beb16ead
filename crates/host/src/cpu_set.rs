//! Sets of CPUs, as Linux writes them.

use std::collections::BTreeSet;

pub(crate) type CpuSet = BTreeSet<usize>;

/// `0-3,8`. Linux writes a set that it never allocated as `(null)`.
pub(crate) fn from_list(text: &str) -> Option<CpuSet> {
    let mut cpus = CpuSet::new();
    for part in text.split(',').filter(|part| !matches!(*part, "" | "(null)")) {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        cpus.extend((first.parse::<u16>().ok()?..=last.parse().ok()?).map(usize::from));
    }
    Some(cpus)
}

/// `ff,00000003`: words of 32 bits, the highest first.
pub(crate) fn from_mask(text: &str) -> Option<CpuSet> {
    let mut cpus = CpuSet::new();
    for (index, word) in text.rsplit(',').enumerate() {
        let word = u32::from_str_radix(word, 16).ok()?;
        cpus.extend((0..32).filter(|bit| word >> bit & 1 == 1).map(|bit| 32 * index + bit));
    }
    Some(cpus)
}

pub(crate) fn list(cpus: &CpuSet) -> String {
    let cpus = Vec::from_iter(cpus.iter().copied());
    let runs = cpus.chunk_by(|cpu, next| cpu + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    Vec::from_iter(runs).join(",")
}

/// For a sentence.
pub(crate) fn named(cpus: &CpuSet) -> String {
    format!("{} {}", if cpus.len() == 1 { "CPU" } else { "CPUs" }, list(cpus))
}

#[cfg(test)]
mod tests {
    use super::{CpuSet, from_list, from_mask, list};

    #[test]
    fn lists_come_back_as_they_were() {
        for text in ["", "0", "0-1", "0,2-5,64-127,200"] {
            assert_eq!(list(&from_list(text).unwrap()), text);
        }
        assert_eq!(from_list("(null)"), Some(CpuSet::new()));
        assert_eq!([from_list("1-"), from_list("0-99999999999")], [None, None]);
    }

    #[test]
    fn a_mask_ends_with_its_lowest_word() {
        assert_eq!(list(&from_mask("05,80000003").unwrap()), "0-1,31-32,34");
    }
}
