//! `agent-bridge run`: runs any command as if it were not there, and tells the daemon what it sees. No
//! trouble of Beckon's own may stop the command or hold it up, so it starts no runtime, compiles no
//! pattern, and speaks to the daemon from a thread of its own.

mod console;
mod inherited;
mod job;
mod keeper;
mod mirror;
mod output_file;
mod pump;
mod reporter;
pub mod screen;
mod seen;
mod signals;
mod streams;
mod typist;

pub use job::Job;

use crate::agents::programs::{CommandLine, agent_in};
use crate::sys::config::Config;
use crate::sys::config::switches::is_unsupervised;
use crate::sys::environment::variable;
use crate::sys::home::Home;
use crate::sys::log::complain;
use crate::sys::process::ProcessExt;
use crate::sys::runfiles::{StartError, Writer};
use crate::sys::runtime::block_on;
use crate::uplink::net::{self, Step};
use crate::uplink::{joining, membership};
use anyhow::Context;
use beckon_protocol::Millis;
use beckon_protocol::card::{Exit, Launch};
use beckon_protocol::ids::RunId;
use beckon_redact::text;
use beckon_tracker::event::Wrapped;
use beckon_tracker::{Process, TickLength};
use console::Console;
use keeper::{Keeper, News};
use reporter::{Duties, Output, Reporter};
use rustix::event::{PollFd, PollFlags, poll};
use signals::Signals;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;
use streams::Streams;
use typist::Typist;

/// Long enough to notice a page and read a command, and short enough that a forgotten job ends.
const DEFAULT_ANSWER_WAIT_SECONDS: u64 = 600;
/// The longest that a relay which does not answer can delay a sandbox's command.
const JOIN_LIMIT: Duration = Duration::from_secs(10);
/// Of the command line, as reported. A prompt given as an argument can be far longer.
const MAX_WORDS: usize = 64;

#[derive(clap::Args)]
pub struct Arguments {
    /// The run's name, and its folder's; by default a random one
    #[arg(long)]
    id: Option<RunId>,
    /// The run or task that this one works for; by default the run that starts it
    #[arg(long, value_name = "ID")]
    parent: Option<RunId>,
    /// Nobody is watching: give it /dev/null for stdin, and page when it stalls
    #[arg(long)]
    worker: bool,
    /// Count this file's growth as progress; may be given several times
    #[arg(long, value_name = "PATH")]
    progress: Vec<PathBuf>,
    /// Seconds between the watchdog's ticks [default: 120]
    #[arg(long, value_name = "SECONDS", env = "BECKON_TICK_SECONDS", value_parser = parse_tick)]
    tick: Option<Millis>,
    /// Seconds that a headless agent waits for a device's answer; with no fleet it never waits
    #[arg(long, value_name = "SECONDS", env = "BECKON_ANSWER_WAIT", default_value_t = DEFAULT_ANSWER_WAIT_SECONDS)]
    #[arg(value_parser = parse_wait)]
    answer_wait: u64,
    /// The command, after `--`
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[arg(skip)]
    launch: Option<Launch>,
}

/// A blank variable counts as unset.
fn parse_wait(text: &str) -> Result<u64, &'static str> {
    match text.trim() {
        "" => Ok(DEFAULT_ANSWER_WAIT_SECONDS),
        text => text.parse().map_err(|_| "give a whole number of seconds"),
    }
}

/// Blank stands as zero, for the host's own tick.
fn parse_tick(text: &str) -> Result<Millis, &'static str> {
    match text.trim() {
        "" => Ok(0),
        text => TickLength::try_from(text.parse().unwrap_or(f64::NAN)).map(|length| length.0),
    }
}

