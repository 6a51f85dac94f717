//! A run as the relay and the devices are to see it, before sealing.

use super::desk::AT_DESK;
use super::open::{Open, Pause};
use super::{MAX_NAME_CHARS, Run};
use crate::event::Status;
use crate::guess::mark_guess;
use beckon_protocol::Millis;
use beckon_protocol::SECOND;
use beckon_protocol::card::{Card, Job, Live, Tool};
use beckon_protocol::ids::{Digest, LimitTag, ProjectTag};
use beckon_protocol::page::{Gist, MAX_GIST_BYTES};
use beckon_protocol::request::{Ask, Input, Request};
use beckon_protocol::update::{Alert, Envelope, Limit, Reason, State};
use beckon_protocol::wire::MAX_ALERTS_PER_RUN;
use beckon_redact::text;

const MAX_SETTLED_SHOWN: usize = 5;
const MAX_PATH_CHARS: usize = 300;
/// An agent may say until when its limit holds only a moment after it has told of the limit.
const TIME_FOLLOWS: Millis = SECOND;
const UNDELIVERED: &str = "Undelivered";
const UNVERIFIED: &str = "idle on background work that has shown no sign of life for 30 min";

impl Run {
    pub fn name(&self) -> String {
        let given = self
            .wrapped
            .as_ref()
            .filter(|wrapped| wrapped.named)
            .map(|wrapped| wrapped.id.clone());
        let command = || {
            Some(text::shorten(
                &self.wrapped.as_ref()?.command.join(" "),
                MAX_NAME_CHARS,
            ))
        };
        let job = || {
            let Job {
                repository,
                job,
                change,
            } = self.story.job().filter(|_| self.parent.is_none())?;
            let names: Vec<_> = [repository, job]
                .into_iter()
                .chain(change)
                .map(|part| &*part.name)
                .collect();
            Some(names.join(" · "))
        };
        given
            .or_else(job)
            .or_else(|| self.story.name().map(str::to_owned))
            .or_else(|| Some(self.launch()?.launcher.clone()))
            .or_else(command)
            .unwrap_or_default()
    }

    pub fn project_name(&self) -> String {
        text::line(&self.project.name, MAX_NAME_CHARS)
    }

    /// `agent` is the agent's name for people. What the host has turned on is the caller's to fill in.
    pub fn card(&self, agent: &str) -> Card {
        Card {
            name: self.name(),
            agent: agent.to_owned(),
            project: self.project_name(),
            site: self.project.site.clone(),
            branch: self
                .project
                .branch
                .as_ref()
                .map(|branch| text::line(branch, MAX_NAME_CHARS)),
            cwd: text::excerpt(&self.origin.cwd.to_string_lossy(), MAX_PATH_CHARS),
            mode: self.mode.clone(),
            started: self.started,
            guess: self.is_guessed(),
            trouble: self.trouble(),
            exit: self.exit,
            requests: self.open.iter().map(Open::request).collect(),
            settled: self
                .settled
                .iter()
                .skip(self.settled.len().saturating_sub(MAX_SETTLED_SHOWN))
                .cloned()
                .collect(),
            last_message: self.story.last_message().map(str::to_owned),
            last_paragraph: self.story.last_paragraph().map(str::to_owned),
            last_lines: Vec::new(),
            timeline: self.story.timeline(),
            nonce: self.steering.nonce(),
            steerable: false,
            stoppable: None,
            steering: Some(self.steering_view()),
            steered: self.steering.last_stop().cloned(),
            launch: self.launch().cloned(),
            job: self.story.job().cloned(),
            has_conversation: self.conversation().is_some(),
            has_output: self.output().is_some(),
            switches: Vec::new(),
        }
    }

    pub(super) fn trouble(&self) -> Option<String> {
        match self.state {
            State::Done => self.failure.clone(),
            State::Idle => self
                .background
                .unverified_since()
                .map(|_| UNVERIFIED.to_owned()),
            _ => self.stuck().map(|trouble| trouble.evidence),
        }
    }

    pub fn live(&self) -> Live {
        let current = self.calls.current();
        let tool = current.map(|running| Tool {
            name: running.call.tool.clone(),
            detail: running.call.detail.clone(),
            since: running.since,
        });
        Live {
            tool,
            ticks: self.ticks().iter().copied().collect(),
            ..self.background.live()
        }
    }

    pub fn envelope(&self, project: ProjectTag, limit: &LimitTag) -> Envelope {
        let mut alerts = self.alerts();
        for alert in &mut alerts {
            let pause = match &self.ending {
                Some(ending) => ending.pause,
                None => self
                    .open
                    .iter()
                    .find(|open| open.shown.id == alert.id)
                    .and_then(|open| open.pause),
            };
            alert.limit = pause.map(|pause| Limit {
                tag: limit.clone(),
                agent: Digest::of(self.origin.agent.as_bytes()),
                until: pause.until,
            });
        }
        Envelope {
            run: self.id.clone(),
            parent: self.parent.clone(),
            project,
            state: self.state,
            since: self.since,
            busy: !matches!(self.state, State::Idle | State::Done) || self.background.is_verified(),
            attended: self.desk.is_attended() && self.state == State::Blocked,
            alerts,
            at_desk: self.desk.at_desk(),
        }
    }

