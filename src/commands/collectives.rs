//! `gpuwatch collectives`.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};

use super::agent::Question;
use super::hosts::HostOptions;
use super::job_choice::{JobChoice, choose};
use super::options::WatchOptions;
use super::print;
use super::watch::Watch;
use crate::collect::nccl;
use crate::model::collectives::{JobCollectives, Plan, Refusal};
use crate::model::{Cluster, Job};
use crate::output::collectives;
use crate::sample::{CensusRequest, Censuses};

/// How long a job is watched for a sign that its start is over.
const PATIENCE_MS: u64 = 15_000;

/// Ask NCCL how many collectives each rank has launched, the ranks that lag first
///
/// It watches the job for a few seconds, to be sure that it is past its start, and then asks twice. It needs NCCL 2.28.7
/// or later. A query has crashed jobs on other releases, so use it on a job that is already stuck. Exits 2 if NCCL was
/// not asked or did not answer.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobChoice,
    /// Print one JSON object, with every count
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    watch: WatchOptions,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut watch = Watch::live(&args.watch.hosts, &args.watch.settings()?)?;
    let mut cluster = watch.settle().await?.cluster;
    let (id, until_ms) = (choose(cluster, args.job)?.id, cluster.now_ms + PATIENCE_MS);
    let taking = loop {
        let job = cluster.live_jobs().find(|job| job.id == id).context("the job has ended")?;
        if cluster.now_ms >= until_ms || !matches!(Plan::new(job, cluster), Err(Refusal::MayBeStarting)) {
            break take(job, cluster, &args.watch.hosts);
        }
        cluster = watch.next().await?.context("the samples have ended")?.cluster;
    };
    let taken = taking.await?;
    print(&if args.json { collectives::json(&taken) } else { collectives::text(&taken) })?;
    Ok(ExitCode::SUCCESS)
}

/// Asks one host, if that is safe. It borrows nothing, so the loop can go on meanwhile.
pub fn take(job: &Job, cluster: &Cluster, hosts: &HostOptions) -> impl Future<Output = Result<JobCollectives>> + use<> {
    let (plan, hosts) = (Plan::new(job, cluster), hosts.clone());
    async move {
        let plan = plan.context("NCCL was not asked")?;
        let answers = match hosts.fleet()? {
            None => answer(plan.request.clone()).await,
            Some(fleet) => {
                let question = Question::Collectives(plan.request.clone());
                let asking = fleet.ask(&plan.host, &question, 2 * nccl::DEADLINE);
                asking.await.with_context(|| format!("cannot ask {}", plan.host))?
            }
        };
        Ok(JobCollectives::new(&plan, &answers.map_err(|reason| anyhow!(reason))?))
    }
}

/// On the host where the ranks are.
pub async fn answer(request: CensusRequest) -> Result<Censuses, String> {
    nccl::ask_twice(&request).await.map_err(|error| format!("{error:#}"))
}
