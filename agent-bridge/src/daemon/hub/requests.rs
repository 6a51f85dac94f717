//! What hooks, wrappers and commands ask over the socket.

use super::Hub;
use crate::daemon::peers::Question;
use crate::daemon::socket::Peer;
use crate::daemon::{processes, route};
use crate::ipc::{Pass, Request, Response};
use crate::sys::clock;
use beckon_protocol::Millis;
use beckon_protocol::ids::RunId;
use beckon_tracker::event::{Event, Report};
use beckon_tracker::{Input, Introduction, Run};

impl Hub {
    pub(super) fn request(&mut self, peer: Peer, request: Request) {
        self.refresh_config();
        self.peers.add(&peer);
        let now = clock::now();
        match request {
            Request::Report(report) => self.report(&peer, *report, now),
            Request::Carry { origin, carrier } => self.tell(Input::Carry {
                peer: peer.id(),
                origin: *origin,
                carrier,
            }),
            Request::Listen {
                origin,
                during_turns,
            } => self.tell(Input::Listen {
                peer: peer.id(),
                origin: *origin,
                during_turns,
            }),
            Request::AtPrompt { origin, prompt } => self.tell(Input::AtPrompt {
                peer: peer.id(),
                origin: *origin,
                prompt,
            }),
            Request::AutoApproves(origin) => {
                let approves = &self.settings.config().auto_approve;
                let is_named = |run: &Run| approves.names_run(run.id().as_str(), run.started());
                peer.respond(yes_or_no(
                    self.tracker.runs().find(&origin).is_some_and(is_named),
                ));
            }
            Request::RecordPass(pass) => self.pass(&peer, *pass),
            Request::Reach => peer.respond(
                self.link
                    .undeliverable()
                    .map_or(Response::Released, Response::Warning),
            ),
            Request::Status => {
                // What became of restored runs would be found in a moment, but `status` may come sooner.
                for run in self.saved.take_restored() {
                    self.bring_up_to_date(run);
                }
                self.peers.ask(peer, Question::Status, now);
            }
            Request::Watch(ask) => {
                if ask.survey {
                    let dead = self
                        .tracker
                        .runs()
                        .iter()
                        .filter(|run| processes::has_died(run));
                    for run in dead.map(|run| run.id().clone()).collect::<Vec<_>>() {
                        self.tell(Input::Exited { run, status: None });
                    }
                }
                let context = self.context();
                self.supervisor
                    .look_at_everything(peer.id(), &ask, &mut self.tracker, context);
                self.peers.ask(peer, Question::Overview(ask), now);
            }
            Request::Doctor(asked) => {
                let pageable = self
                    .link
                    .status()
                    .and_then(|relay| relay.audience)
                    .map(|audience| audience.pageable);
                let checks = route::check(self.home.clone(), pageable, asked);
                tokio::spawn(async move { peer.respond(Response::Checks(checks.await)) });
            }
            Request::Reload => {
                self.link.load(&self.home, now);
                self.load_config();
                peer.respond(Response::Taken);
            }
            Request::Flush => self.peers.ask(peer, Question::Flush, now),
            Request::AwaitDeadLink => self.peers.watch_link(peer.id()),
            Request::Join(link) => self.join(link.0),
            Request::Stop => {}
        }
    }

    pub(super) fn answer_questions(&mut self, now: Millis) {
        if self.peers.next_deadline().is_none() {
            return;
        }
        let has_taken_all = self.tracker.is_settled();
        let is_settled = self.is_settled();
        let can_answer = |question: &Question| match question {
            Question::Status => has_taken_all,
            Question::Overview(_) | Question::Flush => is_settled,
        };
        for (peer, question) in self.peers.take_questions(can_answer, now) {
            match question {
                Question::Status => {
                    self.guesses.refresh(&self.home);
                    self.health.read_settings(now);
                    peer.respond(Response::Status(Box::new(self.status())));
                }
                Question::Overview(ask) => {
                    peer.respond(Response::Overview(Box::new(self.overview(peer.id(), &ask))))
                }
                Question::Flush => self.peers.await_connection(peer),
            }
        }
    }

    /// For those who wait to be told that the relay has everything, once the first attempt to connect has ended.
    pub(super) fn finish_flushes(&mut self) {
        if self.link.is_connecting() || self.cards.is_resending() {
            return;
        }
        let peers = self.peers.take_flushes();
        if peers.is_empty() {
            return;
        }
        self.saved.write_all(self.tracker.runs());
        let flushed = self.link.flush();
        tokio::spawn(async move {
            flushed.await;
            for peer in peers {
                peer.respond(Response::Taken);
            }
        });
    }

    fn report(&mut self, peer: &Peer, report: Report, now: Millis) {
        tracing::debug!(agent = report.origin.agent, events = ?kinds(&report), "a report");
        for event in &report.events {
            let Event::Asked(asked) = event else { continue };
            if asked.wait > 0 {
                peer.respond(Response::Taken);
                if self
                    .answers
                    .pass_on_inherited(&asked.id, peer, &self.link, &self.peers)
                {
                    return;
                }
            }
        }
        self.supervisor.reported(&report, now);
        let runs = self.tracker.runs();
        let mut sender = Introduction::default();
        if runs.run_for(&report).is_none() {
            sender = processes::introduce(&report, runs, &self.home);
            sender.served = self.supervisor.run_of_served(&report.origin, runs, now);
        }
        self.tell(Input::Report {
            peer: peer.id(),
            report,
            sender,
        });
    }

    fn pass(
        &mut self,
        hook: &Peer,
        Pass {
            origin,
            at,
            subagent,
            asked,
        }: Pass,
    ) {
        if self.link.signer().is_none() {
            // Only a host that is meant to be in no fleet keeps no record.
            hook.respond(yes_or_no(self.link.warning().is_none()));
        } else if hook.has_left() || self.audit.is_full() {
            hook.respond(Response::Released);
        } else {
            self.tell(Input::Pass {
                peer: hook.id(),
                origin,
                at,
                subagent,
                asked,
            });
        }
    }

    fn bring_up_to_date(&mut self, id: RunId) {
        match self.tracker.runs().get(&id) {
            Some(run) if processes::has_died(run) => self.tell(Input::Exited {
                run: id,
                status: None,
            }),
            Some(run) if !run.is_done() => self.tell(Input::Look(id)),
            _ => {}
        }
    }
}

fn yes_or_no(is_yes: bool) -> Response {
    if is_yes {
        Response::Taken
    } else {
        Response::Released
    }
}

/// The names of a report's events, with none of their text.
fn kinds(report: &Report) -> Vec<String> {
    let kind = |event| {
        Some(
            serde_json::to_value(event).ok()?["type"]
                .as_str()?
                .to_owned(),
        )
    };
    report.events.iter().filter_map(kind).collect()
}
