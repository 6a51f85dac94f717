//! What each step does to its run, and what must be read before it.

use super::lanes::{Next, Ready, Step};
use super::{Effect, PeerId, Reading, Ticket, Tracker};
use crate::event::{Event, Report};
use crate::run::RunEffect;
use crate::{Change, Introduction, Project, Run, refused};
use beckon_protocol::ids::RunId;
use beckon_protocol::order::{Act, Verdict, Verified};

pub const STEERING_IS_OFF: &str =
    "Steering is off on this host. Turn it on there, with `agent-bridge steer on`.";

impl Tracker {
    /// Takes the run's steps, up to one that has to wait.
    pub(super) fn advance(&mut self, id: &RunId) {
        loop {
            let run = self.runs.get(id);
            let has_waiter = |peer| self.hooks.waiters().any(|(_, waiter)| waiter == peer);
            match self.lanes.next(id, self.context.now, |step| {
                reading_before(step, run?, has_waiter)
            }) {
                Next::Read(reading) => {
                    return self.effects.push(Effect::Read {
                        run: id.clone(),
                        reading,
                    });
                }
                Next::Take(ready) => self.take(id, ready),
                Next::Wait => return,
            }
        }
    }

    fn take(
        &mut self,
        id: &RunId,
        Ready {
            step,
            was_read,
            words,
        }: Ready,
    ) {
        let context = self.context;
        let now = context.now;
        match step {
            Step::Report {
                peer,
                report,
                sender,
            } => self.take_report(peer, report, &sender),
            Step::FollowUp { .. } | Step::RoutineLook if was_read => {}
            Step::FollowUp { .. } | Step::RoutineLook => {
                self.update(id, |run| run.looked_unread(context))
            }
            // What it was given would count as delivered, or as allowed.
            Step::Carry { peer, .. }
            | Step::Listen { peer, .. }
            | Step::AtPrompt { peer, .. }
            | Step::Pass { peer, .. }
                if self.lanes.has_left(id, peer) => {}
            Step::Carry { peer, carrier } => {
                let steer = self
                    .runs
                    .update(id, |run| run.carry(carrier, now))
                    .flatten();
                self.effects.push(
                    steer.map_or(Effect::Release(peer), |steer| Effect::Steer { peer, steer }),
                );
            }
            Step::AtPrompt { peer, prompt } => {
                let keystroke = self
                    .runs
                    .update(id, |run| run.next_keystroke(prompt, now))
                    .flatten();
                self.effects.push(match keystroke {
                    Some(keystroke) => Effect::Press { peer, keystroke },
                    None => Effect::Release(peer),
                });
            }
            Step::Listen { peer, .. } if !self.steers => self.effects.push(Effect::Release(peer)),
            Step::Listen { peer, during_turns } => {
                self.release_listener(id);
                self.hooks.add_listener(id.clone(), peer);
                self.update(id, |run| run.listen(Some(during_turns), now));
            }
            Step::Pass {
                peer,
                at,
                subagent,
                asked,
            } => {
                let request = asked.id.clone();
                self.update(id, |run| {
                    run.handle(Event::AutoApproved(asked), subagent.as_ref(), at, context)
                });
                self.effects.push(Effect::Passed {
                    peer,
                    run: id.clone(),
                    request,
                });
            }
            Step::Closed(peer) => self.hook_has_left(id, peer),
            Step::Order { ticket, order } => self.obey(ticket, &order, words),
            // Where its files could be read, that has ended it.
            Step::Exited(status) => self.update(id, |run| {
                if !run.is_done() {
                    run.handle(
                        Event::Exited {
                            exit: run.unseen_exit(status),
                        },
                        None,
                        now,
                        context,
                    );
                }
            }),
            Step::AgentLeft => self.update(id, |run| run.agent_left(now)),
        }
        self.update(id, |_| ());
    }

