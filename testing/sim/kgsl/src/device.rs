//! The device of one process, and the dispatch of its ioctls.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use libc::{EDEADLK, EINTR, EINVAL, ENODEV, ENOTTY, ETIMEDOUT};

use crate::argument::Argument;
use crate::counters::Counters;
use crate::memory::Memory;
use crate::queue::{Context, reached};
use crate::settings::{Fault, Settings};
use crate::sync::{Condition, Effect};
use crate::sys::{self, Result, require};

static DEVICE: AtomicPtr<Device> = AtomicPtr::new(ptr::null_mut());

/// How often the GPU looks at what the program can change with no ioctl: memory and fences.
const TICK: Duration = Duration::from_micros(500);

pub struct Device {
    /// The device and inode numbers of the memfd.
    identity: (u64, u64),
    state: Mutex<State>,
    changed: Condvar,
}

pub struct State {
    pub settings: Settings,
    pub memory: Memory,
    pub counters: Counters,
    pub contexts: BTreeMap<u32, Context>,
    pub timelines: BTreeMap<u32, u64>,
    /// What happens as soon as each condition holds.
    pub deferred: Vec<(Condition, Effect)>,
    /// How many of each there have been, which is how faults find their occasion.
    pub submissions: u64,
    pub allocations: u64,
    pub interruptible_calls: u64,
}

type Guard<'a> = MutexGuard<'a, State>;

impl Device {
    pub fn open(flags: i32) -> Result<i64> {
        static CREATING: Mutex<()> = Mutex::new(());
        let _alone = CREATING.lock();
        let device = Device::current().map_or_else(Device::create, Ok)?;
        device.lock().memory.file.share(flags & libc::O_CLOEXEC != 0)
    }

    fn create() -> Result<&'static Device> {
        let settings = Settings::from_environment().map_err(|message| {
            eprintln!("simulated KGSL: {message}");
            ENODEV
        })?;
        let memory = Memory::new(&settings)?;
        let status = sys::status(memory.file.0).ok_or(ENODEV)?;
        let state = State {
            counters: Counters::new(settings.counters_taken),
            settings,
            memory,
            contexts: BTreeMap::new(),
            timelines: BTreeMap::new(),
            deferred: Vec::new(),
            submissions: 0,
            allocations: 0,
            interruptible_calls: 0,
        };
        let identity = (status.st_dev, status.st_ino);
        let device = Device { identity, state: Mutex::new(state), changed: Condvar::new() };
        let device: &Device = Box::leak(Box::new(device));
        DEVICE.store(ptr::from_ref(device).cast_mut(), Ordering::Release);
        // A child has no GPU thread. It gets a device of its own when it opens one.
        extern "C" fn forget() {
            DEVICE.store(ptr::null_mut(), Ordering::Release);
        }
        sys::on_fork(forget);
        sys::spawn(|| device.work());
        Ok(device)
    }

    fn current() -> Option<&'static Device> {
        // SAFETY: the pointer is null, or comes from a leaked box.
        unsafe { DEVICE.load(Ordering::Acquire).as_ref() }
    }

    /// The device, if `fd` is a descriptor of it.
    pub fn behind(fd: i32) -> Option<&'static Device> {
        let device = Device::current()?;
        sys::status(fd).filter(|s| (s.st_dev, s.st_ino) == device.identity).and(Some(device))
    }

    pub fn lock(&self) -> Guard<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn sleep<'a>(&self, state: Guard<'a>, most: Duration) -> Guard<'a> {
        self.changed.wait_timeout(state, most).unwrap_or_else(PoisonError::into_inner).0
    }

    /// The last descriptor takes the contexts and objects with it, unless a mapping holds the file.
    pub fn release_if_unused(&self) {
        let descriptors = sys::descriptors().into_iter().filter_map(Device::behind).count();
        if descriptors == 1 && sys::mappings_of(self.identity.1).is_empty() {
            let mut state = self.lock();
            state.contexts.clear();
            state.timelines.clear();
            state.settle();
            state.memory.free_all();
            state.counters.release_all();
        }
    }

    /// The GPU's thread.
    fn work(&self) {
        let mut state = self.lock();
        loop {
            if state.advance() {
                self.changed.notify_all();
                state = self.sleep(state, Duration::ZERO);
            } else {
                let busy = state.contexts.values().any(Context::is_busy);
                let pause = match busy || !state.deferred.is_empty() {
                    true => state.next_due().map_or(TICK, |due| due.min(TICK)),
                    false => Duration::from_secs(3600),
                };
                state = self.sleep(state, pause);
            }
        }
    }

    pub fn ioctl(&self, request: u32, address: u64) -> Result {
        require(request >> 8 & 0xff == 9, ENOTTY)?;
        let (number, direction) = (request as u8, request >> 30);
        let len = u64::from(request >> 16 & 0x3fff);
        let mut state = self.lock();
        let mut argument = match direction & 1 {
            0 => Argument::zeroed(),
            _ => Argument::read(&state.memory.program, address, len)?,
        };
        if matches!(number, 0x07 | 0x3d | 0x4a | 0x59) {
            let occasion = state.interruptible_calls;
            state.interruptible_calls += 1;
            // Never twice in a row, so that a caller who tries again gets through.
            let struck = |occasion| state.settings.strikes(Fault::Interrupted, occasion);
            let always = struck(u64::MAX);
            require(!struck(occasion) || (always && occasion % 2 == 1), EINTR)?;
        }
        // A log is only repeatable if the GPU has done all that it can.
        let patience = Instant::now() + Duration::from_secs(5);
        while matches!(number, 0x3d | 0x4a)
            && state.settings.log.is_some()
            && state.can_advance()
            && Instant::now() < patience
        {
            state = self.sleep(state, TICK);
        }
        match number {
            0x07 => return self.wait_for_timestamp(state, &argument),
            0x59 => return self.wait_for_timelines(state, &argument),
            _ => {}
        }
        let result = state.serve(number, &mut argument);
        state.settle();
        self.changed.notify_all();
        result?;
        match direction & 2 {
            0 => Ok(()),
            _ => state.memory.program.write(address, argument.bytes(len as usize)),
        }
    }

    fn wait_for_timestamp(&self, state: Guard<'_>, argument: &Argument) -> Result {
        let (id, timestamp, timeout) = (argument.u32(0), argument.u32(4), argument.u32(8));
        let limit = (timeout != 0 && timeout != !0).then(|| Duration::from_millis(timeout.into()));
        self.wait(state, limit, ETIMEDOUT, |state| {
            let context = state.contexts.get(&id).ok_or(EINVAL)?;
            require(!context.banned, EDEADLK)?;
            Ok(reached(context.retired, timestamp))
        })
    }

    fn wait_for_timelines(&self, state: Guard<'_>, argument: &Argument) -> Result {
        let points = state.points(argument.u64(16), argument.u32(24), argument.u32(28))?;
        let any = argument.u32(32) == 2;
        require(any || argument.u32(32) == 1, EINVAL)?;
        let limit = Duration::from_secs(argument.u64(0).min(u32::MAX.into()))
            + Duration::from_nanos(argument.u64(8));
        let expired = if limit.is_zero() { libc::EBUSY } else { ETIMEDOUT };
        self.wait(state, Some(limit), expired, |state| {
            let mut held = points.iter().map(|&point| state.holds(&Condition::Timeline(point)));
            Ok(if any { held.any(|held| held) } else { held.all(|held| held) })
        })
    }

    fn wait<'a>(
        &'a self,
        mut state: Guard<'a>,
        limit: Option<Duration>,
        expired: sys::Errno,
        done: impl Fn(&State) -> Result<bool>,
    ) -> Result {
        let start = Instant::now();
        while !done(&state)? {
            let left = limit.unwrap_or(Duration::MAX).checked_sub(start.elapsed());
            state = self.sleep(state, left.ok_or(expired)?.min(Duration::from_secs(60)));
        }
        Ok(())
    }
}

