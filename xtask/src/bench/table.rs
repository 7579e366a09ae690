//! Runs several ways of doing one thing in turn, and prints their figures and the targets.

use anyhow::Result;

use super::measure::Sample;

pub const MIB: f64 = 1024.0 * 1024.0;

/// One way of doing a workload's operations.
pub struct Way<'a> {
    name: &'static str,
    /// In one run. With more than one, what a run of none costs is taken off.
    operations: u64,
    run: Box<dyn Fn(u64) -> Result<Sample> + 'a>,
}

impl<'a> Way<'a> {
    pub fn new(
        name: &'static str,
        operations: u64,
        run: impl Fn(u64) -> Result<Sample> + 'a,
    ) -> Self {
        Way { name, operations, run: Box::new(run) }
    }
}

/// Medians for one operation, by the name of the way.
pub struct Figures(Vec<(&'static str, Sample)>);

impl Figures {
    pub fn get(&self, name: &str) -> Option<Sample> {
        self.0.iter().find(|way| way.0 == name).map(|way| way.1)
    }

    /// A way that was not run has no figure, and nor has any target that needs it.
    pub fn wall(&self, name: &str) -> f64 {
        self.get(name).map_or(f64::NAN, |sample| sample.wall_ns)
    }

    pub fn added(&self, name: &str) -> f64 {
        self.wall(name) - self.0[0].1.wall_ns
    }

    pub fn bytes(&self, name: &str) -> f64 {
        self.get(name).map_or(f64::NAN, |sample| sample.bytes)
    }

    pub fn peak(&self, name: &str) -> f64 {
        self.get(name).map_or(f64::NAN, |sample| sample.peak_bytes)
    }
}

pub fn print_heading(device: &str, runs: usize) {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("{device}; {cores} cores; medians of {runs} runs");
    println!("Figures are for one operation, less what a run with no operations costs.");
    println!("  wall    time in the calling thread, with its spread over the runs");
    println!("  CPU     user and system time of all threads and processes, the recorder's too");
    println!("  added   wall or CPU, less that of the first row");
    println!("  bytes   of tape or log");
    println!("  MiB     the most memory that the program had");
}

/// The ways take turns, so that a change in the machine's load falls on all of them.
pub fn compare(title: &str, runs: usize, ways: Vec<Way>) -> Result<Figures> {
    println!("\n{title}");
    // Fills the driver's kernel cache.
    (ways[0].run)(ways[0].operations.min(1))?;
    let mut samples = vec![(Vec::new(), Vec::new()); ways.len()];
    for _ in 0..runs {
        for (way, (idle, busy)) in ways.iter().zip(&mut samples) {
            idle.push(if way.operations > 1 { (way.run)(0)? } else { Sample::default() });
            busy.push((way.run)(way.operations)?);
        }
    }
    print_row(["", "operations", "wall", "spread", "added", "CPU", "added", "bytes", "MiB"]);
    let mut figures = Figures(Vec::new());
    for (way, (idle, busy)) in ways.iter().zip(&samples) {
        let each = |figure: fn(&Sample) -> f64| {
            let fixed = median(&sorted(idle.iter().map(figure)));
            sorted(busy.iter().map(|sample| (figure(sample) - fixed) / way.operations as f64))
        };
        let (walls, mut own) = (each(|sample| sample.wall_ns), Sample::default());
        own.wall_ns = median(&walls);
        own.cpu_ns = median(&each(|sample| sample.cpu_ns));
        own.bytes = median(&each(|sample| sample.bytes));
        own.peak_bytes = median(&sorted(busy.iter().map(|sample| sample.peak_bytes)));
        let first = figures.0.first().map(|way| way.1).filter(|_| own.bytes > 0.0);
        let added = |figure: &dyn Fn(Sample) -> String| first.map(figure).unwrap_or_default();
        print_row([
            way.name,
            &way.operations.to_string(),
            &time(own.wall_ns),
            &format!("{} to {}", time(walls[0]), time(walls[walls.len() - 1])),
            &added(&|first| time(own.wall_ns - first.wall_ns)),
            &time(own.cpu_ns),
            &added(&|first| time(own.cpu_ns - first.cpu_ns)),
            &added(&|_| rounded(own.bytes)),
            &rounded(own.peak_bytes / MIB),
        ]);
        figures.0.push((way.name, own));
    }
    Ok(figures)
}

/// Prints a figure that has no target.
pub fn ratio(what: &str, value: f64) {
    if value.is_finite() {
        println!("  {what}: {}", rounded(value));
    }
}

pub fn target(what: &str, value: f64, most: f64) {
    if value.is_finite() {
        let verdict = if value <= most { "met" } else { "MISSED" };
        println!(
            "  {what}: {}; the target is {} or less: {verdict}",
            rounded(value),
            rounded(most)
        );
    }
}

fn print_row([way, operations, wall, spread, added, cpu, more, bytes, peak]: [&str; 9]) {
    println!(
        "  {way:<9}{operations:>10}{wall:>10}{spread:>21}{added:>10}{cpu:>10}{more:>10}{bytes:>10}{peak:>7}"
    );
}

fn time(nanoseconds: f64) -> String {
    match nanoseconds.abs() {
        ..1e3 => format!("{} ns", rounded(nanoseconds)),
        1e3..1e6 => format!("{} µs", rounded(nanoseconds / 1e3)),
        1e6..1e9 => format!("{} ms", rounded(nanoseconds / 1e6)),
        _ => format!("{} s", rounded(nanoseconds / 1e9)),
    }
}

/// With about three digits.
fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0, 0.01].iter().filter(|&&limit| value.abs() < limit).count();
    format!("{value:.decimals$}")
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

fn median(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
