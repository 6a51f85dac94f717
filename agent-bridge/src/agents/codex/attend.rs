//! The attendant of one session of Codex's daemon. It is one more client beside the terminal, so
//! either can answer a request. It subscribes only during turns, since a session with a subscriber never ends.

use super::asks;
use super::control::Control;
use crate::agents::string;
use crate::attendant::{Attendant, Word};
use crate::event::{Event, Steer, Subagent};
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::Choice;
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};

struct Session {
    attendant: Attendant,
    control: Control,
    id: String,
    /// The daemon speaks of every session's threads to every client.
    threads: HashMap<String, Thread>,
    subscribed: HashSet<String>,
    /// Of each patch in flight, by item: its request does not repeat them.
    changes: HashMap<String, Value>,
    open: Vec<(RequestId, Value)>,
    listening: bool,
}

#[derive(Clone, PartialEq)]
enum Thread {
    Main,
    Subagent(Subagent),
    Foreign,
}

pub fn attend(attendant: Attendant) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.ok().and_then(|runtime| runtime.block_on(run(attendant)));
}

/// Returns when the session or the daemon ends.
async fn run(attendant: Attendant) -> Option<()> {
    let control = Control::connect(attendant.origin.api.as_ref()?).await?;
    let id = attendant.origin.key.split_once(':')?.1.to_owned();
    let threads = HashMap::from([(id.clone(), Thread::Main)]);
    let (subscribed, changes, open) = Default::default();
    let mut session =
        Session { attendant, control, id: id.clone(), threads, subscribed, changes, open, listening: false };
    session.subscribe(&id).await?;
    session.attendant.ready();
    session.listen();
    loop {
        tokio::select! {
            // News that a request is over comes before an answer to it.
            biased;
            message = session.control.next() => session.hear(message?).await?,
            word = session.attendant.words.recv() => session.obey(word?).await?,
        }
    }
}

impl Session {
    async fn hear(&mut self, message: Value) -> Option<()> {
        let (params, method) = (&message["params"], message["method"].as_str().unwrap_or_default());
        let Some(id) = params["threadId"].as_str() else { return Some(()) };
        let thread = self.thread(id).await?;
        let item = &params["item"];
        match method {
            "thread/status/changed" => self.status(id, &thread, params["status"]["type"].as_str()).await?,
            "thread/closed" => self.status(id, &thread, Some("notLoaded")).await?,
            _ if thread == Thread::Foreign => {}
            "item/started" if item["type"] == "fileChange" => {
                self.changes.extend(string(item, "id").map(|id| (id, item["changes"].clone())));
            }
            "item/completed" => self.completed(item),
            "serverRequest/resolved" => self.resolved(|request| request["id"] == params["requestId"]),
            _ if message.get("id").is_some() => self.ask(&message, thread),
            _ => {}
        }
        Some(())
    }

    async fn thread(&mut self, id: &str) -> Option<Thread> {
        if let Some(thread) = self.threads.get(id) {
            return Some(thread.clone());
        }
        let found = &self.control.call("thread/read", json!({"threadId": id})).await?["thread"];
        let is_ours = |parent: &str| self.threads.get(parent).is_some_and(|thread| *thread != Thread::Foreign);
        let thread = if found["parentThreadId"].as_str().is_some_and(is_ours) {
            let kind = string(found, "agentNickname").or_else(|| string(found, "agentRole"));
            Thread::Subagent(Subagent { id: id.to_owned(), kind: kind.unwrap_or_default() })
        } else {
            Thread::Foreign
        };
        // A thread that is just being made cannot be read yet.
        if found.is_object() {
            self.threads.insert(id.to_owned(), thread.clone());
        }
        Some(thread)
    }

    async fn status(&mut self, id: &str, thread: &Thread, status: Option<&str>) -> Option<()> {
        self.listen();
        match status {
            Some("active") if *thread == Thread::Foreign => return Some(()),
            Some("active") => return self.subscribe(id).await,
            _ => self.resolved(|request| request["params"]["threadId"] == id),
        }
        self.subscribed.remove(id);
        match (status, thread) {
            (Some("notLoaded"), Thread::Main) => None,
            (Some("notLoaded"), _) => Some(_ = self.threads.remove(id)),
            // The daemon subscribes every client to a new subagent, whoever's it is.
            _ => self.control.call("thread/unsubscribe", json!({"threadId": id})).await.map(drop),
        }
    }

