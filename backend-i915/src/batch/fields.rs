//! The fields of the MI commands, `PIPE_CONTROL`, the compute walkers and the simple blits.

use std::ops::RangeInclusive;

use gputape_tape::Shown;

use crate::gpu::Generation;
use crate::uapi::plain_address;

pub type Fields = Vec<(&'static str, Shown)>;

const POST_SYNC: &[&str] = &["none", "write_immediate", "write_depth_count", "write_timestamp"];
const SIMD: &[&str] = &["SIMD8", "SIMD16", "SIMD32"];
const COMPARE: &[&str] = &[">", ">=", "<", "<=", "==", "!="];

/// The bits of a `PIPE_CONTROL`'s second dword, with the generation that brought each.
const PIPE_CONTROL: &[(u32, u8, &str)] = &[
    (0, 70, "depth_cache_flush"),
    (1, 70, "stall_at_pixel_scoreboard"),
    (2, 70, "state_cache_invalidate"),
    (3, 70, "constant_cache_invalidate"),
    (4, 70, "vf_cache_invalidate"),
    (5, 70, "dc_flush"),
    (7, 70, "pipe_control_flush"),
    (8, 70, "notify"),
    (9, 70, "indirect_state_pointers_disable"),
    (10, 70, "texture_cache_invalidate"),
    (11, 70, "instruction_cache_invalidate"),
    (12, 70, "render_target_cache_flush"),
    (13, 70, "depth_stall"),
    (16, 70, "generic_media_state_clear"),
    (17, 110, "psd_sync"),
    (18, 70, "tlb_invalidate"),
    (20, 70, "cs_stall"),
    (21, 70, "store_data_index"),
    (22, 120, "protected_memory_enable"),
    (23, 70, "lri_post_sync"),
    (24, 70, "global_gtt"),
    (26, 90, "flush_llc"),
    (27, 120, "protected_memory_disable"),
    (28, 120, "tile_cache_flush"),
    (29, 110, "command_cache_invalidate"),
    (30, 120, "l3_fabric_flush"),
];

/// Lists the fields of one command. A field past its end is left out.
struct List<'a> {
    dwords: &'a [u32],
    generation: Generation,
    fields: Fields,
}

fn hex(value: u64) -> Shown {
    Shown::symbol(format!("{value:#x}"))
}

/// The address that starts at a dword.
pub fn address(dwords: &[u32], index: usize, generation: Generation) -> Option<u64> {
    let high = if generation.address_len() == 8 { *dwords.get(index + 1)? } else { 0 };
    Some(plain_address(u64::from(high) << 32 | u64::from(*dwords.get(index)? & !3)))
}

impl List<'_> {
    fn bits(&self, index: usize, bits: RangeInclusive<u32>) -> Option<u64> {
        let value = u64::from(*self.dwords.get(index)?);
        Some((value & ((2 << bits.end()) - 1)) >> bits.start())
    }

    fn add(&mut self, name: &'static str, value: Option<Shown>) -> &mut Self {
        self.fields.extend(value.map(|value| (name, value)));
        self
    }

    fn number(&mut self, name: &'static str, index: usize, bits: RangeInclusive<u32>) -> &mut Self {
        self.add(name, self.bits(index, bits).map(Shown::Unsigned))
    }

    fn hex(&mut self, name: &'static str, index: usize) -> &mut Self {
        self.add(name, self.bits(index, 0..=31).map(hex))
    }

    fn choice(
        &mut self,
        name: &'static str,
        index: usize,
        bits: RangeInclusive<u32>,
        names: &[&'static str],
    ) -> &mut Self {
        let show = |value| {
            names.get(value as usize).map_or(Shown::Unsigned(value), |it| Shown::symbol(*it))
        };
        self.add(name, self.bits(index, bits).map(show))
    }

    /// A flag is listed only when it is set.
    fn flag(&mut self, name: &'static str, index: usize, bit: u32) -> &mut Self {
        self.add(name, (self.bits(index, bit..=bit) == Some(1)).then_some(Shown::Bool(true)))
    }

    fn address(&mut self, name: &'static str, index: usize) -> &mut Self {
        self.add(name, address(self.dwords, index, self.generation).map(hex))
    }

    fn register(&mut self, name: &'static str, index: usize) -> &mut Self {
        self.add(name, self.bits(index, 2..=22).map(|offset| hex(offset << 2)))
    }

    /// All dwords from this one on.
    fn rest(&mut self, name: &'static str, index: usize) -> &mut Self {
        let show = |rest: &[u32]| Shown::List(rest.iter().map(|it| hex((*it).into())).collect());
        self.add(name, self.dwords.get(index..).map(show))
    }

    fn numbers(
        &mut self,
        name: &'static str,
        places: &[(usize, RangeInclusive<u32>)],
        add: u64,
    ) -> &mut Self {
        let each = places
            .iter()
            .map(|(index, bits)| Some(Shown::Unsigned(self.bits(*index, bits.clone())? + add)));
        self.add(name, each.collect::<Option<_>>().map(Shown::List))
    }

    fn dwords(&mut self, name: &'static str, indices: [usize; 3]) -> &mut Self {
        self.numbers(name, &indices.map(|index| (index, 0..=31)), 0)
    }

    /// The write that follows a flush: its operation is in dword `control`, and its address in `index`.
    fn post_sync(&mut self, control: usize, index: usize) -> &mut Self {
        let operation = self.bits(control, 14..=15).unwrap_or(0);
        if operation != 0 {
            self.choice("post_sync", control, 14..=15, POST_SYNC).address("address", index);
        }
        if operation == 1 {
            self.rest("data", index + self.generation.address_len() as usize / 4);
        }
        self
    }

    fn rectangle(&mut self) -> &mut Self {
        self.number("pitch", 1, 0..=15)
            .numbers("from", &[(2, 0..=15), (2, 16..=31)], 0)
            .numbers("to", &[(3, 0..=15), (3, 16..=31)], 0)
            .address("destination", 4)
    }
}

