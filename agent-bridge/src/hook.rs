//! `agent-bridge hook AGENT`: what the agent runs on every event. It starts no runtime and compiles no
//! pattern. On any trouble of its own it prints nothing and exits 0, so the agent goes on as without it.

use crate::agents::{self, Adapter, Surroundings};
use crate::config::Config;
use crate::enforce::{self, Ruling};
use crate::event::{Event, Report, Steer, from_the_user};
use crate::guard::switches::is_unsupervised;
use crate::home::Home;
use crate::ipc::{self, Client, Request, Response};
use crate::log::complain;
use crate::process::{self, Process};
use crate::{attendant, clock, files};
use serde_json::Value;
use std::io::{self, Read, Write};
use std::process::ExitCode;

/// Above the largest tool result that an agent passes on.
const MAX_PAYLOAD_BYTES: u64 = 64 * 1024 * 1024;
/// Of a transcript: several times the largest input that a card shows.
const MAX_TAIL_BYTES: u64 = 1024 * 1024;
/// The longest that a hung daemon or an open stdin can hold the agent up.
const GIVE_UP_SECONDS: u32 = 5;
/// An agent that waits on a waking hook takes this exit code to mean that stderr is a message.
const WAKE: u8 = 2;

/// `arguments` are those after `hook`.
pub fn main(arguments: &[String]) -> ExitCode {
    std::panic::set_hook(Box::new(|_| std::process::exit(0)));
    give_up_after(GIVE_UP_SECONDS);
    let Some(adapter) = arguments.first().and_then(|name| agents::find(name)) else {
        complain("`hook` takes an agent's name, and is run by that agent; see `agent-bridge install`");
        return ExitCode::SUCCESS;
    };
    if let [_, flag, origin] = arguments
        && flag == attendant::FLAG
    {
        give_up_after(0);
        attendant::main(Home::locate(), adapter, origin);
        return ExitCode::SUCCESS;
    }
    let home = Home::locate();
    // With a config that cannot be read, the guards are on, and steering and auto-approve are off.
    let config = Config::load(&home).unwrap_or_default();
    let Some((payload, mut report)) = read(adapter, &config) else { return ExitCode::SUCCESS };
    if arguments.get(1).is_some_and(|flag| flag == "--wake") {
        return wake(&home, &config, report).map_or(ExitCode::SUCCESS, |()| ExitCode::from(WAKE));
    }
    if arguments.get(1).is_some_and(|flag| flag == "--listen") {
        let steer = listen(&home, &config, report, true);
        steer.into_iter().for_each(|steer| _ = serde_json::to_writer(io::stdout(), &steer));
        return ExitCode::SUCCESS;
    }
    if report.origin.api.is_some() && attendant::ensure(&home, &report).unwrap_or(false) {
        report.events.retain(|event| !matches!(event, Event::Asked(_)));
    }
    let reply = match adapter.gate.as_ref().and_then(|gate| enforce::rule(gate, &payload, &mut report, &home, &config))
    {
        Some(Ruling::Refuse(reply)) => {
            _ = writeln!(io::stdout(), "{reply}");
            _ = deliver(&home, adapter, &payload, report);
            None
        }
        Some(Ruling::Approve(reply)) => deliver(&home, adapter, &payload, report).ok().map(|_| reply),
        None => deliver(&home, adapter, &payload, report).ok().flatten(),
    };
    if let Some(reply) = reply {
        _ = writeln!(io::stdout(), "{reply}");
    }
    ExitCode::SUCCESS
}

fn read(adapter: &Adapter, config: &Config) -> Option<(Value, Report)> {
    let now = clock::now();
    let mut input = Vec::with_capacity(16 * 1024);
    io::stdin().take(MAX_PAYLOAD_BYTES).read_to_end(&mut input).ok()?;
    let payload = parse(&input)?;
    let around = Surroundings {
        now,
        variable: &|name| std::env::var(name).ok().filter(|value| !value.is_empty()),
        process: &|pid| pid.map_or_else(caller, |pid| Some(Process::find(pid).unwrap_or(Process { pid, start: 0 }))),
        command_line: &|process| process::command_line(process.pid),
        tail: &|path| files::tail(path, MAX_TAIL_BYTES).unwrap_or_default(),
    };
    let mut report = (adapter.read)(&payload, &around)?;
    report.origin.unsupervised |= is_unsupervised(around.variable, config);
    Some((payload, report))
}

