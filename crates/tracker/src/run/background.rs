//! A run's background work. A piece is dropped only on evidence of its end that is newer than its last
//! sign of running; with no sign for long it stays counted, as unverified. Of all this, only
//! whether there is any is saved.

use super::Run;
use crate::event::Task;
use beckon_protocol::Millis;
use beckon_protocol::card::{self, Ended, Live, MAX_PIECES_SHOWN, PieceKind};
use beckon_protocol::ids::Digest;
use beckon_protocol::{MINUTE, SECOND};
use beckon_redact::text;
use serde::{Deserialize, Serialize, Serializer};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

const UNVERIFIED_AFTER: Millis = 30 * MINUTE;
/// The first check of the transcript after a turn. The gap doubles while nothing changes.
const FIRST_CHECK: Millis = 45 * SECOND;
const LONGEST_GAP: Millis = 10 * MINUTE;
/// How long an ended piece is listed.
const LATELY: Millis = 5 * MINUTE;
/// The agent's list can go on naming a piece this long after its end.
const LIST_LAG: Millis = 5 * SECOND;
/// Far more than an agent runs at once.
const MAX_PIECES: usize = 1000;
const MAX_DESCRIPTION_CHARS: usize = 120;

#[derive(Clone, Debug)]
pub struct Piece {
    pub id: String,
    /// Grows while the piece runs.
    pub file: Option<PathBuf>,
    pub shown: card::Piece,
    /// Its last sign of running.
    alive: Millis,
    /// When it became unverified, which names its alert.
    lapsed: Millis,
    /// When the agent stops it.
    deadline: Option<Millis>,
}

impl Piece {
    /// What a device names it by, if its file holds a command's output.
    fn output(&self) -> Option<String> {
        let has_output = self.file.is_some() && self.shown.kind != PieceKind::Subagent;
        has_output.then(|| Digest::of(self.id.as_bytes()).to_string())
    }

    fn is_lapsing(&self, now: Millis) -> bool {
        !self.shown.unverified && now >= self.alive + UNVERIFIED_AFTER
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "bool")]
pub(super) struct Background {
    pieces: Vec<Piece>,
    ended: VecDeque<(Piece, Ended)>,
    next_check: Millis,
    gap: Millis,
    /// An earlier daemon knew of pieces, and they have yet to be looked for.
    lost: bool,
}

impl Serialize for Background {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bool(self.lost || !self.pieces.is_empty())
    }
}

impl From<bool> for Background {
    fn from(lost: bool) -> Self {
        Self {
            lost,
            ..Self::default()
        }
    }
}

impl Background {
    pub fn started(&mut self, task: Task, at: Millis) {
        self.add(task, at, false);
    }

    /// Everything that was running at the end of a turn.
    pub fn listed(&mut self, mut tasks: Vec<Task>, at: Millis) {
        self.lost = false;
        tasks.truncate(MAX_PIECES);
        let missing = self
            .pieces
            .iter()
            .filter(|piece| tasks.iter().all(|task| task.id != piece.id));
        for id in missing.map(|piece| piece.id.clone()).collect::<Vec<_>>() {
            self.ended(&id, "no longer listed when the turn ended".into(), at);
        }
        for task in tasks {
            self.add(task, at, true);
        }
    }

    fn add(&mut self, task: Task, at: Millis, already_running: bool) {
        let lag = if already_running { LIST_LAG } else { 0 };
        let over = self
            .ended
            .iter()
            .any(|(piece, ended)| piece.id == task.id && ended.at + lag >= at);
        let description = task
            .description
            .map(|description| text::line(&description, MAX_DESCRIPTION_CHARS));
        let description = description.filter(|description| !description.is_empty());
        if let Some(piece) = self.pieces.iter_mut().find(|piece| piece.id == task.id) {
            piece.shown.description = piece.shown.description.take().or(description);
            piece.file = piece.file.take().or(task.file);
            self.alive(&task.id, at);
        } else if !over && self.pieces.len() < MAX_PIECES {
            let shown = card::Piece {
                kind: task.kind,
                description,
                since: at,
                already_running,
                unverified: false,
                output: None,
            };
            let deadline = task.timeout.map(|timeout| at.saturating_add(timeout));
            self.pieces.push(Piece {
                id: task.id,
                file: task.file,
                shown,
                alive: at,
                lapsed: 0,
                deadline,
            });
        }
    }

    pub fn alive(&mut self, id: &str, at: Millis) {
        if let Some(piece) = self
            .pieces
            .iter_mut()
            .find(|piece| piece.id == id && at > piece.alive)
        {
            piece.alive = at;
            piece.shown.unverified = false;
        }
    }

