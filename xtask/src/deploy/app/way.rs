//! The two ways to get the library into an app, each as the shell commands that set it up and undo it.

use anyhow::{Result, ensure};

use crate::deploy::adb::{Adb, quote};

/// Android 11 is the first to load start-up agents.
pub const AGENT_API: u32 = 30;

/// The longest value that a property can have.
const MAX_PROPERTY: usize = 91;

/// Android loads every file in this folder of a debuggable app's, in each of the app's processes.
const AGENTS: &str = "code_cache/startup_agents";

pub struct App<'a> {
    pub package: &'a str,
    /// Its data folder.
    pub home: &'a str,
    /// The library's path, which the shell can read.
    pub library: String,
    pub variables: Vec<(String, String)>,
}

pub struct Way {
    /// What follows "Recording PACKAGE".
    pub description: String,
    /// It may call `fail MESSAGE`.
    pub set_up: String,
    /// It may run twice, or after a set-up that failed.
    pub undo: String,
}

impl App<'_> {
    /// What runs a command as the app's user, in its data folder.
    pub fn run_as(&self) -> String {
        format!("run-as {}", self.package)
    }

    /// The app cannot read the shell's files, so it gets them through pipes.
    fn write(&self, source: &str, path: &str, mode: u32) -> String {
        let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
        let write =
            format!("mkdir -p {folder} && rm -f {path} && cat >{path} && chmod {mode} {path}");
        format!(
            "{source} | {} sh -c '{write}' || fail \"cannot write in the app's folder\"\n",
            self.run_as()
        )
    }

    pub fn agent(&self, adb: &Adb) -> Result<Way> {
        let entries = self.variables.iter().map(|(name, value)| quote(format!("{name}={value}")));
        // An agent outlives a restart of the phone, and must then record nothing.
        let boot = "GPUTAPE_BOOT=\"$(cat /proc/sys/kernel/random/boot_id)\"";
        let settings = format!("printf '%s\\000' {} {boot}", Vec::from_iter(entries).join(" "));
        let agent = format!("{AGENTS}/gputape.so");
        let run_as = self.run_as();
        let absent = adb.shell(&format!(
            "{run_as} sh -c 'for it in {AGENTS} code_cache; do [ -d $it ] || echo $it; done'"
        ))?;
        let folders: String = absent
            .lines()
            .map(|it| format!("; {run_as} rmdir {} 2>/dev/null", quote(it)))
            .collect();
        Ok(Way {
            description: "and its other processes, through a start-up agent".into(),
            set_up: self.write(&settings, "gputape/settings", 400)
                + &self.write(&format!("cat {}", self.library), &agent, 500),
            undo: format!("{run_as} rm -rf gputape {agent}{folders}; true"),
        })
    }

    /// Android starts an app through the command in the property `wrap.PACKAGE`. `why` says why no agent will do.
    pub fn wrapper(&self, adb: &Adb, why: &str) -> Result<Way> {
        let App { package, home, library, variables } = self;
        let wrapper = format!("sh {home}/gputape/w");
        ensure!(
            wrapper.len() <= MAX_PROPERTY,
            "its name is too long for the wrap property; give it a wrap.sh, as docs/android.md shows"
        );
        let earlier = adb.shell(&format!("getprop wrap.{package}"))?;
        // Ours is there only if a device went away before it could undo anything.
        let earlier =
            Some(earlier.trim_end_matches('\n')).filter(|&it| it != wrapper).unwrap_or("");
        let variables: String =
            variables.iter().map(|(name, value)| format!("{name}={} ", quote(value))).collect();
        // A 32-bit app would not start with the library.
        let script = format!(
            "case $1 in *32) exec \"$@\";; esac\n{variables}LD_PRELOAD={home}/gputape/libgputape.so${{LD_PRELOAD:+:$LD_PRELOAD}} exec \"$@\""
        );
        let (wrapper, earlier) = (quote(wrapper), quote(earlier));
        let is_set = format!("[ \"$(getprop wrap.{package})\" = {wrapper} ]");
        let refusal = format!(
            "{why}, and this device does not let the shell set wrap.{package}; on a userdebug build run `adb root`, and on a retail one give the app a wrap.sh as docs/android.md shows"
        );
        Ok(Way {
            description: format!(
                "but not its other processes, through the property wrap.{package}, because {why}"
            ),
            set_up: self.write(&format!("cat {library}"), "gputape/libgputape.so", 500)
                + &self.write(&format!("printf '%s\\n' {}", quote(script)), "gputape/w", 500)
                + &format!(
                    "setprop wrap.{package} {wrapper}\n{is_set} || fail {}\n",
                    quote(refusal)
                ),
            undo: format!(
                "{} rm -rf gputape; ! {is_set} || setprop wrap.{package} {earlier}",
                self.run_as()
            ),
        })
    }
}
