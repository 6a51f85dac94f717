//! Gemini CLI's prompt: a `>` before the cursor, or a `*` where it asks for no approval. Its shell mode has a `!`.

use crate::agents::prompts::{Picture, Typed};

const INDENT: usize = 3;

pub fn find(screen: &Picture) -> Option<Typed> {
    let first = screen.first_row(INDENT)?;
    let is_prompt = matches!(&*screen.text(first, 0..INDENT), " > " | " * ");
    is_prompt.then(|| {
        screen.typed(first, INDENT..usize::MAX, |hint| {
            hint.starts_with("Type your message")
        })
    })
}
