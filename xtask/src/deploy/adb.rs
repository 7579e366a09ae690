//! Finding a device, and running short commands on it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, io};

use anyhow::{Context, Error, Result, anyhow, bail};

use crate::apt;

pub struct Adb {
    program: PathBuf,
    serial: String,
}

/// One word for the device's shell, whatever its bytes.
pub fn quote(word: impl AsRef<OsStr>) -> String {
    let mut quoted = String::new();
    for chunk in word.as_ref().as_bytes().utf8_chunks() {
        quoted += &format!("'{}'", chunk.valid().replace('\'', r"'\''"));
        quoted.extend(chunk.invalid().iter().map(|byte| format!(r#""$(printf '\{byte:03o}')""#)));
    }
    if quoted.is_empty() { "''".into() } else { quoted }
}

impl Adb {
    pub fn connect(serial: Option<&str>) -> Result<Adb> {
        let in_sdk = |name| {
            Some(PathBuf::from(env::var_os(name)?).join("platform-tools/adb"))
                .filter(|it| it.is_file())
        };
        let program = (apt::which("adb").or_else(|| in_sdk("ANDROID_HOME")))
            .or_else(|| in_sdk("ANDROID_SDK_ROOT"))
            .context("there is no adb on the PATH or under ANDROID_HOME. Run:\n  sudo apt-get install adb")?;
        let mut adb = Adb { program, serial: String::new() };
        let listing = finish(detached(Command::new(&adb.program)).arg("devices"))?
            .map_err(|said| anyhow!("`adb devices` failed: {said}"))?;
        let named = env::var("ANDROID_SERIAL").ok().filter(|name| !name.is_empty());
        adb.serial = choose(&listing, serial.or(named.as_deref()))?;
        Ok(adb)
    }

    pub fn serial(&self) -> &str {
        &self.serial
    }

    pub fn command(&self) -> Command {
        let mut command = detached(Command::new(&self.program));
        command.args(["-s", &self.serial]);
        command
    }

    /// Runs a script on the device, and returns its output.
    pub fn shell(&self, script: &str) -> Result<String> {
        self.run(["shell", "-n", "-T", script].map(OsStr::new))
    }

    pub fn run<'a>(&self, args: impl IntoIterator<Item = &'a OsStr>) -> Result<String> {
        finish(self.command().args(args))?.map_err(|said| match said {
            _ if !self.is_connected() => self.lost(),
            said if said.contains("No space left") => {
                anyhow!("the disk is full; free some room, then try again ({said})")
            }
            said => anyhow!(said),
        })
    }

    fn is_connected(&self) -> bool {
        matches!(finish(self.command().args(["shell", "-n", "-T", "true"])), Ok(Ok(_)))
    }

    pub fn lost(&self) -> Error {
        anyhow!(
            "the connection to {} was lost; check its cable or network, and `adb devices`",
            self.serial
        )
    }
}

/// In a session of its own, a Ctrl-C does not reach it, and it can still read the terminal.
#[allow(unsafe_code)]
fn detached(mut command: Command) -> Command {
    // SAFETY: `setsid` passes no memory, and is safe between fork and exec.
    unsafe { command.pre_exec(|| rustix::process::setsid().map(drop).map_err(io::Error::from)) };
    command
}

/// A command's output if it succeeds, and else all that it said, made safe for a terminal.
fn finish(command: &mut Command) -> Result<Result<String, String>> {
    let output = command.stdin(Stdio::null()).output().context("cannot run adb")?;
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let said = format!("{err} {out}").replace(char::is_control, " ");
    Ok(if output.status.success() { Ok(out.into()) } else { Err(said.trim().into()) })
}

fn choose(listing: &str, wanted: Option<&str>) -> Result<String> {
    let devices: Vec<_> = listing.lines().filter_map(|line| line.split_once('\t')).collect();
    let names = Vec::from_iter(devices.iter().map(|device| device.0)).join(", ");
    let (serial, state) = match (wanted, &devices[..]) {
        (_, []) => bail!(
            "no device is connected; plug one in, and turn on USB debugging in its developer options"
        ),
        (Some(wanted), _) => *(devices.iter().find(|device| device.0 == wanted))
            .with_context(|| format!("no device has the serial {wanted}; adb has: {names}"))?,
        (None, [only]) => *only,
        (None, _) => bail!(
            "several devices are connected ({names}); pick one with --serial or ANDROID_SERIAL"
        ),
    };
    match state.trim() {
        "device" => Ok(serial.into()),
        "unauthorized" | "authorizing" => {
            bail!(
                "{serial} is unauthorised: unlock it, accept \"Allow USB debugging?\", and try again"
            )
        }
        "offline" => bail!("{serial} is offline; plug it in again, or run `adb reconnect offline`"),
        state if state.starts_with("no permissions") => bail!(
            "this user may not open {serial}; join the group plugdev, and run:\n  sudo apt-get install android-sdk-platform-tools-common"
        ),
        state => bail!("{serial} is in the state \"{state}\"; boot it normally, and try again"),
    }
}

#[test]
fn a_device_that_is_not_ready_is_explained() {
    let listing = "List of devices attached\na\tdevice\nb\tunauthorized\nc\toffline\nd\tno permissions (udev)\ne\trecovery\n\n";
    assert_eq!(choose(listing, Some("a")).unwrap(), "a");
    for (serial, cause) in [
        ("b", "Allow USB"),
        ("c", "reconnect"),
        ("d", "plugdev"),
        ("e", "recovery"),
        ("f", "a, b, c"),
    ] {
        assert!(choose(listing, Some(serial)).unwrap_err().to_string().contains(cause));
    }
}
