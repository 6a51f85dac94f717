//! OpenCode loads every plugin in its folder, unless it is told to load none.

use crate::agents::install::obstacles::{Obstacle, Start, is_yes};

const PURE: &str = "OPENCODE_PURE";

pub fn find(start: &Start) -> Option<Obstacle> {
    if start.has_option("--pure") || start.values(&["--pure"]).contains(&"true") {
        return Some(Obstacle::of_option("--pure"));
    }
    start
        .session_variable(PURE)
        .filter(|value| is_yes(value))
        .map(|_| Obstacle::of_variable(PURE))
}
