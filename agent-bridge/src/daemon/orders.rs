//! What comes down from the relay, and above all the orders of devices.

use super::hub::Hub;
use super::link::Contact;
use super::probe;
use crate::sys::clock;
use crate::sys::config::Config;
use crate::tracker::refused;
use crate::uplink::Event;
use crate::uplink::net::one_line;
use beckon_protocol::api::Code;
use beckon_protocol::card::Switch;
use beckon_protocol::ids::RequestId;
use beckon_protocol::order::{Act, OrderError, Parcel, Received, Verdict, Verified};
use beckon_protocol::seal::Wrapped;
use beckon_protocol::wire::{FromRelay, ToRelay};

/// Orders held until this host's roster catches up with their senders'.
const MAX_EARLY: usize = 16;
/// Audit records sent at once on a new connection. Each confirmation brings the next.
const RECORDS_IN_FLIGHT: usize = 8;

/// Where the orders and audit records of one connection stand.
#[derive(Default)]
pub struct Inbox {
    early: Vec<(Received, Wrapped<Parcel>)>,
    replies: Vec<(Received, Verdict)>,
    /// The last of the backlog of records that was sent, until all of it has been.
    backlog: Option<RequestId>,
}

impl Inbox {
    pub fn owes_replies(&self) -> bool {
        !self.replies.is_empty()
    }
}

impl Hub {
    pub fn uplink_event(&mut self, event: Event) {
        let now = clock::now();
        let Some(fleet) = &mut self.link.fleet else { return };
        match event {
            Event::Down { reason, code } => {
                tracing::warn!("out of contact: {reason}");
                if code == Some(Code::Conflict) {
                    self.sharing.displaced(now);
                }
                let since = match fleet.contact {
                    Contact::Down { since, .. } | Contact::Connecting(since) => since,
                    Contact::Up { .. } => now,
                };
                fleet.contact = Contact::Down { since, reason, code };
                fleet.audience = None;
            }
            Event::Up { transport } => {
                tracing::info!("connected to the relay by {transport}");
                fleet.contact = Contact::Up { transport };
                fleet.publisher.start_over();
                self.report_health(now);
                self.resend.owes_synced = true;
                self.publish_all();
                self.send_backlog();
            }
            Event::Roster(roster) => {
                tracing::info!(entries = roster.head().len, "the roster has grown");
                fleet.publisher.set_roster(*roster);
                self.report_health(now);
                for (order, parcel) in std::mem::take(&mut self.inbox.early) {
                    self.consider(order, parcel);
                }
            }
            Event::Message(FromRelay::Audience { audience }) => {
                tracing::debug!(?audience, "the audience has changed");
                let was_watched = fleet.audience.replace(audience).is_some_and(|audience| audience.connected > 0);
                if !was_watched && audience.connected > 0 {
                    self.publish_all();
                }
            }
            Event::Message(FromRelay::Refresh) => {
                fleet.publisher.resend_lives();
                self.publish_all();
            }
            Event::Message(FromRelay::Order { parcel }) => self.receive(parcel),
            Event::Message(FromRelay::Recorded { request }) => {
                self.unconfirmed.forget(&request);
                if self.inbox.backlog.is_some() {
                    self.send_records(1);
                }
            }
            Event::Message(FromRelay::Refused { problem, run: Some(run) }) => {
                let reason = one_line(&problem.message);
                tracing::warn!(%run, "the relay refused a card: {reason}");
                self.refusals.refused(run, reason, now);
            }
            Event::Message(FromRelay::Refused { problem, run: None }) => {
                tracing::warn!("the relay refused a message: {}", one_line(&problem.message));
                // It does not say which message it had no room for, and takes a record twice without harm.
                if problem.code == Code::Limit {
                    self.unconfirmed.retry_later(now);
                }
            }
            Event::Message(_) => {}
        }
    }

    /// Starts over with the audit records that the relay has yet to confirm.
    pub(super) fn send_backlog(&mut self) {
        self.inbox.backlog = None;
        self.send_records(RECORDS_IN_FLIGHT);
    }

