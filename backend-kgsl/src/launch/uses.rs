//! Reads a shader for the memory that it can touch, without running it.
//!
//! A shader gets each buffer's address in a pair of constants. So this follows every constant
//! through the registers, to see which of them reach the address of a load or of a store.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::BitOr;

use gputape_ir3::{Address, Instruction, Operand, Place, Space, Type, Value};

/// Some of the pairs of constants that a shader reads: one bit for each, in their order.
pub type Pairs = u128;

/// Loops are followed this many times over before the shader counts as not understood.
const MOST_PASSES: usize = 32;
/// The same for the places that branches lead to.
const MOST_TARGETS: usize = 4096;

#[derive(Default)]
pub struct Uses {
    /// The components that it reads. Pair `n` is the `n`th different one of these, halved.
    pub constants: BTreeSet<u32>,
    /// It also reads constants that it picks as it runs.
    pub indexes_constants: bool,
    pub accesses: BTreeSet<Access>,
    /// The pairs whose memory it treats as floats.
    pub floats: Pairs,
    /// The slots that it names, and for an image, whether it reads it and whether it writes it.
    pub textures: BTreeSet<u32>,
    pub images: BTreeMap<u32, [bool; 2]>,
    /// It picks a texture as it runs.
    pub indexes_textures: bool,
    /// Whether it has an instruction whose memory cannot be told.
    pub is_opaque: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Access {
    /// The pairs that its address is computed from.
    pub pairs: Pairs,
    pub is_store: bool,
    pub bytes: u32,
}

/// What a register may hold.
#[derive(Clone, Copy, Default, PartialEq)]
struct Held {
    /// Something that is computed from these.
    computed: Pairs,
    /// A value as it was loaded through one of these.
    loaded: Pairs,
    is_float: bool,
}

impl BitOr for Held {
    type Output = Held;

    fn bitor(self, other: Held) -> Held {
        Held {
            computed: self.computed | other.computed,
            loaded: self.loaded | other.loaded,
            is_float: self.is_float | other.is_float,
        }
    }
}

/// The whole registers, and then the half ones.
type Registers = Vec<Held>;
const REGISTERS: usize = 256;

struct Reader {
    uses: Uses,
    pairs: HashMap<u32, Pairs>,
    now: Registers,
    /// Anything that was stored to local or private memory.
    spilled: Held,
    /// What the threads hold that a predicate has turned off.
    waiting: Option<Registers>,
}

impl Uses {
    pub fn of(code: &[u8], generation: u32) -> Uses {
        let decoded = gputape_ir3::words(code).map(|word| gputape_ir3::decode(word, generation));
        let code = Vec::from_iter(decoded);
        let mut uses = Uses::default();
        for (it, value) in code.iter().flatten().flat_map(|it| values(it).map(move |v| (it, v))) {
            match value.place {
                Place::Constant(first) => {
                    uses.constants.extend(first..=first + u32::from(value.advances) * it.repeat);
                }
                Place::RelativeConstant(_) => uses.indexes_constants = true,
                _ => {}
            }
        }
        let pairs = uses.pairs().map(|(first, bit)| (first / 2, bit)).collect();
        let now = vec![Held::default(); 2 * REGISTERS];
        let mut reader = Reader { uses, pairs, now, spilled: Held::default(), waiting: None };
        let mut joins = HashMap::new();
        let has_settled = (0..MOST_PASSES).any(|_| !reader.pass(&code, &mut joins));
        reader.uses.is_opaque |= !has_settled;
        reader.uses
    }

    /// The first component of each pair, and its bit.
    pub fn pairs(&self) -> impl Iterator<Item = (u32, Pairs)> + use<> {
        let firsts = BTreeSet::from_iter(self.constants.iter().map(|index| index & !1));
        firsts.into_iter().zip((0..Pairs::BITS).map(|bit| 1 << bit))
    }
}

fn values(it: &Instruction) -> impl Iterator<Item = Value> {
    it.operands.iter().filter_map(|operand| match operand {
        Operand::Value(value) => Some(*value),
        _ => None,
    })
}

fn slot(index: u32, half: bool) -> usize {
    index as usize % REGISTERS + usize::from(half) * REGISTERS
}

/// Returns whether that changed `into`.
fn merge(into: &mut Registers, from: &Registers) -> bool {
    let before = into.clone();
    into.iter_mut().zip(from).for_each(|(into, from)| *into = *into | *from);
    *into != before
}

impl Reader {
    /// Goes through the code once. `joins` has what the branches to each instruction bring to it.
    /// Returns whether another pass could find more.
    fn pass(
        &mut self,
        code: &[Option<Instruction>],
        joins: &mut HashMap<usize, Registers>,
    ) -> bool {
        let (mut is_reached, mut has_grown, spilled) = (true, false, self.spilled);
        self.now.fill(Held::default());
        self.waiting = None;
        for (index, it) in code.iter().enumerate() {
            if let Some(brought) = joins.get(&index) {
                if !std::mem::replace(&mut is_reached, true) {
                    self.now.fill(Held::default());
                }
                merge(&mut self.now, brought);
            }
            let (true, Some(it)) = (is_reached, it) else {
                self.uses.is_opaque |= is_reached;
                continue;
            };
            if let Some(&Operand::Target(by)) = it.operands.last() {
                if joins.len() == MOST_TARGETS {
                    self.uses.is_opaque = true;
                    return false;
                }
                let brought = joins.entry(index.wrapping_add_signed(by as isize));
                let brought = brought.or_insert_with(|| vec![Held::default(); 2 * REGISTERS]);
                has_grown |= merge(brought, &self.now) && by <= 0;
            }
            is_reached = !matches!(it.name, "jump" | "end");
            self.uses.is_opaque |= self.instruction(it).is_none();
        }
        has_grown || self.spilled != spilled
    }

