//! Nothing can be preloaded into the static build, so it has the simulated KGSL device linked in.

use gputape_backend_kgsl::replay::System;
use gputape_sim_kgsl as simulator;

pub fn install_if_asked() {
    if std::env::var_os("KGSL_SIM").is_some_and(|value| value == "1") {
        System {
            open: simulator::open,
            close: simulator::close,
            ioctl: simulator::ioctl,
            mmap: simulator::mmap,
        }
        .install();
    }
}
