//! A recording on the device, one launch or transfer at a time.

use std::collections::HashMap;
use std::fs::File;
use std::rc::Rc;

use gputape_engine::Stop;
use gputape_engine::model::{self, About, Access, Details, Kind, Op, Plan, Recording};
use gputape_tape::Tape;
use zerocopy::IntoBytes;

use super::Region;
use super::history::{History, Launched, Print};
use super::link::{COMMANDS, FIRST_BUFFER, Linker, SCRATCH};
use super::machine::Machine;
use super::network::Network;
use super::transfers::{Site, Step, Transfers};

pub struct Frames {
    pub(super) history: History,
    pub(super) transfers: Transfers,
    machine: Machine,
    device: Option<String>,
    /// The step that has been reached, and whether it has run.
    at: usize,
    has_run: bool,
    /// The last step that has each memory.
    last_uses: HashMap<usize, usize>,
}

impl Launched {
    pub(super) fn values(&self) -> impl Iterator<Item = u32> {
        self.launch
            .values
            .iter()
            .map(|spot| self.launch.parts[spot.part].get(spot.word).map_or(0, |it| *it))
    }
}

impl Frames {
    /// `device` is what `--device` says.
    pub fn open(tape: &Tape, device: Option<&str>) -> Result<(Frames, Vec<Op>), Stop> {
        let history = History::of(tape)?;
        let (transfers, machine) = (Transfers::of(&history), Machine::open(history.gpu, device)?);
        let (device, last_uses) = (device.map(Into::into), HashMap::new());
        let mut frames =
            Frames { history, transfers, machine, device, at: 0, has_run: false, last_uses };
        let steps = 0..frames.transfers.steps.len();
        let uses = |step| frames.regions(step).into_iter().map(move |it| (it.memory, step));
        frames.last_uses = steps.clone().flat_map(uses).collect();
        frames.probe()?;
        let ops = steps.map(|step| frames.op(step)).collect();
        Ok((frames, ops))
    }

    /// The launch that a step is or belongs to, and the sites of its operands.
    fn sites(&self, step: usize) -> (&Launched, Vec<Site>) {
        let (launch, sites) = match self.transfers.steps[step] {
            Step::Upload(site) | Step::Download(site) => (site.0, vec![site]),
            Step::Launch(launch) => (
                launch,
                (0..self.history.launches[launch].operands.len()).map(|it| (launch, it)).collect(),
            ),
        };
        (&self.history.launches[launch], sites)
    }

    pub(super) fn regions(&self, step: usize) -> Vec<Region> {
        match self.transfers.steps[step] {
            Step::Upload(site) => vec![self.transfers.uploaded(&self.history, site)],
            _ => self
                .sites(step)
                .1
                .into_iter()
                .map(|it| self.transfers.region(&self.history, it))
                .collect(),
        }
    }

    fn op(&self, step: usize) -> Op {
        let ((launched, sites), regions) = (self.sites(step), self.regions(step));
        let (kind, family) = match self.transfers.steps[step] {
            Step::Upload(_) => (Kind::Upload { is_linear: true }, 0),
            Step::Download(_) => (Kind::Download, 1),
            Step::Launch(_) => (Kind::Launch(launched.submission), launched.family),
        };
        let is_launch = matches!(kind, Kind::Launch(_));
        let operand = |(site, region): (Site, &Region)| {
            let buffer = self.history.operand(site).buffer;
            let access = match kind {
                // What follows an array in its object is only there to fill the page.
                Kind::Upload { .. } if region.start == 0 && self.is_alone(site) => Access::Replaces,
                Kind::Upload { .. } => Access::MayWrite,
                Kind::Launch(_) if buffer.is_written && buffer.is_read => Access::Updates,
                Kind::Launch(_) if buffer.is_written => Access::MayWrite,
                _ => Access::Reads,
            };
            model::Operand { memory: region.memory, access }
        };
        let values = launched.values().filter(|_| is_launch);
        Op {
            call: launched.call,
            name: launched.name,
            kind,
            family,
            form: if is_launch { launched.form } else { regions[0].len * 2 + family },
            operands: sites.into_iter().zip(&regions).map(operand).collect(),
            values: values.map(|value| Rc::from(value.to_le_bytes())).collect(),
        }
    }

    /// Whether an upload's object holds nothing else.
    fn is_alone(&self, site: Site) -> bool {
        let held = self.history.operand(site).held.as_deref();
        held.is_none_or(|it| {
            Print::from(it, self.transfers.uploaded(&self.history, site).len).len == 0
        })
    }

    pub(super) fn bytes(&mut self, region: Region) -> &mut [u8] {
        &mut self.machine.bytes(FIRST_BUFFER + region.memory)[region.bytes()]
    }

    fn whole(&self, memory: usize) -> Region {
        Region { memory, start: 0, len: self.history.memories[memory].size }
    }

