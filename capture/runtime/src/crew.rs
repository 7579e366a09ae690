//! Threads of our own that share the reading of large contents, on a machine with cores to spare.
//!
//! The program's thread does its share and waits for the rest, so every block is in a lane before its
//! call returns. Each helper has a lane of its own, and together those hold a whole camera frame.

use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize, Ordering::*};

use gputape_core::builtin;

use crate::{Running, Thread, sys};

/// Fewer blocks than this are done before a helper has woken.
pub(crate) const WORTH_SHARING: usize = 16;

/// Items are taken this many at a time, so that fetching ahead pays.
const RUN: usize = 3;

const MAX_HELPERS: u32 = 5;
const CORES_FOR_A_HELPER: u32 = 3;

/// A helper ends after this, so that it keeps no process alive.
const IDLE_NANOSECONDS: u32 = 900_000_000;

type Work<'a> = &'a (dyn Fn(&Thread, usize) + Sync);

struct Job<'a> {
    work: Work<'a>,
    count: usize,
    next: AtomicUsize,
}

/// Set while a thread of the program has the crew.
static IS_HIRED: AtomicBool = AtomicBool::new(false);
static JOB: AtomicPtr<Job> = AtomicPtr::new(ptr::null_mut());
/// Changes with each job.
static ROUND: AtomicU32 = AtomicU32::new(0);
/// Helpers that may be looking at the job.
static INSIDE: AtomicU32 = AtomicU32::new(0);
/// Helpers that are running, or that failed to start and are not tried again.
static HELPERS: AtomicU32 = AtomicU32::new(0);

/// Runs `work` once for each index below `count`, and gives it the thread that it runs on.
pub(crate) fn share(thread: &Thread, count: usize, work: Work) {
    let job = Job { work, count, next: 0.into() };
    // A guarded page must fault in the program's own thread.
    if crate::options() & builtin::TRACK_WRITES != 0 || IS_HIRED.swap(true, Acquire) {
        return job.run(thread);
    }
    JOB.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
    ROUND.fetch_add(1, SeqCst);
    match HELPERS.load(Relaxed) {
        0 => (0..wanted()).for_each(|_| start()),
        _ => sys::wake(&ROUND),
    }
    job.run(thread);
    JOB.store(ptr::null_mut(), SeqCst);
    while INSIDE.load(SeqCst) != 0 {
        <crate::lock::Yield as spin::RelaxStrategy>::relax();
    }
    IS_HIRED.store(false, Release);
}

impl Job<'_> {
    fn run(&self, thread: &Thread) {
        while let first = self.next.fetch_add(RUN, Relaxed)
            && first < self.count
        {
            (first..self.count.min(first + RUN)).for_each(|index| (self.work)(thread, index));
        }
    }
}

fn wanted() -> u32 {
    let mut cores = [0u64; 16];
    // SAFETY: the call writes within the array.
    unsafe { libc::sched_getaffinity(0, size_of_val(&cores), cores.as_mut_ptr().cast()) };
    (cores.iter().map(|word| word.count_ones()).sum::<u32>() / CORES_FOR_A_HELPER).min(MAX_HELPERS)
}

/// A helper takes none of the program's signals, but for the faults of its own reading.
fn start() {
    HELPERS.fetch_add(1, Relaxed);
    // SAFETY: all zeros is a valid set, and the calls write only to these locals.
    unsafe {
        let [mut blocked, mut usual] = core::mem::zeroed();
        libc::sigfillset(&mut blocked);
        libc::sigdelset(&mut blocked, libc::SIGSEGV);
        libc::sigdelset(&mut blocked, libc::SIGBUS);
        libc::sigprocmask(libc::SIG_BLOCK, &blocked, &mut usual);
        let mut id = core::mem::zeroed();
        if libc::pthread_create(&mut id, ptr::null(), help, ptr::null_mut()) == 0 {
            libc::pthread_detach(id);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &usual, ptr::null_mut());
    }
}

extern "C" fn help(_: *mut c_void) -> *mut c_void {
    // SAFETY: the name ends with a zero.
    unsafe { libc::prctl(libc::PR_SET_NAME, c"gputape".as_ptr()) };
    // With no room for another lane, the recording goes on without this helper.
    let Some(thread) = Thread::current().filter(|thread| thread.make_lane().is_ok()) else {
        return ptr::null_mut();
    };
    thread.running.set(Running::Recorder);
    loop {
        let round = ROUND.load(SeqCst);
        INSIDE.fetch_add(1, SeqCst);
        // SAFETY: the job's owner keeps it until nobody is inside.
        unsafe { JOB.load(SeqCst).as_ref() }.inspect(|job| job.run(thread));
        INSIDE.fetch_sub(1, SeqCst);
        sys::wait(&ROUND, round, IDLE_NANOSECONDS);
        if ROUND.load(SeqCst) == round {
            HELPERS.fetch_sub(1, Relaxed);
            return ptr::null_mut();
        }
    }
}

/// The child of a fork has no helpers.
pub(crate) fn forked() {
    JOB.store(ptr::null_mut(), Relaxed);
    IS_HIRED.store(false, Relaxed);
    [&INSIDE, &HELPERS].iter().for_each(|count| count.store(0, Relaxed));
}
