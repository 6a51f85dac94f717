//! Follows the command that an agent is running, where the agent tells of neither its output nor its wait for a key.
//! It reads only how much the command has done and how its terminal is set, and takes no input from it.

use crate::agents::Evidence;
use crate::sys::process::{self, ProcessExt};
use crate::sys::terminal;
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::update::State;
use beckon_tracker::event::Event;
use beckon_tracker::{Change, Process, Run, RunDraft};

/// A command that has done nothing for this long, and is inside a read of its terminal, has asked something.
const ASKS_AFTER: Millis = 3 * SECOND;
/// One that only takes single keys may be a menu, or may be at work on another machine.
const MAY_ASK_AFTER: Millis = 30 * SECOND;
/// A process's start is known only roughly.
const START_TIME_ERROR: Millis = 100;
/// Of one command, nearest first.
const MAX_PROCESSES: usize = 256;
const WORDS: &str = "A command is waiting for input at the terminal";

/// One for each run.
#[derive(Default)]
pub struct Shells {
    last: Option<Activity>,
    /// When that last changed.
    active: Millis,
    /// The open notice is this module's, so it may end it.
    raised: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Activity {
    shell: Process,
    /// `None` where the system will not say.
    written: Option<u64>,
    cpu: Millis,
}

impl Shells {
    pub fn look(&mut self, run: &mut RunDraft, evidence: &Evidence) {
        let Some(is_shell) = evidence.is_shell else {
            return;
        };
        let now = run.now();
        self.raised &= run.state() == State::Blocked;
        let activity = current_shell(run, is_shell).map(Activity::of);
        let last = std::mem::replace(&mut self.last, activity);
        if activity != last {
            self.active = now;
        }
        if let Some(Activity { written, .. }) = activity
            && (written.is_none() || written != last.and_then(|last| last.written))
        {
            run.tell(Change::CommandWrote);
        }
        let asks = activity.is_some_and(|activity| {
            waits_for_input(activity.shell, run, now.abs_diff(self.active))
        });
        if asks && matches!(run.state(), State::Working | State::Stalled) {
            run.found(Event::Waiting {
                text: WORDS.to_owned(),
            });
            self.raised = true;
        } else if self.raised && !asks {
            run.found(Event::NoLongerWaiting);
            self.raised = false;
        }
    }
}

impl Activity {
    fn of(shell: Process) -> Self {
        let mut pids = vec![shell.pid];
        let mut next = 0;
        while next < pids.len() && pids.len() < MAX_PROCESSES {
            pids.extend(process::children(pids[next]));
            next += 1;
        }
        let written = pids
            .iter()
            .filter_map(|&pid| process::bytes_written(pid))
            .reduce(u64::wrapping_add);
        Self {
            shell,
            written,
            cpu: pids.iter().filter_map(|&pid| process::cpu_time(pid)).sum(),
        }
    }
}

/// The newest that was started for a call under way. An older one runs in the background, and holds nothing up.
fn current_shell(run: &Run, is_shell: fn(&[String]) -> bool) -> Option<Process> {
    let since = run.command_since()?;
    let children = process::children(run.origin().process.filter(|_| !run.origin().shared)?.pid);
    let shells = children
        .into_iter()
        .filter(|&pid| is_shell(&process::command_line(pid)))
        .filter_map(Process::find);
    let newest = shells.max_by_key(|shell| shell.start)?;
    (newest.started_at()? + START_TIME_ERROR >= since).then_some(newest)
}

fn waits_for_input(shell: Process, run: &Run, quiet: Millis) -> bool {
    if quiet < ASKS_AFTER {
        return false;
    }
    let agents = run
        .origin()
        .process
        .and_then(|agent| process::terminal(agent.pid));
    let Some(own) = process::terminal(shell.pid).filter(|own| Some(own) != agents.as_ref()) else {
        return false;
    };
    terminal::is_being_read(&own) || quiet >= MAY_ASK_AFTER && terminal::takes_single_keys(&own)
}
