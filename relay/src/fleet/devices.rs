//! A fleet's devices: what each has asked the relay to keep, and its connections to this relay.

use super::{ConnectionId, PushRecord, Settings};
use beckon_protocol::ids::{MemberId, PageId};
use std::collections::BTreeMap;

/// A browser's tabs share one device. Past this, the oldest connection is closed.
pub const MAX_CONNECTIONS: usize = 16;

struct Connection {
    id: ConnectionId,
    is_looked_at: bool,
}

#[derive(Default)]
pub struct Device {
    settings: Settings,
    pushes: PushRecord,
    /// The push that this relay is sending to it.
    sending: Option<PageId>,
    /// Oldest first.
    connections: Vec<Connection>,
}

impl Device {
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn pushes(&self) -> &PushRecord {
        &self.pushes
    }

    /// Gives the settings that these replace, or none if those are no older.
    pub fn replace_settings(&mut self, settings: Settings) -> Option<Settings> {
        if self.settings.changed_at >= settings.changed_at {
            return None;
        }
        Some(std::mem::replace(&mut self.settings, settings))
    }

    /// Gives whether this record is the later one, and was taken.
    pub fn replace_pushes(&mut self, record: PushRecord) -> bool {
        let is_later = self.pushes < record;
        if is_later {
            self.pushes = record;
        }
        is_later
    }

    pub fn begin_sending(&mut self, push: PageId) {
        self.sending = Some(push);
    }

    pub fn end_sending(&mut self) -> Option<PageId> {
        self.sending.take()
    }

    /// Gives the connection that must make way, if there are too many.
    pub fn connect(&mut self, id: ConnectionId) -> Option<ConnectionId> {
        self.connections.push(Connection {
            id,
            is_looked_at: false,
        });
        if self.connections.len() > MAX_CONNECTIONS {
            Some(self.connections.remove(0).id)
        } else {
            None
        }
    }

    pub fn disconnect(&mut self, id: ConnectionId) {
        self.connections.retain(|connection| connection.id != id);
    }

    pub fn set_looked_at(&mut self, id: ConnectionId, is_looked_at: bool) {
        if let Some(connection) = self
            .connections
            .iter_mut()
            .find(|connection| connection.id == id)
        {
            connection.is_looked_at = is_looked_at;
        }
    }
}

#[derive(Default)]
pub struct Devices(BTreeMap<MemberId, Device>);

impl Devices {
    pub fn get(&self, id: &MemberId) -> Option<&Device> {
        self.0.get(id)
    }

    pub fn get_mut(&mut self, id: &MemberId) -> Option<&mut Device> {
        self.0.get_mut(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&MemberId, &Device)> {
        self.0.iter()
    }

    pub fn ids(&self) -> Vec<MemberId> {
        self.0.keys().cloned().collect()
    }

    pub fn add(&mut self, id: MemberId) {
        self.0.insert(id, Device::default());
    }

    pub fn remove(&mut self, id: &MemberId) {
        self.0.remove(id);
    }

    pub fn connections(&self) -> impl Iterator<Item = (&MemberId, ConnectionId)> {
        self.0.iter().flat_map(|(id, device)| {
            device
                .connections
                .iter()
                .map(move |connection| (id, connection.id))
        })
    }

    pub fn connections_of(&self, id: &MemberId) -> Vec<ConnectionId> {
        let Some(device) = self.0.get(id) else {
            return Vec::new();
        };
        device
            .connections
            .iter()
            .map(|connection| connection.id)
            .collect()
    }

    /// Those that are connected to this relay, and whether each is being looked at.
    pub fn connected(&self) -> BTreeMap<MemberId, bool> {
        let mut connected = BTreeMap::new();
        for (id, device) in &self.0 {
            for connection in &device.connections {
                *connected.entry(id.clone()).or_default() |= connection.is_looked_at;
            }
        }
        connected
    }
}
