//! Answers devices' queries about a run's work, each on a thread of its own, and keeps each run's baseline.

use super::input::{Input, Inputs};
use super::kept::Kept;
use crate::sys::clock;
use crate::sys::home::Home;
use crate::work::baseline::Baseline;
use crate::work::changes::{self, Comparison};
use crate::work::{conversation, output, pending};
use anyhow::Context;
use beckon_protocol::ids::{RequestId, RunId};
use beckon_protocol::order::Verdict;
use beckon_protocol::reading::{Query, Reading};
use beckon_protocol::request::{self, Ask};
use beckon_tracker::{Run, Runs, Ticket, refused};
use serde_json::Value;
use std::collections::HashMap;
use std::path::PathBuf;

/// Queries under way for one run. A mount that hangs holds no more threads than this.
const MAX_AT_ONCE: usize = 8;
/// Sealed twice, a reply of this size fits in a message.
const MAX_REPLY_BYTES: usize = 900 * 1024;
/// The fields in which an agent says where a command is to run.
const FOLDER_FIELDS: [&str; 3] = ["workdir", "cwd", "dir_path"];

pub const READING_IS_OFF: &str =
    "Reading is off on this host. Turn it on there, with `agent-bridge reading on`.";

pub struct Readers {
    baselines: PathBuf,
    /// The runs that have a baseline, or will soon, and of which folder.
    followed: HashMap<RunId, PathBuf>,
    under_way: HashMap<Ticket, RunId>,
}

impl Readers {
    pub fn new(home: &Home) -> Self {
        Self {
            baselines: home.file("baselines"),
            followed: HashMap::new(),
            under_way: HashMap::new(),
        }
    }

    /// Deletes what an earlier daemon left of runs that are forgotten.
    pub fn sweep(&self, runs: &Runs) {
        let kept = self.kept();
        for name in kept
            .names()
            .filter(|name| name.parse().is_ok_and(|id| runs.get(&id).is_none()))
        {
            kept.remove(&name);
        }
    }

    pub fn forget(&mut self, id: &RunId) {
        self.followed.remove(id);
        self.kept().remove(id.as_str());
    }

    /// Takes the baseline of an agent's run that has none.
    pub fn follow(&mut self, run: &Run, inputs: &Inputs) {
        let has_agent = run.conversation().is_some() || run.typed_agent().is_some();
        let folder = run.first_folder();
        if !has_agent
            || run.is_done()
            || self
                .followed
                .get(run.id())
                .is_some_and(|known| known == folder)
        {
            return;
        }
        self.followed.insert(run.id().clone(), folder.to_owned());
        let kept = self.kept();
        let run = run.clone();
        inputs.in_background(move |_| match baseline_of(&run, &kept) {
            // Outside a repository, all that it holds is known from the run.
            Ok(baseline)
                if baseline.commit.is_none()
                    && baseline.differing.is_empty()
                    && run.launch().is_none() => {}
            Ok(baseline) => kept.save(run.id().as_str(), &baseline),
            Err(error) => {
                tracing::info!(run = %run.id(), "cannot note how its folder stands: {error:#}")
            }
        });
    }

    /// Gives the verdict, unless that comes later, as an input.
    pub fn ask(
        &mut self,
        ticket: Ticket,
        run: &Run,
        query: Query,
        inputs: &Inputs,
    ) -> Option<Verdict> {
        if self.under_way.values().filter(|id| *id == run.id()).count() >= MAX_AT_ONCE {
            return Some(refused(
                "This run's files are slow to answer. Try again in a moment.",
            ));
        }
        self.under_way.insert(ticket, run.id().clone());
        let kept = self.kept();
        let run = run.clone();
        inputs.in_background(move |send| {
            let verdict = match read(&run, &query, &kept) {
                Ok(reading) => as_verdict(&reading),
                Err(error) => refused(&format!("This cannot be shown: {error:#}.")),
            };
            send(Input::Concluded(ticket, verdict));
        });
        None
    }

    pub fn concluded(&mut self, ticket: Ticket) {
        self.under_way.remove(&ticket);
    }

    fn kept(&self) -> Kept {
        Kept(self.baselines.clone())
    }
}

pub fn as_verdict(reading: &Reading) -> Verdict {
    let text = serde_json::to_string(reading).expect("a reading has only string keys");
    if text.len() + text.matches(['"', '\\']).count() > MAX_REPLY_BYTES {
        return refused("This is too large to show.");
    }
    Verdict::Text { text }
}

fn read(run: &Run, query: &Query, kept: &Kept) -> anyhow::Result<Reading> {
    let origin = || {
        run.conversation()
            .context("no agent has reported from this run")
    };
    match query {
        Query::Conversation {
            subagent,
            before,
            known,
        } => conversation::page(origin()?, subagent.as_ref(), *before, known.as_ref()),
        Query::Call {
            subagent,
            position,
            call,
        } => conversation::call(origin()?, subagent.as_ref(), *position, call),
        Query::Changes { request } => compare(run, request.as_ref(), kept)?.list(),
        Query::Diff { request, file } => compare(run, request.as_ref(), kept)?.diff(file),
        Query::Output { piece: None } => Ok(Reading::Output {
            text: run.output().unwrap_or_default().to_owned(),
        }),
        Query::Output { piece: Some(piece) } => {
            let file = run
                .output_file(piece)
                .context("that work is no longer listed")?;
            Ok(Reading::Output {
                text: output::tail(file)?,
            })
        }
    }
}

fn compare(run: &Run, request: Option<&RequestId>, kept: &Kept) -> anyhow::Result<Comparison> {
    run.conversation()
        .context("no agent has reported from this run")?;
    let Some(request) = request else {
        let mut comparison = changes::since(&baseline_of(run, kept)?)?;
        if run.is_done() {
            comparison.caveats.push(
                "The run has ended. Whatever has changed in its folder since is here too."
                    .to_owned(),
            );
        }
        return Ok(comparison);
    };
    let open = run
        .requests()
        .iter()
        .find(|open| open.shown().id == *request)
        .context("that request is no longer open")?;
    let Ok(Ask::Permission {
        input: request::Input::Command { command, .. },
        extra,
        ..
    }) = serde_json::from_str(open.exact())
    else {
        anyhow::bail!("that request is for no command");
    };
    let extra: Value = extra
        .and_then(|extra| serde_json::from_str(&extra).ok())
        .unwrap_or_default();
    let named = FOLDER_FIELDS.iter().find_map(|name| extra[name].as_str());
    let own = &run.origin().cwd;
    pending::of(&command, &own.join(named.unwrap_or(".")), own)
}

/// A run that resumes another goes on from that one's baseline.
fn baseline_of(run: &Run, kept: &Kept) -> anyhow::Result<Baseline> {
    let resumed = run.launch().and_then(|launch| launch.resumes.as_ref());
    let mut stored = [Some(run.id()), resumed]
        .into_iter()
        .flatten()
        .filter_map(|id| kept.read::<Baseline>(id.as_str()));
    match stored.find(|baseline| baseline.folder == run.first_folder()) {
        Some(baseline) => Ok(baseline),
        None => Baseline::take(run.first_folder(), run.started(), clock::now()),
    }
}
