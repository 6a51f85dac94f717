//! What `doctor` asks the daemon to try, and what comes of each step.

use beckon_protocol::ids::Digest;
use beckon_redact::text::printable;
use serde::{Deserialize, Serialize};
use std::fmt::Display;

pub const RESTART: &str = "run `agent-bridge daemon restart`";

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub step: String,
    pub status: Outcome,
    /// One line; for trouble, with the cause and the fix.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Warning,
    Failed,
}

impl Check {
    pub fn ok(step: &str, detail: impl Display) -> Self {
        Self {
            step: step.into(),
            status: Outcome::Ok,
            detail: printable(&format!("{detail:#}")),
        }
    }

    pub fn warning(step: &str, detail: impl Display) -> Self {
        Self {
            status: Outcome::Warning,
            ..Self::ok(step, detail)
        }
    }

    pub fn failed(step: &str, detail: impl Display) -> Self {
        Self {
            status: Outcome::Failed,
            ..Self::ok(step, detail)
        }
    }
}

/// What the daemon is asked to try.
#[derive(Debug, Serialize, Deserialize)]
pub struct Examination {
    pub test_page: bool,
    /// Of the asker's proxy and CA variables.
    pub environment: Digest,
}
