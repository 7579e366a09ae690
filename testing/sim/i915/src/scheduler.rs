//! Running submissions some time after their ioctl, each once its dependencies have finished.

use crate::device::Device;
use crate::kernel::{self, settings};
use crate::streamer::Streamer;
use crate::{log, sys};

/// The serial numbers of jobs. It has signalled when none of them is unfinished.
pub type Fence = Vec<u64>;

/// Nanoseconds until a batch that spins gets another turn.
const TURN: u64 = 1_000_000;

pub struct Job {
    /// Its place among the submissions of its file.
    number: u64,
    pub engine_class: u16,
    after: Fence,
    due: u64,
    started: bool,
    pub streamer: Streamer,
}

impl Job {
    pub fn new(number: u64, engine_class: u16, after: Fence, streamer: Streamer) -> Self {
        let due = sys::now() + settings().latency;
        Self { number, engine_class, after, due, started: false, streamer }
    }

    /// Returns whether it has finished.
    fn run(&mut self) -> bool {
        if !std::mem::replace(&mut self.started, true) {
            log::write(self);
        }
        let faults = &settings().faults;
        !faults.hang.include(self.number)
            && (faults.reset.include(self.number) || self.streamer.run())
    }
}

impl Device {
    pub fn has_signalled(&self, fence: &Fence) -> bool {
        !fence.iter().any(|job| self.jobs.contains_key(job))
    }

    pub fn enqueue(&mut self, job: Job) {
        self.last_job += 1;
        self.jobs.insert(self.last_job, job);
        kernel::start_gpu();
        kernel::announce();
    }

    /// Runs the jobs that are due at this time. Returns when the next one is.
    pub fn run_jobs(&mut self, time: u64) -> u64 {
        let (mut next, queued) = (u64::MAX, self.jobs.len());
        for serial in self.jobs.keys().copied().collect::<Vec<_>>() {
            if !self.has_signalled(&self.jobs[&serial].after) {
                continue;
            }
            let job = self.jobs.get_mut(&serial).expect("only this loop removes jobs");
            if job.due <= time {
                if job.run() {
                    self.oa.commands += job.streamer.commands;
                    self.jobs.remove(&serial);
                    continue;
                }
                job.due = sys::now() + TURN;
            }
            next = next.min(job.due);
        }
        if self.jobs.len() != queued {
            kernel::announce();
        }
        next.min(self.report())
    }
}
