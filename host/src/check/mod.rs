//! Finds the faults of a program's own kernels: NaNs, overflows, unwritten memory and races.

mod finding;
mod infinities;
pub(crate) mod oclgrind;
pub(crate) mod probe;
mod series;

use std::rc::Rc;

use gputape_engine::{Element, Work};
use gputape_tape::Tape;

use self::finding::Fault;
pub use self::finding::{Finding, Kind, Line, Report};
use self::oclgrind::Complaints;
use self::probe::{Answer, Orders, Question, SECOND_RUN};
pub use self::series::Point;
use crate::inspect::{Mishap, Place, Session, work_of};
use crate::trial::service::{Reply, Request};
use crate::trial::{Court, Error, Form, Free, Job, Start, lost_records};
use crate::worker::{Position, Trouble};

/// How many steps a worker is asked for at once.
const BATCH: usize = 64;
/// After the twin has brought this many workers down, the check goes on without one.
const MAX_RESTARTS: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// The type of memory that kernels take as bytes, or whose type is not known.
    pub element: Option<Element>,
    /// Whether the report is to have [`Report::points`].
    pub wants_points: bool,
}

/// Of the job, only the file, the scratch folder, the level, the device, the edits, the free results and the
/// timeout count.
pub fn check(
    tape: &Rc<Tape>,
    job: &Job,
    options: Options,
    court: &mut Court,
) -> Result<Report, Error> {
    let job = Job { form: Form::Script, ..job.clone() };
    let work = work_of(tape, &job)?;
    refuse_unknown(&*work, &job.free)?;
    let environment = court.environment.iter().cloned().chain(oclgrind::environment()).collect();
    let (program, script) = (court.program.clone(), court.script.clone());
    let court = &mut Court { program, script, environment, audience: &mut *court.audience };
    let Options { element, wants_points } = options;
    let mut orders = Orders {
        element,
        wants_points,
        free: job.free.clone(),
        has_twin: true,
        ..Orders::default()
    };
    let (mut doubt, mut restarts) = (None, 0);
    loop {
        let session = Session::open(tape, &job, court, Start::Fresh)?;
        orders.is_watched = session.is_oclgrind();
        orders.has_twin &= !orders.is_watched;
        let report = Report { device: session.devices.titles.concat(), ..Report::default() };
        let mut pass = Pass { work: &*work, session, report, batch: 0..0 };
        let mut stopped = match pass.run(&orders, court) {
            Err(Mishap::Fatal(error)) => return Err(error),
            ended => ended.err().map(|mishap| pass.fault_of(mishap)),
        };
        let is_twin = pass.session.position().name.as_deref() == Some(SECOND_RUN);
        let kernel =
            stopped.as_ref().and_then(|it| work.step(it.step).launch()).filter(|_| is_twin);
        if let (Some(fault), Some((_, kernel)), ..=MAX_RESTARTS) = (&stopped, kernel, restarts) {
            if orders.has_twin && !orders.unreversed.contains(&kernel) {
                orders.unreversed.push(kernel);
            } else {
                orders.spared.push(kernel);
                let reason = format!(
                    "with other bytes than zeros in the memory that nobody wrote, {}",
                    fault.reason
                );
                orders.failures.extend(orders.has_twin.then(|| Fault {
                    kind: Kind::Uninitialised,
                    reason,
                    ..fault.clone()
                }));
            }
            if restarts == MAX_RESTARTS {
                orders.has_twin = false;
                let place = Place::of(&*work, fault.step, None);
                doubt = Some(format!(
                    "second runs kept failing, last at {place}, so races and unwritten memory were not looked for"
                ));
            }
            restarts += 1;
            continue;
        }
        let (mut report, end) =
            (pass.report, stopped.as_ref().map_or(work.step_count(), |it| it.step + 1));
        report.launches =
            work.steps().take(end).filter_map(|(_, step)| step.launch()).count() as u64;
        // The last worker has reported those that its twin came to.
        let earlier = Vec::from_iter(
            orders
                .failures
                .iter()
                .filter(|it| !orders.has_twin || it.step >= pass.batch.start && stopped.is_some())
                .cloned(),
        );
        let refusal = stopped.take_if(|it| is_refusal(it)).map(|it| it.reason);
        match refusal {
            Some(reason) if report.findings.is_empty() && earlier.is_empty() => {
                return Err(Error::Refused(reason));
            }
            refusal => {
                report.remarks.extend(refusal.map(|it| format!("the rest was not checked: {it}")))
            }
        }
        earlier.into_iter().chain(stopped).for_each(|fault| report.add(&*work, fault));
        report.remarks.extend(work.limits().into_iter().chain(doubt.clone()));
        let nothing =
            (report.launches == 0).then(|| "nothing was checked: the tape has no launch".into());
        let doubt = doubt.or(report.reason.take());
        report.conclude(
            doubt.or(lost_records(tape, &tape.problems())).or(work.doubt()).or(nothing),
            tape.is_damaged(),
        );
        return Ok(report);
    }
}

