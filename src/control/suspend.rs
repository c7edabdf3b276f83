//! Job control for a program that catches SIGTSTP, to give its terminal back before it stops.

use nix::sys::signal::{Signal, killpg, raise};
use nix::unistd::{getpgrp, getsid};

/// As Ctrl-Z does on a terminal that is not raw.
pub fn suspend_own_group() -> nix::Result<()> {
    killpg(getpgrp(), Signal::SIGTSTP)
}

/// Returns once it has been continued. With no shell to do that, as under `ssh -t`, it does not stop.
pub fn stop_self() -> nix::Result<()> {
    if getsid(None)? == getpgrp() { Ok(()) } else { raise(Signal::SIGSTOP) }
}
