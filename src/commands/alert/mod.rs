//! `gpuwatch alert`.

mod notifier;
mod options;

use std::process::ExitCode;

use anyhow::Result;

use super::ask_nccl::AskNccl;
use super::options::WatchOptions;
use super::progress::Blindness;
use super::waiting::StopSignals;
use super::warn;
use super::watch::Watch;
use crate::output::alert::Notice;
use crate::rules::Selection;
use crate::settings::AlertSettings;
pub use notifier::{FLUSH_TIME, Notifier, stacks_text};
pub use options::{NoticeOptions, OwnerOptions};

/// Stay running, and tell when a finding is raised, gets worse or resolves, and when a job ends
///
/// It covers your own jobs and faults in the hardware. Inside tmux it also shows a message and rings the bell.
#[derive(clap::Args)]
pub struct Args {
    /// Send a test notice to every sink, and exit: 0 if all took it, else 1
    #[arg(long)]
    test: bool,
    #[command(flatten)]
    notices: NoticeOptions,
    #[command(flatten)]
    owners: OwnerOptions,
    #[command(flatten)]
    nccl: AskNccl,
    #[command(flatten)]
    watch: WatchOptions,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let settings = args.watch.settings()?;
    if args.test {
        return test(&args.notices, &settings.alerts);
    }
    let mut notifier = Notifier::new(&args.notices, &settings.alerts, &args.watch.hosts, false)?;
    let mut watch = Watch::live(&args.watch.hosts, &settings)?.asking(args.nccl.asker(&args.watch.hosts));
    let recorder = args.notices.record.tee(&mut watch.source)?;
    let watched = follow(&mut watch, &mut notifier, &args.owners.selection()).await;
    let (recorded, ()) = tokio::join!(recorder.finish(), notifier.finish());
    watched.and(recorded).map(|_| ExitCode::SUCCESS)
}

async fn follow(watch: &mut Watch, notifier: &mut Notifier, selection: &Selection) -> Result<()> {
    let mut stop = StopSignals::new()?;
    let mut blindness = Blindness::default();
    while !notifier.is_unheard() {
        let report = tokio::select! {
            report = watch.next_within(selection) => report?,
            () = notifier.work() => None,
            () = stop.arrival() => None,
        };
        let Some(report) = report else { break };
        blindness.tell(&report);
        notifier.tell(&report, selection);
    }
    Ok(())
}

/// One attempt each, since somebody is waiting for the answer.
fn test(options: &NoticeOptions, config: &AlertSettings) -> Result<ExitCode> {
    let notices = [Notice::test()];
    let far = options.far_sinks(config)?;
    let mut code = ExitCode::SUCCESS;
    for mut sink in options.near_sinks(false).into_iter().chain(far) {
        match sink.deliver(&notices) {
            Ok(()) => warn(format_args!("{}: delivered", sink.name())),
            Err(failure) => {
                warn(format_args!("{}: {}", sink.name(), failure.reason()));
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}
