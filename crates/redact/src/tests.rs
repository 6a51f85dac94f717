//! Cases are templates: the secret stands between « and », `{a20}` is 20 random characters, and
//! ⏎ ends a line. No secret-shaped text is committed.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use regex::{Captures, Regex};

use super::*;

const HIDDEN: &str = include_str!("../fixtures/hidden.txt");
const HARMLESS: &str = include_str!("../fixtures/harmless.txt");
const SEEDS: u64 = 20;

fn fill(template: &str, seed: u64) -> String {
    static SLOT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{([abBdhlu])([0-9]+)\}").unwrap());
    let mut rng = Rng::with_seed(seed);
    let login = STANDARD.encode(format!("robin:{}", rng.u64(..)));
    let alnum = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    let filled = SLOT.replace_all(template, |slot: &Captures| {
        let alphabet = match &slot[1] {
            "a" => alnum.to_owned(),
            "b" => format!("{alnum}+/"),
            "u" => format!("{alnum}-_"),
            "B" => format!("{}234567", &alnum[26..52]),
            "d" => alnum[52..].to_owned(),
            "h" => format!("{}abcdef", &alnum[52..]),
            _ => alnum[..26].to_owned(),
        };
        (0..slot[2].parse().unwrap())
            .map(|_: u32| {
                rng.choice(alphabet.as_bytes())
                    .map(|&byte| char::from(byte))
                    .unwrap()
            })
            .collect::<String>()
    });
    filled.replace("{L}", &login).replace('⏎', "\n")
}

/// The text of a case, and what it must become.
fn case(template: &str, seed: u64) -> (String, String) {
    let filled = fill(template, seed);
    let parts = filled.split(['«', '»']).enumerate();
    let masked = parts.map(|(index, part)| if index % 2 == 0 { part } else { MASK });
    (filled.replace(['«', '»'], ""), masked.collect())
}

fn plain(text: &str) -> String {
    redact(text).into_owned()
}

/// Terminal text loses these paths too.
fn names_secret_file(template: &str) -> bool {
    [
        " .env",
        "/.env",
        ".pgpass",
        "token.txt",
        "dbPassword.txt",
        "gcp-key.json",
    ]
    .iter()
    .any(|name| template.contains(name))
        && !template.contains(".env.example")
}

