//! `cargo xtask deploy`: puts gputape on a device through adb, and runs it there.

mod adb;
mod app;
mod files;
mod install;
mod job;
mod plan;
mod remote;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::Shell;

use self::adb::Adb;
use self::job::Job;
use self::plan::Plan;
use crate::dist::{self, Target};

/// Where the shell may write and execute on any Android.
const FOLDER: &str = "/data/local/tmp";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cargo xtask deploy
  cargo xtask deploy --push model -- record -o run.tape -- ./model
  cargo xtask deploy -- replay run.tape
  cargo xtask deploy --app com.example.camera --last 10 -o camera.tape")]
pub struct Options {
    /// The device, as `adb devices` lists it [default: $ANDROID_SERIAL, or the only one]
    #[arg(short, long)]
    serial: Option<String>,
    /// The build to use [default: the one that suits the device]
    #[arg(long, value_enum)]
    target: Option<Target>,
    /// Do not optimise gputape, as for `dist`
    #[arg(long)]
    quick: bool,
    /// Use what is in target/dist as it is
    #[arg(long, conflicts_with = "quick")]
    no_build: bool,
    /// Also put this file in /data/local/tmp, where the command runs
    #[arg(long, value_name = "FILE")]
    push: Vec<PathBuf>,
    /// Set a variable for gputape and its program, or for the app
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    #[command(flatten)]
    app: app::Options,
    /// A gputape command. Files that it reads are pushed, and those that it writes are pulled.
    #[arg(last = true, conflicts_with = "app")]
    command: Vec<OsString>,
    #[command(flatten)]
    settings: app::Settings,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|it| it == '_' || it.is_ascii_alphanumeric())
    };
    let pair = text.split_once('=').filter(|(name, _)| is_name(name));
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

/// Returns the command's status. A failure of ours has the status that gputape's own would.
pub fn run(sh: &Shell, options: &Options) -> u8 {
    deploy(sh, options).unwrap_or_else(|error| {
        eprintln!("xtask: {error:#}");
        if plan::runs_a_program(&options.command) { 125 } else { 2 }
    })
}

fn deploy(sh: &Shell, options: &Options) -> Result<u8> {
    let job = Job::new();
    let plan = Plan::new(&options.app.command(&job).unwrap_or(options.command.clone()), &job)?;
    let adb = Adb::connect(options.serial.as_deref())?;
    let device = install::Device::probe(&adb)?;
    let target = options.target.map_or_else(|| device.target(), Ok)?;
    if !options.no_build {
        dist::build(sh, &[target], options.quick, None)?;
    }
    install::install(&adb, target, &dist::folder(sh, target)?, &options.push)?;
    if plan.words.is_empty() {
        return Ok(0);
    }
    remote::catch_signals();
    let words = options.env.iter().map(|(name, value)| format!("{name}={} ", adb::quote(value)));
    let variables: String = words.collect();
    let has_both = target == Target::Static && device.is_android();
    let library = if has_both { dist::BIONIC_LIBRARY } else { dist::LIBRARY };
    match options.app.package() {
        Some(package) => app::record((&adb, &device), package, options, library, (&job, &plan))
            .with_context(|| format!("cannot record {package}")),
        None => job.run(&adb, &plan, &variables),
    }
}
