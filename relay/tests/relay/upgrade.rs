//! What version 1 stored becomes today's rows, whichever way it comes, and whenever the relay is killed.

use crate::harness::{Database, Relay};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::process::Command;

const BACKUP: &str = include_str!("../../../tests/fixtures/0.1.0/relay.jsonl");

on_both_databases!(each_column_is_filled_and_each_damaged_row_is_kept);

/// The recorded rows, as SQL.
async fn of_version_1(database: Database) -> Database {
    database.migrate_to_version_1().await;
    let mut inserts = String::new();
    for line in BACKUP
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        let (Some(table), Some(row)) = (line["table"].as_str(), line["row"].as_array()) else {
            continue;
        };
        let literal = |value: &Value| {
            value
                .as_str()
                .map_or(value.to_string(), |text| format!("'{text}'"))
        };
        inserts += &format!(
            "INSERT INTO {table} VALUES ({});",
            Vec::from_iter(row.iter().map(literal)).join(", ")
        );
    }
    database.run(&inserts).await;
    database
}

fn rows(database: &Database) -> BTreeSet<String> {
    let (backup, warnings) = database.backup();
    assert_eq!(warnings, "");
    backup
        .lines()
        .filter(|line| line.starts_with(r#"{"table""#))
        .map(str::to_owned)
        .collect()
}

/// As the recorded backup has them, restored.
fn expected_rows() -> BTreeSet<String> {
    let restored = Database::sqlite();
    restored.restore(BACKUP);
    let rows = rows(&restored);
    let all = String::from_iter(rows.clone());
    let is_in_token = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let signed: Vec<_> = BACKUP
        .split(|c| !is_in_token(c))
        .filter(|word| word.starts_with("eyJ"))
        .collect();
    assert!(signed.len() == 10 && signed.iter().all(|text| all.contains(text)));
    // The header, the digest and the spent token are no rows of today.
    assert_eq!(rows.len(), BACKUP.lines().count() - 3);
    rows
}

#[tokio::test]
async fn sqlite_opens_whole_after_a_kill_at_each_stage_of_its_writing() {
    let database = of_version_1(Database::sqlite()).await;
    let mut kills = 0;
    // The system kills a program that would make a file larger than this.
    for limit in (2..).map(|step| step * 32 * 1024) {
        let mut command = Command::new("prlimit");
        command.args([
            &format!("--fsize={limit}"),
            "--core=0",
            env!("CARGO_BIN_EXE_beckon-relay"),
            "fleets",
            "--data",
        ]);
        let status = command
            .arg(database.storage().data.unwrap())
            .output()
            .unwrap()
            .status;
        if status.success() {
            break;
        }
        assert_eq!(status.code(), None, "it ended by itself");
        kills += 1;
        assert!([1, 3].contains(&database.count("_sqlx_migrations").await));
    }
    assert!(kills >= 2, "{kills}");
    assert_eq!(rows(&database), expected_rows());
}

#[tokio::test]
async fn postgresql_opens_whole_after_a_kill_before_and_after_its_rows_are_converted() {
    let database = of_version_1(Database::postgres().await).await;
    for table in ["admissions", "secrets"] {
        let lock = database.lock(table).await;
        let mut relay = database
            .relay_command()
            .args(["serve", "--listen", "127.0.0.1:0"])
            .spawn()
            .unwrap();
        database.keeps_waiting(1).await;
        relay.kill().unwrap();
        relay.wait().unwrap();
        drop(lock);
        assert_eq!(database.count("records WHERE body <> ''").await, 1);
    }
    tokio::join!(database.open(), database.open());
    assert_eq!(rows(&database), expected_rows());
}

async fn each_column_is_filled_and_each_damaged_row_is_kept(database: Database) {
    let database = of_version_1(database).await;
    let settings = json!({
        "at": 7,
        "subscription": { "endpoint": "https://push.example/a", "p256dh": "key", "auth": "secret" },
        "paging": {
            "also": ["idle"], "watched_runs": [], "muted_runs": ["noisy"], "muted_projects": [], "remind_minutes": 10,
            "quiet_hours": { "from": 1320, "until": 420, "time_zone": "Europe/Oslo" },
        },
    });
    database
        .run(&format!(
            "UPDATE devices SET body = '{settings}';
             UPDATE hosts SET body = 'torn host';
             UPDATE marks SET body = 'torn mark';
             INSERT INTO records SELECT id, 'host', 'request', 1, 'torn record' FROM fleets;
             INSERT INTO entries VALUES ('gone', 0, 'orphan');
             INSERT INTO admissions VALUES ('unspent')"
        ))
        .await;
    let relay = Relay::start(&database, &["--keep-records=36500"]).await;
    relay.logs("retention was applied").await;
    for rows in [
        "devices WHERE push_endpoint = 'https://push.example/a' AND push_secret = 'secret' AND remind_minutes = 10 \
         AND quiet_from = 1320 AND time_zone = 'Europe/Oslo' AND muted_runs = '[\"noisy\"]'",
        "marks WHERE locked AND signed_mark = 'torn mark'",
        "records WHERE signed_record = 'torn record'",
        "unreadable WHERE source = 'hosts' AND content LIKE '%torn host%'",
        "unreadable WHERE source = 'entries' AND content LIKE '%orphan%'",
        "admissions WHERE expires > 0",
    ] {
        assert_eq!(database.count(rows).await, 1, "{rows}");
    }
    assert!(
        relay
            .health()
            .await
            .1
            .contains("4 stored rows cannot be read")
    );
}
