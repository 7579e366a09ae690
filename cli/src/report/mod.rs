//! The HTML report: a tape's data as JSON, beside a page that draws it. `page/data.d.ts` has its shape.

mod attachments;
mod launches;
mod previews;
mod timeline;

use std::collections::HashMap;
use std::hash::Hash;
use std::io::{self, Write};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail};
use gputape_tape::{Tape, text};
use serde::Serialize;
use serde_json::Value;

pub use self::attachments::{Differences, Measured, Unmet};
use self::launches::Launches;
use self::previews::{Preview, Previews};
use self::timeline::Timeline;
use crate::backends::Readers;
use crate::info::Info;
use crate::trace;

const HTML: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
const SCRIPTS: [&str; 5] = [
    include_str!("page/common.js"),
    include_str!("page/summary.js"),
    include_str!("page/launches.js"),
    include_str!("page/timeline.js"),
    include_str!("page/previews.js"),
];

#[derive(Serialize)]
pub struct Page {
    file: String,
    info: Value,
    timeline: Timeline,
    launches: Launches,
    previews: Vec<Preview>,
    profile: Option<Measured>,
    diff: Option<Differences>,
}

impl Page {
    pub fn of(
        tape: &Rc<Tape>,
        file: &Path,
        profile: Option<Measured>,
        diff: Option<Differences>,
    ) -> Result<Page> {
        let (mut timeline, mut launches, mut previews) =
            (Timeline::default(), Launches::default(), Previews::default());
        let mut readers = Readers::new(None, true)?;
        let mut unmet = Unmet::of(profile.as_ref());
        let queues = trace::walk(tape, |model, event| {
            unmet.meet(event);
            readers.see(event, tape.contents());
            timeline.see(tape, model, event);
            launches.see(tape, model, event, &mut readers);
            previews.see(&readers.scene, event);
            Ok(())
        })?;
        timeline.add(&queues);
        launches.time(&queues);
        unmet.refuse_the_rest()?;
        let is_foreign = |call: &u64| !launches.has_call(*call);
        if let Some(call) = diff.iter().flat_map(Differences::launch_calls).find(is_foreign) {
            bail!("the file of --diff is about another tape: call {call} of this one is no launch");
        }
        let (file, info) = (
            text::path(file.file_name().unwrap_or_default().as_ref()),
            Info::gather(tape, false)?.to_json(tape),
        );
        let previews = previews.finish(tape, &info);
        Ok(Page { file, info, timeline, launches, previews, profile, diff })
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        // With no `<` in it, nothing from a tape can end the element that holds the data.
        let data = serde_json::to_string(self)?.replace('<', "\\u003c");
        let page = HTML.replace("/*STYLE*/", STYLE).replace("/*SCRIPT*/", &SCRIPTS.concat());
        let (before, after) = page.split_once("/*DATA*/").unwrap_or_default();
        [before, &data, after].iter().try_for_each(|part| out.write_all(part.as_bytes()))
    }
}

/// A list that holds each item once.
#[derive(Serialize)]
#[serde(transparent)]
struct Table<T> {
    items: Vec<T>,
    #[serde(skip)]
    indices: HashMap<T, usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table { items: Vec::new(), indices: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Table<T> {
    fn index(&mut self, item: T) -> usize {
        *self.indices.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}
