//! What comes down from the relay.

use super::Hub;
use crate::daemon::orders::Order;
use crate::sys::clock;
use crate::uplink::Event;
use crate::uplink::net::one_line;
use beckon_protocol::api::Code;
use beckon_protocol::wire::FromRelay;
use beckon_tracker::Input;

impl Hub {
    pub async fn next_uplink_event(&mut self) -> Event {
        self.link.next_event().await
    }

    /// Resolves once the relay has read all that was sent, or is out of reach.
    pub fn flush(&self) -> impl Future<Output = ()> + use<> {
        self.link.flush()
    }

    pub fn take_uplink_event(&mut self, event: Event) {
        let now = clock::now();
        match event {
            Event::Down { reason, code } => {
                if code == Some(Code::Conflict) {
                    self.sharing.displaced(now);
                }
                self.link.went_down(reason, code, now);
            }
            Event::Up { transport } => {
                self.link.came_up(transport);
                self.report_health(now);
                self.cards.connected(self.tracker.runs());
                self.reconsider_blocks();
                self.pass_on_changes();
                self.audit.send_backlog(&mut self.link);
            }
            Event::Roster(roster) => {
                self.link.set_roster(*roster);
                self.reconsider_blocks();
                self.report_health(now);
                for order in self.orders.take_early() {
                    self.consider(order);
                }
            }
            Event::Message(FromRelay::Audience { audience }) => {
                let was_watched = self.link.is_watched();
                self.link.set_audience(audience);
                if !was_watched && self.link.is_watched() {
                    self.cards.resend_all(self.tracker.runs());
                }
            }
            Event::Message(FromRelay::Refresh) => {
                if let Some(publisher) = self.link.publisher() {
                    publisher.resend_lives();
                }
                self.cards.resend_all(self.tracker.runs());
            }
            Event::Message(FromRelay::Order { parcel }) => {
                if let Some(order) = Order::open(parcel, &self.link) {
                    self.consider(order);
                }
            }
            Event::Message(FromRelay::Recorded { request }) => {
                self.audit.confirmed(&request, &mut self.link)
            }
            Event::Message(FromRelay::Refused {
                problem,
                run: Some(run),
            }) => {
                let reason = one_line(&problem.message);
                tracing::warn!(%run, "the relay refused a card: {reason}");
                self.cards.refused(run, reason, now);
            }
            Event::Message(FromRelay::Refused { problem, run: None }) => {
                tracing::warn!(
                    "the relay refused a message: {}",
                    one_line(&problem.message)
                );
                // It does not say which message it had no room for, and takes a record twice without harm.
                if problem.code == Code::Limit {
                    self.audit.retry_later(now);
                }
            }
            Event::Message(_) => {}
        }
    }

    fn consider(&mut self, order: Order) {
        if let Some((ticket, order)) = self.orders.verify(order, &mut self.link) {
            self.refresh_config();
            if let Some(order) = self.take_up(ticket, order) {
                self.forget_departed(order.run());
                self.tell(Input::Order { ticket, order });
            }
        }
    }
}
