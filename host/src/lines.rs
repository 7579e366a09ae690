//! How a call looks as text, in `dump`, `log` and warnings alike, and phrases that reports share.

use std::fmt::{self, Display};

use gputape_ioctl::host::Decoded;
use gputape_tape::{Line, Shown, text};

use crate::Call;
use crate::paint::{BAD, BOLD, DIM, Paint, WARNING};

/// `name(arguments)`
pub fn call(line: &Line, paint: Paint) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, "{}(", paint.with(BOLD, line.name))?;
        for (index, (name, value)) in line.args.iter().enumerate() {
            write!(
                f,
                "{}{}{value}",
                if index == 0 { "" } else { ", " },
                paint.with(DIM, format_args!("{name}="))
            )?;
        }
        f.write_str(")")
    })
}

/// `name(arguments) = result`, and under it the log of a build that failed.
pub fn finished(line: &Line, paint: Paint) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, "{} = ", call(line, paint))?;
        match &line.result {
            None => paint.with(WARNING, "(never returned)").fmt(f)?,
            Some(result) if line.failed => paint.with(BAD, result).fmt(f)?,
            Some(result) => result.fmt(f)?,
        }
        build_log(&line.log).fmt(f)
    })
}

/// What follows a call that has numbered work, such as ` [launch 3]` or ` [submissions 4..6]`.
pub fn numbers(call: &Call, paint: Paint) -> impl Display {
    fmt::from_fn(move |f| {
        let std::ops::Range { start, end } = call.launches;
        let nouns = || match call.is_submission() {
            true => ["submission", "submissions"],
            false => ["launch", "launches"],
        };
        match end - start {
            0 => Ok(()),
            1 => write!(f, " {}", paint.with(DIM, format_args!("[{} {start}]", nouns()[0]))),
            _ => write!(f, " {}", paint.with(DIM, format_args!("[{} {start}..{end}]", nouns()[1]))),
        }
    })
}

/// Each line of a compiler's log on a new line, set in.
pub fn build_log(log: &[u8]) -> impl Display {
    let lines =
        log.trim_ascii_end().split(|&byte| byte == b'\n').filter(|_| !log.trim_ascii().is_empty());
    fmt::from_fn(move |f| {
        lines
            .clone()
            .try_for_each(|line| write!(f, "\n    | {}", text::escape(line.trim_ascii_end())))
    })
}

/// `name(arguments)`, and the kernels that must end first.
pub fn unfinished(line: &Line, paint: Paint) -> impl Display {
    fmt::from_fn(move |f| {
        call(line, paint).fmt(f)?;
        match &line.kernels[..] {
            [] => Ok(()),
            [kernel] => write!(f, ", behind kernel {kernel}"),
            kernels => write!(
                f,
                ", behind kernels {}",
                Shown::List(kernels.iter().map(|name| Shown::symbol(name.to_string())).collect())
            ),
        }
    })
}

pub fn waiting(line: &Line, paint: Paint) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, "{} {}", paint.with(WARNING, "Waiting for"), unfinished(line, paint))
    })
}

/// One line of a disassembly, set in under its call.
pub fn decoded(decoded: &Decoded, paint: Paint) -> impl Display {
    fmt::from_fn(move |f| {
        let (address, indent) =
            (format_args!("{:#014x}", decoded.address), 2 * decoded.depth.min(16));
        write!(f, "    {} {:indent$}{}", paint.with(DIM, address), "", decoded.name)?;
        for (name, value) in &decoded.fields {
            write!(f, " {}{value}", paint.with(DIM, format_args!("{name}=")))?;
        }
        decoded
            .problem
            .iter()
            .try_for_each(|problem| write!(f, " {}", paint.with(BAD, format_args!("!! {problem}"))))
    })
}

/// Such as `9 calls, 2 launches and 3 submissions`.
pub fn work(calls: u64, launches: u64, submissions: u64) -> String {
    let [calls, launched, submitted] =
        [(calls, "call"), (launches, "launch"), (submissions, "submission")]
            .map(|(count, noun)| text::count(count, noun));
    match (launches, submissions) {
        (_, 0) => format!("{calls} and {launched}"),
        (0, _) => format!("{calls} and {submitted}"),
        _ => format!("{calls}, {launched} and {submitted}"),
    }
}

/// The line that ends a list of `total` rows, if only the first `shown` are printed.
pub fn more(total: u64, shown: usize) -> Option<String> {
    let more = total.saturating_sub(shown as u64);
    (more != 0).then(|| format!("... and {more} more (see --json)"))
}

pub fn args_json(args: &[(&'static str, Shown)]) -> serde_json::Value {
    args.iter().map(|(name, value)| (*name, value.to_json())).collect()
}
