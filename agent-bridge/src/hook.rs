//! `agent-bridge hook AGENT`: what the agent runs on every event. It starts no runtime and compiles no
//! pattern. On any trouble of its own it prints nothing and exits 0, so the agent goes on as without it.

mod enforce;
mod payload;
mod steering;

use crate::agents::{self, Agent, Surroundings, attendant, overwrites};
use crate::ipc::{self, Client, Request, Response, Role, Waiter};
use crate::sys::config::Config;
use crate::sys::config::switches::is_unsupervised;
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use crate::sys::log::{self, complain};
use crate::sys::process::ProcessExt;
use crate::sys::{clock, files, process};
use beckon_protocol::Millis;
use beckon_tracker::Process;
use beckon_tracker::event::{Event, Report, Steer, from_the_user};
use enforce::Ruling;
use payload::Payload;
use serde_json::Value;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

/// Of a transcript: several times the largest input that a card shows.
const MAX_TAIL_BYTES: u64 = 1024 * 1024;
/// The longest that a hung daemon or an open stdin can hold the agent up.
const GIVE_UP_SECONDS: u32 = 5;
/// The same with a payload of many megabytes, on a busy machine.
const LARGE_PAYLOAD_SECONDS: u32 = 15;
/// A hook with a request keeps its own deadlines. Should it be stuck past them, it leaves this much later.
const OVERSTAY_SECONDS: u32 = 20;
/// A listener looks this often for the daemon that follows one that was stopped.
const LISTEN_AGAIN: Duration = Duration::from_millis(300);
/// An agent that waits on a waking hook takes this exit code to mean that stderr is a message.
const WAKE: u8 = 2;

/// `arguments` are those after `hook`.
pub fn main(arguments: &[String]) -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        log::start_for_hook(&Home::locate());
        log::panicked("a hook", panic);
        std::process::exit(0)
    }));
    // Running out of memory or of stack is an abort.
    leave_on(libc::SIGABRT);
    leave_on(libc::SIGALRM);
    give_up_after(GIVE_UP_SECONDS);
    let Some(agent) = arguments.first().and_then(|name| agents::find(name)) else {
        complain(
            "`hook` takes an agent's name, and is run by that agent; see `agent-bridge install`",
        );
        return ExitCode::SUCCESS;
    };
    if let [_, flag, origin] = arguments
        && flag == attendant::FLAG
    {
        give_up_after(0);
        attendant::main(Home::locate(), agent, origin);
        return ExitCode::SUCCESS;
    }
    let home = Home::locate();
    let mut config = Config::in_force(&home).config;
    let now = clock::now();
    let Payload {
        value: payload,
        is_whole,
    } = match payload::read(io::stdin().lock(), || give_up_after(LARGE_PAYLOAD_SECONDS)) {
        Ok(payload) => payload,
        Err(error) => {
            log_trouble(
                &home,
                agent,
                format_args!("cannot read its payload: {error}"),
            );
            return ExitCode::SUCCESS;
        }
    };
    let Some(mut report) = report_of(agent, &payload, &config, now) else {
        return ExitCode::SUCCESS;
    };
    if !is_whole {
        config.auto_approve = Default::default();
        report.events = report.events.into_iter().map(leave_to_terminal).collect();
    }
    if arguments.get(1).is_some_and(|flag| flag == "--wake") {
        return wake(&home, &config, report).map_or(ExitCode::SUCCESS, |()| ExitCode::from(WAKE));
    }
    if arguments.get(1).is_some_and(|flag| flag == "--listen") {
        let steer = listen(&home, &config, report, true);
        if let Some(steer) = steer {
            serde_json::to_writer(io::stdout(), &steer).or_log("answer the agent");
        }
        return ExitCode::SUCCESS;
    }
    if report.origin.api.is_some() && attendant::ensure(&home, &report).unwrap_or(false) {
        report
            .events
            .retain(|event| !matches!(event, Event::Asked(_)));
    }
    for event in &mut report.events {
        overwrites::look_up(event, &report.origin.cwd);
    }
    let ruling = enforce::rule(agent, &payload, &mut report, &home, &config);
    let ruling = steering::refuse_if_stopped(&home, agent, &payload, &mut report)
        .map(Ruling::Refuse)
        .or(ruling);
    if let Some(Ruling::Refuse(reply)) = &ruling {
        writeln!(io::stdout(), "{reply}").or_log("answer the agent");
    }
    let reply = match (deliver(&home, agent, &payload, report), ruling) {
        (Ok(None), Some(Ruling::Approve(approval))) => approval.once_recorded(&home),
        (Ok(reply), None | Some(Ruling::Approve(_))) => reply,
        (Ok(_), Some(Ruling::Refuse(_))) => None,
        (Err(error), _) => {
            log_trouble(
                &home,
                agent,
                format_args!("has not reached the daemon: {error}"),
            );
            None
        }
    };
    if let Some(reply) = reply {
        writeln!(io::stdout(), "{reply}").or_log("answer the agent");
    }
    ExitCode::SUCCESS
}

fn log_trouble(home: &Home, agent: &Agent, trouble: impl Display) {
    log::start_for_hook(home);
    tracing::warn!(agent = agent.name, "a hook {trouble}");
}

