//! Where the floats lie in a struct.

use std::collections::HashMap;

use gputape_core::schema::Format;
use gputape_engine::Element;
use gputape_engine::work::Floats;

use super::includes::Includes;
use super::kernels::preprocess;
use super::token::{Kind, Token};
use super::types::text_of;

/// Larger structs, and ones that nest deeper, are not laid out.
const MAX_SIZE: usize = 1024;
const MAX_DEPTH: usize = 8;

#[derive(Clone, Default)]
struct Layout {
    size: usize,
    alignment: usize,
    /// The offset and the size of each float.
    floats: Vec<(usize, usize)>,
}

/// By the name of a typedef, or by `struct` and a tag.
#[derive(Default)]
struct Layouts(HashMap<String, Layout>);

/// The floats of each struct that has some, by its name as [`super::Parameter::base_type`] has it. One with
/// a pointer, a type that is not known, or any attribute but `aligned` is left out.
pub fn members(
    source: &[u8],
    options: &[u8],
    includes: &Includes,
    predefined: &[&str],
) -> HashMap<String, Floats> {
    let (mut layouts, mut item, mut depth) = (Layouts::default(), Vec::<Token>::new(), 0usize);
    preprocess(source, options, includes, predefined, &mut |token| {
        depth = (depth + usize::from(token.is("{"))).saturating_sub(usize::from(token.is("}")));
        let is_type = item.first().is_some_and(|it| it.is("typedef") || is_record(it));
        let is_last = depth == 0 && (token.is(";") || token.is("}") && !is_type);
        item.push(token);
        if is_last {
            layouts.declare(&std::mem::take(&mut item));
        }
    });
    layouts.0.into_iter().filter_map(|(name, layout)| Some((name, layout.into_floats()?))).collect()
}

fn is_record(token: &Token) -> bool {
    token.is("struct") || token.is("union")
}

fn take(tokens: &mut &[Token], text: &str) -> bool {
    tokens.first().is_some_and(|it| it.is(text)) && tokens.split_off_first().is_some()
}

fn take_name(tokens: &mut &[Token]) -> Option<String> {
    tokens.first().filter(|it| it.kind == Kind::Name)?;
    tokens.split_off_first().map(text_of)
}

/// The alignment that any attribute here asks for, as a product of numbers and sizes.
fn take_alignment(tokens: &mut &[Token]) -> Option<usize> {
    let (mut alignment, mut depth) = (1usize, 0usize);
    if !take(tokens, "__attribute__") {
        return Some(1);
    }
    loop {
        let word = text_of(tokens.split_off_first()?);
        depth = (depth + usize::from(word == "(")).checked_sub(usize::from(word == ")"))?;
        let factor = match &*word {
            "aligned" | "__aligned__" if tokens.first()?.is("(") => 1,
            "(" | ")" | "sizeof" | "*" => 1,
            word => word.parse().ok().or_else(|| Some(Layout::of_number(word)?.size))?,
        };
        alignment = alignment.checked_mul(factor).filter(|it| (1..=MAX_SIZE).contains(it))?;
        if depth == 0 {
            return Some(alignment);
        }
    }
}

impl Layouts {
    fn declare(&mut self, mut tokens: &[Token]) -> Option<()> {
        let is_typedef = take(&mut tokens, "typedef");
        let keyword = tokens.first().filter(|it| is_typedef || is_record(it))?;
        let (keyword, layout) = (text_of(keyword), self.specifier(&mut tokens, 0)?);
        let name = take_name(&mut tokens).filter(|_| is_typedef && take(&mut tokens, ";"))?;
        self.0.entry(format!("{keyword} {name}")).or_insert(layout.clone());
        self.0.insert(name, layout).map(drop)
    }

