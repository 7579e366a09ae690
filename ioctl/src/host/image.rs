//! What an object holds according to the tape.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use gputape_tape::Ranges;

use crate::PAGE;

/// Changes are found in aligned words of this many bytes.
pub(super) const WORD: usize = 4;

static ZEROS: [u8; PAGE] = [0; PAGE];

/// Sparse bytes, which are zeros until they are written. A clone shares its pages.
#[derive(Clone, Default)]
pub struct Image(BTreeMap<u64, Rc<[u8; PAGE]>>);

impl Image {
    /// The offset and the bytes of each piece of `range`, none of which crosses a page.
    pub fn pieces(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &[u8])> {
        split(range).map(|(offset, within)| {
            (offset, &self.0.get(&(offset / PAGE as u64)).map_or(&ZEROS, |page| page)[within])
        })
    }

    pub fn read(&self, offset: u64, out: &mut [u8]) {
        for (at, bytes) in self.pieces(offset..offset.saturating_add(out.len() as u64)) {
            out[(at - offset) as usize..][..bytes.len()].copy_from_slice(bytes);
        }
    }

    /// The pages that hold something other than zeros, or once did.
    pub fn written(&self) -> Ranges {
        self.0
            .keys()
            .map(|page| page * PAGE as u64..(page + 1).saturating_mul(PAGE as u64))
            .collect()
    }

    /// Shares the page at `offset` with `other`.
    pub fn share_page(&mut self, other: &Image, offset: u64) {
        self.0.extend(
            other
                .0
                .get_key_value(&(offset / PAGE as u64))
                .map(|(index, page)| (*index, page.clone())),
        );
    }

    /// Whether none of those pages has a byte of `range`.
    pub fn is_blank(&self, range: Range<u64>) -> bool {
        self.0.range(range.start / PAGE as u64..range.end.div_ceil(PAGE as u64)).next().is_none()
    }

    /// Writes `bytes`. `changed` gets the offset, the old bytes and the new of each run that differs.
    pub fn write(&mut self, offset: u64, bytes: &[u8], mut changed: impl FnMut(u64, &[u8], &[u8])) {
        for (at, within) in split(offset..offset.saturating_add(bytes.len() as u64)) {
            let (new, index) = (&bytes[(at - offset) as usize..][..within.len()], at / PAGE as u64);
            let old = &self.0.get(&index).map_or(&ZEROS, |page| page)[within.clone()];
            if old != new {
                differences(at, old, new)
                    .for_each(|run| changed(at + run.start as u64, &old[run.clone()], &new[run]));
                Rc::make_mut(self.0.entry(index).or_insert_with(|| Rc::new(ZEROS)))[within]
                    .copy_from_slice(new);
            }
        }
    }
}

/// The offset of each piece of `range` that lies within one page, and its place in that page.
fn split(range: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut at = range.start;
    std::iter::from_fn(move || {
        let start = at as usize % PAGE;
        let len = range.end.checked_sub(at).filter(|&left| left != 0)?.min((PAGE - start) as u64);
        at += len;
        Some((at - len, start..start + len as usize))
    })
}

/// The runs of words in which two equally long slices differ. They start at `offset`.
pub(super) fn differences<'a>(
    offset: u64,
    one: &'a [u8],
    other: &'a [u8],
) -> impl Iterator<Item = Range<usize>> + 'a {
    let word_end = move |at: usize| (at + WORD - (offset as usize + at) % WORD).min(one.len());
    let differs = move |at: usize| one[at..word_end(at)] != other[at..word_end(at)];
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < one.len() && !differs(at) {
            at = word_end(at);
        }
        let start = at;
        while at < one.len() && differs(at) {
            at = word_end(at);
        }
        (start < at).then_some(start..at)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_reports_only_the_words_that_change() {
        let (mut image, mut runs) = (Image::default(), Vec::new());
        let mut bytes = [0; 22];
        (bytes[1], bytes[7], bytes[11], bytes[21]) = (1, 2, 3, 4);
        image.write(4086, &bytes, |at, old, new| runs.push((at, old.to_vec(), new.len())));
        assert_eq!(
            runs,
            [
                (4086, vec![0; 2], 2),
                (4092, vec![0; 4], 4),
                (4096, vec![0; 4], 4),
                (4104, vec![0; 4], 4)
            ]
        );
        let mut read = [9; 22];
        image.read(4086, &mut read);
        assert_eq!(read, bytes);
        image.write(4086, &bytes, |at, _, _| panic!("nothing changed at {at}"));
    }
}
