//! The replay's contexts and address spaces.

use std::collections::HashMap;
use std::rc::Rc;

use gputape_ioctl::FileId;
use gputape_ioctl::host::replay::Stage;
use gputape_runtime::sys::Errno;

use super::node::Node;
use crate::driver::Ask;
use crate::host::Done;
use crate::host::contexts::{Setting, settings};
use crate::uapi::*;

pub struct Context {
    pub node: Rc<Node>,
    pub id: u32,
}

impl Context {
    pub fn new(node: &Rc<Node>) -> Result<Context, Errno> {
        let id = node.ask(Id::I915_GEM_CONTEXT_CREATE, ContextCreate::default())?.ctx_id;
        Ok(Context { node: node.clone(), id })
    }

    /// Whether the kernel has reset the GPU because of one of its batches.
    pub fn is_guilty(&self) -> bool {
        let stats = ResetStats { ctx_id: self.id, ..Default::default() };
        self.node.ask(Id::I915_GET_RESET_STATS, stats).is_ok_and(|stats| stats.batch_active != 0)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.id != 0 {
            let _ = self
                .node
                .ask(Id::I915_GEM_CONTEXT_DESTROY, ContextDestroy { ctx_id: self.id, pad: 0 });
        }
    }
}

struct Vm {
    node: Rc<Node>,
    id: u32,
}

impl Drop for Vm {
    fn drop(&mut self) {
        let _ = self
            .node
            .ask(Id::I915_GEM_VM_DESTROY, VmControl { vm_id: self.id, ..Default::default() });
    }
}

/// By recorded file and id. Whatever the tape uses and never makes is made on first use.
#[derive(Default)]
pub struct Contexts {
    contexts: HashMap<(FileId, u32), Rc<Context>>,
    vms: HashMap<(FileId, u32), Vm>,
}

impl Contexts {
    pub fn get(&mut self, node: &Rc<Node>, file: FileId, id: u32) -> Result<Rc<Context>, Errno> {
        if let Some(known) = self.contexts.get(&(file, id)) {
            return Ok(known.clone());
        }
        // Each recorded file had a default context, and with it an address space, of its own.
        let context = match id == 0 && !node.is_default_taken.replace(true) {
            true => Context { node: node.clone(), id },
            false => Context::new(node)?,
        };
        Ok(self.contexts.entry((file, id)).or_insert(context.into()).clone())
    }

    fn vm(&mut self, node: &Rc<Node>, file: FileId, id: u32) -> Result<u32, Errno> {
        if let Some(known) = self.vms.get(&(file, id)) {
            return Ok(known.id);
        }
        let made = node.ask(Id::I915_GEM_VM_CREATE, VmControl::default())?.vm_id;
        self.vms.insert((file, id), Vm { node: node.clone(), id: made });
        Ok(made)
    }

    pub fn close(&mut self, file: FileId) {
        self.contexts.retain(|key, _| key.0 != file);
        self.vms.retain(|key, _| key.0 != file);
    }

    pub fn enter(&mut self, call: &Done) {
        match call.id {
            Id::I915_GEM_CONTEXT_DESTROY => {
                self.contexts.remove(&(call.file, call.before::<ContextDestroy>().ctx_id));
            }
            Id::I915_GEM_VM_DESTROY => {
                drop(self.vms.remove(&(call.file, call.before::<VmControl>().vm_id)))
            }
            _ => {}
        }
    }

