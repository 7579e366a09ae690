//! Keeps the parts of a work-group out of step.
//!
//! A GPU starts them together and they keep pace, so a missing barrier can go unseen in either order. Here each
//! quarter of a group waits longer than the last, as a kernel starts and after each barrier. Only two groups of a
//! launch do so, in opposite orders, so that the cost does not grow with the grid.

/// Each run of 32 work-items stays together, since NVIDIA's users count on that. Its compiler drops an empty loop,
/// even over a volatile counter. With the fence, a turn takes 6 ns there.
pub(super) const PRELUDE: &str = "\
static inline void gputape_wait(void) { \
size_t group = get_group_id(0) + 2 * (get_group_id(1) + get_group_id(2)); \
if (group > 1) return; \
uint item = get_local_id(0) + get_local_size(0) * (get_local_id(1) + get_local_size(1) * get_local_id(2)); \
uint quarter = item / 32 * 128 / (uint)(get_local_size(0) * get_local_size(1) * get_local_size(2)); \
for (uint turns = 64 * (group ? 3 - quarter : quarter); turns != 0; turns--) mem_fence(CLK_GLOBAL_MEM_FENCE); }
#ifndef barrier
#define barrier(flags) (barrier(flags), gputape_wait())
#endif
";

/// Puts a wait first in each of these kernels whose head the source spells out. Every line keeps its number.
pub(super) fn with_waits(source: &[u8], kernels: &[&str]) -> Vec<u8> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let (mut text, mut last) = (Vec::new(), &b""[..]);
    // A kernel's name has come, and no `;` or `{` since.
    let mut is_in_head = false;
    for piece in source.chunk_by(|one, next| is_word(one) && is_word(next)) {
        text.extend_from_slice(piece);
        match piece {
            b"(" => is_in_head |= kernels.iter().any(|name| name.as_bytes() == last),
            b"{" if is_in_head && last == b")" => {
                text.extend_from_slice(b"gputape_wait();");
                is_in_head = false;
            }
            b"{" | b";" => is_in_head = false,
            _ => {}
        }
        if !piece.trim_ascii().is_empty() {
            last = piece;
        }
    }
    text
}

#[test]
fn only_a_kernels_own_body_gets_a_wait() {
    let source = "void add(int);\nvoid add_up(int a) { add(a); if (a) {} }\nKERNEL void add (int a)\n{ int add[] = {1}; }";
    let waiting = source.replace("{ int", "{gputape_wait(); int");
    assert_eq!(with_waits(source.as_bytes(), &["add"]), waiting.as_bytes());
}
