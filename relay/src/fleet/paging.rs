//! The fleet's side of paging: it feeds the pager, stores and shows each page, and words each push.

use super::{Change, Claim, Effect, Fleet, Item, Key, Kind, PushRecord, Source, Who};
use crate::pager::delivery::Attempts;
use crate::pager::{self, Bundle, Event, Outcome, Page};
use beckon_protocol::PUSH_VERSION;
use beckon_protocol::ids::{MemberId, PageId};
use beckon_protocol::page::{self, Cause, News, PageView, Push, Subscription};
use beckon_protocol::update::Reason;
use beckon_protocol::wire::FromRelay;
use std::cmp::Reverse;

/// More than fit in a push; the sender leaves out the rest.
const MAX_ITEMS: usize = 4;
const MAX_SILENT_HOSTS: usize = 32;
const MAX_PAGES_SHOWN: usize = 200;

impl Fleet {
    /// Newest first: a device's own, or for a host every device's test pages.
    pub fn pages(&self, id: &MemberId, who: Who) -> Vec<PageView> {
        let is_shown = |page: &&PageView| {
            if who == Who::Host {
                page.cause == Cause::Test
            } else {
                page.device == *id
            }
        };
        let mut pages: Vec<_> = self.pager.pages().filter(is_shown).collect();
        pages.sort_by_key(|page| Reverse(page.created));
        pages.into_iter().take(MAX_PAGES_SHOWN).cloned().collect()
    }

    pub fn pages_among(&self, ids: &[PageId]) -> Vec<PageView> {
        self.pager
            .pages()
            .filter(|page| ids.contains(&page.id))
            .cloned()
            .collect()
    }

    pub(super) fn page(&mut self, event: Event) {
        for effect in self.pager.handle(event, self.now()) {
            match effect {
                pager::Effect::Changed(page) => self.publish(page),
                pager::Effect::Forget { device, id } => {
                    self.emit(Effect::Delete(Key::new(Kind::Page, &device, id.as_str())));
                }
                pager::Effect::Claim { device, pages } => {
                    self.emit(Effect::Claim(Claim { device, pages }))
                }
                pager::Effect::Send(bundle) => self.push(bundle),
            }
        }
    }

    fn publish(&mut self, page: Page) {
        self.send_to_device(
            &page.view.device,
            &FromRelay::Page {
                page: page.view.clone(),
            },
        );
        // Every relay works out the same pages and holds. Only tests and tries are news to the others.
        let is_news = page.step > 0 || page.view.cause == Cause::Test;
        if self.is_own_change() && is_news {
            self.emit(Effect::Tell(Change::Set(Item::Page(page.clone()))));
        }
        if self.is_own_change() || (is_news && self.step.source != Source::Store) {
            self.emit(Effect::Save(Item::Page(page)));
        }
    }

    pub(super) fn claimed(&mut self, device: &MemberId, stored: Option<Vec<Page>>) {
        let won = stored.is_some();
        for page in stored.unwrap_or_default() {
            self.apply_from(Source::Store, Change::Set(Item::Page(page)));
        }
        self.page(Event::Claimed {
            device: device.clone(),
            won,
        });
    }

    fn push(&mut self, bundle: Bundle) {
        let news = self.news(&bundle);
        let Some(device) = self.devices.get_mut(&bundle.device) else {
            return;
        };
        device.begin_sending(bundle.id.clone());
        let Some(to) = device.settings().subscription.clone() else {
            return;
        };
        let push = Push {
            version: PUSH_VERSION,
            id: bundle.id,
            waiting: self.waiting_for(&bundle.device),
            news,
            receipt: None,
        };
        self.emit(Effect::Push { to, push });
    }

    /// What waits on the hosts that are the device's person's or the team's, or that this person covers.
    fn waiting_for(&self, device: &MemberId) -> u32 {
        if self.roster.people().is_empty() {
            return self.hosts.waiting();
        }
        let person = self.person_of(device);
        let is_theirs = |holder| {
            Some(holder) == person
                || self
                    .roster
                    .cover_of(holder, self.now())
                    .is_some_and(|cover| Some(&cover.by) == person)
        };
        let hosts = self
            .hosts
            .iter()
            .filter(|(id, _)| self.person_of(id).is_none_or(is_theirs));
        hosts
            .flat_map(|(_, host)| host.runs().iter())
            .map(|run| run.waiting())
            .sum()
    }

