//! One connection's life: signing in, levelling the roster, choosing a transport, and then reading, writing
//! and watching until one of them fails.

use super::liveness::TICK;
use super::outbox::Outbox;
use super::{Event, Member, transport};
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use crate::uplink::net::{self, Dialer, Error, Relay, Step};
use beckon_protocol::VERSION;
use beckon_protocol::api::Entries;
use beckon_protocol::roster::{Head, Standing};
use beckon_protocol::wire::{FromRelay, ToRelay};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use transport::{Reader, Writer};

/// While long polling, the WebSocket is tried again after this, and then ever less often.
const FIRST_UPGRADE_RETRY: Duration = Duration::from_secs(15);
const LONGEST_UPGRADE_RETRY: Duration = Duration::from_secs(10 * 60);
/// From `hello` to a level roster. Nearly all entries were fetched before, so little is left to do.
const WELCOME_TIMEOUT: Duration = Duration::from_secs(30);

type Ended = Result<Infallible, Error>;

pub struct Link {
    pub home: Home,
    pub member: Member,
    pub dialer: Dialer,
    pub events: mpsc::Sender<Event>,
    pub outbox: Arc<Outbox>,
}

impl Link {
    pub async fn session(&mut self) -> Ended {
        let mut relay = Relay::new(&self.dialer, &self.member.relay)?;
        let Member {
            roster,
            pass,
            keyring,
            ..
        } = &self.member;
        let session = relay.sign_in_with(roster, keyring, pass.as_ref()).await?;
        let had = roster.head();
        let levelled = relay.level(&mut self.member.roster, session.head).await;
        self.publish_roster(&had).await;
        levelled?;

        let hello = ToRelay::Hello {
            version: VERSION,
            token: session.token,
            head: self.member.roster.head(),
        };
        let (name, (writer, reader), retry) = match transport::socket(&relay, &hello).await {
            Ok(halves) => (transport::WEBSOCKET, halves, None),
            Err(error) => {
                tracing::debug!("trying long polling, since {error}");
                (
                    transport::LONG_POLLING,
                    transport::poll(relay.another(), &hello).await?,
                    Some(relay.another()),
                )
            }
        };
        // The connection that signed in is let go; the token stays, for a refill.
        relay = relay.another();
        let outbox = self.outbox.clone();
        outbox.open();
        tokio::select! {
            // Reading first: a relay's parting words say more than the write that failed on them.
            biased;
            ended = self.read(reader, relay, name) => ended,
            ended = write(writer, &outbox) => ended,
            ended = watch(&outbox) => ended,
            ended = await_upgrade(retry, &outbox) => ended,
        }
    }

    pub async fn emit(&self, event: Event) {
        // Nobody listens only once the uplink is being dropped.
        _ = self.events.send(event).await;
    }

    async fn read(
        &mut self,
        mut reader: Reader,
        mut relay: Relay,
        transport: &'static str,
    ) -> Ended {
        let late = |_| {
            Error::new(
                Step::SignIn,
                "the relay did not welcome this host in time; check the relay's log",
            )
        };
        let early = timeout(WELCOME_TIMEOUT, self.welcome(&mut reader, &mut relay))
            .await
            .map_err(late)??;
        drop(relay);
        self.outbox.up();
        self.emit(Event::Up { transport }).await;
        if let Some(message) = early {
            self.emit(Event::Message(message)).await;
        }
        loop {
            if let Some(message) = self.receive(&mut reader).await? {
                self.emit(Event::Message(message)).await;
            }
        }
    }

    /// Reads until the roster is level, and gives the audience if that came meanwhile.
    async fn welcome(
        &mut self,
        reader: &mut Reader,
        relay: &mut Relay,
    ) -> Result<Option<FromRelay>, Error> {
        let mut theirs = None;
        let mut audience = None;
        loop {
            match self.receive(reader).await? {
                Some(FromRelay::Welcome { head, now, .. }) => {
                    crate::sys::clock::note_relay_time(now);
                    theirs = Some(relay.refill(&self.member.roster, head).await?);
                }
                message @ Some(FromRelay::Audience { .. }) => audience = message,
                _ => {}
            }
            match theirs
                .as_ref()
                .map(|head| self.member.roster.standing(head))
            {
                Some(Standing::Level | Standing::Ahead) => return Ok(audience),
                Some(Standing::Forked) => return Err(net::fork()),
                Some(Standing::Behind) | None => {}
            }
        }
    }

    /// Reads one message, and gives it unless it was the uplink's own business.
    async fn receive(&mut self, reader: &mut Reader) -> Result<Option<FromRelay>, Error> {
        let message = reader.next().await?;
        self.outbox.heard();
        match message {
            FromRelay::Ping { n } => self.outbox.reply(&ToRelay::Pong { n }),
            FromRelay::Pong { n } => self.outbox.pong(n),
            FromRelay::Roster { roster } => self.take_entries(roster).await?,
            FromRelay::Bye { problem } => return Err(problem.into()),
            FromRelay::Unknown => {}
            message => return Ok(Some(message)),
        }
        Ok(None)
    }

    async fn take_entries(
        &mut self,
        Entries {
            from,
            entries,
            head,
            ..
        }: Entries,
    ) -> Result<(), Error> {
        let had = self.member.roster.head();
        if from > had.len {
            return Err(Error::new(
                Step::SignIn,
                "the relay skipped part of the roster; reconnecting to fetch it",
            ));
        }
        let extended = self.member.roster.extend(from, entries);
        // The entries before a bad one are good, and one of them may be a removal.
        self.publish_roster(&had).await;
        extended.map_err(net::invalid)?;
        if self.member.roster.standing(&head) == Standing::Forked {
            Err(net::fork())
        } else {
            Ok(())
        }
    }

    async fn publish_roster(&self, had: &Head) {
        let roster = &self.member.roster;
        if roster.head() == *had {
            return;
        }
        // A removal must take effect even on a full disk.
        if let Err(error) = (self.member.save_roster)(&self.home, roster) {
            tracing::warn!("the new roster is in force but was not saved: {error}");
        }
        self.emit(Event::Roster(Box::new(roster.clone()))).await;
    }
}

async fn write(mut writer: Writer, outbox: &Outbox) -> Ended {
    loop {
        writer.write(outbox.take().await).await?;
    }
}

async fn watch(outbox: &Outbox) -> Ended {
    loop {
        sleep(TICK).await;
        outbox.check()?;
    }
}

/// Ends a long-polling session once a WebSocket would work.
async fn await_upgrade(relay: Option<Relay>, outbox: &Outbox) -> Ended {
    let Some(relay) = relay else {
        return std::future::pending().await;
    };
    let mut wait = FIRST_UPGRADE_RETRY;
    loop {
        sleep(wait).await;
        if transport::probe(&relay).await.is_ok() {
            outbox.flush().await.or_log("send the last messages");
            return Err(Error::new(
                Step::Upgrade,
                "a WebSocket gets through now; changing to it",
            ));
        }
        wait = (wait * 2).min(LONGEST_UPGRADE_RETRY);
    }
}
