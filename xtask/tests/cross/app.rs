//! `deploy --app`. Scripts play Android's `run-as`, `setprop`, `am` and the rest.

use std::fs;

use crate::rig::*;

const DEPLOY: &str = "--target static --push client --app com.example";

/// A device whose app runs the KGSL client and then `rest`, and has a wrapper of its own already.
fn phone(rest: &str) -> Rig {
    let rig = Rig::new();
    rig.kgsl_client();
    fs::create_dir_all(on_device("data/data/com.example")).unwrap();
    fs::write(on_device("data/data/wrap.com.example"), "its 'own'").unwrap();
    let start = format!(
        "(export {SIMULATOR}; exec sh -c \"$(getprop wrap.com.example) /data/local/tmp/client\") >/data/data/output; {rest}"
    );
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
    rig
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
        running.finish().has(0, "Pulled com.example.tape");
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
