//! The statements for each step.

use super::{Export, cannot_write, text};
use crate::api::Role;
use crate::api::ask::words;
use crate::model::Element;

use crate::script::{
    Action, Argument, Blob, Command, Error, Kind, Launch, MemoryId, Place, Read, Shape, Step,
};

impl Export<'_> {
    pub(super) fn body(&mut self, steps: &[Step]) -> Result<String, Error> {
        let mut lines = Vec::new();
        for step in steps {
            match &step.action {
                Action::Create { memory, blank } => {
                    lines.push(self.create(*memory));
                    if *blank {
                        let whole = self.place(Place::whole(*memory, &self.script[*memory]));
                        lines.push(format!("clear({whole});"));
                    }
                }
                Action::Release(id) if matches!(self.script[*id].kind, Kind::Svm { .. }) => {
                    lines.push(format!("free_svm({});", self.name(*id)))
                }
                Action::Release(id) => lines.push(format!(
                    "release({}, {});",
                    self.name(*id),
                    text::unsigned(self.script[*id].size)
                )),
                Action::Write(place, bytes) if bytes.is_omitted() => {
                    lines.push(format!("write_zeros({});", self.place(*place)))
                }
                Action::Write(place, bytes) => {
                    lines.push(format!("upload({}, {});", self.place(*place), self.offset(bytes)?))
                }
                Action::Patch { place, before, after, contested } => {
                    let (old, new) = (self.offset(before)?, self.offset(after)?);
                    let operands = format!("{}, {old}, {new}", self.place(*place));
                    if let Some(subject) = &step.subject {
                        lines.push(format!(
                            "contest({operands}, {});",
                            self.result(subject, after)?
                        ));
                    }
                    lines.push(format!("patch({operands}, {});", u8::from(*contested)));
                }
                Action::Read(read) => self.read(step, read, &mut lines)?,
                Action::Forward { slot, offset, place, last } => {
                    lines.push(format!("forward({}, read_{slot}, {offset});", self.place(*place)));
                    if *last {
                        lines.push(format!("free(read_{slot});"));
                    }
                }
                Action::Command(command) => lines.push(self.command(command)),
                Action::Launch(launch) => self.launch(launch, &mut lines),
                Action::Finish => lines.push("finish();".into()),
            }
        }
        Ok(lines.iter().map(|line| format!("    {line}\n")).collect())
    }

    fn name(&self, id: MemoryId) -> String {
        format!("{}_{}", self.script[id].name.label, self.script[id].name.id)
    }

    fn pointer(&self, id: MemoryId, offset: u64) -> String {
        if offset == 0 { self.name(id) } else { format!("{} + {offset}", self.name(id)) }
    }

    /// Where some bytes are in the data file.
    pub(super) fn offset(&mut self, bytes: &Blob) -> Result<u64, Error> {
        self.data.add(&bytes.read(self.script.tape.contents())?).map_err(cannot_write)
    }

    pub(super) fn place(&self, Place { memory, shape }: Place) -> String {
        let name = self.name(memory);
        match (shape, self.script[memory].kind) {
            (Shape::Linear { offset, size }, Kind::Svm { .. }) => {
                format!("svm_part({}, {size})", self.pointer(memory, offset))
            }
            (Shape::Linear { offset, size }, _) => format!("part({name}, {offset}, {size})"),
            (Shape::Rect { origin, region, pitches: [row, slice] }, _) => format!(
                "rect({name}, {}, {}, {row}, {slice})",
                text::sizes(&origin),
                text::sizes(&region)
            ),
            (Shape::Image { origin, region, pixel }, _) => format!(
                "pixels({name}, {}, {}, {pixel})",
                text::sizes(&origin),
                text::sizes(&region)
            ),
        }
    }

    pub(super) fn create(&mut self, id: MemoryId) -> String {
        let memory = &self.script[id];
        let (name, flags, size) =
            (self.name(id), text::flags("cl_mem_flags", memory.flags), text::unsigned(memory.size));
        self.variables.insert((
            if matches!(memory.kind, Kind::Svm { .. }) { "char *" } else { "cl_mem " },
            name.clone(),
        ));
        let made = match (memory.kind, memory.parent) {
            (Kind::Svm { address, alignment }, _) => {
                format!("create_svm({address:#x}, {size}, {})", alignment as u32)
            }
            (Kind::Buffer, None) => match memory.misalignment {
                Some(offset) => format!(
                    "create_buffer({flags} | CL_MEM_USE_HOST_PTR, {size}, host_memory({size}, {offset}))"
                ),
                None => format!("create_buffer({flags}, {size}, NULL)"),
            },
            (Kind::Buffer, Some((parent, offset)))
                if matches!(self.script[parent].kind, Kind::Svm { .. }) =>
            {
                format!(
                    "create_buffer({flags} | CL_MEM_USE_HOST_PTR, {size}, {})",
                    self.pointer(parent, offset)
                )
            }
            (Kind::Buffer, Some((parent, offset))) => {
                format!("create_sub_buffer({}, {flags}, {offset}, {size})", self.name(parent))
            }
            (Kind::Image(desc, format, _), parent) => {
                let [order, data, kind] = [
                    ("cl_channel_order", format.order),
                    ("cl_channel_type", format.data_type),
                    ("cl_mem_object_type", desc.image_type),
                ]
                .map(|(set, value)| text::constant(set, value.into()));
                let members = [
                    ("image_width", desc.width),
                    ("image_height", desc.height),
                    ("image_depth", desc.depth),
                    ("image_array_size", desc.array_size),
                    ("image_row_pitch", desc.row_pitch),
                    ("image_slice_pitch", desc.slice_pitch),
                    ("num_mip_levels", desc.mip_levels.into()),
                ];
                let members: String = members
                    .iter()
                    .filter(|member| member.1 != 0)
                    .map(|(name, value)| format!(", .{name} = {}", text::unsigned(*value)))
                    .collect();
                let parent = parent.map_or("NULL".into(), |(parent, _)| self.name(parent));
                format!(
                    "create_image({flags}, (cl_image_format){{{order}, {data}}},\n        (cl_image_desc){{.image_type = {kind}{members}}}, {parent})"
                )
            }
        };
        format!("{name} = {made};")
    }

    fn read(&mut self, step: &Step, read: &Read, lines: &mut Vec<String>) -> Result<(), Error> {
        let place = self.place(read.place);
        match read.expected.as_ref().zip(step.subject.as_ref()) {
            Some((recorded, subject)) => {
                lines.push(format!("expect({place}, {});", self.result(subject, recorded)?))
            }
            None if read.slot.is_none() => lines.push(format!("free(read_back({place}));")),
            None => {}
        }
        if let Some(slot) = read.slot {
            self.variables.insert(("void *", format!("read_{slot}")));
            lines.push(format!("read_{slot} = read_back({place});"));
        }
        Ok(())
    }

    pub(super) fn command(&self, Command { id, operands }: &Command) -> String {
        let operand =
            |(operand, param): (&Argument, &crate::api::Param)| match (operand, param.role) {
                (Argument::Word(_), Role::Blocking) => "CL_FALSE".into(),
                (Argument::Word(word), _) => text::unsigned(*word),
                (Argument::Memory(id), _) => self.name(*id),
                (Argument::Pointer(id, offset), _) => self.pointer(*id, *offset),
                (Argument::Bytes(bytes), Role::Triple) => {
                    text::sizes(&words(bytes).collect::<Vec<_>>())
                }
                (Argument::Bytes(bytes), _) if !bytes.is_empty() => {
                    format!("pattern(BYTES({}), {})", text::bytes(bytes), bytes.len())
                }
                _ => "NULL".into(),
            };
        let operands: Vec<_> =
            operands.iter().zip(&id.signature().params[1..]).map(operand).collect();
        format!("CHECK({}(queue, {}, 0, NULL, NULL));", id.signature().name, operands.join(", "))
    }

    pub(super) fn launch(&mut self, launch: &Launch, lines: &mut Vec<String>) {
        let (kernel, name) = (&self.script.kernels[launch.kernel], &self.kernels[&launch.kernel]);
        // What the program's pointers stand for changes as allocations come and go.
        let old = self
            .arguments
            .insert(launch.kernel, launch.arguments.clone())
            .filter(|_| !self.needs_svm)
            .unwrap_or_default();
        for (index, argument) in launch
            .arguments
            .iter()
            .enumerate()
            .filter(|&(index, argument)| old.get(index) != Some(argument))
        {
            let parameter = kernel.parameters.get(index);
            let set = |size: &str, value: &str| {
                format!("CHECK(clSetKernelArg({name}, {index}, {size}, {value}));")
            };
            let line = match argument {
                Argument::Memory(id) => set("sizeof(cl_mem)", &format!("&{}", self.name(*id))),
                Argument::Sampler(sampler) => {
                    set("sizeof(cl_sampler)", &format!("&sampler_{sampler}"))
                }
                Argument::Local(size) => set(&text::unsigned(*size), "NULL"),
                Argument::Pointer(id, offset) => format!(
                    "CHECK(clSetKernelArgSVMPointer({name}, {index}, {}));",
                    self.pointer(*id, *offset)
                ),
                Argument::Bytes(bytes) if !bytes.is_empty() => {
                    let typed = parameter.and_then(|parameter| {
                        text::numbers(bytes, Element::parse(&parameter.base_type)?.0)
                    });
                    format!(
                        "SET_ARG({name}, {index}, {});",
                        typed.unwrap_or_else(|| format!("cl_uchar, {}", text::bytes(bytes)))
                    )
                }
                _ => set("sizeof(cl_mem)", "NULL"),
            };
            let about = parameter
                .filter(|parameter| !parameter.name.is_empty())
                .map(|parameter| format!(" /* {} */", text::comment(&parameter.name)));
            lines.push(line + &about.unwrap_or_default());
        }
        let reached: Vec<_> = launch
            .uses
            .iter()
            .filter(|used| used.argument.is_none())
            .map(|used| self.name(used.memory))
            .collect();
        if !reached.is_empty() {
            lines.push(format!("CHECK(clSetKernelExecInfo({name}, CL_KERNEL_EXEC_INFO_SVM_PTRS, {} * sizeof(void *), ((void *[]){{{}}})));", reached.len(), reached.join(", ")));
        }
        let [offset, global, local] =
            [launch.offset, Some(launch.global), launch.local].map(|sizes| {
                sizes.map_or("NULL".into(), |sizes| text::sizes(&sizes[..launch.dimensions]))
            });
        let what = format!("launch {} of kernel {}", launch.number, text::comment(&kernel.name));
        lines.push(format!(
            "launch(\"{what}\", {name}, {}, {offset}, {global}, {local});",
            launch.dimensions
        ));
    }
}
