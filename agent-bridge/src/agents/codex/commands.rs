//! The commands of a session's current turn. Codex's interrupt leaves them running, as background terminals.

use super::control::Control;
use crate::agents::string;
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::Path;

/// By their items' ids.
#[derive(Default)]
pub struct Commands(HashSet<String>);

impl Commands {
    pub fn hear(&mut self, method: &str, item: &Value) {
        match (method, string(item, "id")) {
            ("item/started", Some(id)) if item["type"] == "commandExecution" => {
                self.0.insert(id);
            }
            ("item/completed", Some(id)) => {
                self.0.remove(&id);
            }
            _ => {}
        }
    }

    /// What an earlier turn has left running, such as a server, is no part of a later one.
    pub fn turn_ended(&mut self) {
        self.0.clear();
    }

    pub async fn end(&mut self, socket: &Path, thread: &str) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let mut control = Control::connect_for_experiments(socket).await?;
        let listed = control
            .call(
                "thread/backgroundTerminals/list",
                json!({"threadId": thread}),
            )
            .await?;
        for terminal in listed["data"].as_array().into_iter().flatten() {
            if terminal["itemId"]
                .as_str()
                .is_some_and(|item| self.0.remove(item))
            {
                let params = json!({"threadId": thread, "processId": terminal["processId"]});
                control
                    .call("thread/backgroundTerminals/terminate", params)
                    .await?;
            }
        }
        Ok(())
    }
}
