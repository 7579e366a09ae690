//! Replays `EXECBUFFER2`, and waits for it.

use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::time::Duration;

use gputape_ioctl::FileId;
use gputape_ioctl::host::replay::{Stage, Stop};
use gputape_ioctl::host::{self, Object};
use gputape_runtime::sys::Errno;
use gputape_tape::Call;

use super::buffer::Buffer;
use super::contexts::Context;
use super::fences::Syncobj;
use super::job::{Job, Links};
use super::node::{Node, cause};
use super::{Replay, hung, refused};
use crate::driver::Ask;
use crate::host::submission::Submission;
use crate::host::{ENTRY_EXTRAS, EXIT_EXTRAS};
use crate::uapi::*;

/// A submission that has been made.
pub struct Submitted {
    job: Job,
    batch: Rc<Buffer>,
    context: Rc<Context>,
    /// Whether a fence ordered it after other work.
    had_waits: bool,
}

impl Submitted {
    pub fn wait(&self, limit: Duration) -> Result<(), Stop> {
        let waited = self
            .batch
            .node
            .wait(self.batch.handle, limit.as_nanos().try_into().unwrap_or(u64::MAX));
        waited.map_err(|errno| hung(errno, limit))?;
        match self.context.is_guilty() {
            true => Err(Stop::Failed("the batch hung the GPU, and the kernel reset it".into())),
            false => Ok(()),
        }
    }
}

type Point = (Rc<Syncobj>, u64);
type Listed<'a> = Vec<(&'a Object, Rc<Buffer>)>;

impl Replay {
    pub(super) fn submit(&mut self, call: &Call, stage: &mut Stage) -> Result<(), Stop> {
        let recorded =
            Submission::read(call, stage.contents).map_err(|why| Stop::Refused(why.into()))?;
        let node = self.node(recorded.file)?;
        self.check_gpu(&node, recorded.file, stage)?;
        let context = self.contexts.get(&node, recorded.file, recorded.args.context());
        let context = context.map_err(refused("a context"))?;
        let (links, signals) =
            self.links(&node, call, &recorded, stage).map_err(refused("a syncobj"))?;
        let listed = self.listed(&node, &recorded, &stage.scene)?;
        let new_job =
            || Job::new(&recorded, listed.iter().map(|(_, buffer)| buffer.handle), context.id);

        let mut job = new_job();
        let pins = recorded.placed.as_ref().filter(|_| node.can_pin.get());
        if let Some(addresses) = pins {
            job.pin(addresses);
        }
        let mut result = job.submit(&node, &links);
        if pins.is_some() && matches!(result, Err(Errno(libc::EINVAL | libc::ENOSPC | libc::EBUSY)))
        {
            job = new_job();
            result = job.submit(&node, &links);
        }
        let fence = match result {
            Ok(fence) => fence,
            Err(errno) => return rejected(errno, &context, &recorded, &listed),
        };
        fence.into_iter().for_each(|fd| {
            self.fences.keep(FileId(call.exit().map_or(0, |exit| exit.word(EXIT_EXTRAS + 1))), fd)
        });
        signals.iter().for_each(|(syncobj, point)| syncobj.gained(*point));

        let mut has_moved = false;
        for (index, here) in job.addresses().enumerate() {
            let there = recorded.address(index);
            if plain_address(here) != plain_address(there) && recorded.objects[index].is_pinned() {
                return Err(Stop::Refused(format!(
                    "{} must be at {there:#x}, and this device put it at {here:#x}",
                    listed[index].0
                )));
            }
            has_moved |= here != there && recorded.placed.is_some();
        }
        let (batch, unchecked) =
            (listed[recorded.batch_index()].1.clone(), unchecked(&node, &recorded, &listed));
        let batch_id = listed[recorded.batch_index()].0.id;
        if has_moved {
            stage.remark("objects are not at their recorded addresses, so the kernel has relocated the batches");
        }
        if unchecked.has_aliases {
            stage.remark("userptr objects overlap in the program's memory, and results in the overlap were not checked");
        }
        unchecked.ranges.into_iter().for_each(|(object, range)| stage.ignore(object, range));
        stage.has_commands(batch_id);
        let had_waits = recorded.args.in_fence().is_some()
            || recorded.fences.iter().any(|(it, _)| it.flags & fence::WAIT != 0);
        self.submitted.insert(call.ticket(), Submitted { job, batch, context, had_waits });
        Ok(())
    }

    /// Fences are not made again. Where one ordered work on two timelines, the CPU waits instead.
    pub(super) fn submit_again(&mut self, ticket: u64) -> Result<(), Stop> {
        let Some(next) = self.submitted.get(&ticket) else { return Ok(()) };
        let timeline = next.job.timeline();
        for (_, last) in
            self.last_again.iter().filter(|(other, _)| next.had_waits && **other != timeline)
        {
            self.submitted.get(last).map(|last| last.wait(self.limit)).transpose()?;
        }
        self.last_again.insert(timeline, ticket);
        let Some(Submitted { job, context, .. }) = self.submitted.get_mut(&ticket) else {
            return Ok(());
        };
        let result = job.submit(&context.node, &Links::default());
        result.map(drop).map_err(|errno| {
            Stop::Failed(format!("the kernel rejected the submission: {}", cause(errno)))
        })
    }

