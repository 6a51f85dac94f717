//! Claude Code's prompt: a `❯` between two rules. Its shell mode has another mark, and a dialog has a heading.

use crate::agents::prompts::{Picture, Typed};

const INDENT: usize = 2;
/// The list of all sessions has a prompt too, which starts a new one.
const IN_THE_LIST: &str = "new session";

pub fn find(screen: &Picture) -> Option<Typed> {
    let is_rule = |row: usize| screen.line(row).starts_with("──");
    let marked = screen.first_row(INDENT)?;
    let first = match screen.line(marked) {
        line if line.starts_with('❯') && is_rule(marked.checked_sub(1)?) => marked,
        // A long text has scrolled.
        line if is_rule(marked) && line.contains('↑') => marked + 1,
        _ => return None,
    };
    let mut typed = screen.typed(first, INDENT..usize::MAX, |hint| {
        screen.is_styled_ahead && !hint.contains(IN_THE_LIST)
    });
    let end = (screen.row + 1..screen.rows.len()).find(|row| is_rule(*row))?;
    for row in screen.row + 1..end {
        typed.ahead += screen.line(row).trim();
    }
    Some(typed)
}
