//! Decodes the answer to a query by its type.

use gputape_core::record::Data;
use gputape_core::schema::Format;
use gputape_tape::{Shown, Viewer};

use crate::api::ask::{name_versions, number, words};
use crate::api::info::{self, Type};
use crate::api::schema::{IMAGE_FORMAT, INFO};

pub fn decode(viewer: &Viewer, param: u64, bytes: &[u8]) -> Shown {
    match info::find(param) {
        Some((_, of)) => typed(viewer, of, bytes),
        None => untyped(viewer, bytes),
    }
}

/// A vendor's query is most likely text or one number.
fn untyped(viewer: &Viewer, bytes: &[u8]) -> Shown {
    let is_text = matches!(bytes, [text @ .., 0] if text.len() > 3 && text.iter().all(|byte| (b' '..=b'~').contains(byte)));
    match bytes.len() {
        _ if is_text => viewer.value(Format::Text, bytes),
        4 | 8 => Shown::Unsigned(number(bytes)),
        _ => viewer.data(Format::Bytes, 1, Data::Inline(bytes)),
    }
}

fn typed(viewer: &Viewer, of: Type, bytes: &[u8]) -> Shown {
    let one = |format| viewer.value(format, bytes);
    let array = |format| viewer.data(format, 8, Data::Inline(bytes));
    match of {
        Type::Number => one(Format::Unsigned),
        Type::Float => one(Format::Float),
        Type::Bool => one(Format::Bool),
        Type::Text => one(Format::Text),
        Type::Address => one(Format::Hex),
        Type::Enum(set) => one(Format::Enum(set)),
        Type::Flags(set) => one(Format::Flags(set)),
        Type::Object(class) => one(Format::Handle(class.name())),
        Type::ImageFormat => one(Format::Struct(IMAGE_FORMAT)),
        Type::Bytes => viewer.data(Format::Bytes, 1, Data::Inline(bytes)),
        Type::Addresses => array(Format::Handle(crate::api::Class::Allocation.name())),
        Type::Sizes => array(Format::Unsigned),
        Type::Objects(class) => array(Format::Handle(class.name())),
        Type::Partition => array(Format::Enum("cl_device_partition_property")),
        Type::Version => version(number(bytes)),
        Type::NameVersions => {
            let item = |(name, number): (&[u8], u64)| {
                Shown::Struct(vec![
                    ("name".into(), Shown::Text(name.into())),
                    ("version".into(), version(number)),
                ])
            };
            Shown::List(name_versions(bytes).map(item).collect())
        }
        Type::Properties => properties(viewer, bytes),
    }
}

fn version(packed: u64) -> Shown {
    Shown::symbol(format!("{}.{}.{}", packed >> 22, (packed >> 12) & 0x3ff, packed & 0xfff))
}

pub(super) fn properties(viewer: &Viewer, bytes: &[u8]) -> Shown {
    let list: Vec<_> = words(bytes).collect();
    let pair = |&[key, value]: &[u64; 2]| {
        let shown = match info::find(key) {
            Some((_, Type::Float)) => viewer.word(Format::Float, value, 4),
            Some((
                _,
                of @ (Type::Number | Type::Bool | Type::Enum(_) | Type::Flags(_) | Type::Object(_)),
            )) => typed(viewer, of, &value.to_le_bytes()),
            _ => Shown::hex(value),
        };
        (viewer.word(INFO, key, 8).to_string().into(), shown)
    };
    Shown::Struct(list.as_chunks().0.iter().take_while(|[key, _]| *key != 0).map(pair).collect())
}
