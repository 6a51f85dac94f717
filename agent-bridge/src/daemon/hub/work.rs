//! The orders that are about a run's files, or start a program. Each is carried out on another thread.

use super::Hub;
use crate::daemon::input::Input;
use crate::daemon::readers::{READING_IS_OFF, as_verdict};
use crate::launch::{self, Cause, launchers};
use beckon_protocol::ids::{Nonce, RunId};
use beckon_protocol::order::{Act, Verdict, Verified};
use beckon_protocol::reading::{Launcher, Reading};
use beckon_redact::text;
use beckon_tracker::{Run, STEERING_IS_OFF, Ticket, check_message, refused};

const MAX_PATH_CHARS: usize = 300;

impl Hub {
    /// Gives back an order that is the tracker's.
    pub(super) fn take_up(&mut self, ticket: Ticket, order: Verified) -> Option<Verified> {
        let config = self.settings.config();
        let verdict = match order.act().clone() {
            Act::Read { .. } | Act::Context if !config.reading => Some(refused(READING_IS_OFF)),
            Act::Launchers | Act::Start { .. } if !config.steer => Some(refused(STEERING_IS_OFF)),
            Act::Read { query } => match self.tracker.runs().get(order.run()) {
                Some(run) => self.readers.ask(ticket, run, query, &self.inputs),
                None => Some(refused("This host no longer knows that run.")),
            },
            Act::Launchers => self.list_launchers(ticket),
            Act::Start { nonce, .. } if nonce != self.launch_nonce => {
                Some(refused(beckon_protocol::order::STALE_NONCE))
            }
            Act::Start {
                nonce,
                launcher,
                prompt,
                worktree,
            } => {
                self.launch_nonce = Nonce::random();
                let cause = Cause {
                    nonce,
                    device: order.device().clone(),
                };
                let home = self.home.clone();
                check_message(&prompt).err().or_else(|| {
                    self.conclude_later(ticket, move || {
                        started(launch::start(&home, cause, &launcher, &prompt, worktree))
                    })
                })
            }
            _ => return Some(order),
        };
        if let Some(verdict) = verdict {
            self.orders.conclude(ticket, verdict);
        }
        None
    }

    /// Gives the verdict, unless that comes later.
    pub(super) fn resume(&self, ticket: Ticket, id: RunId, cause: Cause) -> Option<Verdict> {
        let runs = self.tracker.runs();
        let ended = runs.get(&id).filter(|run| run.is_done());
        let Some((run, conversation)) =
            ended.and_then(|run| Some((run, run.conversation()?.clone())))
        else {
            return Some(refused(
                "Only an agent's run that has ended can be resumed.",
            ));
        };
        let has_it = |other: &Run| {
            other
                .conversation()
                .is_some_and(|its| its.session == conversation.session)
        };
        if runs.iter().any(|other| !other.is_done() && has_it(other)) {
            return Some(refused("Its conversation already goes on in another run."));
        }
        let home = self.home.clone();
        let folder = run.first_folder().to_owned();
        let used = run.launch().map(|launch| launch.launcher.clone());
        self.conclude_later(ticket, move || {
            started(launch::resume(
                &home,
                cause,
                id,
                &conversation,
                &folder,
                used.as_deref(),
            ))
        })
    }

    fn list_launchers(&self, ticket: Ticket) -> Option<Verdict> {
        let home = self.home.clone();
        let nonce = self.launch_nonce.clone();
        let shown = |launcher: &launchers::Launcher| Launcher {
            name: launcher.name.clone(),
            agent: launcher
                .agent()
                .map_or(&*launcher.agent, |agent| agent.title)
                .to_owned(),
            folder: text::excerpt(&launcher.folder.to_string_lossy(), MAX_PATH_CHARS),
            has_git: launcher.has_git(),
        };
        self.conclude_later(ticket, move || match launchers::load(&home) {
            Ok(launchers) => as_verdict(&Reading::Launchers {
                nonce,
                launchers: launchers.iter().map(shown).collect(),
            }),
            Err(error) => refused(&format!("Its launchers cannot be listed: {error:#}.")),
        })
    }

    /// So there is no verdict for now.
    fn conclude_later(
        &self,
        ticket: Ticket,
        work: impl FnOnce() -> Verdict + Send + 'static,
    ) -> Option<Verdict> {
        self.inputs
            .in_background(move |send| send(Input::Concluded(ticket, work())));
        None
    }
}

fn started(outcome: anyhow::Result<()>) -> Verdict {
    outcome.map_or_else(
        |error| refused(&format!("Nothing was started: {error:#}.")),
        |()| Verdict::Done,
    )
}
