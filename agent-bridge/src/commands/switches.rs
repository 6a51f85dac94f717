//! `steer` and `reading`: each sets its switch, or shows it.

use super::OnOff;
use crate::ipc::control;
use crate::sys::config::Config;
use crate::sys::home::Home;
use crate::sys::output::say;
use anyhow::Result;

pub fn steer(home: &Home, switch: Option<OnOff>) -> Result<()> {
    say(if set(home, "steer", switch)?.steer {
        "Steering is on. Start Claude Code and Gemini CLI with `agent-bridge run -- AGENT`, so that a reply is your own turn."
    } else {
        "Steering is off."
    })
}

pub fn reading(home: &Home, switch: Option<OnOff>) -> Result<()> {
    say(if set(home, "reading", switch)?.reading {
        "Reading is on."
    } else {
        "Reading is off. Cards still show what is asked, and how each turn ended."
    })
}

fn set(home: &Home, key: &str, switch: Option<OnOff>) -> Result<Config> {
    if let Some(switch) = switch {
        Config::set(home, key, switch == OnOff::On)?;
        control::reload(home)?;
    }
    Config::load(home)
}