impl State {
    fn serve(&mut self, number: u8, argument: &mut Argument) -> Result {
        match number {
            0x02 => self.get_property(argument),
            0x13 => self.create_context(argument),
            0x14 => self.destroy_context(argument.u32(0)),
            0x15 | 0x20 => self.map_user_memory(argument),
            0x16 => self.read_timestamp(argument),
            0x21 => self.memory.free(self.memory.id_at(argument.u64(0))?),
            0x32 => self.set_property(argument),
            0x33 => self.timestamp_event(argument),
            0x34 => self.allocate_with_id(argument),
            0x35 => self.memory.free(argument.u32(0)),
            0x36 => self.memory_info(argument),
            0x37 => self.sync_cache(argument),
            0x38 => self.counters.get(argument),
            0x39 => self.counters.put(argument),
            0x3a => self.counters.query(&self.memory.program, argument),
            0x3b => {
                require(self.settings.counters_allowed, libc::EPERM)?;
                self.counters.read(&self.memory.program, argument)
            }
            0x3c => self.sync_cache_in_bulk(argument),
            0x3d => self.submit_commands(argument),
            0x45 => self.allocate_object(argument),
            0x46 => self.free_object(argument),
            0x47 => self.object_info(argument),
            0x48 => self.import_object(argument),
            0x49 => self.sync_objects(argument),
            0x4a => self.gpu_command(argument),
            0x4c => self.set_object_info(argument),
            0x56 => self.bind_ranges(argument),
            0x57 => self.aux_command(argument),
            0x58 => self.create_timeline(argument),
            0x5a => self.query_timeline(argument),
            0x5b => self.signal_timelines(argument),
            0x5c => self.timeline_fence(argument),
            0x5d => self.timelines.remove(&argument.u32(0)).map(drop).ok_or(ENODEV),
            0x5f => self.recurring_command(argument),
            _ => Err(ENOTTY),
        }
    }

    /// The lowest id that is not a key.
    pub fn free_id<T>(&self, used: &BTreeMap<u32, T>) -> u32 {
        (self.settings.first_id..).find(|id| !used.contains_key(id)).unwrap_or(0)
    }
}
