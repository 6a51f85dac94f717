//! Warning the owners before a reusable host link that is in use expires. After that, its sandboxes would
//! run unseen.

use super::Fleet;
use crate::pager::Event;
use beckon_protocol::Millis;
use beckon_protocol::ids::MemberId;
use beckon_protocol::page::Cause;
use beckon_protocol::roster::{Grant, Invite, InviteState, Role};
use std::collections::BTreeSet;

const DAY: Millis = 24 * 60 * 60_000;
const WARN_BEFORE: Millis = 7 * DAY;
/// Whoever makes a link for about a week or less knows that it ends soon.
const SHORT_LIFE: Millis = 8 * DAY;

impl Fleet {
    pub(super) fn warn_of_expiring_links(&mut self) {
        let mut expiring = Vec::new();
        for id in self
            .hosts
            .places()
            .invites_in_use()
            .filter(|id| !self.links_warned_of.contains(*id))
        {
            if let Some(invite) = self
                .roster
                .invites()
                .get(id)
                .filter(|invite| is_expiring(invite, self.now()))
            {
                expiring.push((id.clone(), invite.expires));
            }
        }
        for (invite, expires) in expiring {
            self.links_warned_of.insert(invite.clone());
            self.page(Event::LinkExpiring {
                invite,
                expires,
                owners: self.owners(),
            });
        }
    }

    pub(super) fn drop_warnings_of_revoked_links(&mut self) {
        let mut revoked = BTreeSet::new();
        for page in self.pager.pages() {
            let Cause::LinkExpiring { invite, .. } = &page.cause else {
                continue;
            };
            if self
                .roster
                .invites()
                .get(invite)
                .is_none_or(|invite| invite.state != InviteState::Open)
            {
                revoked.insert(invite.clone());
            }
        }
        for invite in revoked {
            self.page(Event::LinkRevoked { invite });
        }
    }

    fn owners(&self) -> Vec<MemberId> {
        let owners = self.roster.members().filter(|(_, member)| {
            matches!(
                member.grant,
                Grant::Device {
                    role: Role::Owner,
                    ..
                }
            )
        });
        owners.map(|(id, _)| id.clone()).collect()
    }
}

fn is_expiring(invite: &Invite, now: Millis) -> bool {
    let is_long_lived = invite.expires.saturating_sub(invite.made) > SHORT_LIFE;
    is_long_lived && invite.admits(now).is_ok() && invite.expires <= now + WARN_BEFORE
}
