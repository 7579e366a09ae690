//! Colour in text for a terminal.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default();

/// Whether a stream gets colour: it is a terminal, and `NO_COLOR` and its kin allow it.
#[derive(Clone, Copy, Default)]
pub struct Paint(bool);

impl Paint {
    pub const NONE: Paint = Paint(false);

    #[cfg(feature = "cli")]
    pub fn stdout() -> Paint {
        Paint(anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never)
    }

    #[cfg(feature = "cli")]
    pub fn stderr() -> Paint {
        Paint(anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never)
    }

    pub fn with(self, style: Style, text: impl Display) -> impl Display {
        let style = if self.0 { style } else { Style::new() };
        std::fmt::from_fn(move |f| write!(f, "{style}{text}{style:#}"))
    }
}
