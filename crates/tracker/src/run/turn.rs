//! Whether a run's main agent is in a turn, and since when.

use beckon_protocol::Millis;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Phase {
    #[default]
    Over,
    /// It was reported over, and only the status file says that it goes on.
    Presumed,
    Going,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Saved", into = "Saved")]
pub struct Turn {
    phase: Phase,
    /// The time of the newest event that spoke of the turn. An older one is late, and leaves it be.
    at: Millis,
    /// When the current turn, or the last, began.
    began: Option<Millis>,
    is_compacting: bool,
}

impl Turn {
    pub fn is_on(&self) -> bool {
        self.phase != Phase::Over
    }

    /// By the agent's own word.
    pub fn is_reported(&self) -> bool {
        self.phase == Phase::Going
    }

    pub fn is_presumed(&self) -> bool {
        self.phase == Phase::Presumed
    }

    pub fn is_working(&self) -> bool {
        self.is_on() || self.is_compacting
    }

    pub fn at(&self) -> Millis {
        self.at
    }

    pub fn began(&self) -> Option<Millis> {
        self.began
    }

    /// An event at this time shows the agent in a turn.
    pub fn go_on(&mut self, at: Millis) {
        if !self.is_on() {
            self.began = Some(at);
        }
        self.set(true, at);
    }

    pub fn set(&mut self, is_on: bool, at: Millis) {
        self.assume(is_on);
        self.at = at;
        self.is_compacting = false;
    }

    /// For what is known with no time of its own.
    pub fn assume(&mut self, is_on: bool) {
        self.phase = if is_on { Phase::Going } else { Phase::Over };
    }

    /// What its wrapper took for a turn was none of the agent's.
    pub fn forget(&mut self) {
        *self = Self::default();
    }

    pub fn presume(&mut self) {
        self.phase = Phase::Presumed;
    }

    pub fn prompted(&mut self, at: Millis) {
        self.began = Some(at);
    }

    pub fn paused(&mut self, at: Millis) {
        self.at = at;
    }

    pub fn set_compacting(&mut self, is_compacting: bool, at: Millis) {
        self.is_compacting = is_compacting && at >= self.at;
    }

    pub fn stamps(&mut self) -> impl Iterator<Item = &mut Millis> {
        self.began.iter_mut().chain([&mut self.at])
    }
}

/// As it stands in a run's file.
#[derive(Serialize, Deserialize)]
struct Saved {
    in_turn: bool,
    turn_at: Millis,
    #[serde(default)]
    turn_began: Option<Millis>,
    #[serde(default)]
    presumed_busy: bool,
    compacting: bool,
}

impl From<Saved> for Turn {
    fn from(saved: Saved) -> Self {
        let phase = match (saved.in_turn, saved.presumed_busy) {
            (false, _) => Phase::Over,
            (true, true) => Phase::Presumed,
            (true, false) => Phase::Going,
        };
        Self {
            phase,
            at: saved.turn_at,
            began: saved.turn_began,
            is_compacting: saved.compacting,
        }
    }
}

impl From<Turn> for Saved {
    fn from(turn: Turn) -> Self {
        Self {
            in_turn: turn.is_on(),
            turn_at: turn.at,
            turn_began: turn.began,
            presumed_busy: turn.is_presumed(),
            compacting: turn.is_compacting,
        }
    }
}
