//! What goes into the tracker, and what comes out.

use crate::event::{Asked, Carrier, Keystroke, Origin, Prompt, Report, Sight, Steer, Subagent};
use crate::{Change, Findings, Introduction, Process, Run};
use beckon_protocol::Millis;
use beckon_protocol::card::{Exit, Switch};
use beckon_protocol::ids::{MemberId, Nonce, RequestId, RunId};
use beckon_protocol::order::{Verdict, Verified};
use beckon_protocol::request::Choice;
use beckon_protocol::update::Audit;

/// One connection to the daemon: a hook's, a wrapper's or a command's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PeerId(pub u64);

/// Names one order until it has its verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

#[allow(clippy::large_enum_variant, reason = "each is short-lived")]
pub enum Input {
    /// A run that the last daemon saved.
    Restored(Run),
    /// `sender` is needed only where [`crate::Runs::run_for`] knows no run.
    Report {
        peer: PeerId,
        report: Report,
        sender: Introduction,
    },
    /// A hook asks for what it can pass on of a pending message or stop.
    Carry {
        peer: PeerId,
        origin: Origin,
        carrier: Carrier,
    },
    /// A hook waits to pass on the next message or stop.
    Listen {
        peer: PeerId,
        origin: Origin,
        during_turns: bool,
    },
    /// A wrapper asks what to do at its agent's prompt.
    AtPrompt {
        peer: PeerId,
        origin: Origin,
        prompt: Prompt,
    },
    /// A hook would let a read-only command pass unasked.
    Pass {
        peer: PeerId,
        origin: Origin,
        at: Millis,
        subagent: Option<Subagent>,
        asked: Asked,
    },
    Closed(PeerId),
    Order {
        ticket: Ticket,
        order: Verified,
    },
    /// The process that the run ends with is gone. `status` is how it ended, where the system says.
    Exited {
        run: RunId,
        status: Option<Exit>,
    },
    /// A process that a conversation had moved from is gone.
    Disowned(Process),
    /// The agent inside a wrapped run is gone, and the script around it goes on.
    AgentLeft(RunId),
    /// Somebody wants the run brought up to date.
    Look(RunId),
    /// Answers [`Effect::Read`]. `words` are for [`Reading::LastWords`].
    Read {
        run: RunId,
        findings: Findings,
        words: Option<String>,
    },
    /// From a draft that no run waits on.
    Found(Findings),
    Change(RunId, Change),
    /// No device can answer until a person mends the link, so no hook is to wait.
    LinkIsDead,
    /// Whether the host lets devices send messages and stops.
    Steering(bool),
    Tick,
}

/// What to read of a run's files and processes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    /// When its terminal last sent input.
    Keys,
    Project,
    /// All of its evidence, and its project if that is not known.
    Evidence,
    ProjectAndEvidence,
    /// Its evidence, and what the agent wrote last.
    LastWords,
    /// Its evidence for the last time, and from that how it ended. This has what the system says.
    End(Option<Exit>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// It must be answered with [`Input::Read`], however late. A run has one reading at a time.
    Read {
        run: RunId,
        reading: Reading,
    },
    /// Ends a hook's wait with a device's answer, which the order with this ticket gave.
    Answer {
        peer: PeerId,
        run: RunId,
        request: RequestId,
        choice: Choice,
        ticket: Ticket,
    },
    Steer {
        peer: PeerId,
        steer: Steer,
    },
    Press {
        peer: PeerId,
        keystroke: Keystroke,
    },
    /// Ends a hook's wait with nothing.
    Release(PeerId),
    /// Ends a hook's wait with the reason why the link is dead.
    Abandon(PeerId),
    /// The pass counts once its record, which came just before, is safe.
    Passed {
        peer: PeerId,
        run: RunId,
        request: RequestId,
    },
    /// Writes the audit record of a settled request.
    Record {
        run: RunId,
        request: RequestId,
        audit: Box<Audit>,
    },
    /// Writes the record that follows a request's own, and says what the agent then did.
    Sequel {
        run: RunId,
        request: RequestId,
        audit: Box<Audit>,
    },
    Verdict {
        ticket: Ticket,
        verdict: Verdict,
    },
    /// Whether that works is the order's verdict.
    TurnOff {
        ticket: Ticket,
        switch: Switch,
    },
    /// The same. The run has ended, and this device wants its conversation taken up again.
    Resume {
        ticket: Ticket,
        run: RunId,
        nonce: Nonce,
        device: MemberId,
    },
    /// The run has a new request, so its terminal should hear if no page can be sent.
    Asked(RunId),
    /// Rings the bell and notifies the desktop, since the terminal shows nothing.
    Announce {
        run: RunId,
        text: String,
    },
    /// A wrapper has told how its command's output looks.
    Screen {
        run: RunId,
        sight: Sight,
    },
    /// Ends the run's command by signals, since it has no turn that could be stopped.
    EndCommand(RunId),
    /// Ends the commands that the run's agent has started since then, so that its stop can reach it.
    EndCalls {
        run: RunId,
        since: Millis,
    },
    /// The run has new processes, whose exits are to be told.
    Watch(RunId),
    /// The run may have changed, or was forgotten. It is to be saved and published.
    Changed(RunId),
}
