//! Steps both sides through a script, and compares all that each step could write.
//!
//! Only hashes cross until they differ, so the search takes about as long as one run that reads everything
//! back. After any difference the other side goes on from the reference's bytes, so that no later step is
//! blamed for it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use gputape_backend_opencl::replay::title;
use gputape_backend_opencl::script::lockstep::{Reply, Request, When, is_compared, place_of};
use gputape_backend_opencl::script::{self, Access, Action, Script, Step, Use, element_of};
use gputape_engine::{History, Subject};

use super::dispute::Dispute;
use super::report::{Finding, Kind, Report};
use super::reproducer::{self, Reproducer};
use super::sides::{AGAINST, Mishap, MishapKind, REFERENCE, Sides, WITNESS};
use crate::judge::{Doubt, Ruling};
use crate::trial::{Error, Free};

/// How often a step is repeated to see whether it races: at most, and at least once it does.
const MOST_REPEATS: usize = 16;
const LEAST_RACING_REPEATS: usize = 8;
const REPEAT_TIME: Duration = Duration::from_secs(2);

const BOTH: [usize; 2] = [REFERENCE, AGAINST];

pub struct Search<'a, 'b, 'c> {
    pub script: &'a Script,
    pub sides: &'a mut Sides<'b, 'c>,
    pub report: &'a mut Report,
    /// The objects that the user has declared free.
    pub free: Vec<Free>,
    pub may_jitter: bool,
    pub wants_reproducer: bool,
    /// The other side has been started again, and needs the reference's inputs.
    pub needs_inputs: bool,
    /// The first object that has been seen to hold addresses.
    pub with_addresses: Option<String>,
    pub has_lost_witness: bool,
}

