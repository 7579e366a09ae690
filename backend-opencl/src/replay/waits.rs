//! Every way of waiting for commands, and the user events that can hold them up.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use gputape_tape::Ending;

use super::devices::Target;
use super::event::Event;
use super::host::Window;
use super::library::Platform;
use super::pass::{Job, Pass, Stop};
use crate::api::ask::Api;
use crate::api::names::*;
use crate::api::{Class, Id, Op};
use crate::model::{Call, Object};

/// How long to wait for commands that may never end: behind an unset user event, and otherwise.
const BRIEFLY: Duration = Duration::from_millis(250);
pub(super) const PATIENTLY: Duration = Duration::from_secs(10);

/// With more than this held for unfinished uploads, the replay waits for the oldest.
const MAX_HELD_BYTES: u64 = 128 << 20;

/// The serials of user events.
type Gates = BTreeSet<u64>;

/// Calls are named by their tickets here.
#[derive(Default)]
pub(super) struct Waits {
    pub at_exit: HashMap<u64, Vec<Event>>,
    /// What is complete once the callback that a call registered runs.
    pub for_callback: HashMap<u64, Event>,
    /// Commands whose completion the tape notes.
    followed: HashMap<u64, (Event, Gates)>,
    /// The unset user events that each queue and each event is behind, by serial.
    gates: HashMap<u64, Gates>,
    /// Unfinished commands, with the host memory that they use.
    held: VecDeque<(Event, Option<Window>)>,
    held_bytes: u64,
    /// The program's queues, by serial.
    queues: HashMap<u64, (&'static Platform, u64)>,
    /// A queue of our own for each context that has needed one, with its target.
    private: HashMap<u64, (usize, u64)>,
    unset_user_events: u64,
    /// On a tape that did not end well: the launches that may be running, with their numbers and kernels.
    launches: VecDeque<(Event, u64, Rc<str>)>,
}

impl Waits {
    pub fn has_unset_user_events(&self) -> bool {
        self.unset_user_events != 0
    }

    /// Whether a command that has been queued is behind an unset user event.
    pub fn is_held_back(&self, call: &Call) -> bool {
        call.all_objects().any(|object| self.gates.contains_key(&object.serial))
    }

    pub fn launched(&mut self, event: Event, number: u64, kernel: Rc<str>) {
        while self.launches.pop_front_if(|(event, ..)| event.has_ended()).is_some() {}
        self.launches.push_back((event, number, kernel));
    }

    pub fn callback(&mut self, ticket: u64) {
        if let Some(event) = self.for_callback.remove(&ticket) {
            event.wait();
        }
    }

    pub fn complete(&mut self, ticket: u64) {
        if let Some((event, _)) = self.followed.remove(&ticket) {
            event.wait();
        }
    }

    /// A command has been queued. `followed` is its event, if the tape notes its completion.
    pub fn queued(&mut self, call: &Call, followed: Option<Event>) {
        let gates = if self.has_unset_user_events() { self.pass_gates(call) } else { Gates::new() };
        if let Some(event) = followed {
            self.followed.insert(call.raw.ticket(), (event, gates));
        }
    }

    /// The unset user events that a command is behind. Whatever follows it is behind them too.
    fn pass_gates(&mut self, call: &Call) -> Gates {
        let gates: Gates = call
            .all_objects()
            .filter_map(|object| self.gates.get(&object.serial))
            .flatten()
            .copied()
            .collect();
        let in_order = |queue: &&Rc<Object>| {
            queue.queue_properties() & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0
                || call.signature.name.contains("Barrier")
        };
        let behind = call.first(Class::Queue).filter(in_order).into_iter().chain(call.created());
        self.gates.extend(
            behind.filter(|_| !gates.is_empty()).map(|object| (object.serial, gates.clone())),
        );
        gates
    }

    /// Lets the commands that reach shared memory end, if they can. Says whether any could have run.
    pub fn catch_up(&self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        let free = || self.followed.values().filter(|(_, gates)| gates.is_empty());
        for (event, _) in free() {
            if !event.ends_by(deadline) {
                break;
            }
        }
        self.followed.is_empty() || free().next().is_some()
    }

