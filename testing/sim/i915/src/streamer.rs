//! The command streamer. It follows batches and performs the commands that write memory.
//! No shader runs.

use std::collections::BTreeMap;
use std::rc::Rc;

use zerocopy::IntoBytes;

use crate::kernel::settings;
use crate::memory::Object;
use crate::{blitter, params};

pub const ADDRESS_MASK: u64 = (1 << 48) - 1;

/// How many commands a batch may run before others get their turn.
const QUANTUM: usize = 1 << 20;

const BATCH_END: u32 = 0x0a;
const BATCH_START: u32 = 0x31;
const TIMESTAMP_REGISTER: u32 = 0x358;

pub struct Binding {
    pub address: u64,
    pub object: Rc<Object>,
}

/// The objects that a submission listed. Anywhere else, reads give zeros and writes are lost.
pub struct Space {
    pub bindings: Vec<Binding>,
    /// The `wrong` fault: each write has one bit flipped.
    faulty: bool,
}

impl Space {
    fn find(&self, address: u64) -> Option<(&Object, u64)> {
        self.bindings.iter().find_map(|binding| {
            let offset = (address & ADDRESS_MASK).checked_sub(binding.address)?;
            (offset < binding.object.size).then_some((&*binding.object, offset))
        })
    }

    /// Returns whether there is memory there.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> bool {
        self.find(address).is_some_and(|(object, offset)| object.read(offset, bytes).is_ok())
    }

    pub fn write(&self, address: u64, bytes: &[u8]) {
        let Some(((object, offset), first)) = self.find(address).zip(bytes.first()) else { return };
        let _ = object.write(offset, bytes);
        if self.faulty {
            let _ = object.write(offset, &[first ^ 0x40]);
        }
    }

    fn dword(&self, address: u64) -> u32 {
        let mut value = 0u32;
        self.read(address, value.as_mut_bytes());
        value
    }
}

/// One command's dwords. Those past its end read as 0.
#[derive(Default)]
pub struct Command(pub Vec<u32>);

impl Command {
    pub fn at(&self, index: usize) -> u32 {
        self.0.get(index).copied().unwrap_or(0)
    }

    /// The address at this dword, and the index of the dword after it.
    pub fn address(&self, index: usize) -> (u64, usize) {
        let wide = settings().generation >= 8;
        let high = if wide { u64::from(self.at(index + 1)) << 32 } else { 0 };
        (u64::from(self.at(index)) | high, index + 1 + usize::from(wide))
    }

    fn tail(&self, index: usize) -> &[u8] {
        self.0.get(index..).unwrap_or(&[]).as_bytes()
    }
}

/// A place in a batch.
#[derive(Clone)]
pub struct Cursor {
    pub next: u64,
    /// Where a second-level batch returns to.
    caller: Option<u64>,
}

impl Cursor {
    /// Reads a command and moves on. Returns false at the batch's end, or that of its memory.
    pub fn fetch(&mut self, space: &Space, command: &mut Command) -> bool {
        let mut header = 0u32;
        if !space.read(self.next, header.as_mut_bytes()) {
            return false;
        }
        command.0.clear();
        command.0.resize(length(header), header);
        if command.0.len() > 1 && !space.read(self.next, command.0.as_mut_bytes()) {
            return false;
        }
        self.next += 4 * command.0.len() as u64;
        match header >> 23 {
            BATCH_END => return self.caller.take().map(|caller| self.next = caller).is_some(),
            BATCH_START => {
                self.caller = (header & 1 << 22 != 0).then_some(self.next).or(self.caller);
                self.next = command.address(1).0 & ADDRESS_MASK & !3;
            }
            _ => {}
        }
        true
    }
}

fn length(header: u32) -> usize {
    let counted = |mask: u32| (header & mask) as usize + 2;
    match (header >> 29, header >> 23, header >> 16) {
        (0, ..0x10, _) | (3, _, 0x6800..0x7000) => 1,
        (0, 0x20, _) => counted(0x3ff),
        (0, 0x12 | 0x13 | 0x26 | 0x28, _) => counted(0x3f),
        (3, _, 0x7104 | 0x7105 | 0x7208) => counted(0xff),
        (3, _, 0x7000..0x7800) => counted(0xfff),
        (3, _, 0x7917) => counted(0x1ff),
        _ => counted(0xff),
    }
}

