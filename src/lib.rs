//! gpuwatch reads NVML and `/proc`, knows which process is which rank, and says what is wrong with a job.
//!
//! The command line, JSON, metrics, config file and recording format are the stable interfaces. This library is none:
//! it serves the binary, the tests and the benchmarks, and may change in any release.

pub mod causes;
pub mod collect;
pub mod commands;
mod control;
pub mod demo;
pub mod fleet;
pub mod model;
pub mod output;
pub mod rules;
pub mod sample;
pub mod settings;
pub mod store;
pub mod text;
pub mod tui;
