//! The wrapper's thread that enters a device's message at its agent's prompt. The daemon decides each step, by what
//! the agent reports, and the step is taken only if the screen still allows it.

use super::console::Console;
use crate::agents::Agent;
use crate::agents::prompts::Typed;
use crate::ipc::{self, Client, Request, Response};
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use beckon_tracker::event::{Keystroke, Origin, Prompt};
use std::io;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Between two looks at a screen that is about to change.
const GLANCE: Duration = Duration::from_millis(20);
/// An agent on a loaded machine shows a key within this, and a long text within this for each of its pieces too.
const SHOWS_WITHIN: (Duration, Duration) = (Duration::from_secs(3), Duration::from_millis(100));
/// An agent takes an Enter that follows a paste any sooner as part of that paste.
const AFTER_PASTE: Duration = Duration::from_millis(80);
/// A longer paste is folded to a label, and reaches the model marked as not the user's own words.
const MAX_PIECE_CHARS: usize = 120;
/// A prompt that shows fewer rows than this has not scrolled.
const FEWEST_SCROLLED_ROWS: usize = 3;
/// Each round erases what the prompt shows. The longest message takes fewer.
const MAX_ERASE_ROUNDS: usize = 100;

pub struct Typist {
    home: Home,
    origin: Origin,
    agent: &'static Agent,
    console: Arc<Console>,
}

impl Typist {
    /// Without a thread, messages wait, which is better than ending the run.
    pub fn start(home: &Home, origin: Origin, agent: &'static Agent, console: Arc<Console>) {
        let typist = Self {
            home: home.clone(),
            origin,
            agent,
            console,
        };
        std::thread::Builder::new()
            .spawn(move || typist.run())
            .or_log("start typing");
    }

    fn run(&self) {
        let flag = ipc::steer_flag(&self.home, &self.origin);
        loop {
            sleep(LOOK_EVERY);
            if flag.exists() {
                self.take_a_step().or_log("type at the agent's prompt");
                self.console.release_keys();
            }
        }
    }

    fn take_a_step(&self) -> io::Result<()> {
        let mut daemon = Client::connect(&self.home)?;
        match self.ask(&mut daemon, self.prompt())? {
            Some(Keystroke::Paste(text)) if self.begin(Prompt::Empty) => {
                self.enter(&(self.agent.program.as_text)(text), &mut daemon)
            }
            Some(Keystroke::Erase) if self.begin(Prompt::Leftover) => self.erase(),
            Some(Keystroke::Interrupt) if self.begin(Prompt::Empty) || self.typed().is_some() => {
                self.console.press(b"\x1b")
            }
            _ => Ok(()),
        }
    }

    fn ask(&self, daemon: &mut Client, prompt: Prompt) -> io::Result<Option<Keystroke>> {
        let origin = Box::new(self.origin.clone());
        Ok(match daemon.call(&Request::AtPrompt { origin, prompt })? {
            Response::Press(keystroke) => Some(keystroke),
            _ => None,
        })
    }

    fn typed(&self) -> Option<Typed> {
        (self.agent.program.prompt)(&self.console.picture()?)
    }

    fn prompt(&self) -> Prompt {
        let (is_typing, owns_prompt) = self.console.who_types();
        match self.typed() {
            None => Prompt::Hidden,
            Some(_) if is_typing => Prompt::InUse,
            Some(typed) if typed.is_empty() => Prompt::Empty,
            Some(typed) if owns_prompt && typed.ahead.is_empty() => Prompt::Leftover,
            Some(_) => Prompt::InUse,
        }
    }

    /// Holds a person's keys back until the step is over, so that none gets between the wrapper's.
    fn begin(&self, wanted: Prompt) -> bool {
        self.console.hold_keys();
        let is_as_wanted = self.prompt() == wanted;
        if is_as_wanted {
            self.console.claim_prompt();
        }
        is_as_wanted
    }

