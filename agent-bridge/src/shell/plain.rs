//! A shortcut for a command that is only plain words, such as `cargo test --lib`. The hook is a new
//! process each time, so the parser's code costs more to load than such a command does to read.

use super::flags::listed;
use super::{Command, Job, Kind, Part, Pipeline, Script, When, Word};

const RESERVED: &str = "if then elif else fi for select while until do done case in esac function time coproc";
/// Past this, the parser's limits may have a say.
const MAX_BYTES: usize = 1024;

pub fn script(text: &str) -> Option<Script> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" -_./:=,@%+".contains(&byte);
    let name = text.split_ascii_whitespace().next()?;
    if text.len() > MAX_BYTES || !text.bytes().all(is_plain) || name.contains('=') || listed(RESERVED, name) {
        return None;
    }
    let words = text.split_ascii_whitespace().map(|word| Word(vec![Part::Bare(word.into())])).collect();
    let command = Command { kind: Kind::Simple { assignments: Vec::new(), words }, redirects: Vec::new() };
    let pipeline = Pipeline { when: When::Always, negated: false, commands: vec![command] };
    Some(vec![Job { pipelines: vec![pipeline], background: false }])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcut_gives_what_the_parser_gives() {
        let words = "ls cargo -p -- 2 a=b a+=b --x=1 . : ./a.sh @a/b %1 +x a,b".split(' ').chain(RESERVED.split(' '));
        let words: Vec<&str> = words.chain([""]).collect();
        let mut random = fastrand::Rng::with_seed(7);
        let commands = (0..2000).map(|n| Vec::from_iter((0..=n % 4).filter_map(|_| random.choice(&words).copied())));
        let mut taken = 0;
        for text in commands.map(|words| words.join(" ")) {
            if let Some(short) = script(&text) {
                assert_eq!(format!("{:?}", super::super::lower::script(&text, 0)), format!("Ok({short:?})"), "{text}");
                taken += 1;
            }
        }
        assert!(taken > 500, "only {taken} took the shortcut");
    }
}
