//! The live log: each call as it finishes.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use gputape_host::filter::Filter;
use gputape_host::{Call, Decoder, Event, lines};
use gputape_tape::{Origin, Recorder, Schema, text};

use crate::output::{self, Destination, Template, cannot_write};
use crate::terminal::{BOLD, DIM, Paint};

/// A write of up to this many bytes to a pipe is not mixed with the program's own.
const WHOLE_WRITE: usize = 4096;

/// With one file for each process, no more than this many are open at once.
const MAX_OPEN: usize = 64;

pub struct Live {
    filter: Filter,
    show_threads: bool,
    schema: Schema,
    decoder: Decoder,
    out: Output,
}

/// Standard error, one file, or with `%pid%` in its name, one for each process.
struct Output {
    name: Option<Template>,
    /// What `name` stands for, if that is a pipe or one of our standard streams.
    stream: Option<File>,
    paint: Paint,
    program: u32,
    open: HashMap<u32, File>,
    started: HashSet<PathBuf>,
    /// Whole lines for one process, not written yet.
    pending: (u32, Vec<u8>),
    error: Option<String>,
    closed: bool,
}

impl Live {
    /// Logs to `name`, or to what `CL_TRACE_OUTPUT` names, or to standard error.
    pub fn new(name: Option<PathBuf>, filter: Filter, show_threads: bool) -> Result<Live> {
        let name = name
            .map(PathBuf::into_os_string)
            .or_else(|| std::env::var_os("CL_TRACE_OUTPUT"))
            .filter(|name| !name.is_empty());
        let name = name.map(|name| Template::new(name).per_rank());
        let stream = name.as_ref().map(open_early).transpose()?.flatten();
        let schema = Schema::parse(gputape_host::backends::schema().as_bytes());
        let paint = if name.is_some() { Paint::default() } else { Paint::stderr() };
        let out = Output {
            name,
            stream,
            paint,
            program: 0,
            open: HashMap::new(),
            started: HashSet::new(),
            pending: Default::default(),
            error: None,
            closed: false,
        };
        Ok(Live { filter, show_threads, decoder: Decoder::new(&schema), schema, out })
    }

    pub fn name(&self) -> Option<&Template> {
        self.out.name.as_ref()
    }

    /// Empties the log's file, now that there is a program to fill it.
    pub fn start(&mut self, program: u32) {
        self.out.program = program;
        if self.out.name.as_ref().is_some_and(|name| !name.has("%pid%")) {
            self.out.write(program, &[]);
        }
    }

    /// Prints the calls that have finished since the last time.
    pub fn print(&mut self, recorder: &mut Recorder) {
        while let Some(step) = recorder.step() {
            match self.decoder.step(step, recorder.contents()) {
                Some(Event::Note(note)) => {
                    let Some([name, version]) = note.platform() else { continue };
                    let pid = note.origin.pid;
                    let heading = format!("OpenCL calls of process {pid} on {name}: {version}");
                    self.out.line(pid, self.out.paint.with(BOLD, heading));
                }
                Some(Event::Exit(call)) => self.print_if_chosen(recorder, &call),
                _ => {}
            }
        }
        self.out.flush();
    }

    /// Prints open calls, whatever the filters say: a hang is never what the user meant to hide.
    pub fn print_waiting(&mut self, recorder: &Recorder, tickets: &HashSet<u64>) {
        for call in self.decoder.open_calls() {
            if tickets.contains(&call.raw.ticket()) {
                let line = self.decoder.names(&self.schema, recorder.contents()).waiting(&call);
                self.say(call.raw.origin, lines::waiting(&line, self.out.paint));
            }
        }
        self.out.flush();
    }

    /// Prints the calls that are still open when the recording has ended.
    pub fn print_unfinished(&mut self, recorder: &Recorder) {
        let mut calls = self.decoder.open_calls();
        calls.sort_by_key(|call| call.index);
        calls.iter().for_each(|call| self.print_if_chosen(recorder, call));
        self.out.flush();
    }

    fn print_if_chosen(&mut self, recorder: &Recorder, call: &Call) {
        let names = self.decoder.names(&self.schema, recorder.contents());
        if let Some(line) = self.filter.call(call, names) {
            self.say(call.raw.origin, lines::finished(&line, self.out.paint));
        }
    }

    fn say(&mut self, origin: Origin, line: impl Display) {
        match self.show_threads {
            true => self.out.line(
                origin.pid,
                format_args!(
                    "{} {line}",
                    self.out.paint.with(DIM, format_args!("[{}/{}]", origin.pid, origin.tid))
                ),
            ),
            false => self.out.line(origin.pid, line),
        }
    }

    /// Returns why the log could not be written, if it could not.
    pub fn finish(self) -> Option<String> {
        self.out.error
    }
}

/// Checks an output, and opens it if it is a stream. A pipe waits for its reader here, where a signal
/// still ends us, and a standard stream is shared, so that nothing in it is written over.
fn open_early(name: &Template) -> Result<Option<File>> {
    let path = name.expand(std::process::id());
    if let Some(stream) = output::standard_stream(&path) {
        return Ok(Some(stream));
    }
    Destination::sparing_tapes(path.clone())?;
    let pipe = output::is_pipe(&path).then(|| OpenOptions::new().write(true).open(&path));
    pipe.transpose().with_context(|| cannot_write(&path))
}

impl Output {
    fn line(&mut self, pid: u32, line: impl Display) {
        let line = format!("{line}\n");
        if self.pending.0 != pid || self.pending.1.len() + line.len() > WHOLE_WRITE {
            self.flush();
        }
        self.pending.0 = pid;
        self.pending.1.extend_from_slice(line.as_bytes());
    }

    fn flush(&mut self) {
        let (pid, lines) = std::mem::take(&mut self.pending);
        if !lines.is_empty() {
            self.write(pid, &lines);
        }
    }

    fn write(&mut self, pid: u32, bytes: &[u8]) {
        if self.closed {
            return;
        }
        let Some(name) = &self.name else {
            self.closed = io::stderr().write_all(bytes).is_err();
            return;
        };
        let pid = if name.has("%pid%") { pid } else { self.program };
        self.open.extend(self.stream.take().map(|stream| (pid, stream)));
        if self.open.len() == MAX_OPEN {
            self.open.clear();
        }
        let file = self.open.remove(&pid).map_or_else(
            || {
                let path = name.expand(pid);
                let is_new = self.started.insert(path.clone());
                crate::output::refuse_planted(&path)?;
                OpenOptions::new()
                    .create(true)
                    .write(true)
                    .truncate(is_new)
                    .append(!is_new)
                    .mode(0o600)
                    .open(path)
            },
            Ok,
        );
        match file.and_then(|mut file| file.write_all(bytes).map(|()| file)) {
            Ok(file) => drop(self.open.insert(pid, file)),
            Err(error) => {
                self.closed = true;
                self.error = (error.kind() != io::ErrorKind::BrokenPipe).then(|| {
                    format!("{}: {}", cannot_write(&name.expand(pid)), text::cause(&error))
                });
            }
        }
    }
}
