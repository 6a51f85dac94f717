//! Sees the dialogs that an agent tells nobody of, by its terminal standing still. This is for an agent
//! that redraws a timer for as long as it works. It reads only when the terminal was last written to;
//! what the dialog says is known where a wrapper has seen the screen.

use crate::agents::Evidence;
use crate::sys::{clock, files, process};
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::update::State;
use beckon_tracker::event::Event;
use beckon_tracker::{Run, RunDraft, guess};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT};
use std::fs;
use std::path::{Path, PathBuf};

/// A timer is redrawn each second, so by now two redraws are missing.
const STILL_AFTER: Millis = 2500;
/// A key in a dialog, or a change of the window's size, draws only for a moment.
const MOVING_AFTER: Millis = 1500;
/// The longest pause between two redraws of a timer, as seen by looks that may be late.
const REDRAW_GAP: Millis = 1400;
/// Linux moves a terminal's modification time only when it crosses a multiple of this.
const STAMP_STEP: Millis = 8 * SECOND;
/// A longer time between two looks means that the machine slept or was starved, and the agent with it.
const LATE_LOOK: Millis = 3 * SECOND;
/// A process that uses more than one part in this many of a core may be too busy to draw.
const BUSY_SHARE: Millis = 4;
/// It gets this long, and no longer, since a process can be busy behind a dialog too.
const BUSY_STILL_AFTER: Millis = 6 * SECOND;
/// Of a transcript: its last message, which may hold a tool's whole output, and the notes after it.
const TAIL_BYTES: u64 = 1024 * 1024;

/// One for each run.
#[derive(Default)]
pub struct Stillness {
    last: Option<Look>,
    motion: Motion,
    /// The open notice is this module's, so it may end it.
    raised: bool,
    has_looked: bool,
}

struct Look {
    at: Millis,
    stamp: Millis,
    cpu: Millis,
}

/// What the looks so far add up to.
#[derive(Default)]
struct Motion {
    /// The last look that found a redraw, or else the first look.
    drawn: Millis,
    /// The last look that found the processor busy.
    busy: Millis,
    /// The first and the last look of the latest unbroken row of redraws.
    drawing: (Millis, Millis),
}

impl Motion {
    fn saw(&mut self, drew: bool, busy: bool, now: Millis) {
        if busy {
            self.busy = now;
        }
        if drew {
            self.drawn = now;
            let (first, last) = self.drawing;
            self.drawing = (
                if now.saturating_sub(last) <= REDRAW_GAP {
                    first
                } else {
                    now
                },
                now,
            );
        }
    }

    fn is_still(&self, now: Millis) -> bool {
        now >= self.drawn.max(self.busy) + STILL_AFTER || now >= self.drawn + BUSY_STILL_AFTER
    }

    fn is_moving(&self, now: Millis) -> bool {
        let (first, last) = self.drawing;
        last == now && last.saturating_sub(first) >= MOVING_AFTER
    }
}

impl Stillness {
    pub fn look(&mut self, run: &mut RunDraft, evidence: &Evidence, screen: Option<&str>) {
        let Some(explain) = evidence.still else {
            return;
        };
        let now = run.now();
        let is_at_work = matches!(run.state(), State::Working | State::Stalled);
        // A notice that is open at the first look may be the last daemon's.
        self.raised |= !std::mem::replace(&mut self.has_looked, true);
        self.raised &= run.state() == State::Blocked;
        if !(is_at_work || self.raised) || self.measure(run, now).is_none() {
            self.last = None;
        } else if is_at_work && self.motion.is_still(now) {
            let tail = run
                .origin()
                .transcript
                .as_deref()
                .and_then(|path| files::tail(path, TAIL_BYTES));
            let event = match screen.and_then(guess::framed_dialog) {
                Some(text) => Event::Waiting { text },
                None => explain(&tail.unwrap_or_default(), now),
            };
            run.found(event);
            self.raised = true;
        } else if self.raised && self.motion.is_moving(now) {
            run.found(Event::NoLongerWaiting);
            self.raised = false;
        }
    }

    fn measure(&mut self, run: &Run, now: Millis) -> Option<()> {
        let pid = run
            .origin()
            .process
            .filter(|_| !run.origin().headless && !run.origin().shared)?
            .pid;
        let screen = screen(pid)?;
        let cpu = process::cpu_time(pid).unwrap_or(0);
        match self
            .last
            .take()
            .filter(|last| now.abs_diff(last.at) <= LATE_LOOK)
        {
            Some(last) => {
                let busy = cpu.saturating_sub(last.cpu) * BUSY_SHARE > now.abs_diff(last.at);
                self.motion
                    .saw(last_output(&screen)? != last.stamp, busy, now);
            }
            None => {
                self.motion = Motion {
                    drawn: now,
                    ..Motion::default()
                }
            }
        }
        let stamp = watch_for_output(&screen, now)?;
        self.last = Some(Look {
            at: now,
            stamp,
            cpu,
        });
        Some(())
    }
}

/// The terminal that a process reads from, unless it is known to write elsewhere.
fn screen(pid: u32) -> Option<PathBuf> {
    let terminal = process::terminal(pid)?;
    let is_redirected =
        fs::read_link(format!("/proc/{pid}/fd/1")).is_ok_and(|output| output != terminal);
    (!is_redirected).then_some(terminal)
}

fn last_output(terminal: &Path) -> Option<Millis> {
    Some(clock::millis(terminal.metadata().ok()?.modified().ok()?))
}

/// Sets the modification time back, so that the very next output moves it, and gives what it is then.
fn watch_for_output(terminal: &Path, now: Millis) -> Option<Millis> {
    let seconds = now.saturating_sub(2 * STAMP_STEP) / SECOND;
    let times = Timestamps {
        last_access: Timespec {
            tv_sec: 0,
            tv_nsec: UTIME_OMIT,
        },
        last_modification: Timespec {
            tv_sec: seconds.try_into().ok()?,
            tv_nsec: 0,
        },
    };
    rustix::fs::utimensat(CWD, terminal, &times, AtFlags::empty()).ok()?;
    Some(seconds * SECOND)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks every 300 ms: `x` is a redraw, `c` a busy processor and `.` nothing. Gives (still, moving).
    fn after(looks: &str) -> (bool, bool) {
        let mut motion = Motion::default();
        let mut now = 60 * SECOND;
        for look in looks.chars() {
            now += 300;
            motion.saw(look == 'x', look == 'c', now);
        }
        (motion.is_still(now), motion.is_moving(now))
    }

    #[test]
    fn a_timer_that_ticks_each_second_is_moving_and_one_that_has_stopped_is_still() {
        assert_eq!(after("x...x..x"), (false, true));
        assert_eq!(after("xxxxxx........."), (true, false));
    }

    #[test]
    fn a_busy_process_gets_longer_to_draw() {
        assert_eq!(after("xccccccccccc"), (false, false));
        assert_eq!(after("xcccccccccccccccccccc"), (true, false));
    }

    #[test]
    fn a_few_keys_in_a_dialog_are_no_work() {
        assert_eq!(after("x..........xx.x"), (false, false));
    }
}
