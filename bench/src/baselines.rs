//! The servers that the relay is measured against. Neither seals, signs or writes to disk here.

use crate::figures::Times;
use crate::net::{self, Address, Socket};
use crate::server::{self, Server};
use anyhow::Context;
use futures_util::{SinkExt, StreamExt, TryStreamExt, stream};
use std::time::{Duration, Instant};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::tungstenite::Message;

/// Subscribers that connect at a time.
const ARRIVING: usize = 50;

pub struct Nats {
    pub server: Server,
    address: Address,
    _folder: TempDir,
}

impl Nats {
    pub async fn start() -> anyhow::Result<Self> {
        let (folder, port) = (TempDir::new()?, server::free_port()?);
        let config = format!(
            "listen: \"127.0.0.1:-1\"\nwebsocket {{ listen: \"127.0.0.1:{port}\", no_tls: true }}\n"
        );
        std::fs::write(folder.path().join("nats.conf"), config)?;
        let mut command = server::command("nats-server", folder.path());
        command.args(["--config", "nats.conf"]);
        let server = Server::start(command, "Server is ready").await?;
        Ok(Self {
            server,
            address: Address { port, tls: None },
            _folder: folder,
        })
    }

    /// WebSockets with one subscription each.
    pub async fn subscribe(&self, count: usize) -> anyhow::Result<Vec<Socket>> {
        let one = async |n| {
            let mut socket = self.address.socket("/").await?;
            socket
                .send(Message::binary(format!(
                    "CONNECT {{\"verbose\":false}}\r\nSUB host{n} 1\r\nPING\r\n"
                )))
                .await?;
            while !socket
                .next()
                .await
                .context("nats-server hung up")??
                .to_text()?
                .contains("PONG")
            {}
            Ok(socket)
        };
        stream::iter(0..count)
            .map(one)
            .buffer_unordered(ARRIVING)
            .try_collect()
            .await
    }
}

pub struct Ntfy {
    _server: Server,
    pub address: Address,
    _folder: TempDir,
}

impl Ntfy {
    pub async fn start() -> anyhow::Result<Self> {
        let (folder, port) = (TempDir::new()?, server::free_port()?);
        std::fs::write(folder.path().join("server.yml"), "")?;
        let mut command = server::command("ntfy", folder.path());
        command.args([
            "serve",
            "--config",
            "server.yml",
            "--listen-http",
            &format!("127.0.0.1:{port}"),
        ]);
        command.args(["--visitor-request-limit-exempt-hosts", "127.0.0.1"]);
        let (server, address) = (
            Server::start(command, "Listening on").await?,
            Address { port, tls: None },
        );
        // It says so just before it does.
        while address.connect().await.is_err() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(Self {
            _server: server,
            address,
            _folder: folder,
        })
    }

    /// From publishing on an open connection to delivery on a WebSocket, one message at a time.
    pub async fn deliveries(&self, count: usize, pause: Duration) -> anyhow::Result<Times> {
        let (mut subscriber, mut publisher) = (
            self.address.socket("/bench/ws").await?,
            self.address.connect().await?,
        );
        let (mut times, mut response) = (Times::default(), [0; 4096]);
        for n in 0..count {
            tokio::time::sleep(pause).await;
            let (text, start) = (format!("Bash: cargo test case_{n}."), Instant::now());
            publisher
                .write_all(net::request("POST /bench", "", &text).as_bytes())
                .await?;
            while !subscriber
                .next()
                .await
                .context("ntfy hung up")??
                .to_text()?
                .contains(&text)
            {}
            times.add(start.elapsed());
            anyhow::ensure!(publisher.read(&mut response).await? > 0, "ntfy hung up");
        }
        Ok(times)
    }
}
