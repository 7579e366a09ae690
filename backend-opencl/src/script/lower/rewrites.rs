//! Says what the program wrote through its maps, for a run on new inputs.
//!
//! A tape shows only the words that changed, and a replay must write no others. But a program that clears a
//! counter which the recorded kernel left at zero will also clear it when new inputs have raised it.

use std::collections::{HashMap, HashSet};

use gputape_core::content::Hash;
use gputape_tape::{MissingContents, Ranges};

use crate::script::{Access, Action, Blob, MemoryId, Place, Rewrite, Script, Shape, Step};

const WORD: usize = 4;

/// A map through which the program could write, as it was when it closed.
pub(super) struct WriteMap {
    pub call: u64,
    pub name: &'static str,
    pub place: Place,
    pub is_read: bool,
    /// Its object lies in the program's own memory, whose changes are steps of their own.
    pub is_lent: bool,
    /// How many steps there were by then.
    pub end: usize,
    pub bytes: Option<Blob>,
    pub withheld: Ranges,
}

/// What the steps do to the objects that are mapped.
struct Survey<'a> {
    script: &'a Script,
    /// The steps that write in the name of each map.
    writes: HashMap<u64, Vec<usize>>,
    /// The first step at which the program sent these bytes to a root.
    sent: HashMap<(MemoryId, Vec<Hash>), usize>,
    /// The roots that the device may write, and the last step at which it has each root.
    computed: HashSet<MemoryId>,
    last_uses: HashMap<MemoryId, usize>,
}

#[derive(Default)]
struct Changes {
    replaced: HashMap<usize, Action>,
    /// Each with the number of steps before it.
    added: Vec<(usize, Step)>,
    /// The maps whose old bytes do not matter.
    blind: HashSet<u64>,
    rewrites: HashMap<u64, Rewrite>,
}

pub(super) fn restate(script: &mut Script, maps: &[WriteMap]) -> Result<(), MissingContents> {
    // The maps of one place are judged together, so that all frames come out alike.
    let mut series = HashMap::<_, Vec<_>>::new();
    for map in maps {
        series.entry((map.place.memory, map.place.shape, map.is_read)).or_default().push(map);
    }
    let (survey, mut changes) = (Survey::of(script, maps), Changes::default());
    series.values().try_for_each(|maps| survey.judge(maps, &mut changes))?;
    changes.added.sort_by_key(|(end, step)| (*end, step.call));
    let mut added = changes.added.into_iter().peekable();
    for (index, mut step) in std::mem::take(&mut script.steps).into_iter().enumerate() {
        while let Some((_, step)) = added.next_if(|it| it.0 <= index) {
            script.steps.push(step);
        }
        step.action = changes.replaced.remove(&index).unwrap_or(step.action);
        let is_unseen = matches!(&step.action, Action::Read(it) if it.silent && it.slot.is_none());
        if !(is_unseen && changes.blind.contains(&step.call)) {
            script.steps.push(step);
        }
    }
    script.steps.extend(added.map(|it| it.1));
    script.rewrites = changes.rewrites;
    Ok(())
}

