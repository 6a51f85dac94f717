//! The fleet's side of paging: it feeds the pager, stores and shows each page, and words each push.

use super::{Change, Fleet, Who};
use crate::pager::{Bundle, Effect, Event, Outcome, Page};
use crate::store::{Row, Table};
use beckon_protocol::PUSH_VERSION;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::{MemberId, PageId};
use beckon_protocol::page::{Cause, Item, News, PageView, Push, Subscription};
use beckon_protocol::update::Reason;
use beckon_protocol::wire::FromRelay;
use std::cmp::Reverse;
use std::time::Instant;

/// More than fit in a push; the sender leaves out the rest.
const MAX_ITEMS: usize = 4;
const MAX_SILENT_HOSTS: usize = 32;
const MAX_PAGES_SHOWN: usize = 200;

/// These pages are due for this device.
pub struct Claim {
    pub device: MemberId,
    pub pages: Vec<PageId>,
}

impl Fleet {
    pub(super) fn page(&mut self, event: Event) {
        self.run_pager(event);
    }

    /// Carries out what concerns the fleet, and gives back what concerns a courier.
    fn run_pager(&mut self, event: Event) -> Vec<Effect> {
        let mut effects = self.pager.handle(event, self.now);
        effects.retain(|effect| {
            match effect {
                Effect::Changed(page) => self.publish(page),
                Effect::Forget { device, id } => self.journal.put(self.key(Table::Pages, device, id.as_str()), None),
                Effect::Claim { .. } | Effect::Send(_) => return true,
            }
            false
        });
        effects
    }

    fn publish(&self, page: &Page) {
        let PageView { id, device, cause, .. } = &page.view;
        // Every relay works out the same pages and holds. Only tests and tries are news to the others.
        let is_news = page.step > 0 || *cause == Cause::Test;
        if self.is_own_change() && is_news {
            self.tell(&Change::Page(page.clone()));
        }
        if self.is_own_change() || (is_news && self.source.is_some()) {
            let row = Row { version: page.version(), body: crate::to_json(page) };
            self.journal.put(self.key(Table::Pages, device, id.as_str()), Some(row));
        }
        self.to_device(device, &FromRelay::Page { page: page.view.clone() });
    }

    pub(super) fn due_pages(&mut self) -> Vec<Claim> {
        let claim =
            |effect| if let Effect::Claim { device, pages } = effect { Some(Claim { device, pages }) } else { None };
        self.run_pager(Event::Tick).into_iter().filter_map(claim).collect()
    }

    /// `stored` is what the store has of the claimed pages, or none if the claim was lost. A push that
    /// comes back must be answered with [`Self::sent`].
    pub fn claimed(&mut self, device: &MemberId, stored: Option<Vec<Page>>) -> Option<(Subscription, Push)> {
        let won = stored.is_some();
        self.acting_for(None, |fleet| stored.into_iter().flatten().for_each(|page| fleet.page(Event::Learned(page))));
        let Effect::Send(bundle) = self.run_pager(Event::Claimed { device: device.clone(), won }).pop()? else {
            return None;
        };
        let device = self.devices.get_mut(device)?;
        device.sending = Some(bundle.id.clone());
        let subscription = device.settings.subscription.clone()?;
        Some((
            subscription,
            Push {
                version: PUSH_VERSION,
                waiting: self.waiting,
                news: self.news(&bundle),
                id: bundle.id,
                receipt: None,
            },
        ))
    }

    pub fn sent(&mut self, id: &MemberId, to: &Subscription, outcome: Outcome) {
        let is_current = self.devices.get(id).is_some_and(|device| device.settings.subscription.as_ref() == Some(to));
        let push = self.devices.get_mut(id).and_then(|device| device.sending.take());
        if let Some(push) = push.filter(|_| is_current) {
            let now = self.now;
            self.change_attempts(id, |attempts| attempts.sent(push, &outcome, now));
        }
        if outcome == Outcome::Gone && is_current {
            self.subscribe(id, None);
        }
        // The device has subscribed anew meanwhile: what the old subscription refused is not held against it.
        let outcome = if is_current || outcome == Outcome::Accepted { outcome } else { Outcome::Gone };
        self.page(Event::Sent { device: id.clone(), outcome });
    }

    pub fn received(&mut self, device: &MemberId, push: PageId) {
        self.change_attempts(device, |attempts| attempts.received(push.clone()));
        self.commit(Change::Received { device: device.clone(), push });
    }

    /// Newest first: a device's own, or for a host every device's test pages.
    pub fn pages(&self, id: &MemberId, who: Who) -> Vec<PageView> {
        let shown = |page: &&PageView| if who == Who::Host { page.cause == Cause::Test } else { page.device == *id };
        let mut pages: Vec<_> = self.pager.pages().filter(shown).collect();
        pages.sort_by_key(|page| Reverse(page.created));
        pages.into_iter().take(MAX_PAGES_SHOWN).cloned().collect()
    }

    /// A device tests itself, and a host all of them.
    pub fn test_pages(&mut self, id: &MemberId, who: Who) -> Result<Vec<PageView>, Problem> {
        if !self.tests.allows(Instant::now()) {
            return Err(Problem::new(Code::Limit, "too many test pages; wait a few seconds"));
        }
        let devices = self.devices.keys().filter(|device| who == Who::Host || *device == id);
        let tests: Vec<_> = devices.map(|device| (device.clone(), PageId::random())).collect();
        tests.iter().cloned().for_each(|(device, id)| self.page(Event::Test { device, id }));
        Ok(self.pager.pages().filter(|page| tests.iter().any(|(_, id)| page.id == *id)).cloned().collect())
    }

    fn news(&self, Bundle { causes, reminder, .. }: &Bundle) -> News {
        let count = causes.len() as u32;
        let item = |cause: &Cause| {
            let Cause::Alert { host, run, alert, .. } = cause else { return None };
            let summary = self.run(host, run)?.summary(alert)?.clone();
            Some(Item { summary, pass: self.hosts.get(host)?.presence.pass.clone() })
        };
        let silent = |cause: &Cause| if let Cause::Silent { host } = cause { Some(host.clone()) } else { None };
        match causes.first() {
            Some(Cause::Alert { .. }) => {
                // A block can be answered, so a crowd of failures must not push it out of the text.
                let mut causes: Vec<_> = causes.iter().collect();
                causes.sort_by_key(|cause| !matches!(cause, Cause::Alert { reason: Reason::Blocked, .. }));
                let items = causes.into_iter().filter_map(item).take(MAX_ITEMS).collect();
                News::Alerts { count, items, reminder: *reminder }
            }
            Some(Cause::Silent { .. }) => {
                News::Silent { count, hosts: causes.iter().filter_map(silent).take(MAX_SILENT_HOSTS).collect() }
            }
            Some(Cause::NewDevice { device }) => News::NewDevice { device: device.clone() },
            Some(Cause::LinkExpiring { invite, expires }) => {
                News::LinkExpiring { invite: invite.clone(), expires: *expires }
            }
            Some(Cause::Test) | None => News::Test,
        }
    }
}
