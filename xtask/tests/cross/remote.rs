//! Another machine as a device, through a real adbd and a real sshd. `android.rs` has the Android build
//! at the far end, and here it is this machine's.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::rig::*;

const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";

/// Leaves a tape of two launches in `run.tape`.
pub fn record(rig: &Rig) {
    let client = source("xtask/tests/cross/programs/android/client.c");
    rig.command("gcc").args(["-DLINKED", "-o", "client"]).arg(client).arg("-lOpenCL").ok();
    rig.gputape("record -o run.tape -- ./client").ok();
}

/// An sshd in the device's root, on loopback, for one key. `ssh phone` reaches it.
pub struct Sshd {
    path: String,
    _server: Server,
}

impl Sshd {
    pub fn start(rig: &Rig) -> Sshd {
        let set_up = r#"mkdir -p "$1/data/data" bin && cd "$1/data/data" &&
            for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done &&
            echo 'me:x:1000:1000::/data/data:/bin/sh' >passwd && echo "echo Welcome; exec sh -c \"\$SSH_ORIGINAL_COMMAND\"" >login"#;
        rig.sh(set_up).arg(on_device("")).ok();
        let key = on_device("data/data/user");
        let options = "-F /dev/null -o HostName=127.0.0.1 -p 6022 -l me -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR";
        script(
            &rig.path("bin/ssh"),
            &format!("exec /usr/bin/ssh {options} -i {} \"$@\"", key.display()),
        );
        // As any user but root, it needs no second user to separate its privileges.
        let serve = "mount --bind \"$1/data/data/passwd\" \"$1/etc/passwd\" &&
            exec unshare --map-user=1000 --map-group=1000 --root=\"$1\" env -i LD_LIBRARY_PATH=/opt/usr/lib/x86_64-linux-gnu \
            /opt/usr/sbin/sshd -D -E /data/data/sshd.log -f /dev/null -h /data/data/host -o ListenAddress=127.0.0.1:6022 \
            -o AuthorizedKeysFile=/data/data/user.pub -o AuthenticationMethods=publickey -o StrictModes=no \
            -o SshdSessionPath=/opt/usr/lib/openssh/sshd-session -o SshdAuthPath=/opt/usr/lib/openssh/sshd-auth \
            -o PidFile=none -o 'ForceCommand=sh /data/data/login' -o SetEnv=TMPDIR=/data/local/tmp";
        let mut server = Command::new("unshare");
        let server = Server(
            server.args(["--mount", "sh", "-c", serve, "sh"]).arg(on_device("")).spawn().unwrap(),
        );
        eventually(|| std::net::TcpStream::connect("127.0.0.1:6022").is_ok());
        Sshd { path: format!("{}:/usr/bin", rig.path("bin").display()), _server: server }
    }

    pub fn around(&self, mut command: Command) -> Command {
        command.env("PATH", &self.path);
        command
    }
}

fn deployed() -> Rig {
    let rig = Rig::new();
    rig.deploy("").ok();
    record(&rig);
    rig
}

/// Whether the device has no process of ours, and no file but those that `deploy` put there.
fn is_clean(rig: &Rig) -> bool {
    let processes =
        rig.sh("ps -A -o args | grep -c '^[^ ]*gputape worker'").output().unwrap().stdout;
    processes == b"0\n" && on_device("data/local/tmp").read_dir().unwrap().count() == 2
}

