//! Turns an `.rd` file into a tape.
//!
//! Its buffers can overlap and need not be aligned, so those that share a page become one object.
//! The parts that have contents are the object's watched ranges.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use gputape_core::builtin;
use gputape_core::record::Value;
use gputape_ioctl::host::FormatError;
use gputape_ioctl::{By, PAGE, kinds as shared};
use gputape_tape::{Builder, Ranges};
use zerocopy::IntoBytes;

use super::*;
use crate::model::Gpu;
use crate::{NAME, kinds};

/// The format has no magic number, so the first sections must look right, and one must be telling.
pub fn recognise(mut head: &[u8]) -> bool {
    let mut has_text = false;
    while let Some((header, rest)) = head.split_first_chunk::<8>() {
        head = rest;
        let [id, len]: [u32; 2] = zerocopy::transmute!(*header);
        match (id, len) {
            (MARKER, MARKER) => continue,
            (GPU_ID, 4) | (CHIP_ID, 8) | (GPUADDR | CMDSTREAM_ADDR, 8 | 12) => return true,
            (_, TOO_LONG..) | (0, 0) => return false,
            (TEST | CMD, 1..) => has_text |= rest.first().is_some_and(u8::is_ascii_graphic),
            (..=LAST, _) => {}
            _ if len as usize > rest.len() => return false,
            _ => {}
        }
        head = rest.get(len as usize..).unwrap_or_default();
    }
    has_text
}

/// What is wrong with a section.
#[derive(Debug, thiserror::Error)]
enum Damage {
    #[error("the file ends there")]
    Cut,
    #[error("it is too short")]
    TooShort,
    #[error("it claims 2 GiB or more")]
    TooLong,
    #[error("its buffer lies beyond all addresses")]
    BeyondAddresses,
    #[error("{0}")]
    Io(io::Error),
}

impl From<io::Error> for Damage {
    fn from(error: io::Error) -> Damage {
        if error.kind() == io::ErrorKind::UnexpectedEof { Damage::Cut } else { Damage::Io(error) }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("its first section is damaged: {0}")]
struct FirstSection(Damage);

struct Buffer {
    addresses: Range<u64>,
    contents: Vec<u8>,
}

struct Importer<'a> {
    builder: &'a mut Builder,
    file: u64,
    gpu: Gpu,
    /// The buffers since the last command buffer.
    pending: Vec<Buffer>,
    objects: Vec<u64>,
    sections: u64,
}

pub fn import(input: &mut dyn BufRead, builder: &mut Builder) -> Result<Vec<String>, FormatError> {
    let values = [0.into(), u64::MAX.into(), NAME.as_bytes().into(), b""[..].into()];
    let file = builder.note(shared::FILE.id, &values);
    let (gpu, pending, objects, sections) = Default::default();
    let mut importer = Importer { builder, file, gpu, pending, objects, sections };
    let Err(problem) = importer.all(input) else { return Ok(Vec::new()) };
    let what = format!("all from section {} of the .rd file on: {problem}", importer.sections);
    if importer.sections == 0 {
        return Err(FirstSection(problem).into());
    }
    importer.builder.note(builtin::UNRECORDED.id, &[what.as_bytes().into()]);
    Ok(vec![format!("the file is damaged, and lacks {what}")])
}

/// An address and a size, as GPUADDR and CMDSTREAM_ADDR have them.
fn span(payload: &[u8]) -> Result<(u64, u64), Damage> {
    let mut words = payload.as_chunks().0.iter().map(|word| u64::from(u32::from_le_bytes(*word)));
    let (low, size) = words.next().zip(words.next()).ok_or(Damage::TooShort)?;
    Ok((words.next().unwrap_or(0) << 32 | low, size))
}

