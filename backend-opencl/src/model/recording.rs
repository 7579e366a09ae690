//! The updates that an enqueue makes to the launches of one of Qualcomm's recordings.
//!
//! They last: a later enqueue runs each launch as the last update left it.

use std::rc::Rc;

use gputape_core::record::Data;
use gputape_tape::{Contents, MissingContents};

use super::{Argument, Call, Detail, Model, kernel};
use crate::api::updates::{Changed, Entry};
use crate::api::{Class, Role, ask};

pub struct Update {
    /// The parameter whose array has it, and the launch's place in the recording.
    pub parameter: usize,
    pub place: usize,
    pub change: Change,
}

pub enum Change {
    /// An index, and the size that the program gave.
    Argument(u32, u64, Argument),
    Offset([u64; 3]),
    Global([u64; 3]),
    Local(Option<[u64; 3]>),
    ExecInfo(u32, Vec<u8>),
}

impl Call {
    /// The updates of a `clEnqueueRecordingQCOM`. Each is for a launch that the recording has.
    pub fn updates(
        &self,
        model: &Model,
        contents: Contents,
    ) -> Result<Vec<Update>, MissingContents> {
        let (mut updates, mut launches) = (Vec::new(), None);
        for (parameter, param) in self.signature.params.iter().enumerate() {
            let (Role::Updates(changed, _), data) = (param.role, self.data(parameter)) else {
                continue;
            };
            let bytes = if data == Data::Null { continue } else { contents.list(data)? };
            let (launches, mut rest) =
                (launches.get_or_insert_with(|| self.deferred()), &bytes[..]);
            while !rest.is_empty() {
                let entry = Entry::read(&mut rest).ok_or(MissingContents::Damaged)?;
                let place = entry.place as usize;
                let launch = launches.get(place).ok_or(MissingContents::Damaged)?;
                let change =
                    change(model, launch, changed, entry).ok_or(MissingContents::Damaged)?;
                updates.push(Update { parameter, place, change });
            }
        }
        Ok(updates)
    }
}

fn change(model: &Model, launch: &Call, changed: Changed, entry: Entry) -> Option<Change> {
    let Entry { index, size, value, .. } = entry;
    let sizes = value.map(|value| {
        let mut sizes = [0; 3];
        sizes.iter_mut().zip(ask::words(value)).for_each(|(size, given)| *size = given);
        sizes
    });
    Some(match changed {
        Changed::Arguments => {
            let parameter = launch.first(Class::Kernel)?.kernel()?.parameters().get(index as usize);
            let size = value.map_or(size, |value| value.len() as u64);
            Change::Argument(index, size, model.argument(launch.process(), parameter, size, value))
        }
        Changed::SvmArguments => {
            Change::Argument(index, 0, model.pointer_argument(launch.process(), sizes?[0]))
        }
        Changed::Offsets => Change::Offset(sizes?),
        Changed::GlobalSizes => Change::Global(sizes?),
        Changed::LocalSizes => Change::Local(sizes),
        Changed::ExecInfo => Change::ExecInfo(index, value.unwrap_or_default().into()),
    })
}

/// Gives each launch of the recording the memory that its new arguments name.
pub(super) fn update(model: &Model, call: &Call, contents: Contents) {
    let Some(Detail::CommandBuffer(launches)) =
        call.first(Class::CommandBuffer).map(|it| &it.detail)
    else {
        return;
    };
    for Update { place, change, .. } in call.updates(model, contents).unwrap_or_default() {
        let (key, objects) = match change {
            Change::Argument(index, _, argument) => {
                (index.into(), model.named_by(call.process(), argument))
            }
            Change::ExecInfo(name, bytes) => {
                (u64::from(name) << 32, model.named_by(call.process(), Argument::Value(bytes)))
            }
            _ => continue,
        };
        let old = launches.borrow()[place].clone();
        let mut new = old.without_buffer();
        if let Some((launch, kernel)) =
            new.launch.as_mut().zip(old.first(Class::Kernel).and_then(|it| it.kernel()))
        {
            launch.uses.retain(|used| used.key != key);
            launch.uses.extend(objects.into_iter().filter_map(|it| kernel::using(kernel, key, it)));
        }
        launches.borrow_mut()[place] = Rc::new(new);
    }
}
