use super::*;

const BASE: u64 = 0x5_0000_0000;

fn parity(field: u32) -> u32 {
    !field.count_ones() & 1
}

fn opcode(opcode: u32, payload: &[u32]) -> Vec<u32> {
    let count = payload.len() as u32;
    let header = 7 << 28 | parity(opcode) << 23 | opcode << 16 | parity(count) << 15 | count;
    [&[header], payload].concat()
}

fn write(first: u32, values: &[u32]) -> Vec<u32> {
    let count = values.len() as u32;
    [&[4 << 28 | parity(first) << 27 | first << 8 | parity(count) << 7 | count], values].concat()
}

fn call(buffer: u32, words: u32) -> Vec<u32> {
    opcode(0x3f, &[buffer << 16, 5, words])
}

/// Buffer `n` lies at `BASE + (n << 16)`, and the first is submitted.
fn decode(generation: u32, buffers: &[Vec<u32>]) -> String {
    let mut memory = |address: u64, len: usize| {
        let offset = address.wrapping_sub(if address >> 32 == 0 { 0 } else { BASE }) as usize;
        let words = buffers.get(offset >> 16).map_or(&[][..], |words| words);
        words.iter().flat_map(|w| w.to_le_bytes()).skip(offset & 0xffff).take(len).collect()
    };
    let mut text = String::new();
    let mut out = |line: gputape_ioctl::host::Decoded| {
        text += &line.name;
        text.extend(line.fields.iter().map(|(_, value)| format!(" {value}")).chain(line.problem));
        text += "\n";
    };
    let registers = Registers::default();
    let mut decoder = Decoder::new(Generation::new(generation), &registers, &mut memory, &mut out);
    decoder.command_buffer(BASE, buffers[0].len() as u32);
    decoder.finish();
    text
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is not next in:\n{text}")).1
    });
}

#[test]
fn known_headers_decode() {
    let text = decode(6, &[vec![0x7026_8000, 0x40bb_0801, 0xf_ffff, 0x8000_0000]]);
    assert_in_order(
        &text,
        &["CP_WAIT_FOR_IDLE", "HLSQ_INVALIDATE_CMD 0xbb08 0x000fffff", "filler"],
    );
    let text = decode(3, &[vec![0x0001_22d6, 1, 2, 0xc001_3700, 1 << 16, 2], vec![0xc000_3b00, 0]]);
    assert_in_order(&text, &["0x22d6 0x00000001", "0x22d7 0x00000002", "CP_INVALIDATE_STATE"]);
}

#[test]
fn names_follow_the_generation() {
    let stream = [[opcode(0x6c, &[1]), opcode(0x46, &[0x31])].concat()];
    assert_in_order(&decode(5, &stream), &["CP_SET_RENDER_MODE", "CP_EVENT_WRITE ", "event 49"]);
    assert_in_order(&decode(6, &stream), &["CP_PREEMPT_DISABLE", "CACHE_INVALIDATE"]);
    assert_in_order(&decode(7, &stream), &["UNKNOWN_6C", "CP_EVENT_WRITE7", "CACHE_CLEAN"]);
}

#[test]
fn decoding_goes_on_after_each_kind_of_problem() {
    let idle = opcode(0x26, &[]);
    for (bad, mark) in [
        (vec![0x70a6_8000], "parity of the opcode"),
        (vec![0x7026_0000], "parity of the count"),
        (vec![0x48bb_0801, 0], "parity of the register"),
        (vec![0, 0xdead_beef], "2 dwords skipped"),
        (vec![opcode(0x10, &[0; 9])[0]], "truncated"),
        (opcode(0x3f, &[0]), "too short"),
        (call(9, 4), "missing buffer"),
        (call(1, 8), "only 4 of 8"),
        (call(1, 4), "loop"),
        (call(2, 4), "loop"),
    ] {
        let chain = opcode(0x57, &[2 << 16, 5, 4]);
        let text = decode(6, &[[bad, idle.clone()].concat(), call(1, 4), chain]);
        assert_in_order(&text, &[mark, "CP_WAIT_FOR_IDLE"]);
    }
}

#[test]
fn a_launch_shows_its_size_constants_and_descriptors() {
    let stream = [
        write(0xe7b0, &[3 | 7 << 2 | 1 << 12, 32, 0, 6, 0, 1, 0]),
        opcode(0x30, &[1 << 22 | 13 << 18 | 2 << 16 | 3, 1 << 16 | 1, 5]),
        write(0xe751, &[1]),
        write(0xe760, &[2 << 16, 5]),
        write(0xe75c, &[3 << 16, 5]),
        opcode(0x33, &[0, 4, 3, 1]),
    ];
    let texture = [0x62 << 22 | 0x6880, 64 | 48 << 15, 1 << 29 | 512 << 7, 0, 0x7000, 5];
    let texture = [&texture[..], &[0; 6]].concat();
    let constants = vec![1.5f32.to_bits(), 0, 0, 0];
    let text = decode(5, &[stream.concat(), constants, texture, vec![0x6a, 0x20, 0, 0]]);
    assert_in_order(
        &text,
        &[
            "CS constants",
            "c3: 3fc00000 00000000 00000000 00000000  (1.5, ",
            "groups 4x3x1, local size 8x2x1, global size 32x6x1",
            "texture 0: 2D 64x48, format 0x62 xyzw, pitch 512, at 0x500007000",
            "sampler 0: filter linear/linear, wrap clamp-to-border/repeat/repeat, unnormalised",
        ],
    );
}

#[test]
fn groups_are_shown_whether_or_not_a_draw_uses_them() {
    let set = |buffer: u32| opcode(0x43, &[7 << 20 | 1, buffer << 16, 5]);
    let stream = [set(1), opcode(0x38, &[0; 3]), set(2)].concat();
    let text = decode(6, &[stream, opcode(0x26, &[]), opcode(0x12, &[])]);
    assert_in_order(&text, &["CP_WAIT_FOR_IDLE", "CP_DRAW_INDX_OFFSET", "CP_WAIT_MEM_WRITES"]);
}

#[test]
fn a_buffer_is_decoded_again_only_if_it_launches() {
    let stream = [call(1, 1), call(1, 1), call(2, 5), call(2, 5)].concat();
    let text = decode(6, &[stream, opcode(0x26, &[]), opcode(0x33, &[0, 1, 1, 1])]);
    assert_eq!((text.matches("CP_WAIT_FOR_IDLE").count(), text.matches("launch:").count()), (1, 2));
}

#[test]
fn calls_that_multiply_come_to_an_end() {
    let launch = [opcode(0x33, &[0, 1, 1, 1]), vec![0; 15_995]].concat();
    let buffers: Vec<_> = (1..12).map(|next| call(next, 16_000).repeat(4000)).collect();
    assert_in_order(&decode(6, &[buffers, vec![launch]].concat()), &["too long"]);
}

#[test]
fn any_payload_of_any_opcode_is_survived() {
    let mut seed = 1u64;
    let mut random = move || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        [0, 5, 1 << 16, u32::MAX, (seed >> 30) as u32, (seed >> 58) as u32]
            [(seed >> 20) as usize % 6]
    };
    for (generation, code, count) in
        (2..8).flat_map(|g| (0..1280).map(move |n| (g, n / 10, n % 10)))
    {
        let mut packet = opcode(code, &(0..count).map(|_| random()).collect::<Vec<_>>());
        if generation < 5 {
            packet[0] = 3 << 30 | count.saturating_sub(1) << 16 | code << 8;
        }
        let text = decode(generation, &[packet, (0..64).map(|_| random()).collect()]);
        assert!(text.lines().count() >= 2);
    }
}
