//! What no proof on the recorded frames can settle. It is refused, or the user is told.

use std::collections::HashSet;
use std::io;

use gputape_core::schema::Format;
use gputape_engine::model::{Access, Kind, Site};
use gputape_tape::text;

use super::Assembly;
use crate::model::cut::error::{Call, Cause, Refusal};
use crate::model::cut::named::Target;
use crate::model::cut::step::{is_download, is_launch, is_upload};

/// A result of up to this many bytes may be a flag or a count, by which a program chooses what to do.
const FEW_BYTES: u64 = 32;
/// A result that is this many times smaller than an input may sum it up, as partial maxima or scores do.
const SUMMARY: u64 = 4;

impl Assembly<'_, '_> {
    /// Refuses a step in whose middle the program looked at a result, and then did what it always did.
    pub(super) fn check_waits(&mut self) -> Result<(), Refusal> {
        let step = self.frames.template();
        let last_work = step.iter().rposition(|op| !is_download(op)).unwrap_or(0);
        for place in (0..last_work).filter(|&place| is_download(&step[place])) {
            let got = Vec::from_iter(self.seen.transfers[place].iter().flatten());
            if got.is_empty() || self.is_trusted(place) {
                continue;
            } else if got[0].len <= FEW_BYTES && got.iter().all(|it| *it == got[0]) {
                return Err(Cause::Unvaried((&step[place]).into()).into());
            } else if self.manifest.passed.iter().any(|it| it.download == place) {
                continue;
            }
            let mut later =
                step[place..].iter().filter(|op| is_launch(op)).flat_map(|op| &op.operands);
            let is_summary = self.inputs.iter().any(|it| it.about.size >= SUMMARY * got[0].len)
                && later.all(|it| it.memory != step[place].operands[0].memory);
            let Some((given, wish)) = self.constant_after(place, is_summary)? else { continue };
            // An input that comes later may be all that the program wanted the result for.
            let is_explained = self.inputs.iter().any(|it| it.targets[0].place() > place);
            let cause = Cause::Derived { given, wish, result: (&step[place]).into() };
            if is_summary && !is_explained {
                return Err(cause.into());
            }
            self.remarks.push(Refusal::from(cause).to_string());
        }
        Ok(())
    }

    /// Refuses an upload that never changed, if a read of the same memory always gave those bytes too.
    pub(super) fn check_returns(&self) -> Result<(), Refusal> {
        let step = self.frames.template();
        for &(upload, sent) in self.constants.iter().filter(|it| it.1.len > FEW_BYTES) {
            let memory = step[upload].operands[0].memory;
            let mut launched = step.iter().filter(|op| is_launch(op)).flat_map(|op| &op.operands);
            let may_change = launched.any(|it| it.memory == memory && it.access != Access::Reads);
            for (place, op) in step.iter().enumerate().filter(|it| may_change && is_download(it.1))
            {
                if op.operands[0].memory == memory
                    && self.seen.transfers[place].iter().all(|&got| got == Some(sent))
                    && !self.is_trusted(place)
                {
                    return Err(
                        Cause::Dormant { sent: (&step[upload]).into(), got: op.into() }.into()
                    );
                }
            }
        }
        Ok(())
    }

    pub(super) fn is_trusted(&self, place: usize) -> bool {
        let mut calls =
            self.frames.all.iter().filter_map(|it| Some(self.frames.ops[it[place]?].call));
        calls.any(|call| self.independent.iter().any(|calls| calls.contains(&call)))
    }

