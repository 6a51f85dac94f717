//! What a configuration still says when it has a slip in it: a key that is misspelt or misplaced, or a text that does
//! not parse. Only what makes a host stricter or keeps its pages going is looked for, and never a permission.

use beckon_tracker::TickLength;
use jsonc_parser::Scanner;
use jsonc_parser::tokens::Token;

const UNSUPERVISED: &str = "unsupervised";
const PAGE_URL: &str = "page_url";
const FLEET_PAGE_URL: &str = "fleet_page_url";
const TICK: &str = "tick_seconds";
/// A name may have one wrong, missing, added or swapped letter for every so many that the key has.
const LETTERS_PER_SLIP: usize = 4;

/// Every key in a text with the first token of its value, at any depth, leaving out comments.
pub struct Mentions<'a>(Vec<(String, Token<'a>)>);

impl<'a> Mentions<'a> {
    pub fn in_text(text: &'a str) -> Self {
        let mut mentions = Vec::new();
        let tokens = tokens(text);
        for three in tokens.windows(3) {
            if let [
                name @ (Token::String(_) | Token::Word(_)),
                Token::Colon,
                value,
            ] = three
            {
                mentions.push((letters(name.as_str()), value.clone()));
            }
        }
        Self(mentions)
    }

    pub fn say_unsupervised(&self) -> bool {
        self.of(UNSUPERVISED).any(|(name, value)| {
            let is_opposite = name.starts_with('s');
            *value != Token::Null && (*value == Token::Boolean(false)) == is_opposite
        })
    }

    pub fn page_url(&self) -> Option<String> {
        let values = self.of(PAGE_URL).chain(self.of(FLEET_PAGE_URL));
        values
            .map(|(_, value)| value.as_str())
            .find(|url| url.starts_with("http"))
            .map(str::to_owned)
    }

    pub fn tick(&self) -> Option<TickLength> {
        self.of(TICK)
            .find_map(|(_, value)| value.as_str().parse::<f64>().ok()?.try_into().ok())
    }

    fn of(&self, key: &'static str) -> impl Iterator<Item = &(String, Token<'a>)> {
        self.0.iter().filter(move |(name, _)| resembles(name, key))
    }
}

/// The key that a misspelt one is read as, if any.
pub fn read_as(name: &str) -> Option<&'static str> {
    let name = letters(name);
    [UNSUPERVISED, PAGE_URL, FLEET_PAGE_URL, TICK]
        .into_iter()
        .find(|key| resembles(&name, key))
}

fn resembles(name: &str, key: &str) -> bool {
    let key = letters(key);
    let most = key.len() / LETTERS_PER_SLIP;
    name.len().abs_diff(key.len()) <= most && strsim::osa_distance(name, &key) <= most
}

/// Without comments. The rest of a line that cannot be read is passed over.
fn tokens(mut text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    loop {
        let mut scanner = Scanner::new(text, &Default::default());
        loop {
            match scanner.scan() {
                Ok(Some(Token::CommentLine(_) | Token::CommentBlock(_))) => {}
                Ok(Some(token)) => tokens.push(token),
                Ok(None) => return tokens,
                Err(_) => break,
            }
        }
        let unread = text.get(scanner.token_start()..).unwrap_or_default();
        // All that follows a comment with no end was meant to be in it.
        match unread
            .split_once('\n')
            .filter(|_| !unread.starts_with("/*"))
        {
            Some((_, next_lines)) => text = next_lines,
            None => return tokens,
        }
    }
}

/// In lower case, and without the breaks between words.
fn letters(name: &str) -> String {
    name.chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}