fn parse(input: &[u8]) -> Option<Value> {
    let input = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input);
    serde_json::from_slice(input).or_else(|_| serde_json::from_str(&mend(&String::from_utf8_lossy(input)))).ok()
}

/// JavaScript cuts strings in the middle of a surrogate pair, and writes the half as an escape that is
/// not valid here. It becomes U+FFFD, as it does when the agent passes the same string to a program.
fn mend(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(start) = rest.find('\\') {
        mended += &rest[..start];
        rest = &rest[start..];
        let (len, is_half) = match unit(rest) {
            Some(0xd800..=0xdbff) if matches!(unit(&rest[6..]), Some(0xdc00..=0xdfff)) => (12, false),
            Some(0xd800..=0xdfff) => (6, true),
            _ => (1 + rest[1..].chars().next().map_or(0, char::len_utf8), false),
        };
        mended += if is_half { "\u{fffd}" } else { &rest[..len] };
        rest = &rest[len..];
    }
    mended + rest
}

/// The process that runs this hook, past the shell that it may have run it through.
fn caller() -> Option<Process> {
    let parent = Process::find(std::os::unix::process::parent_id())?;
    let is_go_between = |line: Vec<String>| line.len() == 3 && line[1].ends_with('c') && line[2].contains(" hook ");
    if is_go_between(process::command_line(parent.pid)) { parent.parent() } else { Some(parent) }
}

/// Reports to the daemon, and gives what to print for the agent.
fn deliver(home: &Home, adapter: &Adapter, payload: &Value, report: Report) -> io::Result<Option<Value>> {
    let waits = report.events.iter().any(|event| matches!(event, Event::Asked(asked) if asked.wait > 0));
    let message = Steer::Message { text: String::new() };
    let can_steer = (adapter.steer)(payload, &message).is_some() && ipc::steer_flag(home, &report.origin).exists();
    let steered = can_steer.then(|| Box::new(report.origin.clone()));
    let mut daemon = Client::connect_or_start(home)?;
    daemon.send(&Request::Report(Box::new(report)))?;
    let response = if waits {
        daemon.receive()?;
        give_up_after(0);
        daemon.wait()?
    } else if let Some(origin) = steered {
        daemon.call(&Request::TakeSteer(origin))?
    } else if (adapter.warn)(payload, "").is_some() {
        daemon.call(&Request::Reach)?
    } else {
        return Ok(None);
    };
    Ok(match response {
        Response::Answer(choice) => (adapter.answer)(payload, &choice),
        Response::Steer(steer) => (adapter.steer)(payload, &steer),
        Response::Warning(warning) => (adapter.warn)(payload, &warning),
        _ => None,
    })
}

/// Waits beside an idle agent for a device's message, and writes it to stderr.
fn wake(home: &Home, config: &Config, report: Report) -> Option<()> {
    let Steer::Message { text } = listen(home, config, report, false)? else { return None };
    write!(io::stderr(), "{}", from_the_user(&text)).ok()
}

fn listen(home: &Home, config: &Config, report: Report, during_turns: bool) -> Option<Steer> {
    // A headless agent would wait for this hook before it exits.
    if report.origin.headless || !config.steer {
        return None;
    }
    let mut daemon = Client::connect_or_start(home).ok()?;
    daemon.send(&Request::Listen { origin: Box::new(report.origin), during_turns }).ok()?;
    give_up_after(0);
    if let Response::Steer(steer) = daemon.wait().ok()? { Some(steer) } else { None }
}

/// Exits in silence after that long, wherever the process is stuck; 0 calls it off.
fn give_up_after(seconds: u32) {
    extern "C" fn leave(_: libc::c_int) {
        // SAFETY: `_exit` is async-signal-safe.
        unsafe { libc::_exit(0) }
    }
    // SAFETY: the handler only exits.
    unsafe {
        libc::signal(libc::SIGALRM, leave as extern "C" fn(libc::c_int) as libc::sighandler_t);
        libc::alarm(seconds);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_does_not_lose_the_event() {
        let payload = br#"["cut \ud83d", "\ude00", "\ud83d\ude00", "\\ud83d", "\n"]"#;
        assert_eq!(parse(payload), Some(serde_json::json!(["cut \u{fffd}", "\u{fffd}", "😀", "\\ud83d", "\n"])));
        assert_eq!(parse("\"\\ud83d\\é\\".as_bytes()), None);
    }
}
