//! A pass on another machine: what is sent there, and what serves it.

use std::rc::Rc;

use gputape_engine::{Stop, Tally};
use gputape_host::trial;
use gputape_host::worker::Channel;
use gputape_tape::Tape;
use serde::{Deserialize, Serialize};

use crate::pass::{Job, Work};
use crate::{Counter, Options};

/// It travels beside the [`Options`].
#[derive(Serialize, Deserialize)]
pub enum Task {
    /// Lists the device's counters, with these among them.
    Probe(Vec<String>),
    /// Runs one part with these counters.
    Run(Vec<Counter>, usize),
}

/// Serves one task, as `gputape worker --measure`.
#[doc(hidden)]
pub fn serve(channel: Channel) {
    fn encoded(tally: Tally, answer: impl Serialize) -> (Tally, Vec<u8>) {
        (tally, postcard::to_stdvec(&answer).unwrap_or_default())
    }
    trial::serve_measured(
        channel,
        |tape: &Rc<Tape>, job, (options, task), conditions, observer| {
            // The job has the names that things have here.
            let (device, edits) = (job.device.clone(), job.edits.clone());
            let options =
                &Options { device, edits, scratch: Some(job.scratch.clone().into()), ..options };
            let work = Work::of(tape, options).map_err(|why| Stop::Refused(why.to_string()))?;
            match task {
                Task::Probe(wanted) => Ok(encoded(Tally::default(), work.probe(options, &wanted)?)),
                Task::Run(counters, part) => work
                    .run_part(&Job { options, counters: &counters }, part, conditions, observer)
                    .map(|(tally, pass)| encoded(tally, pass)),
            }
        },
    );
}
