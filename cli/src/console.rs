//! Shows a person how a worker is getting on, and passes on their Ctrl-C.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

use gputape_host::trial::{Audience, Court};
use gputape_host::worker::Position;
use gputape_tape::{Tape, text};

use crate::session::signals;
use crate::terminal::{self, Progress};

/// A call that has run for this long is mentioned.
const PATIENCE: Duration = Duration::from_secs(10);

static SIGNAL: AtomicI32 = AtomicI32::new(0);

extern "C" fn note_signal(signal: c_int, _: &libc::siginfo_t, _: *mut c_void) {
    SIGNAL.store(signal, Relaxed);
}

/// The exit status for the signal that has asked this process to end, if one has.
pub fn interruption() -> Option<u8> {
    Some(SIGNAL.load(Relaxed) as u8).filter(|&signal| signal != 0).map(|signal| 128 + signal)
}

pub struct Console<'a> {
    tape: &'a Tape,
    /// What the first pass is called, such as `replaying`.
    verb: &'static str,
    /// How many calls the tape has, once a bar needs that.
    calls: Option<u64>,
    pass: usize,
    bar: Progress,
    /// The step that it has last warned of.
    mentioned: Option<u64>,
}

impl<'a> Console<'a> {
    pub fn new(tape: &'a Tape, verb: &'static str) -> Console<'a> {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            signals::handle_unless_ignored(signal, note_signal);
        }
        Console { tape, verb, calls: None, pass: 1, bar: Progress::new(verb), mentioned: None }
    }

    /// Makes its bar count up to this, and not the tape's calls. With `None`, it shows no bar.
    pub fn counting(self, steps: Option<u64>) -> Console<'a> {
        Console { calls: Some(steps.unwrap_or(0)), ..self }
    }

    pub fn court(&mut self) -> Court<'_> {
        Court::new(std::env::current_exe().ok(), self)
    }
}

impl Audience for Console<'_> {
    fn started(&mut self, devices: &[String]) {
        if !devices.is_empty() {
            self.bar.clear();
            terminal::remark(format_args!("replaying on {}", devices.join(" and ")));
        }
    }

    fn waiting(&mut self, pass: usize, position: &Position, waited: Duration) {
        if std::mem::replace(&mut self.pass, pass) != pass {
            (self.bar, self.mentioned) =
                (Progress::new(format!("{}, pass {pass}", self.verb)), None);
        }
        if waited > PATIENCE
            && position.steps != 0
            && self.mentioned.replace(position.steps) != Some(position.steps)
        {
            self.bar.clear();
            terminal::warn(format_args!("Waiting for {position}"));
        }
        if self.bar.is_due() && self.calls != Some(0) {
            let is_call = |step: &gputape_tape::Step| matches!(step, gputape_tape::Step::Enter(_));
            let calls = *self
                .calls
                .get_or_insert_with(|| self.tape.timeline().filter(is_call).count() as u64);
            self.bar.set(position.call, calls);
        }
    }

    fn printed(&mut self, line: &[u8]) {
        self.bar.clear();
        let parts: Vec<_> = line.split(|&byte| byte == b'\t').map(text::escape).collect();
        terminal::to_stderr(parts.join("\t"));
    }

    fn is_interrupted(&self) -> bool {
        interruption().is_some()
    }
}