    /// Keeps host memory until its command has ended.
    pub fn hold(&mut self, event: Event, window: Option<Window>) {
        let size =
            |window: &Option<Window>| window.as_ref().map_or(0, |window| window.region().size());
        self.held_bytes += size(&window);
        self.held.push_back((event, window));
        while let Some((event, window)) = self.held.front() {
            // Waiting early is safe unless the command needs something that a later call does.
            if self.held_bytes > MAX_HELD_BYTES
                && self.held.len() > 1
                && self.unset_user_events == 0
            {
                event.wait();
            } else if !event.has_ended() {
                break;
            }
            self.held_bytes -= size(window);
            self.held.pop_front();
        }
    }

    pub fn queue_made(&mut self, platform: &'static Platform, queue: &Object) {
        if let Some(twin) = queue.twin.get().filter(|_| {
            queue.queue_properties() & (CL_QUEUE_ON_DEVICE | CL_QUEUE_RECORDABLE_QCOM) == 0
        }) {
            self.queues.insert(queue.serial, (platform, twin.handle));
        }
    }

    pub fn queue_released(&mut self, queue: &Object) {
        let Some((platform, queue)) = self.queues.remove(&queue.serial) else { return };
        // SAFETY: the program has not released it yet.
        if let Ok(last) = unsafe { Event::marker(platform, queue, &[]) } {
            self.hold(last, None);
        }
    }

    pub fn context_released(&mut self, platform: &Platform, context: &Object) {
        if let Some((_, queue)) = self.private.remove(&context.serial) {
            // SAFETY: the queue is ours.
            unsafe { platform.call(Id::clReleaseCommandQueue, &[queue]) };
        }
    }

    /// A queue that no user event can hold up.
    pub fn private_queue(
        &mut self,
        targets: &[Target],
        object: &Object,
    ) -> Option<(&'static Platform, u64)> {
        let context = object.owner(Class::Context)?;
        let (twin, device) = (context.twin.get()?, context.owner(Class::Device)?.twin.get()?);
        let platform = targets[twin.target].device.platform;
        let make = || {
            // SAFETY: the object keeps its context alive, and that its device.
            let queue = unsafe {
                platform.call(Id::clCreateCommandQueue, &[twin.handle, device.handle, 0, 0])
            };
            (twin.target, queue.unwrap_or(0))
        };
        Some((platform, self.private.entry(context.serial).or_insert_with(make).1))
            .filter(|queue| queue.1 != 0)
    }

    /// Waits for everything that is queued, and says whether that ended in time.
    pub fn drain(&mut self, patience: Option<Duration>) -> bool {
        let patience = if self.unset_user_events == 0 { patience } else { Some(BRIEFLY) };
        // SAFETY: these are the queues that the program still has.
        let marker = |&(platform, queue)| unsafe { Event::marker(platform, queue, &[]) }.ok();
        let markers: Vec<_> = self.queues.values().filter_map(marker).collect();
        let mut events = markers.iter().chain(self.held.iter().map(|held| &held.0));
        match patience.map(|patience| Instant::now() + patience) {
            Some(deadline) => events.all(|event| event.ends_by(deadline)),
            None => {
                for event in events {
                    event.wait();
                }
                true
            }
        }
    }