    pub(super) fn sent(&mut self, id: &MemberId, to: &Subscription, outcome: Outcome) {
        let is_current = self.settings(id).subscription.as_ref() == Some(to);
        let push = self
            .devices
            .get_mut(id)
            .and_then(|device| device.end_sending());
        if is_current && let Some(push) = push {
            let now = self.now();
            self.change_attempts(id, |attempts| attempts.sent(push, &outcome, now));
        }
        if is_current && outcome == Outcome::Gone {
            self.subscribe(id, None);
        }
        // The device has subscribed anew meanwhile: what the old subscription refused is not held against it.
        let outcome = if is_current || outcome == Outcome::Accepted {
            outcome
        } else {
            Outcome::Gone
        };
        self.page(Event::Sent {
            device: id.clone(),
            outcome,
        });
    }

    pub(super) fn received(&mut self, device: &MemberId, push: PageId) {
        self.change_attempts(device, |attempts| attempts.received(push.clone()));
        self.commit(Change::Received {
            device: device.clone(),
            push,
        });
    }

    /// The relay that took a receipt may not yet have heard that its push was sent.
    pub(super) fn hear_receipt(&mut self, id: &MemberId, push: &PageId) {
        if self
            .devices
            .get(id)
            .is_some_and(|device| device.pushes().attempts.awaits(push))
        {
            let source = std::mem::replace(&mut self.step.source, Source::Here);
            self.change_attempts(id, |attempts| attempts.received(push.clone()));
            self.step.source = source;
        }
    }

    pub(super) fn change_attempts(&mut self, id: &MemberId, change: impl FnOnce(&mut Attempts)) {
        let Some(known) = self.devices.get(id).map(|device| device.pushes()) else {
            return;
        };
        let mut attempts = known.attempts.clone();
        change(&mut attempts);
        if attempts != known.attempts {
            let record = PushRecord {
                changed_at: self.now().max(known.changed_at + 1),
                attempts,
            };
            self.commit(Change::Set(Item::Delivery {
                device: id.clone(),
                record,
            }));
        }
    }

    pub(super) fn set_push_record(&mut self, id: MemberId, record: PushRecord) {
        let Some(device) = self.devices.get_mut(&id) else {
            return;
        };
        if device.replace_pushes(record.clone()) {
            self.save(Item::Delivery { device: id, record });
            self.count_audience();
        }
    }

    fn news(
        &self,
        Bundle {
            causes, reminder, ..
        }: &Bundle,
    ) -> News {
        let count = causes.len() as u32;
        match causes.first() {
            Some(Cause::Alert { .. }) => {
                // A block can be answered, so a crowd of failures must not push it out of the text.
                let mut causes: Vec<_> = causes.iter().collect();
                causes.sort_by_key(|cause| {
                    !matches!(
                        cause,
                        Cause::Alert {
                            reason: Reason::Blocked,
                            ..
                        }
                    )
                });
                let items = causes
                    .into_iter()
                    .filter_map(|cause| self.summary_of(cause))
                    .take(MAX_ITEMS)
                    .collect();
                News::Alerts {
                    count,
                    items,
                    reminder: *reminder,
                }
            }
            Some(Cause::Silent { .. }) => {
                let mut hosts = Vec::new();
                for cause in causes.iter().take(MAX_SILENT_HOSTS) {
                    if let Cause::Silent { host } = cause {
                        hosts.push(host.clone());
                    }
                }
                News::Silent { count, hosts }
            }
            Some(Cause::NewDevice { device }) => News::NewDevice {
                device: device.clone(),
            },
            Some(Cause::LinkExpiring { invite, expires }) => News::LinkExpiring {
                invite: invite.clone(),
                expires: *expires,
            },
            Some(Cause::Test) | None => News::Test,
        }
    }

    fn summary_of(&self, cause: &Cause) -> Option<page::Item> {
        let Cause::Alert {
            host, run, alert, ..
        } = cause
        else {
            return None;
        };
        let host = self.hosts.get(host)?;
        let summary = host.runs().get(run)?.summary(alert)?.clone();
        Some(page::Item {
            summary,
            pass: host.presence().pass.clone(),
        })
    }
}
