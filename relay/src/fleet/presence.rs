//! Connecting and disconnecting, and what a member's being in contact means to the others and to the pager.

use super::devices::MAX_CONNECTIONS;
use super::hosts::Host;
use super::{
    Change, ConnectionId, Contact, Effect, Fleet, Item, Key, Kind, Presence, RelayId, Who, frame,
};
use crate::pager::Event;
use beckon_protocol::VERSION;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::MemberId;
use beckon_protocol::order::Parcel;
use beckon_protocol::roster::{Head, Standing};
use beckon_protocol::seal::Wrapped;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Seen;
use beckon_protocol::wire::{FromRelay, HostView};

/// The longest warnings of a host's health, in the widest characters, sealed and signed.
const MAX_SEEN_BYTES: usize = 32 * 1024;

impl Fleet {
    pub fn host_views(&self) -> Vec<HostView> {
        let listed = self.hosts.iter().filter(|(_, host)| !host.is_unlisted());
        listed.map(|(id, host)| host.view(id)).collect()
    }

    pub(super) fn connect(
        &mut self,
        id: &MemberId,
        head: &Head,
        connection: ConnectionId,
    ) -> Result<(), Problem> {
        let who = self.who(id, self.now())?;
        if matches!(who, Who::Recovery | Who::Invite) {
            return Err(Problem::new(
                Code::Forbidden,
                "only hosts and devices connect",
            ));
        }
        let ours = self.roster.head();
        let lacks_from = match self.roster.standing(head) {
            // One entry that it cannot have shows it the fork.
            Standing::Forked => head.len.min(ours.len).saturating_sub(1),
            _ => head.len,
        };
        let mut frames = vec![frame(&FromRelay::Welcome {
            version: VERSION,
            head: ours,
            now: self.now(),
        })];
        frames.extend(self.entries_from(lacks_from));
        self.emit(Effect::Open { connection, frames });
        if who == Who::Host {
            self.connect_host(id, connection);
        } else {
            self.connect_device(id, connection);
        }
        Ok(())
    }

    fn connect_host(&mut self, id: &MemberId, connection: ConnectionId) {
        let Some(before) = self.hosts.presence(id) else {
            return;
        };
        self.send(
            connection,
            &FromRelay::Audience {
                audience: self.audience_for(id),
            },
        );
        let connected_at = self.now().max(before.connected_at + 1);
        self.change_presence(
            id,
            Presence {
                connected_at,
                contact: Contact::Syncing,
                ..before.ended(self.now())
            },
        );
        self.hosts.set_connection(id, Some(connection));
    }

    fn connect_device(&mut self, id: &MemberId, connection: ConnectionId) {
        let Some(device) = self.devices.get_mut(id) else {
            return;
        };
        if let Some(oldest) = device.connect(connection) {
            let message =
                format!("this device has over {MAX_CONNECTIONS} connections; close some tabs");
            self.emit(Effect::CutOff {
                connection: oldest,
                problem: Problem::new(Code::Limit, message),
            });
        }
        let audience = self.audience_for(id);
        self.announce_devices();

        let mut frames = Vec::new();
        // A change has just been sent to every device, this one too.
        if self.audience_for(id) == audience {
            frames.push(frame(&FromRelay::Audience { audience }));
        }
        frames.push(frame(&self.reach.deliveries()));
        for (id, host) in self.hosts.iter() {
            frames.push(frame(&FromRelay::Host {
                host: host.view(id),
            }));
            for run in host.runs().iter() {
                frames.push(run.frame());
                if let Some(mark) = run.mark() {
                    frames.push(frame(&FromRelay::Mark {
                        mark: mark.signed.clone(),
                    }));
                }
            }
        }
        frames.push(frame(&FromRelay::Synced));
        self.emit(Effect::Open { connection, frames });
        self.commit(Change::Refresh);
    }

    pub(super) fn disconnect(&mut self, id: &MemberId, connection: ConnectionId) {
        if let Some(device) = self.devices.get_mut(id) {
            device.disconnect(connection);
            self.announce_devices();
        } else if self.hosts.connection(id) == Some(connection)
            && let Some(presence) = self.hosts.presence(id)
        {
            self.hosts.set_connection(id, None);
            self.change_presence(id, presence.ended(self.now()));
        }
    }

