//! Every process under a subreaper. Orphans stay under it, and sessions and groups do not matter.

use std::collections::BTreeMap;
use std::process::Child;
use std::time::Duration;

use procfs::process::{Stat, all_processes};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, kill_process_group, pidfd_open, pidfd_send_signal};
use tokio::time::{Instant, sleep};

use super::signal::{self, stat};

const CHECK_EVERY: Duration = Duration::from_millis(100);
/// The driver can take this long to free a large context.
pub const KILL_PATIENCE: Duration = Duration::from_secs(30);
/// Parents are read one by one while PIDs can be reused, so a walk could go round.
const MAX_DEPTH: usize = 1000;

/// The descendants of `root`, apart from this process and its own.
#[derive(Clone, Copy, Debug)]
pub struct Offspring {
    root: i32,
    root_start_ticks: u64,
}

fn own_pid() -> i32 {
    std::process::id().cast_signed()
}

impl Offspring {
    pub fn of(root: i32) -> Option<Self> {
        Some(Self { root, root_start_ticks: stat(root)?.starttime })
    }

    /// The start time tells a process here from one with the same PID on another host.
    pub fn includes(&self, pid: u32, start_ms: u64) -> bool {
        signal::start_ms(pid) == Some(start_ms) && self.includes_now(pid)
    }

    pub fn includes_now(&self, pid: u32) -> bool {
        let line = std::iter::successors(stat(pid.cast_signed()), |child| stat(child.ppid)).take(MAX_DEPTH);
        line.take_while(|process| process.pid != own_pid()).skip(1).any(|ancestor| self.is_root(&ancestor))
    }

    fn is_root(&self, process: &Stat) -> bool {
        (process.pid, process.starttime) == (self.root, self.root_start_ticks)
    }

    /// Parents come before their children.
    fn living(&self) -> Vec<Stat> {
        let mut children: BTreeMap<i32, Vec<Stat>> = BTreeMap::new();
        let all = all_processes().into_iter().flatten().filter_map(|process| process.ok()?.stat().ok());
        all.filter(|process| process.pid != own_pid()).for_each(|it| children.entry(it.ppid).or_default().push(it));
        let mut found = Vec::from_iter(stat(self.root).filter(|root| self.is_root(root)));
        let mut next = 0;
        while let Some(parent) = found.get(next).map(|parent| parent.pid) {
            found.extend(children.remove(&parent).unwrap_or_default());
            next += 1;
        }
        // A main thread can end before the others do.
        found.into_iter().skip(1).filter(|process| process.state != 'Z' || process.num_threads > 1).collect()
    }

    /// Sends TERM and, after `grace`, KILL, also to whatever has started meanwhile. Gives the PIDs that outlived both.
    /// The `spared` and their children get no TERM.
    pub async fn end(&self, grace: Duration, spared: &[u32]) -> Vec<u32> {
        let is_spared =
            |process: &Stat| [process.pid, process.ppid].iter().any(|pid| spared.contains(&pid.cast_unsigned()));
        for process in self.living().into_iter().filter(|process| !is_spared(process)) {
            send(&process, Signal::TERM);
            // A stopped process does not act on TERM until it goes on.
            send(&process, Signal::CONT);
        }
        let kill_at = Instant::now() + grace;
        let mut empty_looks = 0;
        // One look can miss a process whose parent ends during it.
        while empty_looks < 2 {
            sleep(CHECK_EVERY).await;
            let living = self.living();
            empty_looks = if living.is_empty() { empty_looks + 1 } else { 0 };
            if Instant::now() >= kill_at {
                living.iter().for_each(|process| send(process, Signal::KILL));
            }
            if Instant::now() >= kill_at + KILL_PATIENCE {
                return living.iter().map(|process| process.pid.cast_unsigned()).collect();
            }
        }
        Vec::new()
    }
}

/// Where there is no pidfd it uses the PID just checked, since many clusters run old kernels and the user asked for it.
fn send(process: &Stat, signal: Signal) {
    let Some(pid) = Pid::from_raw(process.pid) else { return };
    let handle = pidfd_open(pid, PidfdFlags::empty());
    if stat(process.pid).is_some_and(|now| now.starttime == process.starttime) {
        let _ = handle.map_or_else(|_| kill_process(pid, signal), |handle| pidfd_send_signal(handle, signal));
    }
}

/// For a child that leads a process group and has not been reaped, so that its number is still its own.
pub fn kill_group_of(child: &Child) {
    let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
}
