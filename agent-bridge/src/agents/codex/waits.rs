//! How long a call of Codex's says that it will wait. Its hooks are not given that for a command, and a script's
//! own waits run no hook, so this reads it from the call's text, which is JSON or JavaScript.

use beckon_protocol::Millis;

pub const NAMES: [&str; 3] = ["yield_time_ms", "timeout_ms", "duration_ms"];

/// A script may wait several times.
pub fn declared_in(input: &str) -> Option<Millis> {
    let values = NAMES
        .iter()
        .flat_map(|name| input.split(name).skip(1))
        .filter_map(number_after);
    values.reduce(Millis::saturating_add)
}

fn number_after(name_end: &str) -> Option<Millis> {
    let value = name_end
        .trim_start_matches(['"', '\'', ' '])
        .strip_prefix(':')?
        .trim_start();
    let digits = value
        .split(|sign: char| !sign.is_ascii_digit() && sign != '_')
        .next()?;
    digits.replace('_', "").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_are_read_from_arguments_and_from_scripts() {
        assert_eq!(declared_in(r#"{"duration_ms":600000}"#), Some(600_000));
        let script = "// @exec: {\"yield_time_ms\": 1000}\nawait tools.write_stdin({ yield_time_ms: 300_000 })";
        assert_eq!(declared_in(script), Some(301_000));
        assert_eq!(declared_in(r#"{"cmd":"grep timeout_ms 5.txt"}"#), None);
    }
}
