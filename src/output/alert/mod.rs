//! Notices: when one is due, what it says, and the sinks that take it to people.

mod announcer;
mod bodies;
mod courier;
mod exec;
mod lines;
mod notice;
mod program;
mod tmux;
mod webhook;

pub use announcer::Announcer;
pub(crate) use announcer::Scope;
pub(crate) use courier::Failure;
pub use courier::{Courier, Sink};
pub(crate) use exec::Exec;
pub(crate) use lines::Lines;
pub use notice::{Event, Notice};
pub(crate) use program::Abort;
pub(crate) use tmux::Tmux;
pub use webhook::Webhook;
