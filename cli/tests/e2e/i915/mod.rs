//! The i915 backend, on the simulator. With `GPUTAPE_TEST_I915=hardware`, on this machine's GPU.

/// Leaves the test, aloud, unless it is on the simulator.
macro_rules! needs_simulator {
    () => {
        if $crate::i915::rig::is_on_hardware() {
            return $crate::harness::Skip::Hardware.because("it needs the simulator");
        }
    };
}

mod drivers;
mod faults;
mod igt;
mod inputs;
mod ioctls;
pub mod rig;
mod tracking;
mod trim;
