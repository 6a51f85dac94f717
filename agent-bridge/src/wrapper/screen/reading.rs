//! What one line of a progress display says: its words, and those of its numbers that measure work. Times and
//! rates are left out, since they change just as well while nothing gets done. Pure.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Shorter words are a unit's or a spinner's.
const MIN_WORD_BYTES: usize = 3;
/// So many numbers with no word are a table's row, as curl draws it. Fewer are the changed digits of a clock.
const MIN_TABLE_NUMBERS: usize = 6;
/// A spinner that bounces fills fewer cells than this.
const MIN_BAR_CELLS: usize = 5;

const TIME_UNITS: &str = "ns us µs ms s sec secs second seconds m min mins minute minutes h hr hrs hour hours \
    d day days am pm 秒 分";
const RATE_UNITS: &str = "x fps bps kbps mbps gbps rps qps hz per";
const SIZE_UNITS: [&str; 5] = [
    "b byte bytes",
    "k kb kib",
    "m mb mib",
    "g gb gib",
    "t tb tib",
];
/// The number after one of these is a time, a rate or a gauge.
const NOT_WORK: &str = "elapsed eta time uptime timeout duration runtime seconds secs countdown fps speed rate \
    bitrate q cpu mem memory load";
/// Trying again is no work, on whichever side of its number the word stands.
const TRIES: &str = "attempt attempts retry retries retrying reconnecting try tries poll polls tick ticks heartbeat";
/// In a line with one of these, a number that does not say what it counts is a clock.
const WAITING: &str = "wait waiting waited sleeping idle retry retrying reconnecting thinking";
/// In a line with one of these, work makes the numbers fall.
const REMAINING: &str = "left remaining pending queued";
/// These follow a number without saying what it counts.
const NO_NOUNS: &str = "left remaining elapsed eta ago esc";

