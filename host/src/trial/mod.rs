//! Runs a job in workers, one pass after another, for as long as the judge asks.

mod checker;
mod court;
mod edits;
mod hearing;
mod job;
mod measured;
pub(crate) mod oclgrind;
pub(crate) mod service;

use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use gputape_engine::{Conditions, Devices, Pass, Stop};
use gputape_tape::{Tape, text};

pub use self::checker::{Brief, Checker, Counts, Evidence};
pub use self::court::{Audience, Court};
pub(crate) use self::court::{Quiet, Start, take_lines};
pub use self::hearing::Hearing;
pub(crate) use self::hearing::lost_records;
pub use self::job::{BadFree, Checking, Cut, Form, Free, Job};
pub use self::measured::{Measured, serve_measured};
use self::service::{Done, Reply, Request, WAIT_LIMIT};
pub use self::service::{script_for, serve};
use crate::Level;
use crate::findings::{Findings, Stopped};
use crate::judge::{Judge, Rules};
use crate::worker::{Position, Trouble, Worker};

/// After the passes that always run, more run while the later ones have taken less than this.
const TIME_FOR_MORE_PASSES: Duration = Duration::from_secs(2);

/// With no `--timeout`, a step has hung once it has taken this long, and so many times the whole recording.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
pub(crate) const TIMES_SLOWER: u32 = 20;

/// Why a job could not be done.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Script(#[from] gputape_backend_opencl::script::Error),
    #[error("only the kernels of OpenCL calls can be edited")]
    EditsIoctls,
    #[error("--tolerance needs the types that only OpenCL calls give")]
    ToleratesIoctls,
    #[error(
        "--tolerance needs the results themselves, and this tape has only their hashes; run `gputape baseline` on it with the recorded device, or record it with --keep-results"
    )]
    NoResultsKept,
    #[error(
        "it was recorded with --calls-only, so its launches have no data; record it again without that"
    )]
    CallsOnly,
    #[error(
        "--free names {0}, which gives no result; a report of `gputape replay` names each result's call and object"
    )]
    NoSuchResult(Free),
    #[error("the results that vary, in all their versions, come to over {}; declare the largest with --free", text::size(*.0))]
    TooManyVary(u64),
    #[error("it was interrupted")]
    Interrupted,
    #[error("{}", text::cause(.0))]
    Io(io::Error),
}

/// Not `#[from]`, which would make a chain of causes give the message twice.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Io(error)
    }
}

/// Runs a job, and judges it.
pub fn replay(tape: &Rc<Tape>, job: &Job, court: &mut Court) -> Result<Findings, Error> {
    let (given, job) = (job.tolerance, &job.with_kept_tolerance(tape));
    let hearing = Trial::new(tape, job, court).hear()?;
    let is_own = hearing.devices.are_recorded;
    let mut findings =
        edits::hold_to_original(tape, job, court, hearing.findings(tape, job), is_own)?;
    let kept = job.tolerance.filter(|_| given.is_none() && findings.within_tolerance != 0);
    findings.remarks.extend(kept.map(|it| format!("its baseline keeps the tolerance {it}")));
    Ok(findings)
}

pub struct Trial<'a, 'b> {
    pub(crate) tape: &'a Rc<Tape>,
    pub(crate) job: &'a Job,
    pub(crate) court: &'a mut Court<'b>,
    /// Whether the first pass is to have other addresses than a fork of this process would give it.
    pub(crate) is_shifted: bool,
    /// Gets the blocks of a baseline.
    pub(crate) keep: Option<Keep<'a>>,
}

type Keep<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

/// Why a pass gave no result.
enum Failure {
    Stop(Stop),
    Trouble(Trouble, Position),
    Error(Error),
}

impl<'a, 'b> Trial<'a, 'b> {
    pub fn new(tape: &'a Rc<Tape>, job: &'a Job, court: &'a mut Court<'b>) -> Self {
        Trial { tape, job, court, is_shifted: false, keep: None }
    }

