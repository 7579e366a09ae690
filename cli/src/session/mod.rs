//! Runs a program under the recorder, for `record` and `log`.

mod earlier;
pub mod flight;
pub mod launch;
pub mod live;
mod outcome;
mod parts;
mod program;
pub mod signals;
mod watchdog;
mod window;
mod witness;

use std::ffi::OsString;
use std::fs;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use gputape_backend_opencl::api::{Id, schema};
use gputape_runtime::shared::{ControlFile, Folder, Heading};
use gputape_tape::{Ending, Recorder, text};

use self::launch::Family;
use self::live::Live;
use self::parts::Parts;
use self::watchdog::Watchdog;
use crate::output::{self, Destination, Template, cannot_write};
use crate::terminal;

/// How often every lane is drained, when someone reads along and when not.
const LIVE_PERIOD: Duration = Duration::from_millis(5);
const QUIET_PERIOD: Duration = Duration::from_millis(250);

/// How often lanes are checked for owners that have ended.
const SWEEP_PERIOD: Duration = Duration::from_millis(100);

/// How long, after the program has ended, to wait for a child that has made no GPU call yet.
const GRACE: Duration = Duration::from_secs(5);

/// Writes the window of the recording in `folder`, if it has one that has opened, as `record` would have.
pub fn pack_window(folder: &Path, out: &Destination) -> Option<Result<()>> {
    let control = ControlFile::open(&Folder::new(folder.as_os_str().as_bytes()), false).ok()?;
    let window = window::Outcome::of(&control.window);
    (control.window.is_set() && window.has_opened()).then(|| window.deliver(folder, out, false))
}

pub struct Session {
    pub command: Vec<OsString>,
    /// Bits from [`gputape_core::builtin`].
    pub options: u64,
    pub tape: Option<Template>,
    pub live: Option<Live>,
    /// How long a call runs before it is reported.
    pub patience: Option<Duration>,
    pub quiet: bool,
    /// Whether to learn a baseline for the finished tape.
    pub baseline: bool,
    /// The launches to keep, if not all.
    pub window: Option<std::ops::Range<u64>>,
    /// How much of the end to keep, if not all.
    pub last: Option<Duration>,
}

