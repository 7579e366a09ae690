//! A model as a tape: a recording of one step, with a note that says where its addresses and ports are.

use std::fs::File;
use std::ops::Range;

use gputape_core::record::{Data, Value};
use gputape_engine::Stop;
use gputape_engine::model::MANIFEST;
use gputape_ioctl::host::{Image, Scene, is, words};
use gputape_ioctl::{By, PAGE, kinds as shared};
use gputape_tape::{Builder, Contents, Record, Step, Tape};
use zerocopy::IntoBytes;

use super::Region;
use super::link::{COMMANDS, FIRST_BUFFER, Link, SCRATCH};
use super::network::{Batch, Memory, Network};
use super::stepper::Stepper;
use crate::kinds::{self, MODEL};
use crate::model::{Gpu, Submission};
use crate::uapi::*;
use crate::{DEVICE, NAME};

/// Where `replay` puts the first object. The driver shares these addresses with the CPU, and no library is there.
const BASE: u64 = 0x10_0000_0000;
/// The larger of Android's two page sizes.
const GRAIN: u64 = 16 << 10;
/// The driver allocates nothing larger.
const LARGEST: u64 = 1 << 32;

struct Writer {
    builder: Builder,
    file: u64,
    /// Each memory's object and address, and what the tape says that it holds.
    objects: Vec<(u64, u64, Image)>,
}

/// It runs the model once, so that the tape has results to check.
pub fn write(
    network: Network,
    manifest: &str,
    device: Option<&str>,
    file: File,
) -> Result<(), Stop> {
    let cannot_write = |error| Stop::Refused(format!("cannot write the model: {error}"));
    let schema = format!("{}{}{MODEL}{MANIFEST}", shared::schema(), kinds::schema());
    let mut builder =
        Builder::new(file, schema.as_bytes(), 0, "gputape model", b"").map_err(cannot_write)?;
    let manifest = builder.store(manifest.as_bytes());
    builder.note(MANIFEST.id, &[manifest.into()]);
    let values = [0.into(), 3.into(), NAME.as_bytes().into(), DEVICE.as_bytes().into()];
    let mut writer =
        Writer { file: builder.note(shared::FILE.id, &values), builder, objects: Vec::new() };
    writer.describe(&network);
    writer.create(&network);
    let mut stepper = Stepper::new(network, device)?;
    for index in 0..stepper.network.batches.len() {
        let Batch { uploads, words, .. } = stepper.network.batches[index].clone();
        for (region, bytes) in &stepper.network.uploads[uploads] {
            writer.memory(region.memory, region.start, bytes, By::Cpu);
        }
        writer.submit(words, index as u32 + 1);
        stepper.run_batch(index)?;
        for (number, memory) in
            stepper.network.memories.iter().enumerate().filter(|it| it.1.changes)
        {
            writer.memory(
                number,
                0,
                &stepper.machine.bytes(number)[..memory.size as usize],
                By::Gpu,
            );
        }
        writer.builder.note(shared::SCANNED.id, &[writer.file.into(), Data::Null.into()]);
    }
    writer.builder.ended_well();
    writer.builder.finish().map(drop).map_err(cannot_write)
}

impl Writer {
    fn note<const N: usize>(&mut self, kind: u16, words: [u64; N]) -> u64 {
        let values = Vec::from_iter([self.file].into_iter().chain(words).map(Value::Word));
        self.builder.note(kind, &values)
    }

    /// The fields are in the order of [`MODEL`].
    fn describe(&mut self, network: &Network) {
        self.note(kinds::GPU.id, [network.gpu.chip_id.into(), network.gpu.gpu_id.into()]);
        let region = |it: &Region| [it.memory as u64, it.start, it.len];
        let batch = |it: &Batch| [it.uploads.end, it.words.start, it.words.end, it.downloads.end];
        let lists: [Vec<u64>; 6] = [
            network.memories.iter().map(|it| it.changes.into()).collect(),
            network
                .links
                .iter()
                .flat_map(|it| [it.word as u64, it.memory as u64, it.offset])
                .collect(),
            network
                .values
                .iter()
                .flat_map(|(at, word)| [at.0, at.1, *word])
                .map(|it| it as u64)
                .collect(),
            network.batches.iter().flat_map(batch).map(|it| it as u64).collect(),
            network.uploads.iter().flat_map(|it| region(&it.0)).collect(),
            network.downloads.iter().flat_map(region).collect(),
        ];
        let lists = lists.iter().map(|list| self.builder.store(list.as_bytes()).into());
        let values = Vec::from_iter([self.file.into()].into_iter().chain(lists));
        self.builder.note(MODEL.id, &values);
    }

