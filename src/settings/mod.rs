//! What the user may set, and the file that sets it. Imports nothing but `text`.

mod alerts;
mod entry;
mod file;
mod judging;
mod listing;
mod schema;

use std::time::Duration;

pub(crate) use alerts::AlertSettings;
pub use alerts::{MinSeverity, Secret, Webhook, WebhookFormat};
pub(crate) use file::default_path;
pub use file::load;
pub(crate) use judging::Thresholds;
pub use judging::{Ignore, Judging};
pub use listing::listing;

/// The settings in force.
#[derive(Clone, Debug)]
pub struct Settings {
    pub interval: Duration,
    pub judging: Judging,
    /// `None` leaves it to the terminal.
    pub theme: Option<Theme>,
    pub alerts: AlertSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Theme {
    Dark,
    Light,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(1),
            judging: Judging::default(),
            theme: None,
            alerts: AlertSettings::default(),
        }
    }
}

/// Faster polling holds the driver's lock against the job; slower would miss what the rules look for.
pub fn checked_interval(interval: Duration) -> Result<Duration, String> {
    let is_in_range = (Duration::from_millis(100)..=Duration::from_secs(60)).contains(&interval);
    is_in_range.then_some(interval).ok_or_else(|| "the interval must be between 0.1 s and 60 s".into())
}
