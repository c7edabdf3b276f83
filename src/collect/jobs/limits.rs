//! Ranks' RAM, cgroups and `/dev/shm`. What the ranks of a job share is read once for all of them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Instant;

use nix::sys::statvfs::statvfs;

use super::{Key, Principal, cgroup, libraries};
use crate::collect::readers::Readers;
use crate::collect::{Round, files};
use crate::sample::{Absence, Capacity, Limits, Reading};
use crate::text::MIB;

/// Between sweeps, a job whose RAM has risen by this much is read again, at most this often.
const RISE_BYTES: u64 = 8 * MIB;
const RISING_PERIOD_MS: u64 = 1500;
const MOST_DESCRIPTORS: usize = 4096;

/// The ranks' parent, and their cgroup.
type Brood = (u32, String);
/// Each rank, with its workers.
type Question = (Brood, Vec<(Key, Vec<u32>)>);

#[derive(Default)]
struct LastReading {
    at_ms: u64,
    resident_bytes: u64,
    is_awaited: bool,
}

pub struct LimitReader {
    readers: Readers<Question, (Brood, Vec<(Key, Limits)>)>,
    broods: BTreeMap<Brood, LastReading>,
    /// What came in this round.
    pub fresh: BTreeMap<Key, Limits>,
}

impl LimitReader {
    pub fn new() -> Self {
        let readers = Readers::new("limits", |(brood, ranks): Question, _| (brood, read(&ranks)));
        Self { readers, broods: BTreeMap::new(), fresh: BTreeMap::new() }
    }

    pub fn read(&mut self, round: Round, principals: &[Principal], deadline: Instant) {
        let mut broods: BTreeMap<Brood, Vec<&Principal>> = BTreeMap::new();
        for rank in principals.iter().filter(|principal| !principal.is_launcher) {
            let cgroup = rank.facts.as_ref().and_then(|facts| facts.cgroup.value()).cloned().unwrap_or_default();
            broods.entry((rank.parent_pid, cgroup)).or_default().push(rank);
        }
        self.broods.retain(|brood, _| broods.contains_key(brood));
        let mut questions = Vec::new();
        for (brood, ranks) in broods.into_iter().filter(|_| !self.readers.is_jammed()) {
            let resident_bytes = ranks.iter().map(|rank| rank.resident_bytes).sum();
            let last = self.broods.entry(brood.clone()).or_default();
            let is_rising =
                resident_bytes >= last.resident_bytes + RISE_BYTES && round.began_ms >= last.at_ms + RISING_PERIOD_MS;
            if !last.is_awaited && (round.is_sweep || is_rising || last.at_ms == 0) {
                *last = LastReading { at_ms: round.began_ms, resident_bytes, is_awaited: true };
                questions.push((brood, ranks.iter().map(|rank| (rank.key(), rank.workers.clone())).collect()));
            }
        }
        self.fresh.clear();
        for (brood, limits) in self.readers.ask(questions, deadline) {
            self.broods.entry(brood).and_modify(|last| last.is_awaited = false);
            self.fresh.extend(limits);
        }
    }
}

/// It can block.
fn read(ranks: &[(Key, Vec<u32>)]) -> Vec<(Key, Limits)> {
    let membership = ranks.iter().find_map(|((pid, _), _)| files::read_text(format!("/proc/{pid}/cgroup")).ok());
    let own = files::read_text("/proc/self/cgroup").unwrap_or_default();
    let cgroup = membership
        .map_or(Reading::UNSUPPORTED, |text| cgroup::tightest_limit(Path::new("/sys/fs/cgroup"), &text, &own));
    let mut mounts: BTreeMap<u64, Reading<Capacity>> = BTreeMap::new();
    let mut limits_of = |pid: u32, workers: &[u32]| {
        let path = format!("/proc/{pid}/root/dev/shm");
        let shared_memory = match fs::metadata(&path) {
            Ok(folder) => *mounts.entry(folder.dev()).or_insert_with(|| capacity(&path)),
            Err(error) => Reading::Absent(files::absence(&error)),
        };
        let is_full = shared_memory.get().is_some_and(|it| it.is_nearly_full());
        Some(Limits {
            anonymous_bytes: anonymous_bytes(pid)? + workers.iter().copied().filter_map(anonymous_bytes).sum::<u64>(),
            cgroup,
            shared_memory,
            uses_shared_memory: is_full.then(|| [pid].iter().chain(workers).copied().any(uses_shared_memory)),
        })
    };
    ranks.iter().filter_map(|(key, workers)| Some((*key, limits_of(key.0, workers)?))).collect()
}

/// Resident pages, less those that files and shared memory back.
fn anonymous_bytes(pid: u32) -> Option<u64> {
    let text = files::read_text(format!("/proc/{pid}/statm")).ok()?;
    let mut pages = text.split(' ').skip(1).map(|field| field.parse::<u64>().ok());
    Some(pages.next()??.saturating_sub(pages.next()??) * procfs::page_size())
}

fn capacity(path: &str) -> Reading<Capacity> {
    match statvfs(path) {
        // A tmpfs without a size has no blocks.
        Ok(mount) if mount.blocks() == 0 => Reading::UNSUPPORTED,
        Ok(mount) => Reading::Value(Capacity {
            total_bytes: mount.blocks().saturating_mul(mount.fragment_size()),
            used_bytes: mount.blocks().saturating_sub(mount.blocks_available()).saturating_mul(mount.fragment_size()),
        }),
        Err(_) => Reading::Absent(Absence::Failed),
    }
}

fn uses_shared_memory(pid: u32) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().take(MOST_DESCRIPTORS);
    let open =
        descriptors.filter_map(|entry| Some(fs::read_link(entry.ok()?.path()).ok()?.to_string_lossy().into_owned()));
    // Any Python that has made a lock has a semaphore there, and needs no more.
    open.chain(libraries::mapped_files(pid)).any(|name| name.contains("/dev/shm/") && !name.contains("/dev/shm/sem."))
}
