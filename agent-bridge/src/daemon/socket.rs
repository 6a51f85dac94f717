//! The daemon's side of its socket.

use super::input::{Input, Inputs};
use crate::ipc::loopback::{self, Port};
use crate::ipc::{self, MAX_LINE_BYTES, Request, Response, Sender};
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use anyhow::anyhow;
use beckon_tracker::PeerId;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

/// The pause after a failed accept, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Loopback connections that have yet to show the password, so that another user cannot use up descriptors.
const MAX_UNPROVEN: usize = 256;

/// One connection.
#[derive(Clone)]
pub struct Peer {
    id: PeerId,
    responses: mpsc::UnboundedSender<Response>,
    stream: Weak<OwnedWriteHalf>,
}

impl Peer {
    pub fn id(&self) -> PeerId {
        self.id
    }

    pub fn respond(&self, response: Response) {
        // It fails only for a peer that has gone.
        _ = self.responses.send(response);
    }

    /// Whether a peer that only waits has hung up, though the news of that may not have been read yet.
    pub fn has_left(&self) -> bool {
        self.stream
            .upgrade()
            .is_none_or(|stream| ipc::is_readable((*stream).as_ref(), Duration::ZERO))
    }
}

/// Its owner holds the daemon's lock, so a socket that is already there is a dead daemon's.
pub struct Listener {
    home: Home,
    inputs: Inputs,
    /// The path and the inode. None where Unix sockets are forbidden.
    socket: Option<(PathBuf, u64)>,
    has_request_pipe: bool,
    /// Dropping them ends the accepting, and no connection.
    tasks: JoinSet<()>,
}

impl Listener {
    pub fn open(home: &Home, inputs: Inputs) -> anyhow::Result<Self> {
        loopback::close(home);
        let tasks = JoinSet::new();
        let mut this = Self {
            home: home.clone(),
            inputs: inputs.clone(),
            socket: None,
            has_request_pipe: false,
            tasks,
        };
        match bind(home) {
            Ok((socket, listener)) => {
                this.socket = Some(socket);
                this.tasks.spawn(accept(listener, inputs.clone()));
                match loopback::request_pipe(home) {
                    Ok(request_pipe) => {
                        this.has_request_pipe = true;
                        this.tasks
                            .spawn(open_port_on_request(request_pipe, home.clone(), inputs));
                    }
                    Err(error) => tracing::warn!(
                        "hooks that may not use a Unix socket will not get through: {error}"
                    ),
                }
            }
            Err(refusal) => {
                let (offered, listener) = Port::open(home).map_err(|error| {
                    anyhow!(
                        "cannot listen on a Unix socket ({refusal}) or on loopback ({error}); allow one in the sandbox"
                    )
                })?;
                tracing::info!("listening on loopback, for want of a Unix socket: {refusal}");
                this.tasks.spawn(accept_loopback(offered, listener, inputs));
            }
        }
        Ok(this)
    }

    pub fn place(&self) -> String {
        self.socket
            .as_ref()
            .map_or("a loopback port".to_owned(), |(path, _)| {
                path.display().to_string()
            })
    }

    /// Listens anew if a file by which clients find the daemon was deleted or replaced.
    pub fn mend(&mut self) {
        let is_found = match &self.socket {
            Some((path, inode)) => path.metadata().is_ok_and(|file| file.ino() == *inode),
            None => loopback::is_open(&self.home),
        };
        if is_found && (!self.has_request_pipe || loopback::has_request_pipe(&self.home)) {
            return;
        }
        match Self::open(&self.home, self.inputs.clone()) {
            Ok(listener) => {
                *self = listener;
                tracing::warn!(
                    "the daemon's socket was deleted; listening again at {}",
                    self.place()
                );
            }
            Err(error) => tracing::error!("the daemon's socket was deleted: {error:#}"),
        }
    }

    /// No new client finds the daemon after this. Those that have connected are still served.
    pub fn withdraw(&self) {
        if let Some((path, _)) = &self.socket {
            fs::remove_file(path).or_log("remove the socket");
        }
        loopback::close(&self.home);
    }
}

