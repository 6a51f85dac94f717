//! `agent-bridge auto-approve`: switches it for the host, a project or a run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use beckon_protocol::Millis;
use beckon_protocol::update::State;
use jsonc_parser::cst::CstInputValue;

use crate::commands::OnOff;
use crate::ipc::{Client, Request, Response, control};
use crate::judge::place;
use crate::sys::config::{AutoApprove, Chosen, Config, Edit};
use crate::sys::home::Home;
use crate::sys::output::say;
use beckon_redact::text;

#[derive(clap::Args)]
pub struct Command {
    /// With no flag, `on` is for the whole host and `off` is for everything; with neither, the setting is shown
    switch: Option<OnOff>,
    /// Only for agents started in this folder or below it; by default, the repository that you are in
    #[arg(long, value_name = "DIR", num_args = 0..=1, conflicts_with = "run", requires = "switch")]
    project: Option<Option<PathBuf>>,
    /// Only for this run, by its id in `agent-bridge status`
    #[arg(long, value_name = "ID", requires = "switch")]
    run: Option<String>,
}

pub fn command(
    Command {
        switch,
        project,
        run,
    }: Command,
    home: &Home,
) -> anyhow::Result<()> {
    let Some(switch) = switch else {
        return say(&setting(home)?);
    };
    let on = switch == OnOff::On;
    // The daemon is asked first, since it may itself be waiting to edit the file.
    let run = run.map(|id| (id, live_runs(home)));
    let edit = Edit::begin(home)?;
    let (value, scope) = match Config::load(home)?.auto_approve {
        _ if project.is_none() && run.is_none() => (on.into(), "this host".to_owned()),
        AutoApprove::Host(true) => {
            bail!(
                "auto-approve is on for the whole host; run `agent-bridge auto-approve off` first"
            )
        }
        AutoApprove::Host(false) => choose(Chosen::default(), on, project.flatten(), run)?,
        AutoApprove::Chosen(chosen) => choose(chosen, on, project.flatten(), run)?,
    };
    edit.set("auto_approve", value)?;
    control::reload(home)?;
    let scope = text::printable(&scope);
    say(&match on {
        true => {
            format!(
                "Auto-approve is on for {scope}: shell commands that are proved read-only pass without asking."
            )
        }
        false => format!("Auto-approve is off for {scope}."),
    })
}

fn setting(home: &Home) -> anyhow::Result<String> {
    let chosen = match Config::load(home)?.auto_approve {
        AutoApprove::Host(true) => return Ok("Auto-approve is on for this host.".to_owned()),
        AutoApprove::Host(false) => Chosen::default(),
        AutoApprove::Chosen(chosen) => chosen,
    };
    let live = live_runs(home);
    let runs = chosen
        .runs
        .iter()
        .filter(|(id, started)| live.get(*id) == Some(started));
    let projects = chosen
        .projects
        .iter()
        .map(|project| project.display().to_string());
    let scopes: String = projects
        .chain(runs.map(|(id, _)| format!("run {id}")))
        .map(|scope| format!("\n  {}", text::printable(&scope)))
        .collect();
    Ok(if scopes.is_empty() {
        "Auto-approve is off.".to_owned()
    } else {
        format!("Auto-approve is on only for:{scopes}")
    })
}

/// The config's new value, and what was switched.
fn choose(
    mut chosen: Chosen,
    on: bool,
    folder: Option<PathBuf>,
    run: Option<(String, BTreeMap<String, Millis>)>,
) -> anyhow::Result<(CstInputValue, String)> {
    let scope = if let Some((id, mut live)) = run {
        let started = live.remove(&id);
        ensure!(
            started.is_some() || !on && chosen.runs.contains_key(&id),
            "no run {id} is going on this host; see `agent-bridge status`"
        );
        chosen
            .runs
            .retain(|other, started| live.get(other) == Some(started));
        chosen
            .runs
            .extend(started.filter(|_| on).map(|started| (id.clone(), started)));
        format!("run {id}")
    } else {
        let folder = folder.map_or_else(
            || std::env::current_dir().map(|cwd| place::repository_around(&cwd).into()),
            std::path::absolute,
        )?;
        // A project that is gone can still be switched off.
        let folder = folder.canonicalize().unwrap_or(folder);
        ensure!(
            folder.is_dir() || chosen.projects.contains(&folder) && !on,
            "{} is not a folder; name the project's top folder",
            folder.display()
        );
        chosen
            .projects
            .retain(|project| !project.starts_with(&folder));
        if let Some(wider) = chosen
            .projects
            .iter()
            .find(|project| folder.starts_with(project))
            .filter(|_| !on)
        {
            bail!(
                "auto-approve is on for all of {}; switch it off for that folder",
                wider.display()
            );
        }
        chosen.projects.extend(on.then(|| folder.clone()));
        folder.display().to_string()
    };
    if chosen == Chosen::default() {
        return Ok((false.into(), scope));
    }
    let projects = chosen
        .projects
        .iter()
        .map(|project| project.to_str().map(CstInputValue::from));
    let projects = projects
        .collect::<Option<_>>()
        .context("the folder's name is not UTF-8; rename it")?;
    let runs = chosen
        .runs
        .into_iter()
        .map(|(id, started)| (id, CstInputValue::Number(started.to_string())))
        .collect();
    let fields = vec![
        ("projects".into(), CstInputValue::Array(projects)),
        ("runs".into(), CstInputValue::Object(runs)),
    ];
    Ok((CstInputValue::Object(fields), scope))
}

fn live_runs(home: &Home) -> BTreeMap<String, Millis> {
    let Ok(Response::Status(status)) =
        Client::connect(home).and_then(|mut daemon| daemon.call(&Request::Status))
    else {
        return BTreeMap::new();
    };
    let live = status
        .runs
        .into_iter()
        .filter(|run| run.state != State::Done);
    live.map(|run| (run.id.as_str().to_owned(), run.card.started))
        .collect()
}
