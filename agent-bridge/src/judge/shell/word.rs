//! Splits one word into its quoted text, variables and substitutions.
//!
//! brush-parser's own word grammar is not used: it takes exponential time on nested quotes, and it
//! misreads a here-document inside `$( )`, which is how agents write commit messages.

use super::{MAX_DEPTH, Script, Unreadable, lower};

#[derive(Clone, Debug, Default)]
pub struct Word(pub Vec<Part>);

#[derive(Clone, Debug)]
pub enum Part {
    /// Text in which globs, braces and a leading `~` count.
    Bare(String),
    Quoted(String),
    /// `$NAME` or `${NAME}`, with the default of `${NAME:-default}`.
    Variable(String, Option<Word>),
    /// `$( )`, backticks or `<( )`.
    Substitution(Script),
    /// Any other expansion.
    Unknown,
}

type Result<T> = std::result::Result<T, Unreadable>;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Bare,
    DoubleQuoted,
    HereDocument,
}

impl Word {
    pub fn quoted(text: &str) -> Word {
        Word(vec![Part::Quoted(text.into())])
    }

    pub(super) fn parse(text: &str, depth: usize) -> Result<Word> {
        Word::read(text, Mode::Bare, depth)
    }

    pub(super) fn here_document(text: &str, depth: usize) -> Result<Word> {
        Word::read(text, Mode::HereDocument, depth)
    }

    fn read(mut rest: &str, mut mode: Mode, depth: usize) -> Result<Word> {
        if depth > MAX_DEPTH {
            return Err(Unreadable::TooComplex);
        }
        let mut word = Word::default();
        while let Some(c) = take_char(&mut rest) {
            match (c, mode) {
                ('\\', _) => match take_char(&mut rest).ok_or(Unreadable::Syntax)? {
                    '\n' => {}
                    c @ ('$' | '`' | '\\') => word.push(c, true),
                    c @ '"' if mode == Mode::DoubleQuoted => word.push(c, true),
                    c if mode == Mode::Bare => word.push(c, true),
                    c => {
                        for c in ['\\', c] {
                            word.push(c, true);
                        }
                    }
                },
                ('\'', Mode::Bare) => {
                    let (text, after) = rest.split_once('\'').ok_or(Unreadable::Syntax)?;
                    word.0.push(Part::Quoted(text.into()));
                    rest = after;
                }
                ('"', Mode::Bare) => {
                    word.0.push(Part::Quoted(String::new()));
                    mode = Mode::DoubleQuoted;
                }
                ('"', Mode::DoubleQuoted) => mode = Mode::Bare,
                ('`', _) => {
                    let inner = take_escaped(&mut rest, b'`')?.replace("\\`", "`");
                    let script = lower::script(&inner, depth + 1)?;
                    word.0.push(Part::Substitution(script));
                }
                ('$', _) => word.dollar(&mut rest, mode, depth)?,
                // The tokenizer ends words at these. If one is left, as in an extended glob, then
                // it read the quotes otherwise than we do, and the word is not to be trusted.
                (' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')', Mode::Bare) => {
                    word.0.push(Part::Unknown);
                }
                (c, _) => word.push(c, mode != Mode::Bare),
            }
        }
        match mode {
            Mode::DoubleQuoted => Err(Unreadable::Syntax),
            _ => Ok(word),
        }
    }

    fn push(&mut self, c: char, quoted: bool) {
        match (self.0.last_mut(), quoted) {
            (Some(Part::Quoted(text)), true) | (Some(Part::Bare(text)), false) => text.push(c),
            (_, true) => self.0.push(Part::Quoted(c.into())),
            (_, false) => self.0.push(Part::Bare(c.into())),
        }
    }

    /// Reads what follows a `$`.
    fn dollar(&mut self, rest: &mut &str, mode: Mode, depth: usize) -> Result<()> {
        let part = match rest.chars().next() {
            Some('(') => match take_bracketed(rest, depth)? {
                sum if sum.starts_with('(') && sum.ends_with(')') => {
                    let parts = Word::here_document(sum, depth + 1)?.0.into_iter();
                    self.0
                        .extend(parts.filter(|part| matches!(part, Part::Substitution(_))));
                    Part::Unknown
                }
                inner => Part::Substitution(lower::script(inner, depth + 1)?),
            },
            Some('{') => parameter(take_bracketed(rest, depth)?, depth)?,
            Some('\'') if mode == Mode::Bare => {
                take_char(rest);
                ansi_c(take_escaped(rest, b'\'')?)
            }
            Some(c) if c.is_ascii_digit() || "!?$#@*-".contains(c) => {
                take_char(rest);
                Part::Variable(c.into(), None)
            }
            Some(c) if is_name_char(c) => Part::Variable(take_name(rest).into(), None),
            // `$[…]` is arithmetic, and zsh expands `$=x`, `$~x`, `$^x`, `$+x`.
            Some('[' | '=' | '~' | '^' | '+') => Part::Unknown,
            // Unquoted, it is plain only where it ends a pattern: `$"…"` is translated, and braces
            // make a variable of `{$,}HOME`.
            Some(c) if mode == Mode::Bare && !matches!(c, '/' | '\\') => Part::Unknown,
            _ => Part::Quoted("$".into()),
        };
        self.0.push(part);
        Ok(())
    }
}