    /// The first bytes after a download that the model stores, and that the program had not shown before it.
    /// It gives them as a message names them, and as `--input` does if it can. Unless the download is a summary, only floats count.
    fn constant_after(
        &self,
        wait: usize,
        is_summary: bool,
    ) -> io::Result<Option<(String, Option<String>)>> {
        let (frames, step) = (self.frames, self.frames.template());
        let first_wait = frames.ops.iter().find(|op| op.form == step[wait].form).map(|op| op.call);
        let shown: HashSet<_> = step[..wait].iter().flat_map(|op| &op.values).collect();
        // Zeros are how a program clears memory.
        let has_data = |bytes: &[u8]| bytes.iter().any(|&byte| byte != 0);
        for (place, op) in step.iter().enumerate().skip(wait) {
            for (_, sent) in self.constants.iter().filter(|it| it.0 == place) {
                if is_summary && has_data(&sent.read(self.spool.file)?) {
                    let given = format!("the upload of {}", Call::from(op));
                    return Ok(Some((given, Some(format!("call#{}", op.call)))));
                }
            }
            let details = self.recording.details(frames.step.start + place);
            if is_summary && details.pattern.is_some_and(|it| has_data(&it)) {
                return Ok(Some((format!("the pattern of {}", Call::from(op)), None)));
            }
            let Kind::Launch(number) = op.kind else { continue };
            let counts = details.operands.iter().flat_map(|it| {
                [it.size, it.size / it.element.map_or(1, |element| element.size as u64)]
            });
            let counts = Vec::from_iter(counts.map(u64::to_le_bytes));
            for (operand, (value, about)) in op.values.iter().zip(&details.values).enumerate() {
                let target = Target::Value(Site { op: place, operand });
                if let Some((index, name)) = &about.parameter
                    && (is_summary || about.element.is_some_and(|it| it.format == Format::Float))
                    && about.since > first_wait
                    && !shown.contains(value)
                    && !counts.iter().any(|count| count.starts_with(value))
                    && !self.inputs.iter().any(|it| it.targets.contains(&target))
                {
                    let name = if name.is_empty() { index.to_string() } else { text::escape(name) };
                    let given = format!("argument {name} of {}", Call::from(op));
                    return Ok(Some((given, Some(format!("launch#{number}.{name}")))));
                }
            }
        }
        Ok(None)
    }

    /// Tells of state that the first frame filled on its way, as with a background that starts as that frame.
    pub(super) fn remark_on_start(&mut self, site: Site, first: &[u8]) {
        let frames = self.frames;
        let memory = frames.all[0][site.op].map(|op| frames.ops[op].operands[site.operand].memory);
        let filler = frames.extras(0).map(|op| &frames.ops[op]).find(|op| {
            op.operands.iter().any(|it| Some(it.memory) == memory && it.access != Access::Reads)
        });
        if let Some(op) = filler.filter(|_| first.iter().any(|&byte| byte != 0)) {
            self.remarks.push(format!("{} gave state its first contents in the first frame; if it took them from that frame, the model starts from the recorded one, and not from yours", Call::from(op)));
        }
    }

    /// Says what the model leaves out, or takes for granted.
    pub(super) fn remark(&mut self) {
        let (frames, step) = (self.frames, self.frames.template());
        let [before, after] = frames.outside();
        if let Some(&(place, _)) = self.constants.first() {
            // A kernel driver's uploads have no call of their own, so several can share one.
            let shares_call = step.iter().filter(|op| op.call == step[place].call && is_upload(op));
            let last = self.recording.details(frames.op(frames.all.len() - 1, place));
            let wish = match &last.operands[0].object {
                Some(object) if shares_call.count() > 1 => object.clone(),
                _ => format!("call#{}", frames.ops[frames.op(0, place)].call),
            };
            let uploads = text::count(self.constants.len() as u64, "upload");
            self.remarks.push(format!("the model stores {uploads} that every frame repeated; to make one an input, name it as in --input NAME={wish}"));
        }
        let first_wait = step.iter().position(is_download).unwrap_or(step.len());
        for (draft, port) in self.inputs.iter().zip(&self.manifest.inputs) {
            if draft.targets[0].place() > first_wait {
                self.remarks.push(format!("input {} ({}) comes after a result of the same step; if the program computed it from that, you must too", port.name, port.origin));
            }
        }
        if let Some(read) =
            before.iter().rfind(|op| step.iter().any(|own| is_download(own) && own.form == op.form))
            && !self.manifest.state.is_empty()
        {
            self.remarks.push(format!("the work up to call {} is unlike the step, so it is taken for warm-up, and the model starts from the state that it left", read.call));
        }
        if let Some(frame) = self.resets.first() {
            self.remarks.push(format!("the program went back to its first state before frame {frame}; the model does so only when you reset it"));
        }
        let between =
            (1..frames.all.len()).flat_map(|frame| frames.extras(frame)).map(|op| &frames.ops[op]);
        let mut left_out = between.chain(after).filter(|op| is_launch(op));
        if let Some(first) = left_out.next() {
            let launches = text::count(1 + left_out.count() as u64, "launch");
            self.remarks.push(format!(
                "the model leaves out {launches} that the step does not have, from call {} on",
                first.call
            ));
        }
    }
}
