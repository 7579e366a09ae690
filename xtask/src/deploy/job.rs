//! One gputape command on the device, with a folder there for its files.

use std::time::SystemTime;

use anyhow::{Context, Result};

use super::adb::{Adb, quote};
use super::plan::Plan;
use super::{FOLDER, files, remote};
use crate::dist::BINARY;

pub struct Job {
    /// It needs no quoting.
    pub folder: String,
}

impl Job {
    pub fn new() -> Job {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Job { folder: format!("{FOLDER}/gputape-run-{now}-{}", std::process::id()) }
    }

    /// Returns the command's status. The folder goes only when all its outputs are safely here.
    pub fn run(&self, adb: &Adb, plan: &Plan, variables: &str) -> Result<u8> {
        self.prepare(adb, plan).inspect_err(|_| drop(self.remove(adb)))?;
        let words = Vec::from_iter(plan.words.iter().map(quote)).join(" ");
        let script = format!("cd {FOLDER} && {variables}./{BINARY} {words}");
        let is_recording =
            plan.words.first().is_some_and(|verb| verb == "record" || verb == "pack");
        let status = remote::run(adb, &self.folder, &script).and_then(|status| {
            for (there, here) in &plan.outputs {
                let pulled =
                    files::pull(adb, there, here, is_recording).context("the pull failed")?;
                pulled.iter().for_each(|path| {
                    eprintln!("Pulled {}", path.strip_prefix(".").unwrap_or(path).display())
                });
            }
            Ok(status)
        });
        match status {
            Ok(status) => self.remove(adb).map(|()| status),
            Err(error) => Err(anyhow::anyhow!("{error:#}{}", self.advice(adb, plan))),
        }
    }

    /// What to do about a command that was left on the device.
    fn advice(&self, adb: &Adb, plan: &Plan) -> String {
        let (adb_here, folder) = (format!("adb -s {}", adb.serial()), &self.folder);
        let mut advice = String::new();
        // adbd hangs up on the shell alone.
        if adb.shell("true").is_err() {
            advice += &format!(
                "\nThe command may still be running. To stop it, run:\n  {adb_here} shell 'kill -s INT -- -$(readlink {folder}/pid)'"
            );
        }
        if !plan.outputs.is_empty() {
            advice += &format!(
                "\nWhat was written is still on the device. To fetch it, run:\n  {adb_here} pull {folder}"
            );
        }
        advice
    }

    fn prepare(&self, adb: &Adb, plan: &Plan) -> Result<()> {
        let inputs = plan.inputs.iter().filter_map(|(_, there)| there.parent()).map(quote);
        let folders = Vec::from_iter(inputs.chain(plan.outputs.iter().map(|it| it.0.clone())));
        adb.shell(&format!("mkdir -p {} {}", self.folder, folders.join(" ")))
            .context("cannot make a folder on the device")?;
        plan.inputs.iter().try_for_each(|(here, there)| files::push(adb, here, there))
    }

    pub fn remove(&self, adb: &Adb) -> Result<()> {
        adb.shell(&format!("rm -rf {}", self.folder)).map(drop)
    }
}
