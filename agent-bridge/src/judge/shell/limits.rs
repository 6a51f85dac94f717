//! What is checked before each stage of brush-parser, which recurses and backtracks without limit.

use brush_parser::Token;

use super::Unreadable;

/// Linux passes no longer argument to `bash -c`.
pub const MAX_BYTES: usize = 128 * 1024;
/// Blocks within blocks, or substitutions within substitutions. Real commands stay under six.
pub const MAX_DEPTH: usize = 12;
/// The tokenizer recurses once for each open `$(`, `${` or `$[`, so their count bounds its depth
/// however they are quoted.
const MAX_EXPANSIONS: usize = 2048;
/// Up to this many fit the stack of any thread. More are parsed on a stack of their own.
pub const EXPANSIONS_ON_ANY_STACK: usize = 48;
pub const ROOMY_STACK: usize = 64 * 1024 * 1024;
/// Tokens, each counted as often as the grammar may go back over it.
const MAX_WORK: usize = 50_000;
/// `[[ … ]]` becomes a tree as deep as it is long.
const MAX_TEST_TOKENS: usize = 64;
/// The grammar tries `name[…` as an array element, at a cost exponential in the brackets within.
const MAX_SUBSCRIPT_BRACKETS: usize = 5;

pub fn expansions(text: &str) -> Result<usize, Unreadable> {
    let opens = |pair: &&[u8]| matches!(pair, [b'$', b'(' | b'{' | b'[']);
    match text.as_bytes().windows(2).filter(opens).count() {
        count if count > MAX_EXPANSIONS => Err(Unreadable::TooComplex),
        count => Ok(count),
    }
}

/// Bounds the grammar's depth and work. Where in doubt, a block counts as still open.
pub fn check_tokens(tokens: &[Token], depth: usize) -> Result<(), Unreadable> {
    // Each open block: what closes it, and how often the grammar may read what is inside.
    let mut open: Vec<(&str, usize)> = Vec::new();
    let mut work = 0;
    let mut test_tokens = 0;
    let mut starts_command = true;
    let text = |at: usize| tokens.get(at).map_or("", Token::to_str);
    for (at, token) in tokens.iter().enumerate() {
        let (closer, passes) = open.last().copied().unwrap_or(("", 1));
        let word = token.to_str();
        let operator = matches!(token, Token::Operator(..));
        let named = at >= 2 && matches!(text(at - 2), "function" | "coproc");
        let keyword = starts_command || named;
        let is_pattern = word == "esac" && matches!(text(at + 1), ")" | "|");
        match word {
            "(" if operator => open.push((")", passes * 2)),
            ")" | "]]" if word == closer => {
                open.pop();
            }
            _ if starts_command && word == closer && !is_pattern => {
                open.pop();
            }
            "{" if keyword => open.push(("}", passes)),
            "if" if keyword => open.push(("fi", passes)),
            "for" | "while" | "until" if keyword => open.push(("done", passes)),
            "case" if keyword => open.push(("esac", passes * 3)),
            "[[" if keyword => open.push(("]]", passes)),
            "coproc" if keyword => open.push(("", passes)),
            _ => {}
        }
        let in_test = open.iter().any(|(closer, _)| *closer == "]]");
        test_tokens = if in_test { test_tokens + 1 } else { 0 };
        work += passes;
        if depth + open.len() > MAX_DEPTH
            || work > MAX_WORK
            || test_tokens > MAX_TEST_TOKENS
            || !subscript_is_simple(word)
        {
            return Err(Unreadable::TooComplex);
        }
        starts_command = if operator {
            !word.contains(['<', '>'])
        } else {
            keyword && LEADS_TO_COMMAND.contains(&word)
        };
    }
    Ok(())
}

const LEADS_TO_COMMAND: &[&str] = &[
    "!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac",
    "time", "-p", "coproc",
];

fn subscript_is_simple(word: &str) -> bool {
    let rest = word.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    rest.len() == word.len()
        || !rest.starts_with('[')
        || rest.matches(['[', '(', '{']).count() <= MAX_SUBSCRIPT_BRACKETS
}
