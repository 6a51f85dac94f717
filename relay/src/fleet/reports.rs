//! What hosts send of their runs: updates, the list of those that go on, and audit records.

use super::runs::{HeldRun, alert_bytes};
use super::{
    AuditRecord, Change, ConnectionId, Contact, Effect, Fleet, Item, Key, Kind, Presence, Report,
    Source, frame,
};
use crate::pager::{Alerts, Event};
use beckon_protocol::api::{Code, Problem, StoredRecord};
use beckon_protocol::ids::{MemberId, RunId};
use beckon_protocol::page::{MAX_PUSH_BYTES, Summary};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::{Alert, Envelope, Record, State, Update};
use beckon_protocol::wire::{FromRelay, MAX_ALERTS_PER_RUN};
use beckon_protocol::{MAX_FRAME_BYTES, Millis};
use std::collections::HashSet;

impl Fleet {
    pub(super) fn report(
        &mut self,
        host: &MemberId,
        update: &Signed<Update>,
        offered: Vec<Signed<Summary>>,
    ) -> Result<(), Problem> {
        let Update {
            counter, envelope, ..
        } = self.read(update, host, MAX_FRAME_BYTES)?;
        if envelope.alerts.len().max(offered.len()) > MAX_ALERTS_PER_RUN {
            return Err(Problem::new(
                Code::Limit,
                format!("a run has at most {MAX_ALERTS_PER_RUN} alerts at once"),
            ));
        }
        if self
            .hosts
            .run(host, &envelope.run)
            .is_some_and(|known| known.counter() >= counter)
        {
            return Ok(());
        }
        self.require_room_to_store()?;
        // A summary that cannot be used is left out: the page then says less, but is sent.
        let mut summaries = Vec::new();
        for signed in offered {
            if let Ok(summary) = self.read(&signed, host, MAX_PUSH_BYTES) {
                summaries.push((summary.alert, signed));
            }
        }
        self.make_room(
            host,
            &envelope.run,
            update.as_str().len() + alert_bytes(&envelope, &summaries),
        )?;

        // A card that begins or ends a run or a block is stored at once. Any other may be overtaken by the next.
        let known = self.hosts.run(host, &envelope.run);
        let pages_alike =
            known.is_some_and(|known| paging_alerts(known.envelope()).eq(paging_alerts(&envelope)));
        let may_wait = pages_alike && envelope.state != State::Done;
        let at_desk = envelope
            .at_desk
            .filter(|_| known.is_none_or(|known| known.envelope().at_desk != envelope.at_desk));
        if let Some(at) = at_desk {
            self.end_away(host, at);
        }
        let report = Report {
            received_at: self.steady(),
            counter,
            envelope,
            update: update.clone(),
            summaries,
        };
        let item = Item::Run {
            host: host.clone(),
            report,
        };
        // Before the others are told: one that then read the store without this run would take it for gone.
        self.emit(if may_wait {
            Effect::SaveSoon(item.clone())
        } else {
            Effect::Save(item.clone())
        });
        self.commit(Change::Set(item));
        Ok(())
    }

    /// Finished runs give way, oldest first, unless they are locked.
    fn make_room(&mut self, host: &MemberId, run: &RunId, bytes: usize) -> Result<(), Problem> {
        while let Some(runs) = self.hosts.get(host).map(|host| host.runs()) {
            let Err(problem) = runs.require_room(run, bytes, self.hosts.bytes()) else {
                break;
            };
            let oldest = match self.finished_runs(host).next() {
                Some((_, run)) => Some((host, run)),
                // Only the fleet is full, which sandboxes that have gone must not keep it.
                None if runs.require_room(run, bytes, 0).is_ok() => {
                    self.oldest_run_of_displaced_hosts()
                }
                None => None,
            };
            let (host, run) = oldest.ok_or(problem)?;
            self.commit(Change::RunGone {
                host: host.clone(),
                run: run.clone(),
            });
        }
        Ok(())
    }

