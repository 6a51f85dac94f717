//! `wait-loop`: a loop that sleeps and asks whether something is still alive or has finished.

use std::collections::HashSet;

use super::trace::{Call, Loop, Trace};
use crate::judge::shell::flags::{has_flag, listed, operands, value_of};
use crate::judge::shell::glob;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Sleep,
    /// Looks for a process.
    Process,
    /// Looks for a file, or a line in one, that says that a job is over.
    Marker,
    /// Reads a file: a probe if the loop turns on it, otherwise a show of progress.
    Look,
    /// Leaves the loop.
    Exit,
    /// Prints, counts or filters.
    Idle,
    /// Anything else: a request, a build, a query. A loop around that is a retry or a readiness poll.
    Work,
}

const IDLE: &str = ": (( true false echo printf date seq expr let bc wc cut tr awk sed sort uniq jq \
    tee read local export declare set shift continue clear tput basename dirname cd pwd wait \
    uptime free df du logger nvidia-smi";
const FINISHED: &str =
    "done finish complete exit passed passing fail success tests: summary result";
const READY: &str = "ready listen start serving running accept compiled healthy connect establish initiali online \
    available booted launched watching authenticated registered subscribed localhost local: http login handshake";
/// These count only as whole words, since `report` holds one of them and `appended` another.
const FINISHED_WORDS: &str = "ended";
const READY_WORDS: &str = "up boot port bound init loaded logged joined";
/// What the system runs by itself. No agent started it, so there is no exit code to lose.
const SYSTEM_PROGRAMS: &str = "apt apt.systemd.daily apt-get aptitude dpkg unattended-upgr unattended-upgrade unattended-upgrades yum \
    dnf rpm zypper pacman apk snapd packagekitd cloud-init";
const SYSTEM_FOLDERS: [&str; 8] = [
    "/etc/",
    "/var/lib/",
    "/var/cache/",
    "/var/lock/",
    "/var/run/",
    "/run/",
    "/sys/",
    "/tmp/.X",
];

/// The probe, the filters after it, and the comparison.
const MAX_COUNTING_CALLS: usize = 6;

pub fn find(trace: &Trace) -> Option<String> {
    if trace.loops.is_empty() {
        return None;
    }
    let mut roles: Vec<Role> = trace.calls.iter().map(role).collect();
    let mut stopped = HashSet::new();
    let mut follows_a_shutdown = false;
    for (at, call) in trace.calls.iter().enumerate() {
        let subject = call.args.last();
        if roles[at] == Role::Work && listed("kill pkill killall", &call.name) {
            stopped.extend(subject);
        }
        if roles[at] == Role::Work {
            follows_a_shutdown = call
                .args
                .iter()
                .any(|arg| listed("stop quit shutdown", arg));
        }
        // What the command has itself told to stop has no result to wait for.
        let is_stopping =
            follows_a_shutdown || subject.is_some_and(|subject| stopped.contains(subject));
        if roles[at] == Role::Process && (is_stopping || is_throttle(&trace.calls[at..])) {
            roles[at] = Role::Idle;
        }
    }
    let probe = trace
        .loops
        .iter()
        .find_map(|l| probe_of(l, trace, &roles))?;
    Some(match trace.calls[probe].name.as_str() {
        _ if roles[probe] != Role::Process => "This loop sleeps and polls for a file".into(),
        "[" | "[[" | "test" => "This loop sleeps and polls /proc for a process".into(),
        name => format!("This loop sleeps and polls for a process with `{name}`"),
    })
}

