//! Turns records into frames, and decides where blocks end.

use std::collections::HashMap;
use std::io::{self, Write};
use std::mem::take;

use zstd::stream::raw::CParameter;

use super::delta::Slots;
use super::entry::{Entry, SampleEntry};
use super::frame::Chain;
use super::load::Load;
use super::{EncodeError, Fault, limits};
use crate::sample::{Record, Sample, Tick};

/// With these two, a frame stays within its limit even if it cannot be compressed.
const RECORD_BYTES: usize = limits::FRAME_BYTES / 2;
const FULL_FRAME_BYTES: usize = limits::FRAME_BYTES / 16;
/// Readers forget the facts of ended processes when a block ends, so it must end even without ticks.
const BLOCK_FRAMES: usize = 1000;

const OTHER_TRACK: usize = 0;
const TICK_TRACK: usize = 1;
const FIRST_HOST_TRACK: usize = 2;

#[derive(Clone, Copy)]
pub struct Profile {
    block_ms: u64,
    block_weight: usize,
    window_log: u32,
    /// Its reader counts the load of all hosts together.
    limits_load: bool,
}

impl Profile {
    /// A block is what damage costs.
    pub const FILE: Self = Self {
        block_ms: 30_000,
        block_weight: limits::FILE_BLOCK_WEIGHT,
        window_log: limits::WINDOW_LOG,
        limits_load: true,
    };
    /// A pipe suffers no damage, but its viewer keeps a window for each host.
    pub const STREAM: Self =
        Self { block_ms: 300_000, block_weight: limits::STREAM_BLOCK_WEIGHT, window_log: 16, limits_load: false };
}

pub struct Encoder {
    profile: Profile,
    block: Option<Block>,
    load: Load,
    last_tick: Tick,
    frames: Vec<u8>,
}

impl Encoder {
    pub fn new(profile: Profile) -> Self {
        Self { profile, block: None, load: Load::default(), last_tick: Tick::default(), frames: Vec::new() }
    }

    pub fn push(&mut self, record: &Record) -> Result<(), EncodeError> {
        let block = match &mut self.block {
            Some(block) => block,
            empty => empty.insert(Block::new(self.profile)?),
        };
        let bytes_before = block.entries.len();
        let outcome = block.add(record).and_then(|weight| match block.entries.len() - bytes_before {
            ..=RECORD_BYTES if self.profile.limits_load => self.load.add(record, weight),
            ..=RECORD_BYTES => Ok(()),
            _ => Err(Fault::OverLimit("a record's size")),
        });
        let mut ends_block = outcome.is_err() || block.slots.is_half_full() || block.frame_count >= BLOCK_FRAMES;
        if outcome.is_err() {
            block.entries.truncate(bytes_before);
        }
        if let Record::Tick(tick) = record {
            let age_ms = tick.monotonic_ms.checked_sub(*block.first_tick_ms.get_or_insert(tick.monotonic_ms));
            ends_block |= age_ms.is_none_or(|age_ms| age_ms.saturating_add(tick.interval_ms) >= self.profile.block_ms);
            self.last_tick = *tick;
        }
        if ends_block || block.entries.len() >= FULL_FRAME_BYTES {
            block.seal(self.last_tick.wall_ms, &mut self.frames)?;
        }
        if ends_block {
            self.block = None;
        }
        outcome.map_err(EncodeError::LeftOut)
    }

    /// The frames of all that was pushed since the last call.
    pub fn take_frames(&mut self) -> io::Result<Vec<u8>> {
        if let Some(block) = &mut self.block {
            block.seal(self.last_tick.wall_ms, &mut self.frames)?;
        }
        Ok(take(&mut self.frames))
    }

    /// Makes the next frame start a block, for when the last frames taken did not reach the reader.
    pub fn restart(&mut self) {
        self.block = None;
    }
}

struct Block {
    compressor: zstd::Encoder<'static, Vec<u8>>,
    chain: Chain,
    slots: Slots,
    /// For host, GPU and process facts, the number of each by its CBOR.
    facts: [HashMap<Vec<u8>, usize>; 3],
    host_tracks: HashMap<String, usize>,
    /// Those not yet in a frame.
    entries: Vec<u8>,
    frame_count: usize,
    first_tick_ms: Option<u64>,
}

impl Block {
    fn new(profile: Profile) -> io::Result<Self> {
        let mut compressor = zstd::stream::raw::Encoder::new(6)?;
        // The level's own tables take megabytes, and gain nothing on so little input.
        for parameter in [CParameter::WindowLog(profile.window_log), CParameter::HashLog(16), CParameter::ChainLog(16)]
        {
            compressor.set_parameter(parameter)?;
        }
        Ok(Self {
            compressor: zstd::Encoder::with_encoder(Vec::new(), compressor),
            chain: Chain::default(),
            slots: Slots::new(profile.block_weight),
            facts: Default::default(),
            host_tracks: HashMap::new(),
            entries: Vec::new(),
            frame_count: 0,
            first_tick_ms: None,
        })
    }

    /// Returns its weight.
    fn add(&mut self, record: &Record) -> Result<usize, Fault> {
        let (track, entry) = match record {
            Record::Sample(sample) => {
                let next_track = FIRST_HOST_TRACK + self.host_tracks.len();
                let track = *self.host_tracks.entry(sample.host.name.clone()).or_insert(next_track);
                (track, Entry::Sample(Box::new(self.set_facts_apart(Sample::clone(sample))?)))
            }
            Record::Link { host, state } => {
                (OTHER_TRACK, Entry::Link { host: host.clone(), state: Some(state.clone()) })
            }
            Record::Tick(tick) => (TICK_TRACK, Entry::Tick(*tick)),
        };
        self.slots.pack(track, &cbor(&entry)?, &mut self.entries)
    }

    fn set_facts_apart(&mut self, mut readings: Sample) -> Result<SampleEntry, Fault> {
        let gpus = readings.gpus.iter_mut().map(|gpu| Entry::GpuFacts(take(&mut gpu.facts)));
        let processes = readings.processes.iter_mut().map(|process| Entry::ProcessFacts(take(&mut process.facts)));
        Ok(SampleEntry {
            host_facts: self.number_of(0, &Entry::HostFacts(take(&mut readings.host)))?,
            gpu_facts: gpus.map(|facts| self.number_of(1, &facts)).collect::<Result<_, _>>()?,
            process_facts: processes.map(|facts| self.number_of(2, &facts)).collect::<Result<_, _>>()?,
            readings,
        })
    }

    /// Stores the facts first, if this block lacks them.
    fn number_of(&mut self, kind: usize, facts: &Entry) -> Result<usize, Fault> {
        let cbor = cbor(facts)?;
        let known = &mut self.facts[kind];
        if let Some(number) = known.get(&cbor) {
            return Ok(*number);
        }
        let weight = self.slots.pack(OTHER_TRACK, &cbor, &mut self.entries)?;
        self.slots.hold(weight)?;
        let number = known.len();
        known.insert(cbor, number);
        Ok(number)
    }

    fn seal(&mut self, wall_ms: i64, frames: &mut Vec<u8>) -> io::Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        if self.frame_count == 0 {
            self.compressor.get_mut().extend(wall_ms.to_le_bytes());
        }
        self.compressor.write_all(&take(&mut self.entries))?;
        self.compressor.flush()?;
        self.chain.append(&take(self.compressor.get_mut()), frames);
        self.frame_count += 1;
        Ok(())
    }
}

fn cbor(entry: &Entry) -> Result<Vec<u8>, Fault> {
    minicbor_serde::to_vec(entry).map_err(Fault::malformed)
}