#[derive(Debug, PartialEq)]
pub struct Reading {
    /// Stands for the line's words, if it has any.
    pub words: Option<u64>,
    /// How many cells of a bar are filled, if it has one.
    pub bar: Option<usize>,
    pub counts: Vec<f64>,
    /// Some of the counts may be of what is still to do.
    pub counts_down: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Number(&'a str),
    Word(&'a str),
    Mark(char),
}

#[derive(PartialEq)]
enum Kind {
    NotWork,
    /// A share, a size, or so many of something.
    Measure,
    Bare,
}

/// `is_patch` says that the cursor skipped over parts of the line, where a number's unit may still stand.
pub fn read(line: &str, is_patch: bool) -> Reading {
    let tokens = tokens(line);
    let mut words = Vec::new();
    for token in &tokens {
        if let Token::Word(word) = *token
            && word.len() >= MIN_WORD_BYTES
            && !is_in(TIME_UNITS, word)
            && scale(word).is_none()
        {
            words.push(word);
        }
    }
    let says = |list: &str| words.iter().any(|word| is_in(list, word));
    let numbers = tokens
        .iter()
        .filter(|token| matches!(token, Token::Number(_)))
        .count();
    let is_meter = numbers >= MIN_TABLE_NUMBERS
        || line.contains('%')
        || line.contains("/s")
        || line.contains("s/it");
    let bare_counts = !is_patch && !says(WAITING) && (is_meter || !words.is_empty());
    // In ffmpeg's line, `time` is how far into the recording it has come.
    let is_recording = says("bitrate");

    let mut counts = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let Token::Number(digits) = *token else {
            continue;
        };
        let before = &tokens[..index];
        let after = &tokens[index + 1..];
        let is_count = match kind(digits, before, after) {
            Kind::Measure => true,
            Kind::Bare => bare_counts,
            Kind::NotWork => is_recording && label(before) == Some("time"),
        };
        if is_count {
            counts.push(value(digits, after));
        }
    }

    let mut hasher = DefaultHasher::new();
    words.hash(&mut hasher);
    let cells = line.matches(['#', '█', '=']).count();
    Reading {
        words: (!words.is_empty()).then(|| hasher.finish()),
        bar: (cells >= MIN_BAR_CELLS).then_some(cells),
        counts,
        counts_down: says(REMAINING) && words.len() > 1 && !says("time"),
    }
}

fn kind(digits: &str, before: &[Token], after: &[Token]) -> Kind {
    use Token::{Mark, Number, Word};
    if digits.contains(':')
        || label(before).is_some_and(|label| is_in(NOT_WORK, label) || is_in(TRIES, label))
    {
        return Kind::NotWork;
    }
    let is_time = |unit: &str| unit != "M" && is_in(TIME_UNITS, unit);
    match after {
        // The word is the next number's label, as in `frame=240 fps=30`.
        [Word(_), Mark('='), ..] => Kind::Bare,
        [Word(unit), ..] if is_time(unit) || is_in(RATE_UNITS, unit) => Kind::NotWork,
        [Mark('/'), Word(_), ..] | [Word(_), Mark('/') | Word("per"), Word(_), ..] => Kind::NotWork,
        [Word(_), Word(_), Mark('/'), Word(unit), ..] if is_time(unit) => Kind::NotWork,
        [Mark('/') | Word("of"), Number(_), Word(unit), ..] if is_time(unit) => Kind::NotWork,
        [Mark('%'), ..] | [Mark('/') | Word("of"), Number(_), ..] => Kind::Measure,
        [Word(unit), ..] if scale(unit).is_some() => Kind::Measure,
        [Word(noun), ..] if is_in(TRIES, noun) => Kind::NotWork,
        [Word(noun), ..] if noun.len() >= MIN_WORD_BYTES && !is_in(NO_NOUNS, noun) => Kind::Measure,
        [Word("elapsed")] => Kind::NotWork,
        _ if label(before).is_some_and(|label| is_in("in for after", label)) => Kind::NotWork,
        _ => Kind::Bare,
    }
}

/// The word that leads up to a number, past any punctuation.
fn label<'a>(before: &[Token<'a>]) -> Option<&'a str> {
    let is_lead_in =
        |token: &&Token| matches!(token, Token::Mark(':' | '=' | '#' | '.' | '…' | '(' | '~'));
    match before.iter().rev().find(|token| !is_lead_in(token))? {
        Token::Word(word) => Some(word),
        _ => None,
    }
}

/// It need only grow as the number does, however that is punctuated.
fn value(digits: &str, after: &[Token]) -> f64 {
    let plain = digits.replace([',', ':'], "");
    let number: f64 = plain
        .parse()
        .or_else(|_| plain.replace('.', "").parse())
        .unwrap_or_default();
    match after.first() {
        Some(Token::Word(unit)) => number * scale(unit).unwrap_or(1.0),
        _ => number,
    }
}

fn scale(unit: &str) -> Option<f64> {
    let power = SIZE_UNITS.iter().position(|units| is_in(units, unit))?;
    Some(1024_f64.powi(power as i32))
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ')
        .any(|listed| listed.eq_ignore_ascii_case(word))
}

fn tokens(line: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut rest = line.trim_start();
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if first.is_ascii_digit() {
            length = number_length(rest.as_bytes());
            tokens.push(Token::Number(&rest[..length]));
        } else if first.is_alphabetic() {
            length = rest
                .find(|c: char| !c.is_alphabetic())
                .unwrap_or(rest.len());
            tokens.push(Token::Word(&rest[..length]));
        } else {
            tokens.push(Token::Mark(first));
        }
        rest = rest[length..].trim_start();
    }
    tokens
}

/// Digits, with any point, comma or colon that stands between two of them.
fn number_length(text: &[u8]) -> usize {
    let is_digit = |at: usize| text.get(at).is_some_and(u8::is_ascii_digit);
    let mut length = 0;
    while is_digit(length) || is_digit(length + 1) && b".,:".contains(&text[length]) {
        length += 1;
    }
    length
}
