//! What a tape says about the recording as a whole.

use std::fmt;

use gputape_core::builtin;
use gputape_core::record::{Data, Stamp};
use gputape_runtime::shared;

use crate::{Record, text};

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub unix_time: u64,
    /// Bits from [`builtin`].
    pub options: u64,
    pub recorder: Vec<u8>,
    pub command: Vec<u8>,
    pub ending: Option<Ending>,
    pub cut: Option<Cut>,
    /// What the recorder itself knew that it missed.
    pub limits: Vec<Limit>,
    pub(crate) parts: Vec<u8>,
    /// The earliest and latest pair of ticks and nanoseconds.
    pub(crate) clock: Option<[(u64, u64); 2]>,
    /// From this ticket on, some lanes may have records while others lack earlier ones.
    pub(crate) horizon: Option<u64>,
}

/// How the recorded command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(u8),
    Killed(u8),
}

/// Recording stopped at `ticket`, while the program ran on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    pub errno: i32,
    pub ticket: u64,
}

/// Something that a tape lacks, or that it has and no replay can reproduce. The text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    Unrecorded(String),
    Unreplayable(String),
}

impl Limit {
    pub(crate) fn from_note(kind: u16, what: &[u8]) -> Option<Limit> {
        match kind {
            _ if kind == builtin::UNRECORDED.id => Some(Limit::Unrecorded(text::escape(what))),
            _ if kind == builtin::UNREPLAYABLE.id => Some(Limit::Unreplayable(text::escape(what))),
            _ => None,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Limit::Unrecorded(what) => write!(f, "the tape is incomplete: it lacks {what}"),
            Limit::Unreplayable(what) => write!(f, "cannot be replayed: {what}"),
        }
    }
}

impl Facts {
    /// Whether the tape has memory contents. One recorded with `--calls-only` does not.
    pub fn has_contents(&self) -> bool {
        self.options & builtin::CALLS_ONLY == 0
    }

    /// Whether results are on the tape as bytes, and not only as hashes.
    pub fn keeps_results(&self) -> bool {
        self.options & builtin::KEEP_RESULTS != 0
    }

    pub(crate) fn learn(&mut self, record: &Record) {
        let bytes = |index| match record.data(index) {
            Data::Inline(bytes) => bytes.to_vec(),
            _ => Vec::new(),
        };
        let is = |kind: gputape_core::schema::Kind| kind.id == record.kind.id;
        if is(builtin::RECORDING) {
            (self.unix_time, self.options) = (record.word(0), record.word(1));
            (self.recorder, self.command, self.parts) = (bytes(2), bytes(3), bytes(4));
        } else if is(builtin::CLOCK) {
            let pair = (record.stamp.time, record.word(0));
            let [first, last] = self.clock.unwrap_or([pair; 2]);
            self.clock = Some([first.min(pair), last.max(pair)]);
            self.horizon = Some(record.stamp.ticket).filter(|&ticket| ticket != 0);
        } else if is(builtin::ENDED) {
            self.ending = Some(match record.word(1) {
                0 => Ending::Exited(record.word(0) as u8),
                signal => Ending::Killed(signal as u8),
            });
        } else if is(builtin::CUT) {
            self.cut_at(Cut { errno: record.word(0) as i32, ticket: record.stamp.ticket });
        } else {
            self.limits.extend(Limit::from_note(record.kind.id, &bytes(0)));
        }
    }

    pub(crate) fn cut_at(&mut self, cut: Cut) {
        self.cut = self.cut.into_iter().chain([cut]).min_by_key(|cut| cut.ticket);
    }

    /// How long the recording lasted, in nanoseconds, or 0 if it has no clock.
    pub fn duration(&self) -> u64 {
        self.clock.map_or(0, |[first, last]| last.1.saturating_sub(first.1))
    }

    /// Nanoseconds from the start of the recording, or the ticks themselves if it has no clock.
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        match self.clock {
            Some([first, last]) if last.0 > first.0 => {
                let rate = last.1.saturating_sub(first.1) as f64 / (last.0 - first.0) as f64;
                (ticks.saturating_sub(first.0) as f64 * rate) as u64
            }
            _ => ticks,
        }
    }
}

/// The record that says that the tape lacks `what`.
pub(crate) fn unrecorded_fact(what: &str) -> Vec<u8> {
    shared::fact(builtin::UNRECORDED.id, Stamp::default(), &[what.into()])
}

impl Ending {
    /// The record that states it.
    pub(crate) fn to_fact(self) -> Vec<u8> {
        let (code, signal) = match self {
            Ending::Exited(code) => (code, 0),
            Ending::Killed(signal) => (0, signal),
        };
        let values = [u64::from(code).into(), u64::from(signal).into()];
        shared::fact(builtin::ENDED.id, Stamp::default(), &values)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Ending::Exited(code) => write!(f, "exited with status {code}"),
            Ending::Killed(signal) => match signal_name(signal.into()) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {signal}"),
            },
        }
    }
}

fn signal_name(signal: i32) -> Option<&'static str> {
    macro_rules! names {
        ($($name:ident)*) => { match signal { $(libc::$name => Some(stringify!($name)),)* _ => None } };
    }
    names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGSEGV SIGPIPE SIGALRM SIGTERM SIGXFSZ)
}

impl Cut {
    /// The record that states it.
    pub(crate) fn to_fact(self) -> Vec<u8> {
        let stamp = Stamp { ticket: self.ticket, time: 0 };
        shared::fact(builtin::CUT.id, stamp, &[(self.errno as u64).into()])
    }
}

impl fmt::Display for Cut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = text::cause(&std::io::Error::from_raw_os_error(self.errno));
        write!(f, "the recording was cut short ({cause}), and the program ran on unrecorded")
    }
}
