//! A fleet's rows, decoded. One that cannot be read must not keep its fleet down, so it is kept and counted instead.

use super::audience::{PUSH_RECORD, PushRecord};
use super::devices::Settings;
use super::hosts::Presence;
use super::runs::Report;
use crate::pager::Page;
use crate::store::{self, Key, Row, Store, Table, Unreadable};
use beckon_protocol::api::StoredRecord;
use beckon_protocol::ids::{FleetId, MemberId};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Mark;
use serde::de::DeserializeOwned;

pub struct Stored {
    pub(super) hosts: Vec<(MemberId, Presence)>,
    pub(super) devices: Vec<(MemberId, Settings)>,
    pub(super) pushes: Vec<(MemberId, PushRecord)>,
    pub(super) runs: Vec<(MemberId, Report)>,
    pub(super) marks: Vec<(MemberId, Signed<Mark>)>,
    pub(super) pages: Vec<(MemberId, Page)>,
    pub(super) unreadable: Vec<Key>,
    /// Of the rows of `devices`, which hold push subscriptions.
    pub(super) device_keys: Vec<Key>,
}

/// What a row's `body` holds.
pub trait Body: DeserializeOwned {
    /// To JSON, a signed text is any string.
    fn is_whole(&self) -> bool {
        true
    }

    fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(Self::is_whole)
    }
}

impl Body for Settings {}
impl Body for PushRecord {}
impl Body for Page {}

impl Body for Presence {
    fn is_whole(&self) -> bool {
        self.pass.as_ref().is_none_or(|pass| pass.unverified().is_ok())
    }
}

impl Body for Report {
    fn is_whole(&self) -> bool {
        self.update.unverified().is_ok()
    }
}

impl Body for Signed<Mark> {
    fn is_whole(&self) -> bool {
        self.unverified().is_ok()
    }
}

impl Body for StoredRecord {
    fn is_whole(&self) -> bool {
        self.record.unverified().is_ok()
    }
}

impl Stored {
    pub async fn read(store: &Store, fleet: &FleetId) -> store::Result<Self> {
        let devices = store.rows(Table::Devices, fleet).await?;
        let device_keys = devices.iter().map(|(key, _)| key.clone()).collect();
        let (pushes, settings) = devices.into_iter().partition(|(key, _)| key.id == PUSH_RECORD);
        let mut unreadable = Vec::new();
        let stored = Self {
            hosts: sort_out(store.rows(Table::Hosts, fleet).await?, &mut unreadable),
            devices: sort_out(settings, &mut unreadable),
            pushes: sort_out(pushes, &mut unreadable),
            runs: sort_out(store.rows(Table::Runs, fleet).await?, &mut unreadable),
            marks: sort_out(store.rows(Table::Marks, fleet).await?, &mut unreadable),
            pages: sort_out(store.rows(Table::Pages, fleet).await?, &mut unreadable),
            unreadable: unreadable.iter().map(|(key, _)| key.clone()).collect(),
            device_keys,
        };
        keep(store, &unreadable).await?;
        Ok(stored)
    }

    /// Gives the rows that can be read, and has the store keep the others.
    pub async fn decode<T: Body>(store: &Store, rows: Vec<(Key, Row)>) -> store::Result<Vec<(MemberId, T)>> {
        let mut unreadable = Vec::new();
        let decoded = sort_out(rows, &mut unreadable);
        keep(store, &unreadable).await?;
        Ok(decoded)
    }

    pub fn can_read(table: Table, id: &str, body: &str) -> bool {
        match table {
            Table::Hosts => Presence::parse(body).is_some(),
            Table::Devices if id == PUSH_RECORD => PushRecord::parse(body).is_some(),
            Table::Devices => Settings::parse(body).is_some(),
            Table::Runs => Report::parse(body).is_some(),
            Table::Marks => <Signed<Mark> as Body>::parse(body).is_some(),
            Table::Pages => Page::parse(body).is_some(),
            Table::Records => StoredRecord::parse(body).is_some(),
        }
    }
}

fn sort_out<T: Body>(rows: Vec<(Key, Row)>, unreadable: &mut Vec<(Key, Row)>) -> Vec<(MemberId, T)> {
    let mut decoded = Vec::new();
    for (key, row) in rows {
        match T::parse(&row.body) {
            Some(body) => decoded.push((key.member, body)),
            None => unreadable.push((key, row)),
        }
    }
    decoded
}

async fn keep(store: &Store, rows: &[(Key, Row)]) -> store::Result<()> {
    let rows: Vec<_> = rows.iter().map(|(key, row)| Unreadable::of(key, row)).collect();
    store.keep_unreadable(&rows).await
}