impl Importer<'_> {
    fn all(&mut self, input: &mut dyn BufRead) -> Result<(), Damage> {
        while !input.fill_buf()?.is_empty() {
            let mut header = [0u32; 2];
            input.read_exact(header.as_mut_bytes())?;
            let [id, len] = header;
            if header == [MARKER; 2] {
                continue;
            } else if len >= TOO_LONG {
                return Err(Damage::TooLong);
            }
            // Memory grows with the bytes that come, and not with the length that is claimed.
            let mut payload = Vec::new();
            if input.take(len.into()).read_to_end(&mut payload)? != len as usize {
                return Err(Damage::Cut);
            }
            self.section(id, payload)?;
            self.sections += 1;
        }
        Ok(())
    }

    fn section(&mut self, id: u32, mut payload: Vec<u8>) -> Result<(), Damage> {
        match id {
            TEST | CMD | VERT_SHADER | FRAG_SHADER => {
                let text = payload.split(|&byte| byte == 0).next().unwrap_or_default();
                let values =
                    [self.file.into(), u64::from(id).into(), self.builder.store(text).into()];
                self.builder.note(kinds::RD_TEXT.id, &values);
            }
            GPU_ID | CHIP_ID => {
                let known = if id == GPU_ID { &mut self.gpu.gpu_id } else { &mut self.gpu.chip_id };
                if let (0, Some(word)) = (*known, payload.first_chunk()) {
                    *known = u32::from_le_bytes(*word);
                    self.note(kinds::GPU.id, [self.gpu.chip_id.into(), self.gpu.gpu_id.into()]);
                }
            }
            GPUADDR => {
                let (address, size) = span(&payload)?;
                let end = address.checked_add(size).filter(|end| *end < 1 << 63);
                let end = end.ok_or(Damage::BeyondAddresses)?;
                self.pending.push(Buffer { addresses: address..end, contents: Vec::new() });
            }
            BUFFER_CONTENTS => {
                if let Some(Buffer { addresses, contents }) = self.pending.last_mut() {
                    payload.truncate((addresses.end - addresses.start) as usize);
                    *contents = payload;
                }
            }
            CMDSTREAM_ADDR => {
                let (address, dwords) = span(&payload)?;
                if !self.pending.is_empty() {
                    self.replace_objects();
                }
                let values = [self.file, address, dwords].map(Value::Word);
                let call = self.builder.entry(kinds::RD_COMMANDS.id, &values);
                self.builder.exit(kinds::RD_COMMANDS.id, &[0.into()]);
                self.note(shared::SUBMITTED.id, [call]);
                self.note(shared::DONE.id, [call]);
            }
            _ => {}
        }
        Ok(())
    }

    fn note<const N: usize>(&mut self, kind: u16, words: [u64; N]) -> u64 {
        let values: Vec<_> = [self.file].into_iter().chain(words).map(Value::Word).collect();
        self.builder.note(kind, &values)
    }

    fn replace_objects(&mut self) {
        for object in std::mem::take(&mut self.objects) {
            self.note(shared::FREED.id, [object]);
        }
        let page = PAGE as u64;
        let mut buffers: Vec<_> =
            std::mem::take(&mut self.pending).into_iter().enumerate().collect();
        buffers.retain(|(_, buffer)| !buffer.addresses.is_empty());
        buffers.sort_by_key(|(_, buffer)| buffer.addresses.start);
        let mut rest = &mut buffers[..];
        while let Some((_, first)) = rest.first() {
            let start = first.addresses.start / page * page;
            let mut end = start + page;
            let overlaps = |(_, buffer): &&(usize, Buffer)| {
                let overlaps = buffer.addresses.start < end;
                if overlaps {
                    end = end.max(buffer.addresses.end.next_multiple_of(page));
                }
                overlaps
            };
            let group;
            (group, rest) = rest.split_at_mut(rest.iter().take_while(overlaps).count());
            // Where buffers overlap, the later in the file counts.
            group.sort_by_key(|(order, _)| *order);
            self.object(start..end, group.iter().map(|(_, buffer)| buffer));
        }
    }

    fn object<'b>(&mut self, addresses: Range<u64>, buffers: impl Iterator<Item = &'b Buffer>) {
        let (handle, size) = (self.objects.len() as u64 + 1, addresses.end - addresses.start);
        let object = self.note(shared::OBJECT.id, [handle, size, shared::FOREIGN]);
        self.objects.push(object);
        self.note(kinds::PLACED.id, [object, addresses.start, 0, 0, 0]);
        let mut known = Ranges::default();
        for buffer in buffers.filter(|buffer| !buffer.contents.is_empty()) {
            let offset = buffer.addresses.start - addresses.start;
            known.add(offset..offset + buffer.contents.len() as u64);
            let [file, object, offset, by] =
                [self.file, object, offset, By::Cpu as u64].map(Value::Word);
            let data = self.builder.store(&buffer.contents).into();
            self.builder.note(shared::MEMORY.id, &[file, object, offset, by, data]);
        }
        let known: Vec<_> = known.iter().map(|range| [range.start, range.end]).collect();
        let values = [self.file.into(), object.into(), self.builder.store(known.as_bytes()).into()];
        self.builder.note(shared::WATCHED.id, &values);
    }
}
