//! The workers of a `diff`, each of which runs the script one step at a time.

use std::rc::Rc;
use std::time::Duration;

use gputape_backend_opencl::api::ask::Answers;
use gputape_backend_opencl::script::lockstep::{Reply as Answer, Request as Question};
use gputape_engine::{Conditions, Stop};
use gputape_tape::Tape;

use super::Plan;
use crate::judge::POISON;
use crate::trial::oclgrind::Reports;
use crate::trial::service::{Reply, Request};
use crate::trial::{Court, Error, Job, PATIENCE, Start, TIMES_SLOWER, take_lines};
use crate::worker::{Position, Trouble, Worker};

pub const REFERENCE: usize = 0;
pub const AGAINST: usize = 1;
/// The reference once more, with another fill and other addresses. It starts when the sides first disagree.
pub const WITNESS: usize = 2;

/// What went wrong on one side.
pub struct Mishap {
    pub side: usize,
    pub kind: MishapKind,
}

pub enum MishapKind {
    /// The driver refused a call, or reported an invalid access.
    Failed(String),
    Trouble(Trouble),
    /// The job cannot be done, whatever the driver does.
    Fatal(Error),
}

pub struct Sides<'a, 'b> {
    pub tape: &'a Rc<Tape>,
    pub plans: &'a [Plan; 2],
    pub court: &'a mut Court<'b>,
    /// What each side's driver says of its device, and the job that it has opened.
    pub devices: [Answers; 2],
    pub jobs: [Job; 2],
    /// The call that the search has reached.
    pub call: u64,
    /// Whether the step that was last prepared launches a kernel whose program has variables.
    pub has_variables: bool,
    is_unlike: [bool; 3],
    is_oclgrind: [bool; 3],
    workers: [Option<Worker>; 3],
}

impl<'a, 'b> Sides<'a, 'b> {
    pub fn new(tape: &'a Rc<Tape>, plans: &'a [Plan; 2], court: &'a mut Court<'b>) -> Self {
        let (devices, is_unlike, is_oclgrind, workers) = Default::default();
        let jobs = plans.each_ref().map(|plan| plan.job.clone());
        Sides {
            tape,
            plans,
            court,
            devices,
            jobs,
            call: 0,
            has_variables: false,
            is_unlike,
            is_oclgrind,
            workers,
        }
    }

    pub fn has(&self, side: usize) -> bool {
        self.workers[side].is_some()
    }

    pub fn stop(&mut self, side: usize) {
        self.workers[side] = None;
    }

    /// Gives a side a new worker, whose fresh memory is poisoned.
    pub fn start(&mut self, side: usize) -> Result<(), Mishap> {
        let (plan, mut audience) = (&self.plans[side % 2], ());
        let court =
            Court { environment: plan.environment.clone(), ..self.court.before(&mut audience) };
        self.stop(side);
        let worker = court.start(self.tape, &self.jobs[side % 2], Start::Fresh);
        self.workers[side] =
            Some(worker.map_err(|error| Mishap { side, kind: MishapKind::Fatal(error.into()) })?);
        match self.wait([side], None, false) {
            [Ok(Reply::Opened(devices, answers))] => {
                self.devices[side % 2] = Answers(answers);
                self.is_unlike[side] = devices.are_unlike;
                self.is_oclgrind[side] =
                    devices.titles.iter().any(|title| title.contains("Oclgrind"));
            }
            [Err(_)] if plan.or_any && self.jobs[side % 2].device.take().is_some() => {
                return self.start(side);
            }
            [reply] => drop(reply?),
        }
        let fill = Some(POISON[usize::from(side == WITNESS)]);
        self.send(side, &Request::Lockstep(Conditions { fill, shift: u32::from(side == WITNESS) }));
        Ok(())
    }

    fn send(&mut self, side: usize, request: &Request) {
        if let Some(worker) = &mut self.workers[side] {
            worker.stdout.clear();
            worker.send(request);
        }
    }

    /// What kernels printed during a side's last request.
    pub fn printed(&mut self, side: usize) -> Vec<u8> {
        self.workers[side]
            .as_mut()
            .map(|worker| std::mem::take(&mut worker.stdout))
            .unwrap_or_default()
    }

    pub fn ask(&mut self, side: usize, question: Question) -> Result<Answer, Mishap> {
        let [answer] = self.ask_all([side], question);
        answer
    }

