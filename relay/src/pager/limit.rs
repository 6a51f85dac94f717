//! A limit is one page for all the runs that it holds. This says which alerts tell of the same limit, and
//! for how long one page answers for the rest.

use super::Page;
use beckon_protocol::Millis;
use beckon_protocol::page::Cause;
use beckon_protocol::update::Reason;

const MINUTE: Millis = 60_000;
/// Each run works out the end of a limit by itself, from a rounded time and its host's clock.
const SAME_END: Millis = 3 * MINUTE;
/// Nothing says when a limit with no end is lifted. It is taken to hold for this long after a run met it.
const ENDLESS_HOLDS: Millis = 60 * MINUTE;
/// The same while that run still waits. It may be a forgotten terminal, and must not hide next week's limit.
const ENDLESS_HOLDS_A_RUN: Millis = 12 * 60 * MINUTE;
/// In one push, a page is compared with this many before it, which bounds the work for a crowd of unlike limits.
const MAX_COMPARED: usize = 32;

/// The pages for one push: of those for the same limit, only the first. The rest are covered once it is sent.
pub(super) fn one_for_each<'a>(pages: impl Iterator<Item = &'a Page>) -> Vec<&'a Page> {
    let mut kept = Vec::new();
    let mut limits: Vec<&Page> = Vec::new();
    for page in pages {
        if page.is_held() && page.limit().is_some() {
            if limits
                .iter()
                .rev()
                .take(MAX_COMPARED)
                .any(|earlier| is_same(earlier, page))
            {
                continue;
            }
            limits.push(page);
        }
        kept.push(page);
    }
    kept
}

pub(super) fn is_same(one: &Page, other: &Page) -> bool {
    let (Some(limit), Some(other_limit)) = (one.limit(), other.limit()) else {
        return false;
    };
    match (limit.until, other_limit.until) {
        (None, None) => limit.tag == other_limit.tag,
        // Hosts have tags of their own, so between them only the time shows that they share an account.
        (Some(until), Some(other_until)) => {
            until.abs_diff(other_until) <= SAME_END && limit.agent == other_limit.agent
        }
        _ => false,
    }
}

/// Whether the limit that this page tells of still holds at `time`. `lasts` says that its alert is open.
pub(super) fn holds_at(page: &Page, lasts: bool, time: Millis) -> bool {
    let Some(limit) = page.limit() else {
        return false;
    };
    let has_exited = matches!(
        page.view.cause,
        Cause::Alert {
            reason: Reason::Done,
            ..
        }
    );
    let assumed = if lasts && !has_exited {
        ENDLESS_HOLDS_A_RUN
    } else {
        ENDLESS_HOLDS
    };
    time < limit.until.unwrap_or(page.view.created + assumed)
}

/// Whether a device that has been told of the limit in `told` has no need of `page`.
pub(super) fn covers(told: &Page, lasts: bool, page: &Page) -> bool {
    let until = |page: &Page| page.limit().and_then(|limit| limit.until);
    // A run may report a limit late, after it was lifted.
    let ends_no_later = until(page).is_some() && until(page) <= until(told);
    is_same(told, page) && (ends_no_later || holds_at(told, lasts, page.view.created))
}
