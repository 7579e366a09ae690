//! A shader, sorted into the kinds of step that a wave can take.

use gputape_ir3::{Address, Instruction, Operand, Place, Rounding, Type, Value};

use super::arithmetic::{Calculation, Move};
use super::images::{ImageAccess, Slot};

#[derive(Clone)]
pub struct Program {
    pub steps: Vec<Step>,
    code: Vec<u8>,
    pub uses_half_registers: bool,
}

/// A component of `p0`, and whether it is inverted.
pub type Test = (u32, bool);

#[derive(Clone)]
pub enum Step {
    Nothing,
    End,
    Barrier,
    /// The lanes that pass all the tests, or with `any` one of them, go that far.
    Branch {
        tests: Vec<Test>,
        any: bool,
        by: i32,
    },
    /// Until the next of these, only the lanes whose `p0.x` is this do anything.
    Predicate(Option<bool>),
    Move(Move),
    Calculate(Calculation),
    Transfer(Transfer),
    Image(ImageAccess),
    /// It is an error only when it is reached, because data can follow a shader's code.
    Unknown,
}

/// A load or store of some values that lie side by side.
#[derive(Clone)]
pub struct Transfer {
    pub is_store: bool,
    pub address: Address,
    pub of: Type,
    pub register: u32,
    pub count: u32,
}

impl Program {
    pub fn new(code: &[u8]) -> Program {
        let decoded = Vec::from_iter(gputape_ir3::words(code).map(|it| gputape_ir3::decode(it, 6)));
        let is_half =
            |operand: &Operand| matches!(operand, Operand::Value(Value { half: true, .. }));
        let steps = decoded.iter().map(|it| it.as_ref().and_then(step).unwrap_or(Step::Unknown));
        Program {
            steps: steps.collect(),
            code: code.into(),
            uses_half_registers: decoded.iter().flatten().flat_map(|it| &it.operands).any(is_half),
        }
    }

    /// Names an instruction, for a message.
    pub fn describe(&self, index: usize) -> String {
        match gputape_ir3::listing(&self.code, 6).nth(index) {
            Some(line) => format!("instruction {}", line.to_string().trim_start()),
            None => format!("instruction {index}"),
        }
    }

    /// Plants a fault: the first sum or product of floats gets the wrong sign on one operand.
    pub fn spoil(&mut self) {
        self.steps.iter_mut().any(|step| match step {
            Step::Calculate(calculation) => calculation.spoil(),
            _ => false,
        });
    }
}

fn register(operand: &Operand) -> Option<u32> {
    match operand {
        Operand::Value(Value { place: Place::Register(index), .. }) => Some(*index),
        _ => None,
    }
}

fn values(operands: &[Operand]) -> Option<Vec<Value>> {
    let value = |operand: &Operand| match operand {
        Operand::Value(value) => Some(*value),
        _ => None,
    };
    operands.iter().map(value).collect()
}

fn step(it: &Instruction) -> Option<Step> {
    Some(match (it.category, it.name) {
        (_, "nop" | "fence") => Step::Nothing,
        (_, "end") => Step::End,
        (_, "bar") => Step::Barrier,
        (_, "predt") => Step::Predicate(Some(true)),
        (_, "predf") => Step::Predicate(Some(false)),
        (_, "prede") => Step::Predicate(None),
        (_, "jump" | "br" | "brao" | "braa") => branch(it)?,
        (1, _) if matches!(it.rounding, Rounding::Up | Rounding::Down) => return None,
        (1, _) => Step::Move(Move::new(it, values(&it.operands)?)?),
        (2..=4, _) => Step::Calculate(Calculation::new(it, values(&it.operands)?)?),
        (_, "ldg" | "ldg.a" | "ldl" | "ldp") => transfer(it, false)?,
        (_, "stg" | "stg.a" | "stl" | "stp") => transfer(it, true)?,
        (_, "isam" | "ldib.b" | "stib.b") => Step::Image(image(it)?),
        _ => return None,
    })
}

fn branch(it: &Instruction) -> Option<Step> {
    let (&Operand::Target(by), tests) = it.operands.split_last()? else { return None };
    let test = |operand: &Operand| match *operand {
        Operand::Predicate { component, inverted } => Some((component, inverted)),
        _ => None,
    };
    Some(Step::Branch {
        tests: tests.iter().map(test).collect::<Option<_>>()?,
        any: it.name == "brao",
        by,
    })
}

fn transfer(it: &Instruction, is_store: bool) -> Option<Step> {
    match &it.operands[..] {
        [Operand::Address(address), value, Operand::Number(count)]
        | [value, Operand::Address(address), Operand::Number(count)] => {
            let (address, register, count) = (*address, register(value)?, *count);
            Some(Step::Transfer(Transfer { is_store, address, of: it.from, register, count }))
        }
        _ => None,
    }
}

/// Only two-dimensional images of floats.
fn image(it: &Instruction) -> Option<ImageAccess> {
    let is_plain = |suffix: &str| suffix.starts_with(".typed.2d.") && suffix.ends_with(".imm");
    // On `isam`, `.1d` is a bit that only 7xx reads.
    let (texel, position, slot) = match (&it.operands[..], it.suffix.trim_end_matches(".1d")) {
        ([texel, position, Operand::Sampler(_), Operand::Texture(slot)], "") => {
            (texel, position, Slot::Texture(*slot))
        }
        ([texel, position, Operand::Value(slots)], ".s2en.uniform") => {
            (texel, position, Slot::TextureIn(*slots))
        }
        ([texel, position, Operand::Number(slot)], suffix) if is_plain(suffix) => {
            (texel, position, Slot::Image(*slot))
        }
        _ => return None,
    };
    let (&Operand::Value(texel), &Operand::Value(position)) = (texel, position) else {
        return None;
    };
    let (is_store, components) = (it.name == "stib.b", it.components);
    matches!(it.from, Type::F16 | Type::F32).then_some(ImageAccess {
        is_store,
        slot,
        position,
        texel,
        components,
    })
}
