//! What `--json` and `-1` make of cards and drivers that only the stand-in can show here.

use gpuwatch::sample::ContextKind;
use serde_json::{Value, json};

use super::Bench;
use crate::collect::actor::{Actor, PROGRAM};
use crate::collect::stand_in::{Build, Context, Fault, Gpu, MIB, RESERVED_MIB, StandIn};

struct Seen {
    gpu: Value,
    host: Value,
    /// Each rank's first GPU.
    holdings: Vec<Value>,
    table: String,
}

/// Stages a job of two ranks on one GPU. None of these arrangements deserves a warning.
fn look(build: Build, stage: impl FnOnce(&mut Gpu, [u32; 2])) -> Seen {
    let port = fastrand::u16(2000..).to_string();
    let ranks = ["0", "1"].map(|rank| {
        let variables = [("RANK", rank), ("WORLD_SIZE", "2"), ("MASTER_ADDR", "127.0.0.1"), ("MASTER_PORT", &port)];
        Actor::from(std::process::Command::new(&*PROGRAM).arg("cards.py").env_clear().envs(variables))
    });
    let pids = [ranks[0].pid, ranks[1].pid];
    let bench = Bench::with(StandIn::of(build).gpus(1).with(|node| stage(&mut node.gpus[0], pids)));
    let report: Value = serde_json::from_str(&bench.stdout(&format!("gpuwatch --json -p {}", pids[0]))).unwrap();
    assert!(report["findings"].as_array().unwrap().iter().all(|it| it["severity"] == "info"), "{report:#}");
    Seen {
        gpu: report["hosts"][0]["gpus"][0].clone(),
        host: report["hosts"][0].clone(),
        holdings: report["jobs"][0]["ranks"].as_array().unwrap().iter().map(|rank| rank["gpus"][0].clone()).collect(),
        table: bench.stdout(&format!("gpuwatch -1 -p {}", pids[0])),
    }
}

impl Seen {
    fn of_ranks(&self, field: &str) -> Value {
        self.holdings.iter().map(|holding| holding[field].clone()).collect()
    }
}

#[test]
fn drivers_470_and_535_give_each_ranks_memory_and_share() {
    for (build, version, reserved_mib) in
        [(Build::Driver470, "470.256.02", RESERVED_MIB), (Build::Driver535, "535.54.03", 0)]
    {
        let seen = look(build, |gpu, [first, second]| {
            gpu.work().hold(first, 1000, 60);
            gpu.hold(second, 2000, 37);
        });
        assert_eq!(seen.host["driver_version"], version);
        assert_eq!(seen.gpu["memory_used_bytes"], (3000 + reserved_mib) * MIB);
        assert_eq!(seen.of_ranks("memory_bytes"), json!([1000 * MIB, 2000 * MIB]));
        assert_eq!(seen.of_ranks("sm_percent"), json!([60, 37]));
    }
}

#[test]
fn ranks_on_two_mig_instances_share_nothing_and_utilization_is_unknown() {
    let seen = look(Build::Driver580, |gpu, pids| {
        gpu.mig_slots = vec![0, 3, 4];
        let context = |(pid, slot)| Context { pid, mib: Some(1000), mig_slot: Some(slot), ..Context::default() };
        gpu.contexts = pids.into_iter().zip([0, 3]).map(context).collect();
    });
    assert_eq!(seen.of_ranks("mig_index"), json!([0, 3]));
    assert_eq!((&seen.gpu["utilization_percent"], &seen.gpu["free"]), (&Value::Null, &json!(false)));
    let used = seen.gpu["mig_instances"].as_array().unwrap().iter().map(|each| each["memory_used_bytes"].clone());
    assert_eq!(Value::from_iter(used), json!([1000 * MIB, 1000 * MIB, 0]));
    assert!(seen.table.contains("no utilization, as under MIG"), "{}", seen.table);
}

#[test]
fn a_gpu_whose_instances_are_all_refused_is_not_free() {
    let seen =
        look(Build::Driver580, |gpu, _| (gpu.mig_slots, gpu.instance_fault) = (vec![0, 3], Some(Fault::NoPermission)));
    assert_eq!((&seen.gpu["free"], &seen.gpu["processes"]), (&json!(false), &Value::Null));
}

#[test]
fn mps_clients_have_their_memory_and_no_share_of_their_own() {
    let server = Actor::start(&[]);
    let seen = look(Build::Driver580, |gpu, pids| {
        gpu.work().hold(server.pid, 30, 97);
        gpu.contexts.extend(pids.map(|pid| Context { pid, kind: ContextKind::Mps, mib: Some(1000), mig_slot: None }));
    });
    assert_eq!(seen.of_ranks("memory_bytes"), json!([1000 * MIB, 1000 * MIB]));
    assert_eq!(seen.of_ranks("sm_percent"), json!([null, null]));
    assert_eq!(seen.gpu["processes"].as_array().unwrap().iter().filter(|each| each["kind"] == "mps").count(), 2);
}

#[test]
fn under_wsl2_a_ranks_memory_is_unknown_and_the_gpu_is_not_free() {
    let seen = look(Build::Wsl, |gpu, [first, _]| {
        (gpu.utilization_percent, gpu.unlisted_mib) = (None, 9000);
        gpu.contexts.push(Context { pid: first, mib: None, ..Context::default() });
    });
    assert_eq!((&seen.holdings[0]["index"], &seen.holdings[0]["memory_bytes"]), (&json!(0), &Value::Null));
    assert_eq!(
        (&seen.gpu["memory_used_bytes"], &seen.gpu["free"]),
        (&json!((9000 + RESERVED_MIB) * MIB), &json!(false))
    );
    assert!(seen.table.contains("no memory figure for each process"), "{}", seen.table);
}

#[test]
fn a_gb10_has_the_hosts_memory_and_no_pcie_link() {
    let seen = look(Build::Driver580, |gpu, [first, _]| {
        (gpu.name, gpu.total_mib, gpu.power_cap_watts, gpu.ecc_errors) = ("NVIDIA GB10".into(), None, None, None);
        gpu.work().hold(first, 1000, 97);
    });
    assert!(seen.gpu["memory_total_bytes"].is_u64());
    assert_eq!(seen.gpu["memory_total_bytes"], seen.host["memory_total_bytes"]);
    assert_eq!([&seen.gpu["pcie_lanes"], &seen.gpu["power_cap_watts"]], [&Value::Null; 2]);
    assert_eq!(seen.holdings[0]["memory_bytes"], 1000 * MIB);
}
