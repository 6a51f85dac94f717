//! `beckon-relay health`: asks the relay on this machine how it is, for an image that has no curl.

use crate::config::{DEFAULT_LISTEN, address, reachable};
use crate::ops::output::say;
use crate::outbound;
use anyhow::{anyhow, ensure};
use clap::Args;
use std::net::SocketAddr;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Args)]
pub struct Health {
    /// The relay's address, where it speaks plain HTTP
    #[arg(long, env = "BECKON_LISTEN", value_name = "ADDR", default_value = DEFAULT_LISTEN, value_parser = address)]
    listen: SocketAddr,
    /// The address of its metrics, which is asked in place of the other
    #[arg(long, env = "BECKON_METRICS_LISTEN", value_name = "ADDR", value_parser = address)]
    metrics_listen: Option<SocketAddr>,
}

impl Health {
    pub async fn run(self) -> anyhow::Result<()> {
        let address = reachable(self.metrics_listen.unwrap_or(self.listen));
        let response = outbound::local_client()?
            .get(format!("http://{address}/healthz"))
            .timeout(TIMEOUT)
            .send()
            .await;
        let response = response.map_err(|_| {
            anyhow!("no relay answers plain HTTP on {address}; start it, or give its --listen or --metrics-listen")
        })?;
        let status = response.status();
        let said = response.text().await.unwrap_or_default();
        let as_line = |line: &str| {
            line.chars()
                .take_while(|c| !c.is_control())
                .take(300)
                .collect::<String>()
        };
        let mut lines = said.lines().map(as_line);
        let verdict = lines.next().unwrap_or_default();
        ensure!(status.is_success(), "{address} answers {status}: {verdict}");
        say("ok")?;
        lines
            .filter(|line| line.starts_with("warning: "))
            .try_for_each(|warning| say(&warning))
    }
}
