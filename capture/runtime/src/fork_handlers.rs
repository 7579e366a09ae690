//! Runs the handlers of [`at_fork`](crate::sys::at_fork) around a call that the C library runs none for.

use spin::Once;

use crate::sys::{Errno, ForkHandler};

/// For before, for the parent and for the child, in the order of their registration.
static HANDLERS: [Once<[ForkHandler; 3]>; 4] = [const { Once::new() }; 4];

/// Says whether there was room.
pub(crate) fn add(handlers: [ForkHandler; 3]) -> bool {
    HANDLERS.iter().any(|slot| {
        let mut is_ours = false;
        slot.call_once(|| {
            is_ours = true;
            handlers
        });
        is_ours
    })
}

/// # Safety
/// The process is about to be copied, and [`after`] follows.
pub unsafe fn before() {
    // SAFETY: the caller's promise.
    HANDLERS
        .iter()
        .rev()
        .filter_map(|slot| slot.get()?[0])
        .for_each(|handler| unsafe { handler() });
}

/// # Safety
/// It follows [`before`], once in each process.
pub unsafe fn after(is_child: bool) {
    let errno = Errno::get();
    let handlers = HANDLERS.iter().filter_map(|slot| slot.get()?[1 + usize::from(is_child)]);
    // SAFETY: the caller's promise.
    handlers.for_each(|handler| unsafe { handler() });
    errno.restore();
}
