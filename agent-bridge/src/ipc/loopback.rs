//! The daemon's socket where Unix sockets are forbidden: a loopback port. Any user can reach a port, or take
//! over a dead daemon's, so each side first shows a password from a file that only this user can read. The
//! two passwords differ and last for one daemon's life, so what a squatter overhears is worth nothing.
//!
//! A daemon that has its Unix socket opens no port until a confined client asks for one through a named pipe.
//!
//! Both ends hand the connection on as a `UnixStream`: reading, writing and timeouts are the same calls on
//! any stream socket, and nothing asks it for an address.

use crate::sys::files::write_atomic;
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use beckon_protocol::ids::{self, Digest};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, unix::pipe};

const PORT_FILE: &str = "daemon.port";
const REQUEST_PIPE: &str = "daemon.knock";
const FORMAT: u32 = 1;
/// Either side shows its password at once; this is for a machine that is swapping.
const PROOF_WITHIN: Duration = Duration::from_secs(4);
const PORT_POLL: Duration = Duration::from_millis(5);

type Password = [u8; 32];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Port {
    version: u32,
    port: u16,
    client: Password,
    daemon: Password,
}

/// Hashes are compared, so the time taken says nothing of the password.
fn require_same(shown: &Password, expected: &Password) -> io::Result<()> {
    if Digest::of(shown) == Digest::of(expected) {
        Ok(())
    } else {
        Err(io::ErrorKind::PermissionDenied.into())
    }
}

/// `confined` says that this process was refused a Unix socket, so a daemon may be there with no port.
pub fn connect(home: &Home, confined: bool) -> io::Result<UnixStream> {
    if confined && !home.file(PORT_FILE).exists() {
        request_port(home)?;
    }
    let file = File::open(home.file(PORT_FILE))?;
    let about = file.metadata()?;
    if about.uid() != rustix::process::geteuid().as_raw() || about.mode() & 0o077 != 0 {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let offered: Port = serde_json::from_reader(io::BufReader::new(file))?;
    let mut stream =
        TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, offered.port).into(), PROOF_WITHIN)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PROOF_WITHIN))?;
    stream.write_all(&offered.client)?;
    let mut shown = Password::default();
    stream.read_exact(&mut shown)?;
    require_same(&shown, &offered.daemon)?;
    Ok(OwnedFd::from(stream).into())
}

/// Fails at once where no daemon holds the pipe open.
fn request_port(home: &Home) -> io::Result<()> {
    without_blocking()
        .write(true)
        .open(home.file(REQUEST_PIPE))?
        .write_all(b"!")?;
    let waits = 0..PROOF_WITHIN.as_millis() / PORT_POLL.as_millis();
    for _ in waits.take_while(|_| !home.file(PORT_FILE).exists()) {
        std::thread::sleep(PORT_POLL);
    }
    Ok(())
}

fn without_blocking() -> fs::OpenOptions {
    File::options()
        .custom_flags(OFlags::NONBLOCK.bits() as i32)
        .clone()
}

pub fn is_open(home: &Home) -> bool {
    home.file(PORT_FILE).exists()
}

pub fn has_request_pipe(home: &Home) -> bool {
    home.file(REQUEST_PIPE).exists()
}

/// Takes away a daemon's traces. The caller holds the daemon's lock.
pub fn close(home: &Home) {
    fs::remove_file(home.file(PORT_FILE)).or_log("remove the port file");
}

/// Becomes readable when a confined client wants the port opened.
pub fn request_pipe(home: &Home) -> io::Result<pipe::Receiver> {
    let path = home.file(REQUEST_PIPE);
    if !path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
        fs::remove_file(&path).or_log("remove an old pipe");
        let name = CString::new(path.as_os_str().as_encoded_bytes())?;
        // SAFETY: `name` ends in NUL and outlives the call. A failure shows when the pipe is opened.
        unsafe { libc::mkfifo(name.as_ptr(), 0o600) };
    }
    // Held for writing too, or it would read as ended while nobody asks.
    pipe::Receiver::from_file(without_blocking().read(true).write(true).open(path)?)
}

impl Port {
    pub fn open(home: &Home) -> io::Result<(Self, TcpListener)> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let offered = Self {
            version: FORMAT,
            port,
            client: ids::random(),
            daemon: ids::random(),
        };
        write_atomic(&home.file(PORT_FILE), &serde_json::to_vec(&offered)?, 0o600)?;
        Ok((offered, TcpListener::from_std(listener)?))
    }

    pub async fn admit(
        self,
        mut stream: tokio::net::TcpStream,
    ) -> io::Result<tokio::net::UnixStream> {
        let mut shown = Password::default();
        tokio::time::timeout(PROOF_WITHIN, stream.read_exact(&mut shown)).await??;
        require_same(&shown, &self.client)?;
        stream.set_nodelay(true)?;
        stream.write_all(&self.daemon).await?;
        tokio::net::UnixStream::from_std(OwnedFd::from(stream.into_std()?).into())
    }
}
