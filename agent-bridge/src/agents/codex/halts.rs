//! The stops of a session that only Codex's daemon tells of: no hook runs for them, they are no request, and the
//! transcript leaves them out. Notifications go in and events come out.

use super::errors;
use crate::agents::string;
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_tracker::event::{Event, Subagent};
use serde_json::Value;

/// A goal in any other state has stopped, and stays so until a person acts.
const GOAL_NEEDS_NOBODY: [&str; 3] = ["active", "paused", "complete"];
/// Beckon's `Stop` hook says that the turn is over. If it is not after this long, the user's own hook is at work.
const STOP_HOOKS_END: Millis = SECOND;

#[derive(Default)]
pub struct Halts {
    /// The main thread's last status.
    status: String,
    /// The last status of its goal, which is empty if it has none. Unknown until the daemon first says.
    goal: Option<String>,
    /// This and a subagent's failure are told when the turn is over.
    stopped_goal: Option<String>,
    failed_subagent: Option<String>,
    turn: Turn,
}

#[derive(Default)]
struct Turn {
    /// When it should be over, once its `Stop` hooks have begun.
    ends_by: Option<Millis>,
    /// It was reported as working again, so its end must be reported too.
    is_revived: bool,
    /// The `Stop` hook opens a notice for a plan, which a second end of the turn would close.
    has_plan: bool,
    last_message: Option<String>,
}

impl Halts {
    /// A notification about the main thread.
    pub fn hear(&mut self, method: &str, params: &Value, now: Millis) -> Option<Event> {
        let item = &params["item"];
        match method {
            "thread/status/changed" => self.status = string(&params["status"], "type")?,
            "thread/goal/cleared" => self.goal_changed(&Value::Null),
            "thread/goal/updated" => self.goal_changed(&params["goal"]),
            // The main agent is told of a subagent's failure, and has worked on.
            "item/started" => self.failed_subagent = None,
            "item/completed" if item["type"] == "plan" => self.turn.has_plan = true,
            "item/completed" if item["type"] == "agentMessage" => {
                self.turn.last_message = crate::agents::ending(item, "text");
            }
            "hook/started" if params["run"]["eventName"] == "stop" => {
                self.turn.ends_by = Some(now + STOP_HOOKS_END)
            }
            _ => {}
        }
        self.due()
    }

    pub fn next_wake(&self) -> Option<Millis> {
        self.turn.ends_by.filter(|_| !self.turn.has_plan)
    }

    pub fn tick(&mut self, now: Millis) -> Option<Event> {
        self.next_wake().filter(|&wake| wake <= now)?;
        self.turn.ends_by = None;
        self.turn.is_revived = true;
        Some(Event::Prompted { text: None })
    }

    /// An error has ended a subagent's turn.
    pub fn subagent_failed(&mut self, subagent: &Subagent, error: &Value) -> Vec<Event> {
        let words = errors::words(error);
        self.failed_subagent = Some(format!("Subagent {} failed: {words}", subagent.kind));
        let ended = Event::TaskEnded {
            id: subagent.id.clone(),
            evidence: "the subagent failed".into(),
        };
        [ended].into_iter().chain(self.due()).collect()
    }

    fn goal_changed(&mut self, goal: &Value) {
        let status = goal["status"].as_str().unwrap_or_default();
        // The daemon repeats a goal to each new subscriber.
        let is_news = self
            .goal
            .replace(status.to_owned())
            .is_some_and(|before| before != status);
        if status.is_empty() || GOAL_NEEDS_NOBODY.contains(&status) {
            self.stopped_goal = None;
        } else if is_news {
            self.stopped_goal = Some(stopped_goal(
                status,
                goal["objective"].as_str().unwrap_or_default(),
            ));
        }
    }

    fn due(&mut self) -> Option<Event> {
        if self.status != "idle" && self.status != "systemError" {
            return None;
        }
        let text = self.stopped_goal.take().or(self.failed_subagent.take());
        let turn = std::mem::take(&mut self.turn);
        match text {
            // The error that ended the turn is its one notice.
            _ if self.status == "systemError" => None,
            Some(text) => Some(Event::TurnFailed { text }),
            None if turn.is_revived && !turn.has_plan => Some(Event::TurnEnded {
                message: turn.last_message,
                background: None,
            }),
            None => None,
        }
    }
}

pub fn stopped_goal(status: &str, objective: &str) -> String {
    match status {
        "blocked" => format!("Goal blocked: {objective}"),
        "budgetLimited" => format!("Goal budget reached: {objective}"),
        "usageLimited" => format!("Goal hit usage limits: {objective}"),
        _ => format!("Goal stopped ({status}): {objective}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    /// Each step is a status, `goal:STATUS`, `stopping`, `later`, `item` or `subagent`.
    fn told(steps: &str) -> Vec<String> {
        let mut halts = Halts::default();
        let mut events = Vec::new();
        for step in steps.split(' ') {
            let (method, params) = match step.split_once(':').unwrap_or((step, "")) {
                ("subagent", _) => {
                    let subagent = Subagent {
                        id: "1".into(),
                        kind: "Kant".into(),
                    };
                    events
                        .extend(halts.subagent_failed(&subagent, &json!({"message": "No model"})));
                    continue;
                }
                ("later", _) => {
                    events.extend(halts.tick(STOP_HOOKS_END));
                    continue;
                }
                ("stopping", _) => ("hook/started", json!({"run": {"eventName": "stop"}})),
                ("item", _) => ("item/started", json!({})),
                ("goal", status) => (
                    "thread/goal/updated",
                    json!({"goal": {"status": status, "objective": "Ship"}}),
                ),
                (status, _) => ("thread/status/changed", json!({"status": {"type": status}})),
            };
            events.extend(halts.hear(method, &params, 0));
        }
        let words = |event| match event {
            Event::TurnFailed { text } => Some(text),
            Event::TurnEnded { .. } => Some("over".to_owned()),
            Event::Prompted { .. } => Some("working".to_owned()),
            _ => None,
        };
        events.into_iter().filter_map(words).collect()
    }

    #[test]
    fn a_goal_that_stops_in_any_way_is_told_once_when_its_turn_is_over() {
        assert_eq!(told("active goal:active goal:blocked"), [""; 0]);
        assert_eq!(
            told("active goal:active goal:blocked idle active goal:blocked idle"),
            ["Goal blocked: Ship"]
        );
        assert_eq!(
            told("active goal:active idle goal:neverSeen"),
            ["Goal stopped (neverSeen): Ship"]
        );
    }

    #[test]
    fn a_goal_that_ends_well_or_had_stopped_before_or_stops_by_an_error_adds_no_notice() {
        for steps in [
            "goal:active goal:complete idle",
            "goal:blocked idle",
            "goal:active systemError goal:blocked",
        ] {
            assert_eq!(told(steps), [""; 0], "{steps}");
        }
    }

    #[test]
    fn a_subagents_failure_is_told_only_where_the_main_agent_does_not_go_on() {
        assert_eq!(told("active subagent item idle"), [""; 0]);
        assert_eq!(
            told("active subagent idle"),
            ["Subagent Kant failed: No model"]
        );
        assert_eq!(told("idle subagent"), ["Subagent Kant failed: No model"]);
    }

    #[test]
    fn a_turn_is_working_while_a_slow_stop_hook_runs() {
        assert_eq!(told("active stopping later idle"), ["working", "over"]);
        assert_eq!(told("active stopping idle later"), [""; 0]);
    }
}
