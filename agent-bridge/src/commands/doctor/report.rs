//! `doctor --report`: what a bug report needs, fit to be posted in public.
//!
//! Settings and runs are written field by field, so that a field which is added to them later stays out until
//! someone has judged it. The checks and the log are free text, and are scrubbed.

use crate::agents::install;
use crate::ipc::Client;
use crate::ipc::status::{RelayStatus, RunStatus, Status};
use crate::sys::config::{AutoApprove, Config};
use crate::sys::environment::variable;
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use crate::sys::runfiles::timestamp;
use crate::sys::{clock, log};
use crate::uplink::membership::Membership;
use crate::uplink::net;
use beckon_redact::redact;
use beckon_redact::text::printable;
use beckon_tracker::exit_note;
use regex::{NoExpand, Regex};
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

/// Some minutes of a busy host, and well within what an issue tracker takes.
const LOG_LINES: usize = 200;
/// The blocked ones come first.
const MAX_RUNS: usize = 50;
/// An agent that is written for Node takes seconds to start on a busy machine.
const VERSION_WITHIN: Duration = Duration::from_secs(10);
const MAX_VERSION_BYTES: u64 = 256;

pub struct Report {
    log: String,
    was_running: bool,
}

impl Report {
    /// Notes what the checks would change.
    pub fn begin(home: &Home) -> Self {
        Self {
            log: log::tail(home, LOG_LINES),
            was_running: Client::connect(home).is_ok(),
        }
    }

    /// `status` is absent where the daemon did not answer.
    pub fn finish(self, home: &Home, checks: &str, status: Option<&Status>) -> String {
        let daemon = match status {
            Some(status) if self.was_running => status.version.clone(),
            Some(status) => format!(
                "{}; none was running, so this report started it",
                status.version
            ),
            None => "does not answer".to_owned(),
        };
        let mut versions = vec![
            format!("agent-bridge: {}", env!("CARGO_PKG_VERSION")),
            format!("daemon: {daemon}"),
        ];
        versions.push(format!("protocol: {}", beckon_protocol::VERSION));
        versions.push(format!("relay: {}", link(status)));
        versions.extend(agent_versions());
        versions.push(format!("system: {}", system()));

        let mut text = format!("# Beckon report, {}\n", timestamp(clock::now()));
        for (title, body) in [
            ("Versions", versions.join("\n")),
            ("Checks", checks.to_owned()),
            ("Settings", settings(home).join("\n")),
            ("Runs", runs(status).join("\n")),
            ("Log", self.log),
        ] {
            let body = if body.trim().is_empty() {
                "(empty)"
            } else {
                body.trim_end()
            };
            text += &format!("\n## {title}\n\n````\n{body}\n````\n");
        }
        scrub(&text, &private_names(home))
    }
}

/// The names that errors may quote, each with what stands in for it.
fn private_names(home: &Home) -> Vec<(String, &'static str)> {
    let addresses = [
        (
            Membership::require(home)
                .ok()
                .map(|host| host.relay.to_string()),
            "[relay]",
        ),
        (
            Config::load(home).ok().and_then(|config| config.page_url),
            "[webhook]",
        ),
        (variable("FLEET_PAGE_URL"), "[webhook]"),
    ];
    let mut names = Vec::new();
    for (address, stand_in) in addresses {
        let Some(target) = address.and_then(|address| net::Target::parse(&address).ok()) else {
            continue;
        };
        names.push((target.host, stand_in));
    }
    names.extend(std::env::home_dir().map(|folder| (folder.display().to_string(), "~")));
    names
}

