//! Whether a command could be waiting for its terminal, by what the kernel says that it sleeps in.

use crate::process;
use std::fs;

/// Past this many processes it is quicker to suppose that one is.
const MAX_PROCESSES: usize = 256;
/// Parts of the names of sleeps that no key ends.
const OTHER_SLEEPS: [&str; 7] = ["do_wait", "nanosleep", "futex", "pipe_read", "pipe_write", "sigsuspend", "pause"];

/// False only where everything that `parent` started is seen to be doing something else.
pub fn may_be_waiting(parent: u32) -> bool {
    let mut pending = process::children(parent);
    for _ in 0..MAX_PROCESSES {
        let Some(pid) = pending.pop() else { return !cfg!(target_os = "linux") };
        if is_busy(pid) == Some(false) {
            return true;
        }
        pending.extend(process::children(pid));
    }
    true
}

/// `None` for a process that cannot be seen, or has just ended.
fn is_busy(pid: u32) -> Option<bool> {
    for thread in fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten() {
        let sleep = fs::read_to_string(thread.path().join("wchan")).unwrap_or_default();
        let stat = fs::read_to_string(thread.path().join("stat")).ok()?;
        let sleeps = stat.rsplit(')').next()?.starts_with(" S");
        // It may have fallen asleep between the two reads.
        let is_other = |sleep: &str| OTHER_SLEEPS.iter().any(|name| sleep.contains(name));
        if sleeps
            && !is_other(&sleep)
            && !is_other(&fs::read_to_string(thread.path().join("wchan")).unwrap_or_default())
        {
            return Some(false);
        }
    }
    Some(true)
}
