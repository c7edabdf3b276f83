//! What is asked off the loop about a new process, since one that is stuck can have its memory map locked.

use super::facts::{self, UserNames};
use super::stat::Image;
use crate::sample::{Interest, ProcessFacts};

pub struct Question {
    pub pid: u32,
    pub start_ms: u64,
    pub image: Image,
    /// It is listed whatever its facts say.
    pub is_tracked: bool,
    pub interest: Interest,
}

pub struct Answer {
    pub question: Question,
    /// `None` if it could not be read.
    pub found: Option<Found>,
}

pub struct Found {
    pub may_be_in_job: bool,
    pub runs_python: bool,
    /// Started by Python's `multiprocessing`.
    pub is_spawned: bool,
    /// Only for a process that will be listed.
    pub facts: Option<Box<ProcessFacts>>,
}

pub fn answer(question: Question, users: &mut UserNames) -> Answer {
    Answer { found: find(&question, &question.interest, users), question }
}

fn find(question: &Question, interest: &Interest, users: &mut UserNames) -> Option<Found> {
    let mut facts = facts::read(question.pid, &question.image, interest).ok()?;
    let may_be_in_job = (interest.may_be_in_job)(&facts);
    let is_listed = may_be_in_job || question.is_tracked;
    if is_listed {
        facts::complete(question.pid, &mut facts, users);
    }
    let program = facts.arguments.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    Some(Found {
        may_be_in_job,
        runs_python: program.contains("python") || facts.name.contains("python") || facts.name.starts_with("pt_"),
        is_spawned: facts.arguments.iter().any(|argument| argument == "--multiprocessing-fork"),
        facts: is_listed.then(|| Box::new(facts)),
    })
}
