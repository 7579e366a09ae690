//! Reads, writes and SVM copies: the commands that take a pointer to the program's memory.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use gputape_core::record::Data;
use gputape_tape::{MissingContents, Record};

use super::event::Event;
use super::host::{HostMemory, Window};
use super::issue::Issue;
use super::pass::{Job, Pass, Stop};
use super::pointers::Pointers;
use gputape_engine::Subject;

use crate::api::ask;
use crate::api::geometry::{Arguments, Region};
use crate::api::names::{CL_MEM_COPY_OVERLAP, CL_SUCCESS};
use crate::api::{Op, Role};

/// A staging pointer is as aligned as the program's was, up to this.
const ALIGNMENT: u64 = 128;

/// Calls are named by their tickets here.
#[derive(Default)]
pub(super) struct Transfers {
    /// Reads whose result the tape has not given yet.
    pub reads: HashMap<u64, Read>,
    /// The source of each upload that a user event may be holding back.
    uploads: HashMap<u64, (Window, u32)>,
    /// The memory of each [group](super::survey::Group) in use, and how many members are to come.
    shared: HashMap<usize, (Rc<HostMemory>, usize)>,
    /// Where each read of such a group goes in the program's memory.
    shared_reads: HashMap<u64, Region>,
    /// The serials of memory objects that stand for GL's or Qualcomm's.
    pub imported: HashSet<u64>,
    /// Reads of our own, of the memory that a native kernel or GL gets, by call and index.
    pub peeks: HashMap<(u64, usize), Read>,
}

pub(super) struct Read {
    pub window: Window,
    pub event: Option<Event>,
    /// With the process that it belongs to.
    pub subject: (Subject, u32),
}