    pub fn exit(&mut self, node: &Rc<Node>, call: &Done, stage: &mut Stage) -> Result<(), Errno> {
        let file = call.file;
        match call.id {
            Id::I915_GEM_CONTEXT_CREATE => {
                self.contexts.insert(
                    (file, call.after::<ContextCreate>().ctx_id),
                    Context::new(node)?.into(),
                );
            }
            Id::I915_GEM_CONTEXT_CREATE_EXT => {
                let ContextCreateExt { ctx_id, flags, .. } = call.after();
                let mut settings = settings(call);
                settings.retain(|setting| is_playable(setting, stage));
                let mut made = self.create(node, file, flags, &mut settings);
                if matches!(made, Err(Errno(libc::EPERM))) {
                    settings.retain(|setting| !needs_privilege(setting, stage));
                    made = self.create(node, file, flags, &mut settings);
                }
                self.contexts.insert((file, ctx_id), made?.into());
            }
            Id::I915_GEM_CONTEXT_SETPARAM => {
                for mut setting in settings(call)
                    .into_iter()
                    .filter(|it| is_playable(it, stage))
                    .collect::<Vec<_>>()
                {
                    let ctx_id = self.get(node, file, setting.param.ctx_id)?.id;
                    let param = ContextParam { ctx_id, ..self.link(node, file, &mut setting)? };
                    // SAFETY: its pointers are to `setting`.
                    match unsafe { node.ask_with_pointers(Id::I915_GEM_CONTEXT_SETPARAM, param) } {
                        Err(Errno(libc::EPERM)) if needs_privilege(&setting, stage) => {}
                        result => drop(result?),
                    }
                }
            }
            Id::I915_GEM_CONTEXT_GETPARAM => {
                if let ContextParam { ctx_id, param: context_param::VM, value, .. } = call.after() {
                    let id =
                        node.context_param(self.get(node, file, ctx_id)?.id, context_param::VM)?;
                    self.vms.insert((file, value as u32), Vm { node: node.clone(), id: id as u32 });
                }
            }
            Id::I915_GEM_VM_CREATE => {
                let id = call.after::<VmControl>().vm_id;
                self.vms.remove(&(file, id));
                self.vm(node, file, id)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn create(
        &mut self,
        node: &Rc<Node>,
        file: FileId,
        flags: u32,
        settings: &mut [Setting],
    ) -> Result<Context, Errno> {
        let params = settings.iter_mut().map(|setting| self.link(node, file, setting));
        let params = params.map(|param| Ok(SetParam { base: Extension::default(), param: param? }));
        let (mut chain, mut extensions) = (params.collect::<Result<Vec<_>, _>>()?, 0);
        for link in chain.iter_mut().rev() {
            link.base.next_extension = extensions;
            extensions = std::ptr::from_mut(link) as u64;
        }
        let argument = ContextCreateExt { ctx_id: 0, flags, extensions };
        // SAFETY: its pointers are to `chain`, and those there are to `settings`.
        let id =
            unsafe { node.ask_with_pointers(Id::I915_GEM_CONTEXT_CREATE_EXT, argument) }?.ctx_id;
        Ok(Context { node: node.clone(), id })
    }

    /// The parameter for this device, with every pointer replaced by one into the setting.
    fn link(
        &mut self,
        node: &Rc<Node>,
        file: FileId,
        setting: &mut Setting,
    ) -> Result<ContextParam, Errno> {
        let Setting { param, value, extensions } = setting;
        let mut next = 0u64;
        let is_map = param.param == context_param::ENGINES;
        for link in extensions.iter_mut().rev().chain(is_map.then_some(&mut *value)) {
            if let Some(pointer) = link.first_chunk_mut() {
                *pointer = next.to_le_bytes();
            }
            next = link.as_mut_ptr() as u64;
        }
        let value = match param.param {
            context_param::VM => self.vm(node, file, param.value as u32)?.into(),
            context_param::ENGINES | context_param::SSEU => value.as_mut_ptr() as u64,
            _ => param.value,
        };
        Ok(ContextParam { value, ..*param })
    }
}

/// A parameter that this version does not know may hold a pointer, which must not reach the kernel.
fn is_playable(Setting { param, .. }: &Setting, stage: &mut Stage) -> bool {
    /// `I915_CONTEXT_PARAM_LOW_LATENCY`, which older headers lack.
    const LAST_KNOWN: u64 = 0xe;
    let points = matches!(param.param, context_param::ENGINES | context_param::SSEU);
    let is_known = points || param.param <= LAST_KNOWN && param.size == 0;
    if !is_known {
        stage.remark(format!("context parameter {} is not known, and was left out", param.param));
    }
    is_known
}

fn needs_privilege(setting: &Setting, stage: &mut Stage) -> bool {
    let needs = matches!(setting.param.param, context_param::PRIORITY | context_param::BANNABLE);
    if needs {
        stage.remark("a context keeps its usual priority and can be banned, as changing that takes a privilege");
    }
    needs
}