fn parameter(mut inner: &str, depth: usize) -> Result<Part> {
    if inner == "!" {
        return Ok(Part::Variable(inner.into(), None));
    }
    let name = take_name(&mut inner).to_owned();
    let operation = inner.strip_prefix(':').unwrap_or(inner);
    Ok(match operation.strip_prefix(['-', '=']) {
        Some(default) => Part::Variable(name, Some(Word::parse(default, depth + 1)?)),
        None if operation.is_empty() || operation.starts_with('?') => Part::Variable(name, None),
        None => Part::Unknown,
    })
}

/// `$'…'`, with the escapes that people write. Numeric ones leave the text unknown.
fn ansi_c(mut rest: &str) -> Part {
    let mut text = String::new();
    while let Some(c) = take_char(&mut rest) {
        text.push(match (c == '\\').then(|| take_char(&mut rest)) {
            None => c,
            Some(Some('n')) => '\n',
            Some(Some('t')) => '\t',
            Some(Some('r')) => '\r',
            Some(Some(c @ ('\\' | '\'' | '"'))) => c,
            Some(_) => return Part::Unknown,
        });
    }
    Part::Quoted(text)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn take_char(rest: &mut &str) -> Option<char> {
    let mut chars = rest.chars();
    let c = chars.next();
    *rest = chars.as_str();
    c
}

fn take_name<'a>(rest: &mut &'a str) -> &'a str {
    let name;
    (name, *rest) = rest.split_at(rest.find(|c| !is_name_char(c)).unwrap_or(rest.len()));
    name
}

/// Takes the text up to an `end` that no backslash escapes, and the `end`.
fn take_escaped<'a>(rest: &mut &'a str, end: u8) -> Result<&'a str> {
    let text = *rest;
    let mut at = 0;
    while let Some(&byte) = text.as_bytes().get(at) {
        if byte == end {
            *rest = &text[at + 1..];
            return Ok(&text[..at]);
        }
        at += if byte == b'\\' { 2 } else { 1 };
    }
    Err(Unreadable::Syntax)
}

/// Takes `(…)`, `{…}` or `"…"` with all that is nested in it, and gives the inside.
fn take_bracketed<'a>(rest: &mut &'a str, depth: usize) -> Result<&'a str> {
    if depth > 2 * MAX_DEPTH {
        return Err(Unreadable::TooComplex);
    }
    let whole = *rest;
    let close = match take_char(rest) {
        Some('(') => ')',
        Some('{') => '}',
        _ => '"',
    };
    let is_script = close == ')' && !rest.starts_with('(');
    let mut tags: Vec<String> = Vec::new();
    let mut previous = ' ';
    loop {
        let here = *rest;
        let c = take_char(rest).ok_or(Unreadable::Syntax)?;
        match c {
            _ if c == close => return Ok(&whole[1..whole.len() - here.len()]),
            '\\' => {
                take_char(rest);
            }
            '`' => {
                take_escaped(rest, b'`')?;
            }
            '$' if rest.starts_with(['(', '{']) => {
                take_bracketed(rest, depth + 1)?;
            }
            _ if close == '"' => {}
            '\'' if previous == '$' => {
                take_escaped(rest, b'\'')?;
            }
            '\'' => *rest = rest.split_once('\'').ok_or(Unreadable::Syntax)?.1,
            '"' | '(' if c == '"' || close == ')' => {
                *rest = here;
                take_bracketed(rest, depth + 1)?;
            }
            '#' if is_script && previous.is_ascii_whitespace() => {
                *rest = rest.trim_start_matches(|c| c != '\n');
            }
            '<' if is_script && rest.starts_with("<<") => *rest = &rest[2..],
            '<' if is_script && rest.starts_with('<') => {
                let tag = rest[1..].trim_start_matches(['-', ' ', '\t']);
                let tag = tag
                    .split([' ', '\t', '\n', ';', '&', '|', '<', '>', ')'])
                    .next();
                let tag = brush_parser::unquote_str(tag.unwrap_or_default());
                // A number after `<<` is a shift.
                tags.extend((!tag.starts_with(|c: char| c.is_ascii_digit())).then_some(tag));
            }
            '\n' => tags
                .drain(..)
                .try_for_each(|tag| skip_document(rest, &tag))?,
            _ => {}
        }
        previous = c;
    }
}

fn skip_document(rest: &mut &str, tag: &str) -> Result<()> {
    loop {
        let line;
        (line, *rest) = rest.split_once('\n').ok_or(Unreadable::Syntax)?;
        if line.trim_start_matches('\t') == tag {
            return Ok(());
        }
    }
}
