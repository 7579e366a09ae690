//! Adds each of the step's ops to the plan, and drafts a port for each that needs one.

use std::ops::Range;

use gputape_engine::model::{
    About, Access, Argument, Kind, Op, Part, Passed, Site, Slot, State, Upload,
};
use gputape_tape::Ranges;

use super::Assembly;
use crate::model::cut::error::{Call, Refusal};
use crate::model::cut::named::Target;
use crate::model::cut::passed::Transfers;
use crate::model::cut::ports::Draft;
use crate::model::cut::spool::{Saved, varies};
use crate::model::cut::step::is_launch;

impl Assembly<'_, '_> {
    /// Adds one op to the step, with the transfers of those of its operands that are ports.
    pub(super) fn place(&mut self, place: usize) -> Result<(), Refusal> {
        let op = &self.frames.template()[place];
        let sites = || (0..op.operands.len()).map(|operand| Site { op: place, operand });
        for site in sites() {
            let is_found = self.prepared.contains(&site);
            if is_found || self.named.written.contains(&site) {
                let frames = self.seen.before[&site].clone();
                self.input(
                    Target::Operand(site),
                    site,
                    0..self.about(site).size,
                    frames,
                    is_found,
                )?;
            }
        }
        match op.kind {
            Kind::Upload { .. } => self.upload(place)?,
            Kind::Download => {
                let site = Site { op: place, operand: 0 };
                self.output(Target::Transfer(place), site, self.seen.transfers[place].clone());
            }
            Kind::Launch(_) | Kind::Other => self.work(place, op)?,
        }
        for site in sites().filter(|site| self.named.read.contains(site)) {
            let frames = self.seen.after[&site].iter().copied().map(Some).collect();
            self.output(Target::Operand(site), site, frames);
        }
        Ok(())
    }

    fn add_upload(
        &mut self,
        site: Site,
        range: Range<u64>,
        first: Saved,
    ) -> Result<usize, Refusal> {
        let upload = Upload { site: self.own(site), range, bytes: first.read(self.spool.file)? };
        self.plan.step.push(Part::Upload(upload));
        self.uploads += 1;
        Ok(self.uploads - 1)
    }

    fn input(
        &mut self,
        target: Target,
        site: Site,
        range: Range<u64>,
        frames: Vec<Saved>,
        is_found: bool,
    ) -> Result<(), Refusal> {
        let whole = self.about(site);
        let room = whole.room.filter(|_| range.end >= whole.size).map(|it| it - range.start);
        let about = About { size: range.end - range.start, room, ..whole };
        let slot = Slot::Upload(self.add_upload(site, range, frames[0])?);
        let origin = self.origin(target);
        self.inputs.push(Draft {
            targets: vec![target],
            is_found,
            is_minor: false,
            about,
            origin,
            slot,
            frames,
        });
        Ok(())
    }

    fn output(&mut self, target: Target, site: Site, frames: Vec<Option<Saved>>) {
        let call = |ops: &Vec<Option<usize>>| Some(Call::from(&self.frames.ops[ops[site.op]?]));
        let frames =
            frames.into_iter().zip(&self.frames.all).map(|(bytes, ops)| bytes.zip(call(ops)));
        let step = self.frames.template();
        let memory = step[site.op].operands[site.operand].memory;
        let reads_it = |op: &Op| {
            is_launch(op)
                && op.operands.iter().any(|it| it.memory == memory && it.access == Access::Reads)
        };
        self.downloads.entry(site.op).or_insert(self.outputs.len());
        self.plan.step.push(Part::Download(self.own(site), self.about(site).size));
        self.outputs.push(Draft {
            targets: vec![target],
            is_found: matches!(target, Target::Transfer(_))
                || self.named.outputs.iter().all(|it| it.1 != Some(target)),
            is_minor: step[site.op + 1..].iter().any(reads_it),
            about: self.about(site),
            origin: self.origin(target),
            slot: Slot::Download(self.outputs.len()),
            frames: frames.collect(),
        });
    }

