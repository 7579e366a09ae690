//! Children that are given an environment without the recorder's variables.

use crate::harness::{Lab, Run, compile, settings};

#[test]
fn every_way_of_starting_one_is_recorded() {
    let lab = Lab::new();
    let script = "
import os, subprocess, sys
kept = {name: os.environ[name] for name in ('PATH', 'OCL_ICD_VENDORS', 'POCL_CACHE_DIR')}
subprocess.run(['env', '-i', *(f'{k}={v}' for k, v in kept.items()), sys.argv[1]], check=True)
subprocess.run(sys.argv[1], env={**kept, 'LD_PRELOAD': 'libm.so.6'}, check=True)
os.waitpid(os.posix_spawn(sys.argv[1], sys.argv[1:], kept), 0)
";
    let mut python = lab.command(settings::tool("venv/bin/python"));
    python.args(["-c", script]).arg(compile::program("simple"));
    lab.record(&[], &python).run().ok();
    lab.assert_replays(3);
}
