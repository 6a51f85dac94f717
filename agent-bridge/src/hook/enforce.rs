//! The guards and auto-approve at work in the hook, before a tool runs. A refusal needs nothing from
//! the daemon: it is decided here and printed before anything is recorded.

use beckon_protocol::ids::RequestId;
use serde_json::Value;

use crate::agents::{self, Agent, Approval, Attempt, Gate};
use crate::ipc::{Client, Pass, Request, Response};
use crate::judge::guard::{self, Guard, Refusal};
use crate::judge::{readonly, shell};
use crate::sys::config::{Config, switches};
use crate::sys::environment::path_variable;
use crate::sys::home::Home;
use beckon_tracker::event::{Asked, Dialog, Event, Report};

/// What to print for the agent. The report is changed to tell of a refusal.
pub enum Ruling {
    Refuse(Value),
    Approve(Unrecorded),
}

/// An approval that the agent may not hear yet.
pub struct Unrecorded {
    reply: Value,
    pass: Box<Pass>,
}

impl Unrecorded {
    /// Gives what to print only once the daemon has the pass on record. The daemon must know the run by then.
    pub fn once_recorded(self, home: &Home) -> Option<Value> {
        let response = Client::connect(home)
            .and_then(|mut daemon| daemon.call(&Request::RecordPass(self.pass)));
        matches!(response, Ok(Response::Taken)).then_some(self.reply)
    }
}

pub fn rule(
    agent: &Agent,
    payload: &Value,
    report: &mut Report,
    home: &Home,
    config: &Config,
) -> Option<Ruling> {
    let gate = agent.gate.as_ref()?;
    let attempt = (gate.attempt)(payload)?;
    let project = agent.files.project_variable.and_then(path_variable);
    let mut place = agents::place(&report.origin.cwd, project.as_deref(), home).ok()?;
    place.cwd.extend((gate.folder)(payload));
    let is_watch = matches!(attempt, Attempt::Watch(_));
    let is_on = |guard| match guard {
        Guard::WaitLoop if is_watch => false,
        Guard::GateConfig => switches::is_unsupervised(|name| place.variable(name), config),
        guard => switches::switched_off(guard, &place, config).is_none(),
    };
    let command = match attempt {
        Attempt::Shell(command) | Attempt::Watch(command) => command,
        Attempt::Edit(paths) => {
            let mut guarded = paths.iter().filter(|_| is_on(Guard::GateConfig));
            return guarded
                .find_map(|path| guard::check_edit(path, &place))
                .map(|refusal| refuse(gate, &refusal, report));
        }
    };
    let script = shell::parse(&command).ok()?;
    if let Some(refusal) = guard::check_command(&script, &place, is_on) {
        return Some(refuse(gate, &refusal, report));
    }
    let is_on_for_run = || {
        let question = Request::AutoApproves(Box::new(report.origin.clone()));
        matches!(
            Client::connect(home).and_then(|mut daemon| daemon.call(&question)),
            Ok(Response::Taken)
        )
    };
    if !(config.auto_approve.covers_project(&place.project)
        || config.auto_approve.names_any_run() && is_on_for_run())
    {
        return None;
    }
    let Approval { reply, call, ask } = (gate.approve)(payload)?;
    let reserved = (gate.reserved?)(&place)?;
    readonly::prove(&script, &place, &reserved).ok()?;
    let asked = Asked::new(RequestId::random(), call, ask, Dialog::Absent);
    let pass = Pass {
        origin: report.origin.clone(),
        at: report.at,
        subagent: report.subagent.clone(),
        asked,
    };
    Some(Ruling::Approve(Unrecorded {
        reply,
        pass: Box::new(pass),
    }))
}

fn refuse(gate: &Gate, refusal: &Refusal, report: &mut Report) -> Ruling {
    let name = refusal.guard.name();
    // The tool never starts, so it would never be seen to end.
    let started = report.events.drain(..).find_map(|event| match event {
        Event::ToolStarted(call) => call.detail,
        _ => None,
    });
    report.events.push(Event::Noted {
        text: format!(
            "Refused by {name}: {}",
            started.as_ref().unwrap_or(&refusal.finding)
        ),
    });
    Ruling::Refuse((gate.refuse)(&format!(
        "Beckon's {name} guard refused this call. {refusal}"
    )))
}
