//! A push's plaintext: a Declarative Web Push message. The service worker replaces its words with the hosts' own;
//! where the worker fails, iOS shows these, and counts no silent push.

use beckon_protocol::page::{Item, News, Push};
use beckon_protocol::update::Reason;
use serde_json::json;

/// `app` is what a tap opens.
pub fn body(push: &Push, app: &str) -> String {
    let (title, body) = words(&push.news);
    // iOS 18.4 to 26.1 reads `mutable` and `app_badge` only inside the notification; the standard has them at the
    // top. Without `mutable`, no worker starts.
    let notification = json!({
        "title": title,
        "body": body,
        "tag": tag(push),
        "navigate": app,
        "mutable": true,
        "app_badge": push.waiting,
        "data": push,
    });
    json!({ "web_push": 8030, "mutable": true, "app_badge": push.waiting, "notification": notification }).to_string()
}

/// Leaves out a summary, or half of the hosts. The count still tells of them.
pub fn shrink(news: &mut News) -> bool {
    match news {
        News::Alerts { items, .. } => items.pop().is_some(),
        News::Silent { hosts, .. } => !hosts.split_off(hosts.len() / 2).is_empty(),
        News::NewDevice { .. } | News::LinkExpiring { .. } | News::Test => false,
    }
}

fn words(news: &News) -> (String, &'static str) {
    const OPEN: &str = "Open Beckon to see.";
    const SILENT: &str = "Work was in progress, and Beckon can no longer see it.";
    match news {
        News::Alerts {
            count: 1, items, ..
        } => (title_of_one(items.first()).to_owned(), OPEN),
        News::Alerts { count, .. } => (format!("{count} agents need a look"), OPEN),
        News::Silent { count: 1, .. } => ("A host has gone silent".to_owned(), SILENT),
        News::Silent { count, .. } => (format!("{count} hosts have gone silent"), SILENT),
        News::NewDevice { .. } => (
            "A new device joined your fleet".to_owned(),
            "If you did not expect it, remove it.",
        ),
        News::LinkExpiring { .. } => (
            "A host link expires soon".to_owned(),
            "Make a new one, or its sandboxes will run unseen.",
        ),
        News::Test => (
            "Test page from Beckon".to_owned(),
            "The push service has reached this device.",
        ),
    }
}

fn title_of_one(item: Option<&Item>) -> &'static str {
    let Some(summary) = item.and_then(|item| item.summary.unverified().ok()) else {
        return "An agent needs you";
    };
    match summary.reason {
        Reason::Blocked => "An agent needs you",
        Reason::Stalled => "A run has stalled",
        Reason::Idle => "A run is idle",
        Reason::Done if summary.failed => "A run has failed",
        Reason::Done => "A run has ended",
    }
}

/// What the notification is about, so that the app can close it when that is over. `web/src/model/tag.ts` has the form.
fn tag(push: &Push) -> String {
    let News::Alerts { count, items, .. } = &push.news else {
        return format!("page:{}", push.id);
    };
    let summaries = items
        .iter()
        .filter_map(|item| item.summary.unverified().ok());
    let mut parts: Vec<String> = summaries.map(|summary| summary.alert.to_string()).collect();
    if parts.len() < *count as usize {
        parts.push(format!("+{}", push.id));
    }
    parts.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::push::MAX_PLAINTEXT_BYTES;
    use crate::relay::tokens::{Receipt, Tokens};
    use beckon_protocol::ids::PageId;
    use beckon_protocol::keys::{Keyring, Seed};
    use beckon_protocol::page::{Gist, MAX_GIST_BYTES, Summary};
    use beckon_protocol::roster::{Grant, Roster};
    use beckon_protocol::seal::Sealer;
    use beckon_protocol::signed::Signed;
    use beckon_protocol::update::Alert;

    #[test]
    fn a_sandboxs_longest_summary_fits_in_a_push() {
        let (owner, host) = (Keyring::new(&Seed::random()), Keyring::new(&Seed::random()));
        let mut roster = Roster::found(&owner, 0);
        let link = roster
            .invite(&owner, Grant::Hosts { cap: 1 }, "", 0, 1)
            .unwrap();
        let pass = Some(roster.pass(&Keyring::new(&link.seed), host.keys()));
        let mut gist = Gist {
            name: String::new(),
            project: String::new(),
            text: String::new(),
            ask: None,
        };
        gist.text = "x".repeat(MAX_GIST_BYTES - json!(gist).to_string().len());
        let id = "a".repeat(64);
        let alert = Alert {
            is_note: false,
            id: id.parse().unwrap(),
            reason: Reason::Done,
            since: 0,
            quiet: false,
            limit: None,
            begun_by: None,
            in_background: false,
        };
        let summary = Summary::new(
            &id[..36].parse().unwrap(),
            &alert,
            &gist,
            &Sealer::new(&roster, host.id()),
        );
        let items = vec![Item {
            summary: Signed::new(&summary, &host, roster.fleet()),
            pass,
        }];

        let receipt = Receipt {
            fleet: roster.fleet().clone(),
            device: owner.id().clone(),
            push: PageId::random(),
        };
        let push = Push {
            version: 1,
            waiting: 100,
            news: News::Alerts {
                count: 100,
                items,
                reminder: false,
            },
            receipt: Some(Tokens::new(&[7; 32]).unwrap().receipt(&receipt)),
            id: receipt.push,
        };
        let bytes = body(&push, &format!("https://{}.example.com/", "x".repeat(60))).len();
        assert!(bytes <= MAX_PLAINTEXT_BYTES, "{bytes}");
    }
}