    /// What evidence there is for a job, on devices such as these.
    pub fn rules(tape: &Tape, job: &Job, devices: &Devices) -> Rules {
        let has_baseline = tape.has_baseline() && job.checking == Checking::On;
        Rules {
            tolerance: job.tolerance,
            is_own: devices.are_recorded && job.edits.is_empty(),
            can_fill: devices.can_fill && job.is_checked(),
            has_reference: has_baseline,
            has_baseline,
            is_learning: job.checking == Checking::Learn,
        }
    }

    /// Makes every pass that the judge asks for.
    pub fn hear(mut self) -> Result<Hearing, Error> {
        self.refuse_misfits()?;
        let mut hearing = Hearing::new(Judge::new(Rules::default()));
        let start = if self.is_shifted { Start::Fresh } else { Start::Fork };
        let first = self.open(start, &mut hearing).and_then(|worker| {
            self.court.audience.started(&hearing.devices.titles);
            hearing.judge = Judge::new(Trial::rules(self.tape, self.job, &hearing.devices));
            let mut conditions = hearing.judge.next_pass(false).unwrap_or_default();
            conditions.shift += u32::from(self.is_shifted);
            self.pass(conditions, Some(worker), &mut hearing)
        });
        match first {
            Ok(()) => {}
            Err(Failure::Stop(Stop::Failed(reason))) => {
                hearing.stopped = Some(Stopped::failed(reason))
            }
            Err(Failure::Trouble(trouble, position)) => {
                hearing.stopped = Some(self.locate(trouble, position, &hearing)?)
            }
            Err(Failure::Stop(refusal)) => return Err(Error::Refused(refusal.to_string())),
            Err(Failure::Error(error)) => return Err(error),
        }
        let is_unused = |(index, _): &(usize, _)| !hearing.counts.declarations_used.contains(index);
        match self.job.free.iter().enumerate().find(is_unused) {
            Some((_, free)) if hearing.stopped.is_none() && self.job.is_checked() => {
                Err(Error::NoSuchResult(free.clone()))
            }
            _ => self.hear_more(hearing),
        }
    }

    /// The same, after a first pass that the caller has made.
    pub fn hear_more(mut self, mut hearing: Hearing) -> Result<Hearing, Error> {
        let start = Instant::now();
        if hearing.stopped.is_some() {
            hearing.judge.cut_short();
        }
        while let Some(conditions) = hearing.judge.next_pass(start.elapsed() > TIME_FOR_MORE_PASSES)
        {
            let reason = match self.pass(conditions, None, &mut hearing) {
                Ok(()) => continue,
                Err(Failure::Stop(stop)) => format!("stopped: {stop}"),
                Err(Failure::Trouble(trouble, position)) => format!("{trouble} in {position}"),
                Err(Failure::Error(error)) => return Err(error),
            };
            let fill = conditions.fill.map_or(String::new(), |fill| {
                format!(", with fresh memory filled with {fill:#04x},")
            });
            hearing.unfinished = Some(format!("pass {}{fill} {reason}", hearing.judge.passes()));
            hearing.judge.cut_short();
        }
        Ok(hearing)
    }

    fn refuse_misfits(&self) -> Result<(), Error> {
        let (job, has_bytes) =
            (self.job, self.tape.facts.keeps_results() || self.tape.has_baseline());
        match job.level {
            Level::Kernel if !job.edits.is_empty() => Err(Error::EditsIoctls),
            Level::Kernel if job.tolerance.is_some() => Err(Error::ToleratesIoctls),
            _ if job.tolerance.is_some() && job.is_checked() && !has_bytes => {
                Err(Error::NoResultsKept)
            }
            _ => Ok(()),
        }
    }