    fn create(&mut self, network: &Network) {
        let mut address = BASE;
        for (number, memory) in network.memories.iter().enumerate() {
            let size = memory.size.next_multiple_of(GRAIN);
            let object = self.note(shared::OBJECT.id, [number as u64 + 1, size, 0]);
            let (flags, made_by) = (memory_flags::USE_CPU_MAP, Ioctl::GPUOBJ_ALLOC as u64);
            self.note(kinds::PLACED.id, [object, address, flags, made_by, address]);
            if number != SCRATCH {
                let all = [0, size];
                self.builder.note(
                    shared::WATCHED.id,
                    &[self.file.into(), object.into(), all.as_bytes().into()],
                );
            }
            self.objects.push((object, address, Image::default()));
            address += size;
        }
        for (number, memory) in network.memories.iter().enumerate() {
            let mut bytes = vec![0; memory.size as usize];
            memory.first.read(0, &mut bytes);
            for link in network.links.iter().filter(|_| number == COMMANDS) {
                link.apply(&mut bytes, self.objects[link.memory].1);
            }
            self.memory(number, 0, &bytes, By::Cpu);
        }
    }

    /// Notes the pages of `bytes` that the tape does not have yet.
    fn memory(&mut self, number: usize, start: u64, bytes: &[u8], by: By) {
        let (object, _, image) = &mut self.objects[number];
        let mut changed = gputape_tape::Ranges::default();
        image.write(start, bytes, |at, _, new| {
            let page = at - at % PAGE as u64;
            let end = (at + new.len() as u64).next_multiple_of(PAGE as u64);
            changed.add(page.max(start)..end.min(start + bytes.len() as u64));
        });
        for range in changed.iter() {
            let data = self
                .builder
                .store(&bytes[(range.start - start) as usize..(range.end - start) as usize]);
            let [file, object, offset, by] =
                [self.file, *object, range.start, by as u64].map(Value::Word);
            self.builder.note(shared::MEMORY.id, &[file, object, offset, by, data.into()]);
        }
    }

    fn submit(&mut self, words: Range<usize>, timestamp: u32) {
        let (gpuaddr, size) =
            (self.objects[COMMANDS].1 + words.start as u64 * 4, words.len() as u64 * 4);
        let buffer = CommandObject { gpuaddr, size, flags: list_flags::IB, ..Default::default() };
        let cmdsize = size_of_val(&buffer) as u32;
        let request =
            GpuCommand { cmdsize, numcmds: 1, context_id: 1, timestamp, ..Default::default() };
        let (kind, none) = (kinds::of(Ioctl::GPU_COMMAND).id, Value::from(Data::Null));
        let [file, fd, number] =
            [self.file, 3, Ioctl::GPU_COMMAND.request().0.into()].map(Value::Word);
        let (request, buffer) = (request.as_bytes().into(), buffer.as_bytes().into());
        let call = self.builder.entry(kind, &[file, fd, number, request, none, none, buffer, none]);
        self.builder.exit(kind, &[0.into(), request, u64::from(timestamp).into()]);
        self.note(shared::SUBMITTED.id, [call]);
        self.note(shared::DONE.id, [call]);
    }
}

pub fn read(tape: &Tape) -> Result<Network, Stop> {
    load(tape).ok_or_else(|| Stop::Refused("its description of its commands is damaged".into()))
}

