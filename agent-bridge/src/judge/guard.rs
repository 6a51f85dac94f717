//! The guards: rules that refuse a tool call before it runs, and say what to do instead.
//!
//! A guard refuses only what it can see in the command. It knows no agent, and neither records nor
//! reports anything. Only `gate-config` looks at the disk, to see what a path being written reaches.

mod changes;
mod detached_test;
mod find;
mod gate_config;
mod guarded;
mod inline_code;
mod trace;
mod wait_loop;
mod wrappers;

use std::fmt;
use std::path::Path;

use crate::judge::place::Place;
use crate::judge::shell::Script;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    WaitLoop,
    DetachedTest,
    GateConfig,
}

impl Guard {
    pub const ALL: [Guard; 3] = [Guard::WaitLoop, Guard::DetachedTest, Guard::GateConfig];

    pub fn name(self) -> &'static str {
        match self {
            Guard::WaitLoop => "wait-loop",
            Guard::DetachedTest => "detached-test",
            Guard::GateConfig => "gate-config",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Guard::WaitLoop => {
                "Polling cannot see an exit code, and waits forever when its guess is wrong. Run \
                 the job in the foreground, narrow it until it fits the timeout, or use your own \
                 background tool; if you have none, hand the job to whoever started you. To wait \
                 for a server, probe its port or health endpoint."
            }
            Guard::DetachedTest => {
                "Its exit code would be lost. Run it in the foreground, narrow it (one file, a \
                 filter) until it fits the timeout, or use your own background tool; if you have \
                 none, hand the job to whoever started you."
            }
            Guard::GateConfig => {
                "An unsupervised run may read its guards and hooks but not change them. Leave them \
                 as they are, and hand the change to whoever started you."
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub guard: Guard,
    /// What the command does, as a sentence without its full stop.
    pub finding: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.finding, self.guard.advice())
    }
}

/// The first refusal by a guard that is on. `is_on` is asked only about a guard that has found
/// something, or is about to look at the disk, so it may read settings.
pub fn check_command(
    script: &Script,
    place: &Place,
    is_on: impl Fn(Guard) -> bool,
) -> Option<Refusal> {
    let trace = trace::trace(script, place);
    let refusal = |guard, finding: Option<String>| {
        let refusal = finding.map(|finding| Refusal { guard, finding });
        refusal.filter(|_| is_on(guard))
    };
    let gate = gate_config::find(&trace, place, || is_on(Guard::GateConfig));
    refusal(Guard::GateConfig, gate)
        .or_else(|| refusal(Guard::WaitLoop, wait_loop::find(&trace)))
        .or_else(|| refusal(Guard::DetachedTest, detached_test::find(&trace)))
}

/// What `gate-config` makes of an edit tool writing this file.
pub fn check_edit(path: &Path, place: &Place) -> Option<Refusal> {
    gate_config::find_edit(path, place).map(|finding| Refusal {
        guard: Guard::GateConfig,
        finding,
    })
}

/// From each row of the tables, a command that is refused and one that passes.
#[cfg(test)]
pub fn examples() -> Vec<(Guard, [String; 2])> {
    let detached = wrappers::examples()
        .into_iter()
        .chain(detached_test::examples());
    let gates = changes::examples()
        .into_iter()
        .map(|pair| (Guard::GateConfig, pair));
    detached
        .map(|pair| (Guard::DetachedTest, pair))
        .chain(gates)
        .collect()
}
