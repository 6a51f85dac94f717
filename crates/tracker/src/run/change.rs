//! What the daemon finds out about runs, beyond what they report.

use crate::event::{Event, Origin};
use crate::guess::Guess;
use crate::{Page, Process, Project, Sample, Source};
use beckon_protocol::Millis;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::update::State;
use std::path::PathBuf;

#[derive(Clone, Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "each is short-lived, and most are events"
)]
pub enum Change {
    /// An event in one of its files or processes, with the time that its source gives.
    Found {
        event: Event,
        at: Millis,
    },
    /// What its status file calls it, and its own word for what it waits on.
    Described {
        title: Option<String>,
        waiting_for: Option<String>,
    },
    /// The run may have left `folder` since.
    Project {
        folder: PathBuf,
        project: Project,
    },
    /// When its terminal last sent anything. While [`crate::Run::wants_each_input`], each input is told of once.
    InputSeen(Millis),
    /// Its terminal's very next input will be seen.
    WatchingInput,
    /// A request's command has started, so someone allowed it.
    CommandStarted(RequestId),
    /// The command of a call that is timed by its output has written something.
    CommandWrote,
    /// A call began after a key was pressed at a queue of dialogs. Its log may spell the tool with other signs.
    QueuedCallBegan {
        tool: String,
    },
    /// What a plan's file holds now.
    PlanRead {
        request: RequestId,
        text: String,
    },
    /// The check of its background work is over, and whatever that found has been told.
    BackgroundChecked,
    /// Its evidence has been looked at, so what is due by the clock can be done.
    Looked,
    /// The watchdog is awake, with ticks of this length.
    Watched {
        tick: Millis,
    },
    Sampled(Sample),
    /// Nothing shows how much it has written, so the watchdog does not judge it.
    Unmeasured,
    /// What its output suggests, which counts only while nothing is reported.
    Guessed(Guess),
    /// Another program wrote this in `status.json`.
    Filed {
        state: State,
        note: String,
    },
    /// That program's log says that it was not blocked for a moment, which the status no longer shows.
    WasUnblocked,
    /// Its process shows a dialog with these words, and has run no hook yet. With `None`, it no longer does.
    HeldAtStart(Option<String>),
    /// No such dialog holds it any more. If the run was made for that, and no hook has claimed it, it ends.
    NeverStarted,
    /// Its process is no longer below its parent's.
    Detached,
    /// The ledger is in step with it.
    InLedger,
    /// The webhook has taken this page.
    Paged(Page),
    /// An auto-approval could not be recorded, and so never was one.
    PassForgotten(RequestId),
}

/// A run that reports nothing, and was found by its process or its files.
#[derive(Clone, Debug)]
pub struct Discovery {
    pub origin: Origin,
    pub parent: Option<RunId>,
    pub source: Source,
    pub name: String,
    /// Else it has yet to begin.
    pub is_working: bool,
    /// Its process is below its parent's.
    pub is_attached: bool,
    /// It is not added if one of these has become a run's meanwhile.
    pub processes: Vec<Process>,
}