/// The call that makes this a wait loop.
fn probe_of(looped: &Loop, trace: &Trace, roles: &[Role]) -> Option<usize> {
    let in_condition = |role| looped.condition.clone().find(|&at| roles[at] == role);
    // A loop that looks at each of its items in turn is not asking the same thing again.
    let is_on_item = |at: usize| {
        let subject = trace.calls[at].args.iter().rfind(|arg| *arg != "]");
        let is_alone = trace.calls[at].args.len() <= 4
            && matches!(roles[at], Role::Process | Role::Marker | Role::Look);
        is_alone && subject.is_some_and(|subject| looped.items.contains(subject))
    };
    let anywhere = |role| {
        looped
            .whole
            .clone()
            .find(|&at| roles[at] == role && !is_on_item(at))
    };
    anywhere(Role::Sleep)?;
    // A redirection is a call with no name.
    let tests: Vec<_> = looped
        .condition
        .clone()
        .filter(|&at| !trace.calls[at].name.is_empty())
        .collect();
    if looped.ends_on_success && matches!(tests[..], [at] if shows_a_start(&trace.calls[at])) {
        return None;
    }
    let is_probe = |at: &usize| {
        !matches!(roles[*at], Role::Idle | Role::Work) || trace.calls[*at].name == "grep"
    };
    if looped
        .whole
        .clone()
        .filter(is_probe)
        .any(|at| trace.calls[at].args.iter().any(|arg| is_the_systems(arg)))
    {
        return None;
    }
    if in_condition(Role::Work).is_none() && in_condition(Role::Process).is_some() {
        return in_condition(Role::Process);
    }
    if anywhere(Role::Work).is_some() {
        return None;
    }
    if !looped.items.is_empty() && anywhere(Role::Exit).is_none() {
        // With no way out, a few rounds of `ps` take samples and wait for nothing.
        return anywhere(Role::Process).filter(|&at| !listed("ps top", &trace.calls[at].name));
    }
    let probe = anywhere(Role::Process).or(anywhere(Role::Marker));
    probe.or_else(|| {
        // `until ls out/report.xml`, but not `until cat server.log | grep -q Listening`.
        let is_ready = |call: &Call| says_ready(&call.args.join(" ")) && call.name == "grep";
        let calls = &trace.calls[looped.whole.clone()];
        let is_look = |&at: &usize| {
            roles[at] == Role::Look && listed("ls stat find compgen", &trace.calls[at].name)
        };
        let exits = anywhere(Role::Exit)
            .and(anywhere(Role::Look))
            .filter(is_look);
        in_condition(Role::Look)
            .or(exits)
            .filter(|_| !calls.iter().any(is_ready))
    })
}

/// Whether its success says that a service has come up: its process is there, or the file with its id or its port.
fn shows_a_start(call: &Call) -> bool {
    let is_announcement = |arg: &String| {
        [".pid", ".port", "Port"]
            .iter()
            .any(|ending| arg.ends_with(ending))
    };
    match call.name.as_str() {
        "pgrep" | "pidof" => true,
        "test" | "[" | "[[" => {
            let is_negated = call.args.iter().any(|arg| arg == "!");
            !is_negated
                && file_test(&call.args) == Role::Marker
                && call.args.iter().any(is_announcement)
        }
        _ => false,
    }
}

fn role(call: &Call) -> Role {
    let args = &call.args;
    let words = operands(args, "");
    let first = words.first().copied().unwrap_or_default();
    let signal_zero = || has_flag(args, "0", "") || value_of(args, "-s -n --signal") == Some("0");
    match call.name.as_str() {
        "sleep" | "usleep" | "gsleep" => Role::Sleep,
        "read" if has_flag(args, "t", "") => Role::Sleep,
        name if name.starts_with("python") && value_of(args, "-c").is_some_and(only_sleeps) => {
            Role::Sleep
        }
        "break" | "exit" | "return" => Role::Exit,
        _ if call.parting => Role::Idle,
        "pgrep" | "pidof" | "ps" | "jobs" | "pstree" | "top" | "tasklist" => Role::Process,
        "kill" | "pkill" | "killall" if signal_zero() => Role::Process,
        "lsof" | "fuser" if !has_flag(args, "iUn", "") && !first.ends_with("/tcp") => Role::Process,
        "tmux" if listed("has-session has ls list-sessions", first) => Role::Process,
        "screen" if args.iter().any(|arg| listed("-ls -list", arg)) => Role::Process,
        "test" | "[" | "[[" => file_test(args),
        "ls" | "stat" | "cat" if first.starts_with("/proc/") && is_pid(first) => Role::Process,
        "grep" | "egrep" | "fgrep" | "rg" => {
            let pattern = value_of(args, "-e").unwrap_or(first);
            let is_readiness =
                says_ready(pattern) || words.last().is_some_and(|file| is_log_of_a_service(file));
            match mentions(FINISHED, FINISHED_WORDS, pattern) && !is_readiness {
                true => Role::Marker,
                false => Role::Idle,
            }
        }
        "ls" | "stat" | "cat" | "find" | "compgen" if !words.is_empty() && !is_socket(first) => {
            Role::Look
        }
        "docker" | "kubectl" if words.contains(&"logs") && has_flag(args, "", "--tail") => {
            Role::Idle
        }
        "" | "ls" | "cat" | "head" | "tail" => Role::Idle,
        name if listed(IDLE, name) => Role::Idle,
        _ => Role::Work,
    }
}