impl<'a> Survey<'a> {
    fn of(script: &'a Script, maps: &[WriteMap]) -> Survey<'a> {
        let writes = maps.iter().map(|map| (map.call, Vec::new())).collect();
        let roots: HashSet<_> = maps.iter().map(|map| script[map.place.memory].root).collect();
        let (sent, computed, last_uses) = Default::default();
        let mut survey = Survey { script, writes, sent, computed, last_uses };
        for (index, step) in script.steps.iter().enumerate() {
            let (Action::Write(place, bytes)
            | Action::Patch { place, after: bytes, contested: false, .. }) = &step.action
            else {
                for used in step.uses() {
                    let root = script[used.memory].root;
                    survey.computed.extend((used.access == Access::Writes).then_some(root));
                    survey.last_uses.insert(root, index);
                }
                continue;
            };
            survey.writes.entry(step.call).and_modify(|steps| steps.push(index));
            let root = script[place.memory].root;
            if roots.contains(&root)
                && !is_idle(&step.action)
                && let Ok(hashes) = bytes.hashes(script.tape.contents())
            {
                survey.sent.entry((root, hashes)).or_insert(index);
            }
        }
        survey
    }

    fn actions(&self, map: &WriteMap) -> impl Iterator<Item = &Action> {
        self.writes[&map.call].iter().map(|&index| &self.script.steps[index].action)
    }

    fn is_unchanged(&self, map: &WriteMap) -> bool {
        self.actions(map).all(is_idle)
    }

    /// Whether a map closed with bytes that the program could well have written: blank ones, or some that it
    /// had sent there before.
    fn is_programs(&self, map: &WriteMap) -> Result<bool, MissingContents> {
        let Some(bytes) = map.bytes.as_ref().filter(|_| map.withheld.is_empty()) else {
            return Ok(false);
        };
        let (root, contents) = (self.script[map.place.memory].root, self.script.tape.contents());
        let start = self.writes[&map.call].first().map_or(map.end, |&first| first);
        if self.sent.get(&(root, bytes.hashes(contents)?)).is_some_and(|&sent| sent < start) {
            return Ok(true);
        }
        let bytes = bytes.read(contents)?;
        Ok([0, 0xff].iter().any(|blank| bytes.iter().all(|byte| byte == blank)))
    }

    fn judge(&self, maps: &[&WriteMap], changes: &mut Changes) -> Result<(), MissingContents> {
        let (first, has_changes) = (maps[0], !maps.iter().all(|map| self.is_unchanged(map)));
        let root = self.script[first.place.memory].root;
        let matters = self.computed.contains(&root) && self.last_uses[&root] >= first.end;
        if first.is_lent && has_changes || first.is_read && !has_changes && !matters {
            return Ok(());
        }
        let is_alike = |map: &&WriteMap| map.bytes.is_some() && map.bytes == first.bytes;
        let is_constant = !first.is_read && maps.len() > 1 && maps.iter().all(is_alike);
        // Where the device's results lie untouched in one map, the program does not write all of any.
        let mut is_whole = maps.iter().all(|map| map.withheld.is_empty());
        for map in maps.iter().filter(|map| !is_constant && self.is_unchanged(map)) {
            is_whole = is_whole && self.is_programs(map)?;
        }
        let part = self.part_written(maps)?;
        // A program may map for both reading and writing only to read.
        if first.is_read && !is_whole && part.is_none() {
            return Ok(());
        }
        for map in maps {
            let (place, steps) = (map.place, &self.writes[&map.call][..]);
            let Some(bytes) = map.bytes.clone() else { continue };
            let is_write = is_whole && part.is_none() && (is_constant || self.is_programs(map)?);
            let action = match is_write {
                true => Action::Write(place, bytes),
                false => {
                    Action::Patch { place, before: bytes.clone(), after: bytes, contested: false }
                }
            };
            match (steps, self.actions(map).next()) {
                ([], _) => {
                    let step = Step { call: map.call, name: map.name, action, subject: None };
                    changes.added.push((map.end, step));
                }
                (&[only], Some(Action::Patch { .. })) => {
                    changes.replaced.extend(is_write.then_some((only, action)));
                }
                ([_], Some(Action::Write(written, _))) if *written == place => {}
                _ => continue,
            }
            changes.blind.extend(is_write.then_some(map.call));
            let rewrite = Rewrite { place: part.unwrap_or(place), is_added: steps.is_empty() };
            changes.rewrites.insert(map.call, rewrite);
        }
        Ok(())
    }

    /// The part of a place that the program writes, if the maps show it to leave each other word to the device.
    fn part_written(&self, maps: &[&WriteMap]) -> Result<Option<Place>, MissingContents> {
        let (place, contents) = (maps[0].place, self.script.tape.contents());
        let patches = maps.iter().flat_map(|map| self.actions(map)).filter_map(|it| match it {
            Action::Patch { before, after, .. } if before != after => Some((before, after)),
            _ => None,
        });
        let mut written = Ranges::default();
        for (before, after) in patches.filter(|_| matches!(place.shape, Shape::Linear { .. })) {
            add_unlike(&mut written, &before.read(contents)?, &after.read(contents)?);
        }
        let (Some(start), Some(end)) = (written.iter().next(), written.iter().last()) else {
            return Ok(None);
        };
        let (hull, mut varying, mut first) = (start.start..end.end, Ranges::default(), None);
        if hull == (0..place.size()) {
            return Ok(None);
        }
        for map in maps {
            let Some(bytes) = &map.bytes else { return Ok(None) };
            let bytes = bytes.read(contents)?;
            add_unlike(&mut varying, first.get_or_insert_with(|| bytes.clone()), &bytes);
            map.withheld.iter().for_each(|range| varying.add(range));
        }
        let is_clean = written.gaps(hull.clone()).iter().all(|gap| !varying.overlaps(gap));
        varying.add(hull.clone());
        let is_exact = is_clean && varying.gaps(0..place.size()).is_empty();
        Ok(is_exact.then(|| place.parts(hull)[0].0))
    }
}

/// Whether it is a patch that changes nothing.
fn is_idle(action: &Action) -> bool {
    matches!(action, Action::Patch { before, after, .. } if before == after)
}

/// Adds the words in which two snapshots differ.
fn add_unlike(ranges: &mut Ranges, one: &[u8], other: &[u8]) {
    let unlike = Vec::from_iter(one.chunks(WORD).zip(other.chunks(WORD)).map(|(a, b)| a != b));
    let mut start = 0;
    for run in unlike.chunk_by(|a, b| a == b) {
        let end = one.len().min(start + WORD * run.len());
        if run[0] {
            ranges.add(start as u64..end as u64);
        }
        start = end;
    }
}
