//! How far a worker has got, kept where a crash cannot lose it.

use std::fmt;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use gputape_engine::Observer;
use gputape_tape::text;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    /// Changes with every step. It is 0 until the first call.
    pub steps: u64,
    pub call: u64,
    /// `None` before the first call and after the last.
    pub name: Option<String>,
    /// The number and the kernel of the last launch.
    pub launch: Option<(u64, String)>,
}

/// A position in memory that two processes share. It starts as zeros.
#[repr(C)]
pub(super) struct Shared {
    steps: AtomicU64,
    call: AtomicU64,
    launch: AtomicU64,
    name: [AtomicU8; 64],
    kernel: [AtomicU8; 256],
}

/// The observer that keeps a worker's position up to date. It costs no system call.
#[derive(Clone, Copy)]
pub struct Beacon(pub(super) &'static Shared);

fn store(to: &[AtomicU8], text: &str) {
    to.iter().zip(text.bytes().chain([0])).for_each(|(to, byte)| to.store(byte, Relaxed));
}

fn load(from: &[AtomicU8]) -> Option<String> {
    let bytes: Vec<_> =
        from.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0).collect();
    (!bytes.is_empty()).then(|| text::escape(bytes))
}

impl Observer for Beacon {
    fn call(&mut self, index: u64, name: &'static str) {
        self.0.steps.store(self.0.steps.load(Relaxed) + 1, Relaxed);
        self.0.call.store(index, Relaxed);
        store(&self.0.name, name);
    }

    fn launch(&mut self, number: u64, kernel: &str) {
        self.0.launch.store(number, Relaxed);
        store(&self.0.kernel, kernel);
    }
}

impl Shared {
    pub fn position(&self) -> Position {
        let [steps, call, launch] =
            [&self.steps, &self.call, &self.launch].map(|it| it.load(Relaxed));
        Position {
            steps,
            call,
            name: load(&self.name),
            launch: Some(launch).zip(load(&self.kernel)),
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "call {} ({name})", self.call)?,
            None if self.steps == 0 => f.write_str("the driver's start-up")?,
            None => f.write_str("the commands left after the last call")?,
        }
        match &self.launch {
            Some((number, kernel)) => {
                write!(f, "; the last kernel launched was {kernel} (launch {number})")
            }
            None => Ok(()),
        }
    }
}
