//! The part of an agent's descriptor that `install` reads.

use super::obstacles::{Obstacle, Start};
use crate::agents::Agent;
use std::path::Path;

pub struct Installation {
    /// The variable that moves `folder`.
    pub folder_variable: &'static str,
    /// Under the home folder.
    pub folder: &'static str,
    /// The agent's own folder within that, if that is not it.
    pub subfolder: &'static str,
    pub file: &'static str,
    pub hooks: &'static [Hook],
    /// The source of `file`, for an agent that takes a plugin and no hooks.
    pub plugin: Option<&'static str>,
    /// The name that it shows while a hook runs, in place of the command.
    pub label: Option<&'static str>,
    /// What to do after installing.
    pub next_step: &'static str,
    /// The first thing that keeps the hooks that it has from running, given the path of `file`.
    pub obstacle: fn(&Agent, &Start, &Path) -> Option<Obstacle>,
    /// Whether it gets Beckon's hooks from somewhere other than that file.
    pub has_hooks_elsewhere: fn(&Agent, &Start, &Path) -> bool,
}

pub struct Hook {
    pub event: &'static str,
    /// In the agent's own unit; its default if absent.
    pub timeout: Option<u32>,
    /// Waits in the background after a turn, to start the next one.
    pub wakes: bool,
}

/// A request stays answerable for 24 hours. The extra minute lets the hook end by itself first.
pub const DAY_AND_A_MINUTE: u32 = 24 * 60 * 60 + 60;

pub const fn on(event: &'static str) -> Hook {
    Hook {
        event,
        timeout: None,
        wakes: false,
    }
}
