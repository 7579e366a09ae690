//! A tracer of file I/O that depends on `gputape-core` alone.
//!
//! `file_tracer TAPE FILE...` reads the files, and records each `open` and `read`. A second thread
//! drains the ring, and the first waits for it when the ring is full.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::time::Instant;
use std::{env, process, thread};

use gputape_core::record::{Phase, Tickets, Value};
use gputape_core::ring::{self, Memory, Producer};
use gputape_core::schema::{Field, Format, Kind};
use gputape_core::{builtin, chunk, file};

const FD: Field = Field::word("fd", Format::Signed);
const RESULT: Field = Field::word("result", Format::Signed);
const OPEN: Kind = Kind::call(0x8000, "file.open", &[Field::text("path")], &[RESULT]);
const READ: Kind = Kind::call(0x8001, "file.read", &[FD], &[RESULT, Field::bytes("head")]);

struct Tracer<'a> {
    producer: Producer<Memory<'a>>,
    tickets: Tickets,
    started: Instant,
}

impl Tracer<'_> {
    fn record(&mut self, kind: &Kind, phase: Phase, values: &[Value]) -> io::Result<()> {
        let stamp = self.tickets.stamp(phase, self.started.elapsed().as_nanos() as u64);
        let pushed = self.producer.push_waiting(kind.id, phase, stamp, values, thread::yield_now);
        pushed.map_err(io::Error::other)
    }

    fn read_through(&mut self, path: &str) -> io::Result<()> {
        self.record(&OPEN, Phase::Entry, &[path.into()])?;
        let opened = File::open(path);
        let fd = opened.as_ref().map_or_else(failure, |file| file.as_raw_fd() as u64);
        self.record(&OPEN, Phase::Exit, &[fd.into()])?;
        let Ok(mut file) = opened else { return Ok(()) };
        let mut buffer = [0; 512];
        loop {
            self.record(&READ, Phase::Entry, &[fd.into()])?;
            let read = file.read(&mut buffer);
            let result = read.as_ref().map_or_else(failure, |&len| len as u64);
            let len = read.unwrap_or(0);
            self.record(&READ, Phase::Exit, &[result.into(), buffer[..len.min(8)].into()])?;
            if len == 0 {
                return Ok(());
            }
        }
    }
}

/// A negative errno, sign-extended as a signed word is.
fn failure(error: &io::Error) -> u64 {
    -i64::from(error.raw_os_error().unwrap_or(1)) as u64
}

fn main() -> io::Result<()> {
    let mut args = Vec::from_iter(env::args().skip(1)).into_iter();
    let mut tape = File::create(args.next().ok_or(io::Error::other("usage: TAPE FILE..."))?)?;
    let mut sink = |bytes: &[u8]| tape.write_all(bytes);
    file::start(&[&OPEN, &READ], &mut sink)?;

    let mut memory = [0u64; (ring::HEADER_LEN + 16384) / 8];
    let (producer, mut consumer) = ring::split(&mut memory).expect("it is long enough");
    let mut tracer = Tracer { producer, tickets: Tickets::new(), started: Instant::now() };
    thread::scope(|scope| {
        let worker = scope.spawn(move || {
            let pid = u64::from(process::id());
            tracer.record(&builtin::THREAD, Phase::Note, &[1.into(), pid.into(), pid.into()])?;
            args.try_for_each(|path| tracer.read_through(&path))
        });
        loop {
            let was_done = worker.is_finished();
            if let Err(error) = chunk::drain(&mut consumer, 0, &mut sink) {
                // The worker would wait for room for ever.
                eprintln!("cannot write the tape: {error}");
                process::exit(1);
            } else if was_done {
                return worker.join().expect("the worker does not panic");
            }
            thread::yield_now();
        }
    })?;
    file::finish(&mut sink)
}
