//! Claude Code's prompt: a `❯` between two rules. Its shell mode has another mark, and a dialog has a heading.

use crate::agents::prompts::{Picture, Typed};

const INDENT: usize = 2;
/// In the hints of prompts that speak to someone else: a new session, or a subagent.
const FOR_ANOTHER: [&str; 2] = ["for a new session", "Message @"];

pub fn find(screen: &Picture) -> Option<Typed> {
    let is_rule = |row: usize| screen.line(row).starts_with("──");
    let marked = screen.first_row(INDENT)?;
    let first = match screen.line(marked) {
        line if line.starts_with('❯') && is_rule(marked.checked_sub(1)?) => marked,
        // A long text has scrolled.
        line if is_rule(marked) && line.contains('↑') => marked + 1,
        _ => return None,
    };
    let ahead = screen.text(screen.row, screen.column..usize::MAX);
    if FOR_ANOTHER.iter().any(|hint| ahead.contains(hint)) {
        return None;
    }
    let mut typed = screen.typed(first, INDENT..usize::MAX, |_| screen.is_styled_ahead);
    let end = (screen.row + 1..screen.rows.len()).find(|row| is_rule(*row))?;
    for row in screen.row + 1..end {
        typed.ahead += screen.line(row).trim();
    }
    Some(typed)
}
