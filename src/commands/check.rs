//! `gpuwatch check`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::ask_nccl::AskNccl;
use super::options::WatchOptions;
use super::playback::{RangeOptions, Reading};
use super::progress::ProgressLine;
use super::watch::Watch;
use super::{TROUBLE, print};
use crate::output::{Tally, verdict};
use crate::rules::{Engine, Report, Severity};
use crate::settings::Settings;
use crate::text::{duration, parse_duration};

/// Watch for a while, then report what is wrong
///
/// Exits 0 if nothing above info was found, 1 for a warning or worse, and 2 if nothing was found while the driver or a
/// host could not be read.
#[derive(clap::Args)]
pub struct Args {
    /// How long to watch; a hang needs 25 s, a stuck start 35 s
    #[arg(long = "for", value_name = "DURATION", default_value = "40s", value_parser = parse_duration, allow_hyphen_values = true)]
    length: Duration,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Judge a recording, and watch nothing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["length", "interval", "HostOptions", "ask_nccl"])]
    from: Option<PathBuf>,
    #[command(flatten)]
    range: RangeOptions,
    #[command(flatten)]
    nccl: AskNccl,
    #[command(flatten)]
    watch: WatchOptions,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let settings = args.watch.settings()?;
    ensure!(args.from.is_some() || !args.range.is_given(), "--since and --until cut a recording, so they need --from");
    let (engine, tally) = match &args.from {
        Some(path) => Reading::of_range(path, &args.range)?.tally(settings.judging, |_, _| {})?,
        None => watch_live(&args, &settings).await?,
    };
    let report = engine.report();
    let text = if args.json { verdict::json(&report, &tally) } else { verdict::text(&report, &tally) };
    // A reader that has seen enough must not turn a warning into success.
    print(&text).or_else(|error| if super::is_closed_pipe(&error) { Ok(()) } else { Err(error) })?;
    Ok(exit_code(&report, &tally))
}

async fn watch_live(args: &Args, settings: &Settings) -> Result<(Engine, Tally)> {
    let watch = Watch::live(&args.watch.hosts, settings)?.asking(args.nccl.asker(&args.watch.hosts));
    let mut watch = watch.for_at_most(Some(args.length)).until_interrupted()?;
    let (mut tally, mut line) = (Tally::default(), ProgressLine::default());
    while let Some(report) = watch.next().await? {
        tally.add(&report);
        let left = duration((args.length.as_millis() as u64).saturating_sub(tally.watched_ms()) + 500);
        line.show(&format!(
            "Watching for {left} more. So far: {}. Ctrl-C reports now.",
            verdict::outcome(&report, &tally)
        ));
    }
    Ok((watch.engine, tally))
}

fn exit_code(report: &Report, tally: &Tally) -> ExitCode {
    if tally.entries().any(|entry| entry.finding.severity > Severity::Info) {
        ExitCode::FAILURE
    } else if report.cluster.hosts.is_empty() || report.cluster.hosts.iter().any(|host| host.blindness().is_some()) {
        ExitCode::from(TROUBLE)
    } else {
        ExitCode::SUCCESS
    }
}