    pub(super) fn check_gpu(
        &self,
        node: &Node,
        file: FileId,
        stage: &mut Stage,
    ) -> Result<(), Stop> {
        let Some(recorded) = self.model.gpu(file).filter(|recorded| *recorded != node.gpu) else {
            return Ok(());
        };
        let both = format!("it was recorded on {recorded}, and this is {}", node.gpu);
        if recorded.generation().is_none() || recorded.generation() != node.gpu.generation() {
            return Err(Stop::Refused(format!(
                "{both}; batches run only on their own generation, so use --nop"
            )));
        }
        stage.remark(format!(
            "{both}, of the same generation; batches that count on its size may not run right"
        ));
        Ok(())
    }

    fn listed<'a>(
        &self,
        node: &Rc<Node>,
        recorded: &Submission,
        scene: &'a host::Scene,
    ) -> Result<Listed<'a>, Stop> {
        let find = |entry: &ExecObject| {
            let id = self.model.object(recorded.file, entry.handle);
            match id.and_then(|id| Some((scene.objects.get(&id)?, self.buffers.get(&id)?.clone())))
            {
                Some((object, buffer)) if Rc::ptr_eq(&buffer.node, node) => Ok((object, buffer)),
                Some((object, _)) => Err(format!("{object} is shared between two GPUs")),
                None => {
                    Err(format!("the tape does not say which object handle {} is", entry.handle))
                }
            }
        };
        recorded.objects.iter().map(find).collect::<Result<_, _>>().map_err(Stop::Refused)
    }

    /// The submission's fences on this device, and which points it gives a fence.
    fn links(
        &mut self,
        node: &Rc<Node>,
        call: &Call,
        recorded: &Submission,
        stage: &mut Stage,
    ) -> Result<(Links, Vec<Point>), Errno> {
        let (mut links, mut signals, mut is_short) = (Links::default(), Vec::new(), false);
        for &(ExecFence { handle, mut flags }, point) in &recorded.fences {
            let syncobj = self.fences.syncobj(node, recorded.file, handle)?;
            if flags & fence::WAIT != 0 && !syncobj.has(point) {
                (flags, is_short) = (flags & !fence::WAIT, true);
            }
            if flags != 0 {
                links.syncobjs.push(ExecFence { handle: syncobj.handle, flags });
                links.points.push(point);
            }
            signals.extend((flags & fence::SIGNAL != 0).then_some((syncobj, point)));
        }
        if recorded.args.in_fence().is_some() {
            let known = self.fences.sync_files.get(&FileId(call.entry.word(ENTRY_EXTRAS + 4)));
            links.before = known.map(|fd| {
                (recorded.args.flags & (exec::FENCE_IN | exec::FENCE_SUBMIT), fd.as_raw_fd())
            });
            is_short |= known.is_none();
        }
        if is_short {
            stage.remark(
                "a fence that was merged, or that came from outside the tape, was not waited for",
            );
        }
        links.wants_fence = recorded.args.has(exec::FENCE_OUT);
        Ok((links, signals))
    }
}

fn rejected(
    errno: Errno,
    context: &Context,
    recorded: &Submission,
    listed: &Listed,
) -> Result<(), Stop> {
    if errno == Errno(libc::EIO) {
        return Err(Stop::Failed(
            "the kernel has banned the context, or given up on the GPU".into(),
        ));
    }
    let node = &context.node;
    let space = node.address_space(context.id).unwrap_or(u64::MAX);
    for (entry, (object, _)) in
        recorded.objects.iter().zip(listed).filter(|(entry, _)| entry.is_pinned())
    {
        let why = match plain_address(entry.offset).saturating_add(object.size) {
            _ if !node.can_pin.get() => "this kernel cannot softpin".into(),
            end if end > space => format!("this device's addresses end at {space:#x}"),
            _ => continue,
        };
        return Err(Stop::Refused(format!("{object} must be at {:#x}, and {why}", entry.offset)));
    }
    let text =
        format!("the kernel rejected a submission that it took in the recording: {}", cause(errno));
    let is_lack = matches!(errno.0, libc::ENOSPC | libc::ENOMEM | libc::EPERM | libc::ENODEV);
    Err(if is_lack { Stop::Refused(text) } else { Stop::Failed(text) })
}

/// The bytes that can change in a submission with no GPU writing them through that object.
#[derive(Default)]
struct Unchecked {
    ranges: Vec<(gputape_ioctl::ObjectId, std::ops::Range<u64>)>,
    has_aliases: bool,
}

fn unchecked(node: &Node, recorded: &Submission, listed: &Listed) -> Unchecked {
    let mut found = Unchecked::default();
    let len = node.gpu.generation().map_or(8, |generation| generation.address_len());
    for (span, (object, _)) in recorded.spans().zip(listed) {
        let sites =
            recorded.relocations[span].iter().map(|it| it.offset..it.offset.saturating_add(len));
        found.ranges.extend(sites.map(|site| (object.id, site)));
    }
    let mut lent: Vec<_> = listed
        .iter()
        .filter_map(|(object, buffer)| Some((object.id, buffer.lent.clone()?)))
        .collect();
    lent.sort_by_key(|(_, range)| range.start);
    // Each object is held against the one before it that reaches furthest.
    let mut furthest = 0;
    for (index, (id, range)) in lent.iter().enumerate().skip(1) {
        let (earlier, reach) = &lent[furthest];
        let end = range.end.min(reach.end);
        if range.start < end {
            found.has_aliases = true;
            found.ranges.extend([
                (*id, 0..end - range.start),
                (*earlier, range.start - reach.start..end - reach.start),
            ]);
        }
        furthest = if range.end > reach.end { index } else { furthest };
    }
    found
}
