//! `record --track-writes`.

use super::rig::{Rig, SKYLAKE};
use crate::harness::Run;

#[test]
fn the_device_sees_the_same_and_results_are_checked() {
    for program in ["large", "gl", "vulkan"] {
        let rig = Rig::new(SKYLAKE);
        rig.record(&["--track-writes"], program).run().ok();
        rig.assert_replays("");
        rig.assert_notices_wrong_results();
    }
}
