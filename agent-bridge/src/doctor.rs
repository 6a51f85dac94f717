//! `doctor`: why something does not work. The hooks and the daemon are checked from here, and the way to the
//! relay by the daemon itself.

pub mod route;

use crate::home::Home;
use crate::ipc::{Client, Request, Response};
use crate::log::complain;
use crate::output::{say, tame_json};
use crate::status::{self, Status};
use crate::text::printable;
use crate::{install, net};
use beckon_protocol::ids::Digest;
use serde::{Deserialize, Serialize};
use std::fmt::Display;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// A daemon that was only just started has connected within this, if it can.
const CONNECTED_WITHIN: Duration = Duration::from_secs(3);
const CONNECTED_POLL: Duration = Duration::from_millis(50);
const RESTART: &str = "run `agent-bridge daemon stop`, and then this again";

#[derive(clap::Args)]
pub struct Args {
    /// Also send a page to every device
    #[arg(long)]
    test_page: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    step: String,
    status: Outcome,
    /// One line; for trouble, with the cause and the fix.
    detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Ok,
    Warning,
    Failed,
}

impl Check {
    fn ok(step: &str, detail: impl Display) -> Self {
        Self { step: step.into(), status: Outcome::Ok, detail: printable(&format!("{detail:#}")) }
    }

    fn warning(step: &str, detail: impl Display) -> Self {
        Self { status: Outcome::Warning, ..Self::ok(step, detail) }
    }

    fn failed(step: &str, detail: impl Display) -> Self {
        Self { status: Outcome::Failed, ..Self::ok(step, detail) }
    }
}

/// What the daemon is asked to try.
#[derive(Debug, Serialize, Deserialize)]
pub struct Examination {
    test_page: bool,
    /// Of the asker's proxy and CA variables.
    environment: Digest,
}

pub fn command(args: Args, home: &Home) -> ExitCode {
    let mut checks = vec![hooks()];
    if let Err(error) = ask_daemon(home, args.test_page, &mut checks) {
        checks.push(Check::failed("daemon", error));
    }
    let failure = checks.iter().find(|check| check.status == Outcome::Failed).map(|check| check.step.as_str());
    let text = if args.json {
        tame_json(&serde_json::json!({ "first_failure": failure, "checks": checks }).to_string())
    } else {
        report(&checks, failure)
    };
    if let Err(error) = say(&text) {
        complain(&format!("{error:#}"));
        return ExitCode::FAILURE;
    }
    if failure.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// Missing hooks only warn: a sandbox that starts its agent with `run` needs none.
fn hooks() -> Check {
    let (mut installed, mut missing) = (Vec::new(), Vec::new());
    for agent in install::agent_names() {
        match install::installed(agent) {
            Ok(true) => installed.push(agent),
            _ if !install::is_present(agent) => {}
            Ok(false) => missing.push(agent),
            Err(error) => return Check::failed("hooks", error),
        }
    }
    let fix = "run `agent-bridge install`, unless you start it with `agent-bridge run`";
    match (installed.join(", "), missing.join(", ")) {
        (none, also) if none.is_empty() && also.is_empty() => {
            Check::warning("hooks", format!("found no coding agent; once there is one, {fix}"))
        }
        (installed, missing) if missing.is_empty() => Check::ok("hooks", format!("installed for {installed}")),
        (_, missing) => Check::warning("hooks", format!("missing, out of date or turned off for {missing}; {fix}")),
    }
}

fn ask_daemon(home: &Home, test_page: bool, checks: &mut Vec<Check>) -> anyhow::Result<()> {
    let Status { version, pid, .. } = settled_status(home)?;
    let daemon = format!("version {version}, process {pid}, in {}", home.path().display());
    checks.push(match version == env!("CARGO_PKG_VERSION") {
        true => Check::ok("daemon", daemon),
        false => Check::warning("daemon", format!("{daemon}, is not this program's version; {RESTART}")),
    });
    let mut daemon = Client::connect(home)?;
    daemon.send(&Request::Doctor(Examination { test_page, environment: net::environment() }))?;
    // Each of its steps has a deadline of its own.
    let Ok(Response::Checks(route)) = daemon.wait() else { anyhow::bail!("it did not finish the checks; {RESTART}") };
    // Asked again, since the daemon may have reconnected during the steps.
    let Status { relay, warnings, .. } = status::fetch(home)?;
    // The steps say the daemon's word on the link in more detail, unless they pass where it does not.
    let has_failed = route.iter().any(|step| step.status == Outcome::Failed);
    let of_the_link = relay.filter(|relay| relay.connected || has_failed).and_then(|relay| relay.warning);
    checks.extend(route);
    let said = |warning: &&String| Some(*warning) == of_the_link.as_ref();
    checks.extend(warnings.iter().filter(|warning| !said(warning)).map(|warning| Check::warning("daemon", warning)));
    Ok(())
}

/// The status, once the daemon's first attempt to connect has ended one way or the other.
fn settled_status(home: &Home) -> anyhow::Result<Status> {
    let deadline = Instant::now() + CONNECTED_WITHIN;
    loop {
        let status = status::fetch(home)?;
        let settled = status.relay.as_ref().is_none_or(|relay| relay.audience.is_some() || relay.warning.is_some());
        if settled || Instant::now() >= deadline {
            return Ok(status);
        }
        std::thread::sleep(CONNECTED_POLL);
    }
}

fn report(checks: &[Check], failure: Option<&str>) -> String {
    let line = |Check { step, status, detail }: &Check| {
        let mark = match status {
            Outcome::Ok => "ok",
            Outcome::Warning => "warning",
            Outcome::Failed => "FAILED",
        };
        format!("{mark:7}  {step:9}  {detail}\n")
    };
    let verdict = failure.map_or("No step fails.".to_owned(), |step| format!("The first step that fails: {step}."));
    format!("{}\n{verdict}", checks.iter().map(line).collect::<String>())
}
