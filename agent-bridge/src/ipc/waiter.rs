//! Waiting for a device's answer to one request. The wait outlives any one daemon: it finds or starts the next,
//! and asks again. It ends by itself if the daemon hangs, or the request's time is up.

use super::{Client, PendingLink, Request, Response, Role, start};
use crate::sys::home::Home;
use crate::sys::process::ProcessExt;
use crate::uplink::joining;
use beckon_protocol::Millis;
use beckon_protocol::order::Order;
use beckon_protocol::request::Choice;
use beckon_protocol::signed::Signed;
use beckon_tracker::event::{Event, Report};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

/// How often the daemon is asked for a sign of life.
const BEAT: Duration = Duration::from_secs(1);
/// A daemon that misses so many in a row is hung. Beats are counted, since the clock also runs while this process
/// is itself suspended.
const MAX_MISSED_BEATS: u32 = 5;
/// The daemon ends a wait on time. The waiter's own deadline comes this much later, so that they do not race.
const DEADLINE_MARGIN: Duration = Duration::from_secs(1);
/// How long a new daemon is tried for, as while an installer has taken the program away.
const RETURN_WITHIN: Duration = Duration::from_secs(8);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// So many daemons in a row that end within a beat are crashing, perhaps on this very request.
const MAX_SHORT_LIVES: u32 = 20;

/// Why no device can answer.
#[derive(Debug, thiserror::Error)]
pub enum Unanswerable {
    #[error("no device can be asked: {0}")]
    DeadLink(String),
    #[error(
        "no device can be asked: the daemon does not answer; end its process, `agent-bridge daemon`, with `kill -9`"
    )]
    Hung,
    #[error("no device can be asked: {0}")]
    NoDaemon(io::Error),
}

pub struct Waiter {
    home: Home,
    report: Report,
    role: Role,
    deadline: Instant,
    daemon: Client,
}

pub struct Answer {
    pub choice: Choice,
    pub receipt: Option<Signed<Order>>,
}

enum Heard {
    Response(Response),
    DaemonGone,
    TimeIsUp,
}

/// How long the request in a report waits for a device, if one does.
pub fn wait_in(report: &Report) -> Option<Millis> {
    report.events.iter().find_map(|event| match event {
        Event::Asked(asked) if asked.wait > 0 => Some(asked.wait),
        _ => None,
    })
}

impl Waiter {
    /// Returns once a daemon has taken the report.
    pub fn ask(home: &Home, mut report: Report, role: Role) -> Result<Self, Unanswerable> {
        start::remember_program();
        let deadline =
            Instant::now() + Duration::from_millis(wait_in(&report).unwrap_or(0)) + DEADLINE_MARGIN;
        let daemon = match hand_in(home, &report, role) {
            Err(Unanswerable::NoDaemon(error)) if is_hang_up(&error) => {
                hand_in_again(home, &report, role)?
            }
            taken => taken?,
        };
        // The rest has had its effect, and is saved with the request.
        report
            .events
            .retain(|event| matches!(event, Event::Asked(_)));
        Ok(Self {
            home: home.clone(),
            report,
            role,
            deadline,
            daemon,
        })
    }

    /// Whether [`Self::answer`] has something to go on at once.
    pub fn has_news(&self) -> bool {
        self.daemon.has_news(Duration::ZERO)
    }

    /// Gives `None` where the request has ended without a device's answer.
    pub fn answer(self) -> Result<Option<Choice>, Unanswerable> {
        Ok(self.signed_answer(|| false)?.map(|answer| answer.choice))
    }

