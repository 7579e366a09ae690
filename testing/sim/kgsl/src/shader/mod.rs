//! Runs compute launches of Adreno 6xx: the instructions that Mesa's compiler emits for tinygrad.
//!
//! A *lane* is one work item, and a *wave* is 64 lanes that run each instruction together. A large
//! work group has several waves, which take turns from one barrier to the next. Small groups share a wave.

mod access;
mod arithmetic;
mod images;
mod pages;
mod program;
mod registers;
mod wave;

use std::collections::HashMap;
use std::sync::Arc;

use self::pages::Pages;
use self::program::Program;
use self::wave::Wave;
use crate::memory::Memory;

const LANES: usize = 64;
/// One 32-bit value for each lane.
type Row = [u32; LANES];
/// One bit for each lane.
type Mask = u64;

/// Why the GPU faulted, in words.
pub type Failure = String;
type Result<T = ()> = std::result::Result<T, Failure>;

const CONTROL: u32 = 0xa9b0;
const LOCAL_MEMORY: u32 = 0xa9b1;
const FIRST_INSTRUCTION: u32 = 0xa9b3;
const CODE: u32 = 0xa9b4;
const PRIVATE_MEMORY: u32 = 0xa9b6;
const CONFIG: u32 = 0xa9bb;
const CODE_SIZE: u32 = 0xa9bc;
const TEXTURES: u32 = 0xa9e6;
const IMAGES: u32 = 0xa9f2;
const MODE: u32 = 0xab00;
const RANGE: u32 = 0xb990;
const ID_REGISTERS: u32 = 0xb997;
const LINEAR_ID_REGISTER: u32 = 0xb998;

/// In place of a register's number, it says that the shader does not want the value.
const UNWANTED: u32 = 0xfc;
const CONSTANTS: usize = 2048;
const LARGEST_GROUP: usize = 1024;
const MOST_CACHED_PROGRAMS: usize = 1024;

/// What a context's commands have set. It lasts from one submission to the next.
#[derive(Default)]
pub struct Processor {
    pub registers: HashMap<u32, u32>,
    constants: Vec<u32>,
    programs: HashMap<Vec<u8>, Arc<Program>>,
}

/// What all the waves of a launch share.
struct Launch<'a> {
    program: &'a Program,
    constants: &'a [u32],
    /// Whether a half constant is a whole one, narrowed. Otherwise two are packed in each.
    narrows_constants: bool,
    textures: u64,
    images: u64,
    group_size: usize,
    /// The local memory of each group that is running, one after another.
    local: Vec<u8>,
    local_size: usize,
    private_size: usize,
    pages: Pages<'a>,
}

fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = mask.trailing_zeros() as usize;
        mask &= mask.wrapping_sub(1);
        (lane < LANES).then_some(lane)
    })
}

/// Item `index` of a grid, whose first axis runs fastest.
fn position(index: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    [index % x, index / x % y, index / x / y].map(|it| it as u32)
}

impl Processor {
    pub fn get(&self, register: u32) -> u32 {
        self.registers.get(&register).copied().unwrap_or(0)
    }

    fn address(&self, register: u32) -> u64 {
        u64::from(self.get(register + 1)) << 32 | u64::from(self.get(register))
    }

    pub fn has_shader(&self) -> bool {
        self.get(CONFIG) & 0x100 != 0
    }

    pub fn set_constants(&mut self, first: usize, words: &[u32]) {
        self.constants.resize(CONSTANTS, 0);
        self.constants.iter_mut().skip(first).zip(words).for_each(|(to, word)| *to = *word);
    }

    fn program(&mut self, memory: &Memory) -> Result<Arc<Program>> {
        let address = self.address(CODE);
        let mut code = vec![0; (self.get(CODE_SIZE) as usize).min(1 << 17) * 128];
        let unmapped = |_| format!("the shader at {address:#x} is not in mapped memory");
        memory.read(address, &mut code).map_err(unmapped)?;
        if self.programs.len() >= MOST_CACHED_PROGRAMS {
            self.programs.clear();
        }
        Ok(self.programs.entry(code).or_insert_with_key(|code| Program::new(code).into()).clone())
    }

    /// With `is_wrong`, one instruction of the shader is changed first.
    pub fn launch(&mut self, memory: &Memory, groups: [u32; 3], is_wrong: bool) -> Result {
        let mut program = self.program(memory)?;
        if is_wrong {
            Arc::make_mut(&mut program).spoil();
        }
        if self.get(CONTROL) >> 31 == 1 && program.uses_half_registers {
            return Err("half registers that overlap whole ones are not simulated".into());
        }
        self.constants.resize(CONSTANTS, 0);
        let size = [2, 12, 22].map(|low| (self.get(RANGE) >> low & 0x3ff) + 1);
        let group_size = size.iter().product::<u32>() as usize;
        if group_size > LARGEST_GROUP {
            return Err(format!("a work group has {group_size} items, and at most 1024 fit"));
        }
        let local_kib = Some(self.get(LOCAL_MEMORY) & 31).filter(|&n| n != 0).map_or(32, |n| n + 1);
        let mut launch = Launch {
            program: &program,
            constants: &self.constants,
            narrows_constants: self.get(MODE) & 1 == 1,
            textures: self.address(TEXTURES),
            images: self.address(IMAGES),
            group_size,
            local: Vec::new(),
            local_size: local_kib as usize * 1024,
            private_size: (self.get(PRIVATE_MEMORY) & 0xff) as usize * 512,
            pages: Pages::new(memory),
        };
        let ran = self.run_groups(&mut launch, groups, size);
        launch.pages.write_back().and(ran)
    }

    fn run_groups(&self, launch: &mut Launch, groups: [u32; 3], size: [u32; 3]) -> Result {
        let group_size = launch.group_size;
        let at_once = (LANES / group_size).max(1);
        launch.local = vec![0; at_once * launch.local_size];
        let mut waves = Vec::from_iter((0..group_size.div_ceil(LANES)).map(|_| Wave::new(launch)));
        let total = groups.into_iter().map(u64::from).fold(1, u64::saturating_mul);
        let [group_id, _, _, local_id] = self.get(ID_REGISTERS).to_le_bytes().map(u32::from);
        let linear_id = self.get(LINEAR_ID_REGISTER) & 0xff;
        let local_ids = Vec::from_iter((0..group_size as u64).map(|item| position(item, size)));
        for first in (0..total).step_by(at_once) {
            let running = (total - first).min(at_once as u64);
            let group_ids = Vec::from_iter((first..first + running).map(|it| position(it, groups)));
            for (index, wave) in waves.iter_mut().enumerate() {
                let items =
                    index * LANES..(index * LANES + LANES).min(group_ids.len() * group_size);
                wave.start(items.len(), self.get(FIRST_INSTRUCTION) as usize);
                for (lane, item) in items.enumerate() {
                    let (group, item) = (item / group_size, item % group_size);
                    let ids = [(group_id, &group_ids[group][..]), (local_id, &local_ids[item][..])];
                    for (register, values) in
                        ids.into_iter().chain([(linear_id, &[item as u32][..])])
                    {
                        if register != UNWANTED {
                            wave.registers.seed(register, lane, values);
                        }
                    }
                }
            }
            while waves.iter().any(Wave::is_running) {
                waves.iter_mut().try_for_each(|wave| wave.run_to_barrier(launch))?;
            }
        }
        Ok(())
    }
}
