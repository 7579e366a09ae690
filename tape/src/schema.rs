//! The kinds, names and layouts that one tape declares.

use std::collections::HashMap;
use std::sync::Mutex;

use gputape_core::builtin;
use gputape_core::content::Hash;
use gputape_core::schema::{Field, Line};

/// A kind of record. Schemas are small, and there are few different ones, so they live as long as the process.
#[derive(Debug)]
pub struct Kind {
    pub id: u16,
    pub name: &'static str,
    pub entry: Vec<Field<'static>>,
    pub exit: Vec<Field<'static>>,
}

#[derive(Clone, Default)]
pub struct Schema {
    kinds: Vec<Option<&'static Kind>>,
    names: HashMap<&'static str, Vec<(i64, &'static str)>>,
    layouts: HashMap<&'static str, Vec<(u32, Field<'static>)>>,
}

static UNKNOWN: Kind = Kind { id: 0, name: "(undeclared)", entry: Vec::new(), exit: Vec::new() };

impl Schema {
    /// A tape's schema is read up to this length.
    pub const MAX_LEN: usize = 16 << 20;

    /// The built-in kinds, and those that `text` declares.
    pub fn parse(text: &[u8]) -> Schema {
        // A process that opens many tapes keeps each schema once.
        static KNOWN: Mutex<Vec<(Hash, Schema)>> = Mutex::new(Vec::new());
        let hash = Hash::of(text);
        // It never waits, because the process may have forked while another thread had the lock.
        let Ok(mut known) = KNOWN.try_lock() else { return Schema::parse_anew(text) };
        if let Some((_, schema)) = known.iter().find(|known| known.0 == hash) {
            return schema.clone();
        }
        let schema = Schema::parse_anew(text);
        known.push((hash, schema.clone()));
        schema
    }

    fn parse_anew(text: &[u8]) -> Schema {
        // Names are printed as they are, so nothing in them may act on a terminal.
        let safe = |&byte: &u8| {
            if byte.is_ascii_graphic() || b" \n".contains(&byte) { byte as char } else { '?' }
        };
        let mut all: String = text.iter().map(safe).collect();
        all.push('\n');
        all.extend(builtin::KINDS.iter().map(ToString::to_string));

        let mut schema = Schema::default();
        let (mut kinds, mut set) = (Vec::<Kind>::new(), "");
        for line in all.leak().lines().filter_map(Line::parse) {
            match (line, kinds.last_mut()) {
                (Line::Call(id, name) | Line::Note(id, name), _) => {
                    kinds.push(Kind { id, name, entry: Vec::new(), exit: Vec::new() });
                }
                (Line::In(field), Some(kind)) => kind.entry.push(field),
                (Line::Out(field), Some(kind)) => kind.exit.push(field),
                (Line::Names(name) | Line::Struct(name), _) => set = name,
                (Line::Value(value, name), _) => {
                    schema.names.entry(set).or_default().push((value, name))
                }
                (Line::Member(at, field), _) => {
                    schema.layouts.entry(set).or_default().push((at, field))
                }
                _ => {}
            }
        }
        for kind in kinds.leak().iter() {
            let id = usize::from(kind.id);
            schema.kinds.resize(schema.kinds.len().max(id + 1), None);
            schema.kinds[id] = Some(kind);
        }
        schema
    }

    pub fn kinds(&self) -> impl Iterator<Item = &'static Kind> + '_ {
        self.kinds.iter().flatten().copied()
    }

    /// The kind with this id. One that the tape does not declare has no fields.
    pub fn kind(&self, id: u16) -> &'static Kind {
        self.kinds.get(usize::from(id)).copied().flatten().unwrap_or(&UNKNOWN)
    }

    pub fn names(&self, set: &str) -> &[(i64, &'static str)] {
        self.names.get(set).map_or(&[], Vec::as_slice)
    }

    pub fn layout(&self, name: &str) -> &[(u32, Field<'static>)] {
        self.layouts.get(name).map_or(&[], Vec::as_slice)
    }
}
