//! Ways to damage an input.

use fastrand::Rng;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub fn rounds(usual: usize) -> (Rng, usize) {
    let setting = std::env::var("BECKON_FUZZ").unwrap_or("7:1".into());
    let (seed, times) = setting
        .split_once(':')
        .expect("BECKON_FUZZ takes SEED:TIMES");
    (
        Rng::with_seed(seed.parse().unwrap()),
        usual * times.parse::<usize>().unwrap(),
    )
}

/// What a folder of the repository holds, in an order that a seed can rely on.
pub fn files_in(folder: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(folder);
    let mut files: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    files
}

pub fn bytes(text: &str, random: &mut Rng) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    let (at, other) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
    match random.u8(..4) {
        0 => bytes.truncate(at),
        1 => bytes[at] ^= 1 << random.u8(..8),
        2 => drop(bytes.drain(at.min(other)..at.max(other))),
        _ => bytes.insert(at, bytes[other]),
    }
    bytes
}

/// Changes one part, and keeps it JSON, so that the damage gets past the parser.
pub fn value(whole: &mut Value, donors: &[Value], random: &mut Rng) {
    let mut donor = donors[random.usize(..donors.len())].clone();
    let part = any_part(whole, random);
    *part = match (random.u8(..8), part.take()) {
        (0..3, Value::String(text)) if !text.is_empty() => {
            String::from_utf8_lossy(&bytes(&text, random)).into()
        }
        (0..3, Value::Object(mut fields)) => {
            fields.retain(|_, _| random.u8(..5) > 0);
            fields.into()
        }
        (3, _) => any_part(&mut donor, random).take(),
        (4, _) => "é😀\u{202e}\u{1b}[\0\n<".repeat(random.usize(..60)).into(),
        (5, old) => json!([old, old]),
        _ => {
            let odd = json!([
                null,
                true,
                -1,
                0,
                u64::MAX,
                u32::MAX,
                1e300,
                "",
                "../..",
                [],
                {},
                "9999-12-30T00:00:00Z"
            ]);
            random.choice(odd.as_array().unwrap()).unwrap().clone()
        }
    };
}

/// A key that its shape gives away.
pub fn secret(random: &mut Rng) -> String {
    "ghp_a1B2"
        .chars()
        .chain((0..32).map(|_| random.alphanumeric()))
        .collect()
}

/// Puts a word at the end of some string, or in a new field. Gives whether it found a place.
pub fn add_word(whole: &mut Value, word: &str, random: &mut Rng) -> bool {
    match any_part(whole, random) {
        Value::String(text) => *text += &format!(" {word}"),
        Value::Object(fields) => _ = fields.insert("added".into(), word.into()),
        _ => return false,
    }
    true
}

fn any_part<'a>(value: &'a mut Value, random: &mut Rng) -> &'a mut Value {
    let len = value
        .as_object()
        .map(|fields| fields.len())
        .or(value.as_array().map(Vec::len))
        .unwrap_or(0);
    if len == 0 || random.u8(..8) == 0 {
        return value;
    }
    let index = random.usize(..len);
    match value {
        Value::Object(fields) => any_part(fields.values_mut().nth(index).unwrap(), random),
        items => any_part(&mut items[index], random),
    }
}
