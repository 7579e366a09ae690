//! Words what a `diff` found.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use gputape_backend_opencl::api::ask::Answers;
use gputape_backend_opencl::replay::title;
use gputape_backend_opencl::script::Script;
use gputape_backend_opencl::script::compare::Gap;
use gputape_backend_opencl::script::diff::{Finding, Kind, Outcome, Trouble};
use gputape_tape::text;
use serde_json::{Value, json};

use super::Plan;
use crate::replay::verdict::MAX_SHOWN;
use crate::terminal::{BAD, GOOD, Paint, WARNING};

pub const SIDES: [&str; 2] = ["reference", "against"];

pub struct Report<'a> {
    pub script: &'a Script,
    pub outcome: &'a Outcome,
    pub devices: &'a [Answers; 2],
    pub plans: &'a [Plan<'a>; 2],
    pub all: bool,
}

pub fn trouble(trouble: &Trouble) -> String {
    match trouble {
        Trouble::Failed(cause) | Trouble::Refused(cause) => cause.clone(),
        Trouble::Crashed(ending) => format!("the driver crashed: its process {ending}"),
        Trouble::Hung(time) => format!("the driver hung: no answer in {:.0} s", time.as_secs_f64()),
    }
}

fn distance(gap: &Gap) -> String {
    let figures = [
        gap.absolute.map(|apart| format!("{apart:.3e} absolute")),
        gap.relative.map(|apart| format!("{apart:.3e} relative")),
        gap.ulps.map(|ulps| text::count(ulps, "ULP")),
    ];
    let figures: Vec<_> = figures.into_iter().flatten().collect();
    if figures.is_empty() { String::new() } else { format!(", by at most {}", figures.join(", ")) }
}

