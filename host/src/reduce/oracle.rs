//! Whether a variant still shows the fault, and is still a program whose results are defined.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use gputape_backend_opencl::script::variant::{Outputs, Variant};
use gputape_engine::{Element, History};

use super::serve::Attempt;
use crate::check::Kind;
use crate::check::oclgrind::Complaints;
use crate::inspect::{Mishap, Session};
use crate::judge::{Gap, Ruler, Tolerance, excuse};
use crate::trial::Audience;
use crate::trial::service::{Reply, Request};
use crate::worker::Trouble;

/// After the two sides.
pub const GUARD: usize = 2;

/// What a guard's compiler is to refuse, where it is Clang.
const STRICT: [&str; 8] = [
    "uninitialized",
    "return-type",
    "unsequenced",
    "array-bounds",
    "division-by-zero",
    "int-conversion",
    "incompatible-pointer-types",
    "implicit-function-declaration",
];

/// A worker for each side and for the guard. One that has crashed or hung is gone.
pub type Lane = [Option<Session>; 3];

/// What one side made of a variant.
pub struct Outcome {
    /// Its outputs and the lines that it printed, or in a few words how it failed.
    pub result: Result<(Outputs, Vec<Vec<u8>>), String>,
    pub complaints: Vec<Kind>,
    pub time: Duration,
}

/// Two sides' results are held to each other by this.
#[derive(Clone)]
pub struct Scale {
    /// For each of the first launch's uses: its argument, its type, and whether that has padding.
    pub uses: Vec<(Option<usize>, Option<Element>, bool)>,
    pub tolerance: Option<Tolerance>,
}

#[derive(Clone)]
pub struct Oracle {
    pub scale: Scale,
    /// How each side fails. If neither does, they must be at least `least_gap` apart.
    pub failures: [Option<String>; 2],
    pub least_gap: f64,
    pub limits: [Duration; 3],
    pub guard: Option<Guard>,
}

/// What the guard must show.
#[derive(Clone, Default)]
pub struct Guard {
    pub is_upset: bool,
    pub is_strict: bool,
    /// The side whose results it gives.
    pub ally: Option<usize>,
    /// What it reported of the first variant already.
    pub tolerated: Vec<Kind>,
}

pub struct Cancel<'a>(pub &'a AtomicBool);

