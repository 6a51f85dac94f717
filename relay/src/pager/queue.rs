//! One device's pages, from being made to being forgotten. One push at a time is under way.

mod limits;

use super::hold::{self, Scene, Wishes};
use super::limit;
use super::page::{Origin, Page, Sent};
use super::{Bundle, Effect, Outcome};
use beckon_protocol::Millis;
use beckon_protocol::ids::{MemberId, PageId, ProjectTag, RunId};
use beckon_protocol::page::{Cause, Fate, Hold};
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
    /// The pages about turns that this device began, which are its own whoever's the host is.
    pub begun_here: BTreeSet<PageId>,
    subscribed: bool,
    slots: BTreeMap<PageId, Slot>,
    due: BTreeSet<(Millis, PageId)>,
    ended: VecDeque<PageId>,
    /// The latest pages that told of a limit, or were covered by one that did.
    limits: VecDeque<PageId>,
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
            begun_here: BTreeSet::new(),
            subscribed: false,
            slots: BTreeMap::new(),
            due: BTreeSet::new(),
            ended: VecDeque::new(),
            limits: VecDeque::new(),
            under_way: None,
            not_before: 0,
            retry_at: 0,
            failures: 0,
            receipts: VecDeque::new(),
            changed: BTreeSet::new(),
            effects: Vec::new(),
        }
    }

    pub fn pages(&self) -> impl Iterator<Item = &Page> {
        self.slots.values().map(|slot| &slot.page)
    }

    /// False too where it may have had that page, and has forgotten it.
    pub fn never_had(&self, id: &PageId) -> bool {
        !self.slots.contains_key(id) && self.ended.len() < HISTORY
    }

    pub fn is_coming(&self, id: &PageId) -> bool {
        self.slots.get(id).is_some_and(|slot| slot.page.is_coming())
    }

    pub fn next_wake(&self) -> Option<Millis> {
        self.due
            .first()
            .filter(|_| self.under_way.is_none())
            .map(|(due, _)| self.not_before.max(*due))
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        let changed = std::mem::take(&mut self.changed);
        let changed = changed
            .iter()
            .filter_map(|id| Some(Effect::Changed(self.slots.get(id)?.page.clone())));
        changed.chain(self.effects.drain(..)).collect()
    }

    pub fn forget_all(self) -> Vec<Effect> {
        self.slots
            .into_keys()
            .map(|id| Effect::Forget {
                device: self.device.clone(),
                id,
            })
            .collect()
    }

    pub fn open(&mut self, id: PageId, cause: Cause, origin: Option<Origin>, scene: &Scene) {
        if cause == Cause::Test {
            self.not_before = 0;
        }
        let page = self.known_or_new(id, cause, scene);
        self.put(Page { origin, ..page }, true, scene);
    }

    pub fn open_silence(
        &mut self,
        id: PageId,
        host: MemberId,
        work: Vec<(RunId, ProjectTag)>,
        scene: &Scene,
    ) {
        let page = self.known_or_new(id, Cause::Silent { host }, scene);
        self.put(Page { work, ..page }, true, scene);
    }

    /// A page that is known keeps its fate, so a cause that comes back is not sent again.
    fn known_or_new(&self, id: PageId, cause: Cause, scene: &Scene) -> Page {
        let known = self.slots.get(&id).map(|slot| slot.page.clone());
        known.unwrap_or_else(|| Page::new(id, self.device.clone(), cause, scene.now))
    }

    pub fn close(&mut self, id: &PageId, scene: &Scene) {
        if let Some(slot) = self.slots.get(id) {
            self.put(slot.page.clone(), false, scene);
        }
    }

    pub fn learn(&mut self, mut page: Page, lasts: bool, scene: &Scene) {
        // Of two equal accounts the older is kept, so that a restart does not renew a page.
        let order = |page: &Page| (page.version(), std::cmp::Reverse(page.view.created));
        if self
            .slots
            .get(&page.view.id)
            .is_some_and(|known| order(&known.page) >= order(&page))
        {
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
        self.subscribed = subscribed;
        self.retry_at = 0;
        self.failures = 0;
        for (id, Slot { page, .. }) in &mut self.slots {
            if page.retry_at.take().is_some() {
                self.changed.insert(id.clone());
            }
        }
        if subscribed {
            self.revive_refused(scene);
        }
        self.plan_all(scene);
    }

    fn revive_refused(&mut self, scene: &Scene) {
        let refused = self
            .slots
            .values()
            .filter(|slot| slot.lasts && matches!(slot.page.view.fate, Fate::Failed { .. }));
        for mut page in refused.map(|slot| slot.page.clone()).collect::<Vec<_>>() {
            page.revive();
            self.put(page, true, scene);
        }
    }

    pub fn wish(&mut self, wishes: Wishes, scene: &Scene) {
        self.wishes = wishes;
        self.plan_all(scene);
    }

    pub fn set_back(&mut self, by: Millis, scene: &Scene) {
        for time in [&mut self.joined, &mut self.not_before, &mut self.retry_at] {
            *time = time.saturating_sub(by);
        }
        for slot in self.slots.values_mut() {
            slot.page.set_back(by);
        }
        self.plan_all(scene);
    }

    pub fn plan_all(&mut self, scene: &Scene) {
        let lasting: Vec<_> = self
            .slots
            .iter()
            .filter(|(_, slot)| slot.lasts)
            .map(|(id, _)| id.clone())
            .collect();
        for id in lasting.iter() {
            self.plan(id, scene);
        }
    }

    pub fn tick(&mut self, scene: &Scene) {
        if self.next_wake().is_none_or(|wake| wake > scene.now) {
            return;
        }
        let mut ready: Vec<_> = self
            .due
            .iter()
            .take_while(|(due, _)| *due <= scene.now)
            .cloned()
            .collect();
        ready.retain(|(_, id)| self.plan(id, scene));
        let Some(&(since, _)) = ready.first() else {
            return;
        };
        let mut pages: Vec<_> = ready
            .iter()
            .filter_map(|(_, id)| Some(&self.slots.get(id)?.page))
            .collect();
        pages.sort_by_key(|page| (Kind::of(page), page.view.created));
        let Some(kind) = pages.first().map(|page| Kind::of(page)) else {
            return;
        };
        let merges = !matches!(kind, Kind::Test | Kind::NewDevice | Kind::LinkExpiring);

        // A burst is gathered by waiting for the rest of it, since none of it may go within its grace.
        let coming = self
            .due
            .iter()
            .map(|(due, _)| *due)
            .take_while(|due| *due <= since + scene.timing.grace);
        if let Some(last) = coming.last().filter(|last| merges && *last > scene.now) {
            self.not_before = last;
            return;
        }
        let alike = pages
            .iter()
            .take_while(|page| Kind::of(page) == kind)
            .take(if merges { usize::MAX } else { 1 });
        let pages: Vec<_> = alike.map(|page| page.view.id.clone()).collect();
        let mut to_read = pages.clone();
        // Another relay may have told of one of these limits, for a run that has exited since.
        let has_limit = |id: &&PageId| {
            self.slots
                .get(*id)
                .is_some_and(|slot| slot.page.limit().is_some())
        };
        if pages.iter().any(|id| has_limit(&id)) {
            to_read.extend(self.ended.iter().filter(has_limit).cloned());
        }
        self.effects.push(Effect::Claim {
            device: self.device.clone(),
            pages: to_read,
        });
        self.under_way = Some((pages, None));
    }

    pub fn claimed(&mut self, won: bool, scene: &Scene) {
        let Some((mut ids, _)) = self.under_way.take() else {
            return;
        };
        if !won {
            self.not_before = scene.now + CLAIM_AGAIN;
            return;
        }
        ids.retain(|id| self.plan(id, scene));
        // What another relay turns out to have sent may be due as a reminder, which goes apart.
        let kind = |id: &PageId| self.slots.get(id).map(|slot| Kind::of(&slot.page));
        let first = ids.iter().map(kind).min();
        ids.retain(|id| Some(kind(id)) == first);
        let pages =
            limit::one_for_each(ids.iter().filter_map(|id| Some(&self.slots.get(id)?.page)));
        let ids = pages.iter().map(|page| page.view.id.clone()).collect();
        let Some(first) = pages.first() else { return };
        let id = first.push_id();
        let reminder = first.sent.is_some();
        let causes = pages.iter().map(|page| page.view.cause.clone()).collect();
        self.effects.push(Effect::Send(Bundle {
            device: self.device.clone(),
            id: id.clone(),
            causes,
            reminder,
        }));
        self.under_way = Some((ids, Some(id)));
    }

    pub fn sent(&mut self, outcome: &Outcome, scene: &Scene) {
        let Some((ids, Some(push))) = self.under_way.take() else {
            return;
        };
        if let Outcome::Retry(after) = outcome {
            let doubled = (BACK_OFF.0 << self.failures.min(16)).min(BACK_OFF.1);
            self.retry_at =
                scene.now + after.map_or(doubled, |after| after.clamp(BACK_OFF.0, MAX_RETRY_AFTER));
            self.failures += 1;
        } else {
            self.failures = 0;
        }
        for id in ids {
            let Some(slot) = self.slots.get(&id) else {
                continue;
            };
            let retry_at = matches!(outcome, Outcome::Retry(_)).then_some(self.retry_at);
            let mut page = Page {
                step: slot.page.step + 1,
                retry_at,
                ..slot.page.clone()
            };
            match outcome {
                Outcome::Accepted => {
                    page.view.fate = Fate::Accepted;
                    page.sent = Some(Sent {
                        at: scene.now,
                        push: push.clone(),
                    });
                }
                Outcome::Refused(reason) => {
                    page.view.fate = Fate::Failed {
                        reason: reason.clone(),
                    }
                }
                Outcome::Gone | Outcome::Retry(_) => {}
            }
            page.view.updated = scene.now;
            // An announcement or a test is over once it has been sent.
            let is_over =
                !page.is_held() && matches!(page.view.cause, Cause::Test | Cause::NewDevice { .. });
            self.put(page, slot.lasts && !is_over, scene);
        }
        // Whatever made the push service refuse has been mended.
        if *outcome == Outcome::Accepted {
            self.revive_refused(scene);
        }
    }

    pub fn received(&mut self, push: PageId, scene: &Scene) {
        let carried = |slot: &&Slot| {
            slot.page
                .sent
                .as_ref()
                .is_some_and(|sent| sent.push == push)
        };
        let carried: Vec<_> = self
            .slots
            .values()
            .filter(carried)
            .map(|slot| (slot.page.clone(), slot.lasts))
            .collect();
        self.receipts.push_front(push);
        self.receipts.truncate(EARLY_RECEIPTS);
        for (page, lasts) in carried {
            self.put(page, lasts, scene);
        }
    }

    /// Files a page, with the fate that follows from whether its cause lasts.
    fn put(&mut self, mut page: Page, lasts: bool, scene: &Scene) {
        let id = page.view.id.clone();
        let fate = page.view.fate.clone();
        match fate {
            Fate::Dropped if lasts => page.revive(),
            Fate::Held { .. } if !lasts => page.view.fate = Fate::Dropped,
            _ => {}
        }
        if page.view.fate == Fate::Accepted
            && page
                .sent
                .as_ref()
                .is_some_and(|sent| self.receipts.contains(&sent.push))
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
        let tells_of_limit = page.is_told() && page.limit().is_some();
        self.slots.insert(
            id.clone(),
            Slot {
                page,
                lasts,
                due: before.and_then(|before| before.due),
            },
        );
        if tells_of_limit {
            self.note_limit(&id);
        }
        self.plan(&id, scene);
        self.trim_history(scene);
    }

    /// The page that was sent for a limit outlasts newer ones while that limit holds.
    fn trim_history(&mut self, scene: &Scene) {
        while self.ended.len() > HISTORY {
            let oldest = self
                .ended
                .iter()
                .position(|id| !self.told_of_a_limit_that_holds(id, scene))
                .unwrap_or(0);
            let Some(id) = self.ended.remove(oldest) else {
                break;
            };
            self.slots.remove(&id);
            self.begun_here.remove(&id);
            self.limits.retain(|known| *known != id);
            self.effects.push(Effect::Forget {
                device: self.device.clone(),
                id,
            });
        }
    }

    /// Sets when a page is next due and why it waits. True if it can be sent now.
    pub fn plan(&mut self, id: &PageId, scene: &Scene) -> bool {
        let Some(slot) = self.slots.get(id) else {
            return false;
        };
        let expiry = hold::expiry(&slot.page).filter(|_| slot.lasts);
        if expiry.is_some_and(|expiry| expiry <= scene.now) {
            self.close(id, scene);
            return false;
        }
        if slot.page.is_held() && self.is_covered(&slot.page) {
            let mut page = slot.page.clone();
            page.cover(scene.now);
            self.put(page, slot.lasts, scene);
            return false;
        }
        let wanted_at = match slot.page.view.fate {
            _ if !slot.lasts => None,
            Fate::Held { .. } => Some(scene.now),
            Fate::Accepted | Fate::Received => self.wishes.reminder(&slot.page),
            Fate::Dropped | Fate::Covered | Fate::Failed { .. } => None,
        };
        let is_wanted = wanted_at.is_some_and(|at| at <= scene.now);
        let hold = is_wanted.then(|| self.hold(&slot.page, scene)).flatten();
        let due = match hold {
            Some((_, until)) => until.into_iter().chain(expiry).min(),
            None if is_wanted => Some(slot.due.map_or(scene.now, |due| due.min(scene.now))),
            None => wanted_at,
        };

        let Some(slot) = self.slots.get_mut(id) else {
            return false;
        };
        if let Some(before) = std::mem::replace(&mut slot.due, due) {
            self.due.remove(&(before, id.clone()));
        }
        self.due.extend(due.map(|due| (due, id.clone())));
        let fate = hold.map(|(why, until)| Fate::Held { why, until });
        if let Some(fate) = fate.filter(|fate| slot.page.is_held() && *fate != slot.page.view.fate)
        {
            slot.page.view.fate = fate;
            slot.page.view.updated = scene.now;
            self.changed.insert(id.clone());
        }
        is_wanted && hold.is_none()
    }

    fn hold(&self, page: &Page, scene: &Scene) -> Option<(Hold, Option<Millis>)> {
        let is_asked_for = self.begun_here.contains(&page.view.id) || self.wishes.watches(page);
        let turn = if is_asked_for {
            Some(0)
        } else {
            scene.turn(page)
        };
        if turn.is_none() {
            return Some((Hold::OthersTurn, None));
        } else if self.wishes.mutes(page) {
            return Some((Hold::Muted, None));
        } else if !self.subscribed {
            return Some((Hold::Unsubscribed, None));
        } else if scene.is_unconfirmed(page) {
            return Some((Hold::Unconfirmed, None));
        }
        let quiet = self
            .wishes
            .quiet_until(scene.now)
            .filter(|_| page.view.cause != Cause::Test);
        let quiet = quiet.map(|until| (Hold::QuietHours, until));
        let delay = hold::delay(page, scene).filter(|_| page.is_held());
        let retry = (self.retry_at > scene.now).then_some((Hold::Retry, self.retry_at));
        let turn = turn
            .filter(|turn| *turn > scene.now.max(page.view.created))
            .map(|turn| (Hold::OthersTurn, turn));
        turn.or(quiet)
            .or(retry)
            .or(delay)
            .map(|(why, until)| (why, Some(until)))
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
    LinkExpiring,
}

impl Kind {
    fn of(page: &Page) -> Self {
        match page.view.cause {
            Cause::Test => Self::Test,
            Cause::NewDevice { .. } => Self::NewDevice,
            Cause::Alert { .. } if page.sent.is_some() => Self::Reminder,
            Cause::Alert { .. } => Self::Alert,
            Cause::Silent { .. } => Self::Silent,
            Cause::LinkExpiring { .. } => Self::LinkExpiring,
        }
    }
}
