//! Finds the uploads that are results which the host has passed on unchanged.
//!
//! Equal bytes can be chance, as with the still background of a video. So a copy must hold in every frame, and
//! its bytes must change from frame to frame.

use std::fs::File;
use std::io;
use std::ops::Range;

use gputape_engine::model::Kind;
use memchr::memmem;

use super::frames::Frames;
use super::spool::{Saved, varies};
use super::step::is_download;

/// Fewer bytes than this must be seen to be copied twice.
const FEW_BYTES: u64 = 16;
/// Bytes that stand in more places than this say nothing of where a copy came from.
const MAX_PLACES: usize = 16;

/// Part of an upload that is part of a download.
#[derive(Clone)]
pub struct Copy {
    pub range: Range<u64>,
    /// The download's place, and where the bytes start in it.
    pub download: usize,
    pub offset: u64,
    /// The download is that of the frame before.
    pub is_state: bool,
    /// The frames in which the program uploaded the first frame's bytes again, in place of the copy.
    pub resets: Vec<usize>,
    /// The place of a download from other memory that had the same bytes in every frame.
    pub twin: Option<usize>,
}

pub struct Transfers<'a> {
    pub frames: &'a Frames<'a>,
    /// By place and frame.
    pub bytes: &'a [Vec<Option<Saved>>],
    pub spool: &'a File,
}

impl Transfers<'_> {
    /// The copies in the upload at a place, in order. Each is all of the upload, or all of a download.
    ///
    /// Of downloads that were always equal, it takes one that the user has not called independent, and then
    /// one of the upload's own memory.
    pub fn copies(
        &self,
        upload: usize,
        is_independent: impl Fn(usize) -> bool,
    ) -> io::Result<Vec<Copy>> {
        let step = self.frames.template();
        let memory = |place: usize| step[place].operands[0].memory;
        let rank = |place: usize| (is_independent(place), memory(place) != memory(upload));
        let mut downloads =
            Vec::from_iter((0..step.len()).rev().filter(|&it| is_download(&step[it])));
        downloads.sort_by_cached_key(|&place| rank(place));
        let downloads = || downloads.iter().copied();
        let earlier = downloads().filter(|&place| place < upload).map(|place| (place, false));
        let mut copies = Vec::<Copy>::new();
        for (download, is_state) in earlier.chain(downloads().map(|place| (place, true))) {
            let mut found = Vec::new();
            for candidate in self.candidates(upload, download, is_state)? {
                let is_free = |other: &Copy| {
                    other.range.end <= candidate.range.start
                        || candidate.range.end <= other.range.start
                };
                if copies.iter().all(is_free) {
                    found.extend(self.confirm(upload, candidate)?);
                } else if let Some(copy) = copies.iter_mut().find(|it| it.range == candidate.range)
                    && memory(copy.download) != memory(download)
                    && rank(copy.download) == rank(download)
                    && self.confirm(upload, candidate)?.is_some()
                {
                    copy.twin = Some(download);
                }
            }
            // Of several slices that were always equal, nobody knows which was copied.
            if found.windows(2).all(|pair| pair[0].range.end <= pair[1].range.start) {
                copies.extend(found);
            }
        }
        copies.sort_by_key(|copy| copy.range.start);
        Ok(copies)
    }

    /// The copies that the last frame has.
    fn candidates(&self, upload: usize, download: usize, is_state: bool) -> io::Result<Vec<Copy>> {
        let last = self.frames.all.len() - 1;
        let source = last.checked_sub(is_state.into()).and_then(|it| self.bytes[download][it]);
        let Some((sent, got)) = self.bytes[upload][last].zip(source) else { return Ok(Vec::new()) };
        let is_linear = self.frames.template()[upload].kind == Kind::Upload { is_linear: true };
        let copy = |range, offset| Copy {
            range,
            download,
            offset,
            is_state,
            resets: Vec::new(),
            twin: None,
        };
        let (sent_bytes, got_bytes) = (sent.read(self.spool)?, got.read(self.spool)?);
        let find = |part: &[u8], whole: &[u8]| {
            let places = Vec::from_iter(memmem::find_iter(whole, part).take(MAX_PLACES + 1));
            let count = if places.len() > MAX_PLACES { 0 } else { places.len() };
            places.into_iter().take(count).map(|at| at as u64)
        };
        Ok(match sent.len <= got.len {
            true => find(&sent_bytes, &got_bytes).map(|at| copy(0..sent.len, at)).collect(),
            false if is_linear => {
                find(&got_bytes, &sent_bytes).map(|at| copy(at..at + got.len, 0)).collect()
            }
            false => Vec::new(),
        })
    }

    /// The same copy with its resets, if all the frames have it.
    fn confirm(&self, upload: usize, mut copy: Copy) -> io::Result<Option<Copy>> {
        let (len, lag) = (copy.range.end - copy.range.start, usize::from(copy.is_state));
        let sent =
            Vec::from_iter(self.bytes[upload].iter().flatten().map(|it| it.part(&copy.range)));
        let is_same =
            |one: Saved, other: Saved| varies(self.spool, [one, other].into_iter()).map(|it| !it);
        for frame in lag..sent.len() {
            let got = self.bytes[copy.download][frame - lag];
            match got.map(|got| got.part(&(copy.offset..copy.offset + len))) {
                Some(got) if is_same(got, sent[frame])? => {}
                _ if copy.is_state && is_same(sent[0], sent[frame])? => copy.resets.push(frame),
                _ => return Ok(None),
            }
        }
        let times = sent.len() - lag - copy.resets.len();
        let is_sure = times > usize::from(len < FEW_BYTES) && times > copy.resets.len();
        // Within a step, many bytes that are not all alike tell of a copy even if they never change.
        let bytes = sent[0].read(self.spool)?;
        let is_telling =
            !copy.is_state && len >= FEW_BYTES && bytes[4..] != bytes[..bytes.len() - 4]
                || varies(self.spool, sent.iter().copied())?;
        Ok((is_sure && is_telling).then_some(copy))
    }
}
