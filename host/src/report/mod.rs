//! The HTML report: a tape's data as JSON, beside a page that draws it. `page/data.d.ts` has its shape.

mod attachments;
mod launches;
mod previews;
mod timeline;

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::io::{self, Write};
use std::path::Path;
use std::rc::Rc;

use gputape_tape::{Tape, text};
use serde::Serialize;
use serde_json::Value;

pub use self::attachments::{Differences, Error, Measured, Unmet};
use self::launches::Launches;
use self::previews::{Preview, Previews};
use self::timeline::Timeline;
use crate::info::Info;
use crate::readers::Readers;
use crate::{Event, Progress, trace};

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
    /// What the user should know of what it shows.
    #[serde(skip)]
    pub remarks: BTreeSet<String>,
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
        progress: Progress,
    ) -> Result<Page, Error> {
        let (mut timeline, mut launches, mut previews) =
            (Timeline::default(), Launches::default(), Previews::default());
        let (mut readers, mut unmet) = (Readers::with_contents(), Unmet::of(profile.as_ref()));
        let (queues, info) = (trace::queues(tape, progress), Info::gather(tape, false, progress));
        let mut walk = crate::walk(tape).reporting(progress);
        while let Some(event) = walk.next() {
            if let Event::Enter(call) = &event {
                unmet.meet(call);
            }
            readers.see(&event, tape.contents());
            timeline.see(&walk, &event);
            launches.see(&walk, &event, &mut readers);
            previews.see(&readers.scene, &event);
        }
        timeline.add(&queues);
        launches.finish(&queues);
        unmet.refuse_the_rest()?;
        let is_foreign = |call: &u64| !launches.has_call(*call);
        if let Some(call) = diff.iter().flat_map(Differences::launch_calls).find(is_foreign) {
            return Err(Error::ForeignDiff { call });
        }
        let file = text::path(file.file_name().unwrap_or_default().as_ref());
        let previews = previews.finish(info.script(tape));
        // The previews stand for the lists of inputs and outputs.
        let info = info.to_json(tape, &Default::default());
        Ok(Page {
            remarks: readers.remarks,
            file,
            info,
            timeline,
            launches,
            previews,
            profile,
            diff,
        })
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
