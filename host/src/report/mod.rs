//! The HTML report: a tape's data as JSON, beside a page that draws it. `page/data.d.ts` has its shape.

mod attachments;
mod card;
mod host_time;
mod inside;
mod launches;
mod plot;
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
use self::host_time::HostTime;
pub use self::inside::Inside;
use self::launches::Launches;
use self::previews::{Preview, Previews};
use self::timeline::Timeline;
use crate::info::Info;
use crate::readers::Readers;
use crate::{Event, Progress, trace};

const HTML: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
const SCRIPTS: [&str; 9] = [
    include_str!("page/common.js"),
    include_str!("page/cards.js"),
    include_str!("page/summary.js"),
    include_str!("page/launch.js"),
    include_str!("page/launches.js"),
    include_str!("page/plots.js"),
    include_str!("page/host.js"),
    include_str!("page/timeline.js"),
    include_str!("page/previews.js"),
];

/// How many objects that were left at exit are listed.
const MAX_LEAKS: usize = 200;
/// Previews need the tape as a script, which takes memory for each launch.
const MAX_LAUNCHES_FOR_PREVIEWS: u64 = 50_000;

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
    host: HostTime,
    leak_count: usize,
    /// It is `None` unless the tape has been run.
    pub inside: Option<Inside>,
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
        let (mut readers, mut unmet) = (Readers::with_contents(), Unmet::of(profile.as_ref()));
        let (mut info, queues) =
            (Info::gather(tape, false, progress), trace::queues(tape, progress));
        let leak_count = info.leaks.len();
        info.leaks.truncate(MAX_LEAKS);
        let (mut timeline, mut launches) =
            (Timeline::new(info.calls, info.duration_ns(tape)), Launches::new());
        let (mut previews, mut host) = (Previews::default(), HostTime::default());
        let mut walk = crate::walk(tape).reporting(progress);
        while let Some(event) = walk.next() {
            if let Event::Enter(call) = &event {
                unmet.meet(call);
            }
            readers.see(&event, tape.contents());
            timeline.see(&walk, &event);
            host.see(&walk, &event);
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
        let previews = previews.finish(
            (info.opencl.launches <= MAX_LAUNCHES_FOR_PREVIEWS)
                .then(|| info.script(tape))
                .flatten(),
        );
        // The previews stand for the lists of inputs and outputs.
        let info = info.to_json(tape, &Default::default());
        Ok(Page {
            remarks: readers.remarks,
            file,
            info,
            timeline,
            launches,
            previews,
            host,
            leak_count,
            inside: None,
            profile,
            diff,
        })
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let page = HTML.replace("/*STYLE*/", STYLE).replace("/*SCRIPT*/", &SCRIPTS.concat());
        let (before, after) = page.split_once("/*DATA*/").unwrap_or_default();
        out.write_all(before.as_bytes())?;
        self.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, InScript))?;
        out.write_all(after.as_bytes())
    }
}

/// Writes JSON with no `<` in it, so that nothing from a tape can end the element that holds the data.
struct InScript;

impl serde_json::ser::Formatter for InScript {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        out.write_all(text.replace('<', "\\u003c").as_bytes())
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
