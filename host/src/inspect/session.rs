//! A worker that has a tape open on a device, and waits to be told what to do with it.

use std::rc::Rc;
use std::time::Duration;

use gputape_engine::{Devices, Stop};
use gputape_tape::Tape;

use super::side::{Answer, Question};
use crate::trial::service::{Reply, Request};
use crate::trial::{Audience, Court, Error, Job, PATIENCE, Start, TIMES_SLOWER, take_lines};
use crate::worker::{Position, Trouble, Worker};

/// Why a worker did not do what it was asked.
pub enum Mishap {
    /// The driver refused a call, or reported an invalid access.
    Failed(String),
    Trouble(Trouble),
    /// The job cannot be done, whatever the driver does.
    Fatal(Error),
}

pub struct Session {
    worker: Worker,
    pub devices: Devices,
    /// All that the driver says of its device.
    pub answers: Vec<u8>,
    /// How long one step may take, and how long a build.
    pub limit: Duration,
    pub build_limit: Duration,
}

/// How long a step may take if the user has not said, to judge by the recording.
fn patience(tape: &Tape, devices: &Devices) -> Duration {
    let recorded = Duration::from_nanos(tape.facts.duration()).saturating_mul(TIMES_SLOWER);
    let times = if devices.are_unlike { TIMES_SLOWER } else { 1 };
    recorded.saturating_add(PATIENCE).saturating_mul(times)
}

impl Session {
    pub fn open(
        tape: &Rc<Tape>,
        job: &Job,
        court: &mut Court,
        start: Start,
    ) -> Result<Session, Error> {
        let (worker, limit) = (court.start(tape, job, start)?, Duration::MAX);
        let (devices, answers) = Default::default();
        let mut session = Session { worker, devices, answers, limit, build_limit: limit };
        match session.wait(court.audience, &mut |_| {}) {
            Ok(Reply::Opened(devices, answers)) => {
                (session.devices, session.answers) = (devices, answers)
            }
            Ok(_) => return Err(Error::Refused("its worker is of another version".into())),
            Err(Mishap::Fatal(error)) => return Err(error),
            Err(Mishap::Failed(cause)) => return Err(Error::Refused(cause)),
            Err(Mishap::Trouble(trouble)) => {
                return Err(Error::Refused(format!("the driver's start-up {trouble}")));
            }
        }
        if job.level == crate::Level::Kernel {
            session.devices.titles = vec![super::RECORDED_GPU.into()];
        }
        let patience = patience(tape, &session.devices);
        session.limit = job.timeout.unwrap_or(patience);
        session.build_limit = job.timeout.unwrap_or(patience.saturating_mul(TIMES_SLOWER));
        Ok(session)
    }

    pub fn is_oclgrind(&self) -> bool {
        self.devices.titles.iter().any(|title| title.contains("Oclgrind"))
    }

    pub fn position(&self) -> &Position {
        &self.worker.position
    }

    /// How long it has been at its present step.
    pub fn waited(&self) -> Duration {
        self.worker.waited()
    }

    /// What kernels have printed since the last request.
    pub fn printed(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.worker.stdout)
    }

    pub fn send(&mut self, request: &Request) {
        self.worker.stdout.clear();
        self.worker.send(request);
    }

    /// Returns `None` many times a second until there is a reply. `hear` gets each line that the driver
    /// writes to standard error.
    pub fn poll(&mut self, hear: &mut dyn FnMut(&[u8])) -> Option<Result<Reply, Mishap>> {
        let heard = self.worker.poll::<Reply>();
        take_lines(&mut self.worker.stderr, !matches!(heard, Ok(None)), hear);
        let is_build = self.position().name.as_ref().is_some_and(|name| name.contains("Program"));
        let (limit, waited) = (if is_build { self.build_limit } else { self.limit }, self.waited());
        Some(match heard {
            Ok(None) if waited > limit => Err(Mishap::Trouble(Trouble::Hung(waited))),
            Ok(None) => return None,
            Ok(Some(Reply::Stopped(Stop::Failed(cause)))) => Err(Mishap::Failed(cause)),
            Ok(Some(Reply::Stopped(stop))) => Err(Mishap::Fatal(Error::Refused(stop.to_string()))),
            Ok(Some(reply)) => Ok(reply),
            Err(Trouble::Lost(error)) => Err(Mishap::Fatal(error.into())),
            Err(trouble) => Err(Mishap::Trouble(trouble)),
        })
    }

    /// Polls until there is a reply, and keeps an audience informed.
    pub fn wait(
        &mut self,
        audience: &mut dyn Audience,
        hear: &mut dyn FnMut(&[u8]),
    ) -> Result<Reply, Mishap> {
        loop {
            let reply = self.poll(hear);
            if audience.is_interrupted() {
                return Err(Mishap::Fatal(Error::Interrupted));
            }
            audience.waiting(1, self.position(), self.waited());
            if let Some(reply) = reply {
                return reply;
            }
        }
    }

    /// Puts a question to a worker that has been told to step.
    pub fn ask(
        &mut self,
        question: Question,
        audience: &mut dyn Audience,
    ) -> Result<Answer, Mishap> {
        self.send(&Request::Step(question));
        self.wait(audience, &mut |_| {}).map(Answer::of)
    }
}
