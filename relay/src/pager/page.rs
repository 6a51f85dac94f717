//! One page, as it is stored and passed between relays.

use beckon_protocol::Millis;
use beckon_protocol::ids::{Digest, MemberId, PageId, ProjectTag, RequestId, RunId};
use beckon_protocol::page::{Cause, Fate, Hold, PageView};
use beckon_protocol::update::Limit;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page {
    pub view: PageView,
    /// Counts the tries to send it and the times that it was revived or covered.
    pub step: u32,
    pub origin: Option<Origin>,
    /// For a silent host, its [`super::Silence::work`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub work: Vec<(RunId, ProjectTag)>,
    pub sent: Option<Sent>,
    /// After a failed try: when the push service may be tried again, by any relay.
    pub retry_at: Option<Millis>,
}

/// What holding an alert's page depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub project: ProjectTag,
    pub attended: bool,
    pub quiet: bool,
    /// It is taken away once the limit is known to be lifted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
}

/// The last push that carried it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub at: Millis,
    pub push: PageId,
}

impl Page {
    pub(super) fn new(id: PageId, device: MemberId, cause: Cause, now: Millis) -> Self {
        let view = PageView {
            id,
            device,
            cause,
            created: now,
            updated: now,
            fate: UNPLANNED,
        };
        Self {
            view,
            step: 0,
            origin: None,
            work: Vec::new(),
            sent: None,
            retry_at: None,
        }
    }

    /// Of two accounts of one page, the higher is the later.
    pub fn version(&self) -> u64 {
        let rank = match self.view.fate {
            Fate::Held { .. } => 0,
            Fate::Dropped | Fate::Covered => 1,
            Fate::Accepted | Fate::Failed { .. } => 2,
            Fate::Received => 3,
        };
        u64::from(self.step) * 4 + rank
    }

    pub(super) fn is_held(&self) -> bool {
        matches!(self.view.fate, Fate::Held { .. })
    }

    /// Whether it will be sent with nobody lifting a finger.
    pub(super) fn is_coming(&self) -> bool {
        match self.view.fate {
            Fate::Held {
                why: Hold::OthersTurn,
                until,
            } => until.is_some(),
            Fate::Held { why, .. } => {
                !matches!(why, Hold::Muted | Hold::Unsubscribed | Hold::Unconfirmed)
            }
            _ => false,
        }
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.quiet)
    }

    pub(super) fn limit(&self) -> Option<&Limit> {
        self.origin.as_ref()?.limit.as_ref()
    }

    /// Whether its device knows what it has to say, from this page or another.
    pub(super) fn is_told(&self) -> bool {
        self.sent.is_some() || self.view.fate == Fate::Covered
    }

    pub(super) fn cover(&mut self, now: Millis) {
        self.step += 1;
        self.view.fate = Fate::Covered;
        self.view.updated = now;
    }

    pub(super) fn set_back(&mut self, by: Millis) {
        let Self {
            view,
            sent,
            retry_at,
            ..
        } = self;
        let times = [&mut view.created, &mut view.updated]
            .into_iter()
            .chain(sent.as_mut().map(|sent| &mut sent.at));
        for time in times.chain(retry_at) {
            *time = time.saturating_sub(by);
        }
    }

    pub(super) fn revive(&mut self) {
        self.step += 1;
        self.view.fate = if self.sent.is_some() {
            Fate::Accepted
        } else {
            UNPLANNED
        };
    }

    /// For a push that starts with this page: the same on every try, and new for each reminder.
    pub(super) fn push_id(&self) -> PageId {
        let reminder = |sent: &Sent| {
            id(
                &self.view.device,
                &["reminder", self.view.id.as_str(), sent.push.as_str()],
            )
        };
        self.sent
            .as_ref()
            .map_or_else(|| self.view.id.clone(), reminder)
    }
}

const UNPLANNED: Fate = Fate::Held {
    why: Hold::Grace,
    until: None,
};

pub(super) fn id(device: &MemberId, cause: &[&str]) -> PageId {
    let digest = Digest::of(format!("{device}/{}", cause.join("/")).as_bytes());
    digest.as_str()[..24].parse().expect("base64url is an id")
}

pub(super) fn alert_id(
    device: &MemberId,
    host: &MemberId,
    run: &RunId,
    alert: &RequestId,
) -> PageId {
    id(
        device,
        &["alert", host.as_str(), run.as_str(), alert.as_str()],
    )
}

pub(super) fn silence_id(device: &MemberId, host: &MemberId, connected_at: Millis) -> PageId {
    id(
        device,
        &["silence", host.as_str(), &connected_at.to_string()],
    )
}

pub(super) fn join_id(device: &MemberId, newcomer: &MemberId) -> PageId {
    id(device, &["device", newcomer.as_str()])
}

pub(super) fn link_id(device: &MemberId, invite: &MemberId) -> PageId {
    id(device, &["link", invite.as_str()])
}
