//! `agent-bridge jev`: the switch and the key, which are only ever set at the host.

use crate::ipc::control;
use crate::supervise::jev::{KEY_FILE, Key, MAX_KEY_BYTES};
use crate::sys::config::Config;
use crate::sys::files::decode;
use crate::sys::files::write_atomic;
use crate::sys::home::Home;
use crate::sys::output::say;
use anyhow::{Context, ensure};
use std::fs;
use std::io::{self, IsTerminal, Read};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send the last lines of quiet commands, redacted, to TypeSafe
    On,
    /// Send nothing
    Off,
    /// Save a TypeSafe API key, read from stdin; this turns nothing on
    Key {
        /// Delete the saved key
        #[arg(long)]
        forget: bool,
    },
}

pub fn command(command: Option<Command>, home: &Home) -> anyhow::Result<()> {
    match command {
        Some(Command::On) => Config::set(home, "jev", true)?,
        Some(Command::Off) => Config::set(home, "jev", false)?,
        Some(Command::Key { forget: false }) => save_key(home)?,
        Some(Command::Key { forget: true }) if home.file(KEY_FILE).exists() => {
            fs::remove_file(home.file(KEY_FILE)).context("cannot delete the key")?;
        }
        Some(Command::Key { .. }) | None => {}
    }
    if command.is_some() {
        control::reload(home)?;
    }
    say(match (Config::load(home)?.jev, Key::find(home).is_some()) {
        (true, true) => {
            "Jev is on: the last 30 lines of a quiet command that reports nothing go to TypeSafe, redacted."
        }
        (true, false) => {
            "Jev is on, but nothing is sent without a key. Save one with `agent-bridge jev key`."
        }
        (false, _) => "Jev is off: nothing is sent.",
    })
}

fn save_key(home: &Home) -> anyhow::Result<()> {
    let text = if io::stdin().is_terminal() {
        rpassword::prompt_password("TypeSafe API key: ")?
    } else {
        let mut bytes = Vec::new();
        io::stdin()
            .take(2 * MAX_KEY_BYTES as u64)
            .read_to_end(&mut bytes)
            .context("cannot read the key")?;
        decode(&bytes).into_owned()
    };
    ensure!(
        Key::parse(&text).is_some(),
        "that is not a key; give it alone, on one line"
    );
    home.create()?;
    write_atomic(&home.file(KEY_FILE), text.as_bytes(), 0o600).context("cannot save the key")
}
