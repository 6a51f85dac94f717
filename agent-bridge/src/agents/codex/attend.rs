//! The attendant of one session of Codex's daemon. It is one more client beside the terminal, so
//! either can answer a request. It subscribes only during turns, since a session with a subscriber never ends.

use super::asks;
use super::commands::Commands;
use super::control::Control;
use super::halts::Halts;
use super::retry::{self, Retries};
use super::sequels::Sequels;
use super::turn;
use crate::agents::attendant::{Attendant, Word};
use crate::agents::overwrites;
use crate::agents::string;
use crate::sys::clock;
use crate::sys::log::OrLog;
use anyhow::{Context, Result, bail};
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::ids::RequestId;
use beckon_protocol::request::Choice;
use beckon_tracker::event::{Event, Steer, Subagent};
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

/// A thread says that it waits just before its request arrives. A wait with no request after this long is a notice.
const REQUEST_FOLLOWS: Millis = SECOND / 2;
const FLAG_LOOK: Duration = Duration::from_millis(500);
/// The method of the request that stands in for one that never came.
const UNEXPLAINED: &str = "thread/status/changed";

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
    /// By thread: when its wait will count as unexplained, and its words for it.
    waits: HashMap<String, (Millis, String)>,
    /// The open questions that the agent asked in passing: each one's request, its call and its message.
    asides: Vec<(RequestId, String, Value)>,
    /// When the last turn proposed a plan, and the plan.
    plan: Option<(Millis, String)>,
    commands: Commands,
    halts: Halts,
    retries: Retries,
    sequels: Sequels,
    listening: bool,
}

#[derive(Clone, PartialEq)]
enum Thread {
    Main,
    Subagent(Subagent),
    Foreign,
}

pub fn attend(attendant: Attendant) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    if let Err(reason) = runtime
        .map_err(anyhow::Error::from)
        .and_then(|runtime| runtime.block_on(run(attendant)))
    {
        tracing::debug!("Codex's attendant has ended: {reason}");
    }
}

/// Returns when the session or the daemon ends.
async fn run(attendant: Attendant) -> Result<()> {
    let control = Control::connect(
        attendant
            .origin
            .api
            .as_ref()
            .context("the session has no socket")?,
    )
    .await?;
    let id = attendant
        .origin
        .key
        .split_once(':')
        .context("the run names no session")?
        .1
        .to_owned();
    let mut session = Session {
        attendant,
        control,
        id: id.clone(),
        threads: HashMap::from([(id.clone(), Thread::Main)]),
        subscribed: HashSet::new(),
        changes: HashMap::new(),
        open: Vec::new(),
        waits: HashMap::new(),
        asides: Vec::new(),
        plan: None,
        commands: Commands::default(),
        halts: Halts::default(),
        retries: Retries::default(),
        sequels: Sequels::default(),
        listening: false,
    };
    session.subscribe(&id).await?;
    session.attendant.ready();
    session.listen();
    let mut flag_looks = tokio::time::interval(FLAG_LOOK);
    flag_looks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let wake = session.next_wake();
        let pause = Duration::from_millis(wake.unwrap_or_default().saturating_sub(clock::now()));
        tokio::select! {
            // News that a request is over comes before an answer to it.
            biased;
            message = session.control.next() => session.hear(message?).await?,
            word = session.attendant.words.recv() => session.obey(word.context("no answer can come any more")?).await?,
            () = tokio::time::sleep(pause), if wake.is_some() => session.tick(),
            // Steering may have been turned on since, or the bridge's daemon restarted.
            _ = flag_looks.tick(), if !session.listening => {
                if session.attendant.has_steer_pending() {
                    session.listen();
                }
            }
        }
    }
}