    fn open(&mut self, start: Start, hearing: &mut Hearing) -> Result<Worker, Failure> {
        let mut worker = self
            .court
            .start(self.tape, self.job, start)
            .map_err(|error| Failure::Error(error.into()))?;
        if let Reply::Opened(devices, _) = self.reply(&mut worker, hearing, None)? {
            hearing.devices = devices;
            if let Some(machine) = self.job.machine() {
                hearing.devices.titles.iter_mut().for_each(|it| *it += &format!(" on {machine}"));
            }
        }
        Ok(worker)
    }

    /// Makes one pass: each of its parts, and in the first pass, each of its runs.
    fn pass(
        &mut self,
        conditions: Conditions,
        mut worker: Option<Worker>,
        hearing: &mut Hearing,
    ) -> Result<(), Failure> {
        let is_first = hearing.judge.passes() == 1;
        let runs = if is_first { self.job.runs.unwrap_or(1) } else { 1 };
        let parts = if self.job.has_ports() && is_first { 1 } else { hearing.devices.parts };
        for part in 0..parts {
            let mut start = if hearing.devices.can_fill { Start::Fresh } else { Start::Fork };
            let (mut all, mut runs_done, mut can_loop) = (Done::default(), 0, true);
            while runs_done < runs && all.tally.stop.is_none() {
                let mut worker = worker.take().map_or_else(|| self.open(start, hearing), Ok)?;
                let pass = Pass {
                    conditions,
                    part,
                    runs: if can_loop { runs - runs_done } else { 1 },
                    one_by_one: false,
                };
                worker.send(&Request::Pass(
                    pass,
                    Brief { is_first, runs_done, watched: hearing.judge.watched() },
                ));
                let done = match self.reply(
                    &mut worker,
                    hearing,
                    Some(self.limit(&hearing.devices, PATIENCE)),
                ) {
                    Ok(Reply::Done(done)) => done,
                    Err(Failure::Stop(Stop::Crowded(_))) if start != Start::Elsewhere => {
                        start = Start::Elsewhere;
                        continue;
                    }
                    // A loop frees nothing, so it cannot give an address to two objects.
                    Err(Failure::Stop(Stop::Refused(_)))
                        if pass.runs > 1
                            && self.job.level == Level::Kernel
                            && !self.job.has_ports() =>
                    {
                        can_loop = false;
                        continue;
                    }
                    Ok(_) => {
                        return Err(Failure::Stop(Stop::Refused(
                            "its worker is of another version".into(),
                        )));
                    }
                    Err(failure) => return Err(failure),
                };
                if done.trimmed.is_some() {
                    crate::remote::fetch_cut(self.job).map_err(|it| Failure::Error(it.into()))?;
                }
                if runs_done != 0 {
                    all.tally.remarks.insert("each run had a new process and waited after each submission, because the tape reuses addresses or leaves work running".into());
                }
                runs_done += done.tally.runs.len().max(1) as u64;
                all.tally.add_runs(done.tally);
                all.counts.add(done.counts);
                all = Done { tally: all.tally, counts: all.counts, ..*done };
            }
            let stop = all.tally.stop.take();
            if is_first {
                hearing.add(all);
            }
            stop.map_or(Ok(()), |stop| Err(Failure::Stop(stop)))?;
        }
        Ok(())
    }

    /// The longest that one step may take.
    fn limit(&self, devices: &Devices, patience: Duration) -> Duration {
        let recorded =
            Duration::from_nanos(self.tape.facts.duration()).saturating_mul(TIMES_SLOWER);
        match self.job.timeout {
            // The engine's own limit comes first, because it can name the submission.
            timeout if self.job.level == Level::Kernel => {
                timeout.unwrap_or(WAIT_LIMIT).saturating_mul(2).saturating_add(WAIT_LIMIT)
            }
            Some(timeout) => timeout,
            None => recorded.saturating_add(patience).saturating_mul(if devices.are_unlike {
                TIMES_SLOWER
            } else {
                1
            }),
        }
    }