    fn specifier(&mut self, tokens: &mut &[Token], depth: usize) -> Option<Layout> {
        while ["const", "volatile", "unsigned", "signed"].iter().any(|it| take(tokens, it)) {}
        let name = take_name(tokens)?;
        if name != "struct" && name != "union" {
            return Layout::of_number(&name).or_else(|| self.0.get(&name).cloned());
        }
        let alignment = take_alignment(tokens)?;
        let tag = take_name(tokens).map(|tag| format!("{name} {tag}"));
        if !take(tokens, "{") || depth > MAX_DEPTH {
            return self.0.get(&tag?).cloned();
        }
        let mut whole = None::<Layout>;
        while !take(tokens, "}") {
            let base = self.specifier(tokens, depth + 1)?;
            loop {
                let mut member = base.clone();
                take_name(tokens);
                while take(tokens, "[") {
                    let count = text_of(tokens.split_off_first()?).parse().ok()?;
                    member = member.times(count).filter(|_| take(tokens, "]"))?;
                }
                member.alignment = member.alignment.max(take_alignment(tokens)?);
                whole = Some(match whole {
                    None => member,
                    Some(whole) => whole.and(member, name == "union")?,
                });
                if take(tokens, ";") {
                    break;
                }
                take(tokens, ",").then_some(())?;
            }
        }
        let mut whole = whole?;
        whole.alignment = whole.alignment.max(alignment).max(take_alignment(tokens)?);
        whole.size = whole.size.next_multiple_of(whole.alignment);
        self.0.extend(tag.map(|tag| (tag, whole.clone())));
        Some(whole)
    }
}

impl Layout {
    fn of_number(name: &str) -> Option<Layout> {
        let (Element { format, size }, lanes) =
            Element::parse(name).filter(|(_, lanes)| (1..=16).contains(lanes))?;
        let floats = (0..lanes).filter(|_| format == Format::Float).map(|at| (at * size, size));
        let size = size * lanes.next_power_of_two();
        Some(Layout { size, alignment: size, floats: floats.collect() })
    }

    fn times(self, count: usize) -> Option<Layout> {
        let size = self.size.checked_mul(count).filter(|size| (1..=MAX_SIZE).contains(size))?;
        let starts = (0..size).step_by(self.size);
        let floats =
            starts.flat_map(|start| self.floats.iter().map(move |it| (start + it.0, it.1)));
        Some(Layout { size, alignment: self.alignment, floats: floats.collect() })
    }

    /// With one more member. A union has only the floats that all its members have.
    fn and(mut self, member: Layout, is_union: bool) -> Option<Layout> {
        let start = if is_union { 0 } else { self.size.next_multiple_of(member.alignment) };
        match is_union {
            true => self.floats.retain(|it| member.floats.contains(it)),
            false => self.floats.extend(member.floats.iter().map(|it| (start + it.0, it.1))),
        }
        self.size = self.size.max(start + member.size);
        self.alignment = self.alignment.max(member.alignment);
        Some(self).filter(|it| it.size <= MAX_SIZE)
    }

    /// Of floats of several sizes, those of the commonest count.
    fn into_floats(self) -> Option<Floats> {
        let of_size = |size| self.floats.iter().filter(move |it| it.1 == size);
        let size = [2, 4, 8].into_iter().max_by_key(|&size| of_size(size).count())?;
        let period = u32::try_from(self.size / size).ok().filter(|&it| it <= u128::BITS)?;
        let mask = of_size(size).fold(0, |mask, it| mask | 1 << (it.0 / size));
        (mask != 0).then_some(Floats { element: Element::float(size), period, mask })
    }
}

#[test]
fn a_struct_has_its_floats_where_the_compiler_puts_them() {
    let source = "typedef float real; typedef struct { char a; real b, c[2]; float3 d; } Mixed;
        void f() { } typedef union { struct { double x, y; } __attribute__((aligned(2 * sizeof(double)))); double2 both; } Complex;
        struct Outer { unsigned int id; Complex z; }; typedef union { float f; int i; } Either;
        typedef struct __attribute__((packed)) { char a; float b; } Packed;
        typedef struct { global float *p; float b; } Pointing;";
    let found = members(source.as_bytes(), b"", &Includes::default(), &[]);
    let of = |name: &str| found.get(name).map(|it| (it.element.size, it.period, it.mask));
    assert_eq!(of("struct Mixed"), Some((4, 8, 0b0111_1110)));
    assert_eq!(of("union Complex"), Some((8, 2, 0b11)));
    assert_eq!(of("struct Outer"), Some((8, 4, 0b1100)));
    assert_eq!(["union Either", "struct Packed", "struct Pointing"].map(of), [None; 3]);
}
