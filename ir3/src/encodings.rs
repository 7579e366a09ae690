//! The table of encodings. The facts are those of Mesa 25.2, for Adreno 6xx and 7xx.

use crate::Instruction;
use crate::forms::{arithmetic, barriers, flow, memory, moves, textures};
use crate::word::Word;

/// Reads an instruction's operands. It gives `None` for bits that have no known meaning.
pub type Form = fn(&mut Instruction, Word) -> Option<()>;

/// Instructions that differ only in their opcode.
struct Family {
    form: Form,
    /// The first generation that has them.
    since: u32,
    /// The lowest bit, the highest bit and the value of each field that is the same in all.
    fixed: &'static [(u32, u32, u32)],
    /// The lowest and highest bit of the opcode.
    opcode: (u32, u32),
    names: &'static [(u32, &'static str)],
}

pub fn find(word: Word) -> Option<(&'static str, Form)> {
    CATEGORIES[word.field(61, 63) as usize].iter().find_map(|family| {
        let opcode = word.field(family.opcode.0, family.opcode.1);
        let (_, name) = family.names.iter().find(|(known, _)| *known == opcode)?;
        let fits = family.fixed.iter().all(|&(low, high, value)| word.field(low, high) == value);
        (fits && word.generation >= family.since).then_some((*name, family.form))
    })
}

/// One family: `form, first generation, [fixed fields], opcode field => opcodes and names`.
macro_rules! families {
    ($($form:path, $since:literal, [$($low:literal $high:literal = $value:literal),*],
        $first:literal $last:literal => $names:expr;)*) => {
        &[$(Family {
            form: $form,
            since: $since,
            fixed: &[$(($low, $high, $value)),*],
            opcode: ($first, $last),
            names: &$names,
        }),*]
    };
}

const CATEGORIES: [&[Family]; 8] =
    [FLOW, MOVES, TWO_SOURCES, THREE_SOURCES, FUNCTIONS, TEXTURES, MEMORY, BARRIERS];

const FLOW: &[Family] = families! {
    flow::plain, 6, [49 49 = 0, 37 39 = 0, 45 47 = 0, 52 54 = 0], 55 58 => [
        (0, "nop"), (4, "ret"), (6, "end"), (7, "emit"), (8, "cut"), (9, "chmask"), (10, "chsh"),
        (11, "flow_rev"),
    ];
    flow::plain, 6, [49 49 = 1, 37 39 = 0, 45 47 = 0, 52 54 = 0], 55 58 =>
        [(8, "shpe"), (13, "predt"), (14, "predf"), (15, "prede")];
    flow::kill, 6, [49 49 = 0, 32 39 = 0, 45 47 = 0], 55 58 => [(5, "kill")];
    flow::jump, 6, [49 49 = 0], 55 58 => [(2, "jump"), (3, "call")];
    flow::jump, 6, [49 49 = 1], 55 58 => [(0, "bkt"), (4, "getlast"), (5, "getone"), (7, "shps")];
    flow::branch, 6, [49 49 = 0, 55 58 = 1], 37 39 =>
        [(0, "br"), (1, "brao"), (2, "braa"), (3, "brac"), (4, "bany"), (5, "ball")];
};

const MOVES: &[Family] = families! {
    moves::broadcast, 6, [42 42 = 0, 53 54 = 0, 8 9 = 0, 11 22 = 0, 31 31 = 1], 57 58 =>
        [(0, "movs")];
    moves::single, 6, [42 42 = 0], 57 58 => [(0, "mov")];
    moves::several, 6, [42 43 = 0, 49 49 = 0, 53 54 = 0, 57 58 = 2], 40 41 =>
        [(0, "swz"), (1, "gat"), (2, "sct")];
    moves::mask, 6, [0 31 = 0, 42 43 = 0, 46 48 = 3, 50 52 = 3, 53 54 = 0], 57 58 =>
        [(3, "movmsk")];
};

const TWO_SOURCES: &[Family] = families! {
    arithmetic::two, 6, [], 53 58 => [
        (0, "add.f"), (1, "min.f"), (2, "max.f"), (3, "mul.f"), (16, "add.u"), (17, "add.s"),
        (18, "sub.u"), (19, "sub.s"), (22, "min.u"), (23, "min.s"), (24, "max.u"), (25, "max.s"),
        (28, "and.b"), (29, "or.b"), (31, "xor.b"), (48, "mul.u24"), (49, "mul.s24"),
        (50, "mull.u"), (54, "shl.b"), (55, "shr.b"), (56, "ashr.b"), (58, "mgen.b"),
        (59, "getbit.b"), (62, "shb"), (63, "msad"),
    ];
    arithmetic::one, 6, [], 53 58 => [
        (4, "sign.f"), (6, "absneg.f"), (9, "floor.f"), (10, "ceil.f"), (11, "rndne.f"),
        (12, "rndaz.f"), (13, "trunc.f"), (26, "absneg.s"), (30, "not.b"), (51, "bfrev.b"),
        (52, "clz.s"), (53, "clz.b"), (60, "setrm"), (61, "cbits.b"),
    ];
    arithmetic::comparison, 6, [], 53 58 => [
        (5, "cmps.f"), (7, "cmpv.f"), (20, "cmps.u"), (21, "cmps.s"), (33, "cmpv.u"), (34, "cmpv.s"),
    ];
    arithmetic::two, 6, [53 58 = 57], 50 50 => [(0, "bary.f"), (1, "flat.b")];
};

