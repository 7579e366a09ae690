//! Finds in the step what the user has named.

use gputape_engine::model::{About, Access, Kind, Recording, Site};

use super::Wishes;
use super::error::{Cause, Refusal};
use super::flow::{Carried, Origin};
use super::frames::Frames;
use super::step::{is_download, is_upload};
use super::wish::{Where, Wish};

/// Something of the step that can be a port. Each op is given by its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Transfer(usize),
    /// It is written just before that op, or read just after it.
    Operand(Site),
    /// One of a launch's values.
    Value(Site),
}

impl Target {
    pub fn place(self) -> usize {
        match self {
            Target::Transfer(place) => place,
            Target::Operand(site) | Target::Value(site) => site.op,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Input,
    Output,
}

impl Side {
    pub fn refuse(self, wish: &Wish, problem: impl Into<String>) -> Cause {
        let option = if self == Side::Input { "--input" } else { "--output" };
        Cause::Wish { option: option.into(), wish: wish.to_string(), problem: problem.into() }
    }
}

/// Each wish, with its target unless it names a port that is found anyway.
pub struct Named<'a> {
    pub inputs: Vec<(&'a Wish, Option<Target>)>,
    pub outputs: Vec<(&'a Wish, Option<Target>)>,
    /// The operands that become ports.
    pub written: Vec<Site>,
    pub read: Vec<Site>,
}

impl<'a> Named<'a> {
    /// It takes out of `carried` the memory that an input now fills.
    pub fn of(
        wishes: &'a Wishes,
        frames: &Frames,
        carried: &mut Vec<Carried>,
        recording: &dyn Recording,
    ) -> Result<Named<'a>, Refusal> {
        let search = Search { frames, carried, recording };
        let find = |wishes: &'a [Wish], side: Side| {
            let find = |wish| match search.target(wish, side) {
                Ok(Some(Target::Transfer(place))) if search.is_overwritten(place) => {
                    Err(side.refuse(wish, "the step overwrites that upload before it reads it"))
                }
                Ok(target) => Ok((wish, target)),
                Err(problem) => Err(side.refuse(wish, problem)),
            };
            wishes.iter().map(find).collect::<Result<Vec<_>, _>>()
        };
        let (inputs, outputs) =
            (find(&wishes.inputs, Side::Input)?, find(&wishes.outputs, Side::Output)?);
        let operands = |named: &[(&Wish, Option<Target>)]| {
            let sites = named.iter().filter_map(|named| match named.1 {
                Some(Target::Operand(site)) => Some(site),
                _ => None,
            });
            sites.collect::<Vec<_>>()
        };
        let (written, mut read) = (operands(&inputs), operands(&outputs));
        if read.is_empty() && !frames.template().iter().any(is_download) {
            read = search.read_outside()?;
        }
        let is_given = |it: &Carried| written.contains(&it.site) && search.about(it.site).is_whole;
        let given = Vec::from_iter(carried.iter().filter(|it| is_given(it)).map(|it| it.site));
        carried.retain(|it| !given.contains(&it.site));
        Ok(Named { inputs, outputs, written, read })
    }

    pub fn has_input(&self, target: Target) -> bool {
        self.inputs.iter().any(|named| named.1 == Some(target))
    }
}

struct Search<'a> {
    frames: &'a Frames<'a>,
    carried: &'a [Carried],
    recording: &'a dyn Recording,
}

