//! The workers of a `diff`, each of which runs its tape one step at a time.

use std::rc::Rc;
use std::time::Duration;

use gputape_backend_opencl::api::ask::Answers;
use gputape_engine::{Conditions, Setting, Work};
use gputape_tape::Tape;

use super::{Plan, SIDES};
use crate::inspect::side::{Answer, Question};
use crate::inspect::{self, Session};
use crate::judge::POISON;
use crate::trial::oclgrind::Reports;
use crate::trial::service::Request;
use crate::trial::{Court, Error, Job, PATIENCE, Quiet, Start, TIMES_SLOWER};

pub const REFERENCE: usize = 0;
pub const AGAINST: usize = 1;
pub const BOTH: [usize; 2] = [REFERENCE, AGAINST];
/// The reference once more, with another fill and other addresses. It starts when the sides first disagree.
pub const WITNESS: usize = 2;

/// What went wrong on one side.
pub struct Mishap {
    pub side: usize,
    pub kind: inspect::Mishap,
}

/// What one side runs.
#[derive(Clone)]
pub struct Party {
    pub tape: Rc<Tape>,
    pub work: Rc<dyn Work>,
    pub plan: Plan,
}

pub struct Sides<'a, 'b> {
    /// Each job is the one that its side has opened.
    pub parties: [Party; 2],
    pub court: &'a mut Court<'b>,
    /// What each side's driver says of its device.
    pub devices: [Answers; 2],
    /// Whether the step that was last prepared launches a kernel whose program has variables.
    pub has_variables: bool,
    /// Whether what the drivers print is kept from the user, who has seen it.
    pub is_quiet: bool,
    sessions: [Option<Session>; 3],
}

impl Plan {
    /// Starts a worker on its device. If any device will do, its job forgets one that is not there.
    pub(crate) fn open(&mut self, tape: &Rc<Tape>, court: &Court) -> Result<Session, Error> {
        let mut quiet = Quiet(&*court.audience);
        let mut own = Court { environment: self.environment.clone(), ..court.before(&mut quiet) };
        match Session::open(tape, &self.job, &mut own, Start::Fresh) {
            Err(Error::Refused(_))
                if self.or_any
                    && self.job.machine().is_none()
                    && self.job.device.take().is_some() =>
            {
                self.open(tape, court)
            }
            opened => opened,
        }
    }
}

impl<'a, 'b> Sides<'a, 'b> {
    /// Starts the reference and the other side.
    pub fn new(parties: [Party; 2], court: &'a mut Court<'b>) -> Result<Self, Error> {
        let (devices, has_variables, is_quiet, sessions) = Default::default();
        let mut sides = Sides { parties, court, devices, has_variables, is_quiet, sessions };
        for side in BOTH {
            sides.start(side).map_err(|error| match error {
                Error::Interrupted => error,
                _ if sides.has_two_tapes() => error,
                _ => Error::Refused(format!("on the {} side, {error}", SIDES[side])),
            })?;
        }
        Ok(sides)
    }

    pub fn has_two_tapes(&self) -> bool {
        !Rc::ptr_eq(&self.parties[0].tape, &self.parties[1].tape)
    }

    /// The reference's.
    pub fn job(&self) -> &Job {
        &self.parties[REFERENCE].plan.job
    }

    pub fn has(&self, side: usize) -> bool {
        self.sessions[side].is_some()
    }

    /// Gives a side a new worker, whose fresh memory is poisoned.
    pub fn start(&mut self, side: usize) -> Result<(), Error> {
        self.sessions[side] = None;
        let (hides_addresses, is_witness) = (self.has_two_tapes(), side == WITNESS);
        let Party { tape, plan, .. } = &mut self.parties[side % 2];
        let mut session = plan.open(tape, self.court)?;
        let conditions =
            Conditions { fill: Some(POISON[usize::from(is_witness)]), shift: is_witness.into() };
        session.send(&Request::Lockstep(Setting {
            conditions,
            hides_addresses,
            ..Setting::default()
        }));
        self.devices[side % 2] = Answers(session.answers.clone());
        self.sessions[side] = Some(session);
        Ok(())
    }

    /// What kernels printed during a side's last request.
    pub fn printed(&mut self, side: usize) -> Vec<u8> {
        self.sessions[side].as_mut().map(Session::printed).unwrap_or_default()
    }

    pub fn ask(&mut self, side: usize, question: Question) -> Result<Answer, Mishap> {
        let [answer] = self.ask_all([(side, question)]);
        answer
    }