    pub fn release(&mut self, targets: &[Target]) {
        for (target, queue) in std::mem::take(self).private.into_values() {
            // SAFETY: the queue is ours.
            unsafe { targets[target].device.platform.call(Id::clReleaseCommandQueue, &[queue]) };
        }
    }
}

impl Pass<'_> {
    /// `clFinish` and `clWaitForEvents`.
    pub fn wait(&mut self, job: Job) -> Result<i64, Stop> {
        let mut issue = self.issue(job)?;
        let waited = matches!(
            job.call.status(),
            Some(CL_SUCCESS | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        );
        if job.call.raw.alone || !waited {
            return Ok(issue.run(job.platform()));
        }
        // SAFETY: the recorded call accepted these objects, and these are their live twins.
        let events = unsafe {
            match job.call.signature.op {
                Op::Finish => Event::marker(job.platform(), issue.get("command_queue"), &[])
                    .map(|marker| vec![marker]),
                _ => Ok(issue
                    .list(1)
                    .iter()
                    .filter(|&&event| event != 0)
                    .map(|&event| Event::share(job.platform(), event))
                    .collect()),
            }
        };
        match events {
            Ok(events) => {
                self.waits.at_exit.insert(job.ticket(), events);
                Ok(job.call.status().unwrap_or(CL_SUCCESS))
            }
            Err(status) => Ok(status),
        }
    }

    /// A poll that saw its command complete becomes a wait. Any other could go either way.
    pub fn poll(&mut self, job: Job) -> Result<i64, Stop> {
        let event = job
            .call
            .object(0)
            .filter(|event| event.class == Class::Event)
            .and_then(|event| event.twin.get());
        let event =
            event.filter(|_| job.call.saw_completion(self.contents())).ok_or(Stop::Pointless)?;
        // SAFETY: the program holds the event.
        self.waits
            .at_exit
            .insert(job.ticket(), vec![unsafe { Event::share(job.platform(), event.handle) }]);
        Ok(CL_SUCCESS)
    }

    pub fn finish_waiting(&mut self, call: &Call, events: &[Event]) {
        let status = events.iter().map(Event::wait).min().unwrap_or(CL_SUCCESS);
        // Which commands an error in a user event spreads to is up to the driver, and a poll
        // succeeds whatever it sees.
        if self.counting
            && Some(status) != call.status()
            && !self.survey.failed_user_events
            && call.signature.op != Op::Poll
        {
            self.status_differs(call, status, Vec::new());
        }
    }

    pub fn user_event(&mut self, job: Job) -> Result<i64, Stop> {
        let mut issue = self.issue(job)?;
        let status = self.run_issue(job, &mut issue);
        if status == CL_SUCCESS {
            let change = if job.call.signature.op == Op::UserEvent { 1 } else { -1 };
            self.waits.unset_user_events =
                self.waits.unset_user_events.saturating_add_signed(change);
            self.waits.gates.extend(
                job.call.created().iter().map(|event| (event.serial, [event.serial].into())),
            );
            if let Some(event) = job.call.first(Class::Event) {
                let followed = self.waits.followed.values_mut().map(|(_, gates)| gates);
                for gates in self.waits.gates.values_mut().chain(followed) {
                    gates.remove(&event.serial);
                }
                self.waits.gates.retain(|_, gates| !gates.is_empty());
            }
        }
        if self.waits.unset_user_events == 0 {
            self.forget_uploads();
        }
        Ok(status)
    }

    pub fn ended_well(&self) -> bool {
        matches!(self.tape.facts.ending, Some(Ending::Exited(_))) && !self.survey.unfinished
    }

    /// Says whether the device is idle. A program that hung or was killed may have left a launch that never ends.
    pub fn wait_for_the_rest(&mut self) -> bool {
        let limit = self.options.limit;
        let has_ended = |(event, ..): &&(Event, _, _)| event.ends_by(Instant::now() + limit);
        let hung = self.waits.launches.iter().find(|launch| !has_ended(launch));
        let what = match hung.map(|(_, number, kernel)| (*number, kernel.clone())) {
            Some((number, kernel)) => {
                self.observer.launch(number, &kernel);
                format!("launch {number}, of kernel {kernel},")
            }
            None if self.waits.drain((!self.ended_well()).then_some(limit)) => return true,
            None if self.waits.has_unset_user_events() => {
                self.counts.abandoned = true;
                return false;
            }
            None => "the last command".into(),
        };
        let seconds = limit.as_secs_f64();
        let reason =
            format!("{what} does not end: it still ran after {seconds} s (--timeout waits longer)");
        self.counts.tally.stop = Some(gputape_engine::Stop::Failed(reason));
        false
    }
}