pub fn run(arguments: Arguments, home: &Home) -> anyhow::Result<ExitCode> {
    // Under `ulimit -f`, a run file that cannot be written must not end the wrapper.
    signals::set(libc::SIGXFSZ, libc::SIG_IGN);
    let link = joining::link_in_environment();
    let joining = link.as_ref().map(|link| join(home, link));
    let mut wrapped = arguments.describe();
    if let Err(error) = Config::load(home) {
        complain(&format!("{error:#}"));
    }
    wrapped.unsupervised |= is_unsupervised(variable, &Config::in_force(home).config);
    let files = start_files(home, &mut wrapped)?;
    let launch = CommandLine::with_hooks(&arguments.command, home);
    for warning in launch.warning.iter() {
        complain(warning);
    }
    let has_fleet = membership::exists(home) || joining == Some(Joining::NotYet);
    let mut command = arguments.prepare(&launch.words, &wrapped, home, has_fleet);
    let streams = Streams::between(&mut command, wrapped.worker)
        .context("cannot make the command's pipes")?;

    let (mut keeper, mut signals) =
        Keeper::start(command, streams.own_session()).context("cannot start a process")?;
    wrapped.child = keeper.child.and_then(Process::find);
    let agent = agent_in(&arguments.command).filter(|_| streams.own_session().is_some());
    let (console, pumps, output_files) = streams.start(agent.is_some());
    if let Some(((agent, _), console)) = agent.zip(console.clone()) {
        wrapped.types_for = Some(agent.name.to_owned());
        wrapped.reports_at_start = !agent.program.is_silent_until_prompted;
        Typist::start(home, wrapped.origin(), agent, console);
    }
    let may_vanish = link.is_some() || wrapped.unsupervised && membership::exists(home);
    let duties = Duties {
        flushes: may_vanish || std::process::id() == 1,
        reloads: joining == Some(Joining::Done),
        // A failed join has had its line, and an agent at a terminal shows the warning itself.
        warns: has_fleet
            && !wrapped.on_terminal
            && joining.is_none_or(|joining| joining == Joining::Done),
    };
    let output = Output {
        seen: pumps.seen(),
        files: output_files,
        keeper: keeper.pid,
    };
    let reporter = Reporter::start(home, wrapped.clone(), output, duties);
    let exit = attend(&mut keeper, &mut signals, console.as_ref(), &pumps);
    // A reader that never reads must not keep alive what someone has told to end.
    let was_ended = matches!(exit, Exit::Signal { signal } if signals::ENDING.contains(&signal));
    let last_output = pumps.finish(|| {
        was_ended
            || signals
                .take()
                .iter()
                .any(|signal| signals::ENDING.contains(signal))
    });
    console.inspect(|console| _ = console.release());
    // Alone, the command would have met the error itself.
    let exit = match exit {
        Exit::Code { code: 0 }
        | Exit::Signal {
            signal: libc::SIGPIPE,
        } if pump::has_lost_output() => Exit::Code { code: 1 },
        exit => exit,
    };
    if let Some(Err(error)) = files.map(|files| files.finish(exit)) {
        complain(&error.to_string());
    }
    reporter.finish(exit);
    last_output.linger();
    drop((keeper, launch));
    Ok(match exit {
        Exit::Code { code } => ExitCode::from(code as u8),
        Exit::Signal { signal } => signals::die_by(signal),
        Exit::Closed | Exit::Gone => ExitCode::FAILURE,
    })
}

impl Arguments {
    /// For a run that a device has asked for.
    pub fn launched(command: Vec<String>, launch: Launch) -> Self {
        Self {
            id: None,
            parent: None,
            worker: false,
            progress: Vec::new(),
            tick: None,
            answer_wait: DEFAULT_ANSWER_WAIT_SECONDS,
            command: command.into_iter().map(OsString::from).collect(),
            launch: Some(launch),
        }
    }

    fn describe(&self) -> Wrapped {
        let word = |word: &OsString| text::head(&word.to_string_lossy()).to_owned();
        Wrapped {
            id: self.id.as_ref().map_or_else(
                || RunId::random().as_str()[..12].to_owned(),
                RunId::to_string,
            ),
            named: self.id.is_some(),
            parent: self.parent.as_ref().map(RunId::to_string),
            inside: variable("FLEET_RUN_ID"),
            lineage: Default::default(),
            command: self.command.iter().take(MAX_WORDS).map(word).collect(),
            worker: self.worker,
            on_terminal: !self.worker && std::io::stdin().is_terminal(),
            progress: self
                .progress
                .iter()
                .filter_map(|path| std::path::absolute(path).ok())
                .map(utf8)
                .collect(),
            tick: self.tick.filter(|&tick| tick > 0),
            page_url: variable("FLEET_PAGE_URL"),
            cwd: utf8(std::env::current_dir().unwrap_or_default()),
            started: crate::sys::clock::now(),
            process: Process::current(),
            child: None,
            unsupervised: self.worker,
            folder: None,
            types_for: None,
            reports_at_start: false,
            launch: self.launch.clone(),
        }
    }

