//! Codex's prompt: a `›` before the cursor. Its dialogs have that mark too, and hide the cursor.

use crate::agents::prompts::{Picture, Typed};

const INDENT: usize = 2;

pub fn find(screen: &Picture) -> Option<Typed> {
    let first = screen.first_row(INDENT)?;
    let is_prompt = screen.shows_cursor && screen.line(first).starts_with("› ");
    is_prompt.then(|| screen.typed(first, INDENT..usize::MAX, |_| screen.is_styled_ahead))
}
