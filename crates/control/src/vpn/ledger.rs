//! How far each static key's sequence numbers may have gone, in `state_dir/ipsec/sequences`.
//! Everything here blocks.
//!
//! After its header the file has a line for each key, and then the SHA-256 of all before.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ngfwd_crypto::Keying;
use ngfwd_wire::Cap;
use sha2::{Digest, Sha256};

use crate::clock::wall_clock;
use crate::files;

const HEADER: &str = "ngfwd sequence numbers, format ";
const FORMAT: &str = "1";
const FILE: &str = "sequences";
/// A key that was removed may come back, so its record stays while there is room.
const MOST_RECORDS: usize = 1 << 16;

/// Stands for a key, whichever tunnel, salt or HMAC it is used with.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct KeyName(String);

impl From<&Keying> for KeyName {
    fn from(keying: &Keying) -> Self {
        let digest = Sha256::new_with_prefix(HEADER).chain_update(keying.main_key()).finalize();
        Self(format!("{digest:x}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Record {
    /// No higher number has been sent.
    last: u64,
    /// Drawn with the record. If that is lost, the next one's IVs start somewhere else.
    iv_offset: u64,
    /// In Unix seconds.
    leased_at: u64,
}

/// Numbers that nobody has had before. They may be used once the ledger is saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Grant {
    pub(super) first: u64,
    pub(super) last: u64,
    pub(super) iv_offset: u64,
}

pub(super) struct Ledger {
    folder: PathBuf,
    /// The folder, locked against other daemons. After any failure it is opened anew.
    lock: Option<File>,
    records: BTreeMap<KeyName, Record>,
}

impl Ledger {
    pub(super) fn new(state_dir: &Path) -> Self {
        Self { folder: state_dir.join("ipsec"), lock: None, records: BTreeMap::new() }
    }

    /// So many numbers for each key. Once this returns, it holds across a power cut.
    pub(super) fn lease(&mut self, wanted: &[(KeyName, u64)]) -> Result<Vec<Grant>> {
        self.change(|records| {
            wanted.iter().map(|(key, count)| grant(records, key, *count)).collect()
        })
    }

    /// Takes back what follows each key's last number. Nothing may be sent afterwards.
    pub(super) fn settle(&mut self, positions: &[(KeyName, u64)]) -> Result<()> {
        self.change(|records| {
            for (key, last) in positions {
                records.entry(key.clone()).and_modify(|record| record.last = *last);
            }
            Ok(())
        })
    }

    fn change<T>(
        &mut self,
        edit: impl FnOnce(&mut BTreeMap<KeyName, Record>) -> Result<T>,
    ) -> Result<T> {
        let path = self.folder.join(FILE);
        let attempt = || {
            let lock = self.lock.take().map_or_else(|| self.open(), Ok)?;
            // A failing disk must not use up a key's numbers.
            let mut records = self.records.clone();
            let result = edit(&mut records)?;
            forget_oldest(&mut records);
            files::replace(&self.folder, &path, render(&records).as_bytes()).map_err(nameless)?;
            lock.sync_all()?;
            (self.records, self.lock) = (records, Some(lock));
            anyhow::Ok(result)
        };
        attempt().with_context(|| format!("cannot keep sequence numbers in {}", path.display()))
    }

    fn open(&mut self) -> Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        // The folder's own name must outlast a power cut too.
        File::open(self.folder.join(".."))?.sync_all()?;
        let lock = File::open(&self.folder)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another daemon keeps its own there"),
            other => other?,
        }
        let stored = match fs::read(self.folder.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => parse(&other?)?,
        };
        for (key, record) in stored {
            let known = self.records.entry(key).or_insert(record);
            known.last = known.last.max(record.last);
        }
        Ok(lock)
    }
}

/// Without the temporary file's random name, which would make each retry a new failure to log.
fn nameless(error: io::Error) -> io::Error {
    error.raw_os_error().map_or_else(|| error.kind().into(), io::Error::from_raw_os_error)
}

fn grant(records: &mut BTreeMap<KeyName, Record>, key: &KeyName, count: u64) -> Result<Grant> {
    let mut random = [0; 8];
    aws_lc_rs::rand::fill(&mut random).map_err(|_| anyhow!("there are no random numbers"))?;
    let fresh = Record { last: 0, iv_offset: u64::from_ne_bytes(random), leased_at: 0 };
    let record = records.entry(key.clone()).or_insert(fresh);
    let last = record.last.checked_add(count).context("a key has no numbers left")?;
    let first = std::mem::replace(&mut record.last, last) + 1;
    record.leased_at = wall_clock().secs();
    Ok(Grant { first, last, iv_offset: record.iv_offset })
}

fn forget_oldest(records: &mut BTreeMap<KeyName, Record>) {
    let excess = records.len().saturating_sub(MOST_RECORDS);
    if Cap::StaticKeys.hit_if(excess > 0) {
        let mut ages = Vec::from_iter(records.iter().map(|(key, it)| (it.leased_at, key.clone())));
        ages.sort_unstable();
        ages.iter().take(excess).for_each(|(_, key)| _ = records.remove(key));
    }
}

