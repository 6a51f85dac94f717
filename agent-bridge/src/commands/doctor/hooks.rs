//! Each agent's hooks: whether they are in place, whether they can run, and when they last did.

use super::Check;
use crate::agents::{AGENTS, install};
use crate::sys::runfiles::timestamp;
use beckon_protocol::Millis;
use std::collections::BTreeMap;

const STEP: &str = "hooks";
const INSTALL: &str = "run `agent-bridge install`, unless you start it with `agent-bridge run`";

/// `last_ran` is by agent, and absent where the daemon did not answer. Missing hooks only warn, since a sandbox
/// that starts its agent with `run` needs none.
pub fn check(last_ran: Option<&BTreeMap<String, Millis>>) -> Vec<Check> {
    let mut installed = Vec::new();
    let mut missing = Vec::new();
    let mut times = Vec::new();
    let mut checks = Vec::new();
    for &agent in AGENTS {
        let name = agent.name;
        let at = last_ran.and_then(|last_ran| last_ran.get(name));
        match install::installed(agent) {
            Ok(true) => installed.push(name),
            _ if !install::is_present(agent) => {}
            Ok(false) => missing.push(name),
            Err(error) => checks.push(Check::failed(STEP, error)),
        }
        match at {
            Some(at) => times.push(format!("{name} at {}", timestamp(*at))),
            None if installed.contains(&name) => times.push(format!("{name} never")),
            None => {}
        }
    }

    let obstacles = install::obstacles_here();
    installed.retain(|agent| obstacles.iter().all(|obstacle| obstacle.agent != *agent));
    if !installed.is_empty() {
        checks.insert(
            0,
            Check::ok(STEP, format!("installed for {}", installed.join(", "))),
        );
    }
    if !missing.is_empty() {
        checks.push(Check::warning(
            STEP,
            format!(
                "missing or out of date for {}; {INSTALL}",
                missing.join(", ")
            ),
        ));
    }
    for obstacle in obstacles {
        // An agent asks for its first trust by itself, so nothing is broken yet.
        let check = if obstacle.is_first_trust {
            Check::warning
        } else {
            Check::failed
        };
        checks.push(check(STEP, obstacle.line));
    }
    if checks.is_empty() {
        checks.push(Check::warning(
            STEP,
            format!("found no coding agent; once there is one, {INSTALL}"),
        ));
    }
    if last_ran.is_some() && !times.is_empty() {
        checks.push(Check::ok("last hook", times.join(", ")));
    }
    checks
}