    /// A sign of running that also brings back a subagent which was resumed under its old id.
    pub fn resumed(&mut self, id: &str, at: Millis) {
        let was = |(piece, ended): &(Piece, Ended)| {
            piece.id == id && piece.shown.kind == PieceKind::Subagent && ended.at < at
        };
        if self.pieces.iter().all(|piece| piece.id != id) {
            let piece = self
                .ended
                .iter()
                .rposition(was)
                .and_then(|index| self.ended.remove(index));
            self.pieces.extend(piece.map(|(piece, _)| piece));
        }
        self.alive(id, at);
    }

    pub fn ended(&mut self, id: &str, evidence: String, at: Millis) {
        let Some(index) = self
            .pieces
            .iter()
            .position(|piece| piece.id == id && at >= piece.alive)
        else {
            return;
        };
        let piece = self.pieces.remove(index);
        let ended = Ended {
            kind: piece.shown.kind,
            description: piece.shown.description.clone(),
            at,
            evidence,
            output: piece.output(),
        };
        self.ended.push_back((piece, ended));
        if self.ended.len() > MAX_PIECES_SHOWN {
            self.ended.pop_front();
        }
        self.gap = 0;
    }

    pub fn went_idle(&mut self, at: Millis) {
        self.next_check = at + FIRST_CHECK;
        self.gap = FIRST_CHECK;
    }

    pub fn age(&mut self, now: Millis) {
        self.ended.retain(|(_, ended)| now < ended.at + LATELY);
    }

    /// Every time that a later one is compared with.
    pub fn stamps(&mut self) -> impl Iterator<Item = &mut Millis> {
        let pieces = self.pieces.iter_mut().flat_map(
            |Piece {
                 shown,
                 alive,
                 deadline,
                 ..
             }| [&mut shown.since, alive].into_iter().chain(deadline),
        );
        let ended = self
            .ended
            .iter_mut()
            .flat_map(|(piece, ended)| [&mut piece.alive, &mut ended.at]);
        pieces.chain(ended).chain([&mut self.next_check])
    }

    pub fn is_verified(&self) -> bool {
        self.pieces.iter().any(|piece| !piece.shown.unverified)
    }

    /// When the last of its pieces became unverified, if all are.
    pub fn unverified_since(&self) -> Option<Millis> {
        self.pieces
            .iter()
            .map(|piece| piece.lapsed)
            .max()
            .filter(|_| !self.is_verified())
    }

    pub fn live(&self) -> Live {
        Live {
            background_count: self.pieces.len() as u32,
            unverified_count: self
                .pieces
                .iter()
                .filter(|piece| piece.shown.unverified)
                .count() as u32,
            background: self
                .pieces
                .iter()
                .take(MAX_PIECES_SHOWN)
                .map(|piece| card::Piece {
                    output: piece.output(),
                    ..piece.shown.clone()
                })
                .collect(),
            lately_ended: self.ended.iter().map(|(_, ended)| ended.clone()).collect(),
            ..Live::default()
        }
    }
}

impl Run {
    pub fn pieces(&self) -> &[Piece] {
        &self.background.pieces
    }

    /// Of a piece that runs or has lately ended.
    pub fn output_file(&self, name: &str) -> Option<&Path> {
        let ended = self.background.ended.iter().map(|(piece, _)| piece);
        let mut pieces = self.pieces().iter().chain(ended);
        pieces
            .find(|piece| piece.output().as_deref() == Some(name))?
            .file
            .as_deref()
    }

    pub fn has_lost_its_pieces(&self) -> bool {
        self.background.lost
    }

    /// Whether to check the transcript and the pieces' files now. No piece is called unverified unchecked.
    pub fn background_is_due(&self, now: Millis) -> bool {
        let scheduled =
            !self.turn.is_on() && !self.pieces().is_empty() && now >= self.background.next_check;
        scheduled || self.background.lost || self.pieces().iter().any(|piece| piece.is_lapsing(now))
    }

    pub(super) fn background_checked(&mut self, now: Millis) {
        let background = &mut self.background;
        let overdue = |piece: &Piece| {
            Some((
                piece.id.clone(),
                piece.deadline.filter(|&deadline| deadline <= now)?,
            ))
        };
        for (id, deadline) in background
            .pieces
            .iter()
            .filter_map(overdue)
            .collect::<Vec<_>>()
        {
            background.ended(&id, "it ran past its timeout".into(), deadline);
        }
        // What was found again was last named when the turn ended, so it lapses, and pages, as it would have.
        if std::mem::take(&mut background.lost) {
            for piece in &mut background.pieces {
                piece.alive = piece.alive.max(self.turn.at());
            }
        }
        for piece in background
            .pieces
            .iter_mut()
            .filter(|piece| piece.is_lapsing(now))
        {
            piece.shown.unverified = true;
            piece.lapsed = piece.alive + UNVERIFIED_AFTER;
        }
        background.gap = (background.gap * 2).clamp(FIRST_CHECK, LONGEST_GAP);
        background.next_check = now + background.gap;
    }
}
