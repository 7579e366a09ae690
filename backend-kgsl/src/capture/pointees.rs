//! Copies what an ioctl's pointers lead to, as the driver would read it.

use alloc::vec::Vec;

use gputape_core::record::{Data, Value};
use gputape_ioctl::capture::{Ioctl as Call, files};
use zerocopy::{FromBytes, IntoBytes};

use crate::uapi::{Fence, TimelineList, TimelineValue, Timestamp, Wait, sync_type};

/// The driver refuses a list long before this. One that is longer is a caller's mistake.
const LONGEST: u64 = 1 << 20;

#[derive(Default)]
pub enum List {
    #[default]
    Null,
    Bytes(Vec<u8>),
    Unreadable(u64),
}

impl List {
    pub fn bytes(call: &Call, address: u64, len: u64) -> List {
        List::copy(call, address, (len != 0).into(), len as usize, len, 0)
    }

    /// One record, of which the caller has `declared` bytes. 0 stands for all of it.
    pub fn one<T>(call: &Call, address: u64, declared: u64) -> List {
        List::copy(call, address, 1, size_of::<T>(), declared, 0)
    }

    /// Records that the driver steps through by its own size.
    pub fn packed<T>(call: &Call, address: u64, count: u32, declared: u32) -> List {
        let size = size_of::<T>();
        List::copy(call, address, count.into(), size, declared.into(), size as u64)
    }

    /// Records that it steps through by the caller's size.
    pub fn spaced<T>(call: &Call, address: u64, count: u64, declared: u64) -> List {
        List::copy(call, address, count, size_of::<T>(), declared, declared)
    }

    pub fn timelines(call: &Call, list: TimelineList) -> List {
        let (count, size) = (list.count.into(), list.timelines_size.into());
        List::spaced::<TimelineValue>(call, list.timelines, count, size)
    }

    fn copy(call: &Call, address: u64, count: u64, size: usize, declared: u64, step: u64) -> List {
        if address == 0 || count == 0 {
            return List::Null;
        }
        let unreadable = List::Unreadable(count.saturating_mul(size as u64));
        if count > LONGEST {
            return unreadable;
        }
        let len = if declared == 0 { size as u64 } else { declared.min(size as u64) };
        let mut bytes = Vec::new();
        for index in 0..count {
            let Some(record) = call.peek(address.wrapping_add(index.wrapping_mul(step)), len)
            else {
                return unreadable;
            };
            bytes.extend_from_slice(record);
            bytes.resize(bytes.len() + size - record.len(), 0);
        }
        List::Bytes(bytes)
    }

    pub fn items<T: FromBytes>(&self) -> impl Iterator<Item = T> {
        let bytes = if let List::Bytes(bytes) = self { &bytes[..] } else { &[] };
        bytes.chunks(size_of::<T>()).filter_map(|record| T::read_from_bytes(record).ok())
    }

    pub fn value(&self, call: &Call) -> Value<'_> {
        Value::Data(match self {
            List::Null => Data::Null,
            List::Bytes(bytes) => call.thread.store(bytes),
            List::Unreadable(len) => Data::Unreadable(*len),
        })
    }

    pub fn add(&mut self, wait: Wait) {
        match self {
            List::Bytes(bytes) => bytes.extend_from_slice(wait.as_bytes()),
            _ => *self = List::Bytes(wait.as_bytes().into()),
        }
    }

    /// Adds a [`Wait`] for each thing that one sync point names.
    pub fn add_waits(&mut self, call: &Call, kind: u32, address: u64, declared: u64) {
        let mut add = |id, value| self.add(Wait { r#type: kind, id, value });
        match kind {
            sync_type::TIMESTAMP => {
                for point in List::one::<Timestamp>(call, address, declared).items::<Timestamp>() {
                    add(point.context_id, point.timestamp.into());
                }
            }
            sync_type::FENCE => {
                for Fence { fd } in List::one::<Fence>(call, address, declared).items() {
                    add(fd as u32, files::confirm(call.thread, fd).map_or(0, |file| file.id.0));
                }
            }
            sync_type::TIMELINE => {
                for list in List::one::<TimelineList>(call, address, declared).items() {
                    for value in List::timelines(call, list).items::<TimelineValue>() {
                        add(value.timeline, value.seqno);
                    }
                }
            }
            _ => {}
        }
    }
}
