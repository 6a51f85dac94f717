//! Which user is at the other end of a Unix socket. The system still tells once that end has closed.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

/// Fails unless the other end is this process's own user.
pub fn require_own_user(stream: impl AsFd) -> io::Result<()> {
    let user = user_of(stream)?;
    if user != rustix::process::geteuid().as_raw() {
        let cause = format!("the other end of the daemon's socket is another user's ({user})");
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
    }
    Ok(())
}

#[cfg(not(target_os = "macos"))]
fn user_of(stream: impl AsFd) -> io::Result<u32> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let socket = stream.as_fd().as_raw_fd();
    // SAFETY: the descriptor is open, and `peer` is of the length given.
    let failed = unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut len,
        )
    };
    if failed == 0 {
        Ok(peer.uid)
    } else {
        Err(io::Error::last_os_error())
    }
}

#[cfg(target_os = "macos")]
fn user_of(stream: impl AsFd) -> io::Result<u32> {
    let mut user = 0;
    let mut group = 0;
    // SAFETY: the descriptor is open, and both numbers outlive the call.
    let failed = unsafe { libc::getpeereid(stream.as_fd().as_raw_fd(), &mut user, &mut group) };
    if failed == 0 {
        Ok(user)
    } else {
        Err(io::Error::last_os_error())
    }
}
