//! A replay's line: where it is in the recording, and where the findings and the lost stretches are.

use jiff::tz::TimeZone;

use crate::text::zoned_time;
use crate::tui::Timeline;
use crate::tui::paint::{Row, ink, text};

const DAY_MS: i64 = 86_400_000;

/// What stands before the track and after it.
fn ends(timeline: &Timeline, zone: &TimeZone, width: usize) -> (Row, Row) {
    let is_long = timeline.last_wall_ms.saturating_sub(timeline.first_wall_ms) > DAY_MS;
    let time = |wall_ms| match width {
        ..60 => Row::default(),
        _ => text(format!(" {} ", zoned_time(wall_ms, zone, if is_long { "%b %-d %R" } else { "%T" })), ink::MUTED),
    };
    let state = text(if timeline.is_playing { "playing" } else { "paused" }, ink::STRONG).left(8);
    let start = state.then(text(format!("{}×", timeline.speed), ink::PLAIN).left(5)).then(time(timeline.first_wall_ms));
    let end = match timeline.indexed_share {
        Some(share) => text(format!(" indexing {:2.0}%", (share * 100.0).floor()), ink::ACCENT),
        None => time(timeline.last_wall_ms),
    };
    (start, end)
}

pub fn row(timeline: &Timeline, zone: &TimeZone, width: usize) -> Row {
    let (start, end) = ends(timeline, zone, width);
    let Some(last) = width.checked_sub(start.cells() + end.cells() + 1) else { return start };
    let cell = |share: f64| (share.clamp(0.0, 1.0) * last as f64).round() as usize;
    let mut track = vec![('─', ink::FAINT); last + 1];
    track[..cell(timeline.position)].fill(('━', ink::ACCENT));
    timeline.lost.iter().for_each(|share| track[cell(*share)] = ('░', ink::PLAIN));
    let mut findings = timeline.findings.clone();
    findings.sort_by_key(|(_, severity)| *severity);
    for (share, severity) in findings {
        track[cell(share)] = (ink::sign(severity).chars().next().unwrap_or(' '), ink::severity(severity));
    }
    track[cell(timeline.position)] = ('┃', ink::STRONG);
    start.then(track.into_iter().collect()).then(end)
}

/// The share of the recording that a column of the track stands for.
pub fn share_at(timeline: &Timeline, zone: &TimeZone, column: usize, width: usize) -> Option<f64> {
    let (start, end) = ends(timeline, zone, width);
    let last = width.checked_sub(start.cells() + end.cells() + 1)?.max(1);
    Some((column.checked_sub(start.cells())? as f64 / last as f64).min(1.0))
}
