//! Mesa's Vulkan driver as a client. The simulator does not run its shaders.

use std::fs;

use super::shaders::compare_with_mesa;
use super::{lab, recorded_log, replayed};
use crate::harness::{Run, TAPE, compile, settings};

#[test]
#[ignore = "it needs `cargo xtask setup --turnip`, which compiles for minutes"]
fn its_compute_work_is_disassembled_and_replayed() {
    let [headers, libraries] =
        ["include", "lib/x86_64-linux-gnu"].map(|it| settings::tool(&format!("intel/usr/{it}")));
    let flags =
        ["-idirafter", headers.to_str().unwrap(), "-L", libraries.to_str().unwrap(), "-lvulkan"];
    let program = compile::custom("kgsl-vulkan", "i915/vulkan", &flags);
    for (chip, gpu) in [("0x06030001", "630"), ("0x43050a01", "740")] {
        let mut lab = lab();
        lab.set("KGSL_SIM_CHIP", chip);
        lab.set("KGSL_SIM_SHADERS", "0");
        lab.set("LD_LIBRARY_PATH", &libraries);
        lab.set("VK_ICD_FILENAMES", settings::tool("turnip/icd.json"));
        lab.record(&[], &lab.command(&program)).env("KGSL_SIM_LOG", "recorded.log").run().ok();
        lab.assert_complete(0);
        assert_eq!(replayed(&lab, &[]).1, recorded_log(&lab));
        lab.replay(&[]).env("KGSL_SIM_FAULTS", "lost").run().exits(1);

        let (agreed, unknown) = compare_with_mesa(&lab, TAPE, gpu);
        assert!(agreed > 0 && unknown == 0, "{agreed} agree, and {unknown} are unknown");
        let text = fs::read_to_string(lab.path("dump.txt")).unwrap();
        assert_eq!(text.matches("launch: groups").count(), 600);
        assert!(!text.contains("!!"), "{text}");
    }
}
