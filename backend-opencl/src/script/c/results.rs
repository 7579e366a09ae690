//! What the C program's judge is told of each result.

use std::ops::Range;

use gputape_core::content::BLOCK_LEN;
use gputape_core::schema::Format;
use gputape_engine::{Element, Retyped, Subject};
use gputape_tape::Blocks;
use zerocopy::IntoBytes;

use super::{Export, cannot_write, text};
use crate::script::{Blob, Error};

/// What is known of a tape's results besides their recorded bytes.
pub trait Reference {
    fn allowance(&self, subject: &Subject) -> Allowance;
    /// A baseline's bytes for a piece, if it has them, and a mark for each byte, or none if all are steady.
    fn piece(&self, subject: &Subject, piece: Range<u64>) -> (Option<Vec<u8>>, Vec<u8>);
    /// Why the tape is not whole, if it is not.
    fn lost(&self) -> Option<String>;

    /// The one that the tape's baseline keeps, as `--tolerance` takes it.
    fn tolerance(&self) -> Option<String> {
        None
    }
}

#[derive(Default)]
pub struct Allowance {
    pub races: bool,
    pub is_free: bool,
    /// How far its loose floats moved.
    pub spread: f64,
    /// The sum of its values, if only their order varies.
    pub values: Option<u64>,
}

/// For code that checks nothing.
impl Reference for () {
    fn allowance(&self, _: &Subject) -> Allowance {
        Allowance::default()
    }

    fn piece(&self, _: &Subject, _: Range<u64>) -> (Option<Vec<u8>>, Vec<u8>) {
        Default::default()
    }

    fn lost(&self) -> Option<String> {
        None
    }
}

impl Export<'_> {
    /// A `result`, as support.h declares it.
    pub(super) fn result(&mut self, subject: &Subject, recorded: &Blob) -> Result<String, Error> {
        let (history, allowance) = (&subject.history, self.reference.allowance(subject));
        let writer = history.writer.as_ref().and_then(|writer| writer.kernel.as_ref());
        let writer = writer.map_or(String::new(), |(kernel, launch)| {
            format!(", last written by {} in launch {launch}", text::comment(kernel))
        });
        let object = subject.object.as_deref().unwrap_or("memory");
        let what = text::string(format!("{object} at call {}{writer}", subject.call).as_bytes());
        let Element { format, size } = history.element.unwrap_or(Element::WORD);
        let kind = match format {
            Format::Signed => "SIGNED",
            Format::Unsigned => "UNSIGNED",
            Format::Float => "FLOATS",
            _ => "WORDS",
        };
        let (call, pieces) = (subject.call, self.pieces(subject, recorded)?);
        let mut members = format!(
            ".what = {what},\n        .call = {call}, .pieces = {pieces}, .kind = {kind}, .element_size = {size}"
        );
        members += match history.retyped {
            Retyped::No => "",
            Retyped::Overwritten => ", .retyped = OVERWRITTEN",
            Retyped::Partly => ", .retyped = PARTLY_RETYPED",
        };
        let is_blank = |gap: &Range<u64>| gap.start == 0 && gap.end >= subject.size;
        let flags = [
            ("UNSEEN", subject.is_unseen),
            ("CONTESTED", subject.is_contested),
            ("FOLLOWS_CONTEST", history.follows_contest),
            ("ORDER_MATTERS", history.order_matters),
            ("PADDED", history.padded_from.is_some()),
            ("NO_WRITER", history.writer.is_none()),
            ("BLANK", history.unwritten.first().is_some_and(is_blank)),
            ("RACES", allowance.races),
            ("DECLARED_FREE", allowance.is_free),
            ("MAYBE_PADDED", history.maybe_padded_from.is_some()),
            ("KEEPS_VALUES", allowance.values.is_some()),
        ];
        let flags: Vec<_> = flags.into_iter().filter(|flag| flag.1).map(|flag| flag.0).collect();
        if !flags.is_empty() {
            members += &format!(", .flags = {}", flags.join(" | "));
        }
        if let Some(before) = history.maybe_padded_from.filter(|&before| before != 0) {
            members += &format!(", .padded_from = {before}");
        }
        if let Some(values) = allowance.values {
            members += &format!(", .values = {values:#x}");
        }
        if allowance.spread.is_normal() {
            members += &format!(", .spread = {:e}", allowance.spread);
        }
        Ok(format!("(result){{{members}}}"))
    }

    /// Stores an `entry` for each piece, as checks.c declares it, and returns where the first is.
    fn pieces(&mut self, subject: &Subject, recorded: &Blob) -> Result<u64, Error> {
        let (tape, mut entries) = (&self.script.tape, Vec::new());
        for (start, hash) in (0..).step_by(BLOCK_LEN).zip(recorded.hashes(tape.contents())?) {
            let piece = start..recorded.size().min(start + BLOCK_LEN as u64);
            let (learned, marks) = self.reference.piece(subject, piece.clone());
            let bytes = match learned {
                None if recorded.has_bytes() => {
                    Some(recorded.part(piece.clone()).read(tape.contents())?)
                }
                learned => learned.or_else(|| tape.block(hash)),
            };
            let mut store = |bytes: Option<Vec<u8>>| {
                let fitting = bytes.filter(|bytes| bytes.len() as u64 == piece.end - piece.start);
                fitting.map_or(Ok(0), |bytes| self.data.add(&bytes).map(|offset| offset + 1))
            };
            let [bytes, marks] =
                [store(bytes), store(Some(marks))].map(|it| it.map_err(cannot_write));
            entries.extend([hash.0[0], hash.0[1], bytes?, marks?]);
        }
        self.data.add(entries.as_bytes()).map_err(cannot_write)
    }
}