    fn read(&self, value: Value, step: u32) -> Held {
        let step = if value.advances { step } else { 0 };
        match value.place {
            Place::Register(index) => self.now[slot(index + step, value.half)],
            Place::RelativeRegister(_) => {
                self.now.iter().fold(Held::default(), |all, it| all | *it)
            }
            Place::Constant(index) => {
                let computed = self.pairs.get(&((index + step) / 2)).copied().unwrap_or(0);
                Held { computed, ..Held::default() }
            }
            _ => Held::default(),
        }
    }

    fn write(&mut self, to: Value, step: u32, held: Held) {
        match to.place {
            Place::Register(index) => self.now[slot(index + step, to.half)] = held,
            _ => self.now.iter_mut().for_each(|register| *register = *register | held),
        }
    }

    /// `None` if its memory cannot be told.
    fn instruction(&mut self, it: &Instruction) -> Option<()> {
        match (it.category, it.name) {
            (0, "call" | "ret") | (_, "alias") => return None,
            (0, "predt" | "predf" | "prede") => {
                if let Some(waiting) = self.waiting.take() {
                    merge(&mut self.now, &waiting);
                }
                self.waiting = (it.name != "prede").then(|| self.now.clone());
            }
            (0 | 7, _) => {}
            (1..=4, _) => self.calculation(it),
            (5, _) => self.texture(it)?,
            (_, "ldib.b" | "stib.b") => self.image(it)?,
            (_, "ldg" | "ldg.a" | "ldl" | "ldp" | "stg" | "stg.a" | "stl" | "stp") => {
                self.transfer(it)?
            }
            _ => return None,
        }
        Some(())
    }

    fn calculation(&mut self, it: &Instruction) {
        let destinations = match it.name {
            "swz" => 2,
            "gat" => 1,
            "sct" => 4,
            _ => usize::from(matches!(it.operands.first(), Some(Operand::Value(_)))),
        };
        let is_float = |of: Type| matches!(of, Type::F16 | Type::F32);
        let (takes_floats, gives_float) = match (it.category, it.name) {
            (1, "cov") => (is_float(it.from), is_float(it.to)),
            (4, _) => (true, true),
            (_, name) => (name.contains(".f"), name.contains(".f") && it.condition.is_none()),
        };
        let only_moves = it.name.starts_with("sel") || (it.category == 1 && it.name != "cov");
        for step in 0..=if it.name == "gat" { 3 } else { it.repeat } {
            let sources = values(it).skip(destinations).map(|source| self.read(source, step));
            let mut held = sources.fold(Held::default(), Held::bitor);
            self.uses.floats |= if takes_floats { held.loaded } else { 0 };
            if !only_moves {
                (held.loaded, held.is_float) = (0, gives_float);
            }
            values(it).take(destinations).for_each(|to| self.write(to, step, held));
        }
    }

    fn transfer(&mut self, it: &Instruction) -> Option<()> {
        let is_store = it.name.starts_with("st");
        let Operand::Address(Address { space, base, .. }) =
            *it.operands.get(usize::from(!is_store))?
        else {
            return None;
        };
        let Operand::Number(count) = *it.operands.last()? else { return None };
        let value = Value { half: it.from.is_half(), advances: true, ..values(it).next()? };
        let stored = (0..count).fold(Held::default(), |all, step| all | self.read(value, step));
        let mut loaded = self.spilled;
        if space == Space::Global {
            let pairs = (self.now[slot(base, false)] | self.now[slot(base + 1, false)]).computed;
            self.uses.accesses.insert(Access { pairs, is_store, bytes: it.from.bytes() });
            self.uses.floats |= if is_store && stored.is_float { pairs } else { 0 };
            loaded = Held { loaded: pairs, ..Held::default() };
        } else if is_store {
            self.spilled = self.spilled | stored;
        }
        (0..count).filter(|_| !is_store).for_each(|step| self.write(value, step, loaded));
        Some(())
    }

    fn texels(&mut self, it: &Instruction) -> Option<()> {
        let (to, held) = (values(it).next()?, Held { is_float: true, ..Held::default() });
        (0..4)
            .filter(|step| it.components >> step & 1 == 1)
            .for_each(|step| self.write(to, step, held));
        Some(())
    }

    fn texture(&mut self, it: &Instruction) -> Option<()> {
        match it.operands.last()? {
            _ if it.suffix.contains(".base") => return None,
            Operand::Texture(slot) => _ = self.uses.textures.insert(*slot),
            _ => self.uses.indexes_textures = true,
        }
        self.texels(it)
    }

    fn image(&mut self, it: &Instruction) -> Option<()> {
        let (Operand::Number(slot), true) = (it.operands.last()?, it.suffix.ends_with(".imm"))
        else {
            return None;
        };
        let is_store = it.name == "stib.b";
        self.uses.images.entry(*slot).or_default()[usize::from(is_store)] = true;
        if is_store { Some(()) } else { self.texels(it) }
    }
}
