//! Infers a recording's uploads and downloads. A program makes them through its mappings, with no call.
//!
//! An upload is what the program changed. A download is a result that no later launch reads, and that
//! can therefore only be for the program. Every frame must come out with the same ones, of the same
//! sizes, so both are decided for a [`Role`] rather than for one launch.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Region;
use super::history::{History, Operand, Print};

/// An operand of all launches that have one form.
pub type Role = (u64, usize);
/// An operand of one launch.
pub type Site = (usize, usize);

#[derive(Clone, Copy)]
pub enum Step {
    /// Of what the site's memory held when it was launched.
    Upload(Site),
    Launch(usize),
    Download(Site),
}

pub struct Transfers {
    pub steps: Vec<Step>,
    /// How many bytes are moved for each role that is uploaded again and again, or downloaded.
    pub sizes: HashMap<Role, u64>,
}

impl History {
    pub fn operand(&self, (launch, operand): Site) -> &Operand {
        &self.launches[launch].operands[operand]
    }

    pub fn role(&self, (launch, operand): Site) -> Role {
        (self.launches[launch].form, operand)
    }

    fn sites(&self) -> impl Iterator<Item = (Site, &Operand)> {
        let all = self.launches.iter().enumerate();
        all.flat_map(|(launch, it)| {
            it.operands.iter().enumerate().map(move |(at, it)| ((launch, at), it))
        })
    }

    /// From an operand's start to the end of its object.
    pub fn rest(&self, site: Site) -> Region {
        let Operand { memory, buffer, .. } = *self.operand(site);
        Region { memory, start: buffer.start, len: self.memories[memory].size - buffer.start }
    }

    /// The written operands whose results the program wants, and the roles to which it hands results back.
    fn outputs(&self) -> (BTreeSet<Site>, HashSet<Role>) {
        // The results in each memory that nothing has read so far, by where they start.
        let mut fresh = HashMap::<usize, HashMap<u64, Site>>::new();
        let (mut outputs, mut read, mut wanted) = (BTreeSet::new(), HashSet::new(), HashSet::new());
        let (mut by_print, mut handed_back) = (HashMap::new(), HashSet::new());
        for (launch, it) in self.launches.iter().enumerate() {
            for (index, operand) in it.operands.iter().enumerate() {
                if let (Some(_), Some(held)) = (&operand.sent, &operand.held) {
                    outputs.extend(fresh.remove(&operand.memory).unwrap_or_default().into_values());
                    // A result that comes back in an upload has been through the program.
                    if let Some(&source) = by_print.get(&Print::from(held, operand.buffer.start)) {
                        wanted.insert(source);
                        handed_back.insert(self.role((launch, index)));
                    }
                }
                let results = operand.buffer.is_read.then(|| fresh.remove(&operand.memory));
                read.extend(
                    results.flatten().unwrap_or_default().into_values().map(|it| self.role(it)),
                );
            }
            for (index, operand) in
                it.operands.iter().enumerate().filter(|it| it.1.buffer.is_written)
            {
                let results = fresh.entry(operand.memory).or_default();
                outputs.extend(results.insert(operand.buffer.start, (launch, index)));
                by_print
                    .extend(operand.left.filter(|it| it.len != 0).map(|it| (it, (launch, index))));
            }
        }
        // Of what is left at the end, state is no output. Its role is one that is read at other times.
        let left = Vec::from_iter(fresh.into_values().flat_map(HashMap::into_values));
        let unread = self.count(outputs.iter().chain(&left).copied());
        outputs.extend(
            left.iter()
                .filter(|it| !read.contains(&self.role(**it)) || unread[&self.role(**it)] > 1),
        );

        // The last frame's result has not come back, so all of such a role count.
        let mut roles: HashSet<_> = wanted.into_iter().map(|site| self.role(site)).collect();
        if self.count(outputs.iter().copied()).values().all(|&count| count < 2) {
            // The state is itself the output.
            let written = || self.sites().filter(|it| it.1.buffer.is_written).map(|it| it.0);
            let counts = self.count(written());
            roles.extend(
                written().map(|site| self.role(site)).filter(|role| counts[role] > 1).last(),
            );
        }
        outputs
            .extend(self.sites().map(|it| it.0).filter(|&site| roles.contains(&self.role(site))));
        (outputs, handed_back)
    }

    fn count(&self, sites: impl Iterator<Item = Site>) -> HashMap<Role, usize> {
        let mut counts = HashMap::new();
        sites.for_each(|site| *counts.entry(self.role(site)).or_default() += 1);
        counts
    }

    /// The roles that only the program fills, and that it was seen to fill in a second frame. Weights of one
    /// role that are each loaded once, into an object of their own, do not count.
    fn refilled(&self, frame: impl Fn(Site) -> (Role, usize)) -> HashSet<Role> {
        let (mut used, mut computed, mut refilled) =
            (HashSet::new(), HashSet::new(), HashSet::new());
        let (mut first_frames, mut first_sent) = (HashMap::new(), HashMap::new());
        for (site, operand) in self.sites() {
            let ((role, frame), is_reused) = (frame(site), !used.insert(operand.memory));
            let is_later = *first_frames.entry(role).or_insert(frame) < frame;
            match operand.held.as_ref().filter(|_| !operand.buffer.is_written) {
                None => _ = computed.insert(role),
                Some(held) if operand.sent.is_some() => {
                    let print = Print::from(held, operand.buffer.start);
                    let is_repeated = *first_sent.entry((role, print)).or_insert(frame) < frame;
                    refilled.extend((is_later && is_reused || is_repeated).then_some(role));
                }
                Some(_) => {}
            }
        }
        &refilled - &computed
    }