    /// Those that are not locked, oldest first, each with when it ended.
    fn finished_runs<'a>(
        &'a self,
        host: &'a MemberId,
    ) -> impl Iterator<Item = &'a (Millis, RunId)> {
        let done = self
            .hosts
            .get(host)
            .into_iter()
            .flat_map(|host| host.runs().done());
        done.filter(move |(_, run)| !self.is_locked(host, run))
    }

    fn oldest_run_of_displaced_hosts(&self) -> Option<(&MemberId, &RunId)> {
        let displaced = self.hosts.iter().filter(|(_, host)| !host.has_place());
        let ((_, run), host) = displaced
            .filter_map(|(id, _)| Some((self.finished_runs(id).next()?, id)))
            .min()?;
        Some((host, run))
    }

    /// The host has sent all of its runs. Any other that had not ended is gone.
    pub(super) fn synced(&mut self, id: &MemberId, runs: Vec<RunId>) {
        let Some(host) = self.hosts.get(id) else {
            return;
        };
        let presence = host.presence().clone();
        let listed: HashSet<_> = runs.into_iter().collect();
        let mut gone = Vec::new();
        for envelope in host.runs().iter().map(HeldRun::envelope) {
            if envelope.state != State::Done && !listed.contains(&envelope.run) {
                gone.push(envelope.run.clone());
            }
        }
        for run in gone {
            self.commit(Change::RunGone {
                host: id.clone(),
                run,
            });
        }
        if !presence.is_online() {
            self.change_presence(
                id,
                Presence {
                    contact: Contact::Online,
                    since: self.now(),
                    ..presence
                },
            );
        }
    }

    pub(super) fn record(
        &mut self,
        host: &MemberId,
        connection: ConnectionId,
        signed: Signed<Record>,
    ) -> Result<(), Problem> {
        let Record {
            request,
            run,
            at,
            follows,
            ..
        } = self.read(&signed, host, MAX_FRAME_BYTES)?;
        let pass = self.hosts.presence(host).and_then(|presence| presence.pass);
        let stored = StoredRecord {
            host: host.clone(),
            pass,
            record: signed,
        };
        let record = AuditRecord {
            stored_at: self.steady(),
            request,
            run,
            made_at: at,
            follows,
            stored,
        };
        self.emit(Effect::Record { record, connection });
        Ok(())
    }

    pub(super) fn forget_runs_done_before(&mut self, time: Millis) {
        let mut old = Vec::new();
        for (host, _) in self.hosts.iter() {
            for (_, run) in self.finished_runs(host).take_while(|(at, _)| *at < time) {
                old.push(Change::RunGone {
                    host: host.clone(),
                    run: run.clone(),
                });
            }
        }
        for change in old {
            self.commit(change);
        }
        self.forget_emptied_hosts();
    }

    pub(super) fn set_run(&mut self, host: &MemberId, report: Report) {
        let Some(contact) = self.hosts.get(host).map(|host| host.presence().contact) else {
            return;
        };
        let envelope = report.envelope.clone();
        let id = &envelope.run;
        let is_from_the_store = self.step.source == Source::Store;
        let known = self.hosts.run(host, id);
        if let Some(known) = known.filter(|known| known.counter() >= report.counter) {
            if known.counter() == report.counter && !is_from_the_store {
                self.set_confirmed(host, id, true);
            }
            return;
        }
        let run = HeldRun::new(report, known.and_then(HeldRun::mark).cloned());
        // The store may be an old backup, and the block long answered. A busy host that stays away is paged as silent.
        let may_be_over = is_from_the_store && contact != Contact::Online && envelope.busy;
        self.set_confirmed(host, id, !may_be_over);
        self.send_to_devices(run.frame());
        let before = self.hosts.insert_run(host, run);
        let alerts_before = before
            .as_ref()
            .map_or(&[][..], |run| &run.envelope().alerts);
        if envelope.alerts != alerts_before {
            let alerts = Alerts {
                project: envelope.project,
                attended: envelope.attended,
                open: envelope.alerts,
            };
            self.page(Event::Alerts {
                host: host.clone(),
                run: id.clone(),
                alerts,
                is_news: !is_from_the_store,
            });
        }
        self.place_mark(host, id);
        if contact == Contact::Offline {
            self.watch_for_silence(host);
        }
    }

    pub(super) fn set_confirmed(&mut self, host: &MemberId, run: &RunId, confirmed: bool) {
        if self.hosts.set_confirmed(host, run, confirmed) {
            self.page(Event::Confirmed {
                host: host.clone(),
                run: run.clone(),
                confirmed,
            });
        }
    }

    pub(super) fn drop_run(&mut self, host: &MemberId, run: &RunId) {
        if self.hosts.run(host, run).is_some() {
            self.take_run(host, run);
            self.send_to_devices(frame(&FromRelay::RunGone {
                host: host.clone(),
                run: run.clone(),
            }));
            self.watch_for_silence(host);
        }
    }

    /// Removes a run and ends its alerts, without telling the devices.
    pub(super) fn take_run(&mut self, host: &MemberId, id: &RunId) {
        let Some(run) = self.hosts.remove_run(host, id) else {
            return;
        };
        self.delete(Key::new(Kind::Run, host, id.as_str()));
        if run.mark().is_some() {
            self.delete(Key::new(Kind::Mark, host, id.as_str()));
        }
        let alerts = Alerts {
            project: run.envelope().project.clone(),
            attended: false,
            open: Vec::new(),
        };
        self.page(Event::Alerts {
            host: host.clone(),
            run: id.clone(),
            alerts,
            is_news: false,
        });
        self.set_confirmed(host, id, true);
    }
}

fn paging_alerts(envelope: &Envelope) -> impl Iterator<Item = &Alert> {
    envelope
        .alerts
        .iter()
        .filter(|alert| !alert.quiet || alert.begun_by.is_some())
}
