//! Chooses what keeps a reduction from drifting into undefined behaviour.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::bench::Bench;
use super::case::Case;
use super::oracle::{GUARD, Guard, Outcome};
use super::syntax::{apply, ids, inside};
use super::{SLACK, TIMES_SLOWER};
use crate::check::Kind;
use crate::diff::{Plan, SIDES};
use crate::trial::Error;

/// A guard that takes longer over the first case would leave time for too few tests.
const MAX_TIME: Duration = Duration::from_secs(30);
const BOTH_FENCES: &str = "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE";

/// Oclgrind's driver, beside the first `oclgrind` on the path. A system seldom registers it.
fn oclgrind_library() -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let program =
        std::env::split_paths(&path).find_map(|it| it.join("oclgrind").canonicalize().ok())?;
    let prefix = program.parent()?.parent()?;
    let places = ["lib/oclgrind", "lib64/oclgrind", "lib", "lib64"];
    places.iter().map(|it| prefix.join(it).join("liboclgrind-rt-icd.so")).find(|it| it.exists())
}

fn oclgrind_plan(reference: &Plan, tolerated: &[Kind]) -> Result<Plan, Error> {
    let unless = |kind| if tolerated.contains(&kind) { "0" } else { "1" };
    let settings = [
        // An optimiser would remove the very accesses that are to be reported.
        ("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable"),
        ("OCLGRIND_NUM_THREADS", "1"),
        ("OCLGRIND_MAX_ERRORS", if tolerated.is_empty() { "10" } else { "1000" }),
        ("OCLGRIND_DATA_RACES", unless(Kind::Race)),
        ("OCLGRIND_UNINITIALIZED", unless(Kind::Uninitialised)),
    ];
    let mut plan = Plan { or_any: false, ..reference.clone() };
    plan.job.device = Some("oclgrind".into());
    plan.environment.extend(settings.map(|(name, value)| (name.into(), value.into())));
    if let Some(library) = oclgrind_library() {
        let folder = Path::new(&plan.job.scratch).join("vendors/");
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join("oclgrind.icd"), library.as_os_str().as_encoded_bytes())?;
        plan.environment.push(("OCL_ICD_VENDORS".into(), OsString::from(folder)));
    }
    Ok(plan)
}

/// The same with both fences in every barrier.
fn fenced(case: &Case) -> Option<Case> {
    let tokens = &case.tokens;
    let opens = (1..tokens.len()).filter(|&at| tokens[at].is("(") && tokens[at - 1].is("barrier"));
    let flags = opens.map(|at| inside(tokens, at)).filter(|it| !it.is_empty());
    let cuts = Vec::from_iter(flags.map(|flags| (ids(tokens, flags), Some(BOTH_FENCES))));
    let mut case = Some(case.clone()).filter(|_| !cuts.is_empty())?;
    case.set_tokens(apply(tokens, &cuts));
    Some(case)
}

impl Bench<'_, '_> {
    /// Sets the best guard that can run the best case, and says what that is.
    pub fn choose_guard(&mut self) -> Result<String, Error> {
        let sound = usize::from(self.oracle.failures[0].is_some());
        let mut sentence = match self.try_oclgrind(sound) {
            Ok(sentence) => sentence,
            Err(Error::Refused(why)) => {
                let mut plan = self.plans[sound].clone();
                let options = plan.job.edits.build_options.unwrap_or_default();
                plan.job.edits.build_options = Some(options + " -cl-opt-disable");
                self.set_guard(Some(plan));
                match self
                    .calibrate(Guard { is_upset: true, ..Guard::default() }, &self.best().clone())?
                {
                    Ok(_) if self.oracle.guard.as_ref().is_some_and(|it| it.ally.is_some()) => {
                        format!(
                            "Oclgrind {why}, so the guard was weaker: a build with no optimiser on the {} side, with guard zones and work-items in the opposite order",
                            SIDES[sound]
                        )
                    }
                    _ => {
                        self.set_guard(None);
                        self.oracle.guard = None;
                        return Ok(format!(
                            "Nothing guarded it, so it may have undefined behaviour. Oclgrind {why}, and a build with no optimiser fails or gives other results."
                        ));
                    }
                }
            }
            Err(error) => return Err(error),
        };
        sentence += &match self.oracle.guard.as_ref().and_then(|guard| guard.ally) {
            Some(ally) => format!(". It gives the {} side's results.", SIDES[ally]),
            None => ". Its results were not compared, as they match neither side's.".into(),
        };
        Ok(sentence)
    }

