//! One device's pages, from being made to being forgotten. One push at a time is under way.

use super::hold::{self, Scene, Wishes};
use super::page::{Origin, Page, Sent};
use super::{Bundle, Effect, Outcome};
use beckon_protocol::Millis;
use beckon_protocol::ids::{MemberId, PageId};
use beckon_protocol::page::{Cause, Fate, Hold, PageView};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// Pages whose cause has ended, kept so that a person can see what became of them.
const HISTORY: usize = 100;
/// A device may confirm a push before the push service's answer is in.
const EARLY_RECEIPTS: usize = 8;
/// After losing a claim: the other relay's outcome is normally in by then.
const CLAIM_AGAIN: Millis = 1000;
/// Where the push service names no time, the wait doubles from the first of these to the second.
const BACK_OFF: (Millis, Millis) = (1000, 5 * 60_000);
/// However long the push service asks for.
const MAX_RETRY_AFTER: Millis = 60 * 60_000;
/// Between relays' clocks. A page from further ahead was stored before the clock was set back.
const MAX_SKEW: Millis = 10_000;

pub(super) struct Queue {
    pub device: MemberId,
    pub joined: Millis,
    pub wishes: Wishes,
    subscribed: bool,
    slots: BTreeMap<PageId, Slot>,
    due: BTreeSet<(Millis, PageId)>,
    ended: VecDeque<PageId>,
    /// The pages being claimed or sent, and once sent, the push's id.
    under_way: Option<(Vec<PageId>, Option<PageId>)>,
    not_before: Millis,
    retry_at: Millis,
    failures: u32,
    receipts: VecDeque<PageId>,
    changed: BTreeSet<PageId>,
    effects: Vec<Effect>,
}

struct Slot {
    page: Page,
    lasts: bool,
    /// When to look at it again; for one that is ready, since when it has been.
    due: Option<Millis>,
}

impl Queue {
    pub fn new(device: MemberId, joined: Millis) -> Self {
        Self {
            device,
            joined,
            wishes: Wishes::default(),
            subscribed: false,
            slots: BTreeMap::new(),
            due: BTreeSet::new(),
            ended: VecDeque::new(),
            under_way: None,
            not_before: 0,
            retry_at: 0,
            failures: 0,
            receipts: VecDeque::new(),
            changed: BTreeSet::new(),
            effects: Vec::new(),
        }
    }

    pub fn views(&self) -> impl Iterator<Item = &PageView> {
        self.slots.values().map(|slot| &slot.page.view)
    }

    pub fn next_wake(&self) -> Option<Millis> {
        self.due.first().filter(|_| self.under_way.is_none()).map(|(due, _)| self.not_before.max(*due))
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        let changed = std::mem::take(&mut self.changed);
        let changed = changed.iter().filter_map(|id| Some(Effect::Changed(self.slots.get(id)?.page.clone())));
        changed.chain(self.effects.drain(..)).collect()
    }

    pub fn forget_all(self) -> Vec<Effect> {
        self.slots.into_keys().map(|id| Effect::Forget { device: self.device.clone(), id }).collect()
    }

    /// A page that is known keeps its fate, so a cause that comes back is not sent again.
    pub fn open(&mut self, id: PageId, cause: Cause, origin: Option<Origin>, scene: &Scene) {
        if cause == Cause::Test {
            self.not_before = 0;
        }
        let known = self.slots.get(&id).map(|slot| slot.page.clone());
        let page = known.unwrap_or_else(|| Page::new(id, self.device.clone(), cause, scene.now));
        self.put(Page { origin, ..page }, true, scene);
    }

    pub fn close(&mut self, id: &PageId, scene: &Scene) {
        if let Some(slot) = self.slots.get(id) {
            self.put(slot.page.clone(), false, scene);
        }
    }

    pub fn learn(&mut self, mut page: Page, lasts: bool, scene: &Scene) {
        // Of two equal accounts the older is kept, so that a restart does not renew a page.
        let order = |page: &Page| (page.version(), std::cmp::Reverse(page.view.created));
        if self.slots.get(&page.view.id).is_some_and(|known| order(&known.page) >= order(&page)) {
            return;
        }
        if page.view.updated > scene.now + MAX_SKEW {
            page.set_back(page.view.updated - scene.now);
        }
        self.retry_at = self.retry_at.max(page.retry_at.unwrap_or(0));
        self.put(page, lasts, scene);
    }

    /// What the old subscription refused is tried on the new one.
    pub fn subscribe(&mut self, subscribed: bool, scene: &Scene) {
        (self.subscribed, self.retry_at, self.failures) = (subscribed, 0, 0);
        for (id, Slot { page, lasts, .. }) in &mut self.slots {
            let was_refused = subscribed && *lasts && matches!(page.view.fate, Fate::Failed { .. });
            if was_refused {
                page.revive();
            }
            if page.retry_at.take().is_some() || was_refused {
                self.changed.insert(id.clone());
            }
        }
        self.plan_all(scene);
    }

