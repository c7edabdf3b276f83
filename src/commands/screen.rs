//! The live screen. It draws after a tick, a key or a resize, and otherwise only to show that its data is old.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::time::{Instant, sleep_until};

use super::console::Console;
pub use super::console::ScreenOptions;
use super::hosts::HostOptions;
use super::recorder::Recorder;
use super::waiting::outcome_of;
use super::watch::Watch;
use super::{collectives, stacks};
use crate::model::{Cluster, Job};
use crate::output;
use crate::rules::{Engine, Report, Selection};
use crate::settings::Settings;
use crate::tui::{Effect, Inquiry, Mode};

/// How much later than due a tick may be before the screen says how old it is.
const GRACE: Duration = Duration::from_secs(2);
/// A first frame waits this long for the first tick, so that it is not an empty one.
const FIRST_FRAME_AFTER: Duration = Duration::from_millis(150);
const AGE_STEP: Duration = Duration::from_secs(1);

pub async fn show(
    watch: Watch,
    settings: &Settings,
    options: &ScreenOptions,
    selection: Selection,
    hosts: &HostOptions,
    recorder: &Recorder,
) -> Result<ExitCode> {
    let mode = if hosts.names_other_hosts() { Mode::Remote } else { Mode::Local };
    follow(watch, Console::open(mode, selection, options, settings)?, settings.interval, hosts, recorder).await
}

pub async fn follow(
    mut watch: Watch,
    mut console: Console,
    interval: Duration,
    hosts: &HostOptions,
    recorder: &Recorder,
) -> Result<ExitCode> {
    let mut stand_ins = StandIns::default();
    let mut answer: Option<LocalBoxFuture<String>> = None;
    let mut coming_preview = watch.source.preview.take();
    let mut last_tick = Instant::now();
    let mut redraw_at = last_tick + FIRST_FRAME_AFTER;
    loop {
        tokio::select! {
            biased;
            input = console.input() => {
                let report = stand_ins.or(&watch.engine);
                match console.handle(input, &report)? {
                    Some(Effect::Quit) => return Ok(ExitCode::SUCCESS),
                    Some(Effect::Ask(inquiry, job)) => {
                        answer = report.cluster.job(job).map(|job| ask(inquiry, job, report.cluster, hosts));
                    }
                    _ => {}
                }
            }
            text = outcome_of(&mut answer) => console.screen.answer(text),
            report = watch.next() => {
                if report?.is_none() {
                    return Ok(ExitCode::SUCCESS);
                }
                (coming_preview, stand_ins.preview) = (None, None);
                last_tick = Instant::now();
                redraw_at = last_tick + interval + GRACE;
            }
            round = outcome_of(&mut coming_preview) => {
                round.iter().flatten().for_each(|record| _ = stand_ins.preview.get_or_insert_default().apply(record));
            }
            () = sleep_until(redraw_at) => redraw_at = Instant::now() + AGE_STEP,
        }
        stand_ins.hold_while(console.screen.is_paused(), &watch.engine);
        console.screen.is_losing_samples = recorder.status().is_failing;
        let silence = last_tick.elapsed();
        console.screen.silent_ms = (silence >= interval + GRACE).then_some(silence.as_millis() as u64);
        console.screen.awaits_processes = stand_ins.preview.is_some();
        let report = stand_ins.or(&watch.engine);
        console.draw(&report)?;
        if let Some(attention) = &watch.source.attention {
            let now = console.screen.attention(report.cluster);
            attention.send_if_modified(|before| std::mem::replace(before, now.clone()) != now);
        }
    }
}

/// What is shown in place of the live engine, which judges on behind them.
#[derive(Default)]
struct StandIns {
    /// The GPUs' figures, until the first tick.
    preview: Option<Engine>,
    paused: Option<Engine>,
}

impl StandIns {
    fn or<'a>(&'a self, live: &'a Engine) -> Report<'a> {
        self.paused.as_ref().or(self.preview.as_ref()).unwrap_or(live).report()
    }

    /// A pause that comes before the first tick holds that tick, and not an empty picture.
    fn hold_while(&mut self, is_paused: bool, live: &Engine) {
        let holds = is_paused && live.report().cluster.last_tick.is_some();
        self.paused = holds.then(|| self.paused.take().unwrap_or_else(|| live.clone()));
    }
}

fn ask(inquiry: Inquiry, job: &Job, cluster: &Cluster, hosts: &HostOptions) -> LocalBoxFuture<'static, String> {
    match inquiry {
        Inquiry::Stacks => stacks::take(job, cluster, hosts).map(|taken| output::stacks::text(&taken)).boxed_local(),
        Inquiry::Collectives => collectives::take(job, cluster, hosts)
            .map(|taken| taken.map_or_else(|error| format!("{error:#}."), |taken| output::collectives::text(&taken)))
            .boxed_local(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::{Record, Tick};

    #[test]
    fn a_pause_before_the_first_tick_holds_that_tick() {
        let (mut stand_ins, mut live) = (StandIns::default(), Engine::default());
        stand_ins.hold_while(true, &live);
        for wall_ms in [1000, 2000] {
            live.apply(&Record::Tick(Tick { wall_ms, ..Tick::default() }));
            stand_ins.hold_while(true, &live);
            assert_eq!(stand_ins.or(&live).cluster.wall_ms(), 1000);
        }
        stand_ins.hold_while(false, &live);
        assert_eq!(stand_ins.or(&live).cluster.wall_ms(), 2000);
    }
}
