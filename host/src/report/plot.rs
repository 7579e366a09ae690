//! Figures by launch, gathered into no more points than a plot can show.

use serde::Serialize;

const MAX_BUCKETS: usize = 1000;

/// The extremes of some launches that follow each other.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Bucket {
    /// The first of them that has a NaN or an infinity, or else the first.
    pub launch: u64,
    pub range: Option<[f64; 2]>,
    pub nan: u64,
    pub inf: u64,
    pub error: f64,
}

pub fn buckets<T>(items: &[T], bucket: impl Fn(&T) -> Bucket) -> Vec<Bucket> {
    let join = |one: Bucket, next: Bucket| {
        let ranges = one.range.into_iter().chain(next.range);
        Bucket {
            launch: if one.nan + one.inf == 0 && next.nan + next.inf != 0 {
                next.launch
            } else {
                one.launch
            },
            range: ranges.reduce(|one, next| [one[0].min(next[0]), one[1].max(next[1])]),
            nan: one.nan.max(next.nan),
            inf: one.inf.max(next.inf),
            error: one.error.max(next.error),
        }
    };
    let chunks = items.chunks(items.len().div_ceil(MAX_BUCKETS).max(1));
    chunks.filter_map(|chunk| chunk.iter().map(&bucket).reduce(join)).collect()
}
