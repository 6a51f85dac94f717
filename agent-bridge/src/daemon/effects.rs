//! Carrying out what the tracker decided: replies to hooks, notices at terminals, and news for the relay.

use super::hub::Hub;
use super::views::card;
use crate::ipc::{self, Response};
use crate::tracker::Effect;
use crate::{clock, process, terminal};
use beckon_protocol::ids::RunId;
use beckon_protocol::wire::ToRelay;
use std::fs;

impl Hub {
    /// Carries out those of the tracker's effects that stay on this host. Audit records reach the disk
    /// first, so that no agent hears an answer which the daemon's death could leave unrecorded.
    pub fn tell_agents(&mut self) {
        let (records, others): (Vec<_>, Vec<_>) =
            self.tracker.take_effects().into_iter().partition(|(_, effect)| matches!(effect, Effect::Record(..)));
        records.into_iter().chain(others).for_each(|(run, effect)| self.apply(run, effect));
    }

    /// Carries out the tracker's effects, and passes on whatever has changed.
    pub fn carry_out(&mut self) {
        let now = clock::now();
        self.tell_agents();
        for id in self.tracker.take_changed() {
            self.publish(&id);
            self.tidy(&id);
            self.supervisor.changed(id.clone());
            self.saved.run_changed(id, now);
        }
        let records = std::mem::take(&mut self.records);
        if let Some(publisher) = self.link.publisher() {
            records.into_iter().for_each(|record| publisher.uplink.send(ToRelay::Record { record }));
        }
        if !self.link.is_connecting() && !self.resend.is_under_way() && !self.flushes.is_empty() {
            self.saved.write_all(&self.tracker);
            let (peers, flushed) = (std::mem::take(&mut self.flushes), self.link.flush());
            tokio::spawn(async move {
                flushed.await;
                peers.iter().for_each(|peer| peer.respond(Response::Taken));
            });
        }
    }

    fn apply(&mut self, run: RunId, effect: Effect) {
        match effect {
            Effect::Reply(request, choice) => {
                if self.waiters.get(&request).is_some_and(|(its_run, _)| *its_run == run)
                    && let Some((_, waiter)) = self.waiters.remove(&request)
                {
                    waiter.respond(choice.map_or(Response::Released, Response::Answer));
                }
            }
            Effect::Steer(steer) => {
                self.listeners.remove(&run).into_iter().for_each(|peer| peer.respond(Response::Steer(steer.clone())))
            }
            Effect::Announce(text) => {
                self.notify(&run, &text);
                terminal::notify_desktop(&text);
            }
            Effect::Record(request, audit) => {
                let Some(fleet) = &self.link.fleet else { return };
                // A daemon that died just after an answer has left the truer record.
                if !self.unconfirmed.has(&request) {
                    let now = clock::now();
                    let record = fleet.publisher.record(run, request.clone(), &audit, now);
                    self.unconfirmed.keep(request, record.clone(), now);
                    self.records.push(record);
                }
            }
        }
    }

    pub fn notify(&self, id: &RunId, text: &str) {
        let device = self.tracker.get(id).and_then(|run| process::terminal(run.origin.process?.pid));
        device.into_iter().for_each(|device| terminal::notify(&device, text));
    }

    /// Keeps what the daemon holds for a run in step with it.
    fn tidy(&mut self, id: &RunId) {
        let run = self.tracker.get(id).filter(|run| !run.is_done());
        if let Some(run) = run.filter(|run| run.has_steer_pending()) {
            let flag = self.steer_flags.entry(id.clone()).or_insert_with(|| ipc::steer_flag(&self.home, &run.origin));
            _ = fs::write(flag, "");
        } else if let Some(flag) = self.steer_flags.remove(id) {
            _ = fs::remove_file(flag);
        }
        if run.is_none() {
            self.probes.remove(id);
            self.guesses.forget(id);
            self.listeners.remove(id).into_iter().for_each(|listener| listener.respond(Response::Released));
        }
    }

    pub fn publish(&mut self, id: &RunId) {
        let watched = self.link.is_watched();
        let Some(publisher) = self.link.publisher() else { return };
        let Some(run) = self.tracker.get(id) else { return publisher.forget(id) };
        publisher.publish(run, &card(run, &self.config));
        if watched {
            publisher.publish_live(run);
        }
    }
}
