//! OpenCode's prompt: a box with a bar at its left, whose last row names the agent, or its shell mode.

use crate::agents::prompts::{Picture, Typed};

const BAR: &str = "┃";
/// From the bar to the text.
const INDENT: usize = 3;

pub fn find(screen: &Picture) -> Option<Typed> {
    let bar = screen
        .rows
        .get(screen.row)?
        .iter()
        .position(|cell| cell == BAR)?;
    let has_bar = |row: &usize| screen.text(*row, bar..bar + 1) == BAR;
    let bottom = (screen.row..screen.rows.len()).find(|row| !has_bar(row))?;
    let edge = screen.rows[bottom]
        .get(bar..)
        .filter(|edge| edge.first().is_some_and(|cell| cell == "╹"))?;
    let columns = bar + INDENT..bar + 1 + edge[1..].iter().take_while(|cell| *cell == "▀").count();
    let is_shell = screen
        .text(bottom - 1, columns.clone())
        .starts_with("Shell");
    // The box begins with an empty row.
    let first = (0..=screen.row).rev().take_while(has_bar).last()? + 1;
    let is_prompt =
        screen.shows_cursor && !is_shell && first <= screen.row && columns.contains(&screen.column);
    is_prompt.then(|| screen.typed(first, columns, |hint| hint.starts_with("Ask anything")))
}
