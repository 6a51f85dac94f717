//! The connections to the daemon's socket that are owed a response.

use super::socket::Peer;
use crate::ipc::Response;
use crate::ipc::overview::Ask;
use beckon_protocol::Millis;
use beckon_protocol::order::Order;
use beckon_protocol::signed::Signed;
use beckon_tracker::PeerId;
use std::collections::{HashMap, HashSet};

/// On a host so busy that something is always under way, a question is answered after this with what is known.
const SETTLES_WITHIN: Millis = 4000;

/// What a command wants to know once everything before it has had its effect.
pub enum Question {
    Status,
    Overview(Ask),
    Flush,
}

struct Asked {
    peer: Peer,
    question: Question,
    at: Millis,
}

#[derive(Default)]
pub struct Peers {
    by_id: HashMap<PeerId, Peer>,
    /// Wrappers that wait to hear of a dead link.
    link_watchers: HashSet<PeerId>,
    /// Those that get a receipt with an answer.
    askers: HashSet<PeerId>,
    /// Oldest first.
    asked: Vec<Asked>,
    /// Flushes that wait for the first attempt to connect.
    flushes: Vec<Peer>,
}

impl Peers {
    pub fn add(&mut self, peer: &Peer) {
        self.by_id.entry(peer.id()).or_insert_with(|| peer.clone());
    }

    pub fn closed(&mut self, peer: PeerId) {
        self.by_id.remove(&peer);
        self.link_watchers.remove(&peer);
        self.askers.remove(&peer);
    }

    pub fn note_asker(&mut self, peer: PeerId) {
        self.askers.insert(peer);
    }

    pub fn give_receipt(&self, peer: PeerId, order: &Signed<Order>) {
        if self.askers.contains(&peer) {
            self.respond(peer, Response::Receipt(order.clone()));
        }
    }

    pub fn get(&self, peer: PeerId) -> Option<&Peer> {
        self.by_id.get(&peer)
    }

    pub fn has_left(&self, peer: PeerId) -> bool {
        self.get(peer).is_none_or(Peer::has_left)
    }

    /// One that has left needs none.
    pub fn respond(&self, peer: PeerId, response: Response) {
        if let Some(peer) = self.get(peer) {
            peer.respond(response);
        }
    }

    pub fn watch_link(&mut self, peer: PeerId) {
        self.link_watchers.insert(peer);
    }

    pub fn tell_of_dead_link(&mut self, reason: &str) {
        for peer in std::mem::take(&mut self.link_watchers) {
            self.respond(peer, Response::Warning(reason.to_owned()));
        }
    }

    pub fn ask(&mut self, peer: Peer, question: Question, now: Millis) {
        self.asked.push(Asked {
            peer,
            question,
            at: now,
        });
    }

    pub fn await_connection(&mut self, peer: Peer) {
        self.flushes.push(peer);
    }

    pub fn take_flushes(&mut self) -> Vec<Peer> {
        std::mem::take(&mut self.flushes)
    }

    pub fn next_deadline(&self) -> Option<Millis> {
        self.asked.first().map(|asked| asked.at + SETTLES_WITHIN)
    }

    /// Those that can be answered now, or have waited long enough.
    pub fn take_questions(
        &mut self,
        can_answer: impl Fn(&Question) -> bool,
        now: Millis,
    ) -> Vec<(Peer, Question)> {
        let is_due = |asked: &mut Asked| {
            can_answer(&asked.question) || now.abs_diff(asked.at) >= SETTLES_WITHIN
        };
        self.asked
            .extract_if(.., is_due)
            .map(|asked| (asked.peer, asked.question))
            .collect()
    }
}
