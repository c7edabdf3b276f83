//! NCCL's counts of a job's collectives, as sentences, text and JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::layout::{columns, paragraph};
use crate::model::collectives::{Circle, JobCollectives, Member, State};
use crate::text::{capitalized, clip, counted, numbered};

/// A job of hundreds of communicators must not bury its culprit.
const MAX_SENTENCES: usize = 6;
const MAX_CIRCLES: usize = 12;
const MAX_CAMPS: usize = 4;

/// What the counts show, the culprits first. They are not escaped yet.
pub fn sentences(job: &JobCollectives) -> Vec<String> {
    let mut sentences = Vec::new();
    if !job.silent.is_empty() {
        sentences.push(format!("NCCL gets no answer from {}: stopped, gone or cut off.", names(job, &job.silent)));
    }
    if !job.absent.is_empty() {
        sentences.push(format!(
            "NCCL misses {} in a group: it was destroyed there, or never made.",
            names(job, &job.absent)
        ));
    }
    let conclusion = match job.state {
        State::Moving => "NCCL's counts are rising, so the job is not hung, and a difference between them is normal.",
        State::Even => {
            "NCCL's counts are equal and not rising. That proves nothing: sends, receives and CUDA graphs are \
                        not counted, and a broken link stops all ranks alike."
        }
        State::Lagging => "NCCL's counts are not rising.",
        State::Crossed if job.circles.iter().filter(|circle| !circle.is_even()).count() > 1 => {
            "NCCL's counts are not rising: the groups wait on each other, because their ranks entered them in different \
             orders."
        }
        State::Crossed => "NCCL's counts are not rising: the ranks wait on each other in different collectives.",
    };
    if job.state != State::Moving {
        sentences.extend(differences(job));
    }
    sentences.push(conclusion.into());
    sentences
}

fn differences(job: &JobCollectives) -> Vec<String> {
    let all =
        job.circles.iter().flat_map(|circle| circle.uneven_counts().map(move |(kind, camps)| (circle, kind, camps)));
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|(_, _, camps)| camps.values().next().is_none_or(|last| last.is_disjoint(&job.culprits)));
    let more = (all.len() > MAX_SENTENCES).then(|| format!("And {} more counts differ.", all.len() - MAX_SENTENCES));
    let sentence = |(circle, kind, camps): &(&Circle, &String, &_)| match job.circles.len() {
        1 => capitalized(&difference(job, kind, camps)) + ".",
        _ => format!("In group {}, {}.", short_hash(circle), difference(job, kind, camps)),
    };
    all.iter().take(MAX_SENTENCES).map(sentence).chain(more).collect()
}

/// `rank 1 has launched 98 all-reduces, the others 102`.
fn difference(job: &JobCollectives, kind: &str, camps: &BTreeMap<u64, BTreeSet<usize>>) -> String {
    let phrase = |(place, (count, camp)): (usize, (&u64, &BTreeSet<usize>))| match place {
        0 => {
            let verb = if camp.len() == 1 { "has" } else { "have" };
            format!("{} {verb} launched {}", names(job, camp), counted(*count as usize, &in_words(kind)))
        }
        _ if place + 1 == camps.len() && camp.len() > 1 => format!("the others {count}"),
        _ if place + 1 == MAX_CAMPS && camps.len() > MAX_CAMPS => format!("the others {count} or more"),
        _ => format!("{} {count}", names(job, camp)),
    };
    camps.iter().enumerate().take(MAX_CAMPS).map(phrase).collect::<Vec<_>>().join(", ")
}

/// `ranks 0-1,3`, and by PID and address those whose rank is not known.
fn names(job: &JobCollectives, places: &BTreeSet<usize>) -> String {
    let (ranks, others): (Vec<&Member>, Vec<&Member>) =
        places.iter().map(|place| &job.members[*place]).partition(|member| member.number.is_some());
    let ranks = (!ranks.is_empty()).then(|| numbered("rank", ranks.iter().filter_map(|member| member.number)));
    let pids = others.iter().take(MAX_CAMPS).map(|member| whereabouts(member));
    let more = (others.len() > MAX_CAMPS).then(|| format!("{} more", others.len() - MAX_CAMPS));
    ranks.into_iter().chain(pids).chain(more).collect::<Vec<_>>().join(" and ")
}

fn host_and_pid(member: &Member) -> (&str, i64) {
    member.seen.as_ref().map_or((&member.address, member.inner_pid), |seen| (&seen.host, seen.id.pid.into()))
}