pub fn of(name: &str, dwords: &[u32], generation: Generation) -> Fields {
    let mut list = List { dwords, generation, fields: Vec::new() };
    // The dwords that an address takes.
    let wide = generation.address_len() as usize / 4;
    let it = &mut list;
    match name {
        "MI_NOOP" if dwords != [0] => it.number("id", 0, 0..=21).flag("write_id", 0, 22),
        "MI_SET_PREDICATE" => it.number("mode", 0, 0..=3),
        "MI_ARB_CHECK" => it.flag("pre_parser_disable", 0, 0).flag("pre_parser_mask", 0, 8),
        "MI_ARB_ON_OFF" => it.number("enable", 0, 0..=0),
        "MI_PREDICATE" => it
            .choice("load", 0, 6..=7, &["keep", "reserved", "load", "load_inverted"])
            .choice("combine", 0, 3..=4, &["set", "and", "or", "xor"])
            .choice("compare", 0, 0..=1, &["true", "false", "sources_equal", "deltas_equal"]),
        "MI_MATH" => it.add(
            "instructions",
            dwords.get(1..).map(|all| Shown::List(all.iter().map(alu).collect())),
        ),
        "MI_SEMAPHORE_SIGNAL" => it.number("engine", 0, 15..=18).hex("context", 1),
        "MI_SEMAPHORE_WAIT" => it
            .address("address", 2)
            .choice("compare", 0, 12..=14, COMPARE)
            .hex("data", 1)
            .flag("polling", 0, 15)
            .flag("polls_register", 0, 16)
            .flag("global_gtt", 0, 22),
        "MI_STORE_DATA_IMM" => {
            it.address("address", 3 - wide).rest("data", 3).flag("global_gtt", 0, 22)
        }
        "MI_STORE_DATA_INDEX" => it.hex("offset", 1).rest("data", 2),
        "MI_LOAD_REGISTER_IMM" if dwords.len() == 3 => it.register("register", 1).hex("value", 2),
        "MI_LOAD_REGISTER_IMM" => {
            let write = |[register, value]: &[u32; 2]| {
                let members = [("register", register & 0x7f_fffc), ("value", *value)];
                Shown::Struct(members.map(|(name, it)| (name.into(), hex(it.into()))).into())
            };
            let writes = dwords.get(1..).map(|all| all.as_chunks().0.iter().map(write).collect());
            it.add("writes", writes.map(Shown::List))
        }
        "MI_STORE_REGISTER_MEM" => it
            .register("register", 1)
            .address("address", 2)
            .flag("predicated", 0, 21)
            .flag("global_gtt", 0, 22),
        "MI_LOAD_REGISTER_MEM" => it
            .register("register", 1)
            .address("address", 2)
            .flag("async", 0, 21)
            .flag("global_gtt", 0, 22),
        "MI_LOAD_REGISTER_REG" => it.register("source", 1).register("destination", 2),
        "MI_FLUSH_DW" => it
            .flag("video_cache_invalidate", 0, 7)
            .flag("notify", 0, 8)
            .flag("flush_llc", 0, 9)
            .flag("flush_ccs", 0, 16)
            .flag("tlb_invalidate", 0, 18)
            .flag("store_data_index", 0, 21)
            .post_sync(0, 1),
        "MI_REPORT_PERF_COUNT" => it.address("address", 1).hex("report_id", 1 + wide),
        "MI_COPY_MEM_MEM" => it.address("destination", 1).address("source", 3),
        "MI_ATOMIC" => it
            .number("operation", 0, 8..=15)
            .choice("size", 0, 19..=20, &["dword", "qword", "octword"])
            .address("address", 1)
            .rest("operands", 3)
            .flag("returns_data", 0, 16)
            .flag("cs_stall", 0, 17),
        "MI_BATCH_BUFFER_START" => it
            .address("address", 1)
            .flag("second_level", 0, 22)
            .flag("predicated", 0, 15)
            .choice("space", 0, 8..=8, &["ggtt", "ppgtt"]),
        "MI_CONDITIONAL_BATCH_BUFFER_END" => it.address("address", 2).hex("data", 1),
        "MI_NOOP" | "MI_BATCH_BUFFER_END" => it,
        _ if name.starts_with("MI_") => it.rest("dwords", 0),
        "PIPE_CONTROL" => {
            for (bit, _, name) in PIPE_CONTROL.iter().filter(|(_, since, _)| generation.0 >= *since)
            {
                it.flag(name, 1, *bit);
            }
            if generation.0 >= 120 {
                it.flag("hdc_pipeline_flush", 0, 9).flag("l3_read_only_cache_invalidate", 0, 10);
            }
            if generation.0 >= 125 {
                it.flag("untyped_data_port_cache_flush", 0, 11).flag("ccs_flush", 0, 13);
            }
            it.post_sync(1, 2)
        }
        "PIPELINE_SELECT" => it.choice("pipeline", 0, 0..=1, &["3d", "media", "gpgpu"]),
        "GPGPU_WALKER" => {
            let (shape, groups, start, masks) = if wide == 2 {
                (4, [7, 10, 12], [5, 8, 11], 13)
            } else {
                (2, [4, 6, 8], [3, 5, 7], 9)
            };
            it.dwords("groups", groups)
                .dwords("first_group", start)
                .numbers("threads", &[(shape, 0..=5), (shape, 8..=13), (shape, 16..=21)], 1)
                .choice("simd", shape, 30..=31, SIMD)
                .number("interface_descriptor", 1, 0..=5)
                .hex("right_mask", masks)
                .hex("bottom_mask", masks + 1)
                .flag("predicated", 0, 8)
                .flag("indirect", 0, 10);
            if wide == 2 { it.hex("data_offset", 3).number("data_length", 2, 0..=16) } else { it }
        }
        "COMPUTE_WALKER" => it
            .dwords("groups", [7, 8, 9])
            .dwords("first_group", [10, 11, 12])
            .numbers("local_size", &[(6, 0..=9), (6, 10..=19), (6, 20..=29)], 1)
            .choice("simd", 4, 30..=31, SIMD)
            .hex("execution_mask", 5)
            .hex("kernel", 18)
            .number("threads", 23, 0..=9)
            .hex("data_offset", 3)
            .number("data_length", 2, 0..=16)
            .choice("post_sync", 26, 0..=1, POST_SYNC)
            .address("address", 27)
            .flag("predicated", 0, 8)
            .flag("indirect", 0, 10),
        "XY_COLOR_BLT" => it.rectangle().hex("color", 4 + wide),
        "XY_SRC_COPY_BLT" | "XY_FAST_COPY_BLT" => it
            .rectangle()
            .numbers("source_from", &[(4 + wide, 0..=15), (4 + wide, 16..=31)], 0)
            .number("source_pitch", 5 + wide, 0..=15)
            .address("source", 6 + wide),
        _ => it,
    };
    list.fields
}

/// One instruction of `MI_MATH`.
fn alu(dword: &u32) -> Shown {
    let operand = |code: u32| match code & 0x3ff {
        number @ ..16 => format!("R{number}"),
        0x20 => "SRCA".into(),
        0x21 => "SRCB".into(),
        0x31 => "ACCU".into(),
        0x32 => "ZF".into(),
        0x33 => "CF".into(),
        other => format!("{other:#x}"),
    };
    let (name, operands) = match dword >> 20 {
        0x000 => ("NOOP", 0),
        0x080 => ("LOAD", 2),
        0x081 => ("LOAD0", 1),
        0x100 => ("ADD", 0),
        0x101 => ("SUB", 0),
        0x102 => ("AND", 0),
        0x103 => ("OR", 0),
        0x104 => ("XOR", 0),
        0x180 => ("STORE", 2),
        0x480 => ("LOADINV", 2),
        0x481 => ("LOAD1", 1),
        0x580 => ("STOREINV", 2),
        _ => return hex((*dword).into()),
    };
    Shown::symbol([name.into(), operand(dword >> 10), operand(*dword)][..=operands].join(" "))
}
