//! What `dump` and `info` make of `showcase.c`.

use crate::harness::{
    Lab, Run, TAPE, assert_contains, assert_printable, line_with, list, number, texts,
};
use serde_json::Value;

fn dump(lab: &Lab, filters: &[&str]) -> String {
    lab.gputape(&["dump", TAPE]).args(filters).run().ok().stdout
}

/// The indices that the lines of calls start with.
fn indices(dump: &str) -> Vec<usize> {
    let index = |line: &str| {
        let (before, _) = line.split_once(" cl")?;
        before.split_whitespace().next()?.trim_end_matches(':').parse().ok()
    };
    dump.lines().filter(|line| line.contains(") = ")).filter_map(index).collect()
}

fn named<'a>(calls: &'a [Value], name: &str) -> &'a Value {
    calls.iter().find(|call| call["name"] == name).unwrap_or_else(|| panic!("no call of {name}"))
}

#[test]
fn dump_numbers_each_call() {
    let lab = Lab::with_tape("showcase");
    let count = number(&lab.info()["calls"]) as usize;
    assert_eq!(lab.calls(&[]).len(), count);
    assert_eq!(indices(&dump(&lab, &[])), Vec::from_iter(0..count));
}

#[test]
fn dump_gives_enums_flags_and_errors_by_name() {
    let text = dump(&Lab::with_tape("showcase"), &[]);
    for parts in [
        &["clGetDeviceIDs(", "device_type=CL_DEVICE_TYPE_ALL", ") = CL_SUCCESS"][..],
        &["clGetDeviceInfo(", "param_name=CL_DEVICE_NAME"],
        &[
            "clCreateBuffer(",
            "CL_MEM_READ_WRITE",
            "CL_MEM_ALLOC_HOST_PTR",
            "size=256",
            ") = buffer#",
        ],
        &["clCreateImage(", "CL_RGBA", "CL_UNSIGNED_INT8", "CL_MEM_OBJECT_IMAGE2D", ") = image#"],
        &["clCreateKernel(", "\"paint\"", ") = kernel#"],
        &["clBuildProgram(", "-cl-kernel-arg-info"],
        &["clEnqueueNDRangeKernel(", "work_dim=0", ") = CL_INVALID_WORK_DIMENSION"],
        &["clCreateKernel(", "CL_INVALID_KERNEL_NAME"],
    ] {
        line_with(&text, parts);
    }
}

#[test]
fn dump_gives_each_kernel_argument_its_name_type_and_value() {
    let text = dump(&Lab::with_tape("showcase"), &["--name", "clSetKernelArg"]);
    for parts in [
        &["canvas", "float*", "buffer#"][..],
        &["brush", "image2d_t", "image#"],
        &["gain", "float", "2.5"],
        &["shift", "int", "-17"],
        &["pair", "uint2", "31", "47"],
        &["scratch", "local", "128"],
    ] {
        line_with(&text.replace(" *", "*"), parts);
    }
}

/// The name is pasted together by a macro, so only the compiler's log can have it.
#[test]
fn failed_build_is_followed_by_its_log() {
    let text = dump(&Lab::with_tape("showcase"), &[]);
    let (_, after) = text.split_once("CL_BUILD_PROGRAM_FAILURE").unwrap();
    assert_contains(after.split("clReleaseProgram(").next().unwrap(), &["no_such_name"]);
}

#[test]
fn text_from_the_program_stays_text() {
    let lab = Lab::with_tape("showcase");
    assert_printable(&dump(&lab, &[]));
    assert_printable(&lab.gputape(&["info", TAPE]).run().ok().stdout);
    let refused = lab.calls(&["--errors"]);
    assert_eq!(refused[0]["args"]["kernel_name"], "bad\nname\x1b[2J");
}

#[test]
fn dump_as_json() {
    let calls = Lab::with_tape("showcase").calls(&[]);
    for call in &calls {
        assert!(call["args"].is_object() && call["result"].is_string(), "{call}");
        assert_eq!(call["pid"], calls[0]["pid"]);
        assert_eq!(call["tid"] == call["pid"], call["name"] != "clFlush", "{call}");
    }
    let create = named(&calls, "clCreateBuffer");
    assert_eq!(create["args"]["size"], 256);
    assert_eq!(create["status"], 0);
    assert_eq!(create["args"]["context"], named(&calls, "clCreateContext")["result"]);
    assert!(create["result"].as_str().unwrap().starts_with("buffer#"), "{create}");

    let read = named(&calls, "clEnqueueReadBuffer");
    assert_eq!(read["args"]["buffer"], create["result"]);
    assert_eq!(read["result"], "CL_SUCCESS");
    for key in ["command_queue", "blocking_read", "offset", "size", "ptr", "event_wait_list"] {
        assert!(read["args"].get(key).is_some(), "no {key} in {read}");
    }
}