    fn enter(&self, text: &str, daemon: &mut Client) -> io::Result<()> {
        // After a space, Enter neither picks a completion nor continues a line that ends on a backslash.
        let pieces = pieces(&format!("{text} "));
        let pastes: String = pieces
            .iter()
            .map(|piece| format!("\x1b[200~{piece}\x1b[201~"))
            .collect();
        self.console.press(pastes.as_bytes())?;
        let shows_it = || self.typed().is_some_and(|typed| shows(&typed, text));
        let (base, each) = SHOWS_WITHIN;
        let mut outcome = Prompt::Garbled;
        if wait_until(base + each * pieces.len() as u32, shows_it) {
            sleep(AFTER_PASTE);
            let may_submit = matches!(
                self.ask(daemon, Prompt::ShowsMessage),
                Ok(Some(Keystroke::Submit))
            );
            if may_submit && self.submit(text)? {
                return Ok(());
            }
            outcome = Prompt::Withdrawn;
        }
        self.erase()?;
        self.ask(daemon, outcome).map(drop)
    }

    /// Gives false if the text is known to be still in the prompt, or Enter could not be pressed.
    fn submit(&self, text: &str) -> io::Result<bool> {
        let Some(before) = self.typed().filter(|typed| shows(typed, text)) else {
            return Ok(false);
        };
        self.console.press(b"\r")?;
        wait_until(SHOWS_WITHIN.0, || {
            self.typed().is_some_and(|typed| typed != before)
        });
        let is_a_new_line = |typed: Typed| {
            typed.rows.len() > 1 && typed.rows.ends_with(&[String::new()]) && shows(&typed, text)
        };
        Ok(!self.typed().is_some_and(is_a_new_line))
    }

    /// It presses Backspace no more often than the prompt shows characters, so that none is left for a dialog.
    fn erase(&self) -> io::Result<()> {
        for _ in 0..MAX_ERASE_ROUNDS {
            if !self.console.who_types().1 {
                break;
            }
            let Some(typed) = self.typed().filter(|typed| typed.rows != [""]) else {
                break;
            };
            let count = letters(&typed.rows.concat()).chars().count().max(1);
            self.console.press(&vec![0x7f; count])?;
            if !wait_until(SHOWS_WITHIN.0, || {
                self.typed().is_some_and(|now| now != typed)
            }) {
                break;
            }
            sleep(AFTER_PASTE);
        }
        Ok(())
    }
}

fn wait_until(longest: Duration, holds: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() > longest {
            return false;
        }
        sleep(GLANCE);
    }
    true
}

/// A prompt wraps and indents its text as it likes.
fn letters(text: &str) -> String {
    text.split_whitespace().collect()
}

fn shows(typed: &Typed, text: &str) -> bool {
    // Agents and terminals differ on how wide the rest is, and so on where it is drawn.
    let plain = |text: &str| -> String { text.chars().filter(char::is_ascii_graphic).collect() };
    let shown = plain(&typed.rows.concat());
    let has_scrolled = typed.rows.len() >= FEWEST_SCROLLED_ROWS && plain(text).ends_with(&shown);
    !letters(&typed.rows.concat()).is_empty()
        && typed.ahead.is_empty()
        && (shown == plain(text) || has_scrolled)
}

/// Each is short, and at most one line. None ends on a file's extension, which would attach that file.
fn pieces(text: &str) -> Vec<String> {
    let mut pieces = vec![String::new()];
    let mut signs = text.chars().peekable();
    while let Some(sign) = signs.next() {
        let piece = pieces.last_mut().expect("there is always one");
        piece.push(sign);
        let starts_extension = sign == '.' && signs.peek().is_some_and(char::is_ascii_alphabetic);
        let is_full = sign == '\n' || starts_extension || piece.chars().count() >= MAX_PIECE_CHARS;
        if is_full && signs.peek().is_some() {
            pieces.push(String::new());
        }
    }
    pieces
}