impl Session {
    async fn hear(&mut self, message: Value) -> Result<()> {
        let params = &message["params"];
        let method = message["method"].as_str().unwrap_or_default();
        let is_request = !method.is_empty() && message.get("id").is_some();
        let Some(id) = asks::thread_of(&message) else {
            // A request that names no thread may hold up any that is in a turn.
            if is_request && self.subscribed.contains(&self.id) {
                self.ask(&message, &Thread::Main);
            }
            return Ok(());
        };
        let thread = self.thread(id).await?;
        match &thread {
            Thread::Main => self.hear_main(method, params),
            Thread::Subagent(subagent) if method == "error" && params["willRetry"] == false => {
                for event in self.halts.subagent_failed(subagent, &params["error"]) {
                    self.tell(event);
                }
            }
            Thread::Subagent(_) => {}
            Thread::Foreign => self.follow_plan(),
        }
        let item = &params["item"];
        match method {
            "thread/status/changed" => self.status(id, &thread, &params["status"]).await?,
            "thread/closed" => {
                self.status(id, &thread, &json!({"type": "notLoaded"}))
                    .await?
            }
            _ if thread == Thread::Foreign => {}
            "item/started" if item["type"] == "fileChange" => {
                self.changes
                    .extend(string(item, "id").map(|id| (id, item["changes"].clone())));
            }
            "item/completed" => self.completed(item),
            "serverRequest/resolved" => {
                self.resolved(|request| request["id"] == params["requestId"])
            }
            _ if is_request => self.ask(&message, &thread),
            _ => {}
        }
        Ok(())
    }

    fn hear_main(&mut self, method: &str, params: &Value) {
        let item = &params["item"];
        self.commands.hear(method, item);
        match method {
            "error" if params["willRetry"] == true => self.retries.began(params, clock::now()),
            "item/started" | "thread/status/changed" => self.retries.ended(),
            "item/completed" if item["type"] == "plan" => {
                self.plan = string(item, "text").map(|plan| (clock::now(), plan))
            }
            "item/completed" if item["type"] == "userMessage" => self.close_asides(),
            "item/completed" => {
                if let Some(asked) = asks::of_message(item) {
                    self.asides.push((
                        asked.id.clone(),
                        asked.call.id.clone().unwrap_or_default(),
                        item.clone(),
                    ));
                    self.tell(Event::Asked(asked));
                }
            }
            _ => {}
        }
        if let Some(event) = self.halts.hear(method, params, clock::now()) {
            self.tell(event);
        }
    }

    /// The dialog about a plan can start another session on it, of which this one hears nothing.
    fn follow_plan(&mut self) {
        let home = self.control.codex_home();
        if self
            .plan
            .take_if(|(since, plan)| turn::plan_was_handed_on(home, plan, *since))
            .is_some()
        {
            self.tell(Event::NoLongerWaiting);
        }
    }

    fn close_asides(&mut self) {
        for (_, call, _) in std::mem::take(&mut self.asides) {
            self.tell(Event::Resolved {
                call,
                allowed: None,
            });
        }
    }

    fn next_wake(&self) -> Option<Millis> {
        self.waits
            .values()
            .map(|(due, _)| *due)
            .chain(self.retries.next_wake())
            .chain(self.halts.next_wake())
            .min()
    }

    fn tick(&mut self) {
        let now = clock::now();
        if let Some(event) = self
            .retries
            .tick(now, || retry::log(self.control.codex_home()))
        {
            self.tell(event);
        }
        if let Some(event) = self.halts.tick(now) {
            self.tell(event);
        }
        let due: Vec<_> = self.waits.extract_if(|_, (due, _)| *due <= now).collect();
        for (id, (_, words)) in due {
            let is_explained = self
                .open
                .iter()
                .any(|(_, request)| asks::thread_of(request) == Some(&id));
            if !is_explained && let Some(thread) = self.threads.get(&id).cloned() {
                let params = json!({"threadId": id, "message": words});
                self.ask(
                    &json!({"method": UNEXPLAINED, "id": id, "params": params}),
                    &thread,
                );
            }
        }
    }

    fn tell(&self, event: Event) {
        self.tell_of(event, None);
    }

    fn tell_of(&self, event: Event, subagent: Option<Subagent>) {
        let evidence = event.evidence();
        if let Err(error) = self.attendant.report(event, subagent) {
            tracing::warn!("Codex's attendant could not report {evidence}: {error}");
        }
    }

