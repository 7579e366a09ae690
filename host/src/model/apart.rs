//! Does work in a process of its own, so that it has a fresh driver, and cannot take this one down.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::trial::{self, Audience, take_lines};
use crate::worker::{Beacon, Position, Trouble, Worker};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Trial(#[from] trial::Error),
    #[error("the work {0} in {1}")]
    Trouble(Trouble, Position),
}

/// `limit` is the longest that `work` may go without telling its beacon of a call.
pub(super) fn run<T: Serialize + DeserializeOwned>(
    audience: &mut dyn Audience,
    limit: Option<Duration>,
    work: impl FnOnce(&mut Beacon) -> T,
) -> Result<T, Error> {
    let worker = Worker::fork(|mut channel| {
        let reply = work(&mut channel.beacon);
        channel.send(&reply);
    });
    let mut worker = worker.map_err(trial::Error::from)?;
    loop {
        let heard = worker.poll();
        for output in [&mut worker.stdout, &mut worker.stderr] {
            take_lines(output, !matches!(heard, Ok(None)), |line| audience.printed(line));
        }
        let trouble = match heard {
            _ if audience.is_interrupted() => return Err(trial::Error::Interrupted.into()),
            Ok(Some(reply)) => return Ok(reply),
            Ok(None) if limit.is_some_and(|limit| worker.waited() > limit) => {
                Trouble::Hung(worker.waited())
            }
            Ok(None) => {
                audience.waiting(1, &worker.position, worker.waited());
                continue;
            }
            Err(trouble) => trouble,
        };
        return Err(Error::Trouble(trouble, worker.position.clone()));
    }
}
