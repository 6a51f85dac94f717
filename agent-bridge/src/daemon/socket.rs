//! The daemon's side of its socket.

use super::Input;
use crate::home::Home;
use crate::ipc::loopback::{self, Door};
use crate::ipc::{self, MAX_LINE_BYTES, Response};
use anyhow::anyhow;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, UnixListener, UnixStream, unix::pipe};
use tokio::sync::{Semaphore, mpsc};

/// The pause after a failed accept, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Loopback connections that have yet to show the password, so that another user cannot use up descriptors.
const MAX_UNPROVEN: usize = 256;

/// One connection.
#[derive(Clone)]
pub struct Peer {
    pub id: u64,
    responses: mpsc::UnboundedSender<Response>,
}

impl Peer {
    pub fn respond(&self, response: Response) {
        _ = self.responses.send(response);
    }
}

/// Removes the socket when dropped.
pub struct Listener {
    home: Home,
    /// None where Unix sockets are forbidden.
    path: Option<PathBuf>,
}

impl Listener {
    pub fn place(&self) -> String {
        self.path.as_ref().map_or("a loopback port".to_owned(), |path| path.display().to_string())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        _ = self.path.as_ref().map(fs::remove_file);
        loopback::close(&self.home);
    }
}

/// The caller holds the daemon's lock, so a socket that is already there is a dead daemon's.
pub fn listen(home: &Home, inputs: mpsc::Sender<Input>) -> anyhow::Result<Listener> {
    loopback::close(home);
    let path = match bind(home) {
        Ok((path, listener)) => {
            tokio::spawn(accept(listener, inputs.clone()));
            _ = loopback::knocker(home).map(|knocker| tokio::spawn(answer_knock(knocker, home.clone(), inputs)));
            Some(path)
        }
        Err(refusal) => {
            let (door, listener) = Door::open(home).map_err(|error| {
                anyhow!("cannot listen on a Unix socket ({refusal}) or on loopback ({error}); allow one in the sandbox")
            })?;
            tokio::spawn(accept_loopback(door, listener, inputs));
            None
        }
    };
    Ok(Listener { home: home.clone(), path })
}

fn bind(home: &Home) -> io::Result<(PathBuf, UnixListener)> {
    let path = ipc::socket_path(home)?;
    _ = fs::remove_file(&path);
    let listener = UnixListener::bind(&path)?;
    fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    Ok((path, listener))
}

async fn accept(listener: UnixListener, inputs: mpsc::Sender<Input>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) if is_own(&stream) => _ = tokio::spawn(serve(stream, inputs.clone())),
            Ok(_) => {}
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

async fn answer_knock(mut knocker: pipe::Receiver, home: Home, inputs: mpsc::Sender<Input>) -> io::Result<()> {
    knocker.read_u8().await?;
    let opened = Door::open(&home);
    // With or without a port, later knocks need not wait.
    drop(knocker);
    let (door, listener) = opened?;
    accept_loopback(door, listener, inputs).await;
    Ok(())
}

async fn accept_loopback(door: Door, listener: TcpListener, inputs: mpsc::Sender<Input>) {
    let unproven = Arc::new(Semaphore::new(MAX_UNPROVEN));
    while let Ok(place) = unproven.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let inputs = inputs.clone();
        tokio::spawn(async move {
            let admitted = door.admit(stream).await;
            drop(place);
            if let Ok(stream) = admitted {
                serve(stream, inputs).await;
            }
        });
    }
}

fn is_own(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}

async fn serve(mut stream: UnixStream, inputs: mpsc::Sender<Input>) {
    static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
    let id = CONNECTIONS.fetch_add(1, Ordering::Relaxed);
    let (responses, mut outbox) = mpsc::unbounded_channel();
    let (peer, (reader, mut writer)) = (Peer { id, responses }, stream.split());
    let read = async {
        let mut reader = BufReader::with_capacity(4096, reader);
        loop {
            let mut line = Vec::new();
            (&mut reader).take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line).await.ok()?;
            let request = serde_json::from_slice(&line).ok()?;
            inputs.send(Input::Request(peer.clone(), request)).await.ok()?;
        }
    };
    let write = async {
        loop {
            writer.write_all(&ipc::encode(&outbox.recv().await?).ok()?).await.ok()?;
        }
    };
    let _: Option<()> = tokio::select! { end = read => end, end = write => end };
    _ = inputs.send(Input::Closed(id)).await;
}