impl Pass<'_> {
    pub fn transfer(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        let mut issue = self.issue(job)?;
        self.check_ranges(call)?;
        // A copy fails when its two sides overlap, and ours would not.
        if call.status() == Some(CL_MEM_COPY_OVERLAP) {
            return Err(Stop::Pointless);
        }
        let on_host = |role| {
            call.signature
                .find(role)
                .filter(|&index| call.words[index] != 0 && call.object(index).is_none())
        };
        let (source, target) = match call.signature.op {
            Op::Write(_) => (on_host(Role::Host), None),
            Op::Read(_) => (None, on_host(Role::Host)),
            _ => (on_host(Role::Svm), on_host(Role::SvmTarget)),
        };
        let source = source.map(|index| self.stage_source(job, &mut issue, index)).transpose()?;
        let in_view = target
            .filter(|_| source.is_none())
            .map(|index| self.aim_at_view(job, &mut issue, index))
            .transpose()?
            .flatten();
        let target = target
            .filter(|_| in_view.is_none())
            .map(|index| self.stage(job, &mut issue, index, source.is_none()))
            .transpose()?;

        let from = call.signature.params.iter().position(|param| {
            matches!(param.role, Role::Object(crate::api::Class::Mem) | Role::Svm)
        });
        let subject = from
            .filter(|_| target.is_some())
            .map(|index| (self.histories.subject(call, index), call.process()));
        let (status, event) = self.enqueue(job, &mut issue, source.is_some() || target.is_some());
        if let Some(window) = source {
            if event.is_some() && self.waits.has_unset_user_events() {
                self.transfers.uploads.insert(job.ticket(), (window.clone(), call.process()));
            }
            if let Some(event) = &event {
                self.waits.hold(event.clone(), Some(window.clone()));
            }
        }
        match (target, subject) {
            (Some((window, _)), Some(subject))
                if status == CL_SUCCESS && call.succeeded() && self.tape.facts.has_contents() =>
            {
                self.transfers.reads.insert(job.ticket(), Read { window, event, subject });
            }
            (Some((window, _)), _) => {
                if let Some(event) = event {
                    self.waits.hold(event, Some(window.clone()));
                }
            }
            _ => {}
        }
        Ok(status)
    }

    /// The program's side of the transfer through parameter `index`, with this driver's pixel size.
    fn host_region(&self, job: Job, index: usize) -> Result<Region, Stop> {
        let image = job
            .call
            .object(1)
            .filter(|image| image.memory().is_some_and(|memory| memory.image.is_some()))
            .and_then(|image| image.twin.get());
        // SAFETY: the twin of a live image is live.
        let kind = || unsafe { ask::image_kind(job.platform(), image?.handle) };
        job.call.host_region(job.call.words[index], kind).ok_or(Stop::Orphan)
    }

    /// Gives parameter `index` memory with the layout that the program's had.
    fn stage(
        &mut self,
        job: Job,
        issue: &mut Issue,
        index: usize,
        may_share: bool,
    ) -> Result<(Window, Region), Stop> {
        let recorded = self.host_region(job, index)?;
        let group = self.survey.group_of.get(&job.ticket()).copied().filter(|_| may_share);
        let span = group.map_or(recorded.span(), |group| self.survey.groups[group].span.clone());
        let fresh = || {
            HostMemory::new(span.end.checked_sub(span.start)?, span.start, ALIGNMENT).map(Rc::new)
        };
        let memory = match group {
            None => fresh(),
            Some(group) => {
                let members = &self.survey.groups[group].members;
                let (memory, left) = match self.transfers.shared.remove(&group) {
                    Some(shared) => shared,
                    None => {
                        let memory = fresh().ok_or_else(Stop::too_large)?;
                        self.fill_stale(&memory, span.start, members);
                        (memory, members.len())
                    }
                };
                if left > 1 {
                    self.transfers.shared.insert(group, (memory.clone(), left - 1));
                }
                Some(memory)
            }
        };
        let memory = memory.ok_or_else(Stop::too_large)?;
        let moved = |address: u64| address.wrapping_sub(span.start).wrapping_add(memory.start);
        let window = Region::linear(moved(recorded.start), recorded.span().end - recorded.start)
            .and_then(|_| Window::onto(&memory, recorded.at(moved(recorded.start))));
        let window = window.ok_or(MissingContents::Damaged)?;
        if group.is_some() && job.call.contents() == Data::Null {
            self.transfers.shared_reads.insert(job.ticket(), recorded);
        }
        // SAFETY: from this pointer the call reaches the window and nothing else, and the caller keeps
        // the window until the command has ended.
        unsafe { issue.set(job.call.signature.params[index].name, moved(job.call.words[index])) };
        Ok((window, recorded))
    }

    /// Gives a group's memory the bytes that its uploads had before any read filled them. NVIDIA's
    /// driver copies a small upload when it is queued, and so sends those.
    fn fill_stale(&self, memory: &Rc<HostMemory>, start: u64, members: &[u64]) {
        for &(address, data) in members.iter().filter_map(|member| self.survey.stale.get(member)) {
            let region =
                Region::linear(address.wrapping_sub(start).wrapping_add(memory.start), data.len());
            // If the contents are missing, the upload itself says so.
            let _ = region
                .and_then(|region| Window::onto(memory, region))
                .map(|window| window.fill(self.contents(), data, Pointers::NONE));
        }
    }

    /// Points parameter `index` into the view that the program's pointer was in, if that mattered.
    fn aim_at_view(
        &self,
        job: Job,
        issue: &mut Issue,
        index: usize,
    ) -> Result<Option<Window>, Stop> {
        let mut sources = self.survey.sources.get(&job.ticket()).into_iter().flatten();
        let Some(view) = sources.find_map(|ticket| self.views.get(ticket)) else { return Ok(None) };
        let (window, shift) =
            view.part(&self.host_region(job, index)?).ok_or(MissingContents::Damaged)?;
        // SAFETY: the range is within the view, which the program kept until the command had ended.
        unsafe {
            issue.set(
                job.call.signature.params[index].name,
                job.call.words[index].wrapping_add(shift),
            )
        };
        Ok(Some(window))
    }

    fn stage_source(&mut self, job: Job, issue: &mut Issue, index: usize) -> Result<Window, Stop> {
        let call = job.call;
        let sources = self.survey.sources.get(&job.ticket()).map_or(&[][..], Vec::as_slice);
        if let Some(window) = self.aim_at_view(job, issue, index)? {
            return Ok(window);
        }
        let (window, recorded) = self.stage(job, issue, index, true)?;
        let pointers = self.allocations.of(call.process());
        match sources {
            _ if !call.succeeded() => {}
            [] => window.fill(self.contents(), call.contents(), pointers)?,
            _ => {
                // Bytes that an unfinished read will fill are stale on the tape, and are left to that read.
                let reads =
                    sources.iter().filter_map(|ticket| self.transfers.shared_reads.get(ticket));
                let filled = reads.flat_map(|read| read.pieces(0..u64::MAX)).collect();
                window.fill_around(
                    self.contents(),
                    call.contents(),
                    pointers,
                    &recorded,
                    filled,
                )?;
            }
        }
        Ok(window)
    }

    pub fn refill(&mut self, ticket: u64, data: Data) -> Result<(), MissingContents> {
        let Some((window, process)) = self.transfers.uploads.get(&ticket) else { return Ok(()) };
        window.fill(self.contents(), data, self.allocations.of(*process))
    }

    /// With every user event set, no upload can be refilled.
    pub fn forget_uploads(&mut self) {
        self.transfers.uploads.clear();
    }

    /// The tape says that a read or a map is complete, and what it gave.
    pub fn result(&mut self, ticket: u64, note: &Record) -> Result<(), MissingContents> {
        match self.transfers.reads.remove(&ticket) {
            Some(read) => self.finish_read(read, note.stamp.ticket, note.data(1)),
            None => self.map_complete(ticket, note),
        }
    }

    pub fn finish_read(
        &mut self,
        read: Read,
        key: u64,
        recorded: Data,
    ) -> Result<(), MissingContents> {
        if recorded == Data::Null {
            self.counts.unseen_reads += 1;
            if let Some(event) = read.event {
                self.waits.hold(event, Some(read.window.clone()));
            }
            return Ok(());
        }
        if let Some(event) = &read.event {
            event.wait();
        }
        self.check(key, &read.window, recorded, read.subject)
    }
}
