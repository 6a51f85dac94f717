//! The relay's process, on a port that outlasts its restarts, and its HTTP routes.

use super::{Database, free_port, signal, until};
use beckon_protocol::api::Problem;
use beckon_protocol::roster::link::Link;
use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::process::{Child, Command};
use tempfile::NamedTempFile;

pub struct Relay {
    pub api: Api,
    command: Command,
    child: Child,
    log: NamedTempFile,
}

impl Relay {
    pub fn command() -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_beckon-relay"));
        command
            .arg("serve")
            .env_clear()
            .env("BECKON_LOG", "trace")
            .env("BECKON_PAGE_GRACE", "0");
        // Each thread has a stack and a heap, so its memory would otherwise depend on the machine.
        command.env("TOKIO_WORKER_THREADS", "2");
        command
    }

    pub async fn start(database: &Database, flags: &[&str]) -> Self {
        let (storage, address) = (database.storage(), format!("127.0.0.1:{}", free_port()));
        let log = tempfile::Builder::new().append(true).tempfile().unwrap();
        let mut command = Self::command();
        command
            .args(["--listen", &address])
            .args(flags)
            .arg("--data")
            .arg(storage.data.unwrap());
        command.envs(storage.database_url.map(|url| ("BECKON_DATABASE_URL", url)));
        command
            .stdout(log.as_file().try_clone().unwrap())
            .stderr(log.as_file().try_clone().unwrap());
        let relay = Self {
            api: Api::new(&format!("http://{address}")),
            child: command.spawn().unwrap(),
            command,
            log,
        };
        relay.has_started(1).await;
        relay
    }

    async fn has_started(&self, times: usize) {
        until("the relay starts", async || {
            (self.starts() == times).then_some(())
        })
        .await;
    }

    fn starts(&self) -> usize {
        self.log().matches("is listening on").count()
    }

    pub async fn health_is(&self, status: u16) {
        let health = async || {
            self.api
                .http
                .get(format!("{}/healthz", self.api.url))
                .send()
                .await
                .ok()
        };
        until("the relay's health changes", async || {
            (health().await?.status() == status).then_some(())
        })
        .await;
    }

    pub async fn health(&self) -> (u16, String) {
        let response = self
            .api
            .http
            .get(format!("{}/healthz", self.api.url))
            .send()
            .await
            .unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    /// For a relay with `--metrics-listen`.
    pub async fn metrics(&self) -> String {
        let log = self.log();
        let address = log
            .rsplit("serving metrics address=")
            .next()
            .unwrap()
            .lines()
            .next()
            .unwrap();
        self.api
            .http
            .get(format!("http://{address}/metrics"))
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    }

    /// All that it has printed, over every restart.
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub async fn logs(&self, words: &str) {
        until(&format!("the relay logs {words:?}"), async || {
            self.log().contains(words).then_some(())
        })
        .await;
    }

    /// From the latest `agent-bridge init` line.
    pub fn init_token(&self) -> String {
        let log = self.log();
        let line = log
            .rsplit("agent-bridge init ")
            .next()
            .unwrap()
            .lines()
            .next()
            .unwrap();
        let Ok((_, Link::Init(token))) = Link::parse(line) else {
            panic!("no init link in {log}")
        };
        token
    }

    /// Past this much of heap and stacks, used or only set aside, an allocation fails and the relay aborts.
    pub fn cap_memory(&self, megabytes: u64) {
        let limits = [
            format!("--pid={}", self.child.id()),
            format!("--data={}", megabytes << 20),
            "--core=0".into(),
        ];
        assert!(
            Command::new("prlimit")
                .args(limits)
                .status()
                .expect("util-linux has prlimit")
                .success()
        );
    }

    pub async fn runs_out_of_memory(&mut self) {
        until("the relay dies", async || self.child.try_wait().unwrap()).await;
        assert!(self.log().contains("memory allocation of"));
    }

    pub async fn stop(&mut self) {
        signal(&self.child, "TERM");
        let status = until("the relay stops", async || self.child.try_wait().unwrap()).await;
        assert!(status.success(), "{status}");
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    pub async fn resume(&mut self) {
        let times = self.starts() + 1;
        self.child = self.command.spawn().unwrap();
        self.has_started(times).await;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- the relay at {}\n{}", self.api.url, self.log());
        } else {
            assert!(!self.log().contains("panicked"), "{}", self.log());
        }
    }
}

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub http: reqwest::Client,
    pub token: Option<String>,
}

impl Api {
    #[allow(
        deprecated,
        reason = "ring is the one provider that the workspace builds"
    )]
    pub fn new(url: &str) -> Self {
        _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .pool_max_idle_per_host(0)
            .build()
            .unwrap();
        Self {
            url: url.to_owned(),
            http,
            token: None,
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Problem> {
        self.call(Method::GET, path, &()).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Problem> {
        self.call(Method::POST, path, body).await
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Problem> {
        let request = self
            .http
            .request(method, format!("{}{path}", self.url))
            .body(serde_json::to_vec(body).unwrap());
        let response = self
            .token
            .iter()
            .fold(request, |request, token| request.bearer_auth(token))
            .send()
            .await
            .unwrap();
        let is_success = response.status().is_success();
        let body = Some(response.text().await.unwrap())
            .filter(|body| !body.is_empty())
            .unwrap_or("null".to_owned());
        if is_success {
            Ok(serde_json::from_str(&body).unwrap())
        } else {
            Err(serde_json::from_str(&body).unwrap())
        }
    }
}
