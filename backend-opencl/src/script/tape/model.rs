//! What only a model's tape has: its manifest, and a binary beside each source.

use std::collections::BTreeMap;
use std::fs::File;

use gputape_engine::model::MANIFEST;
use zerocopy::IntoBytes;

use super::TapeWriter;
use crate::api::Id;
use crate::api::ask::Answers;
use crate::api::info::*;
use crate::model::{Code, Recipe};
use crate::script::{Error, Script};

impl<'a> TapeWriter<'a> {
    /// `binaries` are those that `device` gave, by the indices of their programs.
    pub fn model(
        file: File,
        script: &'a Script,
        device: &Answers,
        manifest: &str,
        binaries: BTreeMap<usize, Vec<u8>>,
    ) -> Result<TapeWriter<'a>, Error> {
        let mut writer = TapeWriter::start(file, script, device, "model", &[MANIFEST])?;
        let manifest = writer.builder.store(manifest.as_bytes());
        writer.builder.note(MANIFEST.id, &[manifest.into()]);
        for (index, binary) in binaries {
            let handle =
                writer.cached_program(&script.programs[index].recipe.original(), &binary)?;
            writer.programs.insert(index, handle);
        }
        Ok(writer)
    }

    /// Makes a program as one with a kernel cache does: it builds it, asks for its binary, and loads that.
    fn cached_program(&mut self, recipe: &Recipe, binary: &[u8]) -> Result<u64, Error> {
        let built = self.program(recipe)?;
        if matches!(*recipe.code, Code::Binaries(..) | Code::BuiltIn(_)) {
            return Ok(built);
        }
        let mut sizes = Answers::default();
        sizes.push(CL_PROGRAM_BINARY_SIZES, (binary.len() as u64).as_bytes());
        let question = [
            ("program", built.into()),
            ("param_name", u64::from(CL_PROGRAM_BINARIES).into()),
            ("param_value_size", 8.into()),
            ("param_value", self.host.into()),
        ];
        let stored = self.builder.store(binary).into();
        let answer = [("param_value", stored), ("details", sizes.0[..].into())];
        self.call_with(Id::clGetProgramInfo, &question, 0, &answer)?;
        self.release(Id::clReleaseProgram, built)?;
        let loaded = self.binary_program(binary)?;
        let options = ("options", recipe.options[..].into());
        self.call(Id::clBuildProgram, &[("program", loaded.into()), options]).map(|_| loaded)
    }
}