/// Whether the device would not take a step at all, as when a build fails or a work-group is too large for it.
/// A kernel's own fault shows when it is waited for.
fn is_refusal(Fault { kind, reason, .. }: &Fault) -> bool {
    let is_invalid = reason.contains("CL_INVALID_") && !reason.contains("clFinish");
    *kind == Kind::Failure && (is_invalid || reason.contains("the build of"))
}

/// Refuses a free result that the work does not have.
pub(crate) fn refuse_unknown(work: &dyn Work, free: &[Free]) -> Result<(), Error> {
    let is_known = |free: &&Free| {
        work.steps().any(|(_, step)| match free {
            Free::Call(call) => step.call == *call,
            Free::Object(name) => {
                step.operands.iter().any(|it| work.object_name(it.object) == *name)
            }
        })
    };
    free.iter()
        .find(|free| !is_known(free))
        .map_or(Ok(()), |it| Err(Error::NoSuchResult(it.clone())))
}

/// One worker's way through the work.
struct Pass<'a> {
    work: &'a dyn Work,
    session: Session,
    report: Report,
    /// The steps that it was last asked for.
    batch: std::ops::Range<usize>,
}

impl Pass<'_> {
    fn run(&mut self, orders: &Orders, court: &mut Court) -> Result<(), Mishap> {
        self.session.send(&Request::Check(orders.clone()));
        let mut complaints = Complaints::default();
        while self.batch.end < self.work.step_count() {
            // A report is about the step during which it is printed.
            let len = if orders.is_watched { 1 } else { BATCH };
            self.batch = self.batch.end..self.work.step_count().min(self.batch.end + len);
            let answer = self.ask(Question::Until(self.batch.end), court, &mut complaints);
            let (found, index) = (complaints.take(), self.batch.start);
            let addresses = match answer.is_ok() && orders.is_watched && !found.is_empty() {
                true => self.ask(Question::Addresses(index), court, &mut Complaints::default())?,
                false => Answer::default(),
            };
            for complaint in found.into_iter().filter(|_| orders.is_watched) {
                let fault =
                    complaint.into_fault(index, &self.work.step(index), &addresses.addresses);
                self.report.add(self.work, fault);
            }
            let Answer { faults, remarks, points, next, doubt, .. } = answer?;
            self.report.reason = self.report.reason.take().or(doubt);
            self.batch.end = next.max(self.batch.start + 1);
            faults.into_iter().for_each(|fault| self.report.add(self.work, fault));
            self.report.remarks.extend(remarks);
            self.report.points.extend(points);
        }
        let cut = "Oclgrind stopped reporting at its limit; OCLGRIND_MAX_ERRORS raises that";
        self.report.remarks.extend(complaints.is_cut.then(|| cut.into()));
        Ok(())
    }

    fn ask(
        &mut self,
        question: Question,
        court: &mut Court,
        complaints: &mut Complaints,
    ) -> Result<Answer, Mishap> {
        self.session.send(&Request::Probe(question));
        match self.session.wait(court.audience, &mut |line| complaints.see(line))? {
            Reply::Probe(answer) => Ok(answer),
            _ => Ok(Answer::default()),
        }
    }

    /// A step that the driver did not survive.
    fn fault_of(&self, mishap: Mishap) -> Fault {
        let Position { call, launch, .. } = self.session.position();
        let is_it = |index: &usize| {
            let step = self.work.step(*index);
            step.call == *call
                && step.launch().is_some_and(|it| Some(it.0) == launch.as_ref().map(|it| it.0))
        };
        let same_call = || self.batch.clone().rfind(|index| self.work.step(*index).call == *call);
        let step = self.batch.clone().find(is_it).or_else(same_call).unwrap_or(self.batch.start);
        let (kind, reason) = match mishap {
            Mishap::Trouble(trouble @ Trouble::Hung(_)) => (Kind::Hang, format!("it {trouble}")),
            Mishap::Trouble(trouble) => (Kind::Crash, format!("the driver's process {trouble}")),
            Mishap::Failed(reason) => (Kind::Failure, reason),
            Mishap::Fatal(error) => (Kind::Failure, error.to_string()),
        };
        Fault::new(kind, (step, usize::MAX), reason)
    }
}
