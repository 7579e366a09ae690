//! Finds the uploads that repeat an earlier upload, or are made of earlier results.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use gputape_core::content::{BLOCK_LEN, Hash};

use super::{Needs, What};
use crate::script::runner::Staged;
use crate::script::{Action, Error, Script};

/// Fewer equal bytes than this can be chance, unless they are all of a result and all of an upload.
const WINDOW: usize = 16;
/// Bytes that stand in more places than this say nothing of where a copy came from.
const MAX_SOURCES: usize = 16;
/// The index has about this many windows, however large the results are.
const MAX_WINDOWS: usize = 1 << 18;

/// Part of an upload, and each step and offset at which the same bytes were, latest first.
pub struct Piece {
    pub range: Range<usize>,
    pub sources: Vec<(usize, usize)>,
}

impl Piece {
    /// What one of its sources holds now.
    pub fn bytes<'a>(&self, source: usize, staged: &'a [Staged]) -> &'a [u8] {
        let (step, offset) = self.sources[source];
        &staged[step].bytes[offset..][..self.range.len()]
    }
}

pub(super) fn find(
    script: &Script,
    usual: &[Option<Vec<u8>>],
    needs: &mut [Needs],
) -> Result<(), Error> {
    let contents = script.tape.contents();
    let total: usize = usual.iter().flatten().map(Vec::len).sum();
    let stride = total.div_ceil(MAX_WINDOWS).max(1);
    let mut index = Index { usual, stride, windows: HashMap::new(), indexed: 0 };
    // By the hashes of their blocks: the reads, and the first upload.
    let (mut reads, mut uploads) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
    // The last upload of new data, and the last read of each place that may be a loop's flag.
    let (mut last_fresh, mut flags) = (0, HashMap::new());
    for (at, step) in script.steps.iter().enumerate() {
        let (before, after) = match (&step.action, &usual[at]) {
            (Action::Write(_, bytes), _) => (None, bytes),
            (Action::Patch { before, after, .. }, _) => (Some(before), after),
            (Action::Read(read), Some(bytes)) => {
                // This device may round otherwise than the recorded one did.
                let recorded = read.expected.as_ref().and_then(|it| it.hashes(contents).ok());
                let ours: Vec<_> = bytes.chunks(BLOCK_LEN).map(Hash::of).collect();
                for hashes in recorded.filter(|it| *it != ours).into_iter().chain([ours]) {
                    reads.entry(hashes).or_default().push((at, 0));
                }
                let flag = (read.place.memory, read.place.span(&script[read.place.memory]).0);
                if bytes.len() <= WINDOW
                    && let Some(last) = flags.insert(flag, at).filter(|&last| last > last_fresh)
                {
                    needs[at].round = last..at;
                }
                continue;
            }
            _ => continue,
        };
        let hashes = after.hashes(contents).unwrap_or_default();
        let first = *uploads.entry(hashes.clone()).or_insert(at);
        if first == at && after.size() > WINDOW as u64 {
            last_fresh = at;
        }
        if reads.is_empty() || is_overwritten(script, at) {
            continue;
        }
        let bytes = after.read(contents)?;
        let changed = match before {
            Some(before) => changed_words(&before.read(contents)?, &bytes),
            None => 0..bytes.len(),
        };
        let mut sources = reads.get(&hashes).cloned().unwrap_or_default();
        let is_older = sources.first().is_some_and(|read| first < read.0)
            && matches!(script.steps[first].action, Action::Write(..));
        sources.reverse();
        sources.extend(is_older.then_some((first, 0)));
        needs[at].pieces = if changed.is_empty() {
            if !script.rewrites.contains_key(&step.call) {
                continue;
            }
            Vec::new()
        } else if (1..=MAX_SOURCES).contains(&sources.len()) && (is_older || !is_blank(&bytes)) {
            vec![Piece { range: 0..bytes.len(), sources }]
        } else if sources.is_empty() {
            let pieces = index.cover(at, &bytes, changed).unwrap_or_default();
            let is_later = |piece: &Piece| piece.sources.iter().all(|source| source.0 < first);
            if pieces.iter().all(is_later) { pieces } else { Vec::new() }
        } else {
            needs[at].echoes.push((sources[0].0, What::Bytes));
            Vec::new()
        };
        if needs[at].pieces.is_empty() {
            // A patch leaves out the words that happened to hold what the program wrote.
            needs[at].shown = Some((if before.is_some() { at } else { first }, What::Bytes));
        }
    }
    Ok(())
}

/// Whether the steps after an upload replace all of it with an unfinished read's bytes.
fn is_overwritten(script: &Script, at: usize) -> bool {
    let step = &script.steps[at];
    let forwarded = script.steps[at + 1..].iter().map_while(|next| match next.action {
        Action::Forward { place, .. } if next.call == step.call => Some(place.size()),
        _ => None,
    });
    matches!(step.action, Action::Write(place, _) if forwarded.sum::<u64>() >= place.size())
}