impl Report<'_> {
    /// A side's device, and what else sets it apart.
    fn side(&self, side: usize) -> String {
        let plan = &self.plans[side];
        let variables = plan.environment.iter().map(|(name, value)| {
            format!("{}={}", text::path(name.as_ref()), text::path(value.as_ref()))
        });
        let settings: Vec<_> = variables
            .chain(
                plan.build_options
                    .map(|options| format!("build options {}", text::escape(options))),
            )
            .collect();
        let title = title(&self.devices[side]);
        if settings.is_empty() { title } else { format!("{title}, with {}", settings.join(", ")) }
    }

    fn kernel(&self, finding: &Finding) -> Option<&gputape_backend_opencl::script::Kernel> {
        self.script.steps[finding.step].launch().map(|launch| &self.script.kernels[launch.kernel])
    }

    fn parameter(&self, finding: &Finding) -> Option<&str> {
        Some(self.kernel(finding)?.parameters.get(finding.used?.argument?)?.name.as_str())
            .filter(|name| !name.is_empty())
    }

    /// The first launch of each faulty kernel, and how many of its launches are listed.
    fn kernels(&self) -> Vec<(&Finding, usize)> {
        let mut kernels = BTreeMap::new();
        for findings in self.outcome.findings.chunk_by(|one, next| one.step == next.step) {
            let name = self
                .kernel(&findings[0])
                .map_or(self.script.steps[findings[0].step].name, |kernel| &kernel.name);
            kernels.entry(name).or_insert((&findings[0], 0)).1 += 1;
        }
        let mut kernels: Vec<_> = kernels.into_values().collect();
        kernels.sort_by_key(|kernel| kernel.0.step);
        kernels
    }

    fn finding_json(&self, finding: &Finding) -> Value {
        let step = &self.script.steps[finding.step];
        let mut value = json!({
            "launch": step.launch().map(|launch| launch.number), "kernel": self.kernel(finding).map(|kernel| &*kernel.name),
            "arg": finding.used.and_then(|used| used.argument), "parameter": self.parameter(finding),
            "object": finding.used.map(|used| self.script[used.memory].name.to_string()), "call": step.call, "name": step.name,
        });
        let (kind, side, gap) = match &finding.kind {
            Kind::Differs(gap) => ("differs", None, Some(gap)),
            Kind::Races(gap, side) => ("race", Some(side), Some(gap)),
            Kind::Trouble(what, side) => {
                value["reason"] = trouble(what).into();
                let kind = match what {
                    Trouble::Crashed(_) => "crash",
                    Trouble::Hung(_) => "hang",
                    _ => "failure",
                };
                (kind, Some(side), None)
            }
        };
        (value["kind"], value["side"]) = (kind.into(), side.map(|&side| SIDES[side]).into());
        if let Some(gap) = gap {
            let elements = gap.first.iter().map(|(index, one, other)| json!({ "index": index, "reference": one.to_json(), "against": other.to_json() }));
            let details = json!({
                "type": gap.element.name(), "count": gap.count, "total": gap.total, "elements": elements.collect::<Value>(),
                "max_abs": gap.absolute, "max_rel": gap.relative, "max_ulp": gap.ulps,
            });
            crate::lines::add_keys(&mut value, &details);
        }
        value
    }

    pub fn to_json(&self) -> Value {
        let list = |findings: &[Finding]| {
            findings.iter().map(|finding| self.finding_json(finding)).collect::<Value>()
        };
        let kernels = self
            .kernels()
            .into_iter()
            .filter_map(|(finding, _)| Some(&*self.kernel(finding)?.name));
        json!({
            "first": self.outcome.findings.first().map(|finding| self.finding_json(finding)),
            "findings": list(&self.outcome.findings),
            "kernels": kernels.collect::<Value>(),
            "races": list(&self.outcome.races),
            "launches": self.outcome.launches,
            "reference": self.side(0),
            "against": self.side(1),
        })
    }

    fn finding_text(&self, finding: &Finding, paint: Paint) -> String {
        let step = &self.script.steps[finding.step];
        let mut place = match step.launch().zip(self.kernel(finding)) {
            Some((launch, kernel)) => {
                format!("launch {}, kernel {} (call {})", launch.number, kernel.name, step.call)
            }
            None => format!("call {}, {}", step.call, step.name),
        };
        if let Some(used) = finding.used {
            let names: Vec<_> = self
                .parameter(finding)
                .map(String::from)
                .into_iter()
                .chain([self.script[used.memory].name.to_string()])
                .collect();
            let _ = match used.argument {
                Some(index) => write!(place, ", argument {index} ({})", names.join(", ")),
                None => write!(place, ", {}", names.join(", ")),
            };
        }
        match &finding.kind {
            Kind::Trouble(what, side) => format!(
                "{} {place}\n  on the {} side, {}",
                paint.with(BAD, "FAILS"),
                SIDES[*side],
                trouble(what)
            ),
            Kind::Races(_, side) => format!(
                "{} {place}: it also changes from run to run on the {} side, so it is no disagreement",
                paint.with(WARNING, "race"),
                SIDES[*side]
            ),
            Kind::Differs(gap) => {
                let elements: String = gap
                    .first
                    .iter()
                    .map(|(index, one, other)| format!("\n  [{index}] {one} against {other}"))
                    .collect();
                format!(
                    "{} {place}\n  {} of {} {} values{}{elements}",
                    paint.with(BAD, "DIFFERS"),
                    gap.count,
                    gap.total,
                    gap.element.name(),
                    distance(gap)
                )
            }
        }
    }

    pub fn to_text(&self, paint: Paint) -> String {
        let Outcome { launches, findings, races, differing, .. } = self.outcome;
        let mut lines = vec![format!("reference: {}\nagainst:   {}", self.side(0), self.side(1))];
        if self.all {
            for (finding, count) in self.kernels() {
                lines.push(self.finding_text(finding, paint));
                if count > 1 {
                    lines.push(format!("  and in {} more of its launches (see --json)", count - 1));
                }
            }
        } else {
            lines.extend(findings.iter().map(|finding| self.finding_text(finding, paint)));
        }
        lines.extend(races.iter().take(MAX_SHOWN).map(|race| self.finding_text(race, paint)));
        if races.len() > MAX_SHOWN {
            lines.push(format!("... and {} more races (see --json)", races.len() - MAX_SHOWN));
        }
        let verdict = match differing {
            0 => paint.with(GOOD, "no disagreement".to_owned()),
            _ if self.all => paint.with(
                BAD,
                format!(
                    "{} in {}",
                    text::count(*differing, "disagreement"),
                    text::count(self.kernels().len() as u64, "kernel")
                ),
            ),
            _ => paint.with(BAD, "stopped at the first disagreement; --all goes on".to_owned()),
        };
        lines.push(format!("Compared {}: {verdict}.", text::count(*launches, "launch")));
        lines.join("\n")
    }

    /// What goes to the driver's vendor beside the reproducer.
    pub fn for_vendor(&self) -> String {
        let first = self
            .outcome
            .findings
            .first()
            .map(|finding| self.finding_text(finding, Paint::default()))
            .unwrap_or_default();
        let commands = [0, 1].map(|side| {
            let options = self.plans[side].build_options.map_or(String::new(), |options| {
                format!(" --options {}", text::command(format!("{options}\0").as_bytes()))
            });
            format!("    ./replay{options}    # {}\n", SIDES[side])
        });
        let ending = match self.outcome.findings.first().map(|first| &first.kind) {
            Some(Kind::Trouble(_, side)) => {
                format!("On the {} side it fails in the same way.", SIDES[*side])
            }
            _ => "It exits with 0 on the reference side, and with 1 on the other.".into(),
        };
        format!(
            "One OpenCL launch goes wrong.\n\nreference: {}\nagainst:   {}\n\n{first}\n\n\
             To see it, run this on each side, with that side's settings in the environment:\n\n    make\n{}\n\
             {ending}\nThe kernel is in kernels/. Its inputs and any expected results are in data.bin.\n\
             repro.tape is the same for `gputape replay`.\n",
            self.side(0),
            self.side(1),
            commands.concat()
        )
    }
}