    /// As [`Self::answer`], with what the device signed if this is a [`Role::Asker`]. It hangs up within a beat
    /// once `is_over`.
    pub fn signed_answer(
        mut self,
        is_over: impl Fn() -> bool,
    ) -> Result<Option<Answer>, Unanswerable> {
        let mut receipt = None;
        let mut short_lives = 0;
        while short_lives < MAX_SHORT_LIVES {
            let since = Instant::now();
            match self.listen(&is_over)? {
                Heard::Response(Response::Answer(choice)) => {
                    return Ok(Some(Answer { choice, receipt }));
                }
                Heard::Response(Response::Receipt(order)) => {
                    receipt = Some(order);
                    continue;
                }
                Heard::Response(Response::Warning(why)) => return Err(Unanswerable::DeadLink(why)),
                Heard::Response(_) | Heard::TimeIsUp => return Ok(None),
                Heard::DaemonGone => {}
            }
            short_lives = if since.elapsed() < BEAT {
                short_lives + 1
            } else {
                0
            };
            self.daemon = hand_in_again(&self.home, &self.report, self.role)?;
        }
        Err(Unanswerable::NoDaemon(io::Error::other(
            "the daemon keeps ending; see `agent-bridge doctor --report`",
        )))
    }

    fn listen(&mut self, is_over: impl Fn() -> bool) -> Result<Heard, Unanswerable> {
        let mut pulse = Pulse::new(&self.home);
        while !self.daemon.has_news(BEAT) {
            if Instant::now() >= self.deadline || is_over() {
                return Ok(Heard::TimeIsUp);
            }
            pulse.check(&self.home)?;
        }
        Ok(self
            .daemon
            .receive()
            .map_or(Heard::DaemonGone, Heard::Response))
    }
}

fn hand_in(home: &Home, report: &Report, role: Role) -> Result<Client, Unanswerable> {
    let mut daemon = Client::connect_or_start(home).map_err(Unanswerable::NoDaemon)?;
    // A daemon that someone else started has never seen the link.
    if let Some(link) = joining::unused_link(home) {
        daemon
            .send(&Request::Join(PendingLink(link)))
            .map_err(Unanswerable::NoDaemon)?;
    }
    daemon
        .report(report, role)
        .map_err(Unanswerable::NoDaemon)?;
    if !(0..MAX_MISSED_BEATS).any(|_| daemon.has_news(BEAT)) {
        return Err(Unanswerable::Hung);
    }
    daemon.receive().map_err(Unanswerable::NoDaemon)?;
    Ok(daemon)
}

/// No daemon is started for an agent that has ended, or in a folder that was deleted.
fn hand_in_again(home: &Home, report: &Report, role: Role) -> Result<Client, Unanswerable> {
    let until = Instant::now() + RETURN_WITHIN;
    let agent = report.origin.process.filter(|process| process.start != 0);
    loop {
        if !home.path().exists() || agent.is_some_and(|agent| !agent.is_alive()) {
            return Err(Unanswerable::NoDaemon(io::Error::other(
                "the daemon has ended",
            )));
        }
        match hand_in(home, report, role) {
            Err(Unanswerable::NoDaemon(_)) if Instant::now() < until => {
                std::thread::sleep(RETRY_PAUSE)
            }
            taken => return taken,
        }
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, NotConnected, UnexpectedEof};
    matches!(
        error.kind(),
        UnexpectedEof | BrokenPipe | ConnectionReset | NotConnected
    )
}

/// A second connection, on which the daemon shows that it still answers.
struct Pulse {
    daemon: Option<Client>,
    missed: u32,
}

impl Pulse {
    fn new(home: &Home) -> Self {
        let mut pulse = Self {
            daemon: Client::connect(home).ok(),
            missed: 0,
        };
        pulse.ask();
        pulse
    }

    fn check(&mut self, home: &Home) -> Result<(), Unanswerable> {
        self.missed += 1;
        match &mut self.daemon {
            Some(daemon) if daemon.has_news(Duration::ZERO) => {
                if daemon.receive().is_ok() {
                    self.missed = 0;
                }
                self.ask();
            }
            Some(_) => {}
            None => {
                self.daemon = Client::connect(home).ok();
                self.ask();
            }
        }
        if self.missed < MAX_MISSED_BEATS {
            Ok(())
        } else {
            Err(Unanswerable::Hung)
        }
    }

    /// Any question would do, and this one costs the daemon least.
    fn ask(&mut self) {
        self.daemon
            .take_if(|daemon| daemon.send(&Request::Reach).is_err());
    }
}
