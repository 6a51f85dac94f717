//! Brace expansion and name patterns, as text. In a pattern, a backslash makes the next character
//! plain, which is how quoted text is carried.

/// Words that one word's braces may become. People write a handful.
const MAX_ALTERNATIVES: usize = 64;
/// The longest word whose braces are expanded, and the longest pattern matched: a path's limit.
const MAX_PATTERN_BYTES: usize = 4096;

pub fn escape(text: &str) -> String {
    let mut pattern = String::with_capacity(text.len());
    for c in text.chars() {
        if matches!(c, '\\' | '*' | '?' | '[' | ']' | '{' | '}' | ',' | '~') {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    pattern
}

pub fn unescape(pattern: &str) -> String {
    characters(pattern).map(|(_, c, _)| c).collect()
}

/// Each character with its offset, and whether it is active, that is, not escaped.
fn characters(pattern: &str) -> impl Iterator<Item = (usize, char, bool)> {
    let mut chars = pattern.char_indices();
    std::iter::from_fn(move || match chars.next()? {
        (at, '\\') => Some((at, chars.next().map_or('\\', |(_, c)| c), false)),
        (at, c) => Some((at, c, true)),
    })
}

pub fn has_active(pattern: &str, any_of: &[char]) -> bool {
    characters(pattern).any(|(_, c, active)| active && any_of.contains(&c))
}

pub fn has_wildcard(pattern: &str) -> bool {
    has_active(pattern, &['*', '?']) || has_active(pattern, &['[']) && pattern.contains(']')
}

/// Expands `a{b,c}`, in the shell's order. Sequences such as `{1..9}` stay as they are.
/// `None` if there are too many results.
pub fn braces(pattern: &str) -> Option<Vec<String>> {
    let mut done = Vec::new();
    let mut pending = vec![pattern.to_owned()];
    while let Some(word) = pending.pop() {
        let Some(marks) = first_list(&word) else {
            done.push(word);
            continue;
        };
        let count = done.len() + pending.len() + marks.len() - 1;
        if count > MAX_ALTERNATIVES || word.len() > MAX_PATTERN_BYTES {
            return None;
        }
        let before = &word[..marks[0]];
        let after = &word[marks[marks.len() - 1] + 1..];
        let choices = marks.windows(2).rev().map(|m| &word[m[0] + 1..m[1]]);
        pending.extend(choices.map(|choice| format!("{before}{choice}{after}")));
    }
    Some(done)
}

/// The offsets of the `{`, the commas and the `}` of the leftmost list.
fn first_list(word: &str) -> Option<Vec<usize>> {
    let mut open: Vec<Vec<usize>> = Vec::new();
    let mut first: Option<Vec<usize>> = None;
    for (at, c, _) in characters(word).filter(|(_, _, active)| *active) {
        match (c, open.last_mut()) {
            ('{', _) => open.push(vec![at]),
            (',', Some(marks)) => marks.push(at),
            ('}', Some(marks)) => {
                marks.push(at);
                let list = open.pop().filter(|marks| marks.len() > 2);
                first = first.into_iter().chain(list).min();
            }
            _ => {}
        }
    }
    first
}

/// Whether the pattern could match the text. Programs and locales differ on `[…]`, so from the
/// first `[` to the last `]` anything is taken to match: a yes may be wrong, a no never is.
pub fn may_match(pattern: &str, text: &str) -> bool {
    if pattern.len() > MAX_PATTERN_BYTES {
        return true;
    }
    let mut pattern: Vec<(char, bool)> = characters(pattern).map(|(_, c, on)| (c, on)).collect();
    let open = pattern.iter().position(|&c| c == ('[', true));
    let close = pattern.iter().rposition(|&(c, _)| c == ']');
    if let Some((open, close)) = open.zip(close).filter(|(open, close)| open < close) {
        pattern.splice(open..=close, [('?', true), ('*', true)]);
    }
    let text: Vec<char> = text.chars().collect();
    let mut p = 0;
    let mut t = 0;
    let mut star = None;
    while t < text.len() {
        match pattern.get(p) {
            Some(('*', true)) => (star, p) = (Some((p + 1, t)), p + 1),
            // In the C locale `?` takes one byte of a longer character.
            Some(('?', true)) if !text[t].is_ascii() => return true,
            Some(&(c, active)) if c == text[t] || (c == '?' && active) => (p, t) = (p + 1, t + 1),
            _ => match star {
                Some((after, from)) => (star, p, t) = (Some((after, from + 1)), after, from + 1),
                None => return false,
            },
        }
    }
    pattern[p..].iter().all(|&c| c == ('*', true))
}

/// Whether the pattern matches in every dialect: a no may be wrong, a yes never is.
pub fn must_match(pattern: &str, text: &str) -> bool {
    pattern.len() <= MAX_PATTERN_BYTES
        && !pattern.contains(['[', '{', '\\', '?'])
        && may_match(pattern, text)
}

/// As [`may_match`], for one name in a shell's glob, where only a dot matches a leading dot.
pub fn may_match_name(pattern: &str, name: &str) -> bool {
    (!name.starts_with('.') || pattern.starts_with('.')) && may_match(pattern, name)
}
