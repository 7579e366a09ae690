//! Builds a real call from a recorded one, by the roles of its parameters.

use gputape_core::record::Data;
use gputape_tape::Contents;
use zerocopy::IntoBytes;

use super::library::Platform;
use super::pass::Stop;
use super::pointers::Pointers;
use crate::api::ask::{Api, words};
use crate::api::names::*;
use crate::api::table::MAX_PARAMS;
use crate::api::{Arg, Class, Returns, Role, Signature};
use crate::model::{Call, Twin};

/// The most room that an output array gets.
const MAX_ROOM: u64 = 64 << 20;

/// A call whose every pointer leads to memory of the size that the call implies.
pub(super) struct Issue {
    pub signature: &'static Signature,
    args: [u64; MAX_PARAMS],
    /// What those pointers lead to.
    arrays: Vec<(usize, Box<[u64]>)>,
    pub result: u64,
}

/// Registered wherever the program had a callback. What that did is on the tape as calls.
extern "C" fn ignore() {}

impl Issue {
    /// A call with every argument zero, and room for its status.
    pub fn blank(signature: &'static Signature) -> Issue {
        let mut issue = Issue { signature, args: [0; MAX_PARAMS], arrays: Vec::new(), result: 0 };
        if let Some(index) = signature.find(Role::Errcode) {
            issue.make_room(index, 4);
        }
        issue
    }

    /// Takes each argument of `signature` from the recorded one with the same name and role. Host
    /// pointers, joined strings and updates are left null, for the caller to set.
    pub fn new(
        signature: &'static Signature,
        call: &Call,
        contents: Contents,
        pointers: Pointers,
    ) -> Result<Issue, Stop> {
        let mut issue = Issue::blank(signature);
        let is_recorded = signature.id == call.signature.id;
        for (index, param) in signature.params.iter().enumerate() {
            let same_role = |&from: &usize| {
                std::mem::discriminant(&call.signature.params[from].role)
                    == std::mem::discriminant(&param.role)
            };
            let Some(from) = (if is_recorded {
                Some(index)
            } else {
                call.signature.index(param.name).filter(same_role)
            }) else {
                continue;
            };
            let word = call.words[from];
            match param.role {
                Role::Errcode | Role::Host | Role::Strings(..) | Role::Updates(..) => {}
                Role::Object(_) | Role::Target => issue.args[index] = real(call, word, param.role)?,
                Role::Svm | Role::SvmTarget => issue.args[index] = pointers.real(word).unwrap_or(0),
                Role::Callback(_) if word != 0 => issue.args[index] = ignore as *const () as u64,
                role if role.is_data() => issue.input(index, call, from, contents, pointers)?,
                role if role.is_output() && word != 0 => {
                    let count = |(Arg(room), size): (Arg, usize)| {
                        let room = call.signature.index(signature.params[usize::from(room)].name);
                        room.map_or(0, |room| call.words[room]).saturating_mul(size as u64)
                    };
                    let room = Some(role.room().map_or(8, count)).filter(|&room| room <= MAX_ROOM);
                    issue.make_room(index, room.ok_or(Stop::Pointless)?);
                }
                _ => issue.args[index] = word,
            }
        }
        Ok(issue)
    }

    fn input(
        &mut self,
        index: usize,
        call: &Call,
        from: usize,
        contents: Contents,
        pointers: Pointers,
    ) -> Result<(), Stop> {
        let (role, data) = (call.signature.params[from].role, call.data(from));
        if data == Data::Null {
            return Ok(());
        }
        let bytes =
            if matches!(role, Role::Blob(_)) { contents.read(data) } else { contents.list(data) }?;
        let expected = match (role.length(from), role) {
            (Some((Arg(count), size)), _) => {
                call.words[usize::from(count)].saturating_mul(size as u64)
            }
            (_, Role::Triple) => 24,
            (_, Role::Struct(_, size)) => size.into(),
            _ => bytes.len() as u64,
        };
        // What sizes the host's memory reads these only from the record itself.
        let is_hidden =
            matches!(role, Role::Triple | Role::Struct(..)) && !matches!(data, Data::Inline(_));
        if bytes.len() as u64 != expected || is_hidden {
            return Err(Stop::Cannot(format!(
                "its {} does not have the length that it gives",
                call.signature.params[from].name
            )));
        }
        match role {
            Role::Objects(..) | Role::Waits => {
                let handles = words(&bytes)
                    .map(|handle| real(call, handle, role))
                    .collect::<Result<Vec<_>, _>>()?;
                self.point(index, handles.as_bytes());
            }
            Role::SvmList(_) => {
                let real = |pointer| {
                    pointers.real(pointer).or((pointer == 0).then_some(0)).ok_or(Stop::Orphan)
                };
                self.point(
                    index,
                    words(&bytes).map(real).collect::<Result<Vec<_>, _>>()?.as_bytes(),
                );
            }
            Role::Bytes(_) if self.signature.params[index].name == "pattern" => {
                let mut pattern = bytes.into_owned();
                pointers.to_real(&mut pattern, 0);
                self.point(index, &pattern);
            }
            _ => self.point(index, &bytes),
        }
        Ok(())
    }