fn file_test(args: &[String]) -> Role {
    let test = args
        .windows(2)
        .find(|pair| listed("-e -f -s -d -r -x -L -h", &pair[0]));
    match test.map(|pair| pair[1].as_str()) {
        Some(path) if path.starts_with("/proc/") => Role::Process,
        Some(path) if !is_socket(path) => Role::Marker,
        // A socket or a device that appears is a service becoming ready.
        Some(_) => Role::Work,
        None if args.iter().any(|arg| arg == "-S") => Role::Work,
        None => Role::Idle,
    }
}

/// Whether these calls begin by counting processes against a limit, as in `[ $(jobs -r | wc -l) -ge 4 ]`. Such a
/// loop waits for room to start more work, and not for the work's end.
fn is_throttle(calls: &[Call]) -> bool {
    let is_test = |call: &Call| listed("[ [[ test ((", &call.name);
    let Some(at) = calls
        .iter()
        .take(MAX_COUNTING_CALLS)
        .position(is_test)
        .filter(|&at| at > 0)
    else {
        return false;
    };
    let counts = calls[at - 1].name == "wc" || has_flag(&calls[at - 1].args, "c", "--count");
    // A list from `ps` may hold the `grep` that filters it, so "more than one" can mean "any".
    let least = if calls[0].name == "ps" { 3 } else { 2 };
    let is_limit = |pair: &[String]| {
        let limit = pair[1].parse::<u32>().unwrap_or(least);
        match pair[0].as_str() {
            "-ge" | "-lt" | ">=" | "<" => limit >= least,
            "-gt" | "-le" | ">" | "<=" => limit >= least || calls[0].name == "jobs" && limit > 0,
            _ => false,
        }
    };
    counts && calls[at].args.windows(2).any(is_limit)
}

/// A package manager, or a lock, a socket or a state file that the system keeps.
fn is_the_systems(subject: &str) -> bool {
    let subject = glob::unescape(subject).replace(['[', ']', '^', '$'], "");
    let is_in_system_folder = SYSTEM_FOLDERS
        .iter()
        .any(|folder| subject.starts_with(folder));
    is_in_system_folder && !subject.ends_with("done")
        || subject.ends_with(".git/index.lock")
        || subject
            .split('|')
            .all(|name| listed(SYSTEM_PROGRAMS, name.trim_matches(['(', ')', '\\'])))
}

fn only_sleeps(python: &str) -> bool {
    python.contains("sleep(") && python.matches('(').count() == 1
}

fn is_pid(path: &str) -> bool {
    !path["/proc/".len()..].starts_with(|c: char| c.is_ascii_alphabetic())
}

fn is_socket(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    path.starts_with("/dev/")
        || name.starts_with(".s.PGSQL.")
        || name.starts_with("wayland-")
        || mentions("", "sock socket fifo ipc", name)
}

/// A service does not finish, so its "Done" says that it has started.
fn is_log_of_a_service(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    mentions("", "server daemon service", name) && !mentions("test spec build lint", "", name)
}

fn says_ready(text: &str) -> bool {
    mentions(READY, READY_WORDS, text)
}

fn mentions(stems: &str, whole_words: &str, text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    stems.split_whitespace().any(|stem| text.contains(stem))
        || text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(|word| listed(whole_words, word))
}
