//! NUMA nodes and their hugepages.

use std::collections::BTreeMap;

use super::Fact;
use super::tree::{Tree, field, number};
use crate::cpu_set::{CpuSet, from_list};

pub(crate) struct Node {
    pub(crate) cpus: CpuSet,
    /// By the bytes of a page.
    pub(crate) hugepages: Fact<BTreeMap<usize, Pages>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Pages {
    pub(crate) reserved: usize,
    pub(crate) free: usize,
}

pub(super) fn nodes(root: &Tree) -> Fact<BTreeMap<usize, Node>> {
    let read = |cpus: Tree, memory: Tree| {
        Fact::Ok(Node {
            cpus: cpus.parse(from_list)?,
            hugepages: hugepages(&memory.at("hugepages")),
        })
    };
    let nodes = root.at("sys/devices/system/node").numbered("node")?;
    if nodes.is_empty() {
        let only = read(root.at("sys/devices/system/cpu/online"), root.at("sys/kernel/mm"))?;
        return Ok(BTreeMap::from([(0, only)]));
    }
    nodes.into_iter().map(|(id, node)| Ok((id, read(node.at("cpulist"), node)?))).collect()
}

fn hugepages(folder: &Tree) -> Fact<BTreeMap<usize, Pages>> {
    let mut sizes = BTreeMap::new();
    for name in folder.entries()? {
        let Some(size) = name.strip_prefix("hugepages-").and_then(kilobytes) else { continue };
        let pages = |text: &str| number(text).filter(|pages| pages.checked_mul(size).is_some());
        let count = |file| folder.at(&name).at(file).parse(pages);
        sizes.insert(
            size,
            Pages { reserved: count("nr_hugepages")?, free: count("free_hugepages")? },
        );
    }
    Ok(sizes)
}

pub(super) fn default_hugepage(root: &Tree) -> Fact<usize> {
    root.at("proc/meminfo").parse(|text| kilobytes(field(text, "Hugepagesize")?))
}

/// The one in brackets, of `always [madvise] never`.
pub(super) fn transparent_hugepages(root: &Tree) -> Fact<String> {
    let file = root.at("sys/kernel/mm/transparent_hugepage/enabled");
    file.parse(|modes| modes.split(['[', ']']).nth(1).map(String::from))
}

/// In bytes, and never none.
fn kilobytes(text: &str) -> Option<usize> {
    number(text.strip_suffix("kB")?.trim())?.checked_mul(1024).filter(|&bytes| bytes > 0)
}
