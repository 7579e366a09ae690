//! The code that builds programs and makes kernels, and the files that it reads.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::path::Path;

use super::{Export, text};
use crate::model::{Code, Recipe};
use crate::replay::{include_option, layout};
use crate::script::{Argument, Error, Sampler};

impl Export<'_> {
    /// The body of `setup`.
    pub(super) fn setup(&mut self) -> Result<String, Error> {
        let (script, mut code) = (self.script, String::new());
        let (mut programs, mut taken) = (BTreeMap::new(), BTreeSet::new());
        let mut unique = |name: String| {
            (1..)
                .map(|count| if count == 1 { name.clone() } else { format!("{name}_{count}") })
                .find(|name| taken.insert(name.clone()))
                .unwrap_or_default()
        };
        for index in script.launches().map(|launch| launch.kernel).collect::<BTreeSet<_>>() {
            let kernel = &script.kernels[index];
            if let std::collections::btree_map::Entry::Vacant(entry) =
                programs.entry(kernel.program)
            {
                let program = &script.programs[kernel.program];
                let name = entry.insert(unique(format!("program_{}", program.name.id)));
                self.program(name, &program.recipe.original(), &mut code)?;
            }
            let name = unique(format!("kernel_{}", text::comment(&kernel.name)));
            let _ = writeln!(
                code,
                "    {name} = create_kernel({}, {});",
                programs[&kernel.program],
                text::string(kernel.name.as_bytes())
            );
            self.variables.insert(("cl_kernel ", name.clone()));
            self.kernels.insert(index, name);
        }
        let arguments = script.launches().flat_map(|launch| launch.arguments.iter());
        for index in
            arguments
                .filter_map(|argument| {
                    if let Argument::Sampler(index) = argument { Some(*index) } else { None }
                })
                .collect::<BTreeSet<_>>()
        {
            let Sampler { normalized, addressing, filter } = script.samplers[index];
            let (addressing, filter) = (
                text::constant("cl_addressing_mode", addressing as u32 as u64),
                text::constant("cl_filter_mode", filter as u32 as u64),
            );
            let _ = writeln!(
                code,
                "    sampler_{index} = create_sampler({}, {addressing}, {filter});",
                if normalized == 0 { "CL_FALSE" } else { "CL_TRUE" }
            );
            self.variables.insert(("cl_sampler ", format!("sampler_{index}")));
        }
        Ok(code)
    }

    /// Adds the code that leaves a program in a new local variable.
    fn program(&mut self, name: &str, recipe: &Recipe, code: &mut String) -> Result<(), Error> {
        let (laid_out, mut options) = (layout(recipe), recipe.options.clone());
        let (function, extension, bytes) = match &*recipe.code {
            Code::Source(source) => (
                "from_source",
                "cl",
                laid_out.as_ref().map_or(&source[..], |layout| &layout.source),
            ),
            Code::Il(il) => ("from_il", "spv", &il[..]),
            Code::Binaries(all, _) => (
                "from_binary",
                "bin",
                all.iter().find(|binary| !binary.is_empty()).map_or(&[][..], Vec::as_slice),
            ),
            Code::BuiltIn(names) => {
                let _ = writeln!(
                    code,
                    "    cl_program {name} = from_built_in({});",
                    text::string(names)
                );
                return Ok(());
            }
            Code::Linked(recipes) => {
                let parts: Vec<_> =
                    (0..recipes.len()).map(|index| format!("{name}_part_{index}")).collect();
                parts
                    .iter()
                    .zip(recipes)
                    .try_for_each(|(part, recipe)| self.program(part, &recipe.original(), code))?;
                let (count, list) =
                    (parts.len(), if parts.is_empty() { "NULL".into() } else { parts.join(", ") });
                let _ = writeln!(
                    code,
                    "    cl_program {name} = link_parts({}, {count}, (cl_program[]){{{list}}});",
                    text::string(&options)
                );
                return Ok(());
            }
        };
        self.needs_il |= extension == "spv";
        let path = format!("kernels/{name}.{extension}");
        self.write(
            &path,
            if extension == "cl" { bytes.strip_suffix(b"\0").unwrap_or(bytes) } else { bytes },
        )?;
        let _ = writeln!(code, "    cl_program {name} = {function}(\"{path}\");");
        if let Some(layout) = &laid_out {
            let folder = format!("kernels/include-{}", layout.folder);
            layout
                .files
                .iter()
                .try_for_each(|(path, text)| self.write(Path::new(&folder).join(path), text))?;
            options = [include_option(folder.as_bytes()), options].concat();
        }
        for (id, value) in recipe.constants.iter().filter(|constant| !constant.1.is_empty()) {
            let _ = writeln!(
                code,
                "    CHECK(clSetProgramSpecializationConstant({name}, {}u, {}, BYTES({})));",
                *id as u32,
                value.len(),
                text::bytes(value)
            );
        }
        let (mut headers, mut names) = (Vec::new(), Vec::new());
        for (index, header) in recipe.headers.iter().enumerate() {
            let path = format!("kernels/{name}_header_{index}.h");
            self.write(&path, &header.text)?;
            headers.push(format!("from_source(\"{path}\")"));
            names.push(text::string(&header.path));
        }
        let (options, count) = (text::string(&options), headers.len());
        let _ = match recipe.compiled_only {
            false => writeln!(code, "    build({name}, {options});"),
            true if count == 0 => writeln!(code, "    compile({name}, {options}, 0, NULL, NULL);"),
            true => writeln!(
                code,
                "    compile({name}, {options}, {count}, (cl_program[]){{{}}},\n            (const char *[]){{{}}});",
                headers.join(", "),
                names.join(", ")
            ),
        };
        Ok(())
    }
}
