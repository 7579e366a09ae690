//! One side of a `diff`: this program again, in that side's environment.
//!
//! Requests come on standard input and replies go to standard output, each after its length.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use gputape_backend_opencl::script::diff::Worker;
use gputape_backend_opencl::script::runner::{Runner, Setup};
use gputape_backend_opencl::script::{self, Edits, Script, lower};
use gputape_tape::Tape;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Internal: it may change at any time
#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    scratch: PathBuf,
    #[arg(long)]
    device: Option<String>,
    /// The device is only a preference
    #[arg(long)]
    or_any: bool,
    #[arg(long)]
    build_options: Option<String>,
}

/// The first message: the device's answers, or why there is none.
pub type Greeting = Result<Vec<u8>, String>;

pub fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = postcard::to_extend(message, vec![0; 8]).map_err(io::Error::other)?;
    let len = bytes.len() as u64 - 8;
    bytes[..8].copy_from_slice(&len.to_le_bytes());
    to.write_all(&bytes)
}

pub fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let (mut len, mut bytes) = ([0; 8], Vec::new());
    from.read_exact(&mut len)?;
    from.take(u64::from_le_bytes(len)).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

/// A tape as one side runs it. Programs come from their source, because a binary would hide the compiler.
pub fn script(tape: &Rc<Tape>, build_options: Option<&String>) -> Result<Script, script::Error> {
    let mut script = lower::lower(tape)?;
    script.prefer_source();
    script
        .edit(&Edits { build_options: build_options.cloned(), ..Edits::default() })
        .map(|()| script)
}

pub fn run(args: Args) -> Result<u8> {
    let mut replies = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let null = File::options().write(true).open("/dev/null")?;
    // SAFETY: both descriptors are open. What kernels print must not reach the replies, and this process
    // has no use once the one that asked has gone.
    unsafe {
        libc::dup2(null.as_raw_fd(), 1);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    }
    let opened = script(&Rc::new(gputape_host::open(&args.file)?), args.build_options.as_ref())
        .map(Rc::new)
        .and_then(|script| {
            let open = |device| {
                Runner::new(
                    script.clone(),
                    Setup { device, scratch: &args.scratch, profiling: false },
                )
            };
            open(args.device.as_deref())
                .or_else(|error| if args.or_any { open(None) } else { Err(error) })
        });
    let greeting: Greeting =
        opened.as_ref().map(|runner| runner.device.answers.0.clone()).map_err(ToString::to_string);
    send(&mut replies, &greeting)?;
    if let Ok(mut worker) = opened.map(Worker::new) {
        while let Ok(request) = receive(&mut io::stdin().lock()) {
            send(&mut replies, &worker.serve(request))?;
        }
        std::mem::forget(worker);
    }
    Ok(0)
}