    /// Cuts an upload into copies of results, inputs, and bytes that never change.
    fn upload(&mut self, place: usize) -> Result<(), Refusal> {
        let (site, target) = (Site { op: place, operand: 0 }, Target::Transfer(place));
        let (frames, is_named) = (self.frames, self.named.has_input(target));
        let sent = Vec::from_iter(self.seen.transfers[place].iter().flatten().copied());
        let transfers = Transfers { frames, bytes: &self.seen.transfers, spool: self.spool.file };
        let copies = transfers.copies(place, |download| self.is_trusted(download))?;
        let is_passed = !copies.is_empty();
        let copies = if is_named { Vec::new() } else { copies };
        for copy in &copies {
            let upload = self.add_upload(site, copy.range.clone(), sent[0].part(&copy.range))?;
            // For now `download` is a place, since the download may come later in the step.
            let (download, offset, is_state) = (copy.download, copy.offset as usize, copy.is_state);
            self.manifest.passed.push(Passed { download, offset, upload, is_state });
            self.resets.extend(&copy.resets);
            let call = |place: usize| frames.template()[place].call;
            if let Some(twin) = copy.twin.map(call).filter(|&twin| twin != call(download)) {
                let (sent, got) = (call(place), call(download));
                self.remarks.push(format!("calls {got} and {twin} always gave the same bytes, and the model passes those of call {got} on to call {sent}; if the program passes the others, give --independent {got}"));
            }
            let origin = format!("{}, through the host", self.origin(target));
            self.manifest.state.extend(
                is_state.then_some(State { bytes: copy.range.end - copy.range.start, origin }),
            );
        }
        for range in Ranges::from_iter(copies.into_iter().map(|it| it.range)).gaps(0..sent[0].len) {
            let parts = Vec::from_iter(sent.iter().map(|it| it.part(&range)));
            let is_varying = self.takes_all || varies(self.spool.file, parts.iter().copied())?;
            if is_varying || is_named {
                self.input(target, site, range, parts, is_varying && !(is_named && is_passed))?;
                continue;
            }
            self.constants.push((place, parts[0]));
            self.manifest.weight_bytes += parts[0].len;
            if self.lasts(place) {
                let bytes = parts[0].read(self.spool.file)?;
                self.plan.once.push(Upload { site: self.own(site), range, bytes });
            } else {
                self.add_upload(site, range, parts[0])?;
            }
        }
        Ok(())
    }

    /// Whether the upload at a place is the first to have its memory, and nothing else changes that.
    fn lasts(&self, place: usize) -> bool {
        let (step, memory) =
            (self.frames.template(), self.frames.template()[place].operands[0].memory);
        let is_harmless = |(at, op): (usize, &Op)| {
            let mut operands = op.operands.iter().enumerate().filter(|it| it.1.memory == memory);
            at == place
                || operands.all(|(operand, it)| {
                    at > place
                        && it.access == Access::Reads
                        && !self.named.written.contains(&Site { op: at, operand })
                })
        };
        step.iter().enumerate().all(is_harmless) && self.plan.moves.iter().all(|it| it.1 != memory)
    }

    /// Values that change become inputs. Those that were equal in every frame become one.
    fn work(&mut self, place: usize, op: &Op) -> Result<(), Refusal> {
        let ops = || {
            (0..self.frames.all.len()).map(|frame| &self.frames.ops[self.frames.op(frame, place)])
        };
        let first = ops().next().map(|op| op.values.clone()).unwrap_or_default();
        for (operand, value) in first.iter().enumerate() {
            let target = Target::Value(Site { op: place, operand });
            let is_found = ops().any(|op| op.values[operand] != *value);
            if !is_found && !self.named.has_input(target) {
                continue;
            }
            let frames = ops()
                .map(|op| self.spool.save(&op.values[operand]))
                .collect::<Result<Vec<_>, _>>()?;
            let about =
                self.recording.details(self.frames.step.start + place).values.swap_remove(operand);
            let index = about.parameter.as_ref().map_or(0, |parameter| parameter.0);
            let (argument, origin) =
                (Argument { launch: self.launches, index }, self.origin(target));
            let is_twin = |it: &&mut Draft<Saved>| {
                is_found
                    && it.frames == frames
                    && it.about.element == about.element
                    && it.about.object.is_none()
            };
            match self.inputs.iter_mut().find(is_twin) {
                Some(Draft { targets, slot: Slot::Arguments(all), .. }) => {
                    targets.push(target);
                    all.push(argument);
                }
                _ => {
                    let slot = Slot::Arguments(vec![argument]);
                    self.inputs.push(Draft {
                        targets: vec![target],
                        is_found,
                        is_minor: true,
                        about,
                        origin,
                        slot,
                        frames,
                    });
                }
            }
        }
        self.plan.step.push(Part::Work(self.frames.step.start + place, first));
        self.launches += usize::from(is_launch(op));
        Ok(())
    }
}