    pub fn wish(&mut self, wishes: Wishes, scene: &Scene) {
        self.wishes = wishes;
        self.plan_all(scene);
    }

    pub fn set_back(&mut self, by: Millis, scene: &Scene) {
        for time in [&mut self.joined, &mut self.not_before, &mut self.retry_at] {
            *time = time.saturating_sub(by);
        }
        self.slots.values_mut().for_each(|slot| slot.page.set_back(by));
        self.plan_all(scene);
    }

    pub fn plan_all(&mut self, scene: &Scene) {
        let lasting: Vec<_> = self.slots.iter().filter(|(_, slot)| slot.lasts).map(|(id, _)| id.clone()).collect();
        lasting.iter().for_each(|id| _ = self.plan(id, scene));
    }

    pub fn tick(&mut self, scene: &Scene) {
        if self.next_wake().is_none_or(|wake| wake > scene.now) {
            return;
        }
        let mut ready: Vec<_> = self.due.iter().take_while(|(due, _)| *due <= scene.now).cloned().collect();
        ready.retain(|(_, id)| self.plan(id, scene));
        let Some(&(since, _)) = ready.first() else { return };
        let mut pages: Vec<_> = ready.iter().filter_map(|(_, id)| Some(&self.slots.get(id)?.page)).collect();
        pages.sort_by_key(|page| (Kind::of(page), page.view.created));
        let Some(kind) = pages.first().map(|page| Kind::of(page)) else { return };
        let merges = !matches!(kind, Kind::Test | Kind::NewDevice);

        // A burst is gathered by waiting for the rest of it, since none of it may go within its grace.
        let coming = self.due.iter().map(|(due, _)| *due).take_while(|due| *due <= since + scene.timing.grace);
        if let Some(last) = coming.last().filter(|last| merges && *last > scene.now) {
            self.not_before = last;
            return;
        }
        let alike = pages.iter().take_while(|page| Kind::of(page) == kind).take(if merges { usize::MAX } else { 1 });
        let pages: Vec<_> = alike.map(|page| page.view.id.clone()).collect();
        self.effects.push(Effect::Claim { device: self.device.clone(), pages: pages.clone() });
        self.under_way = Some((pages, None));
    }

    pub fn claimed(&mut self, won: bool, scene: &Scene) {
        let Some((mut ids, _)) = self.under_way.take() else { return };
        if !won {
            self.not_before = scene.now + CLAIM_AGAIN;
            return;
        }
        ids.retain(|id| self.plan(id, scene));
        // What another relay turns out to have sent may be due as a reminder, which goes apart.
        let kind = |id: &PageId| self.slots.get(id).map(|slot| Kind::of(&slot.page));
        let first = ids.iter().map(kind).min();
        ids.retain(|id| Some(kind(id)) == first);
        let pages: Vec<_> = ids.iter().filter_map(|id| Some(&self.slots.get(id)?.page)).collect();
        let Some(first) = pages.first() else { return };
        let (id, reminder) = (first.push_id(), first.sent.is_some());
        let causes = pages.iter().map(|page| page.view.cause.clone()).collect();
        self.effects.push(Effect::Send(Bundle { device: self.device.clone(), id: id.clone(), causes, reminder }));
        self.under_way = Some((ids, Some(id)));
    }

    pub fn sent(&mut self, outcome: &Outcome, scene: &Scene) {
        let Some((ids, Some(push))) = self.under_way.take() else { return };
        if let Outcome::Retry(after) = outcome {
            let doubled = (BACK_OFF.0 << self.failures.min(16)).min(BACK_OFF.1);
            self.retry_at = scene.now + after.map_or(doubled, |after| after.clamp(BACK_OFF.0, MAX_RETRY_AFTER));
            self.failures += 1;
        } else {
            self.failures = 0;
        }
        for id in ids {
            let Some(slot) = self.slots.get(&id) else { continue };
            let retry_at = matches!(outcome, Outcome::Retry(_)).then_some(self.retry_at);
            let mut page = Page { step: slot.page.step + 1, retry_at, ..slot.page.clone() };
            match outcome {
                Outcome::Accepted => {
                    page.view.fate = Fate::Accepted;
                    page.sent = Some(Sent { at: scene.now, push: push.clone() });
                }
                Outcome::Refused(reason) => page.view.fate = Fate::Failed { reason: reason.clone() },
                Outcome::Gone | Outcome::Retry(_) => {}
            }
            page.view.updated = scene.now;
            // An announcement or a test is over once it has been sent.
            let lasts = slot.lasts && (page.is_held() || hold::expiry(&page).is_none());
            self.put(page, lasts, scene);
        }
    }

