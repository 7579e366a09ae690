//! `deploy --app`: records a debuggable app, which no recorder can start.
//!
//! Android starts an app through the command in the property `wrap.PACKAGE`. Ours preloads the
//! library, which records into the app's own folder: the only one that the app can write.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::adb::{Adb, quote};
use super::job::Job;
use super::plan::Plan;
use super::{FOLDER, remote};

/// The longest value that a property can have.
const MAX_PROPERTY: usize = 91;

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

pub fn record(
    adb: &Adb,
    package: &str,
    options: &Options,
    library: &str,
    variables: &str,
    job: &Job,
    plan: &Plan,
) -> Result<u8> {
    let app = format!("run-as {package}");
    let home = adb
        .shell(&format!("{app} pwd"))
        .context("it must be installed, and built with android:debuggable=\"true\"")?;
    let (home, name) = (home.trim(), recording(job));
    let wrapper = format!("sh {home}/gputape/w");
    ensure!(
        wrapper.len() <= MAX_PROPERTY,
        "its name is too long for the wrap property; give it a wrap.sh, as docs/android.md shows"
    );
    let earlier = adb.shell(&format!("getprop wrap.{package}"))?;
    // Ours is there only if a device went away before it could undo anything.
    let earlier = Some(earlier.trim_end_matches('\n')).filter(|&it| it != wrapper).unwrap_or("");
    let undo = format!(
        "am force-stop {package}; {app} rm -rf gputape; [ \"$(getprop wrap.{package})\" != {} ] || setprop wrap.{package} {}",
        quote(&wrapper),
        quote(earlier)
    );
    // A 32-bit app would not start with the library.
    let script = format!(
        "case $1 in *32) exec \"$@\";; esac\n{variables}LD_PRELOAD={home}/gputape/libgputape.so${{LD_PRELOAD:+:$LD_PRELOAD}} GPUTAPE_DIR={home}/{name} exec \"$@\""
    );
    let ticks = options.seconds.map_or(i32::MAX as u64, |seconds| u64::from(seconds) * 5);
    // The device undoes everything by itself, so that a dropped connection leaves nothing behind.
    let session = format!(
        r#"(
undo() {{ trap '' HUP INT TERM PIPE; {undo}; }}
fail() {{ echo "$1" >&2; exit 2; }}
trap 'undo >/dev/null 2>&1' EXIT; trap 'exit 0' HUP INT TERM PIPE
{app} mkdir -p gputape &&
  cat {FOLDER}/{library} | {app} sh -c 'cat >gputape/libgputape.so && chmod 500 gputape/libgputape.so' &&
  printf '%s\n' {script} | {app} sh -c 'cat >gputape/w' || fail "cannot write in the app's folder"
setprop wrap.{package} {wrapper}
[ "$(getprop wrap.{package})" = {wrapper} ] ||
  fail 'this device does not let the shell set wrap.{package}; on a userdebug build run `adb root`, and on a retail one give the app a wrap.sh as docs/android.md shows'
am force-stop {package}
monkey -p {package} -c android.intent.category.LAUNCHER 1 >/dev/null 2>&1 || echo 'Start the app now.' >&2
echo 'Recording {package}. Ctrl-C stops it.' >&2
ticks=0; seen=
while [ $ticks -lt {ticks} ] && kill -0 $$ 2>/dev/null; do
  if pidof {package} >/dev/null || {app} test -d {name} && [ -z "$seen" ]; then seen=1
  elif [ -n "$seen" ] && ! pidof {package} >/dev/null; then break; fi
  sleep 0.2; ticks=$((ticks + 1))
done
)"#,
        script = quote(script),
        wrapper = quote(&wrapper),
    );
    let kept = format!("What it recorded is in {home}/{name} on the device");
    adb.shell(&format!("mkdir -p {}", job.folder))?;
    let outcome = remote::run(adb, &job.folder, &session);
    // Again, in case that shell was killed.
    let undone = adb.shell(&undo).map_err(|error| {
        anyhow::anyhow!("{error:#}\n{kept}. If the app still starts recorded, run:\n  adb shell setprop wrap.{package} {}", quote(quote(earlier)))
    });
    let collected = undone.and(outcome).and_then(|status| {
        ensure!(status != 2, "the set-up failed, and has been undone");
        adb.shell(&format!("{app} test -d {name}"))
            .ok()
            .context("the library never got into it: it did not start, is a 32-bit app, or has a wrap.sh of its own")?;
        let copy = format!("{app} tar -cf - {name} | tar -xf - -C {0} && [ \"$({app} ls {name})\" = \"$(ls {0}/{name})\" ]", job.folder);
        adb.shell(&copy).map_err(|error| anyhow::anyhow!("{error:#}\n{kept}"))
    });
    collected.inspect_err(|_| drop(job.remove(adb)))?;
    let status = job.run(adb, plan, "")?;
    ensure!(status == 0, "no tape could be made. {kept}");
    adb.shell(&format!("{app} rm -rf {name}"))?;
    Ok(0)
}