    /// Points a parameter at a copy of `bytes`, followed by enough zeros to end any text or list.
    fn point(&mut self, index: usize, bytes: &[u8]) {
        self.make_room(index, bytes.len() as u64 + 16);
        if let Some((_, array)) = self.arrays.last_mut() {
            array.as_mut_bytes()[..bytes.len()].copy_from_slice(bytes);
        }
    }

    fn make_room(&mut self, index: usize, len: u64) {
        let mut array = vec![0u64; len.div_ceil(8).max(1) as usize].into_boxed_slice();
        self.args[index] = array.as_mut_ptr() as u64;
        self.arrays.push((index, array));
    }

    /// Sets a parameter, if the function has it.
    ///
    /// # Safety
    /// A handle is live, a pointer leads to what the call will use, and a length is not greater than
    /// that of its array.
    pub unsafe fn set(&mut self, name: &str, word: u64) {
        if let Some(index) = self.signature.index(name) {
            self.args[index] = word;
        }
    }

    /// Points a parameter at a copy of `bytes`, and sets its length if it has one.
    ///
    /// # Safety
    /// Any handle or pointer in the bytes is valid.
    pub unsafe fn set_array(&mut self, name: &str, bytes: &[u8]) {
        let Some(index) = self.signature.index(name) else { return };
        self.point(index, bytes);
        if let Some((Arg(count), size)) = self.signature.params[index].role.length(index) {
            self.args[usize::from(count)] = (bytes.len() / size) as u64;
        }
    }

    pub fn get(&self, name: &str) -> u64 {
        self.signature.index(name).map_or(0, |index| self.args[index])
    }

    /// The words behind an array parameter, with some zeros after them. Null has none.
    pub fn array(&self, index: usize) -> &[u64] {
        let current = self
            .arrays
            .iter()
            .rev()
            .find(|array| array.0 == index && array.1.as_ptr() as u64 == self.args[index]);
        current.map_or(&[], |array| &array.1)
    }

    /// The handles in a list parameter.
    pub fn list(&self, index: usize) -> &[u64] {
        let count = self.signature.params[index]
            .role
            .length(index)
            .map_or(0, |(Arg(count), _)| self.args[usize::from(count)]);
        self.array(index).get(..count as usize).unwrap_or_default()
    }

    /// Names each device once, since several recorded devices can have one stand-in.
    pub fn merge_devices(&mut self) {
        let params = self.signature.params;
        let Some(index) =
            params.iter().position(|param| matches!(param.role, Role::Objects(Class::Device, _)))
        else {
            return;
        };
        let list = self.list(index);
        let once: Vec<_> = list
            .iter()
            .enumerate()
            .filter(|(at, device)| !list[..*at].contains(device))
            .map(|(_, device)| *device)
            .collect();
        if once.len() != list.len() {
            // SAFETY: these handles were in the list already.
            unsafe { self.set_array(params[index].name, once.as_bytes()) };
        }
    }

    pub fn stop_blocking(&mut self) {
        if let Some(index) = self.signature.find(Role::Blocking) {
            self.args[index] = 0;
        }
    }

    pub fn want_event(&mut self) {
        if let Some(index) = self.signature.find(Role::NewEvent)
            && self.args[index] == 0
        {
            self.make_room(index, 8);
        }
    }

    /// The event that the command made, or 0.
    pub fn event(&self) -> u64 {
        self.signature
            .find(Role::NewEvent)
            .and_then(|index| self.array(index).first().copied())
            .unwrap_or(0)
    }

    /// Makes the call, and returns its status.
    pub fn run(&mut self, platform: &Platform) -> i64 {
        // SAFETY: `new` and the setters keep every handle, pointer and length valid.
        let Some(result) = (unsafe { platform.call(self.signature.id, &self.args) }) else {
            return CL_INVALID_OPERATION;
        };
        self.result = result;
        match (self.signature.returns, self.signature.find(Role::Errcode)) {
            (Returns::Status, _) => result as i64,
            (_, Some(errcode)) => self.array(errcode)[0] as i32 as i64,
            (Returns::New(_), None) if result == 0 => CL_OUT_OF_RESOURCES,
            _ => CL_SUCCESS,
        }
    }

    /// Gives the objects that the recorded call made the handles that this one made.
    pub fn adopt(&self, call: &Call, target: usize) {
        let mut handles = Vec::from_iter(
            matches!(self.signature.returns, Returns::New(_)).then_some(self.result),
        );
        for (index, param) in self.signature.params.iter().enumerate() {
            if matches!(param.role, Role::NewEvent | Role::OutObjects(..)) {
                handles.extend(self.array(index));
            }
        }
        for (object, handle) in call.created().iter().zip(handles) {
            object.twin.set((handle != 0).then_some(Twin { handle, target }));
        }
    }
}

/// The real handle for a recorded one. Only a call that failed may have one of the wrong class.
fn real(call: &Call, handle: u64, role: Role) -> Result<u64, Stop> {
    let object = call.find(handle).filter(|object| Some(object.class) == role.class());
    match object.map(|object| (object.twin.get(), object.made_by)) {
        _ if handle == 0 => Ok(0),
        Some((Some(twin), _)) => Ok(twin.handle),
        Some((None, Some(_))) => Err(Stop::Orphan),
        None if call.succeeded() => Err(Stop::Orphan),
        _ => Err(Stop::Pointless),
    }
}
