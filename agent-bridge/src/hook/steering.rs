//! A hook's part in steering: fetching the message or the stop that its event can pass on to the agent.

use crate::agents::Agent;
use crate::ipc::{self, Client, Request, Response};
use crate::sys::home::Home;
use beckon_tracker::event::{Carrier, Event, Report, Steer, Stopping};
use serde_json::Value;

/// What to ask the daemon, if anything waits for this run that the hook could carry.
pub fn request(home: &Home, agent: &Agent, payload: &Value, report: &Report) -> Option<Request> {
    let carries = |steer: Steer| (agent.steer)(payload, &steer).is_some();
    let stopping = if report.subagent.is_some() {
        Stopping::RefusesCall
    } else {
        agent.stopping
    };
    let carrier = Carrier {
        message: carries(Steer::Message {
            id: "none".parse().expect("letters are an id"),
            text: String::new(),
        }),
        stop: carries(Steer::Stop).then_some(stopping),
    };
    let can_carry = carrier.message || carrier.stop.is_some();
    (can_carry && ipc::steer_flag(home, &report.origin).exists()).then(|| Request::Carry {
        origin: Box::new(report.origin.clone()),
        carrier,
    })
}

/// What to print so that the call which is about to start does not, if the run has been stopped. The report then
/// tells of that, and not of the call.
pub fn refuse_if_stopped(
    home: &Home,
    agent: &Agent,
    payload: &Value,
    report: &mut Report,
) -> Option<Value> {
    let Some(Event::ToolStarted(call)) = report.events.first() else {
        return None;
    };
    let request = request(home, agent, payload, report)?;
    let response = Client::connect_or_start(home).and_then(|mut daemon| daemon.call(&request));
    let Ok(Response::Steer(Steer::Stop)) = response else {
        return None;
    };
    report.events = vec![Event::Noted {
        text: format!("Refused after the stop: {}", call.title()),
    }];
    (agent.steer)(payload, &Steer::Stop)
}
