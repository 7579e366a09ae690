//! What a `diff` found. Its JSON is this type.

use std::rc::Rc;

use gputape_engine::MAX_LISTED;
use gputape_tape::{Shown, text};
use serde::Serialize;

use super::{Change, Drift, Time};
use crate::findings::{self, FAILED, Findings, Verdict, as_json};
use crate::inspect::{Mishap, Place};
use crate::judge::{Bounds, Doubt, Gap, Tolerance};
use crate::worker::Trouble;

pub const SIDES: [&str; 2] = ["reference", "against"];

#[derive(Default, Serialize)]
pub struct Report {
    /// `None` if nothing differs and the tape is damaged.
    pub verdict: Option<Verdict>,
    /// Why it is inconclusive, and which command settles that.
    pub reason: Option<String>,
    pub first: Option<Finding>,
    pub findings: Vec<Finding>,
    /// The kernels that have a finding.
    pub kernels: Vec<Rc<str>>,
    /// Differences that the reference excuses, since it varies there itself.
    pub races: Vec<Finding>,
    pub unstable: Vec<Finding>,
    pub rounding: Vec<Finding>,
    /// One that would pass all the rounding errors.
    pub tolerance: Option<String>,
    pub launches: u64,
    pub reference: String,
    pub against: String,
    pub remarks: Vec<String>,
    /// If they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errors: Option<Vec<Drift>>,
    /// These two are for two tapes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<Change>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<Vec<Time>>,
    /// Whether the search goes on after a finding.
    #[serde(skip)]
    pub is_exhaustive: bool,
    /// How many steps were compared, and how many had a finding or a rounding error, listed or not.
    #[serde(skip)]
    pub compared: u64,
    #[serde(skip)]
    pub differing: u64,
    #[serde(skip)]
    pub rounded: u64,
    #[serde(skip)]
    pub(super) bounds: Option<Bounds>,
}

#[derive(Clone, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub place: Place,
    /// The side that failed, or on which it varies.
    pub side: Option<&'static str>,
    /// Of two tapes: the launch's number in the second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against_launch: Option<u64>,
    /// Of two tapes too: whether some of the launch's inputs had parted before it, and which.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs_differ: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Vec<String>>,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Kind {
    Differs(Values),
    Rounding(Values),
    Race(Values),
    /// The tape has only the hash of these bytes.
    #[serde(rename = "differs")]
    Block {
        block: [u64; 2],
    },
    /// Two tapes have results that cannot be set side by side.
    #[serde(rename = "differs")]
    Unlike {
        reason: String,
    },
    /// The first line that only one side printed.
    Prints {
        reference: Option<String>,
        against: Option<String>,
    },
    Crash {
        reason: String,
    },
    Hang {
        reason: String,
    },
    Failure {
        reason: String,
    },
    #[serde(untagged)]
    Doubt {
        kind: Doubt,
        reason: &'static str,
    },
}

#[derive(Clone, Serialize)]
pub struct Values {
    #[serde(rename = "type")]
    pub element: &'static str,
    pub count: u64,
    pub total: u64,
    pub elements: Vec<Pair>,
    pub max_abs: Option<f64>,
    pub max_rel: Option<f64>,
    pub max_ulp: Option<u64>,
    #[serde(skip)]
    pub(super) bounds: Option<Bounds>,
}

#[derive(Clone, Serialize)]
pub struct Pair {
    pub index: u64,
    #[serde(serialize_with = "as_json")]
    pub reference: Shown,
    #[serde(serialize_with = "as_json")]
    pub against: Shown,
}

impl Values {
    /// `size` is that of the whole result.
    pub(super) fn new(gap: Gap, size: u64) -> Values {
        let width = gap.element.size as u64;
        let pairs = gap.first.into_iter().map(|it| Pair {
            index: it.offset / width,
            reference: it.expected,
            against: it.got,
        });
        Values {
            element: gap.element.name(),
            count: gap.count,
            total: size.div_ceil(width),
            elements: pairs.collect(),
            max_abs: gap.absolute,
            max_rel: gap.relative,
            max_ulp: gap.ulps,
            bounds: gap.rounding,
        }
    }
}

impl Kind {
    /// Beyond a tolerance that the user has given, nothing is mere rounding.
    pub(super) fn of_gap(gap: Gap, size: u64, tolerance: Option<Tolerance>) -> Kind {
        match gap.rounding.filter(|_| tolerance.is_none()) {
            Some(_) => Kind::Rounding(Values::new(gap, size)),
            None => Kind::Differs(Values::new(gap, size)),
        }
    }

    pub(super) fn doubt(kind: Doubt) -> Kind {
        Kind::Doubt { kind, reason: kind.explanation() }
    }

    pub(super) fn of_mishap(mishap: Mishap) -> Kind {
        match mishap {
            Mishap::Trouble(Trouble::Hung(time)) => Kind::Hang {
                reason: format!("the driver hung: no answer in {:.0} s", time.as_secs_f64()),
            },
            Mishap::Trouble(trouble) => {
                Kind::Crash { reason: format!("the driver crashed: its process {trouble}") }
            }
            Mishap::Failed(reason) => Kind::Failure { reason },
            Mishap::Fatal(error) => Kind::Failure { reason: error.to_string() },
        }
    }
}

