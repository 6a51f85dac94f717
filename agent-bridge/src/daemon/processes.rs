//! The processes behind runs: who one is when it first reports, and when it exits.

use super::input::{Input, Inputs};
use crate::supervise::survey;
use crate::sys::home::Home;
use crate::sys::process::{self, ProcessExt};
use crate::sys::terminal;
use crate::wrapper::Job;
use beckon_protocol::Millis;
use beckon_tracker::event::{Event, Report};
use beckon_tracker::{Introduction, Process, Run, Runs};
use std::time::Duration;

/// Lets a process's last reports, which are already in the socket, go before the news of its exit.
const LAST_REPORTS: Duration = Duration::from_millis(20);
/// A wrapper reports its command's exit well within this, unless a script goes on after the agent.
const WRAPPER_FOLLOWS: Duration = Duration::from_millis(500);

/// The system knows when a process started only to within this.
const START_SLACK: Millis = 1000;

/// This is read at once, since the process may be about to exit. It comes from the system, and from no run's files.
pub fn introduce(report: &Report, runs: &Runs, home: &Home) -> Introduction {
    let Some(process) = report.origin.process else {
        return Introduction::default();
    };
    if let Some(Event::Wrapped(wrapped)) = report.events.first() {
        let is_below = |run: &&Run| {
            let process = run
                .origin()
                .process
                .filter(|process| process.start >= wrapped.process.start);
            run.could_be_wrapped()
                && process
                    .is_some_and(|process| process.ancestors().any(|one| one == wrapped.process))
        };
        let runs_below = runs
            .iter()
            .filter(is_below)
            .map(|run| run.id().clone())
            .collect();
        return Introduction {
            runs_below,
            ..Introduction::default()
        };
    }
    Introduction {
        lineage: survey::lineage(process, home),
        launchers: survey::with_launchers(process),
        is_hosted: survey::is_hosted(process),
        ..Introduction::default()
    }
}

pub fn watch(run: &Run, inputs: &Inputs) {
    if let Some(owner) = run.owner() {
        let inputs = inputs.clone();
        let id = run.id().clone();
        tokio::spawn(async move {
            let exit = owner.exited().await;
            tokio::time::sleep(LAST_REPORTS).await;
            inputs.send(Input::Exited(id, owner, exit)).await;
        });
    }
    if let Some(agent) = run
        .origin()
        .process
        .filter(|&process| Some(process) != run.owner())
    {
        let inputs = inputs.clone();
        let id = run.id().clone();
        tokio::spawn(async move {
            agent.exited().await;
            tokio::time::sleep(WRAPPER_FOLLOWS).await;
            inputs.send(Input::Left(id)).await;
        });
    }
}

pub fn has_died(run: &Run) -> bool {
    !run.is_done() && run.owner().is_some_and(|process| !process.is_alive())
}

pub fn end_command(run: &Run) {
    let job = match run.wrapped() {
        Some(wrapped) => Job::of(wrapped),
        None => run.origin().process.and_then(Job::of_process),
    };
    match job {
        Some(job) => drop(tokio::spawn(job.end())),
        None => tracing::warn!(run = %run.id(), "a stop has found no command to signal"),
    }
}

/// Ends the commands that the agent has started since then. Its hooks and its servers are left to run.
pub fn end_calls(run: &Run, since: Millis) {
    let Some(agent) = run.origin().process.filter(|agent| agent.is_alive()) else {
        return;
    };
    for child in process::children(agent.pid)
        .into_iter()
        .filter_map(Process::find)
    {
        let is_of_the_call = child
            .started_at()
            .is_some_and(|started| started + START_SLACK >= since);
        let words = process::command_line(child.pid);
        let is_shell = words
            .iter()
            .take(3)
            .any(|word| matches!(word.as_str(), "-c" | "-lc"));
        let is_hook = words.iter().any(|word| word.contains("agent-bridge hook "));
        if is_of_the_call
            && is_shell
            && !is_hook
            && let Some(job) = Job::of_process(child)
        {
            tokio::spawn(job.end());
        }
    }
}

/// Rings at the run's terminal, if it has one.
pub fn notify(run: &Run, text: &str) {
    if let Some(device) = run
        .origin()
        .process
        .and_then(|process| process::terminal(process.pid))
    {
        terminal::notify(&device, text);
    }
}
