//! The options of `gputape record`, as the variables that a recording with no recorder reads.

#[derive(clap::Args)]
#[group(id = "record_options", requires = "app", conflicts_with = "command")]
#[command(next_help_heading = "With --app, as for `gputape record`")]
pub struct Settings {
    /// Keep only the last SECONDS, and up to as much again
    #[arg(long, value_name = "SECONDS", value_parser = seconds, conflicts_with_all = ["calls_only", "launches", "track_writes", "device_times"])]
    last: Option<f64>,
    /// Which calls to record. Those of KGSL need a device on which the shell can wrap an app
    #[arg(long, value_enum)]
    level: Option<Level>,
    /// Keep only launches A to B-1
    #[arg(long, value_name = "A..B", value_parser = launches, conflicts_with = "calls_only")]
    launches: Option<String>,
    /// Store no memory contents
    #[arg(long, conflicts_with = "keep_results")]
    calls_only: bool,
    /// Store what the app reads back, not only its hash
    #[arg(long)]
    keep_results: bool,
    /// Leave the kernel caches of frameworks on
    #[arg(long)]
    keep_caches: bool,
    /// Guard large KGSL mappings, and read only the parts that the app touches
    #[arg(long, conflicts_with_all = ["calls_only", "launches"])]
    track_writes: bool,
    /// Flush to the disk before each submission
    #[arg(long)]
    sync: bool,
    /// Also note when the device ran each OpenCL command
    #[arg(long)]
    device_times: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Level {
    Opencl,
    #[value(aliases = ["kgsl", "i915", "ioctl"])]
    Kernel,
    All,
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('s').parse().ok();
    number
        .filter(|it| (0.01..=1e6).contains(it))
        .ok_or("write a number of seconds from 0.01 to 1000000")
}

fn launches(text: &str) -> Result<String, &'static str> {
    let bound =
        |text: &str, open| if text.is_empty() { Some(open) } else { text.parse::<u64>().ok() };
    let bounds =
        text.split_once("..").and_then(|(from, to)| bound(from, 0).zip(bound(to, u64::MAX)));
    bounds.filter(|(from, to)| from < to).map(|_| text.into()).ok_or("write A..B, with A below B")
}

impl Settings {
    /// Whether the ioctls of the vendor's driver are wanted.
    pub fn needs_kernel_level(&self) -> bool {
        self.track_writes || self.level.is_some_and(|level| level != Level::Opencl)
    }

    pub fn variables(&self) -> anyhow::Result<Vec<(String, String)>> {
        anyhow::ensure!(
            !self.track_writes || self.level != Some(Level::Opencl),
            "--track-writes is for KGSL memory, which --level opencl does not record"
        );
        let switch = |is_on: bool| is_on.then(|| "1".to_owned());
        let all = [
            ("LAST", self.last.map(|seconds| seconds.to_string())),
            ("LEVEL", self.level.map(|level| ["opencl", "kernel", "all"][level as usize].into())),
            ("LAUNCHES", self.launches.clone()),
            ("CALLS_ONLY", switch(self.calls_only)),
            ("KEEP_RESULTS", switch(self.keep_results)),
            ("KEEP_CACHES", switch(self.keep_caches)),
            ("TRACK_WRITES", switch(self.track_writes)),
            ("SYNC", switch(self.sync)),
            ("DEVICE_TIMES", switch(self.device_times)),
        ];
        Ok(all
            .into_iter()
            .filter_map(|(name, value)| Some((format!("GPUTAPE_{name}"), value?)))
            .collect())
    }
}
