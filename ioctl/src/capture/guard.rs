//! Page guards for `--track-writes`: which parts of a mapping the program has touched, and what they
//! held just before.
//!
//! A guarded mapping has no permissions. The first access to each grain faults, and the handler
//! saves the grain and opens it.

use alloc::vec::Vec;
use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::ptr;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use gputape_runtime::Lock;
use gputape_runtime::sys::{Errno, Mapping};
use libc::{PROT_NONE, PROT_READ, PROT_WRITE, SIGSEGV};

use super::lock;
use crate::ObjectId;

/// A multiple of every page size. A fault costs about as much as reading this many bytes.
const GRAIN: usize = 64 << 10;

/// Marks a signal that is on its way through the program's own handler.
const PASSED_ON: c_int = 0x6770;

struct Guard {
    id: ObjectId,
    addresses: Range<usize>,
    /// As long as the mapping. It has each touched grain as it was before the touch.
    saved: Mapping,
    touched: Vec<bool>,
}

struct State {
    guards: Vec<Guard>,
    /// The first handler that ours took the place of, and the latest.
    displaced: Option<[libc::sigaction; 2]>,
}

/// Held only with signals blocked.
static STATE: Lock<State> = Lock::new(State { guards: Vec::new(), displaced: None });

/// A thread may have faulted on a guard that has just gone, so this many strange faults are retried.
static RETRIES: AtomicU32 = AtomicU32::new(0);

fn locked<R>(work: impl FnOnce(&mut State) -> R) -> R {
    let (all, mut before) = (u64::MAX, 0u64);
    let mask = |new: &u64, old: *mut u64| {
        // SAFETY: both masks have 8 bytes, or the old one is null.
        unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, new, old, 8) };
    };
    mask(&all, &mut before);
    let result = work(&mut STATE.lock());
    mask(&before, ptr::null_mut());
    result
}

impl Guard {
    fn protect(&self, part: &Range<usize>, protection: c_int) -> bool {
        let start = self.addresses.start + part.start;
        // SAFETY: the part is within the program's mapping, whose faults the handler takes.
        unsafe { libc::syscall(libc::SYS_mprotect, start, part.len(), protection) == 0 }
    }

    fn part(&self, grains: Range<usize>) -> Range<usize> {
        grains.start * GRAIN..self.addresses.len().min(grains.end * GRAIN)
    }

    fn whole(&self) -> Range<usize> {
        0..self.addresses.len()
    }

    fn touched_parts(&self) -> Vec<Range<usize>> {
        let (mut parts, mut start) = (Vec::new(), 0);
        for run in self.touched.chunk_by(|one, other| one == other) {
            parts.extend(run[0].then(|| self.part(start..start + run.len())));
            start += run.len();
        }
        parts
    }

    fn lift(self) {
        self.protect(&self.whole(), PROT_READ | PROT_WRITE);
        RETRIES.store(1024, Relaxed);
    }

    /// Another thread's write faults until the grains are saved.
    fn open(&mut self, grains: Range<usize>) -> bool {
        let whole = self.part(grains.clone());
        if !self.protect(&whole, PROT_READ) {
            return false;
        }
        for grain in grains {
            if !core::mem::replace(&mut self.touched[grain], true) {
                let part = self.part(grain..grain + 1);
                let from = (self.addresses.start + part.start) as *const u8;
                // SAFETY: both mappings have that part, and it has just been made readable.
                unsafe {
                    from.copy_to_nonoverlapping(
                        self.saved.start().as_ptr().add(part.start),
                        part.len(),
                    )
                };
            }
        }
        self.protect(&whole, PROT_READ | PROT_WRITE)
    }
}

impl State {
    /// Opens the grain at `address`, if that is guarded.
    fn touch(&mut self, address: usize) -> bool {
        let Some(guard) = self.guards.iter_mut().find(|guard| guard.addresses.contains(&address))
        else {
            return false;
        };
        let grain = (address - guard.addresses.start) / GRAIN;
        // Opening one grain splits the mapping, which fails once a process has too many.
        guard.open(grain..grain + 1) || guard.open(0..guard.touched.len())
    }

