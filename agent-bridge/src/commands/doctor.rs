//! `doctor`: why something does not work. The hooks and the daemon are checked from here, and the way to the
//! relay by the daemon itself.

mod hooks;
mod report;

use crate::ipc::checks::{Check, Examination, Outcome, RESTART};
use crate::ipc::status::{self, RelayStatus, Status};
use crate::ipc::{Client, Request, Response};
use crate::sys::home::Home;
use crate::sys::log::complain;
use crate::sys::output::{say, tame_json};
use crate::uplink::net;
use beckon_protocol::wire::Audience;
use report::Report;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// How often a daemon that is slow with the checks must show that it still answers.
const ALIVE_POLL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// Also send a page to every device
    #[arg(long)]
    test_page: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print what a bug report needs, with no secret, address, prompt or command in it
    #[arg(long, conflicts_with = "json")]
    report: bool,
}

/// What the checks have found, as far as they came.
#[derive(Default)]
struct Findings {
    checks: Vec<Check>,
    status: Option<Status>,
}

pub fn command(args: Args, home: &Home) -> ExitCode {
    // Before the checks start a daemon, whose lines would bury the last words of a dead one.
    let report = args.report.then(|| Report::begin(home));
    let findings = examine(home, args.test_page);
    let checks = &findings.checks;
    let failure = checks
        .iter()
        .find(|check| check.status == Outcome::Failed)
        .map(|check| check.step.as_str());
    let text = match report {
        Some(report) => report.finish(home, &table(checks, failure), findings.status.as_ref()),
        None if args.json => tame_json(
            &serde_json::json!({ "first_failure": failure, "checks": checks }).to_string(),
        ),
        None => table(checks, failure),
    };
    if let Err(error) = say(&text) {
        complain(&format!("{error:#}"));
        return ExitCode::FAILURE;
    }
    if failure.is_some() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    }
}

fn examine(home: &Home, test_page: bool) -> Findings {
    let mut findings = Findings::default();
    if let Err(error) = ask_daemon(home, test_page, &mut findings) {
        findings.checks.push(Check::failed("daemon", error));
    }
    let mut checks = hooks::check(findings.status.as_ref().map(|status| &status.hooks));
    // The daemon warns of hooks too, and may put a session's folder first.
    findings.checks.retain(|check| {
        checks
            .iter()
            .all(|told| !check.detail.ends_with(&told.detail))
    });
    checks.append(&mut findings.checks);
    Findings { checks, ..findings }
}

fn ask_daemon(home: &Home, test_page: bool, findings: &mut Findings) -> anyhow::Result<()> {
    let Status {
        version,
        pid,
        is_current,
        ..
    } = findings.status.insert(status::fetch_settled(home)?);
    let daemon = format!(
        "version {version}, process {pid}, in {}",
        home.path().display()
    );
    findings
        .checks
        .push(match *is_current && version == env!("CARGO_PKG_VERSION") {
            true => Check::ok("daemon", daemon),
            false => Check::warning(
                "daemon",
                format!("{daemon}, is not this program's version; {RESTART}"),
            ),
        });
    let mut route = walk_route(home, test_page)?;

    // Asked again, since the daemon may have reconnected during the steps.
    let Status {
        relay, warnings, ..
    } = &*findings.status.insert(status::fetch(home)?);
    let has_failed = route.iter().any(|step| step.status == Outcome::Failed);
    // The steps say the daemon's word on the link in more detail, unless they pass where it does not.
    let told = relay
        .as_ref()
        .filter(|relay| relay.connected || has_failed)
        .and_then(|relay| relay.warning.as_ref());
    if let Some(RelayStatus {
        audience: Some(Audience {
            trouble: Some(_), ..
        }),
        warning: Some(warning),
        ..
    }) = relay
        && let Some(push) = route.iter_mut().find(|check| check.step == "push")
    {
        *push = Check::warning("push", warning);
    }
    findings.checks.extend(route);
    for warning in warnings.iter().filter(|warning| Some(*warning) != told) {
        // Under these, what devices show of this host is wrong.
        let is_grave = [status::COPIED_HOME, status::SHARED_HOME]
            .iter()
            .any(|start| warning.starts_with(start));
        findings.checks.push(if is_grave {
            Check::failed("home", warning)
        } else {
            Check::warning("daemon", warning)
        });
    }
    Ok(())
}

/// Each of the steps has a deadline in the daemon, which is no help if the daemon itself hangs.
fn walk_route(home: &Home, test_page: bool) -> anyhow::Result<Vec<Check>> {
    let mut daemon = Client::connect(home)?;
    daemon.send(&Request::Doctor(Examination {
        test_page,
        environment: net::environment(),
    }))?;
    let (answer, answered) = mpsc::channel();
    std::thread::Builder::new().spawn(move || answer.send(daemon.wait()))?;
    loop {
        match answered.recv_timeout(ALIVE_POLL) {
            Ok(Ok(Response::Checks(route))) => return Ok(route),
            Err(RecvTimeoutError::Timeout) if status::fetch(home).is_ok() => {}
            _ => anyhow::bail!("it did not finish the checks; {RESTART}"),
        }
    }
}

fn table(checks: &[Check], failure: Option<&str>) -> String {
    let line = |Check {
                    step,
                    status,
                    detail,
                }: &Check| {
        let mark = match status {
            Outcome::Ok => "ok",
            Outcome::Warning => "warning",
            Outcome::Failed => "FAILED",
        };
        format!("{mark:7}  {step:9}  {detail}\n")
    };
    let verdict = failure.map_or("No step fails.".to_owned(), |step| {
        format!("The first step that fails: {step}.")
    });
    format!("{}\n{verdict}", checks.iter().map(line).collect::<String>())
}
