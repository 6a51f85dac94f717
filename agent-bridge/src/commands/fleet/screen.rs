//! `agent-bridge fleet` with no subcommand: the whole fleet, live. This file is the shell: the terminal, and the loop.

mod desk;
mod draft;
mod draw;
mod pane;
mod work;

use crate::device::Device;
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use anyhow::{Result, ensure};
use desk::{Desk, Wish};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::execute;
use std::io::{IsTerminal, stdin, stdout};
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};

/// Keys are read, and the screen is drawn, at most this often. Reading them here, and not on a thread, leaves the
/// terminal free to be handed to tmux.
const FRAME: Duration = Duration::from_millis(25);
/// Ages move on, and an open conversation is read again.
const TICK: Duration = Duration::from_secs(1);

pub async fn run(home: &Home) -> Result<()> {
    ensure!(
        stdin().is_terminal() && stdout().is_terminal(),
        "the full screen needs a terminal; in a script, use `agent-bridge fleet runs` or `fleet events`"
    );
    let mut desk = Desk::new(Device::start(home)?);
    let mut terminal = enter()?;
    let ended = follow(&mut desk, &mut terminal, home).await;
    leave();
    ended
}

fn enter() -> Result<DefaultTerminal> {
    let terminal = ratatui::try_init()?;
    execute!(stdout(), EnableBracketedPaste)?;
    Ok(terminal)
}

fn leave() {
    execute!(stdout(), DisableBracketedPaste).or_log("end bracketed paste");
    ratatui::try_restore().or_log("restore the terminal");
}

async fn follow(desk: &mut Desk, terminal: &mut DefaultTerminal, home: &Home) -> Result<()> {
    let mut frames = interval(FRAME);
    let mut ticks = interval(TICK);
    frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut terminated = signal(SignalKind::terminate())?;
    let (found, mut panes) = mpsc::unbounded_channel();
    let mut is_stale = true;
    loop {
        tokio::select! {
            biased;
            _ = terminated.recv() => return Ok(()),
            _ = frames.tick() => {
                while event::poll(Duration::ZERO)? {
                    is_stale = true;
                    match desk.input(event::read()?) {
                        Some(Wish::Quit) => return Ok(()),
                        Some(Wish::Jump(pane)) if pane.is_on_own_server() => desk.report(pane.switch()),
                        Some(Wish::Jump(pane)) => {
                            leave();
                            desk.report(pane.attach());
                            *terminal = enter()?;
                        }
                        None => {}
                    }
                }
                if std::mem::take(&mut is_stale) {
                    desk.settle();
                    terminal.draw(|frame| draw::screen(frame, desk))?;
                }
                if let Some(run) = desk.take_run_to_locate() {
                    let (home, found) = (home.clone(), found.clone());
                    tokio::task::spawn_blocking(move || _ = found.send((pane::Pane::of(&home, &run), run)));
                }
                continue;
            }
            _ = ticks.tick() => desk.tick(),
            Some((pane, run)) = panes.recv() => desk.located(&run, pane),
            news = desk.next_news() => desk.hear(news?),
        }
        is_stale = true;
    }
}