fn bind(home: &Home) -> io::Result<((PathBuf, u64), UnixListener)> {
    let path = ipc::socket_path(home)?;
    fs::remove_file(&path).or_log("remove an old socket");
    let listener = UnixListener::bind(&path)?;
    fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    let inode = path.metadata()?.ino();
    Ok(((path, inode), listener))
}

async fn accept(listener: UnixListener, inputs: Inputs) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => match ipc::require_own_user(&stream) {
                Ok(()) => {
                    tokio::spawn(serve(stream, inputs.clone()));
                }
                Err(error) => tracing::warn!("a connection was refused: {error}"),
            },
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn open_port_on_request(mut request_pipe: pipe::Receiver, home: Home, inputs: Inputs) {
    let opened = request_pipe.read_u8().await.and_then(|_| Port::open(&home));
    // With or without a port, later requests need not wait.
    drop(request_pipe);
    match opened {
        Ok((offered, listener)) => accept_loopback(offered, listener, inputs).await,
        Err(error) => tracing::warn!("cannot open a loopback port for a confined hook: {error}"),
    }
}

async fn accept_loopback(offered: Port, listener: TcpListener, inputs: Inputs) {
    let unproven = Arc::new(Semaphore::new(MAX_UNPROVEN));
    while let Ok(place) = unproven.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let inputs = inputs.clone();
        tokio::spawn(async move {
            let admitted = offered.admit(stream).await;
            drop(place);
            if let Ok(stream) = admitted {
                serve(stream, inputs).await;
            }
        });
    }
}

async fn serve(stream: UnixStream, inputs: Inputs) {
    static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
    let id = PeerId(CONNECTIONS.fetch_add(1, Ordering::Relaxed));
    let (responses, mut outbox) = mpsc::unbounded_channel();
    let (reader, writer) = stream.into_split();
    let writer = Arc::new(writer);
    let peer = Peer {
        id,
        responses,
        stream: Arc::downgrade(&writer),
    };
    let write = async {
        while let Some(response) = outbox.recv().await {
            // What a peer wrote before it left is still to be read, so this does not end the connection.
            if let Err(error) = write_line(&writer, &response).await {
                tracing::debug!("a response was not delivered: {error}");
            }
        }
    };
    tokio::select! {
        ended = read_lines(reader, &peer, &inputs) => {
            if let Err(error) = ended {
                tracing::debug!("a connection has failed: {error}");
            }
        }
        () = write => {}
    }
    drop(writer);
    inputs.send(Input::Closed(id)).await;
}

async fn read_lines(reader: OwnedReadHalf, peer: &Peer, inputs: &Inputs) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(4096, reader);
    loop {
        let mut line = Vec::new();
        if (&mut reader)
            .take(MAX_LINE_BYTES as u64)
            .read_until(b'\n', &mut line)
            .await?
            == 0
        {
            return Ok(());
        }
        let input = match serde_json::from_slice(&line) {
            Ok(Request::Report(report)) => Input::Report(peer.clone(), report, Sender::of(&line)),
            Ok(request) => Input::Request(peer.clone(), request),
            Err(error) => {
                // The error's own text would quote the line.
                tracing::warn!(bytes = line.len(), fault = ?error.classify(), "a message could not be read");
                return Ok(());
            }
        };
        inputs.send(input).await;
    }
}

async fn write_line(writer: &OwnedWriteHalf, response: &Response) -> io::Result<()> {
    let line = ipc::encode(response)?;
    let mut rest = line.as_slice();
    while !rest.is_empty() {
        writer.writable().await?;
        match writer.try_write(rest) {
            Ok(written) => rest = &rest[written..],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ipc::{Client, Role};
    use beckon_tracker::event::Report;

    #[tokio::test]
    async fn a_hook_that_has_written_and_closed_before_it_is_accepted_is_heard() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(&folder);
        let (sender, mut inputs) = Inputs::new(4);
        let _listener = Listener::open(&home, sender).unwrap();
        Client::connect(&home)
            .unwrap()
            .report(
                &Report {
                    at: 7,
                    ..Report::default()
                },
                Role::Hook,
            )
            .unwrap();

        let Some(Input::Report(peer, report, sender)) = inputs.recv().await else {
            panic!("no report came")
        };
        assert_eq!((report.at, sender.role), (7, Role::Hook));
        assert!(peer.has_left());
    }
}
