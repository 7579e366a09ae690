//! `gputape devices`: lists what can be recorded and replayed here.

use std::io::Write;

use anyhow::Result;
use gputape_backend_opencl::api::info::*;
use gputape_backend_opencl::replay::{Device, Machine};
use gputape_host::BACKENDS;
use gputape_tape::text;
use serde_json::json;

use crate::terminal::{self, BOLD, Paint, WARNING};

/// List what can be recorded and replayed here, and what is missing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape devices
  OCL_ICD_VENDORS=folder/of/icd-files gputape devices")]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let machine = Machine::open();
    let devices = machine.as_ref().map_or(&[][..], |machine| &machine.devices);
    let missing = machine.as_ref().err().map(ToString::to_string);
    let kernel_drivers = BACKENDS.iter().map(|backend| (backend, backend.devices()));
    let (mut out, paint) = (terminal::stdout(), Paint::stdout());
    if args.json {
        let device = |device: &Device| {
            json!({
                "index": device.index, "name": device.text(CL_DEVICE_NAME), "type": device.kind(), "platform": device.text(CL_PLATFORM_NAME),
                "version": device.text(CL_DEVICE_VERSION), "driver": device.text(CL_DRIVER_VERSION),
                "memory_bytes": device.answers.number(CL_DEVICE_GLOBAL_MEM_SIZE),
            })
        };
        let nodes = kernel_drivers.flat_map(|(driver, nodes)| {
            nodes
                .into_iter()
                .map(move |node| json!({ "driver": driver.name(), "path": node.to_string_lossy() }))
        });
        let all = json!({ "devices": devices.iter().map(device).collect::<Vec<_>>(), "kernel_devices": nodes.collect::<Vec<_>>(), "missing": Vec::from_iter(missing) });
        writeln!(out, "{}", gputape_tape::text::json(format!("{all:#}")))?;
    } else {
        writeln!(out, "{}", paint.with(BOLD, "OpenCL"))?;
        for device in devices {
            let version = device.answers.version(CL_DEVICE_VERSION);
            let memory = text::size(device.answers.number(CL_DEVICE_GLOBAL_MEM_SIZE));
            writeln!(
                out,
                "  {}: {}: {}, OpenCL {}.{}, {memory}",
                device.index,
                device.title(),
                device.kind(),
                version / 10,
                version % 10
            )?;
        }
        missing
            .iter()
            .try_for_each(|missing| writeln!(out, "  {}", paint.with(WARNING, missing)))?;
        writeln!(out, "{}", paint.with(BOLD, "Kernel drivers"))?;
        for (driver, nodes) in kernel_drivers {
            let nodes: Vec<_> = nodes.iter().map(|node| text::path(node)).collect();
            writeln!(
                out,
                "  {}: {}",
                driver.title(),
                if nodes.is_empty() { "no device".into() } else { nodes.join(", ") }
            )?;
        }
    }
    out.flush()?;
    Ok(0)
}