/// Takes out secrets, web addresses and `names`.
fn scrub(text: &str, names: &[(String, &str)]) -> String {
    let address =
        Regex::new(r#"[a-z][a-z0-9+]*://[^\s"'`]*[^\s"'`,;.)]"#).expect("a fixed pattern");
    let mut text = address.replace_all(text, "[address]").into_owned();
    for (name, stand_in) in names {
        // A name that is one plain word, such as `relay`, tells nothing and would garble the text.
        if name.len() > 1
            && name.contains(['.', '/', ':'])
            && let Ok(pattern) = Regex::new(&format!(r"{}\b", regex::escape(name)))
        {
            text = pattern.replace_all(&text, NoExpand(stand_in)).into_owned();
        }
    }
    Vec::from_iter(redact(&text).lines().map(printable)).join("\n")
}

fn link(status: Option<&Status>) -> String {
    match status.map(|status| &status.relay) {
        None => "unknown".to_owned(),
        Some(None) => "in no fleet".to_owned(),
        Some(Some(RelayStatus {
            transport: Some(transport),
            audience,
            ..
        })) => {
            format!(
                "connected by {transport}; devices {}",
                serde_json::json!(audience)
            )
        }
        Some(Some(_)) => "not connected".to_owned(),
    }
}

fn system() -> String {
    let kernel = rustix::system::uname();
    let [name, release, machine] =
        [kernel.sysname(), kernel.release(), kernel.machine()].map(|c| c.to_string_lossy());
    let distribution = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let distribution = distribution
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="));
    format!(
        "{name} {release} {machine} {}",
        distribution.unwrap_or_default().trim_matches('"')
    )
    .trim_end()
    .to_owned()
}

fn agent_versions() -> Vec<String> {
    std::thread::scope(|threads| {
        let asked = Vec::from_iter(
            install::agent_names().map(|agent| (agent, threads.spawn(|| version_of(agent)))),
        );
        let line = |(agent, asked): (_, std::thread::ScopedJoinHandle<String>)| {
            format!("{agent}: {}", asked.join().unwrap_or_default())
        };
        asked.into_iter().map(line).collect()
    })
}

/// Of what the program prints, only a version number is kept.
fn version_of(program: &str) -> String {
    let mut command = Command::new(program);
    command
        .arg("--version")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let Ok(mut child) = command.spawn() else {
        return "not on PATH".to_owned();
    };
    let output = child.stdout.take();
    let (answer, answered) = mpsc::channel();
    std::thread::spawn(move || {
        let mut text = String::new();
        output?
            .take(MAX_VERSION_BYTES)
            .read_to_string(&mut text)
            .ok()?;
        answer.send(text).ok()
    });
    let text = answered.recv_timeout(VERSION_WITHIN).unwrap_or_default();
    child.kill().or_log("end a version check");
    child.wait().or_log("wait for a version check");
    let number = Regex::new(r"\d+\.\d+\.\d+(-[a-z]+[.\d]*)?").expect("a fixed pattern");
    number
        .find(&text)
        .map_or("it does not say", |number| number.as_str())
        .to_owned()
}

fn settings(home: &Home) -> Vec<String> {
    let mut lines = match Config::load(home) {
        Ok(config) => vec![
            format!("steer: {}", config.steer),
            format!("jev: {}", config.jev),
            match config.auto_approve {
                AutoApprove::Host(is_on) => format!("auto_approve: {is_on}"),
                AutoApprove::Chosen(_) => "auto_approve: for chosen projects or runs".to_owned(),
            },
            format!(
                "guards turned off: {}",
                config.guards.values().filter(|is_on| !**is_on).count()
            ),
            format!("unsupervised: {}", serde_json::json!(config.unsupervised)),
            format!("tick_seconds: {}", config.tick_seconds.0 as f64 / 1000.0),
            format!(
                "page_url: {}",
                if config.page_url.is_some() {
                    "set"
                } else {
                    "not set"
                }
            ),
        ],
        Err(_) => vec!["config.json is broken, and is not used".to_owned()],
    };
    let is_ours = |name: &String| {
        name.starts_with("BECKON_")
            || name.starts_with("FLEET_")
            || name.to_lowercase().ends_with("_proxy")
            || net::CA_VARIABLES.contains(&name.as_str())
    };
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut names = Vec::from_iter(names.filter(is_ours));
    names.sort();
    lines.push(format!("variables that are set: {}", names.join(", ")));
    lines
}

fn runs(status: Option<&Status>) -> Vec<String> {
    let Some(Status { runs, .. }) = status else {
        return vec!["unknown; the log has each change of state".into()];
    };
    let mut lines = Vec::from_iter(runs.iter().take(MAX_RUNS).map(run));
    if runs.len() > MAX_RUNS {
        lines.push(format!("and {} more", runs.len() - MAX_RUNS));
    }
    lines
}

/// It goes by the id that the log uses. Its name, project and requests' words are left out.
fn run(run: &RunStatus) -> String {
    let RunStatus {
        run: id,
        state,
        since,
        card,
        live,
        ..
    } = run;
    let agent = if install::agent_titles().any(|title| title == card.agent) {
        &card.agent
    } else {
        "other"
    };
    let mut parts = vec![format!(
        "{id} ({agent}) {} since {}",
        state.as_str(),
        timestamp(*since)
    )];
    if card.guess {
        parts.push("a guess".to_owned());
    }
    for request in &card.requests {
        let ask: serde_json::Value = serde_json::from_str(&request.ask).unwrap_or_default();
        let by = if request.terminal_only.is_some() {
            "the terminal"
        } else {
            "devices"
        };
        parts.push(format!(
            "a {} for {by}",
            ask["type"].as_str().unwrap_or("request")
        ));
    }
    if live.background_count > 0 {
        parts.push(format!(
            "{} in background, {} unverified",
            live.background_count, live.unverified_count
        ));
    }
    parts.extend(card.exit.map(exit_note).filter(|note| !note.is_empty()));
    parts.join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_names_and_secrets_are_taken_out_and_the_rest_stays() {
        let token = format!("ghp_{}", "a1B2".repeat(9));
        let text = format!(
            "at https://pager.example/#k3y, pager.example has {token}\n/home/ann/x, not /home/anna\x1b"
        );
        assert_eq!(
            scrub(
                &text,
                &[
                    ("pager.example".into(), "[relay]"),
                    ("/home/ann".into(), "~")
                ]
            ),
            "at [address], [relay] has [redacted]\n~/x, not /home/anna\u{fffd}"
        );
        assert_eq!(
            scrub(
                "the relay / is up",
                &[("relay".into(), "[relay]"), ("/".into(), "~")]
            ),
            "the relay / is up"
        );
    }
}