    pub fn received(&mut self, push: PageId, scene: &Scene) {
        let carried = |slot: &&Slot| slot.page.sent.as_ref().is_some_and(|sent| sent.push == push);
        let carried: Vec<_> = self.slots.values().filter(carried).map(|slot| (slot.page.clone(), slot.lasts)).collect();
        self.receipts.push_front(push);
        self.receipts.truncate(EARLY_RECEIPTS);
        carried.into_iter().for_each(|(page, lasts)| self.put(page, lasts, scene));
    }

    /// Files a page, with the fate that follows from whether its cause lasts.
    fn put(&mut self, mut page: Page, lasts: bool, scene: &Scene) {
        let (id, fate) = (page.view.id.clone(), page.view.fate.clone());
        match fate {
            Fate::Dropped if lasts => page.revive(),
            Fate::Held { .. } if !lasts => page.view.fate = Fate::Dropped,
            _ => {}
        }
        if page.view.fate == Fate::Accepted && page.sent.as_ref().is_some_and(|sent| self.receipts.contains(&sent.push))
        {
            page.view.fate = Fate::Received;
        }
        if page.view.fate != fate {
            page.view.updated = scene.now;
        }
        let before = self.slots.remove(&id);
        if before.as_ref().is_none_or(|before| before.page != page) {
            self.changed.insert(id.clone());
        }
        match (before.as_ref().map(|before| before.lasts), lasts) {
            (Some(false), true) => self.ended.retain(|ended| *ended != id),
            (Some(true) | None, false) => self.ended.push_back(id.clone()),
            _ => {}
        }
        self.slots.insert(id.clone(), Slot { page, lasts, due: before.and_then(|before| before.due) });
        self.plan(&id, scene);
        while let Some(id) = (self.ended.len() > HISTORY).then(|| self.ended.pop_front()).flatten() {
            self.slots.remove(&id);
            self.effects.push(Effect::Forget { device: self.device.clone(), id });
        }
    }

    /// Sets when a page is next due and why it waits. True if it can be sent now.
    fn plan(&mut self, id: &PageId, scene: &Scene) -> bool {
        let Some(slot) = self.slots.get(id) else { return false };
        let expiry = hold::expiry(&slot.page).filter(|_| slot.lasts);
        if expiry.is_some_and(|expiry| expiry <= scene.now) {
            self.close(id, scene);
            return false;
        }
        let wanted_at = match slot.page.view.fate {
            _ if !slot.lasts => None,
            Fate::Held { .. } => Some(scene.now),
            Fate::Accepted | Fate::Received => self.wishes.reminder(&slot.page),
            Fate::Dropped | Fate::Failed { .. } => None,
        };
        let is_wanted = wanted_at.is_some_and(|at| at <= scene.now);
        let hold = is_wanted.then(|| self.hold(&slot.page, scene)).flatten();
        let due = match hold {
            Some((_, until)) => until.into_iter().chain(expiry).min(),
            None if is_wanted => Some(slot.due.map_or(scene.now, |due| due.min(scene.now))),
            None => wanted_at,
        };

        let Some(slot) = self.slots.get_mut(id) else { return false };
        if let Some(before) = std::mem::replace(&mut slot.due, due) {
            self.due.remove(&(before, id.clone()));
        }
        self.due.extend(due.map(|due| (due, id.clone())));
        let fate = hold.map(|(why, until)| Fate::Held { why, until });
        if let Some(fate) = fate.filter(|fate| slot.page.is_held() && *fate != slot.page.view.fate) {
            (slot.page.view.fate, slot.page.view.updated) = (fate, scene.now);
            self.changed.insert(id.clone());
        }
        is_wanted && hold.is_none()
    }

    fn hold(&self, page: &Page, scene: &Scene) -> Option<(Hold, Option<Millis>)> {
        if self.wishes.mutes(page) {
            return Some((Hold::Muted, None));
        } else if !self.subscribed {
            return Some((Hold::Unsubscribed, None));
        }
        let quiet = self.wishes.quiet_until(scene.now).filter(|_| page.view.cause != Cause::Test);
        let quiet = quiet.map(|until| (Hold::QuietHours, until));
        let delay = hold::delay(page, scene).filter(|_| page.is_held());
        let retry = (self.retry_at > scene.now).then_some((Hold::Retry, self.retry_at));
        quiet.or(retry).or(delay).map(|(why, until)| (why, Some(until)))
    }
}

/// What can share a push, most pressing first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Test,
    NewDevice,
    Alert,
    Silent,
    Reminder,
}

impl Kind {
    fn of(page: &Page) -> Self {
        match page.view.cause {
            Cause::Test => Self::Test,
            Cause::NewDevice { .. } => Self::NewDevice,
            Cause::Alert { .. } if page.sent.is_some() => Self::Reminder,
            Cause::Alert { .. } => Self::Alert,
            Cause::Silent { .. } => Self::Silent,
        }
    }
}
