//! `fleet wait` and `fleet events`, which outlast a relay's absence.

use super::list::state_parser;
use super::{Format, json, present};
use crate::device::events::Teller;
use crate::device::view::{RunKey, View};
use crate::device::{Device, News};
use crate::sys::log::complain;
use crate::sys::output::{put, tame_json};
use anyhow::{Result, bail};
use beckon_protocol::update::State;
use serde_json::{Value, json};
use std::time::Duration;

/// A year.
const MAX_TIMEOUT_SECONDS: u64 = 366 * 24 * 60 * 60;

#[derive(clap::Args)]
pub struct Wait {
    /// Each is a run's id, its first characters, or its name
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
    /// The states that end the wait
    #[arg(long, visible_alias = "for", alias = "until", value_delimiter = ',', ignore_case = true, value_parser = state_parser())]
    #[arg(default_value = "blocked,idle,stalled,done")]
    state: Vec<State>,
    /// Give up, and exit 1, after this long
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=MAX_TIMEOUT_SECONDS))]
    timeout: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum Ending {
    Reached,
    /// A run has ended or left the list, and so never will.
    Ended,
    TimedOut,
}

struct Awaited {
    key: RunKey,
    /// As it was when it reached a state, or when it was last seen.
    seen: Value,
    has_reached: bool,
}

impl Wait {
    pub async fn run(self, mut device: Device, format: Format) -> Result<()> {
        let mut awaited = Vec::new();
        let limit = Duration::from_secs(self.timeout.unwrap_or(MAX_TIMEOUT_SECONDS));
        let waited = tokio::time::timeout(limit, self.follow(&mut device, &mut awaited)).await;
        let ending = waited.unwrap_or(Ok(Ending::TimedOut))?;
        let runs: Vec<_> = awaited.iter().map(|one| &one.seen).collect();
        let line = |run: &&Value| {
            present::one_line(
                &["id", "state", "name"]
                    .map(|field| run[field].as_str().unwrap_or_default())
                    .join("  "),
            )
        };
        format.print(
            || json!({ "outcome": ending, "runs": runs }),
            || runs.iter().map(line).collect::<Vec<_>>().join("\n"),
        )?;
        match ending {
            Ending::Reached => Ok(()),
            Ending::Ended => bail!("a run has ended without reaching that state"),
            Ending::TimedOut => bail!("timed out after {} s", limit.as_secs()),
        }
    }

    async fn follow(&self, device: &mut Device, awaited: &mut Vec<Awaited>) -> Result<Ending> {
        loop {
            match device.next().await? {
                News::Lost(why) => complain(&format!("still waiting: {why}")),
                News::Live if awaited.is_empty() => {
                    for typed in &self.runs {
                        let key = device.view().find_run(typed)?.key.clone();
                        awaited.push(Awaited {
                            key,
                            seen: Value::Null,
                            has_reached: false,
                        });
                    }
                }
                _ => {}
            }
            if device.is_live()
                && let Some(ending) = self.look(device.view(), awaited)
            {
                return Ok(ending);
            }
        }
    }

    fn look(&self, view: &View, awaited: &mut [Awaited]) -> Option<Ending> {
        let mut has_ended = false;
        for one in awaited.iter_mut().filter(|one| !one.has_reached) {
            let Some(run) = view.run(&one.key) else {
                // A relay that has lost its data lists a run again only once its host is back.
                has_ended |= !view.is_expected(&one.key.host);
                continue;
            };
            one.seen = json::run(run, view);
            one.seen["state"] = json!(run.settled_state());
            one.has_reached = self.state.contains(&run.settled_state());
            has_ended |= !one.has_reached && run.envelope.state == State::Done;
        }
        if has_ended {
            return Some(Ending::Ended);
        }
        awaited
            .iter()
            .all(|one| one.has_reached)
            .then_some(Ending::Reached)
    }
}

pub async fn events(mut device: Device) -> Result<()> {
    let mut teller = Teller::default();
    let mut was_lost = false;
    loop {
        let events = match device.next().await? {
            News::Live => {
                if std::mem::take(&mut was_lost) {
                    complain("connected again");
                }
                teller.everything(device.view())
            }
            News::Changed(change) if device.is_live() => teller.of(&change, device.view()),
            News::Lost(why) => {
                was_lost = true;
                complain(&why);
                continue;
            }
            News::Changed(_) | News::Verdict(..) => continue,
        };
        for event in events {
            put((tame_json(&json::event(&event, device.view()).to_string()) + "\n").as_bytes())?;
        }
    }
}