    pub(super) fn take_report(&mut self, peer: PeerId, report: Report, sender: &Introduction) {
        let context = self.context;
        let known = self
            .runs
            .run_for(&report)
            .or_else(|| self.runs.host_of_guest(&report.origin, sender));
        let id = match known.map(|run| run.id().clone()) {
            Some(id) => id,
            None => {
                let Some(id) = self.runs.place(&report, sender, context) else {
                    return self.effects.push(Effect::Release(peer));
                };
                // One that listens from the process which a conversation has left can carry nothing to it.
                self.release_listener(&id);
                self.effects.push(Effect::Watch(id.clone()));
                id
            }
        };
        let mut is_waiting = false;
        let mut may_have_moved = self
            .runs
            .get(&id)
            .is_some_and(|run| *run.project() == Project::default());
        let mut holds_card = may_have_moved;
        for event in &report.events {
            match event {
                Event::Asked(asked) => {
                    if asked.wait > 0 {
                        self.hooks.expect(peer, &id);
                        self.hooks.add_waiter(asked.id.clone(), id.clone(), peer);
                    }
                    self.effects.push(Effect::Asked(id.clone()));
                    is_waiting = true;
                }
                Event::Waiting { .. } => is_waiting = true,
                Event::Screen(sight) => self.effects.push(Effect::Screen {
                    run: id.clone(),
                    sight: sight.clone(),
                }),
                Event::ToolStarted(_) | Event::Output { .. } | Event::Tail { .. } => {}
                // A branch changes by a tool's doing, or between turns.
                _ => may_have_moved = true,
            }
        }
        let cwd = self.runs.get(&id).map(|run| run.origin().cwd.clone());
        self.update(&id, |run| run.report(report, context));
        let has_moved = self.runs.get(&id).map(|run| &run.origin().cwd) != cwd.as_ref();
        if has_moved {
            self.update(&id, Run::forget_project);
        }
        holds_card |= is_waiting || has_moved;
        if is_waiting || may_have_moved || holds_card {
            let reading = if is_waiting {
                Reading::ProjectAndEvidence
            } else {
                Reading::Project
            };
            self.lanes.push_front(
                &id,
                Step::FollowUp {
                    reading,
                    holds_card,
                },
                context.now,
            );
            self.to_advance.push(id);
        }
    }

    fn hook_has_left(&mut self, id: &RunId, peer: PeerId) {
        let now = self.context.now;
        for (request, run, _) in self.hooks.take_waiters(|waiter| waiter == peer) {
            tracing::info!(%run, %request, "a hook has stopped waiting");
            self.update(&run, |run| run.hook_ended(&request, now));
        }
        if self.hooks.listener(id) == Some(peer) {
            self.release_listener(id);
        }
    }

    fn obey(&mut self, ticket: Ticket, order: &Verified, words: Option<String>) {
        let id = order.run();
        // An answer must not be taken for a hook that has left since the order came.
        let mut departed = Vec::new();
        for step in self.lanes.steps(id) {
            if let Step::Closed(peer) = step {
                departed.push(*peer);
            }
        }
        for peer in departed {
            self.hook_has_left(id, peer);
        }

        let now = self.context.now;
        let verdict = match order.act() {
            Act::Answer { .. } => self.runs.update(id, |run| run.answer(order, now)),
            Act::Reveal { request } => self.runs.get(id).map(|run| run.reveal(request)),
            Act::Context => self.runs.get(id).map(|_| match words {
                Some(text) => Verdict::Text { text },
                None => refused("The agent has written nothing that this host can read."),
            }),
            // These are about files and programs, which are the daemon's.
            Act::Read { .. } | Act::Launchers | Act::Start { .. } => None,
            Act::Message { .. } | Act::Stop { .. } | Act::Resume { .. } if !self.steers => {
                Some(refused(STEERING_IS_OFF))
            }
            Act::Message { nonce, text } => self
                .runs
                .update(id, |run| run.send_message(nonce, text, order.device(), now)),
            Act::TakeBack { message } => self.runs.update(id, |run| run.take_back(message)),
            Act::Resume { nonce } => match self.runs.update(id, |run| run.spend(nonce)) {
                Some(Ok(())) => {
                    return self.effects.push(Effect::Resume {
                        ticket,
                        run: id.clone(),
                        nonce: nonce.clone(),
                        device: order.device().clone(),
                    });
                }
                spent => spent.and_then(Result::err),
            },
            Act::Stop { nonce } => self.runs.update(id, |run| run.stop(nonce, order, now)),
            Act::TurnOff { nonce, switch } => match self.runs.update(id, |run| run.spend(nonce)) {
                Some(Ok(())) => {
                    return self.effects.push(Effect::TurnOff {
                        ticket,
                        switch: *switch,
                    });
                }
                spent => spent.and_then(Result::err),
            },
        };
        self.pass_on_effects(Some(ticket));
        let verdict = verdict.unwrap_or_else(|| refused("This host no longer knows that run."));
        self.effects.push(Effect::Verdict { ticket, verdict });
    }

