//! The memory that a submission touches, as far as its commands say.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use gputape_engine::Element;
use gputape_tape::Ranges;

use super::image::WORD;
use crate::ObjectId;

#[derive(Default)]
pub struct Footprint {
    pub launches: Vec<Launch>,
    /// What the commands write themselves.
    pub stores: Vec<(ObjectId, Range<u64>)>,
    /// Those of them that are times.
    pub times: Vec<(ObjectId, Range<u64>)>,
    /// Whether it can write nothing but those, and the buffers that its launches write.
    pub is_whole: bool,
}

pub struct Launch {
    pub groups: [u64; 3],
    pub local: [u64; 3],
    /// Its shader, for [`Reader::listing`](super::Reader::listing).
    pub code: Rc<[u8]>,
    pub buffers: Vec<Buffer>,
}

/// Memory that a shader is given. Where it ends is not known, unless it is an image.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub object: ObjectId,
    pub start: u64,
    pub is_read: bool,
    pub is_written: bool,
    pub element: Option<Element>,
    /// An image's width and height, if each pixel is four elements and its rows have no gaps.
    pub pixels: Option<[u64; 2]>,
}

/// What a shader is called, since it has no name of its own.
pub fn name(code: &[u8]) -> String {
    format!("shader_{:08x}", gputape_core::content::Hash::of(code).0[0] as u32)
}

/// Tells who wrote memory that changed while the program and the GPU both ran: it was the program,
/// wherever no submission since the last scan can write.
#[derive(Default)]
pub struct Authors {
    /// By their tickets.
    submissions: BTreeMap<u64, Reach>,
}

struct Reach {
    /// `None` stands for everything.
    writes: Option<BTreeMap<ObjectId, Ranges>>,
    is_done: bool,
}

impl Authors {
    pub fn submitted(&mut self, ticket: u64, footprint: Option<&Footprint>) {
        let writes = footprint.filter(|it| it.is_whole).map(|it| {
            let buffers = it.launches.iter().flat_map(|launch| &launch.buffers);
            let written = buffers.filter(|it| it.is_written).map(|it| (it.object, 0..u64::MAX));
            let mut writes = BTreeMap::<_, Ranges>::new();
            for (object, range) in written.chain(it.stores.iter().cloned()) {
                writes.entry(object).or_default().add(range);
            }
            writes
        });
        self.submissions.insert(ticket, Reach { writes, is_done: false });
    }

    pub fn done(&mut self, ticket: u64) {
        self.submissions.entry(ticket).and_modify(|it| it.is_done = true);
    }

    /// All that the finished submissions wrote has been seen, as it has when the next call starts.
    pub fn scanned(&mut self) {
        self.submissions.retain(|_, it| !it.is_done);
    }

    fn may_write(&self, object: ObjectId, range: &Range<u64>) -> bool {
        let reaches =
            |writes: &BTreeMap<_, Ranges>| writes.get(&object).is_some_and(|it| it.overlaps(range));
        self.submissions.is_empty()
            || self.submissions.values().any(|it| it.writes.as_ref().is_none_or(reaches))
    }

    /// Cuts `len` bytes from `offset` on into runs of words, counted from that offset, and says of
    /// each whether the GPU can have written it.
    pub fn split(&self, object: ObjectId, offset: u64, len: usize) -> Vec<(Range<usize>, bool)> {
        let mut runs: Vec<(Range<usize>, bool)> = Vec::new();
        for start in (0..len).step_by(WORD) {
            let end = len.min(start + WORD);
            let may_be_gpu = self.may_write(object, &(offset + start as u64..offset + end as u64));
            match runs.last_mut().filter(|run| run.1 == may_be_gpu) {
                Some((run, _)) => run.end = end,
                None => runs.push((start..end, may_be_gpu)),
            }
        }
        runs
    }
}
