//! The limits that one device has been told of. They are kept as its pages, so whatever restores those
//! restores them.

use super::{Queue, Slot};
use crate::pager::hold::Scene;
use crate::pager::{Page, limit};
use beckon_protocol::ids::PageId;

/// The pages that a new limit is compared with. A fleet is held by a few limits at a time.
const LIMITS_KNOWN: usize = 32;

impl Queue {
    /// Covered pages give way first, but for the newest, which shows when a run last met its limit.
    pub(super) fn note_limit(&mut self, id: &PageId) {
        if self.limits.contains(id) {
            return;
        }
        if self.limits.len() >= LIMITS_KNOWN {
            let is_covered = |id: &PageId| {
                self.slots
                    .get(id)
                    .is_none_or(|slot| slot.page.sent.is_none())
            };
            self.limits
                .remove(self.limits.iter().position(is_covered).unwrap_or(0));
        }
        self.limits.push_back(id.clone());
    }

    pub(super) fn is_covered(&self, page: &Page) -> bool {
        let mut told = self.limits.iter().filter_map(|id| self.slots.get(id));
        page.limit().is_some()
            && !self.wishes.mutes(page)
            && told.any(|told| limit::covers(&told.page, told.lasts, page))
    }

    pub(super) fn told_of_a_limit_that_holds(&self, id: &PageId, scene: &Scene) -> bool {
        let Some(Slot { page, lasts, .. }) = self.slots.get(id) else {
            return false;
        };
        page.sent.is_some() && self.limits.contains(id) && limit::holds_at(page, *lasts, scene.now)
    }

    /// This page's run has got past its limit. Where no end was named, that is the sign that it is lifted.
    pub fn lift_limit(&mut self, id: &PageId) {
        let Some(lifted) = self.slots.get(id).map(|slot| slot.page.clone()) else {
            return;
        };
        if lifted.limit().is_none_or(|limit| limit.until.is_some()) {
            return;
        }
        for (id, Slot { page, .. }) in &mut self.slots {
            if page.is_told()
                && limit::is_same(page, &lifted)
                && let Some(origin) = &mut page.origin
            {
                origin.limit = None;
                self.limits.retain(|known| known != id);
                self.changed.insert(id.clone());
            }
        }
    }
}