const THREE_SOURCES: &[Family] = families! {
    arithmetic::three_halves, 6, [13 13 = 0], 55 58 => [
        (0, "mad.u16"), (2, "mad.s16"), (6, "mad.f16"), (8, "sel.b16"), (10, "sel.s16"),
        (12, "sel.f16"), (14, "sad.s16"),
    ];
    arithmetic::three, 6, [13 13 = 0], 55 58 => [
        (1, "madsh.u16"), (3, "madsh.m16"), (4, "mad.u24"), (5, "mad.s24"), (7, "mad.f32"),
        (9, "sel.b32"), (11, "sel.s32"), (13, "sel.f32"), (15, "sad.s32"),
    ];
    arithmetic::bitwise, 6, [13 13 = 1], 55 58 =>
        [(8, "shrm"), (9, "shlm"), (10, "shrg"), (11, "shlg"), (12, "andg")];
    arithmetic::dot, 6, [13 13 = 1, 55 58 = 13], 46 46 => [(0, "dp2acc"), (1, "dp4acc")];
    arithmetic::matrix, 6, [13 13 = 1, 55 58 = 14], 42 42 => [(0, "wmm"), (1, "wmm.accu")];
};

const FUNCTIONS: &[Family] = families! {
    arithmetic::function, 6, [], 53 58 => [
        (0, "rcp"), (1, "rsq"), (2, "log2"), (3, "exp2"), (4, "sin"), (5, "cos"), (6, "sqrt"),
        (9, "hrsq"), (10, "hlog2"), (11, "hexp2"),
    ];
};

/// The form's numbers count its source registers, and the slots that it names: a texture, then a sampler.
const TEXTURES: &[Family] = families! {
    textures::fetch::<1, 2>, 6, [], 54 58 => [(0, "isam")];
    textures::fetch::<1, 2>, 6, [18 18 = 0], 54 58 => [
        (2, "isamm"), (3, "sam"), (6, "samgq"), (7, "getlod"), (16, "gather4r"), (17, "gather4g"),
        (18, "gather4b"), (19, "gather4a"), (20, "samgp0"), (21, "samgp1"), (22, "samgp2"),
        (23, "samgp3"),
    ];
    textures::fetch::<2, 2>, 6, [18 18 = 0], 54 58 =>
        [(1, "isaml"), (4, "samb"), (5, "saml"), (8, "conv"), (9, "convm")];
    textures::fetch::<1, 1>, 6, [18 18 = 0], 54 58 => [(10, "getsize"), (12, "getpos")];
    textures::fetch::<0, 1>, 6, [18 18 = 0], 54 58 => [(11, "getbuf"), (13, "getinfo")];
    textures::fetch::<1, 0>, 6, [18 18 = 0], 54 58 =>
        [(14, "dsx"), (15, "dsy"), (24, "dsxpp.1"), (25, "dsypp.1"), (26, "rgetpos")];
    textures::fetch::<0, 0>, 6, [18 18 = 0], 54 58 => [(27, "rgetinfo")];
    textures::bare, 6, [], 54 58 => [(28, "tcinv")];
    textures::across, 6, [18 18 = 0, 50 50 = 0], 53 58 => [(62, "brcst.active")];
    textures::across, 6, [18 18 = 0, 50 50 = 0, 53 58 = 63], 19 20 => [
        (0, "quad_shuffle.brcst"), (1, "quad_shuffle.horiz"), (2, "quad_shuffle.vert"),
        (3, "quad_shuffle.diag"),
    ];
};