    /// Has several sides work at once.
    pub fn ask_all<const N: usize>(
        &mut self,
        sides: [usize; N],
        question: Question,
    ) -> [Result<Answer, Mishap>; N] {
        let is_quick = matches!(question, Question::Run | Question::Again);
        let is_news = matches!(question, Question::Run | Question::Prepare(_));
        let request = Request::Step(question);
        sides.iter().for_each(|&side| self.send(side, &request));
        // If no side ever answers, the recording shows how long a step can take.
        let recorded =
            Duration::from_nanos(self.tape.facts.duration()).saturating_mul(TIMES_SLOWER);
        let is_slow = !is_quick || sides.iter().any(|&side| self.is_unlike[side]);
        let limit = recorded.saturating_add(PATIENCE).saturating_mul(if is_slow {
            TIMES_SLOWER
        } else {
            1
        });
        let answers = self.wait(sides, Some(limit), is_news).map(|reply| {
            reply.map(
                |reply| if let Reply::Step(answer) = reply { answer } else { Answer::default() },
            )
        });
        if matches!(request, Request::Step(Question::Prepare(_))) {
            self.has_variables = answers.iter().flatten().any(|answer| answer.has_variables);
        }
        answers
    }

    /// With `is_news`, what the drivers print on standard error is passed on.
    fn wait<const N: usize>(
        &mut self,
        sides: [usize; N],
        mut limit: Option<Duration>,
        is_news: bool,
    ) -> [Result<Reply, Mishap>; N] {
        let (mut replies, mut reports) =
            ([const { None }; N], [(); N].map(|()| Reports::default()));
        let (timeout, audience) = (self.jobs[0].timeout, &mut *self.court.audience);
        while replies.iter().any(Option::is_none) {
            for (at, &side) in sides.iter().enumerate() {
                let (None, Some(worker)) = (&replies[at], &mut self.workers[side]) else {
                    replies[at]
                        .get_or_insert(Err(MishapKind::Failed("its process has ended".into())));
                    continue;
                };
                let (heard, waited) = (worker.poll::<Reply>(), worker.waited());
                take_lines(&mut worker.stderr, !matches!(heard, Ok(None)), |line| {
                    if is_news && side != WITNESS {
                        audience.printed(line);
                        reports[at].see(line);
                    }
                });
                audience.waiting(
                    1,
                    &Position { call: self.call, ..Position::default() },
                    Duration::ZERO,
                );
                let report = reports[at].found.first().filter(|_| self.is_oclgrind[side]);
                replies[at] = match heard {
                    _ if audience.is_interrupted() => {
                        Some(Err(MishapKind::Fatal(Error::Interrupted)))
                    }
                    Ok(None) if limit.is_some_and(|limit| waited > timeout.unwrap_or(limit)) => {
                        Some(Err(MishapKind::Trouble(Trouble::Hung(waited))))
                    }
                    Ok(None) => None,
                    Ok(Some(Reply::Stopped(Stop::Failed(cause)))) => {
                        Some(Err(MishapKind::Failed(cause)))
                    }
                    Ok(Some(Reply::Stopped(stop))) => {
                        Some(Err(MishapKind::Fatal(Error::Refused(stop.to_string()))))
                    }
                    Ok(Some(_)) if report.is_some() => report.map(|report| {
                        Err(MishapKind::Failed(format!("Oclgrind reports: {}", report.reason)))
                    }),
                    Ok(Some(reply)) => {
                        let others = waited.saturating_mul(TIMES_SLOWER).saturating_add(PATIENCE);
                        let is_slow =
                            sides.iter().any(|&other| other != side && self.is_unlike[other]);
                        limit = limit
                            .map(|_| others.saturating_mul(if is_slow { TIMES_SLOWER } else { 1 }));
                        Some(Ok(reply))
                    }
                    Err(trouble) => Some(Err(MishapKind::Trouble(trouble))),
                };
                if matches!(replies[at], Some(Err(MishapKind::Trouble(_)))) {
                    self.workers[side] = None;
                }
            }
        }
        let mut sides = sides.into_iter();
        replies.map(|reply| {
            let side = sides.next().unwrap_or_default();
            reply.expect("the loop has ended").map_err(|kind| Mishap { side, kind })
        })
    }
}
