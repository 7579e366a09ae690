//! The command processor. It follows indirect buffers, waits on memory, performs the packets that
//! write or copy memory, and starts compute launches.

use std::collections::VecDeque;

use libc::EFAULT;

use crate::counters::{Counters, Work};
use crate::memory::Memory;
use crate::settings::{Fault, Settings};
use crate::shader::{Failure, Processor};
use crate::submit::Buffer;
use crate::sys::{self, Result, require};

const DEEPEST: usize = 4;
/// Packets in one turn, so that an endless chain leaves the device usable.
const TURN: usize = 1 << 16;
const ALWAYS_ON_COUNTERS: [u32; 2] = [0x04d2, 0x0980];

/// The 19.2 MHz clock.
pub fn ticks() -> u64 {
    sys::monotonic_ns() / 625 * 12
}

/// What commands run on.
pub struct Gpu<'a> {
    pub memory: &'a Memory,
    pub settings: &'a Settings,
    pub counters: &'a Counters,
    pub processor: &'a mut Processor,
}

/// The commands of one submission, on their way through the processor.
pub struct Run {
    pub fault: Option<Fault>,
    pub work: Work,
    /// In ticks, or 0 before the start.
    pub started: u64,
    buffers: VecDeque<Buffer>,
    /// The words left in each open buffer, outermost first.
    stack: Vec<VecDeque<u32>>,
    waiting: Option<Poll>,
}

pub enum Progress {
    Unfinished,
    Finished,
    Faulted,
}

struct Poll {
    function: u32,
    address: u64,
    reference: u32,
    mask: u32,
}

impl Poll {
    fn is_over(&self, memory: &Memory) -> bool {
        let Ok(value) = load(memory, self.address, 1) else { return true };
        let order = (value[0] & self.mask).cmp(&self.reference);
        let outcomes = [order.is_lt(), order.is_le(), order.is_eq(), order.is_ne(), order.is_ge()];
        match self.function {
            function @ 1..=5 => outcomes[function as usize - 1],
            6 => order.is_gt(),
            _ => true,
        }
    }
}