#[track_caller]
fn check<'a>(redact: fn(&str) -> String, templates: impl IntoIterator<Item = &'a str>) {
    let mut wrong = String::new();
    for template in templates {
        let results = (0..SEEDS)
            .map(|seed| case(template, seed))
            .flat_map(|(text, masked)| {
                [
                    (redact(&text), masked.clone(), text),
                    (redact(&masked), masked.clone(), masked),
                ]
            });
        if let Some((got, _, text)) = results.into_iter().find(|(got, wanted, _)| got != wanted) {
            wrong += &format!("{text:?}\n    became {got:?}\n");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn every_pattern_hides_its_example_and_leaves_its_near_miss() {
    check(
        plain,
        pattern::all().flat_map(|row| [row.example, row.near_miss]),
    );
}

#[test]
fn secrets_as_people_type_them_are_hidden_and_nothing_around_them() {
    check(plain, HIDDEN.lines());
    check(
        redact_terminal,
        HIDDEN.lines().filter(|line| !names_secret_file(line)),
    );
}

#[test]
fn code_prose_paths_and_references_stay_as_typed() {
    check(plain, HARMLESS.lines());
    check(
        redact_terminal,
        HARMLESS.lines().filter(|line| !names_secret_file(line)),
    );
    assert!(matches!(redact("cat ~/.ssh/id_rsa .env"), Cow::Borrowed(_)));
}

#[test]
fn terminal_text_also_loses_secret_paths_and_bare_base64() {
    check(
        redact_terminal,
        [
            "cat «.env» «./.env.local» '«~/.ssh/id_ed25519»' «/srv/tls/site.key»",
            "Read(«~/.aws/credentials») --env-file=«deploy/prod.env», then «.netrc».",
            "cat «serviceAccountKey.json» «.cursor/mcp.json» «pgpass.conf» «/etc/shadow» «~/.kube/config»",
            "POST /oauth/token, box shadow, res.body.password, src/resetPassword.ts, ~/.ssh/known_hosts",
            "$ tail key\r\n«{b64}\r\n{b64}\r\n{b64}\r\n{b18}==»\r\nDone",
            "{b64}\n{b64}\nis only two lines",
        ],
    );
}

#[test]
fn an_argument_is_hidden_whole_whatever_is_in_it() {
    let commands: [&[&str]; 12] = [
        &[
            "tool",
            "--password",
            "«correct horse battery staple»",
            "--force",
        ],
        &["tool", "--password=«it's \"a\" b;c»", "next"],
        &["tool", "--token", "«$ecret,and more»"],
        &["mysql", "-e", "select 1;", "-p«Zq7|vLm2»", "shop"],
        &["env", "DB_PASSWORD=«two words»", "make"],
        &[
            "curl",
            "-u",
            "robin:«a b&c»",
            "-H",
            "X-Api-Key: «{a20}»",
            "https://a.test/?token=«{a20}»&page=2",
        ],
        &["sshpass", "-p", "«(é) <b>»", "ssh", "web"],
        &[
            "pulumi",
            "config",
            "set",
            "--secret",
            "mailer",
            "«two words»",
        ],
        &[
            "sh",
            "-c",
            "TOKEN=«{a20}» make all; tool --password '«a b»' next",
        ],
        &["psql", "postgres://app:«a b»@db/shop"],
        &[
            "claude",
            "-p",
            "Fix the password reset page, then the token: it expires",
        ],
        &["tool", "", "--password", "", "--verbose"],
    ];
    for command in commands {
        let (given, wanted): (Vec<_>, Vec<_>) =
            command.iter().map(|argument| case(argument, 1)).unzip();
        assert_eq!(command_line(&given), wanted.join(" "));
    }
}

#[test]
fn plain_settings_may_be_added_to_a_secret_file_in_sight() {
    check(
        plain,
        [
            "echo PORT=3000 >> .env",
            "echo \"KEY=$(openssl rand -hex 32)\" >> .env",
            "echo .env >> .gitignore",
        ],
    );
}

#[test]
fn escapes_are_dropped_and_cannot_split_a_key() {
    let text = fill(
        "\x1b]0;title\x07\x1b(B\x1b[1mkey\x1b[1Cghp_{a10}\x1b[0m{a26}\x1b[K\r\n\x1b[",
        1,
    );
    assert_eq!(redact_terminal(&text), "key [redacted]\r\n");
}

#[test]
fn a_key_wrapped_at_any_width_is_hidden_whole() {
    for columns in [40, 63, 80, 100, 132] {
        for on_first_line in [2, 12, 30] {
            let line = format!(
                "{} {}",
                "é".repeat(columns - on_first_line - 1),
                fill("sk-proj-{a150}", 1)
            );
            let chars: Vec<_> = line.chars().collect();
            let lines: Vec<String> = chars.chunks(columns).map(String::from_iter).collect();
            let shown = redact_terminal(&format!("{}\r\nContinue?", lines.join("\r\n")));
            assert_eq!(
                shown.trim_start_matches('é'),
                " [redacted]\r\nContinue?",
                "{columns} columns"
            );
        }
    }
}

#[test]
fn the_command_keeps_line_ends_and_bytes_that_are_not_utf8() {
    for terminal in [false, true] {
        let input = [
            b"\xef\xbb\xbfcaf\xe9\r\nTOKEN=",
            fill("{a20}", 1).as_bytes(),
            b"\r\nend",
        ]
        .concat();
        let mut output = Vec::new();
        filter(&input[..], &mut output, terminal).unwrap();
        assert_eq!(output, b"\xef\xbb\xbfcaf\xe9\r\nTOKEN=[redacted]\r\nend");
    }
}

#[test]
fn the_command_refuses_endless_input_and_utf16() {
    let refusal = |input: &mut dyn Read| filter(input, io::sink(), false).unwrap_err().to_string();
    assert!(refusal(&mut io::repeat(b'a')).contains("over 64 MiB"));
    assert!(refusal(&mut &b"\xff\xfeT\0"[..]).contains("iconv"));
}