impl Finding {
    pub(super) fn new(place: Place, kind: Kind, side: Option<usize>) -> Finding {
        let (against_launch, inputs_differ, inputs) = Default::default();
        Finding {
            place,
            side: side.map(|side| SIDES[side]),
            against_launch,
            inputs_differ,
            inputs,
            kind,
        }
    }

    pub(super) fn had_parted(&mut self, inputs: &[String]) {
        (self.inputs_differ, self.inputs) = (Some(!inputs.is_empty()), Some(inputs.into()));
    }

    /// A finding of a replay, with the tape as the reference.
    fn of_replay(found: findings::Finding, tolerance: Option<Tolerance>) -> Finding {
        let findings::Finding { call, name, object, kernel, launch, kind, .. } = found;
        let kind = match kind {
            findings::Kind::Memory { gap, size, .. } => Kind::of_gap(*gap, size, tolerance),
            findings::Kind::Block { block, .. } => Kind::Block { block },
            findings::Kind::Status { replayed, .. } => {
                Kind::Failure { reason: format!("{name} failed with {replayed}") }
            }
            findings::Kind::Doubt { kind } => Kind::doubt(kind),
        };
        Finding::new(Place { launch, kernel, object, call, name, ..Place::default() }, kind, None)
    }
}

impl Report {
    /// Takes in all that one step showed, and says whether any of it is a fault. The first fault of a
    /// kernel `is_new`, and is listed however many there are.
    pub(super) fn add(&mut self, findings: Vec<Finding>, is_new: bool) -> bool {
        let mut is_wrong = false;
        for finding in findings {
            let (list, is_fault) = match &finding.kind {
                Kind::Race(_) => (&mut self.races, false),
                Kind::Doubt { .. } => (&mut self.unstable, false),
                Kind::Rounding(Values { bounds, .. }) => {
                    self.bounds =
                        Some(self.bounds.unwrap_or_default().and(bounds.unwrap_or_default()));
                    self.rounded += 1;
                    (&mut self.rounding, false)
                }
                _ => (&mut self.findings, true),
            };
            is_wrong |= is_fault;
            self.kernels.extend(
                finding.place.kernel.clone().filter(|it| is_fault && !self.kernels.contains(it)),
            );
            if list.len() < MAX_LISTED || is_fault && is_new {
                list.push(finding);
            }
        }
        self.differing += u64::from(is_wrong);
        is_wrong
    }

    /// Takes in a replay, whose reference is the tape.
    pub(super) fn add_replay(&mut self, replay: Findings, tolerance: Option<Tolerance>) {
        (self.launches, self.reference, self.against) =
            (replay.launches, "the tape".into(), replay.devices.concat());
        (self.remarks, self.reason, self.compared) = (replay.remarks, replay.reason, 1);
        let failure = |reason, kernel: Option<String>| {
            let (kernel, name) = (kernel.map(Into::into), "the replay".into());
            Finding::new(
                Place { kernel, name, ..Place::default() },
                Kind::Failure { reason },
                Some(1),
            )
        };
        let invalid = replay
            .invalid_accesses
            .into_iter()
            .map(|it| failure(format!("Oclgrind reports: {}", it.reason), it.kernel));
        let stopped = replay.stopped.map(|it| failure(it.to_string(), it.kernel));
        let results = replay
            .differences
            .into_iter()
            .chain(replay.unstable)
            .map(|it| Finding::of_replay(it, tolerance));
        for finding in results.chain(invalid).chain(stopped) {
            if self.add(vec![finding], false) && !self.is_exhaustive {
                break;
            }
        }
    }

    /// Gives the verdict. `lost` says why the tape ends early, if it does.
    pub(super) fn conclude(&mut self, file: &str, lost: Option<String>, is_damaged: bool) {
        (self.first, self.tolerance) =
            (self.findings.first().cloned(), self.bounds.map(|it| it.to_string()));
        let doubt = self.unstable.first().and_then(|Finding { place, kind, .. }| {
            let Kind::Doubt { reason, kind } = kind else { return None };
            let free = place
                .object
                .as_ref()
                .map(|object| format!(", and if any such result is right, add --free '{object}'"));
            let remedy = match kind {
                Doubt::Uninitialised => "swap the sides if the other one is to be trusted".into(),
                _ => format!("`gputape baseline {file}` on the reference settles what it can"),
            };
            Some(format!("{place}: {reason}; {remedy}{}", free.unwrap_or_default()))
        });
        let rounding = self.rounding.first().zip(self.tolerance.as_ref()).map(|(first, tolerance)| {
            let count = text::count(self.rounded, "result");
            format!("only rounding errors differ, in {count}, first at {}; they pass with --tolerance {tolerance}", first.place)
        });
        let nothing = (self.compared == 0)
            .then(|| "nothing was checked: the tape has no launch, copy or read".to_owned());
        self.reason = self
            .reason
            .take()
            .or(doubt)
            .or(rounding)
            .or(lost)
            .or(nothing)
            .filter(|_| self.first.is_none() && !is_damaged);
        self.verdict = Verdict::of(self.first.is_some(), is_damaged, self.reason.is_some());
    }

    pub fn status(&self) -> u8 {
        self.verdict.map_or(FAILED, Verdict::status)
    }
}