fn load(tape: &Tape) -> Option<Network> {
    let (mut network, mut scene, mut batch) = (Network::default(), Scene::default(), 0);
    for step in tape.consistent_timeline() {
        match step {
            Step::Note(_, note) if is(&note, &MODEL) => {
                network = described(&note, network.gpu, tape.contents())
            }
            Step::Note(origin, note) => {
                network.gpu = Gpu::of(&note).unwrap_or(network.gpu);
                scene.see(origin, &note, tape.contents()).ok()?;
            }
            Step::Enter(call) if Submission::is_made_by(&call) => {
                let objects = Vec::from_iter(scene.objects.values());
                if batch == 0 {
                    (objects.len() == network.memories.len()).then_some(())?;
                    for (memory, object) in network.memories.iter_mut().zip(&objects) {
                        (memory.size, memory.first) = (object.size, object.image.clone());
                    }
                    network.is_sound().then_some(())?;
                }
                for (region, bytes) in
                    &mut network.uploads[network.batches.get(batch)?.uploads.clone()]
                {
                    bytes.resize(region.len as usize, 0);
                    objects.get(region.memory)?.image.read(region.start, bytes);
                }
                batch += 1;
                if batch == network.batches.len() {
                    return Some(network);
                }
            }
            _ => {}
        }
    }
    None
}

fn described(note: &Record, gpu: Gpu, contents: Contents) -> Network {
    let [changes, links, values, batches, uploads, downloads] =
        [1, 2, 3, 4, 5, 6].map(|at| words(note, at, contents));
    let regions = |list: Vec<u64>| {
        let region =
            |&[memory, start, len]: &[u64; 3]| Region { memory: memory as usize, start, len };
        Vec::from_iter(list.as_chunks().0.iter().map(region))
    };
    let link = |&[word, memory, offset]: &[u64; 3]| Link {
        word: word as usize,
        memory: memory as usize,
        offset,
    };
    let value =
        |&[launch, index, word]: &[u64; 3]| ((launch as usize, index as usize), word as usize);
    let mut network = Network {
        gpu,
        memories: changes
            .iter()
            .map(|&it| Memory { changes: it != 0, ..Memory::default() })
            .collect(),
        links: links.as_chunks().0.iter().map(link).collect(),
        values: values.as_chunks().0.iter().map(value).collect(),
        uploads: regions(uploads).into_iter().map(|region| (region, Vec::new())).collect(),
        downloads: regions(downloads),
        ..Network::default()
    };
    for fields in batches.as_chunks::<4>().0 {
        let ([uploads, start, end, downloads], last) =
            (fields.map(|it| it as usize), network.batches.last().cloned().unwrap_or_default());
        let (uploads, downloads) = (last.uploads.end..uploads, last.downloads.end..downloads);
        network.batches.push(Batch { uploads, words: start..end, downloads });
    }
    network
}

impl Network {
    /// Whether all its numbers lie within what they count.
    fn is_sound(&self) -> bool {
        let size = |memory: usize| self.memories.get(memory).map_or(0, |it| it.size);
        let words = (size(COMMANDS) / 4) as usize;
        let fits = |it: &Region| it.len != 0 && it.start.saturating_add(it.len) <= size(it.memory);
        let is_within = |range: &Range<usize>, len| range.start <= range.end && range.end <= len;
        let moved = self.uploads.iter().map(|it| &it.0).chain(&self.downloads);
        let total: u64 = self.memories.iter().map(|it| it.size.min(LARGEST)).sum();
        self.memories.len() >= FIRST_BUFFER
            && self.memories.iter().all(|it| (1..LARGEST).contains(&it.size))
            && moved.clone().all(fits)
            && moved.map(|it| it.len).sum::<u64>() <= total.saturating_mul(16)
            && self
                .links
                .iter()
                .all(|it| it.word < words.saturating_sub(1) && it.offset < size(it.memory))
            && self.values.values().all(|&word| word < words)
            && self.batches.iter().all(|it| {
                is_within(&it.uploads, self.uploads.len())
                    && is_within(&it.words, words)
                    && is_within(&it.downloads, self.downloads.len())
            })
    }
}
