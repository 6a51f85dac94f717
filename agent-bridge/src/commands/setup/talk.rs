//! Setup's side of the conversation.

use crate::sys::log::OrLog;
use crate::sys::output::{put, say};
use anyhow::{Result, ensure};
use rustix::termios::{QueueSelector, tcflush};
use std::cell::Cell;
use std::io::{IsTerminal, stdin, stdout};

pub struct Talk {
    is_interactive: bool,
    is_new_host: bool,
    steps: Cell<u32>,
}

/// What a pair of flags says, if either was given.
pub fn chosen(yes: bool, no: bool) -> Option<bool> {
    (yes || no).then_some(yes)
}

impl Talk {
    pub fn new(asks_nothing: bool, is_new_host: bool) -> Self {
        Self {
            is_interactive: !asks_nothing && stdin().is_terminal() && stdout().is_terminal(),
            is_new_host,
            steps: Cell::new(0),
        }
    }

    pub fn is_interactive(&self) -> bool {
        self.is_interactive
    }

    pub fn step(&self, title: &str) -> Result<()> {
        self.steps.set(self.steps.get() + 1);
        let (on, off) = if self.is_interactive {
            ("\x1b[1m", "\x1b[0m")
        } else {
            ("", "")
        };
        say(&format!("\n{on}{}. {title}{off}", self.steps.get()))
    }

    /// None where nobody is asked.
    pub fn line(&self, prompt: &str) -> Result<Option<String>> {
        if !self.is_interactive {
            return Ok(None);
        }
        // A key that was pressed before the question showed is no answer to it.
        tcflush(stdin(), QueueSelector::IFlush).or_log("drop what was typed ahead");
        put(format!("{prompt} ").as_bytes())?;
        let mut line = String::new();
        ensure!(
            stdin().read_line(&mut line)? > 0,
            "there was no answer; `agent-bridge setup` goes on from here"
        );
        Ok(Some(line.trim().to_owned()))
    }

    /// A flag comes first. `usual` is what Enter says, and `unasked` what holds with nobody to ask.
    pub fn decide(
        &self,
        flag: Option<bool>,
        question: &str,
        Defaults { usual, unasked }: Defaults,
    ) -> Result<bool> {
        if let Some(answer) = flag {
            return Ok(answer);
        }
        let prompt = format!("{question} {}", if usual { "[Y/n]" } else { "[y/N]" });
        loop {
            match self
                .line(&prompt)?
                .map(|line| line.to_lowercase())
                .as_deref()
            {
                None => return Ok(unasked),
                Some("") => return Ok(usual),
                Some("y" | "yes") => return Ok(true),
                Some("n" | "no") => return Ok(false),
                Some(_) => say("Type y or n.")?,
            }
        }
    }

    /// For something that is on or off. Enter turns it on for a host that is new, and leaves it as it is for any other.
    pub fn switch(&self, flag: Option<bool>, question: &str, is_on: bool) -> Result<bool> {
        self.decide(
            flag,
            question,
            Defaults {
                usual: is_on || self.is_new_host,
                unasked: is_on,
            },
        )
    }
}

pub struct Defaults {
    pub usual: bool,
    pub unasked: bool,
}
