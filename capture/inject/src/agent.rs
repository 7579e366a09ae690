//! The way into a debuggable Android app that needs no root: as a start-up agent.
//!
//! Android loads each file in the app's `code_cache/startup_agents` before any of the app's code. The
//! library is linked with `-z global`, so its exports then serve every library that the app loads.

use alloc::ffi::CString;
use core::ffi::{CStr, c_char, c_int, c_void};

use gputape_runtime::shared::FOLDER_VARIABLE;
use gputape_runtime::sys;

/// In the app's data folder. It has `NAME=VALUE` entries, each followed by a zero byte.
const SETTINGS: &[u8] = b"/gputape/settings";

/// An app's environment is the zygote's, so the settings come from a file.
#[unsafe(no_mangle)]
unsafe extern "C" fn Agent_OnAttach(
    _: *mut c_void,
    folder: *const c_char,
    _: *mut c_void,
) -> c_int {
    // SAFETY: Android passes the app's data folder, as a string.
    let folder = unsafe { folder.as_ref().map(|it| CStr::from_ptr(it)) }.unwrap_or_default();
    let path = CString::new([folder.to_bytes(), SETTINGS].concat()).unwrap_or_default();
    let mut settings = sys::read_file(&path).unwrap_or_default();
    for entry in settings.split_inclusive_mut(|&byte| byte == 0).filter(|it| it.ends_with(&[0])) {
        if let Some(equals) = entry.iter().position(|&byte| byte == b'=') {
            entry[equals] = 0;
            // SAFETY: both end with a zero, and no code of the app's has run yet.
            unsafe { libc::setenv(entry.as_ptr().cast(), entry[equals + 1..].as_ptr().cast(), 1) };
        }
    }
    if !gputape_runtime::is_asked_for() {
        sys::say(&[path.as_bytes(), b" does not set GPUTAPE_DIR, so this app is not recorded"]);
    } else if is_from_an_earlier_boot() {
        // SAFETY: as above.
        unsafe { libc::unsetenv(FOLDER_VARIABLE.as_ptr()) };
        sys::say(&[
            b"the phone has restarted since its agent was set up, so this app is not recorded",
        ]);
    } else {
        crate::start();
    }
    0
}

/// Then nobody is left to end the recording, or to collect it.
fn is_from_an_earlier_boot() -> bool {
    let mut room = [0; 36];
    let file = sys::File::open(c"/proc/sys/kernel/random/boot_id", libc::O_RDONLY);
    let now = file.map(|file| file.read_some(0, &mut room)).ok().filter(|now| !now.is_empty());
    sys::variable(c"GPUTAPE_BOOT").zip(now).is_some_and(|(then, now)| then.to_bytes() != now)
}
