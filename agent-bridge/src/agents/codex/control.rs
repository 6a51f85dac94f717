//! The control socket of Codex's daemon: JSON-RPC over a WebSocket. It knows no method but the greeting.

use anyhow::{Context, Result, ensure};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::net::UnixStream;
use tokio::time::timeout;
use tokio_tungstenite::{WebSocketStream, client_async, tungstenite::Message};

/// The daemon answers within milliseconds; this is for a machine that is swapping.
const PATIENCE: Duration = Duration::from_secs(30);
/// Streams of which nothing is needed.
const UNWANTED: [&str; 5] = [
    "item/agentMessage/delta",
    "item/commandExecution/outputDelta",
    "item/reasoning/summaryTextDelta",
    "item/reasoning/textDelta",
    "turn/diff/updated",
];

pub struct Control {
    socket: WebSocketStream<UnixStream>,
    /// What arrived during a call.
    backlog: VecDeque<Value>,
    calls: u64,
    codex_home: PathBuf,
}

impl Control {
    pub async fn connect(path: &Path) -> Result<Self> {
        Self::greet(path, json!({"optOutNotificationMethods": UNWANTED})).await
    }

    /// For a few calls. Such a client is also sent other forms of requests, so it should attend no session.
    pub async fn connect_for_experiments(path: &Path) -> Result<Self> {
        Self::greet(path, json!({"experimentalApi": true})).await
    }

    async fn greet(path: &Path, capabilities: Value) -> Result<Self> {
        // The path is a link, and may itself be too long for a socket.
        let stream = UnixStream::connect(path.canonicalize()?).await?;
        let (socket, _) = timeout(PATIENCE, client_async("ws://localhost/", stream)).await??;
        let mut control = Self {
            socket,
            backlog: VecDeque::new(),
            calls: 0,
            codex_home: PathBuf::new(),
        };
        let hello = json!({
            "clientInfo": {"name": "beckon", "version": env!("CARGO_PKG_VERSION")},
            "capabilities": capabilities,
        });
        let welcome = control.call("initialize", hello).await?;
        ensure!(welcome.is_object(), "its daemon refused the greeting");
        control.codex_home = welcome["codexHome"].as_str().unwrap_or_default().into();
        control.send(json!({"method": "initialized"})).await?;
        Ok(control)
    }

    /// The daemon's own folder.
    pub fn codex_home(&self) -> &Path {
        &self.codex_home
    }

    /// The result, which is null if the daemon refuses.
    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        self.send(json!({"id": self.calls, "method": method, "params": params}))
            .await?;
        let result = async {
            loop {
                let mut message = self.receive().await?;
                if message["id"] == self.calls && message.get("method").is_none() {
                    return Ok(message["result"].take());
                }
                self.backlog.push_back(message);
            }
        };
        timeout(PATIENCE, result).await?
    }

    pub async fn respond(&mut self, request: &Value, result: Value) -> Result<()> {
        self.send(json!({"id": request["id"], "result": result}))
            .await
    }

    /// The next notification or request. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Value> {
        match self.backlog.pop_front() {
            Some(message) => Ok(message),
            None => self.receive().await,
        }
    }

    async fn send(&mut self, message: Value) -> Result<()> {
        Ok(self.socket.send(Message::text(message.to_string())).await?)
    }

    async fn receive(&mut self) -> Result<Value> {
        loop {
            if let Message::Text(text) =
                self.socket.next().await.context("its daemon has gone")??
                && let Ok(message @ Value::Object(_)) = serde_json::from_str(&text)
            {
                return Ok(message);
            }
        }
    }
}
