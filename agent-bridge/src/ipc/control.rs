//! What commands do to a daemon from outside: stopping it, restarting it, and telling it of a change.

use crate::ipc::status::{self, Status};
use crate::ipc::{Client, Request, Response};
use crate::sys::home::Home;
use anyhow::bail;
use std::io::{self, ErrorKind};

const HUNG: &str =
    "the daemon does not answer; end its process, `agent-bridge daemon`, with `kill -9`";

/// Ends the daemon, and says what came of it. Stopping one whose program has been replaced is how a bridge is
/// upgraded, so the new program then takes its place.
pub fn stop(home: &Home) -> anyhow::Result<&'static str> {
    let Some(mut daemon) = Client::find(home)? else {
        return Ok("No daemon was running.");
    };
    let status = match daemon.call(&Request::Status) {
        Ok(Response::Status(status)) => Some(status),
        Err(error) if is_timeout(&error) => bail!(HUNG),
        _ => None,
    };
    end(daemon)?;
    Ok(match status {
        Some(status) if !status.is_current || status.version != env!("CARGO_PKG_VERSION") => {
            status::fetch(home)?;
            "The old daemon has stopped, and the newly installed one has taken its place."
        }
        Some(status) if has_waiters(&status) => {
            "The daemon has stopped. A request is open, so a new one will start."
        }
        _ => "The daemon has stopped.",
    })
}

pub fn restart(home: &Home) -> anyhow::Result<()> {
    if let Some(daemon) = Client::find(home)? {
        end(daemon)?;
    }
    status::fetch(home).map(drop)
}

/// Has the daemon take up a changed membership or configuration, and starts one if none runs.
pub fn reload(home: &Home) -> anyhow::Result<()> {
    match Client::connect_or_start(home)?.call(&Request::Reload) {
        Ok(Response::Taken) => Ok(()),
        _ => bail!(
            "the change is saved, but the daemon has not taken it up; run `agent-bridge daemon restart`"
        ),
    }
}

/// Returns once it has gone.
fn end(mut daemon: Client) -> anyhow::Result<()> {
    match daemon.call(&Request::Stop) {
        Err(error) if is_timeout(&error) => bail!(HUNG),
        _ => Ok(()),
    }
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

fn has_waiters(status: &Status) -> bool {
    status
        .runs
        .iter()
        .flat_map(|run| &run.card.requests)
        .any(|request| request.terminal_only.is_none())
}
