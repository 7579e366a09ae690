//! A trial whose first pass the caller makes, as often as it likes, as a profiler does.
//!
//! Here the caller's work is a closure, which runs in a fork. For another machine it is a *task*: a value
//! from which `gputape worker --measure` does the same.

use std::rc::Rc;

use gputape_engine::{Conditions, Devices, Observer, Stop, Tally};
use gputape_tape::Tape;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::service::{Done, Reply, Request};
use super::{Brief, Checker, Error, Failure, Hearing, Job, PATIENCE, Start, Trial, edits};
use crate::findings::{Findings, Stopped};
use crate::judge::{Judge, Rules};
use crate::worker::{Channel, Worker};

pub struct Measured<'a, 'b> {
    trial: Trial<'a, 'b>,
    hearing: Hearing,
    conditions: Conditions,
    has_run: bool,
}

impl<'a, 'b> Trial<'a, 'b> {
    /// Does work that needs a driver, and gives no result of the tape's, in a worker.
    pub fn ask<R: Serialize + DeserializeOwned>(
        &mut self,
        task: &impl Serialize,
        work: impl FnOnce() -> Result<R, Stop>,
    ) -> Result<R, Error> {
        let mut hearing = Hearing::new(Judge::new(Rules::default()));
        let work = |_, _: &mut dyn Observer| Ok((Tally::default(), work()?));
        match self.in_worker(&mut hearing, Default::default(), task, work) {
            Ok((_, answer)) => Ok(answer),
            Err(Failure::Stop(stop)) => Err(Error::Refused(stop.to_string())),
            Err(Failure::Trouble(trouble, position)) => {
                Err(Error::Refused(Stopped::at(&trouble, position).to_string()))
            }
            Err(Failure::Error(error)) => Err(error),
        }
    }

    /// `devices` are those that the caller's runs will use.
    pub fn measured(self, devices: Devices) -> Result<Measured<'a, 'b>, Error> {
        self.refuse_misfits()?;
        let mut hearing = Hearing::new(Judge::new(Trial::rules(self.tape, self.job, &devices)));
        hearing.devices = devices;
        let conditions = hearing.judge.next_pass(false).unwrap_or_default();
        Ok(Measured { trial: self, hearing, conditions, has_run: false })
    }

    fn in_worker<R: Serialize + DeserializeOwned>(
        &mut self,
        hearing: &mut Hearing,
        (brief, conditions): (Brief, Conditions),
        task: &impl Serialize,
        work: impl FnOnce(Conditions, &mut dyn Observer) -> Result<(Tally, R), Stop>,
    ) -> Result<(Done, R), Failure> {
        let lost = |error: std::io::Error| Failure::Error(error.into());
        let (tape, job) = (self.tape, self.job);
        let mut worker = if job.machine().is_some() {
            let mut worker =
                self.court.start_with(&["--measure"], tape, job, Start::Fresh).map_err(lost)?;
            worker.send(&(brief, conditions, task));
            worker
        } else {
            let work = |observer: &mut dyn Observer| {
                work(conditions, observer).map(|(tally, answer)| (tally, to_bytes(&answer)))
            };
            Worker::fork(|channel| perform(tape, job, brief, channel, work)).map_err(lost)?
        };
        // A driver may take long to start.
        let limit =
            (!hearing.devices.titles.is_empty()).then(|| self.limit(&hearing.devices, PATIENCE));
        let Reply::Done(mut done) = self.reply(&mut worker, hearing, limit)? else {
            unreachable!("the worker is of this build");
        };
        let answer = postcard::from_bytes(&done.tally.outputs.pop().unwrap_or_default());
        Ok((*done, answer.map_err(std::io::Error::other).map_err(lost)?))
    }
}

impl Measured<'_, '_> {
    /// Makes run `number`, or one part of it, in a worker, and judges the results that `work` shows.
    /// Returns `None` if the device crashed, hung or failed, which is then among the findings.
    pub fn run<R: Serialize + DeserializeOwned>(
        &mut self,
        number: u64,
        task: &impl Serialize,
        work: impl FnOnce(Conditions, &mut dyn Observer) -> Result<(Tally, R), Stop>,
    ) -> Result<Option<R>, Error> {
        let Measured { trial, hearing, conditions, has_run } = self;
        let brief = Brief { is_first: true, runs_done: number, watched: hearing.judge.watched() };
        *has_run = true;
        let outcome = trial.in_worker(hearing, (brief, *conditions), task, work);
        hearing.stopped = Some(match outcome {
            Ok((done, answer)) => {
                hearing.add(done);
                return Ok(Some(answer));
            }
            Err(Failure::Stop(Stop::Failed(reason))) => Stopped::failed(reason),
            Err(Failure::Trouble(trouble, position)) => trial.locate(trouble, position, hearing)?,
            Err(Failure::Stop(refusal)) => return Err(Error::Refused(refusal.to_string())),
            Err(Failure::Error(error)) => return Err(error),
        });
        Ok(None)
    }

    /// Makes the further passes that the judge asks for. If there has been no run, it makes the first too.
    pub fn conclude(self) -> Result<Findings, Error> {
        let Trial { tape, job, court, .. } = self.trial;
        if !self.has_run {
            return super::replay(tape, job, court);
        }
        let hearing = Trial::new(tape, job, court).hear_more(self.hearing)?;
        let is_own = hearing.devices.are_recorded;
        edits::hold_to_original(tape, job, court, hearing.findings(tape, job), is_own)
    }
}

fn to_bytes(answer: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(answer).unwrap_or_default()
}

/// Does the work in a worker, and sends the reply. The answer travels as one more output.
fn perform(
    tape: &Tape,
    job: &Job,
    brief: Brief,
    mut channel: Channel,
    work: impl FnOnce(&mut dyn Observer) -> Result<(Tally, Vec<u8>), Stop>,
) {
    let mut beacon = channel.beacon;
    let report = &mut |evidence| channel.send(&Reply::Evidence(evidence));
    let checker = Checker::new(tape, job, brief, &mut beacon, report)
        .map_err(|missing| Stop::Refused(format!("its baseline cannot be read: {missing}")));
    let done = checker.and_then(|mut checker| {
        let (mut tally, answer) = work(&mut checker)?;
        tally.stop.take().map_or(Ok(()), Err)?;
        tally.outputs.push(answer);
        let (counts, problems, is_damaged) = (checker.counts, tape.problems(), tape.is_damaged());
        Ok(Done { tally, counts, problems, is_damaged, ..Done::default() })
    });
    channel.send(&done.map_or_else(Reply::Stopped, |done| Reply::Done(done.into())));
}

/// Serves one task for another machine. `work` gives its answer as postcard does.
pub fn serve_measured<T: DeserializeOwned>(
    mut channel: Channel,
    work: impl FnOnce(
        &Rc<Tape>,
        &Job,
        T,
        Conditions,
        &mut dyn Observer,
    ) -> Result<(Tally, Vec<u8>), Stop>,
) {
    let (Some(Request::Open(job)), Some((brief, conditions, task))) =
        (channel.receive(), channel.receive())
    else {
        return;
    };
    match crate::open(job.file.as_ref()).map(Rc::new) {
        Ok(tape) => perform(&tape, &job, brief, channel, |observer| {
            work(&tape, &job, task, conditions, observer)
        }),
        Err(error) => channel.send(&Reply::Stopped(Stop::Refused(error.to_string()))),
    }
}