    async fn thread(&mut self, id: &str) -> Result<Thread> {
        if let Some(thread) = self.threads.get(id) {
            return Ok(thread.clone());
        }
        let found = &self
            .control
            .call("thread/read", json!({"threadId": id}))
            .await?["thread"];
        let is_ours = |parent: &str| {
            self.threads
                .get(parent)
                .is_some_and(|thread| *thread != Thread::Foreign)
        };
        let thread = if found["parentThreadId"].as_str().is_some_and(is_ours) {
            let kind = string(found, "agentNickname").or_else(|| string(found, "agentRole"));
            Thread::Subagent(Subagent {
                id: id.to_owned(),
                kind: kind.unwrap_or_default(),
            })
        } else {
            Thread::Foreign
        };
        // A thread that is just being made cannot be read yet.
        if found.is_object() {
            self.threads.insert(id.to_owned(), thread.clone());
        }
        Ok(thread)
    }

    async fn status(&mut self, id: &str, thread: &Thread, status: &Value) -> Result<()> {
        self.listen();
        let wait = asks::wait_in(status).filter(|_| *thread != Thread::Foreign);
        let is_in_turn = wait.is_some() || status["type"] == "active";
        match wait {
            Some(words) => {
                self.waits
                    .insert(id.to_owned(), (clock::now() + REQUEST_FOLLOWS, words));
            }
            None => self.stop_waiting(id),
        }
        if is_in_turn {
            if *thread == Thread::Main && !self.subscribed.contains(id) {
                // A new turn has begun, and its prompt may pass before the subscription holds.
                self.plan = None;
                self.close_asides();
            }
            return if *thread == Thread::Foreign {
                Ok(())
            } else {
                self.subscribe(id).await
            };
        }
        self.resolved(|request| {
            asks::thread_of(request).map_or(*thread == Thread::Main, |its| its == id)
        });
        // A session with no transcript cannot be subscribed to either, so this is all that is known of its error.
        if status["type"] == "systemError"
            && *thread == Thread::Main
            && self.attendant.origin.transcript.is_none()
        {
            self.tell(Event::TurnFailed {
                text: "Codex stopped with an error.".into(),
            });
        }
        if *thread == Thread::Main {
            self.commands.turn_ended();
        }
        self.subscribed.remove(id);
        match (status["type"].as_str(), thread) {
            (Some("notLoaded"), Thread::Main) => bail!("its session is over"),
            (Some("notLoaded"), _) => {
                self.threads.remove(id);
                Ok(())
            }
            // The daemon subscribes every client to a new subagent, whoever's it is.
            _ => self
                .control
                .call("thread/unsubscribe", json!({"threadId": id}))
                .await
                .map(drop),
        }
    }

    fn stop_waiting(&mut self, thread: &str) {
        self.waits.remove(thread);
        self.resolved(|request| request["method"] == UNEXPLAINED && request["id"] == thread);
    }

    /// Requests that are already open arrive too. One that fails is tried again as the status changes.
    async fn subscribe(&mut self, id: &str) -> Result<()> {
        if !self.subscribed.contains(id) {
            let resumed = self
                .control
                .call(
                    "thread/resume",
                    json!({"threadId": id, "excludeTurns": true}),
                )
                .await?;
            self.subscribed
                .extend(resumed.is_object().then(|| id.to_owned()));
        }
        Ok(())
    }

    fn ask(&mut self, request: &Value, thread: &Thread) {
        let changes = request["params"]["itemId"]
            .as_str()
            .and_then(|item| self.changes.get(item));
        let is_new = self
            .open
            .iter()
            .all(|(_, open)| open["id"] != request["id"]);
        let Some(asked) =
            asks::of_request(request, changes, &self.attendant.origin.cwd).filter(|_| is_new)
        else {
            return;
        };
        if let Some(id) = asks::thread_of(request) {
            self.stop_waiting(id);
        }
        self.open.push((asked.id.clone(), request.clone()));
        self.sequels.asked(request);
        let subagent = if let Thread::Subagent(subagent) = thread {
            Some(subagent.clone())
        } else {
            None
        };
        let mut event = Event::Asked(asked);
        overwrites::look_up(&mut event, &self.attendant.origin.cwd);
        self.tell_of(event, subagent);
    }

