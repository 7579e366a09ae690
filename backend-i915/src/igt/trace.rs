//! Version 1 of the format: packed, little-endian records that each start with one byte.

use std::io::{self, BufRead, Read, Write};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::host::submission::spans;
use crate::uapi::{ExecObject, Relocation};

pub const MAGIC: u32 = 0xdead_beef;
pub const VERSION: u32 = 1;

/// What one descriptor asked of the driver.
#[derive(Debug, Default, PartialEq)]
pub struct Trace {
    pub(super) steps: Vec<Step>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    AddObject(u32, u64),
    DeleteObject(u32),
    AddContext(u32),
    DeleteContext(u32),
    Submit(Submit),
    Wait(u32),
}

#[derive(Debug, PartialEq)]
pub struct Submit {
    pub flags: u64,
    pub context: u32,
    pub objects: Vec<ExecObject>,
    /// Those of all objects, in order.
    pub relocations: Vec<Relocation>,
}

/// An [`ExecObject`] without its pointer.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Listed {
    handle: u32,
    relocation_count: u32,
    words: [u64; 5],
}

pub fn value<T: FromBytes + IntoBytes>(input: &mut (impl Read + ?Sized)) -> io::Result<T> {
    let mut value = T::new_zeroed();
    input.read_exact(value.as_mut_bytes()).map(|()| value)
}

impl Step {
    /// Returns `None` at the end. No count is trusted further than the bytes that follow it.
    pub fn read(input: &mut dyn BufRead) -> io::Result<Option<Step>> {
        if input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        Ok(Some(match value::<u8>(input)? {
            0 => Step::AddObject(value(input)?, value(input)?),
            1 => Step::DeleteObject(value(input)?),
            2 => Step::AddContext(value(input)?),
            3 => Step::DeleteContext(value(input)?),
            4 => {
                let (count, flags, context) = (value::<u32>(input)?, value(input)?, value(input)?);
                let mut submit =
                    Submit { flags, context, objects: Vec::new(), relocations: Vec::new() };
                for _ in 0..count {
                    let Listed {
                        handle,
                        relocation_count,
                        words: [alignment, offset, flags, rsvd1, rsvd2],
                    } = value(input)?;
                    submit.objects.push(ExecObject {
                        handle,
                        relocation_count,
                        relocs_ptr: 0,
                        alignment,
                        offset,
                        flags,
                        rsvd1,
                        rsvd2,
                    });
                    for _ in 0..relocation_count {
                        submit.relocations.push(value(input)?);
                    }
                }
                Step::Submit(submit)
            }
            5 => Step::Wait(value(input)?),
            other => return Err(io::Error::other(format!("it has the unknown type {other}"))),
        }))
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut put = |parts: &[&[u8]]| parts.iter().try_for_each(|part| out.write_all(part));
        match self {
            Step::AddObject(handle, size) => put(&[&[0], handle.as_bytes(), size.as_bytes()]),
            Step::DeleteObject(handle) => put(&[&[1], handle.as_bytes()]),
            Step::AddContext(id) => put(&[&[2], id.as_bytes()]),
            Step::DeleteContext(id) => put(&[&[3], id.as_bytes()]),
            Step::Submit(Submit { flags, context, objects, relocations }) => {
                put(&[
                    &[4],
                    (objects.len() as u32).as_bytes(),
                    flags.as_bytes(),
                    context.as_bytes(),
                ])?;
                objects.iter().zip(spans(objects)).try_for_each(|(it, span)| {
                    let words = [it.alignment, it.offset, it.flags, it.rsvd1, it.rsvd2];
                    let listed =
                        Listed { handle: it.handle, relocation_count: it.relocation_count, words };
                    put(&[listed.as_bytes(), relocations[span].as_bytes()])
                })
            }
            Step::Wait(handle) => put(&[&[5], handle.as_bytes()]),
        }
    }
}

impl Trace {
    pub fn submissions(&self) -> u64 {
        self.steps.iter().filter(|step| matches!(step, Step::Submit(_))).count() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all([MAGIC, VERSION].as_bytes())?;
        self.steps.iter().try_for_each(|step| step.write(out))
    }
}
