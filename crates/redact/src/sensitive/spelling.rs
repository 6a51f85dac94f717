//! The words of a name, however it is spelled.

/// Whether `word` is in a list parted by spaces, in any letter case.
pub fn listed(list: &str, word: &[u8]) -> bool {
    list.as_bytes()
        .split(|&byte| byte == b' ')
        .any(|entry| entry.eq_ignore_ascii_case(word))
}

/// The words of `snake_case`, `kebab-case`, `camelCase` or `HTTPCase`.
pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = &rest[rest.iter().position(u8::is_ascii_alphanumeric)?..];
        let ends = |&at: &usize| {
            let before_lower = rest.get(at + 1).is_some_and(u8::is_ascii_lowercase);
            !rest[at].is_ascii_alphanumeric()
                || rest[at].is_ascii_uppercase()
                    && (rest[at - 1].is_ascii_lowercase() || before_lower)
        };
        let word;
        (word, rest) = rest.split_at((1..rest.len()).find(ends).unwrap_or(rest.len()));
        Some(word)
    })
}

/// `TOKEN2` and `TOKEN_2` are tokens.
pub fn without_number(word: &[u8]) -> &[u8] {
    if listed("b64 base64 s3", word) {
        return word;
    }
    let digits = word
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    &word[..word.len() - digits]
}
