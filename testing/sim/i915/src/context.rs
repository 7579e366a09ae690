//! Contexts, their engine maps, and address spaces.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use libc::{EINVAL, ENODEV, ENOENT};

use crate::device::Table;
use crate::ioctl::Call;
use crate::kernel::settings;
use crate::memory::Object;
use crate::params::ENGINE_CLASSES;
use crate::scheduler::Fence;
use crate::uapi::{self, *};
use crate::{Result, require, sys};

const GTT_SIZE: u64 = 0x3;
const NO_ERROR_CAPTURE: u64 = 0x4;
const BANNABLE: u64 = 0x5;
const PRIORITY: u64 = 0x6;
const SSEU: u64 = 0x7;
const RECOVERABLE: u64 = 0x8;
const VM: u64 = 0x9;
const ENGINES: u64 = 0xa;
const PERSISTENCE: u64 = 0xb;
const PROTECTED_CONTENT: u64 = 0xd;

/// Where objects are bound, by address, with the room that each takes.
pub type Vm = RefCell<BTreeMap<u64, (u64, Weak<Object>)>>;

#[derive(Default)]
pub struct Context {
    pub vm: Rc<Vm>,
    /// Each slot's engine class, if the program gave an engine map.
    pub engines: Option<Vec<Option<u16>>>,
    values: BTreeMap<u64, u64>,
    /// The last submission to each slot, behind which the next one queues.
    pub last: BTreeMap<u64, Fence>,
    /// Once it has been used, its address space and engines are fixed.
    pub used: bool,
    pub banned: bool,
}

impl Context {
    fn set(&mut self, vms: &Table<Rc<Vm>>, param: &ContextParam) -> Result {
        match param.name {
            VM | ENGINES if self.used => return Err(EINVAL),
            VM if settings().generation < 8 => return Err(ENODEV),
            VM => self.vm = vms.get(param.value.try_into().map_err(|_| ENOENT)?)?.clone(),
            ENGINES => self.engines = Some(engine_map(param)?),
            PRIORITY if !(-1023..=1023).contains(&(param.value as i64)) => return Err(EINVAL),
            NO_ERROR_CAPTURE | BANNABLE | PRIORITY | RECOVERABLE | PERSISTENCE => {
                require(param.size == 0, EINVAL)?;
                self.values.insert(param.name, param.value);
            }
            SSEU | PROTECTED_CONTENT => return Err(ENODEV),
            _ => return Err(EINVAL),
        }
        Ok(())
    }
}

fn engine_map(param: &ContextParam) -> Result<Vec<Option<u16>>> {
    let class = |engine: [u16; 2]| match engine {
        [u16::MAX, u16::MAX] => Ok(None),
        [class @ ..ENGINE_CLASSES, 0] => Ok(Some(class)),
        _ => Err(ENOENT),
    };
    require((8..=8 + 4 * 64).contains(&param.size) && param.size.is_multiple_of(4), EINVAL)?;
    let engines = sys::get_all(param.value.wrapping_add(8), u64::from(param.size - 8) / 4)?;
    let mut map = engines.into_iter().map(class).collect::<Result<Vec<_>>>()?;
    for (name, body) in uapi::extensions(sys::get(param.value)?)? {
        // Load balancing. Bonds and parallel submission need hardware that this is not.
        require(name == 0, ENODEV)?;
        let [slot, siblings]: [u16; 2] = sys::get(body)?;
        let slot = map.get_mut(usize::from(slot)).ok_or(EINVAL)?;
        require(slot.is_none(), libc::EEXIST)?;
        for sibling in sys::get_all(body + 16, siblings.into())? {
            *slot = class(sibling)?;
        }
    }
    Ok(map)
}

impl Call {
    pub fn create_context(&mut self, args: &mut ContextCreate) -> Result {
        require(args.flags & !3 == 0, EINVAL)?;
        let (file, mut context) = (self.file(), Context::default());
        for (name, body) in uapi::extensions(if args.flags & 1 != 0 { args.extensions } else { 0 })?
        {
            let param: ContextParam = sys::get(body)?;
            require(name == 0 && param.id == 0, EINVAL)?;
            context.set(&file.vms, &param)?;
        }
        args.id = file.contexts.add(context);
        Ok(())
    }

    pub fn destroy_context(&mut self, args: &mut Pair) -> Result {
        require(args.value == 0, EINVAL)?;
        require(args.handle != 0, ENOENT)?;
        self.file().contexts.remove(args.handle, ENOENT)
    }

    pub fn set_context_param(&mut self, args: &mut ContextParam) -> Result {
        let file = self.file();
        file.contexts.get_mut(args.id)?.set(&file.vms, args)
    }

    pub fn get_context_param(&mut self, args: &mut ContextParam) -> Result {
        let file = self.file();
        let context = file.contexts.get(args.id)?;
        let set = context.values.get(&args.name).copied();
        args.value = match args.name {
            GTT_SIZE => settings().address_space(),
            VM if settings().generation >= 8 => file.vms.add(context.vm.clone()).into(),
            BANNABLE | RECOVERABLE | PERSISTENCE => set.unwrap_or(1),
            NO_ERROR_CAPTURE | PRIORITY | PROTECTED_CONTENT => set.unwrap_or(0),
            VM | SSEU => return Err(ENODEV),
            _ => return Err(EINVAL),
        };
        args.size = 0;
        Ok(())
    }

    pub fn create_vm(&mut self, args: &mut VmControl) -> Result {
        require(settings().generation >= 8, ENODEV)?;
        require(args.flags == 0 && args.extensions == 0, EINVAL)?;
        args.id = self.file().vms.add(Rc::default());
        Ok(())
    }

    pub fn destroy_vm(&mut self, args: &mut VmControl) -> Result {
        require(args.flags == 0 && args.extensions == 0, EINVAL)?;
        self.file().vms.remove(args.id, ENOENT)
    }

    pub fn reset_stats(&mut self, args: &mut ResetStats) -> Result {
        let guilty = self.file().contexts.get(args.id)?.banned.into();
        (args.resets, args.active, args.pending) = (0, guilty, 0);
        Ok(())
    }
}
