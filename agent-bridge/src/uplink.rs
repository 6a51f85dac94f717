//! The way to the relay. This file is a host's or a terminal's one connection, kept alive. It owns signing in, the transport,
//! liveness and the roster; it does not know what the messages that it carries mean.

mod backoff;
pub mod joining;
mod liveness;
pub mod membership;
pub mod net;
mod outbox;
mod recent;
mod session;
pub mod transport;

pub use backoff::Backoff;

use crate::sys::home::Home;
use crate::uplink::membership::Membership;
use crate::uplink::net::{Dialer, Step};
use beckon_protocol::api::Code;
use beckon_protocol::keys::Keyring;
use beckon_protocol::roster::{Pass, Roster};
use beckon_protocol::signed::Signed;
use beckon_protocol::wire::{FromRelay, ToRelay};
use outbox::Outbox;
use session::Link;
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;

/// Events not yet taken. Past this the uplink stops reading, so a relay cannot fill the daemon's memory.
const EVENT_BACKLOG: usize = 32;

pub enum Event {
    /// The roster is level, and the relay expects this host's whole state.
    Up {
        transport: &'static str,
    },
    /// A longer roster, verified and saved. It precedes whatever depends on it.
    Roster(Box<Roster>),
    Message(FromRelay),
    /// One line, with the cause and the fix. It is repeated only when it changes.
    Down {
        reason: String,
        /// Where the relay itself refused.
        code: Option<Code>,
    },
}

/// Who connects.
pub struct Member {
    pub relay: String,
    pub keyring: Keyring,
    pub pass: Option<Signed<Pass>>,
    pub roster: Roster,
    pub save_roster: fn(&Home, &Roster) -> anyhow::Result<()>,
}

impl From<Membership> for Member {
    fn from(host: Membership) -> Self {
        Self {
            keyring: host.keyring(),
            relay: host.relay,
            pass: host.pass,
            roster: host.roster,
            save_roster: Membership::save_roster,
        }
    }
}

/// Dropping it ends the connection.
pub struct Uplink {
    outbox: Arc<Outbox>,
    hurry: Arc<Notify>,
    task: AbortHandle,
}

impl Uplink {
    pub fn start(home: Home, member: Member) -> (Self, mpsc::Receiver<Event>) {
        let (events, receiver) = mpsc::channel(EVENT_BACKLOG);
        let outbox = Arc::new(Outbox::default());
        let dialer = Dialer::new(&home);
        let link = Link {
            home,
            member,
            dialer,
            events,
            outbox: outbox.clone(),
        };
        let hurry = Arc::new(Notify::new());
        let task = tokio::spawn(keep_connected(link, hurry.clone())).abort_handle();
        (
            Self {
                outbox,
                hurry,
                task,
            },
            receiver,
        )
    }

    /// Ends the pause before the next attempt. An attempt that is under way goes on.
    pub fn hurry(&self) {
        self.hurry.notify_waiters();
    }

    /// Never blocks. While the link is down the message is dropped: the next `Up` asks for everything.
    pub fn send(&self, message: ToRelay) {
        self.outbox.send(&message);
    }

    /// Resolves when the relay has read all that was sent before this call, or the link is down. The future
    /// borrows nothing, so it can be spawned while events go on being taken.
    pub fn flush(&self) -> impl Future<Output = ()> + Send + use<> {
        let read = self.outbox.flush();
        async move { _ = read.await }
    }
}

impl Drop for Uplink {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn keep_connected(mut link: Link, hurry: Arc<Notify>) {
    let mut backoff = Backoff::new(Instant::now());
    let mut told = None;
    loop {
        let Err(error) = link.session().await;
        tracing::debug!(step = ?error.step, "a connection to the relay has failed: {error}");
        if let Some(since) = link.outbox.close() {
            backoff.was_up(since, Instant::now());
            told = None;
        }
        // The roots are read again, in case the user has since added the missing one.
        if error.step == Step::Tls {
            link.dialer = Dialer::new(&link.home);
        }
        let shut_out = matches!(
            error.code(),
            Some(Code::Removed | Code::InviteRevoked | Code::Version)
        );
        if told.as_ref() != Some(&error.message) {
            told = Some(error.message.clone());
            link.emit(Event::Down {
                code: error.code(),
                reason: error.message,
            })
            .await;
        }
        tokio::select! {
            () = tokio::time::sleep(backoff.next(Instant::now(), shut_out, fastrand::f32())) => {}
            () = hurry.notified() => {}
        }
    }
}
