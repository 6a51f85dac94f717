//! One page, as it is stored and passed between relays.

use beckon_protocol::Millis;
use beckon_protocol::ids::{Digest, MemberId, PageId, ProjectTag, RequestId, RunId};
use beckon_protocol::page::{Cause, Fate, Hold, PageView};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page {
    pub view: PageView,
    /// Counts the tries to send it and the times that it was revived.
    pub step: u32,
    pub(super) origin: Option<Origin>,
    pub(super) sent: Option<Sent>,
    /// After a failed try: when the push service may be tried again, by any relay.
    pub(super) retry_at: Option<Millis>,
}

/// What holding an alert's page depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Origin {
    pub project: ProjectTag,
    pub attended: bool,
    pub quiet: bool,
}

/// The last push that carried it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Sent {
    pub at: Millis,
    pub push: PageId,
}

impl Page {
    pub(super) fn new(id: PageId, device: MemberId, cause: Cause, now: Millis) -> Self {
        let view = PageView { id, device, cause, created: now, updated: now, fate: UNPLANNED };
        Self { view, step: 0, origin: None, sent: None, retry_at: None }
    }

    /// Of two accounts of one page, the higher is the later.
    pub fn version(&self) -> u64 {
        let rank = match self.view.fate {
            Fate::Held { .. } => 0,
            Fate::Dropped => 1,
            Fate::Accepted | Fate::Failed { .. } => 2,
            Fate::Received => 3,
        };
        u64::from(self.step) * 4 + rank
    }

    pub(super) fn is_held(&self) -> bool {
        matches!(self.view.fate, Fate::Held { .. })
    }

    pub(super) fn set_back(&mut self, by: Millis) {
        let Self { view, sent, retry_at, .. } = self;
        let times = [&mut view.created, &mut view.updated].into_iter().chain(sent.as_mut().map(|sent| &mut sent.at));
        times.chain(retry_at).for_each(|time| *time = time.saturating_sub(by));
    }

    pub(super) fn revive(&mut self) {
        self.step += 1;
        self.view.fate = if self.sent.is_some() { Fate::Accepted } else { UNPLANNED };
    }

    /// For a push that starts with this page: the same on every try, and new for each reminder.
    pub(super) fn push_id(&self) -> PageId {
        let reminder = |sent: &Sent| id(&self.view.device, &["reminder", self.view.id.as_str(), sent.push.as_str()]);
        self.sent.as_ref().map_or_else(|| self.view.id.clone(), reminder)
    }
}

const UNPLANNED: Fate = Fate::Held { why: Hold::Grace, until: None };

pub(super) fn id(device: &MemberId, cause: &[&str]) -> PageId {
    let digest = Digest::of(format!("{device}/{}", cause.join("/")).as_bytes());
    digest.as_str()[..24].parse().expect("base64url is an id")
}

pub(super) fn alert_id(device: &MemberId, host: &MemberId, run: &RunId, alert: &RequestId) -> PageId {
    id(device, &["alert", host.as_str(), run.as_str(), alert.as_str()])
}

pub(super) fn silence_id(device: &MemberId, host: &MemberId, spell: Millis) -> PageId {
    id(device, &["silence", host.as_str(), &spell.to_string()])
}
