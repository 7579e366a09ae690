//! What `info --json` prints.

use gputape_backend_opencl::api::info::{
    CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION, CL_PLATFORM_NAME,
};
use gputape_backend_opencl::model::Element;
use gputape_backend_opencl::summary::{Device, KernelRow, Query};
use gputape_tape::{Ending, Tape, text};
use serde_json::{Value, json};

use super::{Info, Unfinished, options};
use crate::ports::{Port, Ports};
use crate::{lines, model};

impl Info {
    pub fn to_json(&self, tape: &Tape, ports: &Ports) -> Value {
        let (facts, opencl) = (&tape.facts, &self.opencl);
        let words = |command| text::words(command).map(String::from_utf8_lossy).collect::<Vec<_>>();
        let memory = &opencl.memory;
        let mut json = json!({
            "calls": self.calls,
            "launches": opencl.launches,
            "submissions": self.drivers.submissions,
            "complete": self.is_complete(),
            "problems": self.problems,
            "unreplayable": list(&self.limits, |limit| limit.to_string().into()),
            "unfinished": list(&self.unfinished, unfinished),
            "command": words(&facts.command),
            "exit_code": if let Some(Ending::Exited(code)) = facts.ending { Some(code) } else { None },
            "signal": if let Some(Ending::Killed(signal)) = facts.ending { Some(signal) } else { None },
            "recorder": String::from_utf8_lossy(&facts.recorder),
            "options": options(tape),
            "baseline": tape.has_baseline(),
            "unix_time": facts.unix_time,
            "duration_ns": self.duration_ns(tape),
            "stalled_ns": self.stalled_ns,
            "bytes": tape.size(),
            "processes": list(self.processes.values(), |process| {
                json!({ "pid": process.pid, "command": words(&process.command), "calls": process.calls, "threads": process.threads })
            }),
            "devices": list(self.devices(), device),
            "kernels": list(opencl.kernels(), kernel),
            "binary_only": list(&opencl.only_binaries, |name| name.to_string().into()),
            "memory": {
                "objects": memory.objects, "allocated_bytes": memory.allocated, "peak_bytes": memory.peak,
                "uploaded_bytes": memory.uploaded, "read_back_bytes": memory.read_back, "results": memory.results,
            },
            "kernel_devices": list(&self.drivers.devices, |(driver, name)| json!({ "driver": driver, "name": name })),
            "gpu_memory": {
                "objects": self.drivers.objects, "allocated_bytes": self.drivers.allocated, "peak_bytes": self.drivers.peak,
                "input_bytes": self.drivers.inputs, "result_bytes": self.drivers.results,
            },
            "inputs": list(ports.inputs.iter().enumerate(), port),
            "outputs": list(ports.outputs.iter().enumerate(), port),
            "functions": self.functions,
            "errors": list(&opencl.errors, |((name, status), (count, call))| json!({ "name": name, "status": status, "count": count, "call": call })),
            "failed_builds": list(&opencl.failed_builds, |(call, log)| json!({ "call": call, "log": String::from_utf8_lossy(log) })),
            "leaks": list(&self.leaks, |leak| json!({ "object": leak.object.to_json(), "references": leak.references, "call": leak.call })),
            "queries": list(opencl.queries.iter().flatten(), query),
        });
        if let Ok(Some(manifest)) = model::manifest_of(tape) {
            json["model"] = model::to_json(&manifest);
            ["inputs", "outputs"]
                .into_iter()
                .for_each(|key| json[key] = json["model"][key].clone());
        }
        json
    }
}

fn kernel(KernelRow { name, label, programs, launches }: KernelRow) -> Value {
    let programs = list(programs, |id| format!("program#{id}").into());
    json!({ "name": *name, "launches": launches, "label": label, "programs": programs })
}

fn port((index, port): (usize, &Port)) -> Value {
    let (kernel, parameter) = port.kernel.clone().unzip();
    json!({
        "index": index, "object": port.object, "bytes": port.size, "type": port.element.map(Element::name),
        "call": port.call, "kernel": kernel, "parameter": parameter.filter(|name| !name.is_empty()),
    })
}

fn device(device: &Device) -> Value {
    let answers = device.object.answers();
    let text =
        |param| answers.map(|answers| String::from_utf8_lossy(answers.text(param)).into_owned());
    let properties: Value =
        device.properties.iter().map(|(name, value)| (name.clone(), value.to_json())).collect();
    json!({
        "object": device.object.name.to_string(),
        "name": text(CL_DEVICE_NAME),
        "platform": text(CL_PLATFORM_NAME),
        "version": text(CL_DEVICE_VERSION),
        "driver": text(CL_DRIVER_VERSION),
        "used": device.used,
        "properties": properties,
    })
}

fn query(query: &Query) -> Value {
    json!({
        "call": query.call,
        "function": query.function,
        "object": query.about.first().map(|(_, object)| object.to_json()),
        "args": lines::args_json(&query.about),
        "param": query.param.to_json(),
        "value": query.value.to_json(),
    })
}

fn unfinished(Unfinished { index, origin, line }: &Unfinished) -> Value {
    let kernels: Vec<_> = line.kernels.iter().map(|name| &**name).collect();
    json!({
        "call": index,
        "name": line.name,
        "pid": origin.pid,
        "tid": origin.tid,
        "args": lines::args_json(&line.args),
        "kernels": kernels,
    })
}

fn list<T>(items: impl IntoIterator<Item = T>, item: impl Fn(T) -> Value) -> Value {
    items.into_iter().map(item).collect()
}
