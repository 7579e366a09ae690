//! Infers which arrays are for the program. It reads them through its mappings, with no call.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::read::Submission;
use crate::ObjectId;
use crate::host::footprint::Buffer;

/// An object, and an offset in it.
pub(super) type Spot = (ObjectId, u64);

/// The submission and the start of each array that no launch reads before it is written again.
pub(super) fn unread(submissions: &[Submission]) -> HashSet<(usize, Spot)> {
    let all = submissions.iter().flat_map(Submission::buffers);
    let starts = BTreeSet::from_iter(all.map(|it| (it.object, it.start)));
    let (mut results, mut fresh) =
        (HashSet::new(), HashMap::<ObjectId, HashMap<u64, usize>>::new());
    for (index, submission) in submissions.iter().enumerate() {
        // An allocator may give a result's memory to the next input, which a launch then reads in its place.
        for &(object, at) in &submission.sent {
            if let Some(&(_, start)) = starts.range((object, 0)..=(object, at)).next_back()
                && let Some(earlier) = fresh.get_mut(&object).and_then(|it| it.remove(&start))
            {
                results.insert((earlier, (object, start)));
            }
        }
        let (launches, all) = (&submission.footprint.launches, submission.buffers());
        let is_told = submission.footprint.is_whole && !launches.is_empty();
        let each = if is_told {
            Vec::from_iter(launches.iter().map(|it| &it.buffers))
        } else {
            vec![&all]
        };
        for buffers in each {
            buffers.iter().filter(|it| it.is_read).for_each(|it| drop(fresh.remove(&it.object)));
            for it in buffers.iter().filter(|it| it.is_written) {
                let unread = fresh.entry(it.object).or_default().insert(it.start, index);
                results.extend(unread.map(|earlier| (earlier, (it.object, it.start))));
            }
        }
    }
    let left = fresh
        .into_iter()
        .flat_map(|(id, all)| all.into_iter().map(move |(start, index)| (index, (id, start))));
    results.into_iter().chain(left).collect()
}

/// The objects in which one submission writes arrays of several types. They are its working memory, where
/// what is left of some integers can look like a NaN of the floats that came after them.
pub(super) fn mixed(buffers: &[Buffer]) -> HashSet<ObjectId> {
    let mut types = HashMap::new();
    let written = buffers.iter().filter(|it| it.is_written);
    let unlike = written.filter(|it| *types.entry(it.object).or_insert(it.element) != it.element);
    unlike.map(|it| it.object).collect()
}
