//! Turns a tape's steps into [`Event`]s, with its objects named and its launches numbered.

use std::ops::Range;

use gputape_backend_opencl::model::{self, Model};
use gputape_tape::{Contents, Line, Schema, Step, Tape, Timeline, Viewer};

use crate::{Call, Event, Note, backends};

/// Hears how much of a tape has been read, and how much there is.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64);

/// How many steps lie between two reports of progress.
const PROGRESS_EVERY: u64 = 4096;

/// Every event of a tape, in order.
pub fn walk(tape: &Tape) -> Walk<'_> {
    Walk::along(tape, tape.timeline())
}

/// A walk that may leave out events before `calls`, if all in `calls` keep their names and numbers.
pub fn walk_to<'a>(tape: &'a Tape, calls: &Range<u64>) -> Walk<'a> {
    let short = || tape.timeline_for(calls.start).map(|timeline| Walk::along(tape, timeline));
    let is_enough = |mut trial: Walk| {
        while let Some(event) = trial.next() {
            match event {
                Event::Enter(call) if call.index >= calls.end => break,
                Event::Enter(call) if call.index >= calls.start && !trial.is_sure_of(&call) => {
                    return false;
                }
                _ => {}
            }
        }
        true
    };
    short().is_some_and(is_enough).then(short).flatten().unwrap_or_else(|| walk(tape))
}

pub struct Walk<'a> {
    pub(crate) tape: &'a Tape,
    pub(crate) decoder: Decoder,
    timeline: Timeline<'a>,
    progress: Option<Box<dyn FnMut(u64, u64) + 'a>>,
    steps: u64,
}

impl<'a> Walk<'a> {
    fn along(tape: &'a Tape, timeline: Timeline<'a>) -> Walk<'a> {
        Walk { tape, decoder: Decoder::new(&tape.schema), timeline, progress: None, steps: 0 }
    }

    pub fn reporting(self, progress: impl FnMut(u64, u64) + 'a) -> Walk<'a> {
        Walk { progress: Some(Box::new(progress)), ..self }
    }

    /// The names that hold at the last event.
    pub fn names(&self) -> Names<'_> {
        self.decoder.names(&self.tape.schema, self.tape.contents())
    }

    /// Whether a call is as a whole walk would give it. No tape counts the submissions passed over.
    fn is_sure_of(&self, call: &Call) -> bool {
        let Some(opencl) = &call.opencl else { return call.launches.is_empty() };
        (call.launches.is_empty() || self.tape.counts_launches())
            && self.decoder.model.knows_events(opencl, self.tape.contents())
    }
}

impl Iterator for Walk<'_> {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        loop {
            let step = self.timeline.next()?;
            if let Some(tally) = self.timeline.passed_over() {
                self.decoder.model.pass_over(tally);
            }
            self.steps += 1;
            if let (Some(progress), 0) = (&mut self.progress, self.steps % PROGRESS_EVERY) {
                let (done, total) = self.timeline.progress();
                progress(done, total);
            }
            if let Some(event) = self.decoder.step(step, self.tape.contents()) {
                return Some(event);
            }
        }
    }
}

/// What a [`Walk`] remembers. A live recording feeds one itself.
pub struct Decoder {
    pub(crate) model: Model,
    submissions: u64,
}

impl Decoder {
    pub fn new(schema: &Schema) -> Decoder {
        Decoder { model: Model::new(schema), submissions: 0 }
    }

    /// Takes in the next step. The end of a callback gives nothing.
    pub fn step(&mut self, step: Step, contents: Contents) -> Option<Event> {
        let mut event = neutral(self.model.step(step, contents)?);
        if let Event::Enter(call) = &mut event {
            call.launches = self.numbers(call);
        }
        Some(event)
    }

    fn numbers(&mut self, call: &Call) -> Range<u64> {
        match &call.opencl {
            // A launch that never returned has the number that `trim` and `diff` know it by.
            Some(call) if call.status().is_none_or(|status| status == 0) => {
                call.first_launch..call.first_launch + call.launched().len() as u64
            }
            Some(_) => 0..0,
            None => {
                let first = self.submissions;
                self.submissions += backends::submissions(&call.raw);
                first..self.submissions
            }
        }
    }

    /// The calls that have started and not ended, oldest first.
    pub fn open_calls(&self) -> Vec<Call> {
        let entered =
            |event| if let Event::Enter(call) = neutral(event) { Some(call) } else { None };
        self.model.open_calls().filter_map(entered).collect()
    }

    pub fn names<'a>(&'a self, schema: &'a Schema, contents: Contents<'a>) -> Names<'a> {
        Names { model: &self.model, schema, contents }
    }
}

fn neutral(event: model::Event) -> Event {
    let other = |index, raw| Call { index, raw, launches: 0..0, opencl: None };
    let opencl = |call: std::rc::Rc<model::Call>| {
        let (index, raw) = (call.index, call.raw.clone());
        Call { opencl: Some(call), ..other(index, raw) }
    };
    match event {
        model::Event::Enter(call) => Event::Enter(opencl(call)),
        model::Event::Exit(call) => Event::Exit(opencl(call)),
        model::Event::OtherEnter(index, raw) => Event::Enter(other(index, raw)),
        model::Event::OtherExit(index, raw) => Event::Exit(other(index, raw)),
        model::Event::Callback(raw) => Event::Callback(raw),
        model::Event::Note(origin, record) => Event::Note(Note { origin, record, about: None }),
        model::Event::Described(origin, record, object) => {
            Event::Note(Note { origin, record, about: Some(object) })
        }
        model::Event::Gap => Event::Gap,
    }
}

/// Shows records as lines, with the names that objects have at one point of the timeline.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    model: &'a Model,
    schema: &'a Schema,
    contents: Contents<'a>,
}

impl Names<'_> {
    /// A call with its results.
    pub fn finished(self, call: &Call) -> Line {
        self.line(call, true)
    }

    /// A call that has not returned, with the kernels that it waits for.
    pub fn waiting(self, call: &Call) -> Line {
        let kernels = call.opencl.as_ref().map(|call| call.waits_for()).unwrap_or_default();
        Line { kernels, ..self.line(call, false) }
    }

    /// Without `is_finished`, the line has only the arguments that went in.
    pub(crate) fn line(self, call: &Call, is_finished: bool) -> Line {
        match &call.opencl {
            Some(call) => self.model.line(self.schema, self.contents, call, is_finished),
            None => Viewer::plain(self.schema, self.contents)
                .line(&call.raw.entry, call.raw.exit().filter(|_| is_finished)),
        }
    }

    /// A note, or the entry of a callback.
    pub fn record(self, origin: gputape_tape::Origin, record: &gputape_tape::Record) -> Line {
        let line = |viewer: &Viewer| viewer.line(record, None);
        self.model.view(self.schema, self.contents, origin.process, None, line)
    }
}
