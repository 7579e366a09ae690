//! `deploy --app`: records a debuggable app, which no recorder can start.
//!
//! The library gets into the app by one of two [ways](way), and records into the app's own folder: the
//! only one that the app can write.

mod settings;
mod way;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

pub use self::settings::Settings;
use self::way::{AGENT_API, App, Way};
use super::adb::{Adb, quote};
use super::install::Device;
use super::job::Job;
use super::plan::Plan;
use super::{FOLDER, remote};

#[derive(clap::Args)]
#[group(id = "app_options")]
pub struct Options {
    /// Start this debuggable app, and record it until it ends or Ctrl-C
    #[arg(long, value_name = "PACKAGE", value_parser = package)]
    app: Option<String>,
    /// The app's tape [default: PACKAGE.tape]
    #[arg(short, long, value_name = "FILE", requires = "app")]
    output: Option<PathBuf>,
    /// Stop the app after this long
    #[arg(long, requires = "app")]
    seconds: Option<u32>,
}

/// A name that passes this needs no quoting.
fn package(name: &str) -> Result<String, &'static str> {
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "._".contains(it));
    (is_plain && name.starts_with(|first: char| first.is_ascii_alphabetic()))
        .then(|| name.into())
        .ok_or("a package's name has only letters, digits, dots and underscores")
}

impl Options {
    pub fn package(&self) -> Option<&str> {
        self.app.as_deref()
    }

    /// The gputape command that makes a tape of the app's recording.
    pub fn command(&self, job: &Job) -> Option<Vec<OsString>> {
        let tape = self.output.clone().unwrap_or(format!("{}.tape", self.package()?).into());
        Some(vec![
            "pack".into(),
            format!("{}/{}", job.folder, recording(job)).into(),
            "-o".into(),
            tape.into(),
        ])
    }
}

/// The name of the folder that the app records into. One that was never collected is left alone.
fn recording(job: &Job) -> &str {
    job.folder.rsplit('/').next().unwrap_or_default()
}

/// `library` is the name of the one for this device, in [`FOLDER`].
pub fn record(
    (adb, device): (&Adb, &Device),
    package: &str,
    options: &super::Options,
    library: &str,
    (job, plan): (&Job, &Plan),
) -> Result<u8> {
    let home = adb
        .shell(&format!("run-as {package} pwd"))
        .context("it must be installed, and built with android:debuggable=\"true\"")?;
    let (home, name) = (home.trim(), recording(job));
    let folder = [("GPUTAPE_DIR".into(), format!("{home}/{name}"))];
    let variables = [&options.env[..], &options.settings.variables()?, &folder].concat();
    let app = App { package, home, library: format!("{FOLDER}/{library}"), variables };
    let way = match () {
        _ if options.settings.needs_kernel_level() => {
            app.wrapper(adb, "an agent cannot see a vendor's driver use KGSL")
        }
        _ if device.api < AGENT_API => app.wrapper(adb, "a start-up agent needs Android 11"),
        _ => app.agent(adb),
    }?;
    let (run_as, undo) = (app.run_as(), format!("am force-stop {package}; {}", way.undo));
    let kept = format!("What it recorded is in {home}/{name} on the device");
    adb.shell(&format!("mkdir -p {}", job.folder))?;
    let outcome = remote::run(adb, &job.folder, &session(&app, &way, name, options.app.seconds));
    // Again, in case that shell was killed.
    let undone = adb.shell(&undo).map_err(|error| {
        anyhow!(
            "{error:#}\n{kept}. If the app still starts recorded, run:\n  adb shell {}",
            quote(&undo)
        )
    });
    let collected = undone.and(outcome).and_then(|status| {
        ensure!(status != 2, "the set-up failed, and has been undone");
        adb.shell(&format!("{run_as} test -d {name}")).ok().context(
            "the library never got into it: it did not start, is a 32-bit app, or has a wrap.sh of its own; `adb logcat -d | grep gputape` may say more",
        )?;
        let copy = format!(
            "{run_as} tar -cf - {name} | tar -xf - -C {0} && [ \"$({run_as} ls {name})\" = \"$(ls {0}/{name})\" ]",
            job.folder
        );
        adb.shell(&copy).map_err(|error| anyhow!("{error:#}\n{kept}"))
    });
    collected.inspect_err(|_| drop(job.remove(adb)))?;
    let status = job.run(adb, plan, "")?;
    ensure!(status == 0, "no tape could be made. {kept}");
    adb.shell(&format!("{run_as} rm -rf {name}"))?;
    Ok(0)
}

/// The script that sets the app up, starts it, and waits for the end of its last process. It undoes
/// everything by itself, so that a dropped connection leaves nothing behind.
fn session(app: &App, way: &Way, recording: &str, seconds: Option<u32>) -> String {
    let (Way { description, set_up, undo }, package, run_as) = (way, app.package, app.run_as());
    let ticks = seconds.map_or(i32::MAX as u64, |seconds| u64::from(seconds) * 5);
    let news = quote(format!("Recording {package} {description}. Ctrl-C stops it."));
    format!(
        r#"(
undo() {{ trap '' HUP INT TERM PIPE; am force-stop {package}; {undo}; }}
fail() {{ echo "$1" >&2; exit 2; }}
runs() {{ pidof {package} >/dev/null || ps -A -o args | grep -q '^{package}:'; }}
trap 'undo >/dev/null 2>&1' EXIT; trap 'exit 0' HUP INT TERM PIPE
am force-stop {package}
{set_up}
monkey -p {package} -c android.intent.category.LAUNCHER 1 >/dev/null 2>&1 || echo 'Start the app now.' >&2
echo {news} >&2
ticks=0; seen=
while [ $ticks -lt {ticks} ] && kill -0 $$ 2>/dev/null; do
  if [ -n "$seen" ]; then runs || break
  elif runs || {run_as} test -d {recording}; then seen=1; fi
  sleep 0.2; ticks=$((ticks + 1))
done
)"#
    )
}
