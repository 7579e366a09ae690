//! What a replay found. Its JSON is this type, and its text and JUnit are views of it.

use std::borrow::Cow;
use std::fmt;
use std::rc::Rc;

use gputape_engine::{Status, Writer};
use gputape_tape::{Shown, text};
use serde::{Serialize, Serializer};

use crate::judge::{Doubt, Gap, Ruling, Suspect};
pub use crate::trial::oclgrind::InvalidAccess;
use crate::worker::{Position, Trouble};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// All that the job covers was checked, and is right.
    Match,
    Differ,
    Inconclusive,
}

/// The exit status of a job that could not be done.
pub const FAILED: u8 = 2;

impl Verdict {
    /// A fault stands whatever else is so. Without one, a damaged tape gets no verdict.
    pub(crate) fn of(has_fault: bool, is_damaged: bool, has_doubt: bool) -> Option<Verdict> {
        match () {
            _ if has_fault => Some(Verdict::Differ),
            _ if is_damaged => None,
            _ if has_doubt => Some(Verdict::Inconclusive),
            _ => Some(Verdict::Match),
        }
    }

    pub const fn status(self) -> u8 {
        match self {
            Verdict::Match => 0,
            Verdict::Differ => 1,
            Verdict::Inconclusive => 3,
        }
    }
}

#[derive(Default, Serialize)]
pub struct Findings {
    /// `None` if the job was not to check, or could be done only in part.
    pub verdict: Option<Verdict>,
    /// Why it is inconclusive, and which command settles that.
    pub reason: Option<String>,
    pub devices: Vec<String>,
    pub calls: u64,
    pub launches: u64,
    pub submissions: u64,
    pub passes: usize,
    /// `None` after a crash or a hang.
    pub checks: Option<Checks>,
    pub within_tolerance: u64,
    pub statuses_differ: u64,
    pub differences: Vec<Finding>,
    /// The results that are in doubt.
    pub unstable: Vec<Finding>,
    pub invalid_accesses: Vec<InvalidAccess>,
    pub unreplayable: Vec<String>,
    pub remarks: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_time: Option<Spread>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submission_times: Option<Vec<Spread>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stopped>,
    /// Whether a loop waited for each submission, so that each has times.
    #[serde(skip)]
    pub waits_for_each: bool,
    /// The tape is damaged, or launches had to be left out.
    #[serde(skip)]
    pub is_failed: bool,
    /// It is inconclusive only because the tape has no result.
    #[serde(skip)]
    pub is_unchecked: bool,
    #[serde(skip)]
    pub outputs: Vec<Vec<u8>>,
}