    pub(super) fn release_listener(&mut self, id: &RunId) {
        if let Some(peer) = self.hooks.take_listener(id) {
            self.effects.push(Effect::Release(peer));
            let now = self.context.now;
            self.update(id, |run| run.listen(None, now));
        }
    }

    pub(super) fn change(&mut self, id: &RunId, change: Change) {
        let context = self.context;
        self.update(id, |run| run.change(change, context));
    }

    pub(super) fn update(&mut self, id: &RunId, change: impl FnOnce(&mut Run)) {
        self.runs.update(id, change);
        self.pass_on_effects(None);
    }

    /// `ticket` is of the order that has brought them about, if one has. Nothing else can give a hook an answer.
    pub(super) fn pass_on_effects(&mut self, ticket: Option<Ticket>) {
        for (run, effect) in self.runs.take_effects() {
            let effect = match effect {
                RunEffect::Reply(request, choice) => {
                    let Some(peer) = self.hooks.take_waiter(&request, &run) else {
                        continue;
                    };
                    match choice.zip(ticket) {
                        Some((choice, ticket)) => Effect::Answer {
                            peer,
                            run,
                            request,
                            choice,
                            ticket,
                        },
                        None => Effect::Release(peer),
                    }
                }
                RunEffect::Steer(steer) => {
                    let Some(peer) = self.hooks.take_listener(&run) else {
                        continue;
                    };
                    Effect::Steer { peer, steer }
                }
                RunEffect::Record(request, audit) => Effect::Record {
                    run,
                    request,
                    audit,
                },
                RunEffect::Sequel(request, audit) => Effect::Sequel {
                    run,
                    request,
                    audit,
                },
                RunEffect::Announce(text) => Effect::Announce { run, text },
                RunEffect::EndCalls { since } => Effect::EndCalls { run, since },
                RunEffect::EndCommand => Effect::EndCommand(run),
            };
            self.effects.push(effect);
        }
    }
}

fn reading_before(step: &Step, run: &Run, has_waiter: impl Fn(PeerId) -> bool) -> Option<Reading> {
    match step {
        Step::FollowUp { reading, .. } if !run.is_done() => Some(*reading),
        Step::FollowUp { .. } => Some(Reading::Project),
        Step::Order { order, .. } if *order.act() == Act::Context => Some(Reading::LastWords),
        // Its terminal and its transcript are not read once it is done.
        _ if run.is_done() => None,
        Step::Report { report, .. }
            if report
                .events
                .iter()
                .any(|event| matches!(event, Event::Exited { .. })) =>
        {
            Some(Reading::Evidence)
        }
        // It could settle a request, whose record says whether the keyboard did.
        Step::Report { .. } if run.wants_each_input() => Some(Reading::Keys),
        // Only a key tells a person's prompt from a timer's.
        Step::Report { report, .. }
            if report
                .events
                .iter()
                .any(|event| matches!(event, Event::Prompted { text: Some(_) })) =>
        {
            Some(Reading::Keys)
        }
        // The keyboard may have been first, or a dialog may have opened.
        Step::Order { .. } | Step::AtPrompt { .. } | Step::RoutineLook => Some(Reading::Evidence),
        Step::Closed(peer) if has_waiter(*peer) => Some(Reading::Evidence),
        // The error that it exited on may be told only in its transcript.
        Step::Exited(status) => Some(Reading::End(*status)),
        Step::Report { .. }
        | Step::Closed(_)
        | Step::Carry { .. }
        | Step::Listen { .. }
        | Step::Pass { .. }
        | Step::AgentLeft => None,
    }
}
