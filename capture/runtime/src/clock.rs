//! Time stamps: the processor's counter where it is steady, and the kernel's clock otherwise.

use crate::sys;

/// Where a recording's ticks come from. All its processes use the same source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Counter,
    Kernel,
}

impl Clock {
    /// Picks the counter if every core agrees on it.
    pub fn detect() -> Clock {
        // The kernel stops using an x86 counter that drifts; Arm's is steady by design.
        let source = c"/sys/devices/system/clocksource/clocksource0/current_clocksource";
        let steady = cfg!(target_arch = "aarch64")
            || sys::read_file(source).is_some_and(|name| name == b"tsc\n");
        if steady { Clock::Counter } else { Clock::Kernel }
    }

    #[inline]
    pub fn ticks(self) -> u64 {
        if self == Clock::Counter { counter() } else { nanoseconds() }
    }

    /// Ticks and nanoseconds read at the same moment: the tightest of a few tries.
    pub fn pair(self) -> (u64, u64) {
        let tries = [(); 3].map(|()| (self.ticks(), nanoseconds(), self.ticks()));
        let best = tries.into_iter().min_by_key(|(before, _, after)| after.wrapping_sub(*before));
        let (before, nanoseconds, after) = best.unwrap_or_default();
        (before.midpoint(after), nanoseconds)
    }
}

#[inline]
fn counter() -> u64 {
    cfg_if::cfg_if! {
        if #[cfg(target_arch = "x86_64")] {
            // SAFETY: every x86-64 processor has the instruction.
            unsafe { core::arch::x86_64::_rdtsc() }
        } else if #[cfg(target_arch = "aarch64")] {
            let ticks;
            // SAFETY: Linux lets programs read this register.
            unsafe { core::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
            ticks
        } else {
            nanoseconds()
        }
    }
}

/// The kernel's monotonic clock.
#[inline(never)]
pub fn nanoseconds() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