impl Session {
    /// Returns the program's status.
    pub fn run(mut self) -> Result<u8> {
        self.check_outputs()?;
        let mut destination = self
            .tape
            .as_ref()
            .map(|tape| Destination::new(tape.expand(std::process::id())))
            .transpose()?;
        let program = program::Program::inspect(&self.command[0]);
        let libc = program.libc(&self.command[0])?;
        let library = crate::injected::extract(libc)?;
        let schema = gputape_host::backends::schema();
        let command: Vec<u8> = self
            .command
            .iter()
            .flat_map(|word| word.as_bytes().iter().copied().chain([0]))
            .collect();
        let last = self.last.map_or(0, |last| last.as_nanos() as u64);
        let heading = Heading { schema: &schema, options: self.options, last, command: &command };
        let (parts, mut recorder) = Parts::start(destination.as_ref(), &heading)?;
        if let Some(launches) = self.window.clone() {
            recorder.control().window.set(launches);
        }
        if self.live.is_some() {
            recorder.watch(&schema, self.tape.is_some());
        }

        let mut family = Family::start(&self.command, &library, parts.path())?;
        // From here on the program is running, so nothing may make us give up on it.
        if let Some(named) = self
            .tape
            .as_ref()
            .filter(|tape| tape.has("%pid%"))
            .and_then(|tape| Destination::new(tape.expand(family.pid)).ok())
        {
            destination = Some(named);
        }
        let earlier = destination.as_ref().and_then(|named| named.file.as_ref()?.metadata().ok());
        let would_replace = earlier.is_some_and(|file| file.len() != 0);
        if let Some(destination) = &destination
            && self.window.is_none()
        {
            parts.show_at(destination);
        }
        if let Some(live) = &mut self.live {
            live.start(family.pid);
        }

        let ending = self.follow(&mut recorder, &mut family, &parts);
        let calls = recorder.entries.iter().sum::<u64>()
            - recorder.entries[usize::from(schema::CALLBACK.id)];
        for what in recorder.control().missed.list() {
            recorder.unrecorded(&text::escape(&what));
        }
        let is_loaded = recorder.control().loaded.load(Relaxed) != 0;
        program.missed(&self.command[0], is_loaded).inspect(|what| recorder.unrecorded(what));
        let binaries = recorder.entries[usize::from(schema::kind(Id::clCreateProgramWithBinary))];
        let is_cut = recorder.control().cut_at().is_some();
        if parts.was_removed() {
            terminal::warn(format_args!(
                "the working folder {} was removed while the program ran",
                text::path(parts.path())
            ));
            recorder.unrecorded(
                "the calls of any process that started after its working folder was removed",
            );
        } else if calls == 0 && !is_cut {
            terminal::warn(launch::explain_silence(&self.command[0], recorder.control()));
        } else if self.tape.is_some() {
            outcome::no_platform(parts.path(), calls).iter().for_each(terminal::warn);
        }
        // After a cut, a call lacks its exit whether or not it returned.
        if !is_cut {
            if let Some(live) = &mut self.live {
                live.print_unfinished(&recorder);
            }
            outcome::fatal_calls(&recorder, family.pid, ending).iter().for_each(terminal::warn);
        }
        drop(family);
        recorder.limits.iter().for_each(terminal::warn);
        let (tape, window) = (recorder.file(), window::Outcome::of(&recorder.control().window));
        let finished = recorder.finish(Some(ending));
        if self.tape.is_some() && finished.is_ok() {
            outcome::only_binaries(parts.path(), binaries).iter().for_each(terminal::warn);
        }
        let is_spared = calls == 0 && !is_cut && would_replace;
        let destination =
            destination.map(|wanted| match would_replace && !is_spared && finished.is_ok() {
                true => earlier::choose(wanted, parts.path()),
                false => wanted,
            });
        let written =
            destination.as_ref().map(|it| it.file.clone()).filter(|_| self.baseline && calls != 0);
        let log_error = self.live.take().and_then(Live::finish);
        match destination {
            Some(destination) if is_spared => {
                drop(parts);
                terminal::warn(format_args!(
                    "{} is left as it was, because this run recorded no call",
                    text::path(&destination.name)
                ));
            }
            Some(destination) if self.last.is_some() => {
                flight::finish(parts, &destination, self.quiet)?
            }
            Some(destination) if self.window.is_some() => {
                let delivered = finished
                    .map_err(Into::into)
                    .and_then(|_| window.deliver(parts.path(), &destination, self.quiet));
                if let Err(error) = delivered {
                    // What was stored is still worth having, unless nothing was.
                    let kept = window.has_opened().then(|| {
                        format!("; all its calls are kept as {}", text::path(&parts.keep()))
                    });
                    bail!(
                        "no tape was written: {}{}",
                        terminal::explain(&error),
                        kept.unwrap_or_default()
                    );
                }
            }
            Some(destination) => {
                let (size, cut) = parts
                    .deliver(finished, &tape, &destination)
                    .with_context(|| cannot_write(&destination.name))?;
                let name = text::path(&destination.name);
                if let Some(cut) = cut {
                    terminal::warn(format_args!("{name} is incomplete: {cut}"));
                }
                // Some of the calls that were drained may lie past a cut.
                if !self.quiet && calls != 0 && cut.is_none() {
                    terminal::remark(format_args!(
                        "recorded {} in {name} ({})",
                        text::count(calls, "call"),
                        text::size(size)
                    ));
                }
            }
            None => {
                drop(parts);
                _ = finished?
                    .1
                    .inspect(|cut| terminal::warn(format_args!("the log is incomplete: {cut}")))
            }
        }
        if let Some(error) = log_error {
            bail!("{error}; the program {ending}");
        }
        if ending == Ending::Killed(libc::SIGINT as u8) {
            signals::die_of_ctrl_c();
        }
        if let Some(file) = written {
            // The program's own failure is the news, if it has failed too.
            match outcome::learn_baseline(file.as_deref(), self.quiet) {
                Err(error) if ending != Ending::Exited(0) => {
                    terminal::warn(terminal::explain(&error))
                }
                learned => learned?,
            }
        }
        Ok(match ending {
            Ending::Exited(code) => code,
            Ending::Killed(signal) => 128 + signal,
        })
    }