    /// Its alert waits, since the time is what tells one limit from another.
    pub(super) fn awaits_its_time(&self, open: &Open) -> bool {
        open.pause == Some(Pause { until: None })
            && self.schedule.looked < open.shown.since + TIME_FOLLOWS
    }

    /// Someone at its terminal can see that it is stuck. When they leave, the alert is no longer quiet.
    fn is_watched(&self) -> bool {
        !self.origin.unsupervised
            && self
                .desk
                .last_key()
                .is_some_and(|key| self.schedule.looked < key + AT_DESK)
    }

    /// An agent that has only come up under its wrapper has ended no turn.
    fn has_had_a_turn(&self) -> bool {
        self.typed_agent().is_none() || !self.is_bare() && self.turn.began().is_some()
    }

    pub(super) fn alerts(&self) -> Vec<Alert> {
        let alert = |name: &str, reason, since: Millis, quiet| {
            let id = format!("{}-{name}-{since}", self.id)
                .parse()
                .expect("its parts are letters and digits");
            Alert::new(id, reason, since, quiet)
        };
        let stall = |since| alert("Stalled", Reason::Stalled, since, self.is_watched());
        let mut alerts = Vec::new();
        match self.state {
            State::Blocked | State::Stalled => {
                for open in self.open.iter().filter(|open| !self.awaits_its_time(open)) {
                    let Request { id, since, .. } = &open.shown;
                    alerts.push(Alert::new(id.clone(), Reason::Blocked, *since, false));
                }
                alerts.extend(self.stuck().map(|stuck| stall(stuck.since)));
                // Notices come on top of the most requests, and the relay refuses an update with too many alerts.
                alerts.truncate(MAX_ALERTS_PER_RUN);
            }
            State::Done if self.story.is_note() => alerts.push(Alert {
                is_note: true,
                ..alert("Note", Reason::Done, self.since, false)
            }),
            State::Done => match self.ending.as_ref().filter(|ending| ending.pages) {
                Some(ending) => {
                    let failed = alert("Failed", Reason::Done, self.since, false);
                    alerts.push(Alert {
                        id: ending.notice.clone().unwrap_or(failed.id),
                        ..failed
                    });
                }
                None => alerts.push(alert("Done", Reason::Done, self.since, true)),
            },
            State::Idle => {
                let in_background = self.background.is_verified();
                let has_ended = in_background || self.stamps.status() != Some(Status::Busy);
                if let Some(since) = self.background.unverified_since() {
                    alerts.push(stall(since));
                } else if has_ended && self.since != self.started && self.has_had_a_turn() {
                    alerts.push(Alert {
                        begun_by: self.steering.to_page(in_background),
                        in_background,
                        ..alert("Idle", Reason::Idle, self.since, true)
                    });
                }
            }
            State::Working => {}
        }
        if let Some((message, _)) = self
            .undelivered()
            .filter(|_| matches!(self.state, State::Idle | State::Done))
        {
            alerts.push(Alert {
                begun_by: Some(message.shown.device.clone()),
                ..alert(UNDELIVERED, Reason::Stalled, message.ordered, true)
            });
        }
        alerts
    }

    /// An alert in words, within the size of a push.
    pub fn gist(&self, alert: &Alert) -> Gist {
        let request = self
            .open
            .iter()
            .map(|open| &open.shown)
            .find(|request| request.id == alert.id);
        let text = match (request, alert.reason) {
            (
                Some(Request {
                    subagent: Some(name),
                    title,
                    ..
                }),
                _,
            ) => format!("Subagent {name} asks: {title}"),
            (Some(request), _) => mark_guess(request.title.clone(), self.is_guessed()),
            (None, Reason::Idle) if self.is_guessed() => {
                mark_guess("It has gone quiet".to_owned(), true)
            }
            (None, Reason::Idle) => self
                .story
                .last_paragraph()
                .unwrap_or("Its turn is over.")
                .to_owned(),
            (None, Reason::Done) if alert.is_note => {
                self.story.last_paragraph().unwrap_or_default().to_owned()
            }
            (None, Reason::Done) => self.cause_of_end(),
            (None, _) => match self
                .undelivered()
                .filter(|_| alert.id.as_str().contains(UNDELIVERED))
            {
                Some((_, why)) => format!("Your message has not arrived. {why}"),
                None => self.trouble().unwrap_or_default(),
            },
        };
        let ask = request
            .filter(|request| is_plain_command(request))
            .map(|request| request.ask.clone());
        let mut gist = Gist {
            name: self.name(),
            project: self.project_name(),
            text,
            ask,
        };
        while serde_json::to_string(&gist).is_ok_and(|json| json.len() > MAX_GIST_BYTES) {
            if gist.ask.take().is_none() {
                for part in [&mut gist.name, &mut gist.project, &mut gist.text] {
                    *part = text::shorten(part, part.chars().count() / 2);
                }
            }
        }
        gist
    }
}

/// Whether the command alone is all that there is to know, so a notification may offer Allow.
fn is_plain_command(request: &Request) -> bool {
    let fits =
        !request.masked && request.terminal_only.is_none() && request.ask.len() < MAX_GIST_BYTES;
    fits && matches!(
        serde_json::from_str(&request.ask),
        Ok(Ask::Permission {
            input: Input::Command { .. },
            extra: None,
            ..
        })
    )
}
