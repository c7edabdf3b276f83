//! What the commands' loops wait for beside records.

use std::future::pending;

use anyhow::Result;
use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Empties the slot when its future is done, and never ends while it is empty. Dropping this loses nothing.
pub async fn outcome_of<F: Future + Unpin>(slot: &mut Option<F>) -> F::Output {
    let Some(future) = slot else { return pending().await };
    let outcome = future.await;
    *slot = None;
    outcome
}

pub async fn stopping(signals: &mut Option<StopSignals>) {
    match signals {
        Some(signals) => signals.arrival().await,
        None => pending().await,
    }
}

/// Ctrl-C, SIGTERM and SIGHUP, which no longer end the program once this is made.
pub struct StopSignals(Vec<Signal>);

impl StopSignals {
    pub fn new() -> Result<Self> {
        let hangup = (!is_under_nohup()).then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
        Ok(Self(kinds.map(signal).collect::<Result<_, _>>()?))
    }

    pub async fn arrival(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

/// Catching a signal would undo its being ignored, and a night's recording would end at logout.
fn is_under_nohup() -> bool {
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    status.is_ok_and(|status| status.sigign & (1 << (libc::SIGHUP - 1)) != 0)
}
