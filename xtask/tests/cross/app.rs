//! `deploy --app`. Scripts play Android's `run-as`, `setprop`, `am` and the rest.

use std::fs;

use crate::rig::*;

const DEPLOY: &str = "--target static --push client --app com.example";

/// A device whose app runs the KGSL client and then `rest`, and has a wrapper of its own already.
fn phone(rest: &str) -> Rig {
    let rig = Rig::new();
    rig.kgsl_client();
    let start = format!(
        "(export {SIMULATOR}; exec sh -c \"$(getprop wrap.com.example) /data/local/tmp/client\") >/data/data/output; {rest}"
    );
    play_android(&start);
    fs::write(on_device("data/data/wrap.com.example"), "its 'own'").unwrap();
    rig
}

/// Gives the device Android's commands, and the app com.example, which runs `start`.
pub fn play_android(start: &str) {
    fs::create_dir_all(on_device("data/data/com.example")).unwrap();
    script(&on_device("system/bin/zygote"), &format!("{start}\nrm -f /data/data/running"));
    for (name, text) in [
        (
            "run-as",
            r#"cd "/data/data/$1" 2>/dev/null || { echo "run-as: unknown package: $1" >&2; exit 1; }; shift; exec "$@""#,
        ),
        ("getprop", r#"cat "/data/data/$1" 2>/dev/null; echo"#),
        ("setprop", r#"printf %s "$2" >"/data/data/$1""#),
        ("monkey", "touch /data/data/running; setsid zygote </dev/null &"),
        ("pidof", "test -e /data/data/running"),
        ("am", "rm -f /data/data/running"),
    ] {
        script(&on_device(&format!("system/bin/{name}")), text);
    }
}

const LINGER: &str = "touch /data/data/idle; while pidof; do sleep 0.1; done";

fn is_undone() -> bool {
    fs::read(on_device("data/data/wrap.com.example")).unwrap() == b"its 'own'"
        && !on_device("data/data/com.example/gputape").exists()
}

fn files_of_the_app() -> usize {
    on_device("data/data/com.example").read_dir().unwrap().count()
}

#[test]
fn an_app_is_recorded_until_it_ends_or_ctrl_c() {
    for rest in ["", LINGER] {
        let rig = phone(rest);
        let running = rig.deploy(DEPLOY).start();
        if rest == LINGER {
            eventually(|| on_device("data/data/idle").exists());
            running.ctrl_c();
        }
        running.finish().has(0, "Pulled com.example.tape").has(0, "agent needs Android 11");
        assert_eq!(rig.info("com.example.tape")["submissions"], 12);
        assert!(is_undone() && files_of_the_app() == 0 && rig.leftovers().is_empty());
    }
}

#[test]
fn a_failure_is_undone_and_loses_no_recording() {
    let rig = phone(LINGER);
    rig.deploy("--target static --app com.other").gives(2, "debuggable");
    let running = rig.deploy(DEPLOY).start();
    eventually(|| on_device("data/data/idle").exists());
    assert!(!is_undone());
    rig.command("adb").args(["disconnect", SERIAL]).ok();
    running.finish().has(2, "was lost");
    eventually(is_undone);
    assert_eq!(files_of_the_app(), 1);

    let rig = phone("");
    script(&on_device("system/bin/monkey"), "true");
    rig.deploy(&format!("{DEPLOY} --seconds 1")).gives(2, "never got into it");
    assert!(is_undone());
    script(&on_device("system/bin/setprop"), "false");
    rig.deploy(DEPLOY).gives(2, "wrap.sh");
    assert!(is_undone() && files_of_the_app() == 0 && rig.leftovers().is_empty());
}

/// The agent itself runs only on a real bionic, in `android.rs`.
#[test]
fn a_retail_phone_gets_an_agent_with_the_options_and_loses_it_again() {
    let rig = phone("");
    let keep =
        "cd /data/data/com.example && cp gputape/settings code_cache/startup_agents/* /data/data";
    play_android(keep);
    script(&on_device("system/bin/setprop"), "false");
    fs::write(on_device("data/data/ro.build.version.sdk"), "34").unwrap();
    let line = format!("{DEPLOY} --seconds 1 --last 2.5 --keep-results --env A=b");
    rig.deploy(&line).gives(2, "through a start-up agent");
    let settings = fs::read_to_string(on_device("data/data/settings")).unwrap();
    let start =
        "A=b\0GPUTAPE_LAST=2.5\0GPUTAPE_KEEP_RESULTS=1\0GPUTAPE_DIR=/data/data/com.example/";
    assert!(settings.starts_with(start), "{settings:?}");
    assert!(on_device("data/data/gputape.so").exists() && files_of_the_app() == 0);

    rig.deploy(&format!("{DEPLOY} --level all")).gives(2, "an agent cannot see");
    rig.deploy(&format!("{DEPLOY} --last 1 --calls-only")).gives(2, "cannot be used with");
    rig.deploy("--last 1 -- record -- true").gives(2, "cannot be used with");
    assert!(is_undone() && files_of_the_app() == 0 && rig.leftovers().is_empty());
}
