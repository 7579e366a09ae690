//! Plugs KGSL into the commands that read tapes.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use gputape_ioctl::host::replay::{Player, Stop};
use gputape_ioctl::host::{Backend, Decoded, Footprint, FormatError, Import, Reader, Scene};
use gputape_tape::{Call, Contents, Record};

use crate::formats::rd;
use crate::launch::Finder;
use crate::model::{Model, Submission};
use crate::pm4::{self, Decoder, Registers};
use crate::{DEVICE, NAME, kinds, replay};

pub struct Kgsl;

impl Backend for Kgsl {
    fn name(&self) -> &'static str {
        NAME
    }

    fn title(&self) -> &'static str {
        "KGSL"
    }

    fn schema(&self) -> String {
        kinds::schema()
    }

    fn owns(&self, kind: u16) -> bool {
        kinds::IDS.contains(&kind)
    }

    /// A simulated device can be opened, and is not in `/dev`.
    fn devices(&self) -> Vec<PathBuf> {
        let exists = Path::new(DEVICE).exists() || replay::Device::open().is_ok();
        exists.then(|| DEVICE.into()).into_iter().collect()
    }

    fn submissions(&self, call: &Call) -> u64 {
        Submission::is_made_by(call).into()
    }

    fn recognise(&self, head: &[u8]) -> Option<Import> {
        let import = Import { format: "a freedreno .rd file", options: 0, convert: rd::import };
        rd::recognise(head).then_some(import)
    }

    fn reader(&self) -> Box<dyn Reader> {
        Box::<Disassembler>::default()
    }

    fn player(&self, device: Option<&str>) -> Result<Box<dyn Player>, Stop> {
        Ok(Box::new(replay::Replay::new(device)))
    }
}

#[derive(Default)]
struct Disassembler {
    model: Model,
    registers: Registers,
    finder: Finder,
}

impl Reader for Disassembler {
    fn learn_registers(&mut self, folder: &Path) -> Result<(), FormatError> {
        self.registers = Registers::from_folder(folder)?;
        Ok(())
    }

    fn enter(&mut self, _: &Rc<Call>, _: &Scene, _: Contents) {}

    fn exit(&mut self, _: &Rc<Call>, _: &Scene, _: Contents) {}

    fn note(&mut self, note: &Record, scene: &Scene, _: Contents) {
        self.model.see(note, scene);
    }

    fn disassemble(
        &mut self,
        call: &Call,
        scene: &Scene,
        contents: Contents,
        out: &mut dyn FnMut(Decoded),
    ) {
        let Some(submission) = Submission::of(call, contents) else { return };
        let space = self.model.space(submission.file, scene);
        let generation = self.model.generation(&submission, space);
        if generation.number() > 7 {
            let problem = Some("the registers and shaders of Adreno 8xx are not known".into());
            out(Decoded { problem, ..Decoded::default() });
        }
        let mut memory = |address, len| space.read(address, len);
        let mut out = |line| out(line);
        let mut decoder = Decoder::new(generation, &self.registers, &mut memory, &mut out);
        submission
            .buffers()
            .for_each(|buffer| decoder.command_buffer(buffer.gpuaddr, buffer.dwords()));
        decoder.finish();
    }

    fn footprint(&mut self, call: &Call, scene: &Scene, contents: Contents) -> Option<Footprint> {
        let submission = Submission::of(call, contents)?;
        let space = self.model.space(submission.file, scene);
        let generation = self.model.generation(&submission, space);
        Some((&self.finder.commands(&submission, space, generation)).into())
    }

    fn listing(&self, code: &[u8]) -> String {
        let generation = self.model.gpu.generation().map_or(6, pm4::Generation::number);
        pm4::listing(code, generation).map(|line| line + "\n").collect()
    }

    fn device(&self) -> Option<String> {
        self.model.gpu.is_known().then(|| self.model.gpu.to_string())
    }
}