    /// Waits for a reply that is not evidence, and gives the judge any that is.
    fn reply(
        &mut self,
        worker: &mut Worker,
        hearing: &mut Hearing,
        limit: Option<Duration>,
    ) -> Result<Reply, Failure> {
        let pass = hearing.judge.passes().max(1);
        let is_oclgrind = hearing.devices.titles.iter().any(|title| title.contains("Oclgrind"));
        loop {
            let heard = worker.poll::<Reply>();
            let (audience, is_over) =
                (&mut *self.court.audience, !matches!(heard, Ok(None | Some(Reply::Evidence(_)))));
            // What kernels and the compiler print is shown once.
            let mut show = |line: &[u8]| {
                if pass == 1 {
                    audience.printed(line)
                }
            };
            take_lines(&mut worker.stdout, is_over, &mut show);
            take_lines(&mut worker.stderr, is_over, |line| {
                show(line);
                if is_oclgrind && pass == 1 {
                    hearing.reports.see(line);
                }
            });
            if audience.is_interrupted() {
                return Err(Failure::Error(Error::Interrupted));
            }
            let failure = |trouble| match trouble {
                Trouble::Lost(error) => Failure::Error(error.into()),
                trouble => Failure::Trouble(trouble, worker.position.clone()),
            };
            match heard.map_err(failure)? {
                Some(Reply::Evidence(Evidence::Sighting(sighting))) => hearing.judge.see(*sighting),
                Some(Reply::Evidence(Evidence::Block(block))) => self
                    .keep
                    .as_mut()
                    .map_or(Ok(()), |keep| keep(&block))
                    .map_err(|error| Failure::Error(error.into()))?,
                Some(Reply::Stopped(stop)) => return Err(Failure::Stop(stop)),
                Some(reply) => return Ok(reply),
                None => {
                    let (position, waited) = (&worker.position, worker.waited());
                    audience.waiting(pass, position, waited);
                    // A compiler may take minutes where the program had its result cached.
                    let is_build =
                        position.name.as_ref().is_some_and(|name| name.contains("Program"));
                    let times =
                        if is_build && self.job.timeout.is_none() { TIMES_SLOWER } else { 1 };
                    if limit.is_some_and(|limit| waited > limit.saturating_mul(times)) {
                        return Err(Failure::Trouble(Trouble::Hung(waited), position.clone()));
                    }
                }
            }
        }
    }

    /// Several launches can be in flight, so it runs them again one by one, to find the one at fault.
    fn locate(
        &mut self,
        trouble: Trouble,
        position: Position,
        first: &Hearing,
    ) -> Result<Stopped, Error> {
        let job = Job {
            checking: Checking::Off,
            runs: None,
            trim: None,
            form: self.job.form_used(),
            ..self.job.clone()
        };
        let mut quiet = Quiet(&*self.court.audience);
        let mut court = self.court.before(&mut quiet);
        let (mut again, mut hearing) =
            (Trial::new(self.tape, &job, &mut court), Hearing::new(Judge::new(Rules::default())));
        let mut retry = || {
            let mut worker = again.open(Start::Fork, &mut hearing)?;
            let conditions = Judge::new(*first.judge.rules()).next_pass(false).unwrap_or_default();
            worker.send(&Request::Pass(
                Pass { conditions, part: 0, runs: 1, one_by_one: true },
                Brief::default(),
            ));
            let limit = again.limit(&first.devices, WAIT_LIMIT);
            again.reply(&mut worker, &mut hearing, Some(limit))
        };
        let has_several =
            position.launch.as_ref().is_some_and(|(number, _)| *number != 0) && !job.has_ports();
        Ok(match has_several.then(&mut retry) {
            Some(Err(Failure::Trouble(_, exact))) => Stopped::at(&trouble, exact),
            Some(Err(Failure::Error(Error::Interrupted))) => return Err(Error::Interrupted),
            _ => Stopped::at(&trouble, position),
        })
    }
}