    /// Takes SIGSEGV, again if the program has set a handler since.
    fn install(&mut self) {
        // SAFETY: the structs are plain data, and the handler has the type that SA_SIGINFO asks for.
        unsafe {
            let (mut ours, mut theirs): (libc::sigaction, libc::sigaction) = core::mem::zeroed();
            ours.sa_sigaction = handle as *const () as usize;
            ours.sa_flags =
                libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART | libc::SA_NODEFER;
            if libc::sigaction(SIGSEGV, &ours, &mut theirs) == 0
                && theirs.sa_sigaction != ours.sa_sigaction
            {
                self.displaced.get_or_insert([theirs; 2])[1] = theirs;
            }
        }
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    /// `SEGV_ACCERR`: the address is mapped, and lacks the permission.
    const NOT_PERMITTED: c_int = 2;
    let errno = Errno::get();
    // SAFETY: the kernel passed `info`, and a displaced handler has the type that its flags give.
    unsafe {
        let (code, is_back) = ((*info).si_code, (*info).si_errno == PASSED_ON);
        let retry = || RETRIES.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok();
        let next = locked(|state| {
            let is_ours =
                code == NOT_PERMITTED && (state.touch((*info).si_addr() as usize) || retry());
            // A handler that took our place may pass the signal back to us.
            state.displaced.filter(|_| !is_ours).map(|displaced| displaced[usize::from(!is_back)])
        });
        errno.restore();
        let Some(next) = next else { return };
        (*info).si_errno = PASSED_ON;
        match next.sa_sigaction {
            libc::SIG_IGN if code <= 0 => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                // A fault happens again by itself. A signal that was sent does not.
                libc::signal(signal, libc::SIG_DFL);
                (code <= 0).then(|| libc::raise(signal));
            }
            handler => {
                if next.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
                core::mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
        }
    }
}

/// Guards a mapping that the program can read and write, and says whether that worked. `look` runs
/// just before, while no thread can write it.
pub(super) fn add(id: ObjectId, addresses: Range<usize>, look: impl FnOnce()) -> bool {
    let Ok(saved) = Mapping::anonymous(addresses.len()) else { return false };
    let touched = alloc::vec![false; addresses.len().div_ceil(GRAIN)];
    let guard = Guard { id, addresses, saved, touched };
    // The recorder's own scans may run with `STATE` held, and open nothing.
    gputape_runtime::on_unreadable(|at| !lock::is_held_here() && locked(|state| state.touch(at)));
    locked(|state| {
        state.install();
        if !guard.protect(&guard.whole(), PROT_READ) {
            return false;
        }
        look();
        guard.protect(&guard.whole(), PROT_NONE);
        state.guards.push(guard);
        true
    })
}

/// Removes a guard. `look` runs just before, as for [`collect`], while no thread can write the mapping.
pub(super) fn remove_after(id: ObjectId, look: impl FnOnce(&[Range<usize>], usize)) {
    locked(|state| {
        let Some(guard) = state.guards.extract_if(.., |guard| guard.id == id).next() else {
            return look(&[], 0);
        };
        guard.protect(&guard.whole(), PROT_READ);
        look(&guard.touched_parts(), guard.saved.start().as_ptr() as usize);
        guard.lift();
    });
}

pub(super) fn remove(id: ObjectId) {
    remove_where(&|guard| guard.id == id);
}

pub(super) fn remove_all() {
    remove_where(&|_| true);
}

fn remove_where(is_chosen: &dyn Fn(&Guard) -> bool) {
    locked(|state| state.guards.extract_if(.., |guard| is_chosen(guard)).for_each(Guard::lift));
}

/// Forgets a guard whose mapping has gone.
pub(super) fn abandon(id: ObjectId) {
    locked(|state| state.guards.retain(|guard| guard.id != id));
}

/// Gives `look` the touched parts of a mapping, if it has any, and the address of its saved copy.
/// They cannot be written meanwhile, and are guarded again afterwards.
pub(super) fn collect(id: ObjectId, look: impl FnOnce(&[Range<usize>], usize)) {
    locked(|state| {
        state.install();
        let Some(guard) = state.guards.iter_mut().find(|guard| guard.id == id) else { return };
        let parts = guard.touched_parts();
        if parts.is_empty() {
            return;
        }
        parts.iter().for_each(|part| _ = guard.protect(part, PROT_READ));
        let saved = guard.saved.start().as_ptr();
        look(&parts, saved as usize);
        guard.protect(&guard.whole(), PROT_NONE);
        guard.touched.fill(false);
        // SAFETY: the mapping is ours, and nothing more is needed from it.
        unsafe { libc::madvise(saved.cast(), guard.saved.size(), libc::MADV_DONTNEED) };
    });
}

/// In the child of a fork, the thread that was in the handler is gone.
pub(super) fn forked() {
    // SAFETY: the child has one thread, and that is in `fork`.
    unsafe { STATE.force_unlock() };
}