    pub(super) fn launch(&mut self, launch: usize) -> Result<(), Stop> {
        let (launched, mut linker) = (&self.history.launches[launch], Linker::default());
        let memories = Vec::from_iter(launched.operands.iter().map(|it| FIRST_BUFFER + it.memory));
        linker.launch(&launched.launch, &memories, &Vec::from_iter(launched.values()));
        let (words, commands) = (linker.cut(), linker.words.as_bytes());
        self.machine.provide(SCRATCH, linker.scratch_size())?;
        self.machine.provide(COMMANDS, commands.len() as u64)?;
        self.machine.bytes(COMMANDS)[..commands.len()].copy_from_slice(commands);
        self.machine.link(&linker.links);
        self.machine.run(words)
    }

    /// Runs all that comes before a step.
    pub(super) fn advance(&mut self, step: usize) -> Result<(), Stop> {
        loop {
            for Region { memory, .. } in self.regions(self.at) {
                self.machine.provide(FIRST_BUFFER + memory, self.history.memories[memory].size)?;
            }
            if self.at >= step {
                return Ok(());
            } else if !self.has_run {
                self.run()?;
            }
            for Region { memory, .. } in self.regions(self.at) {
                if self.last_uses[&memory] == self.at {
                    self.machine.release(FIRST_BUFFER + memory);
                }
            }
            (self.at, self.has_run) = (self.at + 1, false);
        }
    }

    pub(super) fn rewind(&mut self) {
        (0..self.history.memories.len())
            .for_each(|memory| self.machine.release(FIRST_BUFFER + memory));
        (self.at, self.has_run) = (0, false);
    }

    /// A model is proved against these results, so they must be the tape's.
    fn check(&mut self, site: Site) -> Result<(), Stop> {
        let (recorded, rest) = (self.history.operand(site).left, self.history.rest(site));
        if recorded.is_none_or(|recorded| recorded == Print::of(self.bytes(rest))) {
            return Ok(());
        }
        let (name, submission) =
            (&self.history.memories[rest.memory].name, self.history.launches[site.0].submission);
        Err(Stop::Failed(format!(
            "at other addresses, submission {submission} leaves another result in {name} than the recorded one"
        )))
    }
}

impl Recording for Frames {
    fn details(&self, op: usize) -> Details {
        let (launched, sites) = self.sites(op);
        let is_launch = matches!(self.transfers.steps[op], Step::Launch(_));
        let operand = |(site, region): (Site, Region)| About {
            object: Some(self.history.memories[region.memory].name.clone()),
            parameter: is_launch.then(|| (site.1, String::new())),
            size: region.len,
            room: Some(self.whole(region.memory).len - region.start),
            is_whole: region == self.whole(region.memory),
            element: self.history.element(site),
            ..About::default()
        };
        let value =
            |index| About { parameter: Some((index, String::new())), size: 4, ..About::default() };
        let values = (sites.len()..).take(if is_launch { launched.launch.values.len() } else { 0 });
        Details {
            kernel: is_launch.then(|| gputape_ioctl::host::footprint::name(&launched.launch.code)),
            values: values.map(value).collect(),
            operands: sites.into_iter().zip(self.regions(op)).map(operand).collect(),
            ..Details::default()
        }
    }

    fn reach(&mut self, op: usize) -> Result<(), Stop> {
        self.advance(op)
    }

    fn run(&mut self) -> Result<Vec<u8>, Stop> {
        self.has_run = true;
        match self.transfers.steps[self.at] {
            Step::Launch(launch) => return self.launch(launch).and(Ok(Vec::new())),
            Step::Download(site) => self.check(site)?,
            Step::Upload(site) => {
                let (region, held) =
                    (self.regions(self.at)[0], self.history.operand(site).held.clone());
                held.inspect(|held| held.read(region.start, self.bytes(region)));
            }
        }
        self.read_operand(0)
    }

    fn read_operand(&mut self, operand: usize) -> Result<Vec<u8>, Stop> {
        Ok(self.bytes(self.regions(self.at)[operand]).into())
    }

    fn read(&mut self, memory: usize) -> Result<Vec<u8>, Stop> {
        Ok(self.bytes(self.whole(memory)).into())
    }

    fn write(&mut self, memory: usize, mut bytes: Vec<u8>) -> Result<(), Stop> {
        let whole = self.whole(memory);
        bytes.resize(whole.len as usize, 0);
        self.bytes(whole).copy_from_slice(&bytes);
        Ok(())
    }

    fn save(&mut self, mut plan: Plan, file: File) -> Result<(), Stop> {
        self.rewind();
        let manifest = std::mem::take(&mut plan.manifest);
        super::tape::write(Network::of(plan, self), &manifest, self.device.as_deref(), file)
    }
}

impl History {
    /// A shader that only copies says nothing of the type, so its source's writer is asked.
    fn element(&self, site: Site) -> Option<gputape_engine::Element> {
        let buffer = self.operand(site).buffer;
        buffer.element.or_else(|| {
            let [_, _] = self.launches[site.0].operands[..] else { return None };
            let source = self.operand((site.0, 1 - site.1));
            let is_copy = buffer.is_written
                && source.buffer.element.is_none()
                && source.buffer.unit == buffer.unit;
            let earlier = self.launches[..site.0].iter().rev().flat_map(|it| &it.operands);
            let mut writers =
                earlier.filter(|it| it.buffer.is_written && it.memory == source.memory);
            writers
                .find(|it| it.buffer.start == source.buffer.start)?
                .buffer
                .element
                .filter(|_| is_copy)
        })
    }
}
