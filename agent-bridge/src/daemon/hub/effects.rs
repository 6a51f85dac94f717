//! Carrying out what the tracker has decided.

use super::Hub;
use crate::daemon::answers::Taken;
use crate::daemon::probe::Setting;
use crate::daemon::processes;
use crate::ipc::Response;
use crate::launch::Cause;
use crate::sys::config::Config;
use crate::sys::{clock, terminal};
use beckon_protocol::card::Switch;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::order::Verdict;
use beckon_tracker::{Change, Effect, Input, PeerId, Reading, Run, refused};

impl Hub {
    pub(super) fn carry_out(&mut self, effects: Vec<Effect>) {
        self.write_first(&effects);
        for effect in effects {
            self.apply(effect);
        }
    }

    /// Answers and audit records reach the disk before anyone hears of them, so the daemon's death can lose neither.
    fn write_first(&mut self, effects: &[Effect]) {
        let now = clock::now();
        let records = self.audit.sign(effects, &self.link, now);
        for effect in effects {
            let Effect::Answer {
                peer,
                run,
                request,
                ticket,
                ..
            } = effect
            else {
                continue;
            };
            let Some(parcel) = self.orders.parcel(*ticket).cloned() else {
                tracing::info!(%run, %request, "a standing approval has answered");
                self.saved.write_ahead(self.tracker.runs(), run);
                continue;
            };
            tracing::info!(%run, %request, "a device has answered");
            let record = records
                .iter()
                .find(|(id, _)| id == request)
                .map(|(_, record)| record.clone());
            self.answers.keep(
                request,
                &Taken {
                    run: run.clone(),
                    parcel,
                    record,
                },
                *peer,
            );
            self.saved.write_ahead(self.tracker.runs(), run);
        }
        for record in records {
            self.audit.keep(record, now);
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Read { run, reading } => self.read(run, reading),
            Effect::Answer {
                peer,
                request,
                choice,
                ticket,
                ..
            } => {
                if let Some(order) = self.orders.signed(ticket) {
                    self.peers.give_receipt(peer, order);
                }
                if let Some(hook) = self.peers.get(peer) {
                    self.audit.answer(request, hook, choice);
                }
            }
            Effect::Steer { peer, steer } => self.peers.respond(peer, Response::Steer(steer)),
            Effect::Press { peer, keystroke } => {
                self.peers.respond(peer, Response::Press(keystroke))
            }
            Effect::Resume {
                ticket,
                run,
                nonce,
                device,
            } => {
                if let Some(verdict) = self.resume(ticket, run, Cause { nonce, device }) {
                    self.orders.conclude(ticket, verdict);
                }
            }
            Effect::EndCalls { run, since } => {
                if let Some(run) = self.live_run(&run) {
                    processes::end_calls(run, since);
                }
            }
            Effect::Release(peer) => self.peers.respond(peer, Response::Released),
            Effect::Abandon(peer) => {
                let reason = self.link.dead().map(str::to_owned);
                self.peers
                    .respond(peer, reason.map_or(Response::Released, Response::Warning));
            }
            Effect::Passed { peer, run, request } => self.confirm_pass(peer, run, request),
            Effect::Record { .. } | Effect::Sequel { .. } => {}
            Effect::Verdict { ticket, verdict } => self.orders.conclude(ticket, verdict),
            Effect::TurnOff { ticket, switch } => {
                let verdict = self.turn_off(switch);
                self.orders.conclude(ticket, verdict);
            }
            Effect::Asked(run) => {
                if let Some((run, warning)) = self.live_run(&run).zip(self.link.undeliverable()) {
                    processes::notify(run, &warning);
                }
            }
            Effect::Announce { run, text } => {
                if let Some(run) = self.live_run(&run) {
                    processes::notify(run, &text);
                }
                terminal::notify_desktop(&text);
            }
            Effect::Screen { run, sight } => {
                let guess = self
                    .tracker
                    .runs()
                    .get(&run)
                    .and_then(|run| self.guesses.guess(run, sight, &self.home));
                if let Some(guess) = guess {
                    self.tell(Input::Change(run, Change::Guessed(guess)));
                }
            }
            Effect::EndCommand(run) => {
                if let Some(run) = self.live_run(&run) {
                    processes::end_command(run);
                }
            }
            Effect::Watch(run) => {
                if let Some(run) = self.live_run(&run) {
                    processes::watch(run, &self.inputs);
                }
            }
            Effect::Changed(run) => {
                self.changed.insert(run);
            }
        }
    }

    fn live_run(&self, id: &RunId) -> Option<&Run> {
        self.tracker.runs().get(id).filter(|run| !run.is_done())
    }

    fn read(&mut self, id: RunId, reading: Reading) {
        let setting = Setting {
            home: self.home.clone(),
            tick: self.settings.config().tick_seconds.0,
            screen: self.guesses.still_screen(&id).map(str::to_owned),
        };
        let files = self
            .tracker
            .runs()
            .get(&id)
            .and_then(|run| self.supervisor.root_of(run));
        let draft = self
            .tracker
            .draft(std::slice::from_ref(&id), self.context());
        self.probes
            .start(id, reading, draft, setting, files, &self.inputs);
    }

    /// Tells the hook whether the pass is recorded. If it is not, the agent asks as usual.
    fn confirm_pass(&mut self, hook: PeerId, run: RunId, request: RequestId) {
        // A hook that has given up has approved nothing, and the record must not say that it did.
        if self.audit.is_on_disk(&request) && !self.peers.has_left(hook) {
            return self.peers.respond(hook, Response::Taken);
        }
        self.audit.withdraw(&request);
        self.tell(Input::Change(run, Change::PassForgotten(request)));
        self.peers.respond(hook, Response::Released);
    }

    fn turn_off(&mut self, switch: Switch) -> Verdict {
        let key = match switch {
            Switch::AutoApprove => "auto_approve",
            Switch::Jev => "jev",
        };
        let written = Config::set(&self.home, key, false);
        self.load_config();
        written.map_or_else(|error| refused(&format!("{error:#}")), |()| Verdict::Done)
    }
}
