//! The options of a recording that has no recorder, which come from environment variables.

use core::ffi::CStr;
use core::ops::Range;

use gputape_core::builtin::*;

use crate::sys::variable;
use crate::window::Window;

/// What `gputape record` would have been told.
#[derive(Default)]
pub(crate) struct Settings {
    /// Bits from [`gputape_core::builtin`].
    pub options: u64,
    pub window: Option<Range<u64>>,
    /// In nanoseconds, or 0.
    pub last: u64,
}

/// A variable, and the end of a sentence that says what is wrong with it.
pub(crate) struct BadSetting(pub &'static CStr, pub &'static str);

const SWITCHES: [(&CStr, u64); 6] = [
    (c"GPUTAPE_CALLS_ONLY", CALLS_ONLY),
    (c"GPUTAPE_KEEP_RESULTS", KEEP_RESULTS),
    (c"GPUTAPE_KEEP_CACHES", KEEP_CACHES),
    (c"GPUTAPE_SYNC", SYNC),
    (c"GPUTAPE_DEVICE_TIMES", DEVICE_TIMES),
    (c"GPUTAPE_TRACK_WRITES", TRACK_WRITES),
];
const LEVEL: &CStr = c"GPUTAPE_LEVEL";
const LAUNCHES: &CStr = c"GPUTAPE_LAUNCHES";
const LAST: &CStr = c"GPUTAPE_LAST";
const ON_REQUEST: &CStr = c"GPUTAPE_ON_REQUEST";

impl Settings {
    pub fn from_environment() -> Result<Settings, BadSetting> {
        let mut options =
            setting(LEVEL, "must be opencl, kernel or all", level)?.unwrap_or_default();
        for (name, bit) in SWITCHES {
            options |= if switch(name)? { bit } else { 0 };
        }
        let launches = setting(LAUNCHES, "must be A..B, such as 100..200, with A below B", range)?;
        let on_request = switch(ON_REQUEST)?;
        let last = setting(LAST, "must be a number of seconds from 0.01 to 1000000", nanoseconds)?;

        let has = |bit| options & bit != 0;
        let has_window = on_request || launches.is_some();
        if has(CALLS_ONLY) && (has(KEEP_RESULTS | TRACK_WRITES) || has_window) {
            let why = "cannot be combined with a setting that chooses which memory is stored";
            return Err(BadSetting(c"GPUTAPE_CALLS_ONLY", why));
        } else if last.is_some() && (has_window || has(CALLS_ONLY | TRACK_WRITES | DEVICE_TIMES)) {
            let why = "cannot be combined with another window, or with calls only, tracked writes or device times";
            return Err(BadSetting(LAST, why));
        } else if on_request && launches.is_some() {
            return Err(BadSetting(ON_REQUEST, "cannot be combined with GPUTAPE_LAUNCHES"));
        } else if has(TRACK_WRITES) && (has_window || options & LEVEL_ALL == LEVEL_OPENCL) {
            let why = "cannot be combined with a window, or with GPUTAPE_LEVEL=opencl";
            return Err(BadSetting(c"GPUTAPE_TRACK_WRITES", why));
        }
        let window = launches.or(on_request.then_some(Window::NEVER..Window::NEVER));
        Ok(Settings { options, window, last: last.unwrap_or(0) })
    }
}

/// The value of a variable, unless it is unset or blank. `expected` is for one that `parse` rejects.
fn setting<T>(
    name: &'static CStr,
    expected: &'static str,
    parse: fn(&[u8]) -> Option<T>,
) -> Result<Option<T>, BadSetting> {
    match variable(name).unwrap_or_default().to_bytes().trim_ascii() {
        [] => Ok(None),
        value => parse(value).map(Some).ok_or(BadSetting(name, expected)),
    }
}

fn switch(name: &'static CStr) -> Result<bool, BadSetting> {
    let parse = |value: &[u8]| {
        let words = ["0", "1", "false", "true", "no", "yes", "off", "on"];
        Some(position(&words, value)? % 2 == 1)
    };
    Ok(setting(name, "must be 1 or 0", parse)?.unwrap_or(false))
}

fn level(value: &[u8]) -> Option<u64> {
    position(&["opencl", "kernel", "all"], value)
        .map(|index| [LEVEL_OPENCL, LEVEL_KERNEL, LEVEL_ALL][index])
}

fn position(words: &[&str], value: &[u8]) -> Option<usize> {
    words.iter().position(|word| word.as_bytes().eq_ignore_ascii_case(value))
}

fn range(value: &[u8]) -> Option<Range<u64>> {
    let dots = value.windows(2).position(|pair| pair == b"..")?;
    let bound = |text: &[u8], default| match text.trim_ascii() {
        [] => Some(default),
        digits => number(digits),
    };
    Some(bound(&value[..dots], 0)?..bound(&value[dots + 2..], u64::MAX)?)
        .filter(|range| !range.is_empty())
}

/// Reads seconds, which may have a fraction.
fn nanoseconds(seconds: &[u8]) -> Option<u64> {
    let point = seconds.iter().position(|&byte| byte == b'.').unwrap_or(seconds.len());
    let mut fraction = *b"000000000";
    fraction.iter_mut().zip(seconds.iter().skip(point + 1)).for_each(|(to, digit)| *to = *digit);
    let whole = number(&seconds[..point])?.checked_mul(1_000_000_000)?;
    whole.checked_add(number(&fraction)?).filter(|last| crate::flight::STRETCHES.contains(last))
}

#[inline(never)]
pub(crate) fn number(digits: &[u8]) -> Option<u64> {
    digits.iter().try_fold(0u64, |number, &digit| {
        number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    })
}
