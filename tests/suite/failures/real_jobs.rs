//! `gpuwatch check` beside real torchrun jobs that end, on the CPU.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use super::live::appending;
use crate::cli::gpuwatch;
use crate::fixtures::real_job::python_bin;

struct Ended {
    succeeded: bool,
    job: Value,
    findings: Vec<Value>,
    log: String,
}

/// Runs the script to its end, behind these words, while `check` watches.
fn watched(wrapper: &[&str], script: &str, port: u16) -> Ended {
    let folder = TempDir::new().unwrap();
    let log = folder.path().join("log");
    let check = gpuwatch().args(["check", "--json", "--for", "10m"]).stdout(Stdio::piped()).spawn().unwrap();
    let options =
        format!("--master_addr 127.0.0.1 --local_addr 127.0.0.1 --master_port {port} --nproc_per_node 2 {script}");
    let mut command = Command::new("timeout");
    command.arg("280").args(wrapper).arg(python_bin().join("torchrun")).args(options.split(' '));
    command.env_clear().env("PATH", "/usr/bin:/bin").envs(["HOME", "TMPDIR"].map(|name| (name, folder.path())));
    command.envs([("GLOO_SOCKET_IFNAME", "lo"), ("NCCL_DEBUG", "WARN"), ("PYTHONDONTWRITEBYTECODE", "1")]);
    command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/jobs")).stdin(Stdio::null());
    let succeeded = command.stdout(appending(&log)).stderr(appending(&log)).status().unwrap().success();
    // `check` says nothing until it ends, so the only wait is a long one.
    std::thread::sleep(Duration::from_secs(15));
    kill(Pid::from_raw(check.id() as i32), Signal::SIGINT).unwrap();
    let report: Value = serde_json::from_slice(&check.wait_with_output().unwrap().stdout).unwrap();
    let log = std::fs::read_to_string(log).unwrap();
    let job = report["jobs"].as_array().unwrap().iter().find(|job| job["name"] == script && !job["ended"].is_null());
    let job = job.unwrap_or_else(|| panic!("{report:#}\n{log}")).clone();
    let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["job_id"] == job["id"]);
    Ended { succeeded, findings: findings.filter(|it| it["severity"] != "info").cloned().collect(), job, log }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[test]
#[ignore = "needs the Python environment of .ci/python-env"]
fn a_launcher_whose_port_is_taken_is_told_another() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let ended = watched(&[], "catches_error.py", port);
    let [finding] = &ended.findings[..] else { panic!("{:#?}\n{}", ended.findings, ended.log) };
    assert!(finding["summary"].as_str().unwrap().contains("address already in use"), "{finding:#}");
    assert_eq!(finding["causes"][0]["paste"], format!("--master_port {}", port + 1));
}

#[test]
#[ignore = "needs the Python environment of .ci/python-env, and unshare"]
fn a_loader_that_fills_a_small_dev_shm_is_told_to_enlarge_it() {
    let mount = "mount -n -t tmpfs -o size=16m shm /dev/shm && exec \"$@\"";
    let ended =
        watched(&["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"], "fills_shm.py", free_port());
    let [limit, failure] = &ended.findings[..] else { panic!("{:#?}\n{}", ended.findings, ended.log) };
    assert_eq!([&limit["kind"], &failure["kind"]], ["host-limit", "job-failed"]);
    assert_eq!(failure["culprits"][0]["rank"], 1, "{failure:#}\n{}", ended.log);
    for finding in [limit, failure] {
        assert!(finding["causes"][0]["paste"].as_str().unwrap().contains("--shm-size"), "{finding:#}");
    }
}

#[test]
#[ignore = "needs the Python environment of .ci/python-env"]
fn a_job_that_catches_an_error_and_ends_well_raises_nothing_and_shows_its_versions() {
    let ended = watched(&[], "catches_error.py", free_port());
    assert!(ended.succeeded && ended.log.contains("CUDA out of memory"), "{}", ended.log);
    assert_eq!(ended.findings, Vec::<Value>::new());
    let version = ended.job["versions"]["pytorch"].as_str().unwrap();
    assert!(ended.log.contains(&format!("PyTorch {version}\n")), "{version}");
    // torchrun gives the second to its ranks, and does not have it itself.
    let settings = serde_json::json!({"NCCL_DEBUG": "WARN", "TORCH_NCCL_ASYNC_ERROR_HANDLING": "1"});
    assert_eq!(ended.job["settings"], settings);
}