pub struct Streamer {
    pub space: Space,
    pub cursor: Cursor,
    /// How many it has performed.
    pub commands: u64,
    registers: BTreeMap<u32, u32>,
}

impl Streamer {
    pub fn new(bindings: Vec<Binding>, start: u64, faulty: bool) -> Self {
        let cursor = Cursor { next: start, caller: None };
        Self { space: Space { bindings, faulty }, cursor, commands: 0, registers: BTreeMap::new() }
    }

    /// Runs for a while. Returns whether the batch has ended.
    pub fn run(&mut self) -> bool {
        let mut command = Command::default();
        for _ in 0..QUANTUM {
            let before = self.cursor.clone();
            if !self.cursor.fetch(&self.space, &mut command) {
                return true;
            }
            if self.must_wait(&command) {
                self.cursor = before;
                break;
            }
            self.perform(&command);
            self.commands += 1;
        }
        false
    }

    /// Whether this is an `MI_SEMAPHORE_WAIT` on memory that does not yet satisfy it.
    fn must_wait(&self, command: &Command) -> bool {
        let header = command.at(0);
        if header >> 23 != 0x1c || header & 1 << 16 != 0 {
            return false;
        }
        let order = self.space.dword(command.address(2).0).cmp(&command.at(1));
        let met = [
            order.is_gt(),
            order.is_ge(),
            order.is_lt(),
            order.is_le(),
            order.is_eq(),
            order.is_ne(),
        ];
        met.get(header as usize >> 12 & 7) == Some(&false)
    }

    fn register(&self, offset: u32) -> u32 {
        match offset & 0xfff {
            TIMESTAMP_REGISTER => params::timestamp() as u32,
            _ => self.registers.get(&offset).copied().unwrap_or(0),
        }
    }

    fn perform(&mut self, command: &Command) {
        let (header, space) = (command.at(0), &self.space);
        match header >> 23 {
            // MI_STORE_DATA_IMM
            0x20 => {
                let (address, _) = command.address(if settings().generation >= 8 { 1 } else { 2 });
                space.write(address & !3, command.tail(3));
            }
            // MI_LOAD_REGISTER_IMM
            0x22 => {
                let pairs = command.0[1..].chunks_exact(2);
                self.registers.extend(pairs.map(|pair| (pair[0], pair[1])));
            }
            // MI_STORE_REGISTER_MEM
            0x24 => space.write(command.address(2).0, self.register(command.at(1)).as_bytes()),
            // MI_FLUSH_DW
            0x26 => self.post_sync(header >> 14, command, 1),
            // MI_LOAD_REGISTER_MEM
            0x29 => drop(self.registers.insert(command.at(1), space.dword(command.address(2).0))),
            // MI_LOAD_REGISTER_REG
            0x2a => drop(self.registers.insert(command.at(2), self.register(command.at(1)))),
            // MI_COPY_MEM_MEM
            0x2e => space.write(command.address(1).0, space.dword(command.address(3).0).as_bytes()),
            // MI_ATOMIC, on a dword
            0x2f => {
                let (address, operand) = (command.address(1).0, command.at(3));
                let old = space.dword(address);
                let new = match header >> 8 & 0xff {
                    1 => old & operand,
                    2 => old | operand,
                    3 => old ^ operand,
                    4 => operand,
                    5 => old.wrapping_add(1),
                    6 => old.wrapping_sub(1),
                    7 => old.wrapping_add(operand),
                    8 => old.wrapping_sub(operand),
                    _ => return,
                };
                space.write(address, new.as_bytes());
            }
            // PIPE_CONTROL
            _ if header >> 16 == 0x7a00 => self.post_sync(command.at(1) >> 14, command, 2),
            _ if header >> 29 == 2 => blitter::perform(space, command),
            _ => {}
        }
    }

    fn post_sync(&self, operation: u32, command: &Command, index: usize) {
        let (address, data) = command.address(index);
        match operation & 3 {
            1 => self.space.write(address & !3, command.tail(data)),
            // The count of pixels that passed the depth test, of which there are none.
            2 => self.space.write(address & !7, &[0; 8]),
            3 => self.space.write(address & !7, params::timestamp().as_bytes()),
            _ => {}
        }
    }
}