fn load(memory: &Memory, address: u64, count: u32) -> Result<Vec<u32>> {
    require(count < 1 << 26, EFAULT)?;
    let mut bytes = vec![0; count as usize * 4];
    memory.read(address, &mut bytes)?;
    Ok(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}

/// CP_LOAD_STATE6, where it is for a compute shader's constants.
fn load_constants(gpu: &mut Gpu, control: u32, address: u64, inline: &[u32]) -> Result {
    let (first, count) = ((control & 0x3fff) as usize * 4, (control >> 22) * 4);
    match (control >> 14 & 3, control >> 18 & 15, control >> 16 & 3) {
        (1, 13, 0) => gpu.processor.set_constants(first, inline),
        (1, 13, 2) => {
            // tinygrad asks for more than a shader has, which can reach past the end of an object.
            let object = gpu.memory.id_at(address).and_then(|id| gpu.memory.get(id))?;
            let room = (object.address + object.size - address) / 4;
            let words = load(gpu.memory, address, room.min(count.into()) as u32)?;
            gpu.processor.set_constants(first, &words);
        }
        _ => {}
    }
    Ok(())
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn has_odd_parity(header: u32, mask: u32) -> bool {
    (header & mask).count_ones() % 2 == 1
}

impl Run {
    pub fn new(buffers: Vec<Buffer>, fault: Option<Fault>) -> Self {
        Run {
            fault,
            work: Work { submissions: (!buffers.is_empty()).into(), ..Work::default() },
            started: 0,
            buffers: buffers.into(),
            stack: Vec::new(),
            waiting: None,
        }
    }

    pub fn has_commands(&self) -> bool {
        self.work.submissions != 0
    }

    pub fn is_stuck(&self, memory: &Memory) -> bool {
        let polling = self.waiting.as_ref().is_some_and(|poll| !poll.is_over(memory));
        polling || self.fault == Some(Fault::Hang)
    }

    pub fn resume(&mut self, gpu: &mut Gpu, switched: bool) -> Progress {
        if matches!(self.fault, Some(Fault::Lost | Fault::Recover)) {
            return Progress::Faulted;
        }
        if self.started == 0 {
            self.started = ticks();
            self.buffers.retain(|buffer| switched || !buffer.skippable);
        }
        for _ in 0..TURN {
            if self.is_stuck(gpu.memory) {
                break;
            }
            self.waiting = None;
            match self.step(gpu) {
                Ok(true) => {}
                Ok(false) => return Progress::Finished,
                Err(_) => return Progress::Faulted,
            }
        }
        Progress::Unfinished
    }

    /// Returns whether there was anything left to do.
    fn step(&mut self, gpu: &mut Gpu) -> Result<bool> {
        let (memory, generation) = (gpu.memory, gpu.settings.generation());
        let Some(words) = self.stack.last_mut() else {
            let Some(buffer) = self.buffers.pop_front() else { return Ok(false) };
            return self.call(memory, buffer.address, (buffer.len / 4) as u32).and(Ok(true));
        };
        let Some(header) = words.pop_front() else {
            self.stack.pop();
            return Ok(true);
        };
        let (count, register, opcode) = match (generation >= 5, header >> 28) {
            (true, 4) if has_odd_parity(header, 0xff) && has_odd_parity(header, 0x0fff_ff00) => {
                (header & 0x7f, Some(header >> 8 & 0x7_ffff), None)
            }
            (true, 7) if has_odd_parity(header, 0xbfff) && has_odd_parity(header, 0xff_0000) => {
                (header & 0x3fff, None, Some(header >> 16 & 0x7f))
            }
            (false, 0..=3) => ((header >> 16 & 0x3fff) + 1, Some(header & 0x7fff), None),
            (false, 8) => (0, None, None),
            (false, 12..) => ((header >> 16 & 0x3fff) + 1, None, Some(header >> 8 & 0xff)),
            _ => return Err(EFAULT),
        };
        require(count as usize <= words.len(), EFAULT)?;
        let payload: Vec<u32> = words.drain(..count as usize).collect();
        self.work.packets += 1;
        self.work.words += u64::from(count) + 1;
        match (register, opcode) {
            (Some(first), _) => {
                self.work.registers += u64::from(count);
                gpu.processor.registers.extend((first..).zip(payload));
            }
            (_, Some(opcode)) if generation >= 5 => self.perform(gpu, opcode, &payload)?,
            (_, Some(opcode)) => self.perform_old(memory, opcode, &payload)?,
            _ => {}
        }
        Ok(true)
    }

    fn call(&mut self, memory: &Memory, address: u64, count: u32) -> Result {
        require(self.stack.len() < DEEPEST, EFAULT)?;
        self.work.buffers += 1;
        self.stack.push(load(memory, address, count & 0xf_ffff)?.into());
        Ok(())
    }

    fn store(&mut self, memory: &Memory, address: u64, words: &[u32]) -> Result {
        self.work.bytes_written += words.len() as u64 * 4;
        memory.write(address, &words.iter().flat_map(|w| w.to_le_bytes()).collect::<Vec<_>>())
    }

    /// Stores what stands for a computation. Events stay right, as programs wait for them.
    fn store_result(&mut self, memory: &Memory, address: u64, words: &[u32]) -> Result {
        let mut words = words.to_vec();
        if let (Some(Fault::Wrong), Some(last)) = (self.fault, words.last_mut()) {
            *last ^= 0x100;
        }
        self.store(memory, address, &words)
    }

    fn perform_old(&mut self, memory: &Memory, opcode: u32, payload: &[u32]) -> Result {
        match (opcode, payload) {
            (0x37 | 0x3f, &[address, count]) => self.call(memory, address.into(), count),
            (0x3d, [address, words @ ..]) => self.store_result(memory, (*address).into(), words),
            (0x46, &[_, address, value]) => self.store(memory, address.into(), &[value]),
            _ => Ok(()),
        }
    }

    fn perform(&mut self, gpu: &mut Gpu, opcode: u32, words: &[u32]) -> Result {
        let (memory, generation) = (gpu.memory, gpu.settings.generation());
        match (opcode, words) {
            (0x3f | 0x57, &[low, high, count]) => {
                if opcode == 0x57 {
                    self.stack.pop();
                }
                self.call(memory, join(low, high), count)?;
            }
            (0x3d, [low, high, data @ ..]) => self.store_result(memory, join(*low, *high), data)?,
            (0x46, &[event, low, high, value]) if generation < 7 || event >> 27 & 1 == 1 => {
                self.store(memory, join(low, high), &[value])?;
            }
            (0x75, &[count, from_low, from_high, low, high]) => {
                let data = load(memory, join(from_low, from_high), count)?;
                self.work.bytes_read += u64::from(count) * 4;
                self.store_result(memory, join(low, high), &data)?;
            }
            (0x73, [control, low, high, sources @ ..]) => {
                self.add(memory, *control, join(*low, *high), sources)?;
            }
            (0x3e, &[control, low, high]) => {
                let (first, count) = (control & 0x3_ffff, (control >> 18 & 0xfff).max(1));
                let mut data: Vec<u32> = (first..first + count)
                    .map(|it| gpu.counters.register(it).unwrap_or(gpu.processor.get(it)))
                    .collect();
                if ALWAYS_ON_COUNTERS.contains(&first) {
                    let now = ticks();
                    data.iter_mut().zip([now, now >> 32]).for_each(|(to, n)| *to = n as u32);
                }
                self.store(memory, join(low, high), &data)?;
            }
            (0x3c, &[control, low, high, reference, mask, _]) if control >> 4 & 3 == 1 => {
                let address = join(low, high);
                self.waiting = Some(Poll { function: control & 7, address, reference, mask });
            }
            (0x33, &[_, x, y, z]) => {
                let groups = join(x, 0).wrapping_mul(y.into()).wrapping_mul(z.into());
                self.work.groups += groups & 0xffff_ffff;
                self.launch(gpu, Some([x, y, z]))?;
            }
            (0x31 | 0x41, _) => self.launch(gpu, None)?,
            (0x32 | 0x34 | 0x36, [control, low, high, inline @ ..])
                if gpu.settings.runs_shaders =>
            {
                load_constants(gpu, *control, join(*low, *high), inline)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// `groups` is `None` if the packet does not give them.
    fn launch(&mut self, gpu: &mut Gpu, groups: Option<[u32; 3]>) -> Result {
        self.work.launches += 1;
        if !gpu.settings.runs_shaders || !gpu.processor.has_shader() {
            return Ok(());
        }
        let ran: std::result::Result<(), Failure> = match (gpu.settings.generation(), groups) {
            (6, Some(groups)) => {
                gpu.processor.launch(gpu.memory, groups, self.fault == Some(Fault::Wrong))
            }
            (6, None) => Err("only CP_EXEC_CS is simulated".into()),
            _ => Err("only the shaders of Adreno 6xx are simulated".into()),
        };
        ran.map_err(|why| {
            let launch = self.work.launches - 1;
            eprintln!("simulated KGSL: GPU fault in launch {launch} of a submission: {why}");
            if why.ends_with(" simulated") {
                eprintln!("simulated KGSL: with KGSL_SIM_SHADERS=0, no shader is run");
            }
            EFAULT
        })
    }

    /// CP_MEM_TO_MEM: the sum of up to three values, each of which may be negated.
    fn add(&mut self, memory: &Memory, control: u32, target: u64, sources: &[u32]) -> Result {
        let count = 1 + (control >> 29 & 1);
        let mut sum = 0u64;
        for (index, &[low, high]) in sources.as_chunks().0.iter().take(3).enumerate() {
            let words = load(memory, join(low, high), count)?;
            let value = join(words[0], words.get(1).copied().unwrap_or(0));
            let negated = control >> index & 1 == 1;
            sum = if negated { sum.wrapping_sub(value) } else { sum.wrapping_add(value) };
            self.work.bytes_read += u64::from(count) * 4;
        }
        self.store_result(memory, target, &[sum as u32, (sum >> 32) as u32][..count as usize])
    }
}
