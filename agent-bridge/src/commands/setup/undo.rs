//! What `uninstall` does besides taking out the hooks. A step that fails does not keep the others from being done.

use super::alias;
use super::traces::Traces;
use crate::commands::service;
use crate::device::identity::Identity;
use crate::ipc::control;
use crate::sys::config::Config;
use crate::sys::home::Home;
use crate::sys::output::say;
use crate::uplink::membership;
use anyhow::{Context, Result, ensure};

pub fn undo(home: &Home, purges: bool) -> Result<()> {
    let was_set_up = Traces::load(home)? != Traces::default();
    let service = if service::is_own(home) {
        service::uninstall(home)
    } else {
        Ok(())
    };
    let mut traces = Traces::load(home)?;
    let steering = end_steering(home, &mut traces);
    let alias = alias::remove(&mut traces);
    traces.remove_empty_folders();
    traces.save(home)?;
    if was_set_up || purges {
        control::stop(home)?;
    }
    service
        .and(steering)
        .and(alias)
        .context("the rest is undone")?;
    if purges && home.path().exists() {
        purge(home)
    } else if membership::exists(home) {
        say(&format!(
            "This host's keys stay in {}, so it is still in its fleet. `agent-bridge uninstall --purge` deletes them.",
            home.path().display()
        ))
    } else {
        Ok(())
    }
}

fn end_steering(home: &Home, traces: &mut Traces) -> Result<()> {
    if traces.steering {
        Config::set(home, "steer", false)?;
        traces.steering = false;
        say("Steering is off.")?;
    }
    Ok(())
}

fn purge(home: &Home) -> Result<()> {
    let folder = home.path().display();
    ensure!(
        home.path().ends_with(".beckon"),
        "{folder} may hold other files than Beckon's, so delete it yourself"
    );
    ensure!(
        !Identity::exists(home),
        "{folder} also holds this terminal's keys as a device, so it stays; to give those up too, delete device.json there and run this again"
    );
    std::fs::remove_dir_all(home.path()).with_context(|| format!("cannot delete {folder}"))?;
    say(&format!(
        "Deleted {folder}. An owner takes this host off the list under Members in the app."
    ))
}