    /// Has both sides work at once.
    pub fn ask_both(
        &mut self,
        question: impl Fn(usize) -> Question,
    ) -> [Result<Answer, Mishap>; 2] {
        self.ask_all(BOTH.map(|side| (side, question(side))))
    }

    fn ask_all<const N: usize>(
        &mut self,
        questions: [(usize, Question); N],
    ) -> [Result<Answer, Mishap>; N] {
        let is_advance = matches!(questions[0].1, Question::Prepare(_) | Question::Reach(_));
        let is_news =
            !self.is_quiet && matches!(questions[0].1, Question::Run | Question::Prepare(_));
        let is_run = matches!(questions[0].1, Question::Run | Question::Again);
        let sides = questions.map(|(side, question)| {
            self.sessions[side].iter_mut().for_each(|it| it.send(&Request::Step(question.clone())));
            side
        });
        let answers = self.wait(sides, is_news, is_run);
        if is_advance {
            self.has_variables = answers.iter().flatten().any(|it| it.resources.has_variables);
        }
        answers
    }

    /// With `is_news`, what the drivers print on standard error is passed on. With `is_run`, the time that
    /// one side takes shows how long the other may.
    fn wait<const N: usize>(
        &mut self,
        sides: [usize; N],
        is_news: bool,
        is_run: bool,
    ) -> [Result<Answer, Mishap>; N] {
        let (mut answers, mut reports) =
            ([const { None }; N], [(); N].map(|()| Reports::default()));
        let learns_limit = is_run && self.job().timeout.is_none();
        let (audience, mut quickest) = (&mut *self.court.audience, None);
        while answers.iter().any(Option::is_none) {
            for (at, &side) in sides.iter().enumerate() {
                let (None, Some(session)) = (&answers[at], &mut self.sessions[side]) else {
                    let ended = || Err(inspect::Mishap::Failed("its process has ended".into()));
                    answers[at].get_or_insert_with(ended);
                    continue;
                };
                let usual = session.limit;
                if let Some(time) = quickest.filter(|_| learns_limit) {
                    session.limit = limit_beside(time, session);
                }
                let reply = session.poll(&mut |line| {
                    if is_news && side != WITNESS {
                        audience.printed(line);
                        reports[at].see(line);
                    }
                });
                session.limit = usual;
                audience.waiting(1, session.position(), Duration::ZERO);
                let report = reports[at].found.first().filter(|_| session.is_oclgrind());
                answers[at] = match (reply, report) {
                    _ if audience.is_interrupted() => {
                        Some(Err(inspect::Mishap::Fatal(Error::Interrupted)))
                    }
                    (Some(Ok(_)), Some(report)) => Some(Err(inspect::Mishap::Failed(format!(
                        "Oclgrind reports: {}",
                        report.reason
                    )))),
                    (reply, _) => reply.map(|reply| reply.map(Answer::of)),
                };
                match answers[at] {
                    Some(Ok(_)) => quickest = Some(session.waited()),
                    Some(Err(inspect::Mishap::Trouble(_))) => self.sessions[side] = None,
                    _ => {}
                }
            }
        }
        let mut sides = sides.into_iter();
        answers.map(|answer| {
            let side = sides.next().unwrap_or_default();
            answer.expect("the loop has ended").map_err(|kind| Mishap { side, kind })
        })
    }
}

/// How long a side may take over a step for which the other took `time`.
fn limit_beside(time: Duration, session: &Session) -> Duration {
    let times = if session.devices.are_unlike { TIMES_SLOWER } else { 1 };
    time.saturating_mul(TIMES_SLOWER).saturating_add(PATIENCE).saturating_mul(times)
}

/// Both sides' answers. A call that fails on both is no disagreement, and stops the search.
pub fn agree(answers: [Result<Answer, Mishap>; 2]) -> Result<[Answer; 2], Mishap> {
    use inspect::Mishap::{Failed, Fatal};
    match answers {
        [Err(Mishap { kind: Failed(cause), side }), Err(Mishap { kind: Failed(_), .. })]
            if !cause.starts_with("Oclgrind") =>
        {
            Err(Mishap { side, kind: Fatal(Error::Refused(format!("on both sides, {cause}"))) })
        }
        [_, Err(mishap @ Mishap { kind: Fatal(_), .. })] => Err(mishap),
        [first, second] => Ok([first?, second?]),
    }
}
