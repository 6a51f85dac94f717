//! Carrying out what the tracker decided: replies to hooks, notices at terminals, and news for the relay.

use super::answers::Taken;
use super::hub::Hub;
use super::views::card;
use crate::ipc::{self, Response};
use crate::sys::{clock, process, terminal};
use crate::tracker::Effect;
use crate::wrapper::Job;
use beckon_protocol::Millis;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::order::Parcel;
use beckon_protocol::seal::Wrapped;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Record;
use beckon_protocol::wire::ToRelay;
use std::fs;

impl Hub {
    /// Carries out those of the tracker's effects that stay on this host. `order` is the one that caused them, if
    /// any did. Answers and audit records reach the disk first, so that the daemon's death can lose neither.
    pub fn tell_agents(&mut self, order: Option<&Wrapped<Parcel>>) {
        let now = clock::now();
        let effects = self.tracker.take_effects();
        let records = self.sign_records(&effects, now);
        for (run, effect) in &effects {
            if let (Effect::Reply(request, Some(_)), Some(parcel)) = (effect, order)
                && let Some((_, waiter)) = self.waiters.get(request)
            {
                tracing::info!(%run, %request, "a device has answered");
                let record = records.iter().find(|(id, _)| id == request).map(|(_, record)| record.clone());
                self.answers.keep(request, &Taken { run: run.clone(), parcel: parcel.clone(), record }, waiter);
                self.saved.write_ahead(&self.tracker, run);
            }
        }
        for (request, record) in records {
            self.unconfirmed.keep(request, record.clone(), now);
            self.records.push(record);
        }
        for (run, effect) in effects {
            self.apply(run, effect);
        }
    }

    fn sign_records(&self, effects: &[(RunId, Effect)], now: Millis) -> Vec<(RequestId, Signed<Record>)> {
        let mut records = Vec::new();
        let Some(fleet) = &self.link.fleet else { return records };
        for (run, effect) in effects {
            match effect {
                // A daemon that died just after a request was settled has left the truer record.
                Effect::Record(request, audit) if !self.unconfirmed.has(request) => {
                    records.push((request.clone(), fleet.publisher.record(run.clone(), request.clone(), audit, now)));
                }
                Effect::Sequel(request, audit) => {
                    let id = request.of_sequel();
                    records.push((id.clone(), fleet.publisher.sequel(run.clone(), id, request.clone(), audit, now)));
                }
                _ => {}
            }
        }
        records
    }

    /// Nobody is kept waiting for a device that cannot be reached until a person acts.
    fn release_from_dead_link(&mut self, now: Millis) {
        let Some(reason) = self.link.dead() else { return };
        for (_, watcher) in self.link_watchers.drain() {
            watcher.respond(Response::Warning(reason.to_owned()));
        }
        for (request, (run, waiter)) in self.waiters.drain() {
            waiter.respond(Response::Warning(reason.to_owned()));
            self.tracker.update(&run, |run| run.hook_ended(&request, now));
        }
    }

    /// Carries out the tracker's effects, and passes on whatever has changed.
    pub fn carry_out(&mut self) {
        let now = clock::now();
        self.release_from_dead_link(now);
        self.tell_agents(None);
        self.awake.set(self.link.fleet.is_some() && !self.waiters.is_empty());
        for id in self.tracker.take_changed() {
            self.saved.write_ahead(&self.tracker, &id);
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
                    self.reply_once_recorded(request, waiter, choice);
                }
            }
            Effect::Steer(steer) => {
                self.listeners.remove(&run).into_iter().for_each(|peer| peer.respond(Response::Steer(steer.clone())))
            }
            Effect::Announce(text) => {
                self.notify(&run, &text);
                terminal::notify_desktop(&text);
            }
            Effect::EndCommand => self.end_command(&run),
            Effect::Record(..) | Effect::Sequel(..) => {}
        }
    }

    fn end_command(&self, id: &RunId) {
        let job = self.tracker.get(id).and_then(|run| match &run.wrapped {
            Some(wrapped) => Job::of(wrapped),
            None => Job::of_process(run.origin.process?),
        });
        match job {
            Some(job) => _ = tokio::spawn(job.end()),
            None => tracing::warn!(run = %id, "a stop has found no command to signal"),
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
            if let Err(error) = fs::write(&flag, "") {
                tracing::warn!("a message will not reach its run: cannot write {}: {error}", flag.display());
            }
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