    /// Requests that are already open arrive too. One that fails is tried again as the status changes.
    async fn subscribe(&mut self, id: &str) -> Option<()> {
        if !self.subscribed.contains(id) {
            let resumed = self.control.call("thread/resume", json!({"threadId": id, "excludeTurns": true})).await?;
            self.subscribed.extend(resumed.is_object().then(|| id.to_owned()));
        }
        Some(())
    }

    fn ask(&mut self, request: &Value, thread: Thread) {
        let changes = request["params"]["itemId"].as_str().and_then(|item| self.changes.get(item));
        let is_new = self.open.iter().all(|(_, open)| open["id"] != request["id"]);
        let Some(asked) = asks::of_request(request, changes, &self.attendant.origin.cwd).filter(|_| is_new) else {
            return;
        };
        self.open.push((asked.id.clone(), request.clone()));
        let subagent = if let Thread::Subagent(subagent) = thread { Some(subagent) } else { None };
        _ = self.attendant.report(Event::Asked(asked), subagent);
    }

    /// The daemon does not say who answered, or how.
    fn resolved(&mut self, which: impl Fn(&Value) -> bool) {
        for (_, request) in self.open.extract_if(.., |(_, request)| which(request)) {
            _ = self.attendant.report(Event::Resolved { call: asks::call_id(&request), allowed: None }, None);
        }
    }

    fn completed(&mut self, item: &Value) {
        let Some(call) = string(item, "id") else { return };
        self.changes.remove(&call);
        // No hook tells of a call that never ran.
        if item["status"] == "declined" {
            _ = self.attendant.report(Event::Resolved { call, allowed: Some(false) }, None);
        }
    }

    fn listen(&mut self) {
        self.listening = self.listening || self.attendant.listen().is_ok();
    }

    async fn obey(&mut self, word: Word) -> Option<()> {
        let id = self.id.clone();
        match word {
            Word::Answer(request, choice) => return self.answer(&request, &choice).await,
            Word::Steer(None) => {
                self.listening = false;
                return Some(());
            }
            // During a turn, this adds to that turn.
            Word::Steer(Some(Steer::Message { text })) => {
                self.control
                    .call("turn/start", json!({"threadId": id, "input": [{"type": "text", "text": text}]}))
                    .await?
            }
            Word::Steer(Some(Steer::Stop)) => {
                let turns = self.control.call("thread/turns/list", json!({"threadId": id, "limit": 1})).await?;
                self.control.call("turn/interrupt", json!({"threadId": id, "turnId": turns["data"][0]["id"]})).await?
            }
        };
        self.listening = false;
        self.listen();
        Some(())
    }

    async fn answer(&mut self, id: &RequestId, choice: &Choice) -> Option<()> {
        let Some(index) = self.open.iter().position(|(open, _)| open == id) else { return Some(()) };
        let Some(result) = asks::result(&self.open[index].1, choice) else { return Some(()) };
        let (_, request) = self.open.remove(index);
        let (thread, turn) = (&request["params"]["threadId"], &request["params"]["turnId"]);
        match choice {
            // A refusal has no room for a reason, so that goes ahead of it as the user's next words.
            Choice::Deny { reason, end_turn: false } if !reason.trim().is_empty() => {
                let input = json!([{"type": "text", "text": reason}]);
                self.control
                    .call("turn/steer", json!({"threadId": thread, "expectedTurnId": turn, "input": input}))
                    .await?;
            }
            // Only a command's or a patch's refusal can end the turn by itself.
            Choice::Deny { end_turn: true, .. } if result.get("decision").is_none() => {
                self.control.call("turn/interrupt", json!({"threadId": thread, "turnId": turn})).await?;
            }
            _ => {}
        }
        self.control.respond(&request, result).await
    }
}
