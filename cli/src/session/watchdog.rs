//! Reports calls that have run for too long. A hang is an old entry with no exit, so watching for
//! one costs the program nothing.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use gputape_backend_opencl::api::schema::CALLBACK;
use gputape_host::{Event, lines};
use gputape_tape::{Recorder, Tape};

use super::live::Live;
use crate::terminal::{self, Paint};

pub struct Watchdog {
    patience: Option<Duration>,
    parts: PathBuf,
    /// The tickets of open calls that have been reported.
    reported: HashSet<u64>,
    /// Gives the time before which the tape should not be read again.
    reader: Option<JoinHandle<Instant>>,
    rest_until: Instant,
}

impl Watchdog {
    pub fn new(patience: Option<Duration>, parts: &Path) -> Watchdog {
        Watchdog {
            patience,
            parts: parts.into(),
            reported: HashSet::new(),
            reader: None,
            rest_until: Instant::now(),
        }
    }

    pub fn look(&mut self, recorder: &Recorder, live: Option<&mut Live>) {
        if let Some(reader) = self.reader.take_if(|reader| reader.is_finished()) {
            self.rest_until = reader.join().unwrap_or(self.rest_until);
        }
        let Some(patience) =
            self.patience.filter(|_| self.reader.is_none() && Instant::now() >= self.rest_until)
        else {
            return;
        };
        let overdue = recorder
            .open_calls()
            .filter(|call| call.kind != CALLBACK.id && call.seen.elapsed() >= patience);
        let overdue: HashSet<_> = overdue.map(|call| call.ticket).collect();
        let new = &overdue - &self.reported;
        self.reported = overdue;
        match live {
            _ if new.is_empty() => {}
            Some(live) => live.print_waiting(recorder, &new),
            None => {
                let parts = self.parts.clone();
                self.reader = thread::Builder::new().spawn(move || describe(&parts, new)).ok();
            }
        }
    }

    pub fn finish(self) {
        // A long tape is not worth holding up the end for.
        let deadline = Instant::now() + Duration::from_millis(200);
        while self.reader.as_ref().is_some_and(|reader| !reader.is_finished())
            && Instant::now() < deadline
        {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Decoding every call as it comes would slow the recorder, so a call that hangs is looked up in the
/// tape so far. The rest afterwards keeps that to a tenth of one core.
fn describe(parts: &Path, mut tickets: HashSet<u64>) -> Instant {
    let start = Instant::now();
    if let Ok(tape) = Tape::open(parts) {
        let mut walk = gputape_host::walk(&tape);
        while !tickets.is_empty()
            && let Some(event) = walk.next()
        {
            if let Event::Enter(call) = event
                && tickets.remove(&call.raw.ticket())
                && call.raw.exit().is_none()
            {
                terminal::remark(lines::waiting(&walk.names().waiting(&call), Paint::stderr()));
            }
        }
    }
    Instant::now() + start.elapsed() * 9
}
