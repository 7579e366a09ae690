//! The names of other machines, and the command that reaches each.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fmt};

/// Names the `gputape` to run over there, if it is not in one of the usual places.
pub const PROGRAM_VARIABLE: &str = "GPUTAPE_REMOTE";

#[derive(Clone, Debug, PartialEq)]
pub enum Machine {
    /// With no serial, adb chooses.
    Adb(Option<String>),
    Ssh(String),
}

impl Machine {
    /// Reads `adb`, `adb:SERIAL` or `ssh:HOST`. After a slash, any of them can name a device there.
    pub fn named_by(device: Option<&str>) -> Option<(Machine, Option<String>)> {
        let device = device?.trim();
        // That is how ssh itself spells a host with a port.
        let device = &device.replacen("ssh://", "ssh:", 1);
        let (machine, there) = device.split_once('/').unwrap_or((device, ""));
        let machine = match machine.split_once(':').unwrap_or((machine, "")) {
            ("adb", "") => Machine::Adb(None),
            ("adb", serial) => Machine::Adb(Some(serial.into())),
            ("ssh", host) => Machine::Ssh(host.into()),
            _ => return None,
        };
        Some((machine, (!there.is_empty()).then(|| there.into())))
    }

    /// The program that reaches it.
    pub(super) fn tool(&self) -> &'static str {
        if let Machine::Adb(_) = self { "adb" } else { "ssh" }
    }

    /// A command that runs `script` there, with `sh` and with gputape's name in `$it`. With `is_quick`, it asks for no password.
    pub(super) fn command(&self, script: &str, is_quick: bool) -> Command {
        let (mut command, path) = match self {
            Machine::Adb(serial) => {
                let mut adb = Command::new(adb());
                adb.args(serial.iter().flat_map(|serial| ["-s", serial])).args(["shell", "-T"]);
                (adb, "export TMPDIR=${TMPDIR:-/data/local/tmp}; PATH=/data/local/tmp:$PATH")
            }
            Machine::Ssh(host) => {
                let mut ssh = Command::new("ssh");
                ssh.args(["-T", "-o", "ConnectTimeout=10"]);
                ssh.args(is_quick.then_some("-oBatchMode=yes"));
                // Only a URI can have a port.
                let has_port = host.matches(':').count() == 1;
                ssh.arg("--").arg(if has_port { format!("ssh://{host}") } else { host.clone() });
                (ssh, "PATH=$PATH:$HOME/.cargo/bin:$HOME/.local/bin:$HOME:/data/local/tmp")
            }
        };
        let program = chosen_program();
        let home = r#"case $0 in "~/"*) it=$HOME/${0#??};; *) it=$0;; esac; [ -d "$it" ] && it=$it/gputape"#;
        let words = [
            "exec",
            "sh",
            "-c",
            &format!("{path}; {home}; {script}"),
            program.as_deref().unwrap_or("gputape"),
        ];
        command.arg(shlex::try_join(words).unwrap_or_default());
        command
    }

    /// How to put this very gputape there.
    pub(super) fn remedy(&self) -> String {
        if let Some(program) = chosen_program() {
            return format!(
                "copy its build to {}, which {PROGRAM_VARIABLE} names, or change that",
                escape(&program)
            );
        }
        match self {
            Machine::Adb(None) => "run `cargo xtask deploy`".into(),
            Machine::Adb(Some(serial)) => {
                format!("run `cargo xtask deploy --serial {}`", escape(serial))
            }
            Machine::Ssh(_) => format!(
                "copy its build from `cargo xtask dist` to a folder on its PATH, or set {PROGRAM_VARIABLE} to where it is"
            ),
        }
    }
}

fn chosen_program() -> Option<String> {
    env::var(PROGRAM_VARIABLE).ok().filter(|it| !it.is_empty())
}

fn escape(name: &str) -> String {
    gputape_tape::text::escape(name)
}

/// The one on the `PATH`, or else the SDK's.
fn adb() -> PathBuf {
    let on_path = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let sdks = ["ANDROID_HOME", "ANDROID_SDK_ROOT"].into_iter().filter_map(env::var_os);
    let folders =
        on_path.into_iter().chain(sdks.map(|sdk| PathBuf::from(sdk).join("platform-tools")));
    folders.map(|folder| folder.join("adb")).find(|adb| adb.is_file()).unwrap_or("adb".into())
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Machine::Adb(None) => f.write_str("adb's device"),
            Machine::Adb(Some(name)) | Machine::Ssh(name) => {
                write!(f, "{}:{}", self.tool(), escape(name))
            }
        }
    }
}

#[test]
fn a_name_has_a_machine_and_may_have_a_device() {
    let named = |name| Machine::named_by(Some(name));
    assert_eq!(named("adb"), Some((Machine::Adb(None), None)));
    assert_eq!(named("adb/1"), Some((Machine::Adb(None), Some("1".into()))));
    assert_eq!(
        named("adb:10.0.0.2:5555"),
        Some((Machine::Adb(Some("10.0.0.2:5555".into())), None))
    );
    assert_eq!(
        named("ssh:me@box/pocl"),
        Some((Machine::Ssh("me@box".into()), Some("pocl".into())))
    );
    assert_eq!(named("ssh://box:22/1"), named("ssh:box:22/1"));
    assert_eq!([named("adreno"), named("/dev/dri/renderD128"), named("0")], [None, None, None]);
}
