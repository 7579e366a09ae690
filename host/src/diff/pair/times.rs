//! How long each kernel takes in a replay of each tape.

use std::rc::Rc;

use gputape_engine::Setting;
use serde::Serialize;

use crate::diff::sides::Party;
use crate::inspect::Mishap;
use crate::inspect::side::Question;
use crate::trial::service::Request;
use crate::trial::{Court, Error};

/// Each pair has the first tape's figure, and the second's.
#[derive(Serialize)]
pub struct Time {
    pub kernel: Rc<str>,
    pub launches: [u64; 2],
    pub total_ns: [u64; 2],
}

/// The slowest comes first. The tapes run one after the other, and one that fails gives no times.
pub fn measure(parties: &mut [Party; 2], court: &mut Court) -> Result<Vec<Time>, Error> {
    let mut times = std::collections::BTreeMap::new();
    for (side, Party { tape, work, plan }) in parties.iter_mut().enumerate() {
        let mut session = plan.open(tape, court)?;
        session.send(&Request::Lockstep(Setting { is_timed: true, ..Setting::default() }));
        let mut launches = match session.ask(Question::Finish, court.audience) {
            Ok(answer) => answer.times,
            Err(Mishap::Fatal(error)) => return Err(error),
            Err(_) => return Ok(Vec::new()),
        };
        launches.sort_unstable();
        for launches in launches.chunk_by(|one, next| one.0 == next.0) {
            let kernel = work.kernel(launches[0].0).name;
            let time = times.entry(kernel.clone()).or_insert(Time {
                kernel,
                launches: [0; 2],
                total_ns: [0; 2],
            });
            time.launches[side] += launches.len() as u64;
            time.total_ns[side] += launches.iter().map(|(_, time)| time).sum::<u64>();
        }
    }
    let mut times = Vec::from_iter(times.into_values());
    times.sort_by_key(|time| std::cmp::Reverse(time.total_ns.into_iter().max()));
    Ok(times)
}