impl Search<'_, '_, '_> {
    pub fn run(mut self) -> Result<Option<Reproducer>, Error> {
        // The kernels that the other side cannot run, and those that it is known to get wrong.
        let (mut broken, mut wrong, mut reproducer) = (HashSet::new(), HashSet::new(), None);
        for (index, step) in
            self.script.steps.iter().enumerate().filter(|(_, step)| is_compared(step))
        {
            let kernel = step.launch().map(|launch| launch.kernel);
            (self.sides.call, self.report.launches) =
                (step.call, self.report.launches + u64::from(kernel.is_some()));
            let compared = match broken.contains(&kernel) {
                true => self.run_alone(REFERENCE, index).map(|()| Vec::new()),
                false => self.compare(index, wrong.contains(&kernel)),
            };
            let (findings, mishap) = match compared {
                Ok(findings) => (findings, None),
                Err(Mishap { kind: MishapKind::Fatal(error), .. }) => return Err(error),
                Err(Mishap { side, kind }) => (
                    vec![Finding::new(self.script, step, None, Kind::of_mishap(kind), Some(side))],
                    Some(side),
                ),
            };
            self.report.compared += 1;
            if !self.report.add(findings, !wrong.contains(&kernel)) {
                continue;
            }
            if self.wants_reproducer && wrong.is_empty() {
                reproducer = Some(reproducer::cut(
                    self.script,
                    self.sides,
                    index,
                    mishap,
                    self.with_addresses.clone(),
                ));
            }
            wrong.insert(kernel);
            if !self.report.is_exhaustive
                || mishap == Some(REFERENCE)
                || mishap.is_some() && self.sides.start(AGAINST).is_err()
            {
                break;
            }
            broken.extend(mishap.map(|_| kernel));
            self.needs_inputs |= mishap.is_some();
        }
        Ok(reproducer)
    }

    fn run_alone(&mut self, side: usize, index: usize) -> Result<(), Mishap> {
        self.sides.ask(
            side,
            if side == WITNESS { Request::Reach(index) } else { Request::Prepare(index) },
        )?;
        self.sides.ask(side, Request::Run).map(drop)
    }

    fn bytes(&mut self, side: usize, used: usize, when: When) -> Result<Vec<u8>, Mishap> {
        self.sides.ask(side, Request::Fetch(used, when)).map(|reply| reply.bytes)
    }

    /// `is_known` says that the kernel has been wrong before, so that one repeat is enough.
    fn compare(&mut self, index: usize, is_known: bool) -> Result<Vec<Finding>, Mishap> {
        let (script, step) = (self.script, &self.script.steps[index]);
        let (uses, is_read) = (step.uses(), matches!(step.action, Action::Read(_)));
        if is_read && self.needs_inputs {
            // The other side lacks what its broken kernels would have written.
            return self.run_alone(REFERENCE, index).map(|()| Vec::new());
        }
        let unlike = |[one, other]: &[Reply; 2]| -> Vec<usize> {
            (0..uses.len()).filter(|&used| one.hashes.get(used) != other.hashes.get(used)).collect()
        };
        let inputs = match self.sides.ask_all(BOTH, Request::Prepare(index)) {
            // The side that can run it still must, for the reproducer and for the steps after it.
            [Ok(_), Err(mishap)] => {
                return self.sides.ask(REFERENCE, Request::Run).and(Err(mishap));
            }
            [Err(mishap), Ok(_)] => return self.sides.ask(AGAINST, Request::Run).and(Err(mishap)),
            replies => agree(replies)?,
        };
        for used in unlike(&inputs).into_iter().filter(|_| self.needs_inputs).collect::<Vec<_>>() {
            let bytes = self.bytes(REFERENCE, used, When::Now)?;
            self.sides.ask(AGAINST, Request::Store(used, bytes))?;
        }
        let outputs = agree(self.sides.ask_all(BOTH, Request::Run))?;
        let printed = BOTH.map(|side| self.sides.printed(side));
        let mut changed = unlike(&outputs);
        // Memory that a step left as it was on both sides has been judged before.
        let is_untouched = |used: usize| {
            !is_read
                && BOTH.iter().all(|&side| inputs[side].hashes[used] == outputs[side].hashes[used])
        };
        changed
            .retain(|&used| (is_read || uses[used].access != Access::Reads) && !is_untouched(used));
        // Where one object is both an input and an output, the output is the one to name.
        changed.sort_by_key(|&used| uses[used].access != Access::Writes);
        let (mut disputes, mut seen) = (Vec::new(), HashSet::new());
        for used in changed.into_iter().filter(|&used| seen.insert(uses[used].memory)) {
            let first =
                [self.bytes(REFERENCE, used, When::Now)?, self.bytes(AGAINST, used, When::Now)?];
            let mut dispute = Dispute::new(
                used,
                subject(script, step, &uses[used]),
                self.sides.jobs[0].tolerance,
                first,
            );
            dispute.may_jitter = self.may_jitter;
            let name = Free::Object(script[uses[used].memory].name.to_string());
            if self.free.contains(&name) || self.free.contains(&Free::Call(step.call)) {
                dispute.gap.count = 0;
            }
            disputes.push(dispute);
        }

        let prints_differ = lines(&printed[0]) != lines(&printed[1]);
        let mut prints_vary = false;
        if prints_differ || disputes.iter().any(Dispute::needs_evidence) {
            // A second run of a program with variables would not start from the same state.
            if !is_read && !self.sides.has_variables {
                prints_vary = self.repeat(&mut disputes, &outputs, &printed[0], is_known)?;
            }
            prints_vary |= self
                .hear_witness(index, &mut disputes)
                .is_some_and(|seen| lines(&seen) != lines(&printed[0]));
        }
        let mut findings = Vec::new();
        for dispute in &disputes {
            let kind = self.rule(dispute, place_of(script, step, &uses[dispute.used]).size());
            let side = dispute.racing_side().filter(|_| !matches!(kind, Some(Kind::Differs(_))));
            findings.extend(
                kind.map(|kind| Finding::new(script, step, Some(uses[dispute.used]), kind, side)),
            );
            if dispute.has_addresses() {
                self.with_addresses
                    .get_or_insert_with(|| script[uses[dispute.used].memory].name.to_string());
            }
            self.sides.ask(
                AGAINST,
                Request::Store(dispute.used, dispute.settled(&dispute.runs[1][0], false)),
            )?;
            if let Some(own) = &dispute.witness {
                self.has_lost_witness |= self
                    .sides
                    .ask(WITNESS, Request::Store(dispute.used, dispute.settled(own, true)))
                    .is_err();
            }
        }
        if prints_differ {
            let items = step.launch().map_or(1, |launch| {
                launch.global[..launch.dimensions]
                    .iter()
                    .fold(1, |all: u64, &side| all.saturating_mul(side))
            });
            let sorted = |text: &[u8]| {
                let mut bytes = text.to_vec();
                bytes.sort_unstable();
                bytes
            };
            // Work-items print in any order, and a line may be made of several calls.
            let is_reordered = items > 1
                && sorted(&printed[0]) == sorted(&printed[1])
                && lines(&printed[0]).len() < items as usize;
            let kind = match () {
                _ if prints_vary => Kind::doubt(Doubt::Race),
                _ if is_reordered
                    || step.launch().is_some_and(|launch| script.order_matters(launch)) =>
                {
                    Kind::doubt(Doubt::Order)
                }
                _ => Kind::of_prints(printed.each_ref().map(|text| lines(text))),
            };
            findings.push(Finding::new(script, step, None, kind, None));
        }
        Ok(findings)
    }

    fn rule(&self, dispute: &Dispute, size: u64) -> Option<Kind> {
        // One device under one driver orders atomics alike on both sides, unless it is seen to race.
        let [reference, against] = self.sides.devices.each_ref().map(title);
        let knows_order = self.sides.tape.has_baseline() || reference == against;
        let ruling = match dispute.gap.count {
            0 => return None,
            _ if dispute.needs_evidence() => dispute.rule(knows_order),
            _ => Ruling::Differs(dispute.gap.clone()),
        };
        Some(match ruling {
            Ruling::Differs(gap) => Kind::of_gap(gap, size, self.sides.jobs[0].tolerance),
            Ruling::Doubt(doubt) => {
                match Kind::of_gap(dispute.gap.clone(), size, self.sides.jobs[0].tolerance) {
                    rounding @ Kind::Rounding(_) => rounding,
                    _ => Kind::doubt(doubt),
                }
            }
            _ => Kind::Race(super::report::Values::new(dispute.gap.clone(), size)),
        })
    }

    /// Runs the step again on both sides. Returns whether the reference then printed something else.
    fn repeat(
        &mut self,
        disputes: &mut [Dispute],
        first: &[Reply; 2],
        printed: &[u8],
        is_known: bool,
    ) -> Result<bool, Mishap> {
        let (start, mut prints_vary) = (Instant::now(), false);
        for done in 0..MOST_REPEATS {
            let is_racing = disputes.iter().any(|dispute| dispute.racing_side().is_some());
            let has_enough = done >= if is_racing { LEAST_RACING_REPEATS } else { 1 };
            if has_enough && (start.elapsed() > REPEAT_TIME || is_known && !is_racing) {
                break;
            }
            let again = agree(self.sides.ask_all(BOTH, Request::Again))?;
            prints_vary |= lines(&self.sides.printed(REFERENCE)) != lines(printed);
            for dispute in disputes.iter_mut().filter(|dispute| dispute.needs_evidence()) {
                for side in BOTH {
                    let bytes = match again[side].hashes[dispute.used]
                        == first[side].hashes[dispute.used]
                    {
                        true if dispute.runs[side].len() > 1 && done > 1 => continue,
                        true => dispute.runs[side][0].clone(),
                        false => self.bytes(side, dispute.used, When::Again)?.into(),
                    };
                    dispute.runs[side].push(bytes);
                }
            }
        }
        Ok(prints_vary)
    }

    /// Brings the witness through the step, and returns what it printed there. One that fails shows nothing.
    fn hear_witness(&mut self, index: usize, disputes: &mut [Dispute]) -> Option<Vec<u8>> {
        if self.has_lost_witness {
            return None;
        }
        let mut hear = || -> Result<_, Mishap> {
            if !self.sides.has(WITNESS) {
                self.sides.start(WITNESS)?;
            }
            self.run_alone(WITNESS, index)?;
            let printed = self.sides.printed(WITNESS);
            for dispute in disputes.iter_mut() {
                dispute.witness = Some(self.bytes(WITNESS, dispute.used, When::Now)?);
            }
            Ok(printed)
        };
        let printed = hear().ok();
        self.has_lost_witness = printed.is_none();
        printed
    }
}

