//! Damaged requests that a device could still answer: the card shows all of the input, and the agent can be
//! told each choice that the card offers.

use crate::mutate;
use crate::recordings;
use agent_bridge::agents::codex::asks;
use beckon_protocol::request::{Ask, Choice};
use beckon_tracker::event::{Asked, Event};
use serde_json::Value;

const MARK: &str = "zebra-crossing";
/// What lets a call go ahead, in any agent's reply.
const CONSENTS: [&str; 4] = ["\"allow\"", "\"accept", "\"once\"", "\"always\""];

fn offered(ask: &Ask) -> Vec<Choice> {
    let mut choices = vec![Choice::Allow { rule: None }, Choice::Approve { mode: None }];
    choices.extend((0..4).map(|rule| Choice::Allow { rule: Some(rule) }));
    choices.extend([false, true].map(|end_turn| Choice::Deny {
        reason: "No".into(),
        end_turn,
    }));
    if let Ask::Questions { questions, .. } = ask {
        let first = questions
            .iter()
            .map(|question| question.options.first().map(|offer| offer.label.clone()));
        choices.push(Choice::Reply {
            answers: first
                .map(|label| vec![label.unwrap_or("Typed".into())])
                .collect(),
        });
    }
    choices.retain(|choice| choice.suits(ask));
    choices
}

fn check(asked: &Asked, source: &Value, is_marked: bool, reply: impl Fn(&Choice) -> Option<Value>) {
    let runs_something = matches!(asked.ask, Ask::Permission { .. } | Ask::Plan { .. });
    assert!(
        !is_marked || !runs_something || asked.text().contains(MARK),
        "{source}\nshows as {}",
        asked.text()
    );
    for choice in offered(&asked.ask) {
        let reply = reply(&choice)
            .unwrap_or_else(|| panic!("{choice:?} cannot be passed on for {source}"))
            .to_string();
        assert!(
            choice.consents() || !CONSENTS.iter().any(|word| reply.contains(word)),
            "{choice:?} became {reply}"
        );
    }
}

#[test]
fn a_hooks_request_is_shown_whole_and_takes_what_it_offers() {
    let (mut random, rounds) = mutate::rounds(500);
    for agent in recordings::agents() {
        let asked = |payload: &Value| {
            let mut events = agent
                .read(payload, agent.command_lines[0], "")?
                .events
                .into_iter();
            events.find_map(|event| {
                if let Event::Asked(asked) = event {
                    Some(asked)
                } else {
                    None
                }
            })
        };
        let (donors, mut answerable) = (agent.sessions.concat(), 0);
        let requests: Vec<_> = donors
            .iter()
            .filter(|payload| asked(payload).is_some())
            .collect();
        for _ in 0..rounds {
            let mut payload = Value::clone(random.choice(&requests).unwrap());
            (0..random.u8(..3)).for_each(|_| mutate::value(&mut payload, &donors, &mut random));
            let input = payload.pointer_mut(if agent.adapter.name == "opencode" {
                "/call/args"
            } else {
                "/tool_input"
            });
            let is_marked = input.is_some_and(|input| mutate::add_word(input, MARK, &mut random));
            let Some(asked) = asked(&payload).filter(|asked| asked.wait > 0) else {
                continue;
            };
            // A card shows what a plan's file holds, in place of its name.
            let is_marked = is_marked
                && !asked
                    .plan_file
                    .as_ref()
                    .is_some_and(|file| format!("{file:?}").contains(MARK));
            answerable += 1;
            check(&asked, &payload, is_marked, |choice| {
                (agent.adapter.answer)(&payload, choice)
            });
        }
        let least = if agent.adapter.name == "gemini" {
            0..1
        } else {
            rounds / 4..rounds
        };
        assert!(
            least.contains(&answerable),
            "{answerable} requests of {} could be answered",
            agent.adapter.name
        );
    }
}

#[test]
fn a_request_from_codexs_daemon_is_shown_whole_and_takes_what_it_offers() {
    let (mut random, rounds) = mutate::rounds(2000);
    let (messages, mut answerable) = (recordings::files("codex", "requests").concat(), 0);
    let patch = messages
        .iter()
        .find_map(|message| message.pointer("/params/item/changes"))
        .unwrap();
    for _ in 0..rounds {
        let mut both = serde_json::json!([random.choice(&messages).unwrap(), patch]);
        (0..random.u8(..3)).for_each(|_| mutate::value(&mut both, &messages, &mut random));
        let inputs: &[_] = match both[0]["method"].as_str().unwrap_or_default() {
            "item/fileChange/requestApproval" => &[
                "/1/0/diff",
                "/1/0/path",
                "/0/params/reason",
                "/0/params/grantRoot",
            ],
            "mcpServer/elicitation/request" => &["/0/params/_meta/tool_params"],
            _ => &["/0/params/command", "/0/params/cwd", "/0/params/reason"],
        };
        let input = both.pointer_mut(random.choice(inputs).unwrap());
        let is_marked = input.is_some_and(|input| mutate::add_word(input, MARK, &mut random));
        let asked = asks::of_request(&both[0], Some(&both[1]), "/home/user/project".as_ref());
        let Some(asked) = asked.filter(|asked| asked.wait > 0) else {
            continue;
        };
        answerable += 1;
        check(&asked, &both, is_marked, |choice| {
            asks::result(&both[0], choice)
        });
    }
    assert!(
        answerable > rounds / 4,
        "the damage leaves too little to answer"
    );
}
