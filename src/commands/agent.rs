//! `gpuwatch agent`: what runs on each of many hosts.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Stdout};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use super::options::parse_interval;
use super::source::Source;
use super::waiting::on_output_closed;
use super::{collectives, print, remote_stacks, warn};
use crate::control::tether;
use crate::fleet::agent;
use crate::sample::{Attention, CensusRequest, Record};
use crate::store::{EncodeError, StreamEncoder};

/// As for ssh, this tells a launcher that did not start from a command that failed.
const LAUNCHER_FAILED: u8 = 255;

/// Send this host's samples to stdout; --hosts and --slurm start it for you
#[derive(clap::Args)]
pub struct Args {
    /// Time between samples
    #[arg(short, long, value_name = "DURATION", default_value = "1s", value_parser = parse_interval)]
    interval: Duration,
    #[command(subcommand)]
    mode: Option<Mode>,
}

#[derive(clap::Subcommand)]
enum Mode {
    /// Answer one question
    #[command(hide = true)]
    Ask { question: String },
    /// Run a launcher on the viewer's side, until stdin closes
    #[command(hide = true)]
    Tether { program: OsString, arguments: Vec<OsString> },
}

/// What `Fleet::ask` may be given.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Stacks(remote_stacks::Request),
    Collectives(CensusRequest),
}

pub async fn run(args: Args) -> Result<ExitCode> {
    match args.mode {
        None => send_samples(args.interval).await.map(|()| ExitCode::SUCCESS),
        Some(Mode::Ask { question }) => answer(agent::question_in(&question)?).await.map(|()| ExitCode::SUCCESS),
        Some(Mode::Tether { program, arguments }) => {
            let outcome = tether::run(&program, &arguments).await;
            Ok(outcome.inspect_err(|error| warn(format_args!("{error:#}"))).unwrap_or(LAUNCHER_FAILED).into())
        }
    }
}

/// This very program, even if its file has been replaced since it started.
pub fn tether() -> tokio::process::Command {
    let mut command = tokio::process::Command::new("/proc/self/exe");
    command.arg0("gpuwatch").args(["agent", "tether", "--"]);
    command
}

async fn send_samples(interval: Duration) -> Result<()> {
    // Slurm sends these to every step of a job, to warn of its time limit.
    let _handlers = [signal(SignalKind::user_defined1())?, signal(SignalKind::user_defined2())?];
    let mut encoder = greet()?;
    let Source { mut records, attention, .. } = Source::local(interval)?;
    let attend = move |wanted| drop(attention.as_ref().map(|attention| attention.send(wanted)));
    // A write to a launcher that has stopped reading may block the loop below for good.
    follow_viewer(attend, || std::process::exit(0))?;
    while let Some(record) = records.next().await.transpose()? {
        if let Record::Sample(_) = record {
            match encoder.write(&record) {
                Err(error @ EncodeError::LeftOut(_)) => warn(error),
                Err(EncodeError::Io(error)) => return Err(error.into()),
                Ok(()) => {}
            }
        }
    }
    Ok(())
}

async fn answer(question: Question) -> Result<()> {
    static VIEWER_GONE: Notify = Notify::const_new();
    let reply = match question {
        Question::Stacks(request) => json_line(request.answer()).boxed_local(),
        Question::Collectives(request) => json_line(collectives::answer(request)).boxed_local(),
    };
    greet()?;
    follow_viewer(drop, || VIEWER_GONE.notify_one())?;
    // Leaving by this way ends the programs that the answer has started.
    tokio::select! {
        line = reply => print(&line?),
        () = VIEWER_GONE.notified() => Ok(()),
    }
}

fn follow_viewer(attend: impl Fn(Attention) + Send + 'static, on_gone: fn()) -> Result<()> {
    agent::listen(attend, on_gone)?;
    on_output_closed(on_gone)
}

async fn json_line(answer: impl Future<Output = impl Serialize>) -> Result<String> {
    Ok(serde_json::to_string(&answer.await)? + "\n")
}

fn greet() -> Result<StreamEncoder<Stdout>> {
    // Under `srun --unbuffered` the output alone is a terminal, and a raw one.
    ensure!(
        !(io::stdin().is_terminal() && io::stdout().is_terminal()),
        "the agent's output is not for a terminal; `gpuwatch --hosts NAME` starts it and reads it"
    );
    agent::greet(io::stdout(), machine().unwrap_or_default()).map_err(|error| match error {
        // Bare, so that a viewer that has already gone is seen as a closed pipe.
        EncodeError::Io(error) => error.into(),
        error => error.into(),
    })
}

/// Containers share their host's boot, and every host has a first PID namespace, so it takes both.
fn machine() -> io::Result<String> {
    let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    Ok(format!("{} {}", boot_id.trim(), std::fs::read_link("/proc/self/ns/pid")?.display()))
}
