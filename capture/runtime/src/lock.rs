//! The lock for a backend's shadow state.

/// Guards a short section. It is never held across a driver call, which may run a callback.
pub type Lock<T> = spin::mutex::SpinMutex<T, Yield>;

/// Gives the processor away, in case the holder is waiting for it.
pub struct Yield;

impl spin::RelaxStrategy for Yield {
    fn relax() {
        // SAFETY: no arguments.
        unsafe { libc::sched_yield() };
    }
}
