//! A Slurm job's step, whose tasks are children of slurmstepd on any node and can be signalled only through Slurm.

use std::fmt;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::KILL_PATIENCE;

const REPLY_PATIENCE: Duration = Duration::from_secs(10);

/// Both are numbers, so it can never name a whole job or its batch script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    job: u32,
    number: u32,
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.job, self.number)
    }
}

impl Step {
    /// From a task's variables. The batch and interactive steps have numbers just below 2^32, and are none.
    pub fn named_by(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name| variable(name)?.parse::<i32>().ok()?.try_into().ok();
        Some(Self { job: number("SLURM_JOB_ID")?, number: number("SLURM_STEP_ID")? })
    }

    /// The short name of the host on which its srun runs, and that srun's PID. `None` if Slurm does not say.
    pub async fn srun(self) -> Option<(String, u32)> {
        // Given an array's task as `4812_3.0`, scontrol would ignore the step's number.
        srun_in(&ask("scontrol", &["show", "step", &self.to_string()]).await?)
    }

    /// Returns whether Slurm took the request.
    pub async fn terminate(self) -> bool {
        // A stopped task does not act on TERM until it goes on.
        let was_taken = self.signal("TERM").await;
        self.signal("CONT").await;
        was_taken
    }

    /// Returns false if Slurm goes on listing it.
    pub async fn kill(self) -> bool {
        let ending = async {
            self.signal("KILL").await;
            while self.srun().await.is_some() {
                sleep(Duration::from_secs(1)).await;
            }
        };
        timeout(KILL_PATIENCE, ending).await.is_ok()
    }

    async fn signal(self, name: &str) -> bool {
        ask("scancel", &[&format!("--signal={name}"), &self.to_string()]).await.is_some()
    }
}

async fn ask(program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new(program);
    // The user's defaults for scancel could make it ask, skip the step or signal the batch script.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SCANCEL_")) {
        command.env_remove(name);
    }
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    let output = timeout(REPLY_PATIENCE, command.output()).await.ok()?.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The last such field counts, since the step's name comes before it and may hold anything.
fn srun_in(listing: &str) -> Option<(String, u32)> {
    let field = listing.split_whitespace().rev().find_map(|field| field.strip_prefix("SrunHost:Pid="))?;
    let (host, pid) = field.rsplit_once(':')?;
    Some((host.split('.').next()?.into(), pid.parse().ok()?))
}