impl Findings {
    pub fn status(&self) -> u8 {
        self.verdict.map_or(if self.is_failed { FAILED } else { 0 }, Verdict::status)
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Checks {
    #[serde(rename = "match")]
    pub matched: u64,
    pub differ: u64,
    pub unstable: u64,
}

/// A result or a status that is not as on the tape.
#[derive(Clone, Serialize)]
pub struct Finding {
    pub call: u64,
    pub name: Cow<'static, str>,
    pub object: Option<String>,
    /// What last could have written the object.
    pub kernel: Option<Rc<str>>,
    pub launch: Option<u64>,
    pub written_by: Option<u64>,
    #[serde(skip)]
    pub writer_name: Cow<'static, str>,
    #[serde(skip)]
    pub order_matters: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submission: Option<u64>,
    /// The run of a loop.
    pub run: u64,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Kind {
    /// Values differ, from `offset` on.
    Memory {
        size: u64,
        offset: u64,
        #[serde(serialize_with = "as_json")]
        recorded: Shown,
        #[serde(serialize_with = "as_json")]
        replayed: Shown,
        count: u64,
        #[serde(skip)]
        gap: Box<Gap>,
    },
    /// A block differs, and the tape has only its hash.
    #[serde(rename = "memory")]
    Block {
        size: u64,
        block: [u64; 2],
    },
    Status {
        recorded: String,
        replayed: String,
        build_log: String,
    },
    #[serde(untagged)]
    Doubt {
        kind: Doubt,
    },
}

pub(crate) fn as_json<S: Serializer>(value: &Shown, serializer: S) -> Result<S::Ok, S::Error> {
    value.to_json().serialize(serializer)
}

impl Finding {
    fn new(
        call: u64,
        name: Cow<'static, str>,
        object: Option<String>,
        writer: Option<&Writer>,
        kind: Kind,
    ) -> Finding {
        let (kernel, launch) = writer.and_then(|writer| writer.kernel.clone()).unzip();
        let (written_by, writer_name) =
            writer.map(|writer| (writer.call, writer.name.clone())).unzip();
        let writer_name = writer_name.unwrap_or_default();
        Finding {
            call,
            name,
            object,
            kernel,
            launch,
            written_by,
            writer_name,
            order_matters: false,
            submission: None,
            run: 0,
            kind,
        }
    }

    pub(crate) fn of_result(Suspect { subject, run, .. }: &Suspect, ruling: Ruling) -> Finding {
        let (size, history) = (subject.size, &subject.history);
        let kind = match ruling {
            Ruling::Differs(gap) => {
                let first = gap.first[0].clone();
                let (offset, recorded, replayed) = (first.offset, first.expected, first.got);
                Kind::Memory { size, offset, recorded, replayed, count: gap.count, gap: gap.into() }
            }
            Ruling::BlockDiffers(block) => Kind::Block { size, block: [block.start, block.end] },
            Ruling::Doubt(kind) => Kind::Doubt { kind },
            Ruling::Matches => unreachable!("a match is no finding"),
        };
        let finding = Finding::new(
            subject.call,
            subject.name.clone(),
            subject.object.clone(),
            history.writer.as_ref(),
            kind,
        );
        Finding {
            submission: subject.submission,
            run: *run,
            order_matters: history.order_matters,
            ..finding
        }
    }

    pub(crate) fn of_status(status: &Status) -> Finding {
        let Status { call, name, object, writer, recorded, replayed, build_log } = status.clone();
        let kind = Kind::Status {
            recorded,
            replayed,
            build_log: String::from_utf8_lossy(&build_log).into(),
        };
        Finding::new(call, name, object, writer.as_ref(), kind)
    }

    pub fn doubt(&self) -> Option<Doubt> {
        if let Kind::Doubt { kind } = self.kind { Some(kind) } else { None }
    }

    /// Which result it is, as in `call 17, clEnqueueReadBuffer of buffer#2`.
    pub fn place(&self) -> String {
        let Finding { call, name, .. } = self;
        let run = if self.run == 0 { String::new() } else { format!(" of run {}", self.run) };
        match (self.submission, &self.object) {
            (Some(submission), Some(object)) => {
                format!("submission {submission}{run} (call {call}, {name}), {object}")
            }
            (_, Some(object)) => format!("call {call}{run}, {name} of {object}"),
            (_, None) => format!("call {call}{run}, {name}"),
        }
    }
}

impl Doubt {
    /// What was seen.
    pub fn summary(self) -> &'static str {
        self.explanation().split(", so ").next().unwrap_or_default()
    }

    /// The same, with what it may mean.
    pub fn explanation(self) -> &'static str {
        match self {
            Doubt::Type => {
                "it is within the tolerance as floats, but an earlier kernel wrote it as another type"
            }
            Doubt::Padding => {
                "it may be wrong only in padding or in memory that nothing wrote, and the tape cannot tell"
            }
            Doubt::Uninitialised => {
                "it changes with what fresh memory holds, so either it is partly uninitialised or the driver dropped a store"
            }
            Doubt::Race => {
                "it changes from run to run, so either the program races, reads a clock or stores an address, or the driver is sometimes wrong"
            }
            Doubt::Order => {
                "it has other values, which another order of atomics or of unordered commands could explain"
            }
            Doubt::Shared => {
                "it rests on memory that changed on the tape while both sides could write it, and not here, so either the program wrote there or this device failed to"
            }
            Doubt::Unfinished => {
                "it has other values, and the passes that would show whether it always does could not finish"
            }
        }
    }
}

/// A pass that the driver did not survive. That is a finding.
#[derive(Clone, Default, Serialize)]
pub struct Stopped {
    pub reason: String,
    pub call: Option<u64>,
    pub name: Option<String>,
    pub kernel: Option<String>,
    pub launch: Option<u64>,
    /// `None` if the engine itself gave up, and the reason says where.
    #[serde(skip)]
    pub position: Option<Position>,
}

impl Stopped {
    pub fn at(trouble: &Trouble, position: Position) -> Stopped {
        let ((launch, kernel), name) = (position.launch.clone().unzip(), position.name.clone());
        let (reason, call) = (format!("the replay {trouble}"), Some(position.call));
        Stopped { reason, call, name, kernel, launch, position: Some(position) }
    }

    pub fn failed(reason: String) -> Stopped {
        Stopped { reason, ..Stopped::default() }
    }
}

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        self.position.iter().try_for_each(|position| write!(f, " in {position}"))
    }
}

/// The runs that count. The first of several also makes every object, with cold caches and a driver
/// that may still be compiling.
pub(crate) fn warm<T>(runs: &[T]) -> &[T] {
    &runs[usize::from(runs.len() > 1)..]
}

/// The minimum, median and 99th percentile of some times.
#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub min_ns: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
}

impl Spread {
    pub fn of(times: impl IntoIterator<Item = u64>) -> Option<Spread> {
        let mut times: Vec<_> = times.into_iter().collect();
        times.sort_unstable();
        let rank = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
        Some(Spread { min_ns: *times.first()?, median_ns: rank(50), p99_ns: rank(99) })
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [min, median, p99] = [self.min_ns, self.median_ns, self.p99_ns].map(text::duration);
        write!(f, "min {min}, median {median}, p99 {p99}")
    }
}