#[test]
fn every_command_runs_there_and_leaves_nothing() {
    let rig = deployed();
    let ssh = Sshd::start(&rig);
    let run = |line: &str| ssh.around(rig.gputape(line));
    for machine in [&format!("adb:{SERIAL}"), "ssh:phone"] {
        let fault = "--against-env POCL_EXTRA_BUILD_FLAGS=-DFAULT=1";
        let report =
            run(&format!("diff run.tape --json --against {machine} {fault}")).gives(1, "").json();
        assert!(
            report["first"]["launch"] == 0 && report["against"].to_string().contains(machine),
            "{report}"
        );
        assert!(is_clean(&rig));
    }
    run("diff run.tape --against adb").ok();
    run("replay run.tape --device ssh:phone/0").gives(0, "on ssh:phone");
    run("replay run.tape --device adb/absent").gives(2, "no device matches");
    fs::write(rig.path("new.cl"), "kernel void square(global int *x) {}").unwrap();
    run("replay run.tape --device adb --source square=new.cl").gives(1, "");
    run("trim run.tape --launches 1..2 --device adb -o one.tape").ok();
    assert_eq!(run("replay one.tape --json").ok().json()["launches"], 1);
    let profile = run("profile run.tape --device adb --json").ok().json();
    assert!(
        profile["launches"][1]["time_ns"].as_u64() > Some(0) && profile["verdict"] == "match",
        "{profile}"
    );
    assert!(is_clean(&rig));
}

#[test]
fn a_machine_without_this_gputape_is_explained() {
    let rig = Rig::new();
    fs::copy(source("cli/tests/tapes/format-1.tape"), rig.path("run.tape")).unwrap();
    let replay = |machine: &str| rig.gputape(&format!("replay run.tape --device {machine}"));
    replay("adb").gives(2, "there is no gputape on adb's device; run `cargo xtask deploy`");
    replay("adb:absent").gives(2, "cannot reach adb:absent").has(2, "not found");
    replay("ssh:127.0.0.1:6023").gives(2, "Connection refused");
    let theirs = on_device("data/local/tmp/gputape");
    script(&theirs, "echo gputape-remote: build 0.0.1-abc 1");
    replay("adb").gives(2, "another build than this one (0.0.1-abc, not");
    replay("adb").env("GPUTAPE_REMOTE", "/data/local/tmp").gives(2, "(0.0.1-abc, not");
    replay("adb")
        .env("GPUTAPE_REMOTE", "/no/such")
        .gives(2, "/no/such, which GPUTAPE_REMOTE names");
    script(&theirs, "echo unknown option >&2");
    replay("adb").gives(2, "it says: unknown option");
}

#[test]
fn a_lost_machine_is_named_with_its_last_launch() {
    let rig = deployed();
    let spins = |line: &str| {
        let running = rig.gputape(line).start();
        // Only a kernel that spins keeps a thread of the worker's busy for long.
        eventually(|| {
            let threads = rig.sh("ps -A -L -o pid,tid,times,args | awk '$1 != $2 && $3 >= 2 && $5 == \"worker\"'").ok();
            !threads.stdout.is_empty()
        });
        std::thread::sleep(Duration::from_millis(200));
        running
    };
    let last = "the last kernel launched was square (launch 0)";
    let running = spins("diff run.tape --against adb --against-build-options -DSPIN");
    rig.command("adb").args(["disconnect", SERIAL]).ok();
    running.finish().has(2, "was lost").has(2, "no longer answers").has(2, last);
    eventually(|| is_clean(&rig));

    // A restart ends every process at once, and the machine comes back with another boot id.
    rig.sh("adb connect $1 && adb -s $1 wait-for-device").arg(SERIAL).ok();
    let running = spins("replay run.tape --device adb --build-options -DSPIN");
    let restart = r#"echo another >id && mount --bind id "$1" &&
        for it in /proc/[0-9]*; do [ "$(readlink $it/exe)" != "$2" ] || kill -9 ${it#/proc/}; done; true"#;
    rig.sh(restart).args([on_device(BOOT_ID), on_device("data/local/tmp/gputape")]).ok();
    let restarted = running.finish();
    rig.command("umount").arg(on_device(BOOT_ID)).ok();
    restarted.has(2, "adb's device restarted in").has(2, last);
    assert!(!is_clean(&rig));
    rig.gputape("replay run.tape --device adb").ok();
    assert!(is_clean(&rig));
}