/// Whether a program would be likely to have these bytes without copying them from anywhere.
fn is_blank(bytes: &[u8]) -> bool {
    let is_one = bytes.len() <= 8 && crate::api::ask::number(bytes) == 1;
    is_one || [0, 0xff].iter().any(|blank| bytes.iter().all(|byte| byte == blank))
}

/// From the first word in which two snapshots differ to the last.
fn changed_words(before: &[u8], after: &[u8]) -> Range<usize> {
    let words = || before.chunks(4).zip(after.chunks(4));
    let (first, last) = (words().position(|(a, b)| a != b), words().rposition(|(a, b)| a != b));
    first.zip(last).map_or(0..0, |(first, last)| 4 * first..after.len().min(4 * last + 4))
}

/// Where in the results each run of [`WINDOW`] bytes stands, at every `stride` bytes.
struct Index<'a> {
    usual: &'a [Option<Vec<u8>>],
    stride: usize,
    windows: HashMap<&'a [u8], Vec<(usize, usize)>>,
    /// The number of steps whose results are in it.
    indexed: usize,
}

impl<'a> Index<'a> {
    fn result(&self, step: usize) -> &'a [u8] {
        self.usual[step].as_deref().unwrap_or_default()
    }

    /// Cuts `part` of the upload of step `at` into copies of earlier results, if all of it is such.
    fn cover(&mut self, at: usize, bytes: &[u8], part: Range<usize>) -> Option<Vec<Piece>> {
        for step in std::mem::replace(&mut self.indexed, at)..at {
            for (offset, window) in
                self.result(step).windows(WINDOW).enumerate().step_by(self.stride)
            {
                let places = self.windows.entry(window).or_default();
                places.extend((places.len() <= MAX_SOURCES).then_some((step, offset)));
            }
        }
        let (mut pieces, mut start) = (Vec::<Piece>::new(), part.start);
        while start < part.end {
            let mut piece = self.longest(bytes, start)?;
            let (step, offset) = piece.sources[0];
            let earlier = bytes[..start].iter().rev().zip(self.result(step)[..offset].iter().rev());
            let earlier = earlier.take_while(|(ours, theirs)| ours == theirs).count() / 4 * 4;
            // Either of two neighbours could own those bytes, or a patch may have written them too.
            if earlier > 0 && (!pieces.is_empty() || piece.sources.len() > 1) {
                return None;
            }
            (piece.range.start, piece.sources[0].1) = (start - earlier, offset - earlier);
            start = piece.range.end;
            pieces.push(piece);
        }
        // Any other order, as of sorted rows, may itself have been computed from the results.
        let steps: BTreeSet<_> = pieces.iter().map(|piece| piece.sources[0].0).collect();
        let gap = |pair: &[Piece]| pair[1].sources[0].1.wrapping_sub(pair[0].sources[0].1);
        let is_crop = steps.len() == 1
            && pieces.len() > 2
            && pieces.windows(2).all(|pair| {
                pair[0].range.len() == pair[1].range.len() && gap(pair) == gap(&pieces)
            });
        (steps.len() == pieces.len() || is_crop).then_some(pieces)
    }

    /// The longest copy that starts at `start`.
    fn longest(&self, bytes: &[u8], start: usize) -> Option<Piece> {
        let windows = bytes[start..].windows(WINDOW).enumerate();
        let places = windows.map(|(skipped, window)| {
            (skipped, self.windows.get(window).map_or(&[][..], Vec::as_slice))
        });
        let telling = places.filter(|(_, places)| places.len() <= MAX_SOURCES).take(self.stride);
        let candidates: BTreeSet<_> = telling
            .flat_map(|(skipped, places)| {
                places.iter().filter_map(move |&(step, at)| Some((step, at.checked_sub(skipped)?)))
            })
            .collect();
        let length = |(step, offset): (usize, usize)| {
            let (ours, theirs) = (&bytes[start..], &self.result(step)[offset..]);
            // The first bytes of the next number are often the same by chance.
            ours.iter()
                .zip(theirs)
                .position(|(a, b)| a != b)
                .map_or(ours.len().min(theirs.len()), |it| it / 4 * 4)
        };
        let lengths: Vec<_> = candidates.into_iter().rev().map(|it| (length(it), it)).collect();
        let most = lengths.iter().map(|it| it.0).max().filter(|&most| most >= WINDOW)?;
        let sources = lengths.iter().filter(|it| it.0 == most).map(|it| it.1).collect();
        Some(Piece { range: start..start + most, sources })
            .filter(|it| !is_blank(&bytes[it.range.clone()]))
    }
}
