//! NCCL's own counts of each rank's collectives. They are asked for on request, and are no part of a sample.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// For one host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CensusRequest {
    /// NCCL's status port.
    pub port: u16,
    /// The job's ranks there. Only one of these may be asked.
    pub pids: Vec<u32>,
}

/// Two answers, a moment apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Censuses {
    pub earlier: Census,
    pub later: Census,
    /// Each PID of the request, and that which the process has in its own namespace, by which NCCL knows it.
    pub inner_pids: Vec<(u32, u32)>,
}

/// One answer, for all of the job's hosts. The fields here and below have NCCL's names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Census {
    pub nccl_version: String,
    pub communicators: Vec<Communicator>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Communicator {
    pub hash: String,
    /// Only the two hashes together are unique.
    pub secondary_hash: String,
    pub size: u32,
    pub ranks: Vec<Communicant>,
    /// Those that gave no counts.
    pub missing_ranks: Vec<Communicant>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Communicant {
    /// Within the communicator.
    pub rank: u32,
    /// An IP address.
    pub host: String,
    pub pid: i64,
    pub status: CommunicantStatus,
    /// Launches, by kind, such as `AllReduce`. Sends, receives and replays of CUDA graphs are not counted.
    #[serde(default)]
    pub collective_counts: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CommunicantStatus {
    pub init_state: i32,
    pub unresponsive: bool,
    pub considered_dead: bool,
}

impl Communicant {
    pub fn is_silent(&self) -> bool {
        self.status.unresponsive || self.status.considered_dead
    }
}

impl Census {
    pub fn communicants(&self) -> impl Iterator<Item = &Communicant> {
        self.communicators.iter().flat_map(|each| each.ranks.iter().chain(&each.missing_ranks))
    }

    /// A split communicator has the state of an error until it is ready, so the two cannot be told apart.
    pub fn is_setting_up(&self) -> bool {
        self.communicants().any(|each| each.status.init_state != 0)
    }
}