    /// A refusal says why it cannot be used.
    fn try_oclgrind(&mut self, sound: usize) -> Result<String, Error> {
        let (mut tolerated, mut note) = (Vec::new(), String::new());
        loop {
            self.set_guard(Some(oclgrind_plan(&self.plans[sound], &tolerated)?));
            let guard = Guard { tolerated: tolerated.clone(), ..Guard::default() };
            let complaints = match self.calibrate(guard.clone(), &self.best().clone()) {
                Err(Error::Refused(_)) => return Err(Error::Refused("is not installed".into())),
                found => found?
                    .map_err(|why| Error::Refused(format!("cannot run this kernel ({why})")))?,
            };
            let Some(&new) = complaints.iter().find(|it| !tolerated.contains(it)) else { break };
            // A barrier that lacks a fence is a race by the letter, and mending it seldom hides a fault.
            if let Some(case) = fenced(self.best()).filter(|_| new == Kind::Race && note.is_empty())
                && self.calibrate(guard, &case)?.is_ok_and(|it| !it.contains(&Kind::Race))
            {
                let kept = self.oracle.guard.take();
                let holds = self.offer(case)?;
                self.oracle.guard = kept;
                if holds {
                    note = ". The kernel had races, until each barrier got both fences".into();
                    continue;
                }
            }
            tolerated.push(new);
        }
        let kinds =
            Vec::from_iter(tolerated.iter().map(|it| format!("{it:?}").to_lowercase())).join(", ");
        Ok(match tolerated.is_empty() {
            true => format!(
                "Oclgrind, with no optimiser, guarded every step, and reports no invalid access, race or uninitialised value{note}"
            ),
            false => format!(
                "Oclgrind, with no optimiser, guarded it only in part: the kernel had faults of its own from the start ({kinds}; see `gputape check --device oclgrind`), which may be the cause{note}"
            ),
        })
    }

    /// Makes this the guard, as strict as a case allows. Returns its complaints, or how it fails.
    fn calibrate(&mut self, guard: Guard, case: &Case) -> Result<Result<Vec<Kind>, String>, Error> {
        self.oracle.limits[GUARD] = MAX_TIME;
        let mut attempt = |is_strict| {
            self.oracle.guard = Some(Guard { is_strict, ..guard.clone() });
            self.run(GUARD, case)
        };
        let outcome = match attempt(true)? {
            Outcome { result: Err(why), .. } if why != "hangs" => attempt(false)?,
            outcome => outcome,
        };
        match &outcome.result {
            Err(why) if why == "hangs" => {
                return Ok(Err(format!("it takes over {} s", MAX_TIME.as_secs())));
            }
            Err(why) => return Ok(Err(why.clone())),
            Ok(_) if outcome.complaints.contains(&Kind::Failure) => {
                return Ok(Err("it lacks a function".into()));
            }
            Ok(_) => self.oracle.limits[GUARD] = outcome.time * TIMES_SLOWER + SLACK,
        }
        for side in [0, 1]
            .into_iter()
            .filter(|&side| self.oracle.failures[side].is_none())
            .collect::<Vec<_>>()
        {
            let own = self.run(side, case)?;
            if self.oracle.scale.agree(&case.variant, &outcome, &own) {
                self.oracle.guard.iter_mut().for_each(|guard| guard.ally = Some(side));
                break;
            }
        }
        Ok(Ok(outcome.complaints))
    }
}