    fn send_records(&mut self, mut count: usize) {
        let Some(publisher) = self.link.publisher() else { return };
        let mut last = self.inbox.backlog.take();
        while count > 0 {
            let Some((id, record)) = self.unconfirmed.after(last.as_ref()) else { return };
            // One from before this host joined anew would be refused for ever, and hold up those behind it.
            if record.header().is_ok_and(|header| header.kid == *publisher.keyring.id()) {
                publisher.uplink.send(ToRelay::Record { record });
                count -= 1;
            } else {
                self.unconfirmed.forget(&id);
            }
            last = Some(id);
        }
        self.inbox.backlog = last;
    }

    /// What no device of this fleet signed for this host gets no reply: there is nobody to give one to.
    fn receive(&mut self, parcel: Wrapped<Parcel>) {
        let Some(publisher) = self.link.publisher() else { return };
        match Received::open(&parcel, &publisher.keyring, publisher.roster()) {
            Ok(order) => self.consider(order, parcel),
            Err(error) => tracing::debug!("an order was dropped: {error}"),
        }
    }

    fn consider(&mut self, order: Received, parcel: Wrapped<Parcel>) {
        let is_forked = self.link.dissenter().is_some();
        let Some(publisher) = self.link.publisher() else { return };
        let checked = if is_forked { Err(OrderError::Forked) } else { order.verify(publisher.roster()) };
        let verdict = match checked {
            Ok(verified) => self.obey(&verified).unwrap_or_else(|| refused("This host no longer knows that run.")),
            Err(OrderError::Behind) if self.inbox.early.len() < MAX_EARLY => {
                return self.inbox.early.push((order, parcel));
            }
            Err(error) => {
                if let Some(fleet) = self.link.fleet.as_mut().filter(|_| error == OrderError::Forked && !is_forked) {
                    fleet.dissenter = Some(order.device.clone());
                }
                refused(&error.to_string())
            }
        };
        if let Verdict::Refused { reason } = &verdict {
            tracing::info!("a device's order was refused: {reason}");
        }
        self.tell_agents(Some(&parcel));
        self.inbox.replies.push((order, verdict));
    }

    /// Called after the effects are carried out, so that a card goes before the word that it has changed.
    pub fn send_replies(&mut self) {
        for (order, verdict) in std::mem::take(&mut self.inbox.replies) {
            self.link.publisher().into_iter().for_each(|publisher| publisher.reply(&order, &verdict));
        }
    }

    fn obey(&mut self, order: &Verified) -> Option<Verdict> {
        if matches!(order.act, Act::Message { .. } | Act::Stop { .. }) {
            self.refresh_config();
        }
        self.forget_departed(&order.run);
        // The keyboard may have been first.
        self.look(&order.run);
        let (id, now) = (&order.run, clock::now());
        Some(match &order.act {
            Act::Answer { .. } => self.tracker.update(id, |run| run.answer(order, now))?,
            Act::Reveal { request } => self.tracker.get(id)?.reveal(request),
            Act::Context => match probe::last_words(self.tracker.get(id)?) {
                Some(text) => Verdict::Text { text },
                None => refused("The agent has written nothing that this host can read."),
            },
            Act::Message { .. } | Act::Stop { .. } if !self.config.steer => {
                refused("Steering is off on this host. Turn it on there, with `agent-bridge steer on`.")
            }
            Act::Message { nonce, text } => self.tracker.update(id, |run| run.send_message(nonce, text, now))?,
            Act::Stop { nonce } => self.tracker.update(id, |run| run.stop(nonce, order, now))?,
            Act::TurnOff { nonce, switch } => match self.tracker.update(id, |run| run.spend(nonce))? {
                Ok(()) => self.turn_off(*switch),
                Err(verdict) => verdict,
            },
        })
    }

    fn turn_off(&mut self, switch: Switch) -> Verdict {
        let key = match switch {
            Switch::AutoApprove => "auto_approve",
            Switch::Jev => "jev",
        };
        let written = Config::set(&self.home, key, false);
        self.load_config();
        written.map_or_else(|error| refused(&format!("{error:#}")), |()| Verdict::Done)
    }
}