    /// The daemon does not say who answered, or how.
    fn resolved(&mut self, which: impl Fn(&Value) -> bool) {
        let over: Vec<_> = self
            .open
            .extract_if(.., |(_, request)| which(request))
            .collect();
        for (_, request) in over {
            self.tell(Event::Resolved {
                call: asks::call_id(&request),
                allowed: None,
            });
        }
    }

    fn completed(&mut self, item: &Value) {
        let Some(call) = string(item, "id") else {
            return;
        };
        self.changes.remove(&call);
        if let Some(event) = self.sequels.completed(item) {
            self.tell(event);
        }
    }

    fn listen(&mut self) {
        self.listening = self.listening || self.attendant.listen().is_ok();
    }

    async fn obey(&mut self, word: Word) -> Result<()> {
        match word {
            Word::Answer(request, choice) => return self.answer(&request, &choice).await,
            Word::Steer(None) => {
                self.listening = false;
                return Ok(());
            }
            Word::Steer(Some(Steer::Message { id, text })) => {
                let is_taken = self.say(&text).await?;
                self.tell(Event::MessageTaken { id, is_taken });
            }
            Word::Steer(Some(Steer::Stop)) => {
                self.interrupt().await?;
                if let Some(socket) = &self.attendant.origin.api {
                    self.commands
                        .end(socket, &self.id)
                        .await
                        .or_log("end Codex's commands");
                }
            }
        }
        self.listening = false;
        self.listen();
        Ok(())
    }

    /// During a turn, this adds to that turn. Gives whether Codex took it.
    async fn say(&mut self, text: &str) -> Result<bool> {
        let params = json!({"threadId": self.id, "input": [{"type": "text", "text": text}]});
        Ok(self.control.call("turn/start", params).await?.is_object())
    }

    async fn interrupt(&mut self) -> Result<()> {
        let turns = self
            .control
            .call(
                "thread/turns/list",
                json!({"threadId": self.id, "limit": 1}),
            )
            .await?;
        let params = json!({"threadId": self.id, "turnId": turns["data"][0]["id"]});
        self.control.call("turn/interrupt", params).await.map(drop)
    }

    async fn answer_aside(&mut self, item: &Value, choice: &Choice) -> Result<()> {
        match choice {
            Choice::Reply { answers } => self
                .say(&asks::reply_to_message(item, answers))
                .await
                .map(drop),
            Choice::Deny { end_turn: true, .. } => self.interrupt().await,
            Choice::Deny { reason, .. } if !reason.trim().is_empty() => {
                self.say(reason).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    async fn answer(&mut self, id: &RequestId, choice: &Choice) -> Result<()> {
        if let Some(index) = self.asides.iter().position(|(aside, ..)| aside == id) {
            let (_, _, item) = self.asides.remove(index);
            return self.answer_aside(&item, choice).await;
        }
        let Some(index) = self.open.iter().position(|(open, _)| open == id) else {
            return Ok(());
        };
        let Some(result) = asks::result(&self.open[index].1, choice) else {
            return Ok(());
        };
        let (_, request) = self.open.remove(index);
        let thread = &request["params"]["threadId"];
        let turn = &request["params"]["turnId"];
        match choice {
            // A refusal has no room for a reason, so that goes ahead of it as the user's next words.
            Choice::Deny {
                reason,
                end_turn: false,
            } if !reason.trim().is_empty() => {
                let input = json!([{"type": "text", "text": reason}]);
                self.control
                    .call(
                        "turn/steer",
                        json!({"threadId": thread, "expectedTurnId": turn, "input": input}),
                    )
                    .await?;
            }
            // Only a command's or a patch's refusal can end the turn by itself.
            Choice::Deny { end_turn: true, .. } if result.get("decision").is_none() => {
                self.control
                    .call(
                        "turn/interrupt",
                        json!({"threadId": thread, "turnId": turn}),
                    )
                    .await?;
            }
            _ => {}
        }
        self.control.respond(&request, result).await
    }
}