impl Search<'_> {
    fn about(&self, site: Site) -> About {
        self.recording.details(self.frames.step.start + site.op).operands.swap_remove(site.operand)
    }

    /// Whether the op at a place is an upload whose memory the next op that has it replaces.
    fn is_overwritten(&self, place: usize) -> bool {
        let step = self.frames.template();
        let mut later = step[place + 1..].iter().flat_map(|op| &op.operands);
        let next = later.find(|it| it.memory == step[place].operands[0].memory);
        is_upload(&step[place]) && next.is_some_and(|it| it.access == Access::Replaces)
    }

    /// Each op of each frame with its place, the last frame first.
    fn ops(&self) -> impl Iterator<Item = impl DoubleEndedIterator<Item = (usize, usize)> + Clone> {
        let frames = self.frames.all.iter().rev();
        frames.map(|ops| ops.iter().enumerate().filter_map(|(place, op)| Some((place, (*op)?))))
    }

    fn target(&self, wish: &Wish, side: Side) -> Result<Option<Target>, String> {
        let (is_transfer, noun): (fn(&_) -> _, _) =
            if side == Side::Input { (is_upload, "upload") } else { (is_download, "download") };
        let transfer = |is_it: &dyn Fn(usize) -> bool| {
            let found =
                self.ops().flatten().find(|it| is_transfer(&self.frames.ops[it.1]) && is_it(it.1));
            found.map(|it| Target::Transfer(it.0)).ok_or(format!(
                "that is no {noun} of a frame; to make other memory a port, name its object, such as buffer#3"
            ))
        };
        Ok(Some(match &wish.place {
            Where::Port(_) => return Ok(None),
            Where::Listed(number) => {
                transfer(&|op| self.recording.details(op).listed == Some(*number))?
            }
            Where::Call(call) => transfer(&|op| self.frames.ops[op].call == *call)?,
            Where::Object(name) => {
                self.operand(self.object(name, side).ok_or("no frame uses that object")?, side)?
            }
            Where::Argument(kernel, parameter) => match self.argument(kernel, parameter)? {
                Target::Operand(site) => self.operand(site, side)?,
                _ if side == Side::Output => return Err("that parameter is no memory".into()),
                value => value,
            },
        }))
    }

    /// The first place at which a frame used an object, or for an output, the last at which it had it.
    fn object(&self, name: &str, side: Side) -> Option<Site> {
        let site = |(place, op): (usize, usize)| {
            let operands = self.recording.details(op).operands;
            let operand = operands.iter().position(|it| it.object.as_deref() == Some(name))?;
            Some(Site { op: place, operand })
        };
        self.ops().find_map(|frame| match side {
            Side::Input => frame.filter(|it| !is_upload(&self.frames.ops[it.1])).find_map(site),
            Side::Output => frame.rev().find_map(site),
        })
    }

    fn argument(&self, kernel: &str, parameter: &str) -> Result<Target, String> {
        let is_it = |&(_, op): &(usize, usize)| match self.frames.ops[op].kind {
            Kind::Launch(number) if kernel.contains('#') => kernel == format!("launch#{number}"),
            _ => self.recording.details(op).kernel.as_deref() == Some(kernel),
        };
        let found =
            self.ops().map(|frame| Vec::from_iter(frame.filter(is_it))).find(|it| !it.is_empty());
        let (place, op) = match found.as_deref() {
            Some([only]) => *only,
            Some(_) => {
                return Err(
                    "the step launches that kernel more than once; write launch#N.PARAMETER".into(),
                );
            }
            None => return Err("no frame has that launch".into()),
        };
        let details = self.recording.details(op);
        let position = |all: &[About]| {
            let has_name = |(index, name): &(usize, String)| {
                name == parameter || index.to_string() == parameter
            };
            let operand = all.iter().position(|it| it.parameter.as_ref().is_some_and(has_name))?;
            Some(Site { op: place, operand })
        };
        let target = position(&details.operands).map(Target::Operand);
        target
            .or(position(&details.values).map(Target::Value))
            .ok_or("the kernel has no such parameter".into())
    }

    /// The transfer that moves an operand's bytes already, or else the operand itself.
    fn operand(&self, site: Site, side: Side) -> Result<Target, String> {
        let step = self.frames.template();
        let memory = step[site.op].operands[site.operand].memory;
        let changes = |place: usize| {
            step[place].operands.iter().any(|it| it.memory == memory && it.access != Access::Reads)
        };
        let moves = |place: usize| {
            step[place].operands.first().is_some_and(|it| it.memory == memory)
                && self.about(Site { op: place, operand: 0 }).object == self.about(site).object
        };
        if side == Side::Output {
            let mut unchanged =
                (site.op..step.len()).take_while(|&at| at == site.op || !changes(at));
            let download = unchanged.find(|&place| is_download(&step[place]) && moves(place));
            return Ok(download.map_or(Target::Operand(site), Target::Transfer));
        }
        let writer = (0..site.op).rfind(|&place| changes(place));
        let upload = [Some(site.op), writer]
            .into_iter()
            .flatten()
            .find(|&at| is_upload(&step[at]) && moves(at));
        let is_used =
            |it: &Carried| it.is_read || it.is_filled || matches!(it.origin, Origin::Moved(_));
        match upload {
            Some(place) => Ok(Target::Transfer(place)),
            None if writer.is_some()
                || self.carried.iter().any(|it| it.memory == memory && is_used(it)) =>
            {
                Ok(Target::Operand(site))
            }
            None => Err("the step writes that memory before it reads it".into()),
        }
    }

    /// For a step that reads nothing back, what the program read of its memory now and then, or at the end.
    fn read_outside(&self) -> Result<Vec<Site>, Cause> {
        let (frames, mut sites) = (self.frames, Vec::new());
        let last_write = |ops: &[Option<usize>], is_it: &dyn Fn(usize) -> bool| {
            ops.iter().enumerate().rev().find_map(|(place, op)| {
                let mut operands = frames.ops[(*op)?].operands.iter();
                let operand =
                    operands.position(|it| is_it(it.memory) && it.access != Access::Reads)?;
                Some(Site { op: place, operand })
            })
        };
        for (frame, ops) in frames.all.iter().enumerate() {
            let after: Vec<_> = match frame + 1 {
                next if next < frames.all.len() => {
                    frames.extras(next).map(|op| &frames.ops[op]).collect()
                }
                _ => frames.outside()[1].iter().collect(),
            };
            for read in after.into_iter().take_while(|op| is_download(op)) {
                let site = last_write(ops, &|memory| memory == read.operands[0].memory);
                sites.extend(site.filter(|site| !sites.contains(site)));
            }
        }
        if sites.is_empty() {
            let written =
                last_write(&frames.all[0], &|_| true).and_then(|it| self.about(it).object);
            return Err(Cause::NoOutput { written: written.unwrap_or_default() });
        }
        Ok(sites)
    }
}