/// Nothing may be approved from a payload that was not read whole.
fn leave_to_terminal(event: Event) -> Event {
    match event {
        Event::Asked(asked) => Event::Asked(asked.too_large()),
        event => event,
    }
}

fn report_of(agent: &Agent, payload: &Value, config: &Config, now: Millis) -> Option<Report> {
    let around = Surroundings {
        now,
        variable: &|name| std::env::var(name).ok().filter(|value| !value.is_empty()),
        process: &|pid| {
            pid.map_or_else(caller, |pid| {
                Some(Process::find(pid).unwrap_or(Process { pid, start: 0 }))
            })
        },
        command_line: &|process| process::command_line(process.pid),
        tail: &|path| files::tail(path, MAX_TAIL_BYTES).unwrap_or_default(),
    };
    let mut report = (agent.read)(payload, &around)?;
    report.origin.unsupervised |= is_unsupervised(around.variable, config);
    report.job = crate::sys::ci::job();
    Some(report)
}

/// The process that runs this hook, past the shell that it may have run it through.
fn caller() -> Option<Process> {
    let parent = Process::find(std::os::unix::process::parent_id())?;
    let is_go_between =
        |line: Vec<String>| line.len() == 3 && line[1].ends_with('c') && line[2].contains(" hook ");
    if is_go_between(process::command_line(parent.pid)) {
        parent.parent()
    } else {
        Some(parent)
    }
}

/// Reports to the daemon, and gives what to print for the agent.
fn deliver(
    home: &Home,
    agent: &Agent,
    payload: &Value,
    report: Report,
) -> io::Result<Option<Value>> {
    if let Some(wait) = ipc::wait_in(&report) {
        return Ok(await_answer(home, agent, payload, report, wait));
    }
    // Before a call, only a stop can be passed on, and that has been looked for.
    let follows_call = !matches!(
        report.events.first(),
        Some(Event::ToolStarted(_) | Event::Noted { .. })
    );
    let steering = steering::request(home, agent, payload, &report).filter(|_| follows_call);
    let mut daemon = Client::connect_or_start(home)?;
    daemon.report(&report, Role::Hook)?;
    let response = if let Some(request) = steering {
        daemon.call(&request)?
    } else if (agent.warn)(payload, "").is_some() {
        daemon.call(&Request::Reach)?
    } else {
        return Ok(None);
    };
    Ok(match response {
        Response::Steer(steer) => (agent.steer)(payload, &steer),
        Response::Warning(warning) => (agent.warn)(payload, &warning),
        _ => None,
    })
}

fn await_answer(
    home: &Home,
    agent: &Agent,
    payload: &Value,
    report: Report,
    wait: Millis,
) -> Option<Value> {
    give_up_after(OVERSTAY_SECONDS);
    let answer = Waiter::ask(home, report, Role::Hook).and_then(|waiter| {
        give_up_after((wait / beckon_protocol::SECOND) as u32 + OVERSTAY_SECONDS);
        waiter.answer()
    });
    match answer {
        Ok(choice) => (agent.answer)(payload, &choice?),
        Err(why) => {
            log_trouble(
                home,
                agent,
                format_args!("has stopped waiting, since {why}"),
            );
            None
        }
    }
}

/// Waits beside an idle agent for a device's message, and writes it to stderr.
fn wake(home: &Home, config: &Config, report: Report) -> Option<()> {
    let Steer::Message { text, .. } = listen(home, config, report, false)? else {
        return None;
    };
    write!(io::stderr(), "{}", from_the_user(&text)).ok()
}

fn listen(home: &Home, config: &Config, report: Report, during_turns: bool) -> Option<Steer> {
    // A headless agent would wait for this hook before it exits.
    if report.origin.headless || !config.steer {
        return None;
    }
    let mut daemon = Client::connect_or_start(home).ok()?;
    let agent = report.origin.process;
    let request = Request::Listen {
        origin: Box::new(report.origin),
        during_turns,
    };
    loop {
        daemon.send(&request).ok()?;
        give_up_after(0);
        match daemon.wait() {
            Ok(Response::Steer(steer)) => return Some(steer),
            Ok(_) => return None,
            Err(_) => daemon = next_daemon(home, agent?)?,
        }
    }
}

/// A daemon that crashed has left its socket, and is replaced. One that was stopped must stay stopped.
fn next_daemon(home: &Home, agent: Process) -> Option<Client> {
    while agent.is_alive() && home.path().exists() {
        std::thread::sleep(LISTEN_AGAIN);
        if let Ok(daemon) = Client::connect(home) {
            return Some(daemon);
        }
        if ipc::socket_path(home).is_ok_and(|socket| socket.exists()) {
            return Client::connect_or_start(home).ok();
        }
    }
    None
}

/// Exits in silence after that long, wherever the process is stuck; 0 calls it off.
fn give_up_after(seconds: u32) {
    // SAFETY: it only sets a timer.
    unsafe { libc::alarm(seconds) };
}

fn leave_on(signal: libc::c_int) {
    extern "C" fn leave(_: libc::c_int) {
        // SAFETY: `_exit` is async-signal-safe.
        unsafe { libc::_exit(0) }
    }
    // SAFETY: the handler only exits.
    unsafe {
        libc::signal(
            signal,
            leave as extern "C" fn(libc::c_int) as libc::sighandler_t,
        )
    };
}
