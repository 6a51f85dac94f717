//! Setup's side of the conversation.

use crate::sys::output::{put, say};
use anyhow::{Result, ensure};
use std::cell::Cell;
use std::io::{IsTerminal, stdin, stdout};

pub struct Talk {
    is_interactive: bool,
    steps: Cell<u32>,
}

/// What a pair of flags says, if either was given.
pub fn chosen(yes: bool, no: bool) -> Option<bool> {
    (yes || no).then_some(yes)
}

impl Talk {
    pub fn new(asks_nothing: bool) -> Self {
        Self {
            is_interactive: !asks_nothing && stdin().is_terminal() && stdout().is_terminal(),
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
        put(format!("{prompt} ").as_bytes())?;
        let mut line = String::new();
        ensure!(
            stdin().read_line(&mut line)? > 0,
            "there was no answer; `agent-bridge setup` goes on from here"
        );
        Ok(Some(line.trim().to_owned()))
    }

    /// A flag comes first. A person's Enter is a yes, and with nobody to ask, it is `unasked`.
    pub fn decide(&self, flag: Option<bool>, question: &str, unasked: bool) -> Result<bool> {
        if let Some(answer) = flag {
            return Ok(answer);
        }
        loop {
            match self
                .line(&format!("{question} [Y/n]"))?
                .map(|line| line.to_lowercase())
                .as_deref()
            {
                None => return Ok(unasked),
                Some("" | "y" | "yes") => return Ok(true),
                Some("n" | "no") => return Ok(false),
                Some(_) => say("Type y or n.")?,
            }
        }
    }
}
