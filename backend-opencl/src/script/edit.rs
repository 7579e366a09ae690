//! Changes a script's kernels, to try them on the recorded data.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::str::FromStr;

use gputape_tape::text;

use super::{Action, Error, Program, Script};

#[derive(Clone, Default)]
pub struct Edits {
    /// A kernel's name, and a file with its new source.
    pub sources: Vec<(String, PathBuf)>,
    /// These follow each program's own options, or after a leading `=`, replace them.
    pub build_options: Option<String>,
    pub local_sizes: Vec<LocalSize>,
}

/// `[KERNEL=]X[,Y[,Z]]`, or `auto` to let the driver choose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalSize {
    kernel: Option<String>,
    size: Option<Vec<u64>>,
}

impl FromStr for LocalSize {
    type Err = String;

    fn from_str(text: &str) -> Result<LocalSize, String> {
        let (kernel, size) = text
            .split_once('=')
            .map_or((None, text), |(kernel, size)| (Some(kernel.trim().into()), size));
        let numbers = size
            .split([',', 'x'])
            .map(|part| part.trim().parse().ok().filter(|&size| size != 0))
            .collect::<Option<Vec<u64>>>();
        match numbers.filter(|numbers| numbers.len() <= 3) {
            None if size.trim() != "auto" => {
                Err("write one to three sizes, such as 64 or KERNEL=8,8, or auto".into())
            }
            size => Ok(LocalSize { kernel, size }),
        }
    }
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.build_options.is_none() && self.local_sizes.is_empty()
    }
}

impl Script {
    /// Whether a build needs a folder to put headers in.
    pub fn has_headers(&self) -> bool {
        self.programs.iter().any(|program| !program.recipe.includes.files.is_empty())
    }

    /// Makes each program that the tape loads as a binary come from its source, where that is known.
    pub fn prefer_source(&mut self) {
        self.programs.iter_mut().for_each(|program| program.recipe = program.recipe.original());
    }

    pub fn edit(&mut self, edits: &Edits) -> Result<(), Error> {
        for (name, path) in &edits.sources {
            let cannot_read = |error| {
                Error::Other(format!("cannot read {}: {}", text::path(path), text::cause(&error)))
            };
            let source = std::fs::read(path).map_err(cannot_read)?;
            // Where `export --to sources` puts the headers, and where an editor would.
            let folder = std::path::absolute(path).map_err(cannot_read)?.with_file_name("");
            let includes =
                [folder.join("include"), folder].into_iter().filter(|folder| folder.is_dir());
            let includes: Vec<u8> = includes
                .flat_map(|folder| crate::replay::include_option(folder.as_os_str().as_bytes()))
                .collect();
            for index in self.kernels_named(Some(name))? {
                let old = &self.programs[self.kernels[index].program];
                let recipe = old.recipe.original().with_source(&source, &includes);
                self.programs.push(Program { recipe: Rc::new(recipe), ..*old });
                self.kernels[index].program = self.programs.len() - 1;
            }
        }
        if let Some(options) = &edits.build_options {
            for index in self
                .kernels
                .iter()
                .map(|kernel| kernel.program)
                .collect::<std::collections::BTreeSet<_>>()
            {
                let program = &mut self.programs[index];
                program.recipe = program.recipe.original().with_options(options.as_bytes()).ok_or_else(|| {
                    Error::Other(format!("the tape has {} only as a binary, which build options cannot change; record with the program's kernel cache empty", program.name))
                })?;
            }
        }
        for LocalSize { kernel, size } in &edits.local_sizes {
            let chosen = self.kernels_named(kernel.as_deref())?;
            for step in &mut self.steps {
                let Action::Launch(launch) = &mut step.action else { continue };
                if chosen.contains(&launch.kernel) {
                    launch.local = size.as_ref().map(|size| {
                        std::array::from_fn(|axis| size.get(axis).copied().unwrap_or(1))
                    });
                }
            }
        }
        Ok(())
    }

    /// The indices of the kernels with this name, or with none, of all.
    fn kernels_named(&self, name: Option<&str>) -> Result<Vec<usize>, Error> {
        let found: Vec<_> = (0..self.kernels.len())
            .filter(|&index| name.is_none_or(|name| *self.kernels[index].name == *name))
            .collect();
        match name.filter(|_| found.is_empty()) {
            Some(name) => Err(Error::Other(self.no_such_kernel(name))),
            None => Ok(found),
        }
    }

    pub fn no_such_kernel(&self, name: &str) -> String {
        let names: std::collections::BTreeSet<_> =
            self.kernels.iter().map(|kernel| &*kernel.name).collect();
        let more = if names.len() > 10 { ", and more (see `gputape info`)" } else { "" };
        let listed: Vec<_> = names.into_iter().take(10).collect();
        format!(
            "the tape launches no kernel named \"{}\"; it has {}{more}",
            text::escape(name),
            listed.join(", ")
        )
    }
}
