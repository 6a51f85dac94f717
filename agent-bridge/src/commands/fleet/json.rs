//! The objects that `--json` prints. Scripts rely on these fields, which the manual lists.

use crate::device::events::Event;
use crate::device::history::words;
use crate::device::view::{Host, Run, View};
use crate::sys::clock;
use beckon_protocol::card::Exit;
use beckon_protocol::ids::Digest;
use beckon_protocol::request::{Request, Settled};
use serde_json::{Value, json};

pub fn host(host: &Host, view: &View) -> Value {
    let holder = host.identity.invite.as_ref().unwrap_or(&host.view.id);
    json!({
        "id": host.view.id,
        "name": host.identity.name,
        "person": view.directory().person(holder, clock::latest()),
        "online": host.view.online,
        "since": host.view.since,
        "warnings": host.warnings,
    })
}

pub fn run(run: &Run, view: &View) -> Value {
    let Run {
        key,
        envelope,
        card,
        ..
    } = run;
    let host = view.host_of(run);
    json!({
        "id": key.run,
        "name": view.name_of(run),
        "state": envelope.state,
        "since": envelope.since,
        "started": card.started,
        "guess": card.guess,
        "host": key.host,
        "host_name": host.identity.name,
        "online": host.view.online,
        "parent": envelope.parent,
        "agent": card.agent,
        "project": card.project,
        "branch": card.branch,
        "cwd": card.cwd,
        "requests": card.requests.iter().map(|request| &request.id).collect::<Vec<_>>(),
        "trouble": card.trouble,
        "last_message": card.last_message,
        "exit": card.exit,
        "exit_code": match card.exit {
            Some(Exit::Code { code }) => Some(code),
            _ => None,
        },
        "steerable": card.steerable,
    })
}

/// `ask` is the request's own text, or the revealed one.
pub fn request(run: &Run, request: &Request, ask: &str, view: &View) -> Value {
    let parsed: Value = serde_json::from_str(ask).unwrap_or_default();
    json!({
        "id": request.id,
        "run": run.key.run,
        "run_name": view.name_of(run),
        "host": run.key.host,
        "host_name": view.host_of(run).identity.name,
        "project": run.card.project,
        "since": request.since,
        "kind": parsed["type"],
        "title": request.title,
        "ask": parsed,
        "digest": Digest::of(ask.as_bytes()),
        "masked": request.masked && ask == request.ask,
        "subagent": request.subagent,
        "terminal_only": request.terminal_only,
    })
}

fn settled(run: &Run, settled: &Settled, view: &View) -> Value {
    json!({
        "id": settled.request,
        "run": run.key.run,
        "host": run.key.host,
        "title": settled.title,
        "outcome": words::settled(settled, view.directory()),
        "allowed": words::consents(&settled.outcome),
        "device_id": words::device_in(&settled.outcome),
    })
}

pub fn event(event: &Event, view: &View) -> Value {
    let (kind, at, subject) = match *event {
        Event::Host(it) => ("host", it.view.since, host(it, view)),
        Event::State(it) => ("run", it.envelope.since, run(it, view)),
        Event::Request(run, it) => ("request", it.since, request(run, it, &it.ask, view)),
        Event::Settled(run, it) => ("settled", it.at, settled(run, it, view)),
    };
    json!({ "type": kind, "id": event.id(), "at": at, kind: subject })
}
