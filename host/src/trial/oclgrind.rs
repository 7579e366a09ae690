//! Finds Oclgrind's reports of invalid accesses in what it prints. It fails no call for them.

use gputape_engine::MAX_LISTED;
use gputape_tape::text;
use serde::Serialize;

/// How its reports of an access, or of an instruction that it could not run, begin.
const STARTS: [&str; 5] =
    ["Invalid read", "Invalid write", "Invalid memory", "Index (", "OCLGRIND FATAL ERROR"];

#[derive(Clone, Debug, Serialize)]
pub struct InvalidAccess {
    pub kernel: Option<String>,
    /// The first line of the first such report.
    pub reason: String,
}

/// One report for each kernel.
#[derive(Default)]
pub struct Reports {
    pub found: Vec<InvalidAccess>,
    /// Whether the last has yet to name its kernel.
    is_open: bool,
}

impl Reports {
    /// Takes in a line of standard error.
    pub fn see(&mut self, line: &[u8]) {
        if STARTS.iter().any(|start| line.starts_with(start.as_bytes()))
            && self.found.len() < MAX_LISTED
        {
            self.found.push(InvalidAccess { kernel: None, reason: text::escape(line) });
            self.is_open = true;
        } else if let Some(name) =
            line.trim_ascii().strip_prefix(b"Kernel: ").filter(|_| self.is_open)
        {
            let (kernel, last) = (Some(text::escape(name)), self.found.pop());
            let is_new = self.found.iter().all(|earlier| earlier.kernel != kernel);
            self.found.extend(last.filter(|_| is_new).map(|last| InvalidAccess { kernel, ..last }));
            self.is_open = false;
        }
    }
}
