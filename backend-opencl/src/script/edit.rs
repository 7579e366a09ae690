//! Changes a script's kernels, to try them on the recorded data.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;
use std::str::FromStr;

use gputape_tape::text;
use serde::{Deserialize, Serialize};

use super::choice::BadKernelChoice;
use super::{Action, Error, KernelChoice, Program, Script};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Edits {
    /// Kernels, and the path of their new source.
    pub sources: Vec<(KernelChoice, OsString)>,
    /// These follow each program's own options, or after a leading `=`, replace them.
    pub build_options: Option<String>,
    pub local_sizes: Vec<LocalSize>,
}

/// `[KERNEL=]X[,Y[,Z]]`, or `auto` to let the driver choose.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalSize {
    kernel: Option<KernelChoice>,
    size: Option<Vec<u64>>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadLocalSize {
    #[error(transparent)]
    Kernel(#[from] BadKernelChoice),
    #[error("write one to three sizes, such as 64 or KERNEL=8,8, or auto")]
    Size,
}

impl FromStr for LocalSize {
    type Err = BadLocalSize;

    fn from_str(text: &str) -> Result<LocalSize, BadLocalSize> {
        let (kernel, size) = match text.split_once('=') {
            Some((kernel, size)) => (Some(kernel.parse()?), size),
            None => (None, text),
        };
        let numbers = size
            .split([',', 'x'])
            .map(|part| part.trim().parse().ok().filter(|&size| size != 0))
            .collect::<Option<Vec<u64>>>();
        match numbers.filter(|numbers| numbers.len() <= 3) {
            None if size.trim() != "auto" => Err(BadLocalSize::Size),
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
        // Each choice means the kernels as they were recorded, whatever the other edits make of them.
        let sources = edits.sources.iter().map(|(choice, _)| self.kernels_to_edit(choice));
        let sources = sources.collect::<Result<Vec<_>, _>>()?;
        for LocalSize { kernel, size } in &edits.local_sizes {
            let chosen = kernel.as_ref().map(|choice| self.kernels_to_edit(choice)).transpose()?;
            for step in &mut self.steps {
                let Action::Launch(launch) = &mut step.action else { continue };
                if chosen.as_ref().is_none_or(|chosen| chosen.contains(&launch.kernel)) {
                    launch.local = size.as_ref().map(|size| {
                        std::array::from_fn(|axis| size.get(axis).copied().unwrap_or(1))
                    });
                }
            }
        }
        for (kernels, (_, path)) in sources.iter().zip(&edits.sources) {
            self.replace_source(kernels, Path::new(path))?;
        }
        if let Some(options) = &edits.build_options {
            let used: BTreeSet<_> = self.kernels.iter().map(|kernel| kernel.program).collect();
            for index in used {
                let program = &mut self.programs[index];
                program.recipe = program.recipe.original().with_options(options.as_bytes()).ok_or_else(|| {
                    Error::Other(format!("the tape has {} only as a binary, which build options cannot change; record with the program's kernel cache empty", program.name))
                })?;
            }
        }
        Ok(())
    }

    fn replace_source(&mut self, kernels: &BTreeSet<usize>, path: &Path) -> Result<(), Error> {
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
        let mut replaced = BTreeMap::new();
        for &index in kernels {
            let old = self.kernels[index].program;
            self.kernels[index].program = *replaced.entry(old).or_insert_with(|| {
                let Program { name, recipe } = &self.programs[old];
                let recipe = Rc::new(recipe.original().with_source(&source, &includes));
                self.programs.push(Program { name: *name, recipe });
                self.programs.len() - 1
            });
        }
        let left = self.kernels.iter().filter(|kernel| replaced.contains_key(&kernel.program));
        let mut left = left.map(|kernel| &self.programs[kernel.program]);
        match left.find(|program| program.recipe.has_variables()) {
            Some(Program { name, .. }) => Err(Error::Other(format!(
                "the kernels of {name} share program-scope variables, so they can only be replaced together: write --source {name}=FILE"
            ))),
            None => Ok(()),
        }
    }
}
