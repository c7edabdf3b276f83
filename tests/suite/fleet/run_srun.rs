//! `gpuwatch run -- srun …` in a real batch script.

use std::fs;

use super::GPUWATCH;
use super::slurm::Slurm;
use crate::cli::{eventually, gpuwatch, outcome};

/// Both nodes think that they hold rank 0, which is critical at once and cannot be seen from one of them. The task on
/// n2 outlives TERM.
const TASK: &str = r#"
export RANK=0 LOCAL_RANK=0 WORLD_SIZE=2 MASTER_ADDR=n1 MASTER_PORT=$2
exec python3 -c '
import signal, socket, sys, time
def note(*_):
    open(f"{sys.argv[1]}.term.{socket.gethostname()}", "w")
    if socket.gethostname() == "n1":
        sys.exit()
signal.signal(signal.SIGTERM, note)
time.sleep(280)' $1
"#;

#[test]
#[ignore = "needs slurm-wlm, munge and python3, and root"]
fn kill_after_cancels_the_commands_own_step_on_every_node_and_no_other() {
    let slurm = Slurm::start();
    let batch = format!(
        "#!/bin/sh\nsrun --overlap --job-name=bystander sh task bystander 29501 &\n\
         SCANCEL_BATCH=true {GPUWATCH} run --kill-after 2s --grace 15s -- \
             sh -c 'srun --job-name=doomed --overlap sh task doomed 29500; touch went-on'\n\
         echo $? >status.draft; squeue --steps --noheader --format=%j >steps; mv status.draft status; sleep 280\n"
    );
    fs::write(slurm.server.path("task"), TASK).unwrap();
    fs::write(slurm.server.path("batch"), batch).unwrap();
    slurm.run("sbatch -N2 --gres=gpu:2 --output=log batch");
    let read = |name| fs::read_to_string(slurm.server.path(name));
    let status = eventually("the end of gpuwatch run", || read("status").ok());
    let (log, steps) = (read("log").unwrap(), read("steps").unwrap());
    assert_eq!(status, "124\n", "{log}");
    assert!(log.contains("rank 0"), "{log}");
    assert!(steps.contains("bystander") && !steps.contains("doomed"), "{steps}");
    let marks = ["doomed.term.n1", "doomed.term.n2", "bystander.term.n1", "went-on"];
    assert_eq!(marks.map(|name| read(name).is_ok()), [true, true, false, false], "{log}");
}

#[test]
fn where_the_allocation_cannot_be_watched_the_job_still_runs_and_is_told_so() {
    for (job, cause) in [(None, "in a batch script or under salloc"), (Some("12"), "cannot run scontrol")] {
        let mut command = gpuwatch();
        command.env("PATH", "/nonexistent").env_remove("SLURM_JOB_ID").envs(job.map(|job| ("SLURM_JOB_ID", job)));
        let (code, _, stderr) = outcome(command.args(["run", "--", "/bin/sh", "-c", "exit 7", "srun"]));
        assert!(code == 7 && stderr.contains("only this host is watched") && stderr.contains(cause), "{stderr}");
    }
}

#[test]
#[ignore = "needs slurm-wlm, munge and python3, and root"]
fn the_task_that_has_its_arrays_own_id_minds_only_itself() {
    let slurm = Slurm::start();
    let batch = format!(
        "#!/bin/sh\nif [ $SLURM_JOB_ID != $SLURM_ARRAY_JOB_ID ]; then exec srun sh -c 'touch began; sleep 280'; fi\n\
         until [ -e began ]; do sleep 0.2; done\n\
         {GPUWATCH} run --kill-after 2s --grace 1s --record night -- srun --overlap sh task doomed 29500\n\
         echo $? >status.draft; squeue --steps --noheader --format=%j >steps; mv status.draft status\n"
    );
    fs::write(slurm.server.path("task"), TASK).unwrap();
    fs::write(slurm.server.path("batch"), batch).unwrap();
    slurm.run("sbatch --array=0-1 -N1 -n2 --gres=gpu:2 --output=log --open-mode=append batch");
    let read = |name| fs::read_to_string(slurm.server.path(name));
    let status = eventually("the end of gpuwatch run", || read("status").ok());
    let log = read("log").unwrap();
    assert!(status == "124\n" && !log.contains("has not ended"), "{status}{log}");
    assert!(read("steps").unwrap().lines().any(|name| name == "sh"), "the other task's step is gone: {log}");
    let report: serde_json::Value = slurm.run(&format!("{GPUWATCH} --json --from night")).parse().unwrap();
    assert_eq!(report["hosts"].as_array().unwrap().len(), 1);
}
