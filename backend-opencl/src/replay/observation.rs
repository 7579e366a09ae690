//! What a later pass sees of the suspect results, in a form that can cross to another process.

use std::collections::BTreeMap;

use gputape_core::content::Hash;
use zerocopy::IntoBytes;

use crate::api::ask::{Answers, words};

/// For each suspect, by the ticket of its note: the blocks whose bytes are wanted.
pub(super) type Wanted = BTreeMap<u64, Vec<u64>>;

pub(super) struct Observation {
    pub key: u64,
    /// The hash of every block.
    pub hashes: Vec<Hash>,
    /// The bytes of the blocks that were wanted, by index.
    pub blocks: BTreeMap<u64, Vec<u8>>,
}

/// Both messages are lists of items. An item with this name starts a suspect, with its key first.
const SUSPECT: u32 = u32::MAX;

pub(super) fn encode_request(fill: u8, wanted: &Wanted) -> Vec<u8> {
    let mut items = Answers::default();
    items.push(fill.into(), &[]);
    wanted.iter().for_each(|(key, blocks)| {
        items.push(SUSPECT, &[key.as_bytes(), blocks.as_bytes()].concat())
    });
    items.0
}

pub(super) fn decode_request(bytes: Vec<u8>) -> Option<(u8, Wanted)> {
    let items = Answers(bytes);
    let mut items = items.iter();
    let fill = items.next()?.0 as u8;
    Some((
        fill,
        items
            .map(|(_, item)| Some((words(item).next()?, words(item).skip(1).collect())))
            .collect::<Option<_>>()?,
    ))
}

pub(super) fn encode(observations: &[Observation]) -> Vec<u8> {
    let mut items = Answers::default();
    for seen in observations {
        items.push(SUSPECT, &[seen.key.as_bytes(), seen.hashes.as_bytes()].concat());
        seen.blocks.iter().for_each(|(&index, bytes)| items.push(index as u32, bytes));
    }
    items.0
}

pub(super) fn decode(bytes: Vec<u8>) -> Option<Vec<Observation>> {
    let mut observations = Vec::new();
    for (name, item) in Answers(bytes).iter() {
        if name == SUSPECT {
            let all: Vec<_> = words(item).collect();
            let (&key, hashes) = all.split_first()?;
            observations.push(Observation {
                key,
                hashes: hashes.as_chunks().0.iter().copied().map(Hash).collect(),
                blocks: BTreeMap::new(),
            });
        } else {
            observations.last_mut()?.blocks.insert(name.into(), item.into());
        }
    }
    Some(observations)
}
