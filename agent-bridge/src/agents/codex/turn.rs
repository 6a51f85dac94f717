//! What a turn has left for a person, by the end of its transcript. No hook's payload has these.

use super::halts::stopped_goal;
use crate::agents::string;
use crate::sys::{clock, files};
use beckon_protocol::Millis;
use beckon_redact::text::head;
use serde_json::Value;
use std::path::Path;

/// The heading of the dialog that follows a plan.
pub const PLAN_DIALOG: &str = "Implement this plan?";
const BUDGET_SPENT: &str =
    "<codex_internal_context source=\"goal\">\nThe active thread goal has reached its token budget";

/// The plan that the turn of this payload has proposed.
pub fn plan(tail: &str, payload: &Value) -> Option<String> {
    let mut items = items(tail, payload, &["\"Plan\""]);
    let plan = items.find(|item| item["type"] == "Plan")?;
    Some(head(plan["text"].as_str()?).to_owned())
}

/// "Clear context and implement" saves the plan as an attachment of the new session.
pub fn plan_was_handed_on(codex_home: &Path, plan: &str, since: Millis) -> bool {
    let folders = codex_home
        .join("attachments")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    folders
        .map(|folder| folder.path().join("approved-plan.md"))
        .any(|file| {
            let is_new = file
                .metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|time| clock::millis(time) >= since);
            is_new
                && files::tail(&file, 2 * plan.len() as u64)
                    .is_some_and(|saved| saved.contains(plan.trim()))
        })
}

/// Why the turn's goal has stopped, if it has. The transcript keeps a goal's state only as a person sets it, so
/// this goes by the model's call that blocks the goal, and by Codex's word to the model that the budget is spent.
pub fn goal_stop(tail: &str, payload: &Value) -> Option<String> {
    let mut status = None;
    let mut objective = String::new();
    for line in tail.lines().filter(|line| line.contains("goal")) {
        let Ok(line) = serde_json::from_str::<Value>(line) else {
            continue;
        };
        let item = &line["payload"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let script = text(&item["input"]);
        let told = text(&item["content"][0]["text"]);
        let is_this_turns =
            item["internal_chat_message_metadata_passthrough"]["turn_id"] == payload["turn_id"];
        match item["type"].as_str().unwrap_or_default() {
            "thread_goal_updated" => {
                objective = text(&item["goal"]["objective"]);
                status = None;
            }
            _ if !is_this_turns => {}
            "function_call"
                if item["name"] == "update_goal"
                    && text(&item["arguments"]).contains("blocked") =>
            {
                status = Some("blocked");
            }
            "custom_tool_call" if item["name"] == "exec" && blocks_goal(&script) => {
                status = Some("blocked")
            }
            "message" if item["role"] == "user" && told.starts_with(BUDGET_SPENT) => {
                status = Some("budgetLimited")
            }
            _ => {}
        }
    }
    Some(stopped_goal(status?, head(&objective)))
}

fn blocks_goal(script: &str) -> bool {
    let mut calls = script.split("tools.goals__update_goal(").skip(1);
    calls.any(|rest| {
        rest.split(')')
            .next()
            .is_some_and(|arguments| arguments.contains("blocked"))
    })
}

/// A question that the turn asked without waiting, if it has had no reply and the agent has not yet waited for one.
pub fn open_question(tail: &str, payload: &Value) -> Option<String> {
    for item in items(
        tail,
        payload,
        &["\"questions\"", "\"UserMessage\"", "leep\""],
    ) {
        if item["type"] == "UserMessage" || item["type"] == "Sleep" || item["kind"] == "clock.sleep"
        {
            return None;
        }
        if item["type"] == "AgentMessage" && item["questions"].is_array() {
            return string(&item["content"][0], "text");
        }
    }
    None
}

/// The turn's finished items, newest first. Most lines are long, so only those with one of `words` are parsed.
fn items(tail: &str, payload: &Value, words: &[&str]) -> impl Iterator<Item = Value> {
    tail.lines()
        .rev()
        .filter(|line| words.iter().any(|word| line.contains(word)))
        .filter_map(|line| {
            let mut line: Value = serde_json::from_str(line).ok()?;
            let is_item =
                line["type"] == "event_msg" && line["payload"]["type"] == "item_completed";
            (is_item && line["payload"]["turn_id"] == payload["turn_id"])
                .then(|| line["payload"]["item"].take())
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn tail(items: &[&Value]) -> String {
        let line = |item| json!({"type": "event_msg", "payload": {"type": "item_completed", "turn_id": "a", "item": item}});
        items
            .iter()
            .map(|item| line(item).to_string())
            .collect::<Vec<_>>()
            .join("\n")
    }

    #[test]
    fn an_earlier_turns_plan_opens_no_dialog() {
        let tail = tail(&[&json!({"type": "Plan", "text": "# Steps"})]);
        assert_eq!(
            ["a", "b"].map(|turn| plan(&tail, &json!({"turn_id": turn}))),
            [Some("# Steps".into()), None]
        );
    }

    #[test]
    fn a_goal_stops_by_a_call_of_this_turn_and_not_by_words_about_one() {
        let stop = |mut item: Value, turn: &str| {
            item["internal_chat_message_metadata_passthrough"] = json!({"turn_id": turn});
            let goal =
                json!({"payload": {"type": "thread_goal_updated", "goal": {"objective": "Ship"}}});
            goal_stop(
                &format!("{goal}\n{}", json!({"payload": item})),
                &json!({"turn_id": "a"}),
            )
        };
        let script = |status| {
            format!("await tools.goals__update_goal({{status: '{status}'}}); text('blocked')")
        };
        let call =
            |status| json!({"type": "custom_tool_call", "name": "exec", "input": script(status)});
        let message =
            |role| json!({"type": "message", "role": role, "content": [{"text": BUDGET_SPENT}]});
        assert_eq!(stop(call("blocked"), "a").unwrap(), "Goal blocked: Ship");
        assert_eq!(
            stop(message("user"), "a").unwrap(),
            "Goal budget reached: Ship"
        );
        for (item, turn) in [
            (call("blocked"), "b"),
            (call("complete"), "a"),
            (message("assistant"), "a"),
        ] {
            assert_eq!(stop(item, turn), None);
        }
    }

    #[test]
    fn a_question_is_open_until_a_reply_or_a_wait() {
        let asked =
            json!({"type": "AgentMessage", "content": [{"text": "Which?"}], "questions": []});
        let (reply, slept) = (
            json!({"type": "UserMessage"}),
            json!({"type": "Extension", "kind": "clock.sleep"}),
        );
        let open = |items: &[&Value]| open_question(&tail(items), &json!({"turn_id": "a"}));
        assert_eq!(open(&[&reply, &asked]), Some("Which?".into()));
        assert_eq!(
            [open(&[&asked, &reply]), open(&[&asked, &slept])],
            [None, None]
        );
    }
}
