//! Catching a misspelt variable where its default would hide or delete what the relay has stored.

use anyhow::bail;

/// Each with how many letters may differ. A short name has too many innocent neighbours for two.
const GUARDED: [(&str, usize); 4] = [
    ("BECKON_DATA", 1),
    ("BECKON_DATABASE_URL", 2),
    ("BECKON_KEEP_RECORDS", 2),
    ("BECKON_KEEP_RUNS", 2),
];

pub fn refuse_misspelt() -> anyhow::Result<()> {
    let mut names = Vec::new();
    for (name, value) in std::env::vars_os() {
        if !value.is_empty() {
            names.push(name.to_string_lossy().into_owned());
        }
    }
    match misspelt(&names) {
        Some((name, meant)) => {
            bail!("the variable {name:?} is not a setting; write {meant}, or unset it")
        }
        None => Ok(()),
    }
}

/// One that is nearly the name of a setting which is not set itself.
fn misspelt(names: &[String]) -> Option<(&str, &'static str)> {
    for (meant, letters) in GUARDED {
        let is_near = |name: &&String| strsim::osa_distance(&name.to_uppercase(), meant) <= letters;
        if !names.iter().any(|name| name == meant)
            && let Some(name) = names.iter().find(is_near)
        {
            return Some((name, meant));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meant(names: &[&str]) -> Option<&'static str> {
        let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
        misspelt(&names).map(|(_, meant)| meant)
    }

    #[test]
    fn a_near_miss_is_named_and_other_programs_variables_are_not() {
        for (typed, right) in [
            ("BECKON_DATABSE_URL", "BECKON_DATABASE_URL"),
            ("BEACON_DATABASE_URL", "BECKON_DATABASE_URL"),
            ("BECKON_KEEP_RECORD", "BECKON_KEEP_RECORDS"),
            ("BECKON_KEEPRUNS", "BECKON_KEEP_RUNS"),
            ("BECKON_DTAA", "BECKON_DATA"),
            ("beckon_data", "BECKON_DATA"),
        ] {
            assert_eq!(meant(&["HOME", typed]), Some(right));
            assert_eq!(meant(&[typed, right]), None);
        }
        assert_eq!(
            meant(&[
                "BECKON_HOME",
                "BECKON_JOIN",
                "BECKON_PORT",
                "DATABASE_URL",
                "BECKON_KEEP_FILES"
            ]),
            None
        );
    }
}
