//! The daemon's side of its socket.

use super::Input;
use crate::home::Home;
use crate::ipc::{self, MAX_LINE_BYTES, Response};
use anyhow::Context;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;

/// The pause after a failed accept, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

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
pub struct Listener(PathBuf);

impl Drop for Listener {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

/// The caller holds the daemon's lock, so a socket that is already there is a dead daemon's.
pub fn listen(home: &Home, inputs: mpsc::Sender<Input>) -> anyhow::Result<Listener> {
    let path = ipc::socket_path(home)?;
    _ = fs::remove_file(&path);
    let listener = UnixListener::bind(&path).with_context(|| format!("cannot listen at {}", path.display()))?;
    fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    tokio::spawn(async move {
        for id in 0.. {
            match listener.accept().await {
                Ok((stream, _)) if is_own(&stream) => _ = tokio::spawn(serve(id, stream, inputs.clone())),
                Ok(_) => {}
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    });
    Ok(Listener(path))
}

fn is_own(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}

async fn serve(id: u64, mut stream: UnixStream, inputs: mpsc::Sender<Input>) {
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
