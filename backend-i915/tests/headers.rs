//! Holds every struct, request and constant against the system's `i915_drm.h`, from libdrm-dev.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Command, Stdio};

use gputape_backend_i915::uapi::{Id, NAMES, SHAPES};

/// Later kernels have added a member at the end of these.
const GROWN: [&str; 3] = ["drm_syncobj_wait", "drm_syncobj_timeline_wait", "drm_syncobj_handle"];

/// What the compiler says of conditions that are not all true.
fn objections(conditions: &[String]) -> Option<String> {
    let mut source = "#include <stddef.h>\n#include <libdrm/i915_drm.h>\n".to_owned();
    conditions.iter().for_each(|it| writeln!(source, "_Static_assert({it}, \"{it}\");").unwrap());
    let mut compiler = Command::new(std::env::var_os("CC").unwrap_or_else(|| "cc".into()))
        .args(["-fsyntax-only", "-xc", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = compiler.wait_with_output().unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into())
}

#[test]
fn the_interface_is_as_the_header_has_it() {
    let mut conditions = Vec::new();
    for (name, size, members) in SHAPES {
        let relation = if GROWN.contains(name) { ">=" } else { "==" };
        conditions.push(format!("sizeof(struct {name}) {relation} {size}"));
        for (member, offset, size) in members.iter().filter(|(name, ..)| !name.starts_with('_')) {
            conditions.push(format!("offsetof(struct {name}, {member}) == {offset}"));
            conditions.push(format!("sizeof(((struct {name} *)0)->{member}) == {size}"));
        }
    }
    for id in Id::ALL {
        assert_eq!(Id::of(id.request()), Some(*id));
        let may_grow = format!("{id:?}").starts_with("SYNCOBJ");
        let mask = if may_grow { 0xc000_ffff } else { u32::MAX };
        conditions.push(format!("({} & {mask}u) == {}u", id.kind().name, id.request().0 & mask));
    }
    let constants = NAMES.iter().flat_map(|names| names.values);
    conditions.extend(constants.map(|(value, name)| format!("{name} == {value}")));
    if let Some(objections) = objections(&conditions) {
        panic!("{objections}");
    }
}

#[test]
fn a_wrong_size_is_noticed() {
    let said = objections(&["sizeof(struct drm_gem_close) == 4".into()]).unwrap();
    assert!(said.contains("drm_gem_close) == 4"), "{said}");
}