impl Audience for Cancel<'_> {
    fn is_interrupted(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// The first line of a failure and its first compiler error, with no numbers, which move as lines go.
fn gist(reason: &str) -> String {
    let error =
        reason.lines().skip(1).find_map(|line| line.split_once("error")?.1.rsplit(": ").next());
    let lines = reason.lines().take(1).chain(error);
    lines.flat_map(str::chars).filter(|it| !it.is_ascii_digit()).collect()
}

impl Oracle {
    pub fn run(
        &self,
        lane: &mut Lane,
        side: usize,
        variant: &Variant,
        audience: &mut dyn Audience,
    ) -> Outcome {
        let guard = self.guard.clone().filter(|_| side == GUARD).unwrap_or_default();
        let (mut variant, mut complaints, start) =
            (variant.clone(), Complaints::default(), Instant::now());
        if let Some(source) = variant.source.as_mut().filter(|_| guard.is_strict) {
            source.insert_str(
                0,
                &STRICT.map(|it| format!("#pragma clang diagnostic error \"-W{it}\"\n")).concat(),
            );
        }
        let mut session = lane[side].take().expect("a lane is filled before it is used");
        (session.limit, session.build_limit) = (self.limits[side], self.limits[side]);
        session.send(&Request::Attempt(Attempt { variant, is_upset: guard.is_upset }.into()));
        let reply = session.wait(audience, &mut |line| complaints.see(line));
        let complaints = Vec::from_iter(
            complaints.take().iter().filter(|_| session.is_oclgrind()).map(|it| it.kind()),
        );
        let mut printed = Vec::from_iter(session.printed().split(|&it| it == b'\n').map(Vec::from));
        printed.sort_unstable();
        // Oclgrind counts its reports for as long as its process lives, and falls silent after so many.
        let is_sound = matches!(reply, Ok(_) | Err(Mishap::Failed(_))) && complaints.is_empty();
        lane[side] = is_sound.then_some(session);
        let result = match reply {
            Ok(_) if side != GUARD && complaints.contains(&Kind::Overflow) => {
                Err("reports an invalid access".into())
            }
            Ok(Reply::Attempt(outputs)) => Ok((outputs, printed)),
            Err(Mishap::Failed(reason)) => Err(gist(&reason)),
            Err(Mishap::Trouble(Trouble::Hung(_))) => Err("hangs".into()),
            Err(Mishap::Trouble(trouble)) => Err(trouble.to_string()),
            _ => Err("was stopped".into()),
        };
        Outcome { result, complaints, time: start.elapsed() }
    }

    /// The guard goes first, as it is the quickest to refuse what does not compile.
    pub fn holds(&self, lane: &mut Lane, variant: &Variant, audience: &mut dyn Audience) -> bool {
        let mut run = |side| self.run(lane, side, variant, audience);
        let mut guarded = None;
        if let Some(Guard { tolerated, ally, .. }) = &self.guard {
            let outcome = run(GUARD);
            if outcome.result.is_err()
                || outcome.complaints.iter().any(|it| !tolerated.contains(it))
            {
                return false;
            }
            guarded = ally.map(|ally| (ally, outcome));
        }
        // Then the side that is wrong, which most variants no longer are.
        let first = match (&self.failures, &guarded) {
            ([Some(_), None], _) | ([None, None], Some((1, _))) => 0,
            _ => 1,
        };
        let mut outcomes = Vec::new();
        for side in [first, 1 - first] {
            let outcome = run(side);
            let is_as_before = |(ally, guarded): &(usize, Outcome)| {
                outcome.result.is_err()
                    || self.scale.agree(variant, guarded, &outcome) == (side == *ally)
                    || self.scale.tolerance.is_some() && side != *ally
            };
            if outcome.result.as_ref().err() != self.failures[side].as_ref()
                || !guarded.iter().all(is_as_before)
            {
                return false;
            }
            outcomes.push(outcome);
        }
        self.failures != [None, None]
            || self
                .scale
                .gap(variant, &outcomes[first], &outcomes[1 - first], self.scale.tolerance)
                .is_some_and(|it| it >= self.least_gap)
    }
}

impl Scale {
    /// Whether two outcomes are the same but for rounding.
    pub fn agree(&self, variant: &Variant, one: &Outcome, other: &Outcome) -> bool {
        one.result.is_ok() && other.result.is_ok() && self.gap(variant, one, other, None).is_none()
    }

    /// The largest difference between two outcomes, if `diff` would report any.
    pub fn gap(
        &self,
        variant: &Variant,
        one: &Outcome,
        other: &Outcome,
        tolerance: Option<Tolerance>,
    ) -> Option<f64> {
        let ((ones, one_printed), (others, other_printed)) =
            (one.result.as_ref().ok()?, other.result.as_ref().ok()?);
        let kept =
            self.uses.iter().filter(|it| it.0.is_none_or(|it| variant.arguments.contains(&it)));
        let gaps = kept.zip(ones.iter().zip(others)).filter_map(
            |(&(_, element, is_padded), (one, other))| {
                let (one, other) =
                    one.as_ref().zip(other.as_ref()).filter(|(one, other)| one != other)?;
                let (history, mut marks) = (
                    History { element, padded_from: is_padded.then_some(0), ..History::default() },
                    Vec::new(),
                );
                excuse(&history, 0..one.len() as u64, &mut marks);
                let gap = Gap::between(&Ruler::new(&history, tolerance, 0.0), one, &marks, other);
                let counts = gap.count != 0 && (tolerance.is_some() || gap.rounding.is_none());
                counts.then(|| gap.absolute.unwrap_or(f64::INFINITY))
            },
        );
        gaps.chain((one_printed != other_printed).then_some(f64::INFINITY)).reduce(f64::max)
    }
}
