//! Reads a program's arguments against the list of flags that it may have.

use super::{Proof, doubt};

/// A search looks at its flags again for each file. People write a dozen.
const MAX_FLAGS: usize = 128;

#[derive(Clone, Debug)]
pub struct Arg {
    pub text: String,
    /// One of a glob's possible matches. Which of them exist, and in what order, is not sure.
    globbed: bool,
}

impl Arg {
    pub fn new(text: String, globbed: bool) -> Arg {
        Arg { text, globbed }
    }

    /// The text, for an argument whose position gives it a meaning.
    pub fn plain(&self) -> Proof<&str> {
        if self.globbed {
            return doubt(format!(
                "a glob stands where {} would not be read as a file",
                self.text
            ));
        }
        Ok(&self.text)
    }
}

#[derive(Debug, Default)]
pub struct Parsed<'a> {
    /// Each flag as it is spelled in the list, with its value.
    pub flags: Vec<(&'static str, &'a str)>,
    pub operands: Vec<&'a Arg>,
    /// How many operands come before `--`, if there is one.
    pub dashes: Option<usize>,
    /// There is a flag after the first operand, which some programs read as a file.
    pub late: bool,
    /// How many arguments there are up to the last flag and its value.
    pub flags_end: usize,
    /// Values that were joined to a short flag, as in `-n5`.
    pub joined: Vec<&'a str>,
}

impl<'a> Parsed<'a> {
    pub fn has(&self, flags: &str) -> bool {
        self.values(flags).next().is_some()
    }

    pub fn values(&self, flags: &str) -> impl Iterator<Item = &'a str> {
        let wanted = self
            .flags
            .iter()
            .filter(move |(flag, _)| crate::judge::shell::flags::listed(flags, flag));
        wanted.map(|&(_, value)| value)
    }

    pub fn paths(&self) -> impl Iterator<Item = &'a str> {
        self.operands.iter().map(|operand| operand.text.as_str())
    }
}

/// `allowed` holds space-separated lists of flags. `-n=` takes a value, joined or as the next word;
/// `-n%` takes a number in the same way; `--color?` may have a value joined to it, and must never
/// take the next word; `-#` allows a count such as `-20`. Long flags must be spelled in full, since
/// an abbreviation may stand for a flag that is not listed.
pub fn parse<'a>(program: &str, allowed: &[&'static str], args: &'a [Arg]) -> Proof<Parsed<'a>> {
    let items = || {
        allowed
            .iter()
            .flat_map(|list| list.split_ascii_whitespace())
    };
    let lookup = |flag: &str| {
        let found = items().find_map(|item| match item.strip_prefix(flag)? {
            "%" => Some((&item[..flag.len()], "=")),
            takes @ ("" | "=" | "?") => Some((&item[..flag.len()], takes)),
            _ => None,
        });
        found.map_or_else(
            || {
                doubt(format!(
                    "`{program} {flag}` is not a flag known to be read-only"
                ))
            },
            Ok,
        )
    };
    let mut parsed = Parsed::default();
    let count = args.len();
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let text = arg.text.as_str();
        if parsed.dashes.is_some() || text == "-" || !text.starts_with('-') {
            parsed.operands.push(arg);
            continue;
        }
        parsed.late |= !parsed.operands.is_empty();
        let mut awaited = None;
        if text == "--" {
            parsed.dashes = Some(parsed.operands.len());
        } else if text.starts_with("--") {
            let (name, value) = text
                .split_once('=')
                .map_or((text, None), |(name, value)| (name, Some(value)));
            match (lookup(name)?, value) {
                ((flag, "="), None) => awaited = Some(flag),
                ((flag, ""), Some(_)) => {
                    return doubt(format!("`{program} {flag}` takes no value"));
                }
                ((flag, _), value) => parsed.flags.push((flag, value.unwrap_or_default())),
            }
        } else if text[1..].bytes().all(|byte| byte.is_ascii_digit()) && lookup("-#").is_ok() {
            parsed.flags.push(("-#", &text[1..]));
        } else {
            for (at, letter) in text.char_indices().skip(1) {
                let rest = &text[at + letter.len_utf8()..];
                match lookup(&format!("-{letter}"))? {
                    (flag, "") => {
                        parsed.flags.push((flag, ""));
                        continue;
                    }
                    (flag, "=") if rest.is_empty() => awaited = Some(flag),
                    (flag, _) => {
                        parsed.flags.push((flag, rest));
                        parsed.joined.push(rest);
                    }
                }
                break;
            }
        }
        if let Some(flag) = awaited {
            let Some(value) = args.next() else {
                return doubt(format!("`{program} {flag}` lacks its value"));
            };
            // git and ripgrep 13 look for some flags before they read values, and git for `--` too.
            let looks_ahead = (program.starts_with("git") || program == "rg")
                && !matches!(flag, "-e" | "--regexp");
            if value.text == "--" || looks_ahead && value.text.starts_with('-') {
                return doubt(format!("the value of `{program} {flag}` looks like a flag"));
            }
            parsed.flags.push((flag, value.plain()?));
        }
        if parsed.flags.len() > MAX_FLAGS {
            return doubt(format!("`{program}` has more than {MAX_FLAGS} flags"));
        }
        if parsed.dashes.is_none() {
            parsed.flags_end = count - args.len();
        }
    }
    // Given anything else, a program may fall back on an older syntax, as in `tail -cf`.
    let takes_number = |flag: &str| items().any(|item| item.strip_suffix('%') == Some(flag));
    match parsed
        .flags
        .iter()
        .find(|(flag, value)| !is_number(value) && takes_number(flag))
    {
        Some((flag, _)) => doubt(format!("the value of `{program} {flag}` is not a number")),
        None => Ok(parsed),
    }
}

/// With a sign or a unit, perhaps: `+2`, `10k`.
fn is_number(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    text.trim_end_matches(|unit| "bkKMGiB".contains(unit))
        .parse::<u64>()
        .is_ok()
}