fn whereabouts(member: &Member) -> String {
    let (host, pid) = host_and_pid(member);
    format!("PID {pid} on {}", clip(host, 64))
}

/// `all-reduce` for `AllReduce`.
fn in_words(kind: &str) -> String {
    let letters =
        kind.chars().take(32).flat_map(|letter| letter.is_uppercase().then_some('-').into_iter().chain([letter]));
    letters.collect::<String>().trim_start_matches('-').to_lowercase()
}

fn short_hash(circle: &Circle) -> String {
    circle.hash.trim_start_matches("0x").chars().take(8).collect()
}

pub fn text(job: &JobCollectives) -> String {
    let groups = counted(job.circles.len(), "group");
    let mut text = paragraph("", &format!("{}: NCCL {}, {groups}", job.job, job.nccl_version)) + "\n";
    text.extend(sentences(job).iter().map(|sentence| paragraph("", sentence)));
    let culprit = |place: &usize| {
        let member = &job.members[*place];
        let doing = member.seen.as_ref().map(|seen| format!(", {}", seen.activity.description()));
        let rank = member.number.map(|number| format!("rank {number}, "));
        paragraph("Look at: ", &(rank.unwrap_or_default() + &whereabouts(member) + &doing.unwrap_or_default()))
    };
    text.extend(job.culprits.iter().take(MAX_SENTENCES).map(culprit));
    text.extend(job.circles.iter().take(MAX_CIRCLES).map(|circle| table(job, circle)));
    if job.circles.len() > MAX_CIRCLES {
        text += &format!("\n--json has the other {}.\n", counted(job.circles.len() - MAX_CIRCLES, "group"));
    }
    text
}

/// A row for each set of ranks with equal counts, those that lag first.
fn table(job: &JobCollectives, circle: &Circle) -> String {
    let mut rows: BTreeMap<Vec<u64>, BTreeSet<usize>> = BTreeMap::new();
    for (place, counts) in counts_by_member(circle) {
        rows.entry(counts.into_values().collect()).or_default().insert(place);
    }
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(counts, _)| counts.iter().map(|count| u128::from(*count)).sum::<u128>());
    let heading =
        [format!("group {}", short_hash(circle))].into_iter().chain(circle.counts.keys().map(|it| in_words(it)));
    let row = |(counts, places): &(Vec<u64>, _)| {
        [format!("  {}", names(job, places))].into_iter().chain(counts.iter().map(u64::to_string)).collect()
    };
    let mut rows: Vec<Vec<String>> = [heading.collect()].into_iter().chain(rows.iter().map(row)).collect();
    rows.extend(circle.counts.is_empty().then(|| vec![format!("  {}: nothing launched", names(job, &circle.members))]));
    format!("\n{}", columns("", &format!("l{}", "r".repeat(circle.counts.len())), &rows))
}

fn counts_by_member(circle: &Circle) -> BTreeMap<usize, BTreeMap<&str, u64>> {
    let mut counts: BTreeMap<usize, BTreeMap<&str, u64>> = BTreeMap::new();
    for (kind, camps) in &circle.counts {
        for (count, place) in camps.iter().flat_map(|(count, camp)| camp.iter().map(move |place| (count, place))) {
            counts.entry(*place).or_default().insert(kind, *count);
        }
    }
    counts
}

/// A contract: fields may be added, and never removed or changed.
pub fn json(job: &JobCollectives) -> String {
    let process = |place: &usize| {
        let member = &job.members[*place];
        let (host, pid) = host_and_pid(member);
        json!({"host": host, "pid": pid, "rank": member.number})
    };
    let circle = |circle: &Circle| {
        let counts = counts_by_member(circle);
        let rank = |place: &usize| {
            let mut rank = process(place);
            rank["counts"] = json!(counts.get(place));
            rank
        };
        json!({"hash": circle.hash, "is_even": circle.is_even(), "ranks": Value::from_iter(circle.members.iter().map(rank))})
    };
    let state = match job.state {
        State::Moving => "moving",
        State::Even => "even",
        State::Lagging => "lagging",
        State::Crossed => "crossed",
    };
    let document = json!({
        "schema": 1,
        "job": job.job,
        "nccl_version": job.nccl_version,
        "state": state,
        "evidence": sentences(job),
        "culprits": Value::from_iter(job.culprits.iter().map(process)),
        "silent": Value::from_iter(job.silent.iter().map(process)),
        "absent": Value::from_iter(job.absent.iter().map(process)),
        "groups": Value::from_iter(job.circles.iter().map(circle)),
    });
    super::json::harmless(&format!("{document:#}")) + "\n"
}