const MEMORY: &[Family] = families! {
    memory::load_global, 6, [0 0 = 1, 23 23 = 1, 30 31 = 0, 52 58 = 0], 22 22 =>
        [(0, "ldg"), (1, "ldg.a")];
    memory::load_constants, 6, [0 0 = 1, 22 22 = 0, 30 31 = 0], 52 58 => [(1, "ldg.k")];
    memory::store_global, 6, [23 23 = 1, 30 31 = 0, 53 58 = 6], 52 52 => [(0, "stg"), (1, "stg.a")];
    memory::transfer_image, 6, [0 0 = 0, 20 22 = 6, 40 40 = 0, 52 53 = 2], 14 19 => [(29, "stib.b")];
    memory::transfer_image, 6, [20 22 = 6, 40 40 = 0, 52 53 = 2], 14 19 => [(6, "ldib.b")];
    memory::load, 6, [0 0 = 1, 23 23 = 1], 54 58 => [(1, "ldl"), (2, "ldp"), (10, "ldlw")];
    memory::load_varying, 6, [0 0 = 0, 14 23 = 0x300], 54 58 => [(31, "ldlv")];
    memory::store, 6, [23 23 = 1, 40 40 = 1], 54 58 => [(4, "stl"), (11, "stlw")];
    memory::store, 6, [0 0 = 0, 23 23 = 1, 40 40 = 1], 54 58 => [(5, "stp")];
    memory::store_constants, 6, [14 23 = 0x200], 54 58 => [(28, "stc")];
    memory::store_shared_constants, 7, [22 23 = 3, 40 40 = 0, 52 53 = 0], 54 58 => [(29, "stsc")];
    memory::old_size, 6, [14 23 = 0, 40 40 = 0], 54 58 => [(15, "resinfo")];
    memory::atomic, 6, [0 8 = 1, 41 48 = 0, 52 53 = 0], 54 58 => [
        (16, "atomic.add"), (17, "atomic.sub"), (18, "atomic.xchg"), (19, "atomic.inc"),
        (20, "atomic.dec"), (21, "atomic.cmpxchg"), (22, "atomic.min"), (23, "atomic.max"),
        (24, "atomic.and"), (25, "atomic.or"), (26, "atomic.xor"),
    ];
    memory::atomic, 6, [0 8 = 1, 41 48 = 0, 52 53 = 1], 54 58 => [
        (16, "atomic.g.add"), (17, "atomic.g.sub"), (18, "atomic.g.xchg"), (19, "atomic.g.inc"),
        (20, "atomic.g.dec"), (21, "atomic.g.cmpxchg"), (22, "atomic.g.min"), (23, "atomic.g.max"),
        (24, "atomic.g.and"), (25, "atomic.g.or"), (26, "atomic.g.xor"),
    ];
    memory::ray, 7, [0 0 = 1], 54 58 => [(14, "ray_intersection")];
    memory::load_uniform, 6, [4 5 = 0, 14 19 = 30, 22 22 = 1, 40 40 = 0, 49 50 = 3], 53 58 =>
        [(1, "ldc")];
    memory::identity, 6, [0 0 = 0, 4 5 = 0, 22 22 = 1, 40 40 = 0, 53 58 = 1], 14 19 =>
        [(36, "getspid"), (37, "getwid")];
    memory::identity, 6, [0 0 = 0, 4 5 = 0, 22 23 = 3, 40 40 = 0, 53 58 = 1], 14 19 =>
        [(38, "getfiberid")];
    memory::ask_image, 6, [0 0 = 0, 4 5 = 0, 20 23 = 6, 40 40 = 0, 53 58 = 1], 14 19 =>
        [(12, "resbase"), (15, "resinfo.b")];
    memory::atomic_image, 6, [4 5 = 0, 20 23 = 6, 40 40 = 0, 52 58 = 3], 14 19 => [
        (16, "atomic.b.add"), (17, "atomic.b.sub"), (18, "atomic.b.xchg"), (21, "atomic.b.cmpxchg"),
        (22, "atomic.b.min"), (23, "atomic.b.max"), (24, "atomic.b.and"), (25, "atomic.b.or"),
        (26, "atomic.b.xor"),
    ];
    memory::shuffle, 6, [0 0 = 0, 9 22 = 0, 52 53 = 2], 54 58 => [(27, "shfl")];
};

const BARRIERS: &[Family] = families! {
    barriers::barrier, 6, [49 49 = 1], 55 58 => [(0, "bar"), (1, "fence")];
    barriers::sleep, 6, [], 55 58 => [(2, "sleep")];
    barriers::plain, 6, [], 55 58 => [(3, "icinv")];
    barriers::cache, 6, [52 52 = 0], 55 58 => [(4, "dccln"), (5, "dcinv"), (6, "dcflu")];
    barriers::plain, 7, [49 49 = 1, 51 54 = 10], 55 58 => [(5, "ccinv")];
    barriers::plain, 7, [45 50 = 16, 52 58 = 0x3c], 51 51 => [(0, "lock"), (1, "unlock")];
    barriers::alias, 7, [], 55 58 => [(8, "alias")];
};
