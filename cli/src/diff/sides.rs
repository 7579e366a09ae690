//! The options that describe the two sides of a `diff` or a `reduce`.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{OsStringValueParser, TypedValueParser};
use gputape_backend_opencl::script::Edits;
use gputape_host::Level;
use gputape_host::diff::Plan;
use gputape_host::judge::Tolerance;
use gputape_host::trial::{Free, Job};
use tempfile::TempDir;

use crate::replay;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The reference's device: an index from `gputape devices`, part of a name, adb[:SERIAL] or ssh:HOST [default: the most like the recorded one]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Set a variable for the reference alone
    #[arg(long, value_name = "K=V", value_parser = OsStringValueParser::new().try_map(variable))]
    env: Vec<(OsString, OsString)>,
    /// Add these to the reference's build options, or with a leading =, use them alone
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    build_options: Option<String>,
    /// The other side's device, in the same forms [default: as for the reference]
    #[arg(long, value_name = "D")]
    against: Option<String>,
    /// Set a variable for the other side alone
    #[arg(long, value_name = "K=V", value_parser = OsStringValueParser::new().try_map(variable))]
    against_env: Vec<(OsString, OsString)>,
    /// As --build-options, for the other side
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    against_build_options: Option<String>,
    /// Accept halves, floats and doubles within any of abs=X, rel=X, ulp=N, as `replay` does
    #[arg(long, value_name = "BOUNDS")]
    tolerance: Option<Tolerance>,
    /// Let this object, or the result of this call, hold anything
    #[arg(long, value_name = "CALL|OBJECT", value_delimiter = ',')]
    free: Vec<Free>,
    /// Call it a hang once a side has taken this long over one launch [default: 30, plus 20 times the other side's time]
    #[arg(long, value_name = "SECONDS", value_parser = replay::seconds)]
    timeout: Option<Duration>,
}

fn variable(given: OsString) -> Result<(OsString, OsString), &'static str> {
    let bytes = given.as_encoded_bytes();
    let at = bytes
        .iter()
        .position(|&byte| byte == b'=')
        .filter(|&at| at != 0)
        .ok_or("write it as NAME=VALUE")?;
    let part = |bytes: &[u8]| std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec());
    Ok((part(&bytes[..at]), part(&bytes[at + 1..])))
}

impl Args {
    /// Whether nothing sets a second side apart from the first.
    pub fn are_alike(&self) -> bool {
        let options = [&self.build_options, &self.against_build_options, &self.against];
        self.env.is_empty() && self.against_env.is_empty() && options.iter().all(|it| it.is_none())
    }

    /// Each side's plan for its tape, and the folders that must outlive them.
    pub fn plans(&self, tapes: [(&Path, Level); 2]) -> Result<([Plan; 2], [TempDir; 2])> {
        let scratches = [replay::scratch()?, replay::scratch()?];
        let plans = [0, 1].map(|side| {
            let (device, (file, level)) = ([&self.device, &self.against][side], tapes[side]);
            let build_options = [&self.build_options, &self.against_build_options][side].clone();
            let job = Job {
                device: device.clone().or(self.device.clone()),
                edits: Edits { build_options, ..Edits::default() },
                free: self.free.clone(),
                tolerance: self.tolerance,
                timeout: self.timeout,
                ..Job::new(file, scratches[side].path(), level)
            };
            let environment = [&self.env, &self.against_env][side].clone();
            Plan { job, environment, or_any: side == 1 && device.is_none() }
        });
        Ok((plans, scratches))
    }
}
