//! Points at which the crash tests kill this process. They do nothing in a release build.

/// Counts its calls, and raises SIGKILL on the call whose number is in `AGENT_WORKER_KILL_AT`.
#[cfg(debug_assertions)]
pub fn pass() {
    use std::sync::atomic::{AtomicU32, Ordering};

    static PASSED: AtomicU32 = AtomicU32::new(0);
    let number = PASSED.fetch_add(1, Ordering::Relaxed) + 1;
    if std::env::var("AGENT_WORKER_KILL_AT").is_ok_and(|wanted| wanted.parse() == Ok(number)) {
        nix::sys::signal::raise(nix::sys::signal::Signal::SIGKILL).ok();
    }
}

#[cfg(not(debug_assertions))]
pub fn pass() {}
