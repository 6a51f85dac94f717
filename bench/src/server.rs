//! A process that a row starts, measures through /proc, and never leaves behind.

use anyhow::{Context, bail};
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

const START_DEADLINE: Duration = Duration::from_secs(60);

/// A program that sees only a private home, and none of the user's settings or proxies.
pub fn command(program: impl AsRef<OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("HOME", home)
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.current_dir(home).stdin(Stdio::null());
    command
}

/// One of this workspace's binaries, which are built beside this one.
pub fn built(name: &str) -> anyhow::Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

/// Runs a command to its end, and gives what it printed.
pub fn output(command: &mut Command) -> anyhow::Result<String> {
    let name = command.get_program().display().to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot start {name}"))?;
    anyhow::ensure!(
        output.status.success(),
        "{name} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// Below the range that the kernel hands to clients, so it stays free across a restart.
pub fn free_port() -> anyhow::Result<u16> {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..30_000)).take(100);
    ports
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no port is free")
}

pub struct Server {
    command: Command,
    child: Child,
    log: NamedTempFile,
    /// What it prints once it serves.
    ready: &'static str,
    /// What ends it when it is dropped.
    pub stop: Signal,
}

impl Server {
    pub async fn start(mut command: Command, ready: &'static str) -> anyhow::Result<Self> {
        let log = tempfile::Builder::new().append(true).tempfile()?;
        command
            .stdout(log.as_file().try_clone()?)
            .stderr(log.as_file().try_clone()?);
        let child = command
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let mut server = Self {
            command,
            child,
            log,
            ready,
            stop: Signal::KILL,
        };
        server.is_ready().await?;
        Ok(server)
    }

    async fn is_ready(&mut self) -> anyhow::Result<()> {
        let start = Instant::now();
        while !self.log().contains(self.ready) {
            if self.child.try_wait()?.is_some() || start.elapsed() > START_DEADLINE {
                bail!(
                    "{} did not start: {}",
                    self.command.get_program().display(),
                    self.log()
                );
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    /// Kills it, as a crash would, and starts it again.
    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.child.kill()?;
        self.child.wait()?;
        self.log.as_file().set_len(0)?;
        self.child = self.command.spawn()?;
        self.is_ready().await
    }

    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// In bytes.
    pub fn resident(&self) -> anyhow::Result<f64> {
        self.memory("VmRSS:")
    }

    /// The part of [`Self::resident`] that is its own, and not pages of files that others share.
    pub fn private(&self) -> anyhow::Result<f64> {
        self.memory("RssAnon:")
    }

    fn memory(&self, field: &str) -> anyhow::Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB"));
        Ok(kib
            .with_context(|| format!("it has exited: {}", self.log()))?
            .parse::<f64>()?
            * 1024.0)
    }

    /// The processor time of its threads so far, in seconds.
    pub fn cpu(&self) -> anyhow::Result<f64> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id()))?.flatten();
        let nanos = threads.filter_map(|thread| {
            fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<f64>()
                .ok()
        });
        Ok(nanos.sum::<f64>() / 1e9)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            _ = kill_process(Pid::from_child(&self.child), self.stop);
            _ = self.child.wait();
        }
    }
}