    fn prepare(
        &self,
        words: &[OsString],
        wrapped: &Wrapped,
        home: &Home,
        has_fleet: bool,
    ) -> Command {
        let mut command = Command::new(&words[0]);
        let wait = if has_fleet { self.answer_wait } else { 0 };
        command.args(&words[1..]).env("BECKON_HOME", home.path());
        command
            .env_remove("BECKON_JOIN")
            .env_remove("BECKON_RECOVERY_KEY")
            .env_remove("BECKON_DEVICE_PASSPHRASE");
        command
            .env("FLEET_RUN_ID", &wrapped.id)
            .env("BECKON_ANSWER_WAIT", wait.to_string());
        if self.worker {
            command.env("BECKON_UNSUPERVISED", "1");
        }
        command
    }
}

/// Fails only if a run with this id is still going. Without files, the command runs all the same.
fn start_files(home: &Home, wrapped: &mut Wrapped) -> anyhow::Result<Option<Writer>> {
    let files = match Writer::start(home, &wrapped.cwd, &wrapped.id.parse()?) {
        Err(running @ StartError::Running(_)) => return Err(running.into()),
        started => started
            .inspect_err(|error| complain(&error.to_string()))
            .ok(),
    };
    for warning in files.iter().flat_map(|files| &files.warning) {
        complain(warning);
    }
    wrapped.folder = files.as_ref().map(|files| utf8(files.path().to_owned()));
    Ok(files)
}

/// JSON cannot carry other bytes, and a report that cannot be written would leave the run unseen.
fn utf8(path: PathBuf) -> PathBuf {
    path.to_string_lossy().into_owned().into()
}

#[derive(Clone, Copy, PartialEq)]
enum Joining {
    Done,
    /// The daemon keeps trying.
    NotYet,
    Refused,
}

fn join(home: &Home, link: &str) -> Joining {
    let joined = block_on(async {
        let late = |_| net::Error::new(Step::Http, "the relay does not answer");
        tokio::time::timeout(JOIN_LIMIT, joining::join_unattended(home, link))
            .await
            .map_err(late)?
    });
    match joined {
        Ok(()) => Joining::Done,
        Err(error) if joining::may_yet_join(&error) => {
            complain(&format!(
                "BECKON_JOIN has not worked, so nothing is paged for now: {error:#}"
            ));
            Joining::NotYet
        }
        Err(error) => {
            complain(&format!(
                "BECKON_JOIN has not worked, so nothing is paged or waits for a device: {error:#}"
            ));
            Joining::Refused
        }
    }
}

/// As the first process of a container, the wrapper inherits every process whose parent has gone.
fn reap_orphans() {
    // The reporter's thread waits for the process that it starts.
    #[cfg(target_os = "linux")]
    let flags = libc::WNOHANG | libc::__WNOTHREAD;
    #[cfg(not(target_os = "linux"))]
    let flags = libc::WNOHANG;
    // SAFETY: the call takes a null pointer for a status that is not wanted.
    while unsafe { libc::waitpid(-1, std::ptr::null_mut(), flags) } > 0 {}
}

/// Passes on signals, keys and stops until the command ends.
fn attend(
    keeper: &mut Keeper,
    signals: &mut Signals,
    console: Option<&Arc<Console>>,
    pumps: &pump::Pumps,
) -> Exit {
    loop {
        reap_orphans();
        let interest = console
            .map(|console| console.interest(keeper.pid))
            .unwrap_or_default();
        let mut watched = vec![
            PollFd::new(keeper, PollFlags::IN),
            PollFd::new(signals, PollFlags::IN),
        ];
        watched.extend(
            interest
                .device
                .map(|(device, flags)| PollFd::from_borrowed_fd(device, flags)),
        );
        _ = poll(&mut watched, interest.look_again.as_ref());
        let has_news = !watched[0].revents().is_empty();
        for signal in signals.take() {
            let resized =
                signal == libc::SIGWINCH && console.is_some_and(|console| console.resize());
            if !resized && signal != libc::SIGCHLD {
                keeper.signal(signal);
            }
        }
        match has_news.then(|| keeper.news()) {
            Some(News::Ended(exit)) => return exit,
            Some(News::Stopped(signal)) => {
                pumps.catch_up();
                let took_the_key = console.is_some_and(|console| console.release());
                signals::stop_by(signal, took_the_key && signal == libc::SIGTSTP);
                console.inspect(|console| console.resume());
                keeper.signal(libc::SIGCONT);
            }
            None => {
                console.inspect(|console| console.pass_keys(keeper.pid, keeper.child));
            }
        }
    }
}