fn render(records: &BTreeMap<KeyName, Record>) -> String {
    let mut text = format!("{HEADER}{FORMAT}\n");
    for (KeyName(key), Record { last, iv_offset, leased_at }) in records {
        writeln!(text, "{key} {last} {iv_offset} {leased_at}").expect("it writes to memory");
    }
    format!("{text}{:x}\n", Sha256::digest(&text))
}

fn parse(bytes: &[u8]) -> Result<Vec<(KeyName, Record)>> {
    const DAMAGED: &str = "the file is damaged; change the static keys, and then remove it";
    let text = str::from_utf8(bytes).ok().context(DAMAGED)?;
    let format =
        text.lines().next().and_then(|line| line.strip_prefix(HEADER)?.parse::<u32>().ok());
    let format = format.context(DAMAGED)?.to_string();
    ensure!(format == FORMAT, "the file has format {format}, from a later release");
    let (body, digest) = text.split_at(text.trim_end().rfind('\n').context(DAMAGED)? + 1);
    ensure!(digest.trim_end() == format!("{:x}", Sha256::digest(body)), DAMAGED);
    let record = |line: &str| {
        let mut fields = line.split(' ');
        let key = KeyName(fields.next()?.into());
        let mut number = || fields.next()?.parse().ok();
        Some((key, Record { last: number()?, iv_offset: number()?, leased_at: number()? }))
    };
    body.lines().skip(1).map(record).collect::<Option<_>>().context(DAMAGED)
}

/// Reads `bytes` as a file, and as all of one but its digest. Returns whether that holds a record.
#[cfg(feature = "fuzz")]
pub fn fuzz(bytes: &[u8]) -> bool {
    drop(parse(bytes));
    let digest = format!("{:x}\n", Sha256::digest(bytes));
    let Ok(stored) = parse(&[bytes, digest.as_bytes()].concat()) else { return false };
    let records = BTreeMap::from_iter(stored);
    let again = parse(render(&records).as_bytes()).expect("a saved ledger opens");
    assert_eq!(BTreeMap::from_iter(again), records);
    !records.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> KeyName {
        KeyName(name.into())
    }

    fn lease(ledger: &mut Ledger, name: &str) -> Result<Grant, String> {
        ledger.lease(&[(key(name), 100)]).map(|all| all[0]).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_crash_skips_the_lease_and_a_clean_stop_skips_nothing() {
        let state = tempfile::tempdir().unwrap();
        let start = || Ledger::new(state.path());
        let first = lease(&mut start(), "a").unwrap();
        let mut ledger = start();
        assert_eq!(lease(&mut ledger, "a").unwrap(), Grant { first: 101, last: 200, ..first });
        assert_eq!(lease(&mut ledger, "b").unwrap().first, 1);
        ledger.settle(&[(key("a"), 130)]).unwrap();
        drop(ledger);
        assert_eq!(lease(&mut start(), "a").unwrap(), Grant { first: 131, last: 230, ..first });

        fs::remove_dir_all(state.path()).unwrap();
        let again = lease(&mut start(), "a").unwrap();
        assert!(again.first == 1 && again.iv_offset != first.iv_offset);
    }

    #[test]
    fn a_folder_that_is_lost_meanwhile_is_made_again_with_all_records() {
        let state = tempfile::tempdir().unwrap();
        let mut ledger = Ledger::new(state.path());
        let first = lease(&mut ledger, "a").unwrap();
        fs::remove_dir_all(state.path()).unwrap();
        assert!(lease(&mut ledger, "a").unwrap_err().contains("cannot keep sequence numbers"));
        assert_eq!(lease(&mut ledger, "a").unwrap(), Grant { first: 101, last: 200, ..first });
    }

    #[test]
    fn no_damage_goes_unnoticed() {
        let state = tempfile::tempdir().unwrap();
        let path = state.path().join("ipsec").join(FILE);
        let mut holder = Ledger::new(state.path());
        lease(&mut holder, "a").unwrap();
        let refusal = || lease(&mut Ledger::new(state.path()), "a").unwrap_err();
        assert!(refusal().contains("another daemon"));
        drop(holder);
        let good = fs::read(&path).unwrap();
        for at in 0..good.len() - 1 {
            let mut flipped = good.clone();
            flipped[at] ^= 1;
            assert!(parse(&flipped).is_err() && parse(&good[..at]).is_err(), "{at}");
        }
        for (text, why) in [("", "damaged"), (&*format!("{HEADER}2\n"), "later release")] {
            fs::write(&path, text).unwrap();
            assert!(refusal().contains(why));
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
        }
    }

    /// Every later release must open this.
    #[test]
    fn format_one_opens_whole() {
        let body = "ngfwd sequence numbers, format 1\nab 7 8 9\n";
        let records = parse(format!("{body}{:x}\n", Sha256::digest(body)).as_bytes()).unwrap();
        assert_eq!(records, [(key("ab"), Record { last: 7, iv_offset: 8, leased_at: 9 })]);
    }
}
