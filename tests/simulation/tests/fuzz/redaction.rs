//! Redaction's own cases, cut and spliced anywhere.

use crate::mutate;
use beckon_redact::{MASK, redact, redact_terminal};
use fastrand::Rng;

const CASES: [&str; 3] = [
    include_str!("../../../../crates/redact/fixtures/hidden.txt"),
    include_str!("../../../../crates/redact/fixtures/harmless.txt"),
    "\x1b[1m\x1b]0;é\x07\x1b[\x1b]\x1b(\r\n\x08\\\\\"'😀 -----BEGIN {a3} PRIVATE KEY-----\n{a64}\n{a64}\n{a64}\n{a8}=\n",
];

/// The cases as one text, with random characters for each slot such as `{a20}`.
fn corpus(random: &mut Rng) -> Vec<char> {
    let template = CASES.concat().replace(['«', '»'], "").replace('⏎', "\n");
    let fill = |part: &str| {
        let slot = part
            .split_once('}')
            .and_then(|(slot, rest)| Some((slot.get(1..)?.parse::<usize>().ok()?, rest)));
        let Some((length, rest)) = slot else {
            return format!("{{{part}");
        };
        (0..length)
            .map(|_| random.alphanumeric())
            .chain(rest.chars())
            .collect()
    };
    template
        .split('{')
        .map(fill)
        .collect::<String>()
        .chars()
        .collect()
}

fn spliced(corpus: &[char], random: &mut Rng) -> String {
    (0..random.usize(..4))
        .flat_map(|_| {
            corpus[random.usize(..corpus.len())..]
                .iter()
                .take(random.usize(..90))
        })
        .collect()
}

/// Whether `masked` is `text` with some stretches replaced by the mask.
fn only_masks(text: &str, masked: &str) -> bool {
    let mut kept = Vec::from_iter(masked.split(MASK)).into_iter();
    let Some(rest) = text.strip_prefix(kept.next().unwrap()) else {
        return false;
    };
    let Some(last) = kept.next_back() else {
        return rest.is_empty();
    };
    let between = kept.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
    between.is_some_and(|rest| rest.ends_with(last))
}

#[test]
fn redaction_changes_nothing_but_by_masks_and_no_neighbour_uncovers_a_key() {
    let (mut random, rounds) = mutate::rounds(1000);
    let corpus = corpus(&mut random);
    for _ in 0..rounds {
        let (before, after) = (spliced(&corpus, &mut random), spliced(&corpus, &mut random));
        let (key, gap) = (
            mutate::secret(&mut random),
            random.choice([" ", "\n", "\"", "=", "\\n"]).unwrap(),
        );
        let text = format!("{before}{gap}{key}{gap}{after}");
        let masked = redact(&text);
        assert!(
            only_masks(&text, &masked) && !masked.contains(&key[30..]),
            "{text:?}\nbecame {masked:?}"
        );

        // On a terminal, colours may change in the middle of it.
        let (start, end) = key.split_at(random.usize(..key.len()));
        let text = format!("{before}\r\n $ {start}\x1b[0;1m{end} {after}");
        let masked = redact_terminal(&text);
        let is_foreign = |c: char| c == '\u{fffd}' || c.is_ascii_control() && !"\t\r\n".contains(c);
        assert!(
            !masked.contains(is_foreign) && !masked.contains(&key[30..]),
            "{text:?}\nbecame {masked:?}"
        );
    }
}
