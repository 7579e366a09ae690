//! Samples to printed figures.

use super::measure::Sample;

/// All runs of one workload, in one way.
pub struct Series {
    pub name: &'static str,
    pub operations: u64,
    /// Runs with no operations, which show what starting and ending cost.
    pub idle: Vec<Sample>,
    pub busy: Vec<Sample>,
}

impl Series {
    /// A figure for one operation in each run, in rising order.
    fn per_operation(&self, figure: fn(&Sample) -> f64) -> Vec<f64> {
        let fixed = median(&sorted(self.idle.iter().map(figure)));
        let runs = self.busy.iter().map(figure);
        sorted(runs.map(|total| (total - fixed) / self.operations as f64))
    }
}

pub fn print_heading(device: &str, runs: usize) {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("{device}; {cores} cores; medians of {runs} runs");
    println!("Figures are for one operation, less what a run with no operations costs.");
    println!("  wall    time in the calling thread, with its spread over the runs");
    println!("  CPU     user and system time of all threads and processes, the recorder's too");
    println!("  added   wall or CPU, less that of the bare program");
    println!("  bytes   of tape or log");
}

/// The first series is the bare one.
pub fn print(title: &str, all: &[Series]) {
    println!("\n{title}");
    print_row(["", "operations", "wall", "spread", "added", "CPU", "added", "bytes"]);
    let mut bare = None;
    for series in all {
        let wall = series.per_operation(|sample| sample.wall_ns);
        let cpu = median(&series.per_operation(|sample| sample.cpu_ns));
        let bytes = median(&series.per_operation(|sample| sample.bytes));
        let (fastest, slowest) = (wall[0], wall[wall.len() - 1]);
        print_row([
            series.name,
            &series.operations.to_string(),
            &time(median(&wall)),
            &format!("{} to {}", time(fastest), time(slowest)),
            &bare.map_or(String::new(), |(bare, _)| time(median(&wall) - bare)),
            &time(cpu),
            &bare.map_or(String::new(), |(_, bare)| time(cpu - bare)),
            &bare.map_or(String::new(), |_| rounded(bytes)),
        ]);
        bare.get_or_insert((median(&wall), cpu));
    }
}

fn print_row([way, operations, wall, spread, added, cpu, more, bytes]: [&str; 8]) {
    let row = format!(
        "  {way:<8}{operations:>11}{wall:>10}{spread:>21}{added:>10}{cpu:>10}{more:>10}{bytes:>10}"
    );
    println!("{}", row.trim_end());
}

fn time(nanoseconds: f64) -> String {
    match nanoseconds.abs() {
        ..1e3 => format!("{} ns", rounded(nanoseconds)),
        1e3..1e6 => format!("{} µs", rounded(nanoseconds / 1e3)),
        _ => format!("{} ms", rounded(nanoseconds / 1e6)),
    }
}

/// With no more decimals than three digits need.
fn rounded(value: f64) -> String {
    let decimals = usize::from(value.abs() < 100.0) + usize::from(value.abs() < 10.0);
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
