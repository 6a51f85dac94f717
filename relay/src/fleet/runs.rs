//! Each host's runs, and the marks on them. One update costs the same however many runs there are.

use super::hosts::Presence;
use super::{Change, Fleet};
use crate::flow::outbox::{Frame, Outbox, frame};
use crate::pager::{Alerts, Event};
use crate::store::{Row, Table};
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::{MemberId, RequestId, RunId};
use beckon_protocol::page::{MAX_PUSH_BYTES, Summary};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::{Envelope, Mark, Reason, State, Update};
use beckon_protocol::wire::{FromRelay, MAX_ALERTS_PER_RUN, MAX_RUNS_PER_HOST};
use beckon_protocol::{MAX_FRAME_BYTES, Millis};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap, HashSet};

/// All of a host's cards: the most runs that it may have, at a large card each.
const MAX_HOST_BYTES: usize = 128 * 1024 * 1024;
const MAX_FLEET_BYTES: usize = 1024 * 1024 * 1024;
/// What an open alert counts as beside its card, for its page to each device.
const ALERT_BYTES: usize = 4096;
/// A mark with a long name is under 2 KB.
const MAX_MARK_BYTES: usize = 8 * 1024;

/// A row of `runs`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    /// When it came, by the steady clock.
    at: Millis,
    counter: u64,
    pub envelope: Envelope,
    pub update: Signed<Update>,
    summaries: Vec<(RequestId, Signed<Summary>)>,
}

pub struct Run {
    pub at: Millis,
    counter: u64,
    pub envelope: Envelope,
    /// The `run` message for devices.
    frame: Frame,
    summaries: Vec<(RequestId, Signed<Summary>)>,
    mark: Option<(Mark, Signed<Mark>)>,
}

impl Run {
    pub fn frames(&self) -> impl Iterator<Item = Frame> {
        let mark = self.mark.as_ref().map(|(_, mark)| frame(&FromRelay::Mark { mark: mark.clone() }));
        [self.frame.clone()].into_iter().chain(mark)
    }

    pub fn summary(&self, alert: &RequestId) -> Option<&Signed<Summary>> {
        self.summaries.iter().find(|(id, _)| id == alert).map(|(_, summary)| summary)
    }

    fn bytes(&self) -> usize {
        self.frame.len() + alert_bytes(&self.envelope, &self.summaries)
    }

    /// As the app counts: each open request, or else the run itself if it is stuck.
    fn waiting(&self) -> u32 {
        let Envelope { state, alerts, .. } = &self.envelope;
        let requests = alerts.iter().filter(|alert| alert.reason == Reason::Blocked).count() as u32;
        let pages_a_stall = alerts.iter().any(|alert| alert.reason == Reason::Stalled && !alert.quiet);
        requests.max(u32::from(pages_a_stall || matches!(state, State::Blocked | State::Stalled)))
    }

    /// The report that it was made from.
    fn report(&self) -> Option<Report> {
        let FromRelay::Run { update } = serde_json::from_str(&self.frame).ok()? else { return None };
        let Self { at, counter, envelope, summaries, .. } = self;
        Some(Report { at: *at, counter: *counter, envelope: envelope.clone(), update, summaries: summaries.clone() })
    }
}

#[derive(Default)]
pub struct Runs {
    /// Boxed, since most hosts have a few runs and a map keeps room for more.
    pub by_id: HashMap<RunId, Box<Run>>,
    /// Oldest first.
    done: BTreeSet<(Millis, RunId)>,
    pub busy: u32,
    /// Those whose pages wait for the host's word.
    pub unconfirmed: BTreeSet<RunId>,
    bytes: usize,
}

