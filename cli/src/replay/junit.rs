//! The replays of several tapes as a JUnit report, for a driver's CI.

use std::fmt::Write as _;
use std::time::Duration;

use super::Verdict;
use super::verdict::DIFFERS;

pub struct Case {
    pub name: String,
    pub time: Duration,
    pub verdict: Verdict,
}

/// Text that stays text in an element or an attribute. XML cannot hold most control characters at all.
fn escape(text: &str) -> String {
    let escaped = |c: char| match c {
        '&' | '<' | '>' | '"' | '\'' | '\n' => format!("&#{};", c as u32),
        _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => "\u{fffd}".into(),
        _ => c.into(),
    };
    anstream::adapter::strip_str(text).flat_map(str::chars).map(escaped).collect()
}

/// A tape that differs is a failure, and one that could not be replayed is an error.
pub fn report(cases: &[Case]) -> String {
    let count = |status| cases.iter().filter(|case| case.verdict.status == status).count();
    let (failures, time) =
        (count(DIFFERS), cases.iter().map(|case| case.time).sum::<Duration>().as_secs_f64());
    let totals = format!(
        r#"name="gputape replay" tests="{}" failures="{failures}" errors="{}" time="{time:.3}""#,
        cases.len(),
        cases.len() - failures - count(0)
    );
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite {totals}>\n"
    );
    for Case { name, time, verdict } in cases {
        let _ = writeln!(
            xml,
            r#"    <testcase classname="gputape" name="{}" time="{:.3}">"#,
            escape(name),
            time.as_secs_f64()
        );
        let said = verdict.error.as_ref().unwrap_or(&verdict.text);
        let (first, all) = (escape(said.lines().next().unwrap_or_default()), escape(said));
        let _ = match verdict.status {
            0 => writeln!(xml, "      <system-out>{all}</system-out>"),
            DIFFERS => writeln!(xml, r#"      <failure message="{first}">{all}</failure>"#),
            _ => writeln!(xml, r#"      <error message="{first}">{all}</error>"#),
        };
        if !verdict.remarks.is_empty() {
            let _ = writeln!(
                xml,
                "      <system-err>{}</system-err>",
                escape(&verdict.remarks.join("\n"))
            );
        }
        xml.push_str("    </testcase>\n");
    }
    xml + "  </testsuite>\n</testsuites>\n"
}
