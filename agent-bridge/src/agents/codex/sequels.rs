//! What became of the calls that Codex's daemon asked about. It never says who answered a request, or how, but it
//! does say how the call ended.

use super::asks;
use beckon_tracker::event::Event;
use serde_json::Value;
use std::collections::VecDeque;

/// As many as a run can have open. A call that is interrupted may never be said to end.
const MAX_REQUESTS: usize = 64;
/// How the error of an MCP call begins that was never made.
const NOT_CALLED: [&str; 2] = [
    "user rejected MCP tool call",
    "user cancelled MCP tool call",
];

#[derive(Default)]
pub struct Sequels {
    requests: VecDeque<Value>,
}

impl Sequels {
    pub fn asked(&mut self, request: &Value) {
        if self.requests.len() == MAX_REQUESTS {
            self.requests.pop_front();
        }
        self.requests.push_back(request.clone());
    }

    pub fn completed(&mut self, item: &Value) -> Option<Event> {
        let index = self
            .requests
            .iter()
            .position(|request| is_about(&request["params"], item));
        let call = match index.and_then(|index| self.requests.remove(index)) {
            Some(request) => asks::call_id(&request),
            // No hook tells of a call that never ran.
            None if item["status"] == "declined" => item["id"].as_str()?.to_owned(),
            None => return None,
        };
        Some(Event::Resolved {
            call,
            allowed: Some(went_ahead(item)?),
        })
    }
}

fn is_about(params: &Value, item: &Value) -> bool {
    if item["type"] != "mcpToolCall" {
        return params["itemId"].is_string() && params["itemId"] == item["id"];
    }
    let meta = &params["_meta"];
    params["serverName"] == item["server"]
        && meta["tool_name"] == item["tool"]
        && meta["tool_params"] == item["arguments"]
}

fn went_ahead(item: &Value) -> Option<bool> {
    let error = item["error"]["message"].as_str().unwrap_or_default();
    match item["status"].as_str()? {
        "completed" => Some(true),
        "declined" => Some(false),
        "failed" if NOT_CALLED.iter().any(|start| error.starts_with(start)) => Some(false),
        "failed" if item["exitCode"].is_i64() || item["result"].is_object() => Some(true),
        _ => None,
    }
}