    /// Refuses an output that would destroy the program or its input, or mix a tape with what the program prints.
    fn check_outputs(&self) -> Result<()> {
        let expand = |name: &Template| name.expand(std::process::id());
        let program = launch::locate(&self.command[0]).unwrap_or_default();
        output::protect_as(fs::metadata(program), "the program itself".into());
        output::protect_as(fs::metadata("/dev/stdin"), "the program's standard input".into());
        for word in &self.command[1..] {
            let value = crate::ports::split_at_equals(word).map(|(_, value)| value);
            for path in value.into_iter().chain([word.into()]) {
                output::protect_as(fs::metadata(path), "an argument of the program".into());
            }
        }
        for name in self.tape.iter().chain(self.live.iter().filter_map(Live::name)).map(expand) {
            output::refuse_input(&name).with_context(|| cannot_write(&name))?;
        }
        let Some(tape) = self.tape.as_ref().map(expand) else { return Ok(()) };
        let is_shared = output::standard_stream(&tape).is_some_and(|stream| {
            // Anything may share /dev/null.
            stream.is_terminal()
                || !stream.metadata().is_ok_and(|found| found.file_type().is_char_device())
        });
        if is_shared || tape.as_os_str() == "-" {
            bail!(
                "{}: standard output and error are the program's; name a file",
                cannot_write(&tape)
            );
        }
        Ok(())
    }

    /// Drains the recording until the program and its children have ended.
    fn follow(&mut self, recorder: &mut Recorder, family: &mut Family, parts: &Parts) -> Ending {
        let period = if self.live.is_some() {
            LIVE_PERIOD
        } else {
            self.patience
                .map_or(QUIET_PERIOD, |patience| (patience / 4).clamp(LIVE_PERIOD, QUIET_PERIOD))
        };
        let mut watchdog = Watchdog::new(self.patience, parts.path());
        let (mut drained, mut swept) = (Instant::now(), Instant::now());
        let (mut recording, mut last_activity, mut told) = (Default::default(), None, false);
        let ending = loop {
            recorder.wait(period.min(SWEEP_PERIOD / 2));
            let is_due = drained.elapsed() >= period;
            recorder.drain(is_due || self.live.is_some());
            if let Some(live) = &mut self.live {
                live.print(recorder);
            }
            if swept.elapsed() >= SWEEP_PERIOD {
                (recording, swept) = (recorder.sweep(), Instant::now());
            }
            if is_due {
                watchdog.look(recorder, self.live.as_mut());
                drained = Instant::now();
            }
            let has_children = family.reap();
            let Some(ending) = family.ending else { continue };
            let since = *last_activity.insert(
                last_activity.filter(|_| recording.is_empty()).unwrap_or_else(Instant::now),
            );
            if !has_children && recorder.sweep().is_empty() {
                break ending;
            }
            if since.elapsed() > GRACE || signals::interrupted() {
                recorder.unrecorded(&format!(
                    "any later calls of the processes that were still running when it ended ({})",
                    family.survivors(&recording)
                ));
                break ending;
            }
            if family.ended_for() > Duration::from_secs(2) && !std::mem::replace(&mut told, true) {
                terminal::remark(format_args!(
                    "the program {ending}; waiting for processes that it started ({}); press Ctrl-C to finish now",
                    family.survivors(&recording)
                ));
            }
        };
        recorder.stop();
        if let Some(live) = &mut self.live {
            live.print(recorder);
        }
        watchdog.finish();
        ending
    }
}
