//! The truth about a host's runs. An [`Input`] and a time go into the [`Tracker`], and [`Effect`]s come out. It has
//! no files, sockets, clock or randomness of its own, and knows no agent by name. It holds only redacted text, but for
//! the exact input of an open request.
//!
//! What a run leaves in files and processes is read elsewhere, when the tracker asks. The reader works on a [`Draft`],
//! whose [`Findings`] come back as an input.

mod draft;
pub mod event;
pub mod guess;
mod identity;
mod ids;
mod run;
mod runs;
mod tracker;

pub use draft::{Draft, Findings, RunDraft};
pub use identity::{Introduction, Lineage, Process, Project, process_key};
pub use ids::Seed;
pub use run::{
    Change, Discovery, Ledger, Open, Page, Piece, Run, Sample, Source, TickLength, check_message,
    exit_note, process_word, refused, span,
};
pub use runs::Runs;
pub use tracker::{Effect, Input, PeerId, Reading, STEERING_IS_OFF, Ticket, Tracker};

use beckon_protocol::Millis;

/// Whether a device could answer a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Answerable,
    /// The relay is out of contact, since then.
    Lost(Millis),
    /// There is no fleet, or no approver in it who is connected or can be paged.
    Nobody,
}

/// What the tracker is told of the world with each input.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub now: Millis,
    pub reach: Reach,
}
