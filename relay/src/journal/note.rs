//! What one relay tells the others on its database.

use crate::fleet::RelayId;
use beckon_protocol::api::Problem;
use beckon_protocol::ids::{FleetId, Nonce};
use serde::{Deserialize, Serialize};

/// A bulletin is its relay's id and then these, a line each. One that is not understood is passed over.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note<Change = ()> {
    Alive,
    /// I have just begun to listen: say who is connected to you.
    Listening,
    /// Some of my notes were lost: read the database.
    Missed,
    Leaving,
    /// This fleet was made, or its roster grew.
    Roster(FleetId),
    /// Someone has signed in with this challenge.
    Spent(Nonce),
    Change(FleetId, Change),
    /// A request for a polling session that lives on that relay.
    PollRequest {
        to: RelayId,
        ticket: Nonce,
        request: PollRequest,
    },
    Answer {
        ticket: Nonce,
        answer: Answer,
    },
}

/// One request of a polling session.
#[derive(Serialize, Deserialize)]
pub struct PollRequest {
    pub session: String,
    /// Messages to take in; with none, it asks for what waits.
    pub send: Option<Vec<String>>,
}

/// The response's body.
pub type Answer = Result<String, Problem>;
