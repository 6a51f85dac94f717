//! Any output, through the wrapper's terminal reader and on into a guess.

use crate::mutate;
use agent_bridge::wrapper::screen::Screen;
use beckon_tracker::event::Sight;
use beckon_tracker::guess::{AgentsFile, Guess, guess};
use fastrand::Rng;

const PARTS: &str = "\x1b[|\x1b[|\x1b[?|1049|9|99999|;|A|B|C|D|G|H|2J|2K|h|m|\r|\n|\t|\x08|é|😀|%|word| |(y/n)|\
    \x1b]9;|\x1b]777;notify;|\x1bP|\x07|\x1b\\|\x1b8|\x1bM|\u{9b}";
const LATER: u64 = 60_000;
/// Sixty lines and the one being written, of 2 KB each.
const MAX_TAIL_BYTES: usize = 61 * (2048 + 5);

fn output(random: &mut Rng) -> Vec<u8> {
    let parts: Vec<_> = PARTS.split('|').collect();
    let mut bytes = Vec::new();
    for _ in 0..random.usize(..200) {
        match random.u16(..400) {
            0 => bytes.extend(
                random
                    .choice(&parts)
                    .unwrap()
                    .repeat(random.usize(..3000))
                    .bytes(),
            ),
            1..20 => bytes.push(random.u8(..)),
            _ => bytes.extend(random.choice(&parts).unwrap().bytes()),
        }
    }
    bytes
}

#[test]
fn output_reads_the_same_in_any_pieces_stays_bounded_and_hides_no_later_question() {
    let (mut random, rounds) = mutate::rounds(1000);
    let file = AgentsFile::parse(r#"{"*": {"blocked": ["\\(y/n\\) ?", "é\\s*"], "idle": ["%$"]}}"#)
        .unwrap();
    let patterns = file.for_command(&[]);
    for _ in 0..rounds {
        let (bytes, mut whole, mut pieces) = (output(&mut random), Screen::new(0), Screen::new(0));
        let story = bytes.escape_ascii();
        whole.read(0, &bytes, false, 0);
        for piece in bytes.chunks(random.usize(1..64)) {
            let before = pieces.progress();
            pieces.read(0, piece, random.u8(..50) == 0, 0);
            assert!(pieces.progress() >= before, "{story}");
        }
        let Sight { tail, recent, .. } = &pieces.sight(LATER);
        assert_eq!(*tail, whole.sight(LATER).tail, "{story}");
        assert!(
            tail.len() <= MAX_TAIL_BYTES && tail.ends_with(recent),
            "{story}"
        );
        assert!(!tail.contains(['\x1b', '\x07', '\r', '\x08']), "{story}");
        if let Guess::Blocked(words) = guess(&pieces.sight(LATER), &patterns, true) {
            assert!(
                pieces.sight(LATER).call.is_some() || tail.lines().any(|line| line.trim() == words),
                "{story}"
            );
        }

        // CAN ends whatever escape sequence was left open.
        pieces.read(0, b" \x18\r\nProceed? (y/n) ", false, LATER);
        assert_eq!(
            guess(&pieces.sight(2 * LATER), &patterns, true),
            Guess::Blocked("Proceed? (y/n)".into()),
            "{story}"
        );
    }
}