    /// Each upload, with how many launches come before it. A role that gets one in most frames, or that is
    /// [refilled](Self::refilled), gets one in all, because an upload of the bytes that were there leaves no trace. Also gives those roles.
    fn uploads(
        &self,
        outputs: &BTreeSet<Site>,
        handed_back: &HashSet<Role>,
    ) -> (Vec<(usize, Site)>, HashSet<Role>) {
        let ends = Vec::from_iter(outputs.iter().map(|site| site.0));
        let frame = |site: Site| (self.role(site), ends.partition_point(|&end| end < site.0));
        let (mut frames, mut fed, mut leads) = (HashSet::new(), HashSet::new(), HashMap::new());
        for (site, operand) in self.sites().filter(|it| it.1.held.is_some()) {
            frames.insert(frame(site));
            if let Some(sent) = &operand.sent {
                fed.insert(frame(site));
                leads.insert(self.role(site), site.0 - sent.after);
            }
        }
        let mut counts = HashMap::<Role, [usize; 2]>::new();
        for it in &frames {
            counts.entry(it.0).or_default()[usize::from(fed.contains(it))] += 1;
        }
        let is_fed =
            |(role, [without, with]): (Role, [usize; 2])| (with > without.max(1)).then_some(role);
        let mut roles = &self.refilled(frame) | handed_back;
        roles.extend(counts.into_iter().filter_map(is_fed));
        let (mut uploads, mut free_from) = (Vec::new(), HashMap::new());
        for (site, operand) in self.sites() {
            let role = self.role(site);
            // An allocator can give a result that is handed back the very object that it came from.
            let may_be_sent = operand.held.is_some() || handed_back.contains(&role);
            if let Some(sent) = &operand.sent {
                uploads.push((sent.after, site));
            } else if may_be_sent && roles.contains(&role) && fed.insert(frame(site)) {
                let earliest =
                    free_from.get(&operand.memory).map_or(0, |&from: &usize| from.min(site.0));
                uploads.push((site.0.saturating_sub(leads[&role]).max(earliest), site));
            }
            free_from.insert(operand.memory, site.0 + 1);
        }
        (uploads, roles)
    }
}

impl Transfers {
    pub fn of(history: &History) -> Transfers {
        let (outputs, handed_back) = history.outputs();
        let (uploads, fed) = history.uploads(&outputs, &handed_back);
        let mut sizes = HashMap::new();
        let mut grow = |site: Site, len: u64| {
            let buffer = history.operand(site).buffer;
            let len = buffer.image.map_or(len, |image| image.pitch * image.height);
            let size: &mut u64 = sizes.entry(history.role(site)).or_default();
            *size = len.max(1).next_multiple_of(buffer.unit).max(*size);
        };
        for &(_, site) in uploads.iter().filter(|it| fed.contains(&history.role(it.1))) {
            let Operand { sent, buffer, .. } = history.operand(site);
            grow(site, sent.as_ref().map_or(0, |it| it.bytes.end.saturating_sub(buffer.start)));
        }
        outputs
            .iter()
            .for_each(|&site| grow(site, history.operand(site).left.map_or(0, |it| it.len)));

        // A download waits until the program next writes, unless its bytes are overwritten before that.
        let pauses =
            BTreeSet::from_iter(uploads.iter().map(|it| it.0).chain([history.launches.len()]));
        let written = history.sites().filter(|it| it.1.buffer.is_written);
        let writes = BTreeSet::from_iter(written.map(|(site, it)| (it.memory, site.0)));
        let downloads = outputs.iter().map(|&site| {
            let (memory, next) = (history.operand(site).memory, site.0 + 1);
            let pause = pauses.range(next..).next().map_or(next, |&pause| pause);
            let is_overwritten = writes.range((memory, next)..(memory, pause)).next().is_some();
            (if is_overwritten { next } else { pause }, Step::Download(site))
        });
        let uploads = uploads.iter().map(|&(after, site)| (after, Step::Upload(site)));
        let launches = (0..history.launches.len()).map(|launch| (launch, Step::Launch(launch)));
        let mut steps = Vec::from_iter(downloads.chain(uploads).chain(launches));
        steps.sort_by_key(|(after, _)| *after);
        Transfers { steps: steps.into_iter().map(|(_, step)| step).collect(), sizes }
    }

    /// The bytes that are moved for a site.
    pub fn region(&self, history: &History, site: Site) -> Region {
        let rest = history.rest(site);
        Region {
            len: self.sizes.get(&history.role(site)).map_or(rest.len, |&len| len.min(rest.len)),
            ..rest
        }
    }

    /// The same for an upload, which covers all that the program changed.
    pub fn uploaded(&self, history: &History, site: Site) -> Region {
        let (usual, operand) = (self.region(history, site), history.operand(site));
        let Some(sent) = &operand.sent else { return usual };
        let is_sized = self.sizes.contains_key(&history.role(site));
        let end = sent.bytes.end.next_multiple_of(operand.buffer.unit);
        let end = end.max(if is_sized { usual.start + usual.len } else { 0 });
        let start = usual.start.min(sent.bytes.start);
        Region { start, len: end.min(history.memories[usual.memory].size) - start, ..usual }
    }
}
