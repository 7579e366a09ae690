//! The options that change a tape's kernels.

use std::ffi::OsString;

use anyhow::Context;
use clap::builder::{OsStringValueParser, TypedValueParser};
use gputape_backend_opencl::script::{Edits, KernelChoice, LocalSize};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Trying an edited kernel on the recorded data")]
#[group(id = "edits")]
pub struct Args {
    /// Build this kernel from another source; `export --to sources` gives the recorded one.
    /// KERNEL is a name, or as `dump` shows them, kernel#N, program#N or program#N:NAME
    #[arg(long, value_name = "KERNEL=FILE", value_parser = OsStringValueParser::new().try_map(source))]
    source: Vec<(KernelChoice, OsString)>,
    /// Add these to every build's options, or with a leading =, use them alone
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    build_options: Option<String>,
    /// Launch every kernel, or this one, with this local size, or with `auto`, with none
    #[arg(long, value_name = "[KERNEL=]X[,Y[,Z]]")]
    local_size: Vec<LocalSize>,
}

fn source(given: OsString) -> anyhow::Result<(KernelChoice, OsString)> {
    let (kernel, file) =
        crate::ports::split_at_equals(&given).context("write it as KERNEL=FILE")?;
    Ok((kernel.parse()?, file.into()))
}

impl Args {
    pub fn protect_sources(&self) {
        self.source.iter().for_each(|(_, file)| crate::output::protect(file));
    }

    pub fn to_edits(&self) -> Edits {
        Edits {
            sources: self.source.clone(),
            build_options: self.build_options.clone(),
            local_sizes: self.local_size.clone(),
        }
    }
}