    pub(super) fn look(&mut self, id: &MemberId, connection: ConnectionId, is_looking: bool) {
        if let Some(device) = self.devices.get_mut(id) {
            device.set_looked_at(connection, is_looking);
            self.announce_devices();
        }
    }

    fn announce_devices(&mut self) {
        let here = self.devices.connected();
        if !self.reach.knows_as_connected_here(&here) {
            self.commit(Change::Devices(here));
        }
    }

    /// Each relay that is left finds this out for itself.
    pub(super) fn lose_hosts_on(&mut self, relay: RelayId) {
        let mut lost = Vec::new();
        for (id, host) in self.hosts.iter() {
            if host.relay() == Some(relay) {
                lost.push((id.clone(), host.presence().ended(self.now())));
            }
        }
        for (id, presence) in lost {
            self.set_presence(id, presence);
        }
    }

    pub(super) fn seen(&mut self, id: &MemberId, seen: Signed<Seen>) -> Result<(), Problem> {
        self.read(&seen, id, MAX_SEEN_BYTES)?;
        if let Some(before) = self.hosts.presence(id) {
            self.change_presence(
                id,
                Presence {
                    seen: Some(seen),
                    ..before
                },
            );
        }
        Ok(())
    }

    pub(super) fn order(&mut self, from: ConnectionId, host: MemberId, parcel: Wrapped<Parcel>) {
        if self
            .hosts
            .get(&host)
            .is_some_and(|host| host.presence().is_connected())
        {
            self.commit(Change::Order { host, parcel });
        } else {
            self.send(from, &FromRelay::Undelivered { host });
        }
    }

    pub(super) fn change_presence(&mut self, id: &MemberId, presence: Presence) {
        self.commit(Change::Set(Item::Host {
            id: id.clone(),
            presence,
        }));
    }

    pub(super) fn set_presence(&mut self, id: MemberId, presence: Presence) {
        let known = self.hosts.get(&id);
        let is_stale = known.is_some_and(|host| {
            let latest = host.presence().connected_at;
            let is_known_better = host.connection().is_some() && !self.is_own_change();
            presence.connected_at < latest || (presence.connected_at == latest && is_known_better)
        });
        if is_stale || !self.belongs(&id, presence.invite().as_ref()) {
            return;
        }
        let shown = known.map(|host| host.view(&id));
        if let Some(invite) = presence.invite() {
            self.page(Event::Sandbox {
                host: id.clone(),
                invite: Some(invite),
            });
        }
        self.save(Item::Host {
            id: id.clone(),
            presence: presence.clone(),
        });
        if let Some(older) = self
            .hosts
            .set_presence(&id, presence, self.step.source, self.steady())
        {
            let problem = Problem::new(
                Code::Conflict,
                "this host has connected again, which ends the older connection",
            );
            self.emit(Effect::CutOff {
                connection: older,
                problem,
            });
        }
        let Some(host) = self.hosts.get(&id) else {
            return;
        };
        let view = host.view(&id);
        if view.online {
            for run in host.runs().unconfirmed() {
                self.set_confirmed(&id, &run, true);
            }
        }
        if shown.as_ref() != Some(&view) {
            self.send_to_devices(frame(&FromRelay::Host { host: view }));
        }
        self.watch_for_silence(&id);
    }

    pub(super) fn watch_for_silence(&mut self, id: &MemberId) {
        let silence = self.hosts.get(id).and_then(Host::silence);
        self.page(Event::Host {
            host: id.clone(),
            silence,
        });
    }

    pub(super) fn drop_host(&mut self, id: &MemberId, problem: Problem) {
        let Some(host) = self.hosts.get(id) else {
            return;
        };
        let connection = host.connection();
        for run in host.runs().ids().cloned().collect::<Vec<_>>() {
            self.take_run(id, &run);
        }
        self.hosts.remove(id);
        if let Some(connection) = connection {
            self.emit(Effect::Close {
                connection,
                problem,
            });
        }
        self.delete(Key::new(Kind::Host, id, ""));
        self.send_to_devices(frame(&FromRelay::HostGone { host: id.clone() }));
        self.watch_for_silence(id);
        self.page(Event::Sandbox {
            host: id.clone(),
            invite: None,
        });
    }
}
