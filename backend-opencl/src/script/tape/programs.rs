//! The calls that make programs and kernels. A program comes from its source where that is known.

use std::rc::Rc;

use gputape_core::record::Value;
use zerocopy::IntoBytes;

use super::TapeWriter;
use crate::api::Id;
use crate::api::ask::Answers;
use crate::api::info::*;
use crate::api::names::*;
use crate::api::schema;
use crate::model::{Code, Recipe};
use crate::script::{Argument, Error, Kernel, Launch};
use crate::source::Space;

impl TapeWriter<'_> {
    /// The handle of a launch's kernel, and the arguments that it has.
    pub(super) fn kernel(&mut self, launch: &Launch) -> Result<(u64, Rc<[Argument]>), Error> {
        if let Some(known) = self.kernels.get(&launch.kernel) {
            return Ok(known.clone());
        }
        let kernel = &self.script.kernels[launch.kernel];
        if !self.programs.contains_key(&kernel.program) {
            let handle = self.program(&self.script.programs[kernel.program].recipe.original())?;
            self.programs.insert(kernel.program, handle);
        }
        let handle = self.make(
            Id::clCreateKernel,
            &[
                ("program", self.programs[&kernel.program].into()),
                ("kernel_name", kernel.name.as_bytes().into()),
            ],
        )?;
        self.describe("kernel", handle, &description(kernel, launch.arguments.len()));
        Ok((handle, Rc::new([])))
    }

    fn source(&mut self, text: &[u8]) -> Result<u64, Error> {
        self.make(
            Id::clCreateProgramWithSource,
            &[("strings", text.into()), ("lengths", (text.len() as u64).as_bytes().into())],
        )
    }

    pub(super) fn binary_program(&mut self, binary: &[u8]) -> Result<u64, Error> {
        self.make(
            Id::clCreateProgramWithBinary,
            &[
                ("device_list", self.device.to_le_bytes()[..].into()),
                ("lengths", (binary.len() as u64).as_bytes().into()),
                ("binaries", binary.into()),
            ],
        )
    }

    pub(super) fn program(&mut self, recipe: &Recipe) -> Result<u64, Error> {
        let (options, device) =
            (("options", Value::from(&recipe.options[..])), self.device.to_le_bytes());
        let devices = ("device_list", Value::from(&device[..]));
        let handle = match &*recipe.code {
            Code::Source(text) => self.source(text)?,
            Code::Il(il) => self.make(Id::clCreateProgramWithIL, &[("il", il[..].into())])?,
            Code::BuiltIn(names) => self.make(
                Id::clCreateProgramWithBuiltInKernels,
                &[devices, ("kernel_names", names[..].into())],
            )?,
            Code::Binaries(binaries, _) => {
                let binary = binaries.iter().find(|binary| !binary.is_empty());
                self.binary_program(binary.map_or(&[], Vec::as_slice))?
            }
            Code::Linked(parts) => {
                let parts = parts
                    .iter()
                    .map(|part| self.program(&part.original()))
                    .collect::<Result<Vec<_>, _>>()?;
                let linked = self.make(
                    Id::clLinkProgram,
                    &[options, ("input_programs", parts.as_bytes().into())],
                )?;
                return parts
                    .into_iter()
                    .try_for_each(|part| self.release(Id::clReleaseProgram, part))
                    .map(|()| linked);
            }
        };
        let program = ("program", handle.into());
        for (id, value) in &recipe.constants {
            self.call(
                Id::clSetProgramSpecializationConstant,
                &[program, ("spec_id", (*id).into()), ("spec_value", value[..].into())],
            )?;
        }
        for file in &recipe.includes.files {
            let [path, text] =
                [&file.path, &file.text].map(|bytes| self.builder.store(bytes).into());
            self.builder.note(schema::HEADER.id, &[handle.into(), path, text]);
        }
        let edges: Vec<_> = recipe
            .includes
            .edges
            .iter()
            .map(|edge| [edge.from.map_or(0, |from| from as u32 + 1), edge.line, edge.file as u32])
            .collect();
        if !recipe.includes.files.is_empty() {
            let edges = self.builder.store(edges.as_bytes());
            self.builder.note(schema::INCLUDES.id, &[handle.into(), edges.into()]);
        }
        let headers = recipe
            .headers
            .iter()
            .map(|header| self.source(&header.text))
            .collect::<Result<Vec<_>, _>>()?;
        let names: Vec<u8> = recipe
            .headers
            .iter()
            .flat_map(|header| header.path.iter().copied().chain([0]))
            .collect();
        let arguments = [
            program,
            options,
            ("input_headers", headers.as_bytes().into()),
            ("header_include_names", names[..].into()),
        ];
        let id = if recipe.compiled_only { Id::clCompileProgram } else { Id::clBuildProgram };
        self.call(id, &arguments[..if headers.is_empty() { 2 } else { 4 }])?;
        headers
            .into_iter()
            .try_for_each(|header| self.release(Id::clReleaseProgram, header))
            .map(|()| handle)
    }
}

/// What a driver with argument info would say of a kernel.
fn description(kernel: &Kernel, count: usize) -> Answers {
    let mut answers = Answers::default();
    answers.push(CL_KERNEL_FUNCTION_NAME, kernel.name.as_bytes());
    answers.push(CL_KERNEL_NUM_ARGS, (count as u32).as_bytes());
    for parameter in kernel.parameters.iter() {
        let space = match parameter.space {
            Space::Global => CL_KERNEL_ARG_ADDRESS_GLOBAL,
            Space::Constant => CL_KERNEL_ARG_ADDRESS_CONSTANT,
            Space::Local => CL_KERNEL_ARG_ADDRESS_LOCAL,
            _ => CL_KERNEL_ARG_ADDRESS_PRIVATE,
        };
        answers.push(CL_KERNEL_ARG_NAME, parameter.name.as_bytes());
        answers.push(CL_KERNEL_ARG_TYPE_NAME, parameter.base_type.as_bytes());
        answers.push(CL_KERNEL_ARG_ADDRESS_QUALIFIER, (space as u32).as_bytes());
        answers.push(
            CL_KERNEL_ARG_TYPE_QUALIFIER,
            (if parameter.read_only { CL_KERNEL_ARG_TYPE_CONST } else { 0 }).as_bytes(),
        );
    }
    answers
}
