//! A decoded instruction.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instruction {
    /// 0 flow, 1 moves, 2 to 4 arithmetic, 5 textures, 6 memory, 7 barriers.
    pub category: u8,
    /// Mesa's name, such as `add.f`, less what [`suffix`](Self::suffix) holds.
    pub name: &'static str,
    pub suffix: String,
    /// How many more times it runs, each time on the next destination register.
    pub repeat: u32,
    pub saturates: bool,
    /// `(ei)`, with which an integer addition gives half the sum.
    pub halves: bool,
    pub condition: Option<Condition>,
    /// The type that is read, where the name does not give it.
    pub from: Type,
    /// The type that a move writes.
    pub to: Type,
    pub rounding: Rounding,
    /// The components of a texel that are read or written, one bit each.
    pub components: u32,
    /// The destination comes first.
    pub operands: Vec<Operand>,
    /// Text that changes no result: before `(sat)`, before the name, and before the first operand.
    pub(crate) remarks: [String; 3],
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    Value(Value),
    Address(Address),
    /// A branch's distance, in instructions.
    Target(i32),
    /// A component of `p0`.
    Predicate {
        component: u32,
        inverted: bool,
    },
    /// A count, or the slot of an image.
    Number(u32),
    Sampler(u32),
    Texture(u32),
    /// One that is only ever printed.
    Text(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    pub place: Place,
    /// Whether it has 16 bits.
    pub half: bool,
    pub negated: bool,
    pub absolute: bool,
    /// `(r)`: each repeat takes the next register.
    pub advances: bool,
    /// `(last)`: nothing reads the register again.
    pub last: bool,
}

/// Registers and constants are counted in components, so `r1.y` is 5.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Register(u32),
    Constant(u32),
    /// The register at this distance from `a0.x`.
    RelativeRegister(i32),
    RelativeConstant(i32),
    Integer(i32),
    /// An index into [`FLOATS`].
    Float(u32),
    /// The bits of a move's source type.
    Bits(u32),
}

/// The floats that an arithmetic instruction can hold, and their names.
pub const FLOATS: [(f32, &str); 12] = {
    use std::f32::consts::*;
    [
        (0.0, "0.0"),
        (0.5, "0.5"),
        (1.0, "1.0"),
        (2.0, "2.0"),
        (E, "e"),
        (PI, "pi"),
        (FRAC_1_PI, "1/pi"),
        (LN_2, "1/log2(e)"),
        (LOG2_E, "log2(e)"),
        (LOG10_2, "1/log2(10)"),
        (LOG2_10, "log2(10)"),
        (4.0, "4.0"),
    ]
};

/// The first of the registers that all lanes of a wave share.
pub const SHARED: u32 = 48 * 4;
/// `a0.x`, which relative operands start from.
pub const ADDRESS: u32 = 61 * 4;
/// `p0.x`, which branches test.
pub const PREDICATE: u32 = 62 * 4;

/// `base + offset`, or with an index, `base + (((register << shift) + offset) << unit)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    pub space: Space,
    /// A register. In global memory, the next one holds the high half.
    pub base: u32,
    pub offset: i32,
    pub index: Option<Index>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Index {
    pub register: u32,
    pub shift: u32,
    pub unit: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Space {
    Global,
    Local,
    Private,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Type {
    F16,
    F32,
    U16,
    #[default]
    U32,
    S16,
    S32,
    U8,
    /// A byte in memory, and a whole register.
    U8In32,
}

impl Type {
    pub(crate) fn numbered(number: u32) -> Type {
        use Type::*;
        [F16, F32, U16, U32, S16, S32, U8, U8In32][number as usize & 7]
    }

    /// Whether it lives in half registers.
    pub fn is_half(self) -> bool {
        matches!(self, Type::F16 | Type::U16 | Type::S16 | Type::U8)
    }

    /// Its size in memory.
    pub fn bytes(self) -> u32 {
        match self {
            Type::U8 | Type::U8In32 => 1,
            Type::F16 | Type::U16 | Type::S16 => 2,
            Type::F32 | Type::U32 | Type::S32 => 4,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Rounding {
    #[default]
    ToZero,
    ToEven,
    Up,
    Down,
}

impl Value {
    pub(crate) fn new(place: Place, half: bool) -> Value {
        Value { place, half, negated: false, absolute: false, advances: false, last: false }
    }
}

impl Operand {
    pub(crate) fn register(index: u32, half: bool) -> Operand {
        Operand::Value(Value::new(Place::Register(index), half))
    }
}