#[test]
fn filters() {
    let lab = Lab::with_tape("showcase");
    let all = lab.calls(&[]);
    let names = |filters: &[&str]| {
        let calls = lab.calls(filters);
        assert_eq!(indices(&dump(&lab, filters)).len(), calls.len(), "{filters:?}");
        texts(&calls, "name").join(" ")
    };
    assert_eq!(names(&["--name", "clCreateBuffer"]), "clCreateBuffer clCreateBuffer");
    assert_eq!(names(&["--name", "cl*Read*"]), "clEnqueueReadBuffer");
    assert_eq!(names(&["--name", "clCreate"]), "");
    assert_eq!(names(&["--errors"]), "clCreateKernel clEnqueueNDRangeKernel clBuildProgram");
    assert_eq!(names(&["--thread", &named(&all, "clFlush")["tid"].to_string()]), "clFlush");

    let painting = names(&["--kernel", "pa*"]);
    assert_eq!(painting.matches("clSetKernelArg").count(), 6, "{painting}");
    assert_eq!(painting.matches("clEnqueueNDRangeKernel").count(), 2, "{painting}");
    assert!(!painting.contains("clCreateBuffer"), "{painting}");
    assert_eq!(names(&["--kernel", "wipe", "--errors"]), "clEnqueueNDRangeKernel");

    assert_eq!(lab.calls(&["--range", "3..6"]), all[3..6]);
    assert_eq!(indices(&dump(&lab, &["--range", "3..6"])), [3, 4, 5]);
    assert_eq!(lab.calls(&["--errors"])[1]["status"], -53);
}

#[test]
fn info_sums_the_tape_up() {
    let lab = Lab::new();
    let printed = lab.record(&[], &lab.program("showcase")).run().ok().stdout;
    let device = printed.lines().nth(1).unwrap();
    let info = lab.info();
    assert_eq!(info["complete"], true);
    assert_eq!(info["launches"], 3, "the launch that failed does not count");
    assert_eq!(info["submissions"], 0);
    assert_eq!(list(&info["processes"]).len(), 1);
    assert_eq!(texts(list(&info["devices"]), "name"), [device]);
    assert!(list(&info["unfinished"]).is_empty() && list(&info["unreplayable"]).is_empty());
    let errors = &info["errors"];
    assert_eq!(errors.as_u64().unwrap_or_else(|| list(errors).len() as u64), 3, "{errors}");
    assert_eq!(named(list(&info["kernels"]), "paint")["launches"], 2);
    assert_eq!(named(list(&info["kernels"]), "wipe")["launches"], 1);

    let leaked = lab.calls(&["--name", "clCreateBuffer"]).pop().unwrap();
    let leaked = leaked["result"].as_str().unwrap();
    assert_eq!(texts(list(&info["leaks"]), "object"), [leaked]);

    let text = lab.gputape(&["info", TAPE]).run().ok().stdout;
    assert_contains(
        &text,
        &["showcase", device, "paint", "wipe", leaked, "CL_INVALID_KERNEL_NAME"],
    );
}

#[test]
fn retained_objects_that_are_all_released_are_no_leak() {
    let info = Lab::with_tape("lifetimes").info();
    assert!(list(&info["leaks"]).is_empty(), "{}", info["leaks"]);
}

#[test]
fn info_keeps_the_answers_to_queries_by_type() {
    let lab = Lab::new();
    let printed = lab.record(&[], &lab.program("showcase")).run().ok().stdout;
    let [version, device, units] = printed.lines().collect::<Vec<_>>()[..] else {
        panic!("{printed}")
    };
    let info = lab.info();
    let query = |key: &str, value: &str| {
        let found = list(&info["queries"]).iter().find(|query| query[key] == value);
        found.unwrap_or_else(|| panic!("no {value} in {}", info["queries"]))
    };
    assert_eq!(query("param", "CL_PLATFORM_VERSION")["value"], version);
    let name = query("param", "CL_DEVICE_NAME");
    assert_eq!(name["value"], device);
    assert_eq!(name["function"], "clGetDeviceInfo");
    assert!(name["object"].as_str().unwrap().starts_with("device#"), "{name}");
    assert_eq!(
        query("param", "CL_DEVICE_MAX_COMPUTE_UNITS")["value"],
        units.parse::<u64>().unwrap()
    );
    assert_contains(&query("param", "CL_DEVICE_TYPE")["value"].to_string(), &["CL_DEVICE_TYPE_"]);
    let formats = query("function", "clGetSupportedImageFormats")["value"].to_string();
    assert_contains(&formats, &["CL_RGBA", "CL_UNORM_INT8"]);
}