impl Runs {
    /// For a card of this size, in a fleet whose cards come to `fleet_bytes`. One that is no larger always fits.
    fn has_room(&self, run: &RunId, bytes: usize, fleet_bytes: usize) -> Result<(), Problem> {
        let known = self.by_id.get(run);
        let growth = bytes.saturating_sub(known.map_or(0, |known| known.bytes()));
        let limit = if known.is_none() && self.by_id.len() >= MAX_RUNS_PER_HOST {
            format!("a host has at most {MAX_RUNS_PER_HOST} runs")
        } else if growth > 0 && self.bytes + growth > MAX_HOST_BYTES {
            format!("a host has at most {} MB of cards", MAX_HOST_BYTES >> 20)
        } else if growth > 0 && fleet_bytes + growth > MAX_FLEET_BYTES {
            format!("a fleet has at most {} MB of cards", MAX_FLEET_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(Problem::new(Code::Limit, format!("no room: {limit}; end some runs")))
    }
}

impl Fleet {
    pub(super) fn report(
        &mut self,
        host: &MemberId,
        update: &Signed<Update>,
        summaries: Vec<Signed<Summary>>,
    ) -> Result<(), Problem> {
        let Update { counter, envelope, .. } = self.read(update, host, MAX_FRAME_BYTES)?;
        if envelope.alerts.len().max(summaries.len()) > MAX_ALERTS_PER_RUN {
            return Err(Problem::new(Code::Limit, format!("a run has at most {MAX_ALERTS_PER_RUN} alerts at once")));
        }
        if self.run(host, &envelope.run).is_some_and(|known| known.counter >= counter) {
            return Ok(());
        }
        self.has_room_to_store()?;
        // A summary that cannot be used is left out: the page then says less, but is sent.
        let usable = |summary| Some((self.read::<Summary>(&summary, host, MAX_PUSH_BYTES).ok()?.alert, summary));
        let summaries: Vec<_> = summaries.into_iter().filter_map(usable).collect();
        self.make_room(host, &envelope.run, update.as_str().len() + alert_bytes(&envelope, &summaries))?;
        let report = Report { at: self.steady, counter, envelope, update: update.clone(), summaries };
        // Before the others are told: one that then read the store without this run would take it for gone.
        self.save_run(host, &report);
        self.commit(Change::Report { host: host.clone(), report });
        Ok(())
    }

    /// Finished runs give way, oldest first, unless they are locked.
    fn make_room(&mut self, host: &MemberId, run: &RunId, bytes: usize) -> Result<(), Problem> {
        while let Some(runs) = self.hosts.get(host).map(|host| &host.runs) {
            let Err(problem) = runs.has_room(run, bytes, self.bytes) else { break };
            let oldest = match self.finished_runs(host).next() {
                Some((_, run)) => Some((host, run)),
                // Only the fleet is full, which sandboxes that have gone must not keep it.
                None if runs.has_room(run, bytes, 0).is_ok() => self.oldest_run_of_displaced_hosts(),
                None => None,
            };
            let (host, run) = oldest.ok_or(problem)?;
            self.commit(Change::RunGone { host: host.clone(), run: run.clone() });
        }
        Ok(())
    }

    /// Those that are not locked, oldest first, each with when it ended.
    fn finished_runs<'a>(&'a self, host: &'a MemberId) -> impl Iterator<Item = &'a (Millis, RunId)> {
        let done = self.hosts.get(host).into_iter().flat_map(|host| &host.runs.done);
        done.filter(move |(_, run)| !self.is_locked(host, run))
    }

    fn oldest_run_of_displaced_hosts(&self) -> Option<(&MemberId, &RunId)> {
        let displaced = self.hosts.iter().filter(|(_, host)| host.presence.displaced);
        let oldest = displaced.filter_map(|(id, _)| Some((self.finished_runs(id).next()?, id))).min();
        oldest.map(|((_, run), host)| (host, run))
    }

    pub(super) fn is_locked(&self, host: &MemberId, run: &RunId) -> bool {
        match self.run(host, run).and_then(|run| run.mark.as_ref()) {
            Some((mark, _)) => mark.locked,
            None => self.unplaced.has_unreadable_mark(host, run),
        }
    }

    pub(super) fn synced(&mut self, host: &MemberId, runs: Vec<RunId>) {
        let listed: HashSet<_> = runs.into_iter().collect();
        let known = self.hosts.get(host).into_iter().flat_map(|host| &host.runs.by_id);
        let unlisted = known.filter(|(id, run)| run.envelope.state != State::Done && !listed.contains(id));
        for run in unlisted.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.commit(Change::RunGone { host: host.clone(), run });
        }
        if self.hosts.get(host).is_some_and(|host| !host.presence.online) {
            self.change_presence(host, |before, since| Presence { online: true, since, ..before.clone() });
        }
    }

    /// The time is the steady clock's.
    pub fn forget_runs_done_before(&mut self, time: Millis) {
        let mut old = Vec::new();
        for host in self.hosts.keys() {
            for (_, run) in self.finished_runs(host).take_while(|(at, _)| *at < time) {
                old.push(Change::RunGone { host: host.clone(), run: run.clone() });
            }
        }
        for change in old {
            self.commit(change);
        }
        self.forget_emptied_hosts();
    }

    pub(super) fn run(&self, host: &MemberId, run: &RunId) -> Option<&Run> {
        self.hosts.get(host)?.runs.by_id.get(run).map(Box::as_ref)
    }

    pub(super) fn set_run(&mut self, host: &MemberId, report: Report) {
        let id = report.envelope.run.clone();
        let Some(is_online) = self.hosts.get(host).map(|host| host.presence.online) else { return };
        let is_from_the_store = self.source.is_none();
        if let Some(known) = self.run(host, &id).filter(|known| known.counter >= report.counter) {
            if known.counter == report.counter && !is_from_the_store {
                self.set_confirmed(host, &id, true);
            }
            return;
        }
        // The store may be an old backup, and the block long answered. A busy host that stays away is paged as silent.
        let may_be_over = is_from_the_store && !is_online && report.envelope.busy;
        self.set_confirmed(host, &id, !may_be_over);
        let Report { at, counter, envelope, update, summaries } = report;
        let frame = frame(&FromRelay::Run { update });
        self.to_devices(&frame);
        let (alerts_before, mark) =
            self.unlist(host, &id).map(|run| (run.envelope.alerts, run.mark)).unwrap_or_default();
        if envelope.alerts != alerts_before {
            let Envelope { project, attended, alerts: open, .. } = envelope.clone();
            let (alerts, is_news) = (Alerts { project, attended, open }, self.source.is_some());
            self.page(Event::Alerts { host: host.clone(), run: id.clone(), alerts, is_news });
        }
        self.list(host, Run { at, counter, envelope, frame, summaries, mark });
        self.place_mark(host, &id);
        if self.hosts.get(host).is_some_and(|host| !host.presence.connected) {
            self.watch_for_silence(host);
        }
    }

    pub(super) fn confirm_runs(&mut self, host: &MemberId) {
        let unconfirmed = self.hosts.get(host).map(|host| host.runs.unconfirmed.clone());
        for run in unconfirmed.unwrap_or_default() {
            self.set_confirmed(host, &run, true);
        }
    }

    pub(super) fn set_confirmed(&mut self, host: &MemberId, run: &RunId, confirmed: bool) {
        let Some(unconfirmed) = self.hosts.get_mut(host).map(|host| &mut host.runs.unconfirmed) else { return };
        let is_news = if confirmed { unconfirmed.remove(run) } else { unconfirmed.insert(run.clone()) };
        if is_news {
            self.page(Event::Confirmed { host: host.clone(), run: run.clone(), confirmed });
        }
    }

    pub(super) fn store_run_again(&self, host: &MemberId, run: &Run) {
        let id = run.envelope.run.as_str();
        if let Some(report) = run.report() {
            self.save(Table::Runs, host, id, run.counter, &report);
        }
        if let Some((mark, signed)) = &run.mark {
            self.save(Table::Marks, host, id, mark.counter, signed);
        }
    }

    /// A card that begins or ends a run or a block is stored at once. Any other may be overtaken by the next.
    fn save_run(&self, host: &MemberId, report: &Report) {
        let Envelope { run, state, .. } = &report.envelope;
        let pages =
            |envelope: &Envelope| envelope.alerts.iter().filter(|alert| !alert.quiet).cloned().collect::<Vec<_>>();
        let pages_alike = self.run(host, run).is_some_and(|known| pages(&known.envelope) == pages(&report.envelope));
        if pages_alike && *state != State::Done {
            let row = Row { version: report.counter, body: crate::to_json(report) };
            self.journal.rewrite(self.key(Table::Runs, host, run.as_str()), row);
        } else {
            self.save(Table::Runs, host, run.as_str(), report.counter, report);
        }
    }

    pub(super) fn drop_run(&mut self, host: &MemberId, run: &RunId) {
        if self.take_run(host, run).is_some() {
            self.to_devices(&frame(&FromRelay::RunGone { host: host.clone(), run: run.clone() }));
            self.watch_for_silence(host);
        }
    }

    /// Removes a run and ends its alerts, without telling the devices.
    pub(super) fn take_run(&mut self, host: &MemberId, id: &RunId) -> Option<()> {
        let run = self.unlist(host, id)?;
        self.delete(Table::Runs, host, id.as_str());
        if run.mark.is_some() {
            self.delete(Table::Marks, host, id.as_str());
        }
        let alerts = Alerts { project: run.envelope.project, attended: false, open: Vec::new() };
        self.page(Event::Alerts { host: host.clone(), run: id.clone(), alerts, is_news: false });
        self.set_confirmed(host, id, true);
        Some(())
    }

    fn list(&mut self, host: &MemberId, run: Run) {
        let Some(runs) = self.hosts.get_mut(host).map(|host| &mut host.runs) else { return };
        self.waiting += run.waiting();
        self.bytes += run.bytes();
        runs.bytes += run.bytes();
        runs.busy += u32::from(run.envelope.busy);
        runs.done.extend((run.envelope.state == State::Done).then(|| (run.at, run.envelope.run.clone())));
        runs.by_id.insert(run.envelope.run.clone(), Box::new(run));
    }

    fn unlist(&mut self, host: &MemberId, id: &RunId) -> Option<Run> {
        let runs = &mut self.hosts.get_mut(host)?.runs;
        let (id, run) = runs.by_id.remove_entry(id)?;
        self.waiting -= run.waiting();
        self.bytes -= run.bytes();
        runs.bytes -= run.bytes();
        runs.busy -= u32::from(run.envelope.busy);
        runs.done.remove(&(run.at, id));
        Some(*run)
    }

    pub(super) fn mark(&mut self, device: &MemberId, outbox: &Outbox, signed: Signed<Mark>) -> Result<(), Problem> {
        let Some(latest) = self.offer_mark(device, signed)? else { return Ok(()) };
        outbox.send(&FromRelay::Mark { mark: latest });
        Err(Problem::new(Code::Conflict, "another device changed that run first; try again"))
    }

    /// Takes a mark, or gives the one that its signer had yet to see.
    pub fn offer_mark(&mut self, device: &MemberId, signed: Signed<Mark>) -> Result<Option<Signed<Mark>>, Problem> {
        if !self.roster.member(device).is_ok_and(|member| member.grant.may_answer()) {
            return Err(Problem::new(Code::Forbidden, "a viewer cannot rename, lock or clear a run"));
        }
        let mark = self.read(&signed, device, MAX_MARK_BYTES)?;
        let run = self.run(&mark.host, &mark.run);
        let run = run.ok_or_else(|| Problem::new(Code::NotFound, "that run has left the list"))?;
        if let Some((_, latest)) = run.mark.as_ref().filter(|(latest, _)| latest.counter >= mark.counter) {
            return Ok(Some(latest.clone()));
        }
        self.commit(Change::Mark(signed));
        Ok(None)
    }

    pub(super) fn set_mark(&mut self, signed: Signed<Mark>) -> Option<()> {
        let mark = signed.unverified().ok()?;
        // Two relays may each take a mark with the same counter; both then keep the same one.
        let is_later =
            |(known, jws): &(Mark, Signed<Mark>)| (mark.counter, signed.as_str()) > (known.counter, jws.as_str());
        self.run(&mark.host, &mark.run).filter(|run| run.mark.as_ref().is_none_or(is_later))?;
        self.save(Table::Marks, &mark.host, mark.run.as_str(), mark.counter, &signed);
        self.to_devices(&frame(&FromRelay::Mark { mark: signed.clone() }));
        let run = self.hosts.get_mut(&mark.host)?.runs.by_id.get_mut(&mark.run)?;
        run.mark = Some((mark, signed));
        Some(())
    }
}

fn alert_bytes(envelope: &Envelope, summaries: &[(RequestId, Signed<Summary>)]) -> usize {
    envelope.alerts.len() * ALERT_BYTES + summaries.iter().map(|(_, summary)| summary.as_str().len()).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleets_cards_stop_at_a_gigabyte_even_on_a_host_with_room() {
        let has_room = |bytes| Runs::default().has_room(&RunId::random(), bytes, (1 << 30) - 100);
        assert_eq!(has_room(100), Ok(()));
        assert_eq!(has_room(101).unwrap_err().message, "no room: a fleet has at most 1024 MB of cards; end some runs");
    }
}
