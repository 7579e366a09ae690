//! Records submissions, and waits for them.

use gputape_core::record::Value;
use gputape_ioctl::capture::{Device, Ioctl as Call, Scope, Turn, Work, unreplayable};
use gputape_runtime::clock;

use super::pointees::List;
use super::{ask, lasting, objects, polls};
use crate::kinds;
use crate::uapi::*;

/// A [`Work`]'s token is a context and a timestamp. This one stands for no timestamp.
const NONE: u64 = u64::MAX;

/// What the three ioctls that queue work have in common.
struct Request {
    context: u32,
    takes_timestamp: bool,
    /// The first is the waits. Their order is that of the kind's fields.
    lists: [List; 6],
}

pub fn submit(call: &mut Call, ioctl: Ioctl) {
    let mut request = read(call, ioctl);
    let turn = match ioctl {
        Ioctl::GPU_AUX_COMMAND => Turn::wait(call),
        _ => {
            objects::find_unseen_mappings(call);
            Turn::submit(call, Scope::All)
        }
    };
    let [waits, _, commands, ..] = &mut request.lists;
    let mut gate = None;
    if let (Ioctl::GPU_COMMAND, Some(first)) = (ioctl, commands.items().next()) {
        polls::find(call.file.id, first, waits, &mut gate);
    }
    let kind = kinds::of(ioctl);
    let values = request.lists.each_ref().map(|list| list.value(call));
    let ticket = call.enter(&kind, &values[..kind.entry.len() - kinds::ENTRY]);
    call.thread.sync();
    let timestamp = match call.invoke().map_err(|errno| errno.0) {
        Ok(_) | Err(libc::EPROTO) if !request.takes_timestamp => Some(NONE),
        Ok(_) => Some(given_timestamp(call, ioctl).into()),
        // The work was queued all the same, and the driver did not say as what.
        Err(libc::EPROTO) => {
            let queued = read_timestamp(call.device, request.context, timestamp_type::QUEUED);
            Some(queued.map_or(NONE, u64::from))
        }
        Err(_) => None,
    };
    call.exit(&[Value::Word(timestamp.unwrap_or(NONE))]);
    if ioctl == Ioctl::GPU_AUX_COMMAND && timestamp.is_some() {
        let [.., binds, ranges, timelines] = &request.lists;
        binds.items().for_each(|bind: AuxBind| lasting::bound(call, bind.target, ranges));
        lasting::signalled(call, timelines);
    }
    let is_strange = |it: CommandObject| it.size != 0 && !objects::exists(call.file.id, it.gpuaddr);
    if ioctl == Ioctl::GPU_COMMAND
        && timestamp.is_some()
        && request.lists[2].items().any(is_strange)
    {
        unreplayable(call.thread, "KGSL commands in memory that was not seen to be allocated");
    }
    let pending = || request.lists[0].items().filter(|wait| is_pending(call.device, *wait));
    let work = timestamp.filter(|_| ioctl != Ioctl::GPU_AUX_COMMAND).map(|timestamp| Work {
        call: ticket,
        token: [request.context.into(), timestamp],
        blocked: pending().next().is_some(),
        gate: gate.filter(|_| pending().all(|wait| wait.r#type == sync_type::MEMORY)),
    });
    turn.end(call, work);
}

fn given_timestamp(call: &Call, ioctl: Ioctl) -> u32 {
    match ioctl {
        Ioctl::GPU_COMMAND => call.argument::<GpuCommand>().timestamp,
        Ioctl::SUBMIT_COMMANDS => call.argument::<SubmitCommands>().timestamp,
        _ => call.argument::<AuxCommand>().timestamp,
    }
}

fn read(call: &Call, ioctl: Ioctl) -> Request {
    let mut lists: [List; 6] = Default::default();
    let [waits, syncs, commands, objects, ranges, timelines] = &mut lists;
    let mut sync_list = |address, count, size| {
        *syncs = List::packed::<SyncPoint>(call, address, count, size);
        for point in syncs.items::<SyncPoint>() {
            waits.add_waits(call, point.r#type, point.r#priv, point.size);
        }
    };
    let (context, waits_only) = match ioctl {
        Ioctl::GPU_COMMAND => {
            let it: GpuCommand = call.argument();
            sync_list(it.synclist, it.numsyncs, it.syncsize);
            *commands = List::packed::<CommandObject>(call, it.cmdlist, it.numcmds, it.cmdsize);
            *objects = List::packed::<CommandObject>(call, it.objlist, it.numobjs, it.objsize);
            (it.context_id, only_waits(it.flags, it.numcmds as usize, it.numsyncs as usize))
        }
        Ioctl::SUBMIT_COMMANDS => {
            let it: SubmitCommands = call.argument();
            *syncs = List::packed::<OldSyncPoint>(call, it.synclist, it.numsyncs, 0);
            for point in syncs.items::<OldSyncPoint>() {
                waits.add_waits(call, point.r#type, point.r#priv, point.size);
            }
            *commands = List::packed::<IbDescriptor>(call, it.cmdlist, it.numcmds, 0);
            (it.context_id, only_waits(it.flags.into(), it.numcmds as usize, it.numsyncs as usize))
        }
        _ => {
            let it: AuxCommand = call.argument();
            if it.flags & aux_flags::SYNC != 0 {
                sync_list(it.synclist, it.numsyncs, it.syncsize);
            }
            *commands = List::one::<AuxGeneric>(call, it.cmdlist, it.cmdsize.into());
            for AuxGeneric { r#type, r#priv, size, .. } in commands.items() {
                if r#type == aux_type::BIND {
                    *objects = List::one::<AuxBind>(call, r#priv, size);
                    for AuxBind { rangeslist, numranges, rangesize, .. } in objects.items() {
                        *ranges = List::spaced::<BindRange>(call, rangeslist, numranges, rangesize);
                    }
                } else if let Some(list) =
                    List::one::<TimelineList>(call, r#priv, size).items().next()
                {
                    *timelines = List::timelines(call, list);
                }
            }
            (it.context_id, false)
        }
    };
    Request { context, takes_timestamp: !waits_only, lists }
}

fn read_timestamp(device: Device, context_id: u32, kind: u32) -> Option<u32> {
    let request = ReadTimestamp { context_id, r#type: kind, timestamp: 0 };
    // SAFETY: it has no pointers.
    let answer = unsafe { ask(device, Ioctl::CMDSTREAM_READTIMESTAMP_CTXTID, request) };
    answer.ok().map(|answer| answer.timestamp)
}

fn is_pending(device: Device, wait: Wait) -> bool {
    match wait.r#type {
        sync_type::TIMESTAMP => read_timestamp(device, wait.id, timestamp_type::RETIRED)
            .is_some_and(|retired| !reached(retired, wait.value as u32)),
        sync_type::MEMORY => true,
        sync_type::FENCE => {
            let mut poll = libc::pollfd { fd: wait.id as i32, events: libc::POLLIN, revents: 0 };
            // SAFETY: it points to one entry.
            unsafe { libc::poll(&mut poll, 1, 0) == 0 }
        }
        _ => {
            let request = TimelineValue { timeline: wait.id, ..Default::default() };
            // SAFETY: it has no pointers.
            let answer = unsafe { ask(device, Ioctl::TIMELINE_QUERY, request) };
            answer.is_ok_and(|now| now.seqno < wait.value)
        }
    }
}

pub fn wait(device: Device, work: &Work, nanoseconds: u64) -> bool {
    let [context_id, timestamp] = work.token.map(|word| word as u32);
    let is_done = work.token[1] == NONE || has_retired(device, context_id, timestamp, nanoseconds);
    if is_done {
        objects::flush_caches(device);
    }
    is_done
}

/// It polls, because the driver's own wait would take the news of a recovered fault from the program.
fn has_retired(device: Device, context_id: u32, timestamp: u32, nanoseconds: u64) -> bool {
    let start = clock::nanoseconds();
    loop {
        let retired = read_timestamp(device, context_id, timestamp_type::RETIRED);
        let waited = clock::nanoseconds() - start;
        match retired.is_none_or(|retired| reached(retired, timestamp)) {
            false if waited < nanoseconds => {
                gputape_runtime::sys::sleep((waited / 16).min(1_000_000) as u32)
            }
            is_done => return is_done,
        }
    }
}
