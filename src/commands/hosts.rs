//! The options that choose which hosts to watch.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use tokio::sync::watch;

use super::agent;
use super::source::Source;
use crate::collect;
use crate::fleet::{Allocation, Fleet, Transport, parse_hosts, read_hostfile};
use crate::model::INTEREST;
use crate::sample::Attention;
use crate::settings::Settings;

const HEADING: &str = "Many hosts";

#[derive(Clone, Default, clap::Args)]
pub struct HostOptions {
    /// Watch these hosts as one, through ssh, such as a,b[01-16]
    #[arg(long, value_name = "NAMES", help_heading = HEADING)]
    hosts: Vec<String>,
    /// Watch the hosts in a hostfile for MPI, DeepSpeed or pdsh
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    hostfile: Vec<PathBuf>,
    /// Watch the nodes of a running Slurm job, through srun
    #[arg(long, value_name = "JOBID", conflicts_with_all = ["hosts", "hostfile", "via"], help_heading = HEADING)]
    slurm: Option<String>,
    /// Reach each host with this command in place of ssh, such as 'kubectl exec -i {host} --'
    #[arg(long, value_name = "TEMPLATE", help_heading = HEADING)]
    via: Option<String>,
    /// Where gpuwatch is on the hosts [default: the same path as here, then PATH]
    #[arg(long, value_name = "PATH", help_heading = HEADING)]
    remote_bin: Option<String>,
    /// Clones share it, so that all their logins together stay within one limit.
    #[arg(skip)]
    fleet: Arc<OnceLock<Arc<Fleet>>>,
}

impl HostOptions {
    /// This machine, unless others were named.
    pub fn source(&self, settings: &Settings) -> Result<Source> {
        match self.fleet()? {
            Some(fleet) => Ok(fleet_source(fleet, settings.interval)),
            None => Source::local(settings.interval),
        }
    }

    /// As if `--slurm` had been given.
    pub fn in_allocation(self, job: String) -> Self {
        Self { slurm: Some(job), remote_bin: self.remote_bin, ..Self::default() }
    }

    pub fn names_other_hosts(&self) -> bool {
        self.slurm.is_some() || !self.hosts.is_empty() || !self.hostfile.is_empty()
    }

    /// `None` where only this machine is watched.
    pub fn fleet(&self) -> Result<Option<Arc<Fleet>>> {
        if let Some(fleet) = self.fleet.get() {
            return Ok(Some(Arc::clone(fleet)));
        }
        if !self.names_other_hosts() {
            ensure!(self.via.is_none(), "--via needs --hosts or --hostfile");
            ensure!(self.remote_bin.is_none(), "--remote-bin needs --hosts, --hostfile or --slurm");
            return Ok(None);
        }
        let (hosts, transport) = if let Some(job) = &self.slurm {
            let allocation = Allocation::find(&exact_job(job), INTEREST.keeps_variable)?;
            (allocation.hosts.clone(), Transport::Slurm(allocation))
        } else {
            let named = self.hosts.iter().map(|names| parse_hosts(names).context("cannot use --hosts"));
            let listed = self.hostfile.iter().map(|path| read_hostfile(path));
            let hosts = named.chain(listed).collect::<Result<Vec<_>>>()?.concat();
            (hosts, self.via.as_deref().map_or(Ok(Transport::Ssh), Transport::via)?)
        };
        let fleet = Fleet::new(hosts, transport, self.programs()?, agent::tether);
        Ok(Some(Arc::clone(self.fleet.get_or_init(|| Arc::new(fleet)))))
    }

    fn programs(&self) -> Result<Vec<String>> {
        if let Some(path) = &self.remote_bin {
            ensure!(!path.is_empty() && !path.starts_with('-'), "--remote-bin needs a path, and `{path}` is none");
            return Ok(vec![path.clone()]);
        }
        let here = std::env::current_exe().ok().and_then(|path| path.into_os_string().into_string().ok());
        Ok(here.into_iter().chain(["gpuwatch".into()]).collect())
    }
}

fn fleet_source(fleet: Arc<Fleet>, interval: Duration) -> Source {
    let (attention, attended) = watch::channel(Attention::default());
    Source { attention: Some(attention), ..Source::new(fleet.watch(interval, collect::tick, attended).map(Ok)) }
}

/// One task of an array has the array's own ID, for which scontrol lists every task. Inside that task, this names it alone.
fn exact_job(job: &str) -> String {
    match (std::env::var("SLURM_ARRAY_JOB_ID"), std::env::var("SLURM_ARRAY_TASK_ID")) {
        (Ok(array), Ok(task)) if array == job => format!("{array}_{task}"),
        _ => job.into(),
    }
}
