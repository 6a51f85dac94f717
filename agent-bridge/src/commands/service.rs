//! `agent-bridge service`: a systemd or launchd service of the user's own, which keeps a daemon running.

mod definition;

use super::setup::traces::Traces;
use crate::ipc::{self, control};
use crate::sys::environment::path_variable;
use crate::sys::files::{read_text, write_atomic};
use crate::sys::home::Home;
use crate::sys::log::{OrLog, warn};
use crate::sys::output::say;
use anyhow::{Context, Result, ensure};
use definition::Definition;
use std::path::PathBuf;
use std::process::{Command as Program, Stdio};

const IS_MAC: bool = cfg!(target_os = "macos");
const UNIT: &str = "agent-bridge.service";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start the daemon with this machine, with this shell's proxy settings
    Install,
    /// Take the service out; hooks go on starting the daemon when they need it
    Uninstall,
}

pub fn command(command: Command, home: &Home) -> Result<()> {
    match command {
        Command::Install => install(home),
        Command::Uninstall if is_own(home) => uninstall(home),
        Command::Uninstall => say("No service of this host's is installed."),
    }
}

pub fn is_installed() -> bool {
    file().is_ok_and(|file| file.exists())
}

/// A file of that name may be the user's own work, or for another BECKON_HOME.
pub fn is_own(home: &Home) -> bool {
    let text = file().ok().and_then(|file| read_text(file).ok());
    text.is_some_and(|text| text.contains(&definition::mark(home)))
}

/// A container has no service manager, as a rule.
pub fn is_possible() -> bool {
    IS_MAC || systemctl(&["show-environment"]).is_ok()
}

pub fn install(home: &Home) -> Result<()> {
    ensure!(
        is_possible(),
        "no systemd runs for this user, so no service was installed; have this machine run `agent-bridge daemon` as it starts"
    );
    let file = file()?;
    ensure!(
        !is_installed() || is_own(home),
        "{} is not this host's service; move it away, and try again",
        file.display()
    );
    let definition = Definition::of(
        ipc::program_path().context("cannot find this program's file")?,
        home,
    )?;
    let text = if IS_MAC {
        definition.launchd()
    } else {
        definition.systemd()
    };
    let mut traces = Traces::load(home)?;
    traces.make_folders_for(&file)?;
    traces.save(home)?;
    // A proxy's address may hold a password.
    write_atomic(&file, text.as_bytes(), 0o600)
        .with_context(|| format!("cannot write {}", file.display()))?;
    if IS_MAC {
        run("launchctl", &["bootout", &launchd_target()]).or_log("end the old service");
        run(
            "launchctl",
            &["bootstrap", &launchd_domain(), &file.to_string_lossy()],
        )?;
    } else {
        systemctl(&["daemon-reload"])?;
        systemctl(&["enable", UNIT])?;
        traces.linger |= begin_to_linger();
        traces.save(home)?;
        // The service takes over from a daemon that a hook has started.
        control::stop(home).or_log("stop the daemon");
        systemctl(&["restart", UNIT])?;
    }
    say(&format!(
        "Installed {}, which brings this host back after a reboot.",
        file.display()
    ))
}

pub fn uninstall(home: &Home) -> Result<()> {
    let file = file()?;
    let mut traces = Traces::load(home)?;
    if IS_MAC {
        run("launchctl", &["bootout", &launchd_target()]).or_log("end the service");
    } else if let Err(error) = systemctl(&["disable", "--now", UNIT]) {
        warn(&format!("{error:#}"));
        std::fs::remove_file(file.with_file_name("default.target.wants").join(UNIT))
            .or_log("disable the service");
    }
    std::fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
    if !IS_MAC {
        systemctl(&["daemon-reload"]).or_log("have systemd forget the service");
        std::fs::remove_dir(file.with_file_name("default.target.wants"))
            .or_log("remove an empty folder");
    }
    if std::mem::take(&mut traces.linger) {
        run("loginctl", &["--no-ask-password", "disable-linger"]).or_log("end lingering");
    }
    traces.remove_empty_folders();
    traces.save(home)?;
    say(&format!("Removed {}.", file.display()))
}

/// Without it, systemd starts a user's services only once they log in. True if it was off, and is now on.
fn begin_to_linger() -> bool {
    let user = rustix::process::getuid().as_raw().to_string();
    if run("loginctl", &["show-user", &user, "--property=Linger"])
        .is_ok_and(|state| state.contains("=yes"))
    {
        return false;
    }
    let began = run("loginctl", &["--no-ask-password", "enable-linger"]).is_ok();
    if !began {
        warn(
            "the service starts only once you log in; to have it start with the machine, run `sudo loginctl enable-linger $USER`",
        );
    }
    began
}

fn file() -> Result<PathBuf> {
    let home = std::env::home_dir().context("cannot tell where services go; set HOME")?;
    Ok(if IS_MAC {
        home.join(format!("Library/LaunchAgents/{}.plist", definition::LABEL))
    } else {
        path_variable("XDG_CONFIG_HOME")
            .unwrap_or_else(|| home.join(".config"))
            .join("systemd/user")
            .join(UNIT)
    })
}

fn launchd_domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn launchd_target() -> String {
    format!("{}/{}", launchd_domain(), definition::LABEL)
}

fn systemctl(arguments: &[&str]) -> Result<String> {
    run("systemctl", &[&["--user"], arguments].concat())
}

fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let output = Program::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "`{program} {}` failed: {}",
        arguments.join(" "),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
