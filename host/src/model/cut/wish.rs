//! `NAME=WHERE[:TYPE][:SHAPE]`, by which a user names a port.

use std::fmt;
use std::str::FromStr;

use gputape_engine::Element;
use gputape_tape::text;

use crate::model::is_name;
use crate::npy::type_name;

#[derive(Clone, Debug)]
pub struct Wish {
    pub(super) name: String,
    pub(super) place: Where,
    pub(super) element: Option<Element>,
    pub(super) shape: Option<Vec<u64>>,
    /// As it was written.
    text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Where {
    /// A port that is found anyway, by the name that it would have: `in0`.
    Port(String),
    /// A transfer, by its number in `gputape info`.
    Listed(usize),
    Call(u64),
    Object(String),
    /// A kernel's name or `launch#N`, and a parameter's name or index.
    Argument(String, String),
}

#[derive(Debug, thiserror::Error)]
pub enum BadWish {
    #[error("write it as NAME=WHERE[:TYPE][:SHAPE], such as image=in0:1x3x224x224")]
    Form,
    #[error("a name has only letters, digits and underscores, and starts with no digit")]
    Name,
    #[error("`{}` is not a port such as in0, a number from `gputape info`, call#N, an object such as buffer#3, or KERNEL.PARAMETER", text::escape(.0))]
    Where(String),
    #[error("`{}` is not a type such as float32, nor a shape such as 1x32", text::escape(.0))]
    Detail(String),
}

impl FromStr for Wish {
    type Err = BadWish;

    fn from_str(text: &str) -> Result<Wish, BadWish> {
        let (name, what) = text.split_once('=').ok_or(BadWish::Form)?;
        let name = Some(name.trim()).filter(|name| is_name(name)).ok_or(BadWish::Name)?.into();
        // A shape may also stand in brackets, as gputape and NumPy print one.
        let mut parts =
            what.split([':', '[', '(']).map(|part| part.trim().trim_end_matches([']', ')']));
        let place = parts.next().unwrap_or_default().parse()?;
        let mut wish = Wish { name, place, element: None, shape: None, text: text.into() };
        for part in parts.filter(|part| !part.is_empty()) {
            let sides = part.split(['x', 'X', '×', ',']).map(str::trim).filter(|it| !it.is_empty());
            match (element(part), sides.map(|side| side.parse().ok()).collect()) {
                (Some(element), _) if wish.element.is_none() => wish.element = Some(element),
                (_, Some(shape)) if wish.shape.is_none() => wish.shape = Some(shape),
                _ => return Err(BadWish::Detail(part.into())),
            }
        }
        Ok(wish)
    }
}

/// A type, as NumPy or OpenCL C names it.
fn element(name: &str) -> Option<Element> {
    let all = "char short int long uchar ushort uint ulong half float double".split(' ');
    let mut all = all.filter_map(|name| Some(Element::parse(name)?.0));
    all.find(|&element| element.name() == name || type_name(element) == name)
}

impl FromStr for Where {
    type Err = BadWish;

    fn from_str(text: &str) -> Result<Where, BadWish> {
        let is_port =
            |prefix| text.strip_prefix(prefix).is_some_and(|it| it.parse::<u32>().is_ok());
        let numbered = text.split_once('#').and_then(|(label, it)| Some((label, it.parse().ok()?)));
        Ok(match (text.split_once('.'), numbered, text.parse()) {
            (Some((kernel, parameter)), ..) => Where::Argument(kernel.into(), parameter.into()),
            (_, Some(("call", call)), _) => Where::Call(call),
            (_, Some(_), _) => Where::Object(text.into()),
            (.., Ok(number)) => Where::Listed(number),
            _ if is_port("in") || is_port("out") => Where::Port(text.into()),
            _ => return Err(BadWish::Where(text.into())),
        })
    }
}

impl fmt::Display for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::escape(&self.text))
    }
}

#[test]
fn a_shape_can_be_written_as_any_tool_prints_it() {
    for text in ["x=in0:float32:1x32", "x = in0:float32[1, 32]", "x=in0:(1, 32,):float"] {
        let wish: Wish = text.parse().unwrap();
        assert_eq!((&*wish.name, wish.place), ("x", Where::Port("in0".into())));
        assert_eq!((wish.element, wish.shape), (Some(Element::float(4)), Some(vec![1, 32])));
    }
    for text in ["x", "x=", "1x=in0", "x=frame", "x=in0:1x-2", "x=in0:float4", "x=in0:2:3"] {
        assert!(text.parse::<Wish>().is_err(), "{text}");
    }
}