/// What the judge is told of one of a step's uses. Both sides had the same inputs, so only the step itself counts.
fn subject(script: &Script, step: &Step, used: &Use) -> Subject {
    let size = place_of(script, step, used).size();
    let Some(launch) = step.launch() else {
        let history = step
            .subject
            .as_ref()
            .map(|subject| History { unwritten: Vec::new(), ..subject.history.clone() });
        return Subject { size, history: history.unwrap_or_default(), ..Subject::default() };
    };
    let parameter =
        used.argument.and_then(|index| script.kernels[launch.kernel].parameters.get(index));
    let recipe = &script.programs[script.kernels[launch.kernel].program].recipe;
    let is_buffer = !matches!(script[used.memory].kind, script::Kind::Image(..));
    let pads = parameter.filter(|_| is_buffer).and_then(|it| recipe.pads(it.pointee()));
    let history = History {
        element: element_of(&script[used.memory], used.element),
        padded_from: (pads == Some(true)).then_some(0),
        maybe_padded_from: (pads == Some(false)).then_some(0),
        order_matters: script.order_matters(launch),
        ..History::default()
    };
    Subject { size, history, ..Subject::default() }
}

/// The lines of some output, in no work-item's order.
fn lines(text: &[u8]) -> Vec<&[u8]> {
    let mut lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
    lines.sort_unstable();
    lines
}

/// Both sides' replies. A call that fails on both is no disagreement, and stops the search.
fn agree(replies: [Result<Reply, Mishap>; 2]) -> Result<[Reply; 2], Mishap> {
    match replies {
        [
            Err(Mishap { kind: MishapKind::Failed(cause), side }),
            Err(Mishap { kind: MishapKind::Failed(_), .. }),
        ] if !cause.starts_with("Oclgrind") => Err(Mishap {
            side,
            kind: MishapKind::Fatal(Error::Refused(format!("on both sides, {cause}"))),
        }),
        [_, Err(mishap @ Mishap { kind: MishapKind::Fatal(_), .. })] => Err(mishap),
        [first, second] => Ok([first?, second?]),
    }
}
