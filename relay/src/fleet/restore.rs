//! Reading a fleet back from the store: at the start, and whenever this relay may have missed what the
//! others did. What is newer in memory stays.

use super::audience::{PUSH_RECORD, PushRecord};
use super::devices::Settings;
use super::hosts::Presence;
use super::runs::Report;
use super::{Change, Fleet};
use crate::pager::Page;
use crate::store::{self, Key, Row, Store, Table};
use beckon_protocol::Millis;
use beckon_protocol::ids::{FleetId, MemberId};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Mark;
use serde::de::DeserializeOwned;
use std::collections::HashSet;

pub struct Stored {
    hosts: Vec<(MemberId, Presence)>,
    devices: Vec<(MemberId, Settings)>,
    pushes: Vec<(MemberId, PushRecord)>,
    runs: Vec<(MemberId, Report)>,
    marks: Vec<(MemberId, Signed<Mark>)>,
    pages: Vec<(MemberId, Page)>,
}

impl Stored {
    pub async fn read(store: &Store, fleet: &FleetId) -> store::Result<Self> {
        let devices = store.rows(Table::Devices, fleet).await?;
        let (pushes, settings) = devices.into_iter().partition(|(key, _)| key.id == PUSH_RECORD);
        Ok(Self {
            hosts: Self::decode(store.rows(Table::Hosts, fleet).await?),
            devices: Self::decode(settings),
            pushes: Self::decode(pushes),
            runs: Self::decode(store.rows(Table::Runs, fleet).await?),
            marks: Self::decode(store.rows(Table::Marks, fleet).await?),
            pages: Self::decode(store.rows(Table::Pages, fleet).await?),
        })
    }

    /// One damaged row must not keep a fleet down: hosts send their state again.
    pub fn decode<T: DeserializeOwned>(rows: Vec<(Key, Row)>) -> Vec<(MemberId, T)> {
        let decode = |(key, row): (Key, Row)| {
            let body = serde_json::from_str(&row.body);
            body.inspect_err(|_| tracing::warn!(?key, "passed over a row that cannot be read"))
                .ok()
                .map(|body| (key.member, body))
        };
        rows.into_iter().filter_map(decode).collect()
    }
}

impl Fleet {
    /// All that this relay knew before `flushed` was in the store when it was read.
    pub fn restore(&mut self, stored: Stored, flushed: Millis) {
        // A host that is connected here has told this relay more than the store knows.
        let is_elsewhere = |host: &MemberId| self.hosts.get(host).is_none_or(|host| host.outbox.is_none());
        let kept: HashSet<_> = stored.runs.iter().map(|(host, report)| (host, &report.envelope.run)).collect();
        let runs = self.hosts.iter().flat_map(|(id, host)| host.runs.by_id.iter().map(move |run| (id, run)));
        let gone =
            runs.filter(|(host, (id, run))| is_elsewhere(host) && run.at < flushed && !kept.contains(&(host, id)));
        let mut changes: Vec<_> =
            gone.map(|(host, (run, _))| Change::RunGone { host: host.clone(), run: run.clone() }).collect();

        for (host, presence) in stored.hosts {
            // The store cannot tell that a host is still connected. Its relay will, if it lives.
            let is_known = self.hosts.get(&host).is_some_and(|known| known.presence.spell == presence.spell);
            if !(is_known && presence.connected) {
                changes.push(Change::Presence { host, presence: presence.ended(self.now) });
            }
        }
        changes.extend(stored.devices.into_iter().map(|(device, settings)| Change::Settings { device, settings }));
        changes.extend(stored.pushes.into_iter().map(|(device, record)| Change::Pushes { device, record }));
        let runs = stored.runs.into_iter().filter(|(host, _)| is_elsewhere(host));
        changes.extend(runs.map(|(host, report)| Change::Report { host, report }));
        changes.extend(stored.marks.into_iter().map(|(_, mark)| Change::Mark(mark)));
        let mut pages = stored.pages;
        pages.sort_by_key(|(_, page)| page.view.updated);
        changes.extend(pages.into_iter().map(|(_, page)| Change::Page(page)));
        self.acting_for(None, |fleet| changes.into_iter().for_each(|change| fleet.apply(change)));
    }
}
