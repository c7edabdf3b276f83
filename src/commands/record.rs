//! `gpuwatch record`, and the options that record beside another command.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;

use super::options::WatchOptions;
use super::progress::{self, Blindness, ProgressLine};
use super::recorder::{Recorder, Tell};
use super::source::Source;
use super::watch::Watch;
use crate::output::{Tally, verdict};
use crate::text::{duration, parse_duration, size};

/// Below this, a file would hold a handful of samples, and the unit was probably forgotten.
const LEAST_MAX_BYTES: u64 = 10_000;

/// Save samples to a file, to replay, check, export or report on later
///
/// An existing recording is appended to. Ctrl-C or SIGTERM stops it cleanly.
#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// Stop after this long, such as 90s or 8h
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true)]
    length: Option<Duration>,
    /// Use at most this much disk, such as 500MB, by moving older samples to FILE.1
    #[arg(long, value_name = "SIZE", value_parser = parse_size, allow_hyphen_values = true)]
    max_size: Option<u64>,
    #[command(flatten)]
    watch: WatchOptions,
}

#[derive(Clone, clap::Args)]
pub struct RecordOptions {
    /// Also save the samples to this file, as `gpuwatch record` does
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Let --record use at most this much disk, such as 500MB, by moving older samples to FILE.1
    #[arg(long, value_name = "SIZE", value_parser = parse_size, allow_hyphen_values = true, requires = "record")]
    max_size: Option<u64>,
}

impl RecordOptions {
    /// Records all that is taken from `source`, if that was asked for. A failed write is told on stderr at once, and
    /// the source goes on. End with `Recorder::finish`.
    pub fn tee(&self, source: &mut Source) -> Result<Recorder> {
        self.start(source, progress::warn)
    }

    /// For when a screen has the terminal: only `Recorder::status` and `Recorder::finish` tell of a failed write.
    pub fn tee_quietly(&self, source: &mut Source) -> Result<Recorder> {
        self.start(source, |_| {})
    }

    fn start(&self, source: &mut Source, tell: Tell) -> Result<Recorder> {
        let Some(path) = &self.record else { return Ok(Recorder::default()) };
        Recorder::start(path, self.max_size, source, tell)
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let settings = args.watch.settings()?;
    let mut watch = Watch::live(&args.watch.hosts, &settings)?.for_at_most(args.length).until_interrupted()?;
    let recorder = Recorder::start(&args.file, args.max_size, &mut watch.source, progress::warn)?;
    let mut tally = Tally::default();
    let watched = follow(&mut watch, &recorder, &mut tally).await;
    let status = recorder.finish().await?;
    watched?;
    let report = watch.engine.report();
    let (length, file) = (duration(report.cluster.now_ms + 500), args.file.display());
    let outcome = verdict::outcome(&report, &tally);
    super::warn(format_args!("recorded {length} to {file} ({}): {outcome}", size(status.file_bytes)));
    Ok(ExitCode::SUCCESS)
}

async fn follow(watch: &mut Watch, recorder: &Recorder, tally: &mut Tally) -> Result<()> {
    let mut line = ProgressLine::default();
    let mut blindness = Blindness::default();
    while let Some(report) = watch.next().await? {
        tally.add(&report);
        blindness.tell(&report);
        let status = recorder.status();
        if status.is_hopeless {
            break;
        }
        let state = if status.is_failing { "NOT recording after" } else { "Recording for" };
        let (length, found) = (duration(report.cluster.now_ms + 500), verdict::outcome(&report, tally));
        line.show(&format!("{state} {length}, {}: {found}. Ctrl-C stops.", size(status.file_bytes)));
    }
    Ok(())
}

/// Takes `500MB`, `1.5g` and `2 GiB`. Only units with an `i` are powers of 1024.
fn parse_size(text: &str) -> Result<u64, &'static str> {
    let ByteSize(bytes) = text.trim().parse().map_err(|_| "expected a size such as 500MB or 2GiB")?;
    (bytes >= LEAST_MAX_BYTES).then_some(bytes).ok_or("the size must be at least 10 kB, such as 500MB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for (text, bytes) in [("500MB", 500_000_000), ("1.5g", 1_500_000_000), (" 2 GiB", 2 << 30), ("20000", 20_000)] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "500", "-1G", "big", "1e9", "nan", "5 parsecs"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
