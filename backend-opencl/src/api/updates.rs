//! The changes that `clEnqueueRecordingQCOM` makes to the launches of a recording, as a tape has them.
//!
//! A program gives arrays of structs that point to values. The tape has, for each: the launch's
//! place in the recording and the argument's index as 32 bits each, the argument's size and the
//! value's length as 64 bits each, and then the value. A null value has a length of all ones.

use alloc::vec::Vec;

/// What one of the call's arrays changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changed {
    Arguments,
    SvmArguments,
    Offsets,
    GlobalSizes,
    LocalSizes,
    ExecInfo,
}

impl Changed {
    /// How many words one of the program's structs has. The first holds the place and the index.
    pub const fn words(self) -> usize {
        match self {
            Changed::GlobalSizes | Changed::LocalSizes => 2,
            Changed::Offsets => 4,
            _ => 3,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry<'a> {
    pub place: u32,
    /// An argument's index, or the name of a `clSetKernelExecInfo`.
    pub index: u32,
    pub size: u64,
    pub value: Option<&'a [u8]>,
}

impl<'a> Entry<'a> {
    pub fn write(&self, out: &mut Vec<u8>) {
        let len = self.value.map_or(u64::MAX, |value| value.len() as u64);
        for word in [u64::from(self.place) | u64::from(self.index) << 32, self.size, len] {
            out.extend_from_slice(&word.to_le_bytes());
        }
        out.extend_from_slice(self.value.unwrap_or_default());
    }

    /// Takes one off the front of `bytes`.
    pub fn read(bytes: &mut &'a [u8]) -> Option<Entry<'a>> {
        let mut word = || bytes.split_off(..8).map(super::ask::number);
        let (first, size, len) = (word()?, word()?, word()?);
        let value = if len == u64::MAX { None } else { Some(bytes.split_off(..len as usize)?) };
        Some(Entry { place: first as u32, index: (first >> 32) as u32, size, value })
    }
}

#[test]
fn entries_come_back_as_they_were_written() {
    let entries = [Some(&b"abc"[..]), None, Some(&[])].map(|value| Entry {
        place: 7,
        index: 2,
        size: 3,
        value,
    });
    let mut bytes = Vec::new();
    entries.iter().for_each(|entry| entry.write(&mut bytes));
    let mut rest = &bytes[..];
    assert!(core::iter::from_fn(|| Entry::read(&mut rest)).eq(entries));
    assert_eq!(Entry::read(&mut &bytes[..26]), None);
}
