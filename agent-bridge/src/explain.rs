//! What the guards and the read-only rules make of one shell command, and why.

use std::fmt;

use crate::guard::{self, Guard, Refusal};
use crate::place::Place;
use crate::readonly::{self, Doubt};
use crate::shell::{self, Unreadable};

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Refused(Refusal),
    ReadOnly,
    /// Left to the agent's own permission rules.
    Unproved(Doubt),
    Unreadable(Unreadable),
}

pub fn judge(command: &str, place: &Place, is_on: impl Fn(Guard) -> bool) -> Verdict {
    let script = match shell::parse(command) {
        Ok(script) => script,
        Err(why) => return Verdict::Unreadable(why),
    };
    if let Some(refusal) = guard::check_command(&script, place, is_on) {
        return Verdict::Refused(refusal);
    }
    readonly::prove(&script, place).map_or_else(Verdict::Unproved, |()| Verdict::ReadOnly)
}

impl Verdict {
    pub fn guard(&self) -> Option<Guard> {
        match self {
            Verdict::Refused(refusal) => Some(refusal.guard),
            _ => None,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Verdict::Refused(refusal) => refusal.fmt(f),
            Verdict::ReadOnly => f.write_str("It only reads inside the project, and no secret file."),
            Verdict::Unproved(doubt) => write!(f, "No guard refuses it, and it is not proved read-only: {doubt}."),
            Verdict::Unreadable(why) => write!(f, "It is neither refused nor approved: {why}."),
        }
    }
}

#[cfg(test)]
mod tests;
