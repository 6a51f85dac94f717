//! A database that has lost rows, holds some that cannot be read, or is not the one that was meant.

use crate::harness::{Database, Relay, World, envelope, until};
use crate::paging::sees_fate;
use beckon_protocol::api::{Code, Records};
use beckon_protocol::page::{Fate, Hold};
use beckon_protocol::roster::{Grant, Role};
use beckon_protocol::update::State;
use beckon_protocol::wire::FromRelay;

on_both_databases!(
    an_entry_that_is_lost_under_the_relay_is_stored_again_before_the_next,
    a_damaged_roster_counts_up_to_the_damage_and_a_member_refills_it,
    a_row_that_cannot_be_read_is_kept_counted_and_reported,
);

async fn an_entry_that_is_lost_under_the_relay_is_stored_again_before_the_next(database: Database) {
    let World {
        relay,
        fleet,
        host,
        database,
        ..
    } = &mut World::start(database, &[]).await;
    for lost in ["position = 4", "position = 2", "position > 0"] {
        database
            .run(&format!("DELETE FROM entries WHERE {lost}"))
            .await;
        fleet.invite(Grant::Host, u64::MAX).await;
        let stored = database.open().await.entries(&host.fleet, 0).await.unwrap();
        assert!(
            stored
                .into_iter()
                .eq((0..).zip(fleet.roster.entries().iter().cloned())),
            "{lost}"
        );
    }
    relay.kill();
    relay.resume().await;
    host.sign_in().await.unwrap();
}

async fn a_damaged_roster_counts_up_to_the_damage_and_a_member_refills_it(database: Database) {
    let World {
        relay,
        fleet,
        phone,
        push,
        database,
        ..
    } = &mut World::start(database, &[]).await;
    let (tablet, server) = (fleet.add_device(Role::Viewer).await, fleet.add_host().await);
    push.subscribe(&tablet, "tablet").await;
    let mut connection = server.connect().await;
    connection.reports("finished", State::Done).await;
    connection.records("stored").await;
    for (damage, status, unknown) in [
        (
            "DELETE FROM entries WHERE position = 5",
            200,
            Code::UnknownMember,
        ),
        (
            "UPDATE entries SET entry = 'torn' WHERE position = 6",
            200,
            Code::UnknownMember,
        ),
        (
            "UPDATE entries SET entry = 'worn' WHERE position = 0",
            503,
            Code::UnknownFleet,
        ),
    ] {
        relay.stop().await;
        database.run(damage).await;
        let (backup, warnings) = database.backup();
        assert!(
            warnings.contains("in this backup") && warnings.contains("roster"),
            "{warnings}"
        );
        database.restore(&backup);
        relay.resume().await;
        let (said_status, said) = relay.health().await;
        assert!(said_status == status && said.contains("roster"), "{said}");
        assert_eq!(phone.sign_in().await.is_ok(), status == 200);
        tablet.is_turned_away(unknown).await;

        fleet.offer(&phone.api).await.unwrap();
        let endpoint: Option<String> = tablet.api.get("/v1/push").await.unwrap();
        assert!(endpoint.unwrap().ends_with("/tablet"));
        assert_eq!(phone.connect().await.starts_with().await, ["finished"]);
        let (status, said) = relay.health().await;
        assert!(status == 200 && !said.contains("roster"), "{said}");
    }
    let (backup, warnings) = database.backup();
    assert!(
        backup.contains(r#"\"torn\""#)
            && backup.contains(r#"\"worn\""#)
            && !warnings.contains("roster")
    );
}

async fn a_row_that_cannot_be_read_is_kept_counted_and_reported(database: Database) {
    let World {
        relay,
        host,
        phone,
        push,
        database,
        ..
    } = &mut World::start(database, &["--metrics-listen=127.0.0.1:0"]).await;
    let mut laptop = host.connect().await;
    for (run, state) in [
        ("locked", State::Done),
        ("torn", State::Done),
        ("api", State::Blocked),
    ] {
        laptop.reports(run, state).await;
    }
    push.pages("api").await;
    laptop.catches_up().await;
    for run in ["locked", "torn"] {
        phone.locks(host, run).await.unwrap();
    }
    for request in ["torn", "nameless", "whole"] {
        laptop.records(request).await;
    }
    relay.logs("retention was applied").await;
    relay.stop().await;
    let not_text = if database.storage().database_url.is_some() {
        "'torn device'"
    } else {
        "x'746f726eff'"
    };
    database
        .run(&format!(
            "UPDATE devices SET muted_runs = {not_text}, changed_at = 9000000000000000;
             UPDATE hosts SET contact = 'torn host';
             UPDATE runs SET signed_update = 'torn run' WHERE id = 'torn';
             UPDATE marks SET signed_mark = 'torn mark' WHERE run = 'locked';
             UPDATE pages SET fate = 'torn page';
             UPDATE records SET signed_record = 'torn record' WHERE request = 'torn';
             UPDATE records SET host = 'torn member' WHERE request = 'nameless';
             INSERT INTO fleets VALUES ('torn fleet', 'token')"
        ))
        .await;
    assert!(database.backup().1.contains("8 stored rows cannot be read"));
    database.let_days_pass(8).await;
    relay.resume().await;
    until("retention is applied", async || {
        (relay.log().matches("retention was applied").count() == 2).then_some(())
    })
    .await;
    let (status, said) = relay.health().await;
    assert!(
        status == 200 && said.contains("warning: 8 stored rows cannot be read"),
        "{said}"
    );
    assert!(
        relay
            .metrics()
            .await
            .contains("\nbeckon_unreadable_rows 8\n")
    );
    assert_eq!(
        relay.log().matches("a stored row cannot be read").count(),
        8
    );
    assert_eq!(
        phone
            .api
            .get::<Records>("/v1/records")
            .await
            .unwrap()
            .records
            .len(),
        1
    );
    assert_eq!(
        phone.connect().await.starts_with().await,
        ["api", "locked"],
        "its mark may have been a lock"
    );

    // What members send next takes those rows' places, and the run that is sent again has its mark.
    let (mut laptop, mut app) = (host.connect().await, phone.connect().await);
    laptop.reports("torn", State::Done).await;
    app.gets(|message| matches!(message, FromRelay::Mark { .. }))
        .await;
    push.subscribe(phone, "again").await;
    relay.stop().await;
    let (backup, warnings) = database.backup();
    assert!(warnings.contains("8 stored rows"), "{warnings}");
    let moved = Database::sqlite();
    moved.restore(&backup);
    let (backup, _) = moved.backup();
    let device = if not_text.starts_with('x') {
        r"torn\\\\xff"
    } else {
        "torn device"
    };
    for kept in [
        "/again",
        device,
        "torn host",
        "torn run",
        "torn mark",
        "torn page",
        "torn record",
        "torn member",
    ] {
        assert!(backup.contains(kept), "{kept}");
    }
}

#[tokio::test]
async fn two_relays_refill_a_database_that_went_back_and_a_removed_device_stays_erased() {
    let World {
        relay,
        fleet,
        host,
        phone,
        push,
        database,
    } = &mut World::start(Database::postgres().await, &[]).await;
    let mut other = Relay::start(database, &["--push-origin", &push.url]).await;
    let lost = fleet.add_device(Role::Viewer).await;
    push.subscribe(&lost, "lost").await;
    let tables = [
        "writers", "entries", "hosts", "devices", "runs", "marks", "records",
    ];
    let for_each_table = |sql: &str| tables.map(|table| sql.replace('%', table)).concat();
    database
        .run(&for_each_table("CREATE TABLE old_% AS TABLE %;"))
        .await;

    fleet.remove(&lost).await;
    let mut app = phone.connect().await;
    for (host, name) in [
        (host.clone(), "here"),
        (fleet.add_host().await.at(&other), "there"),
    ] {
        let mut laptop = host.connect().await;
        laptop.reports(name, State::Done).await;
        laptop.records(name).await;
        app.sees(name, State::Done).await;
    }
    database
        .run(&for_each_table("DELETE FROM %; INSERT INTO % TABLE old_%;"))
        .await;
    for relay in [&*relay, &other] {
        relay.logs("the database is refilled").await;
    }
    other.kill();
    relay.kill();
    relay.resume().await;
    assert_eq!(phone.connect().await.starts_with().await, ["here", "there"]);
    assert_eq!(
        phone
            .api
            .get::<Records>("/v1/records")
            .await
            .unwrap()
            .records
            .len(),
        2
    );
    lost.is_turned_away(Code::Removed).await;
    relay.stop().await;
    assert!(!database.backup().0.contains("/lost"));
}

#[tokio::test]
async fn a_block_in_an_old_backup_is_paged_only_once_its_host_confirms_it() {
    let World {
        relay,
        host,
        phone,
        push,
        database,
        ..
    } = &mut World::start(Database::sqlite(), &[]).await;
    phone
        .api
        .call::<()>(reqwest::Method::DELETE, "/v1/push", &())
        .await
        .unwrap();
    let mut laptop = host.connect().await;
    for run in ["answered", "gone", "waiting"] {
        laptop.reports(run, State::Blocked).await;
    }
    laptop.records("stored").await;
    let (backup, _) = database.backup();
    relay.stop().await;
    database.restore(&backup);
    relay.resume().await;
    let mut app = phone.connect().await;
    push.subscribe(phone, "phone").await;
    for _ in 0..3 {
        sees_fate(&mut app, |fate| {
            matches!(
                fate,
                Fate::Held {
                    why: Hold::Unconfirmed,
                    ..
                }
            )
        })
        .await;
    }
    let mut laptop = host.connect().await;
    laptop.reports("answered", State::Working).await;
    laptop.reports("waiting", State::Blocked).await;
    laptop.syncs(&["answered", "waiting"]).await;
    push.pages("waiting").await;
    laptop.reports("next", State::Blocked).await;
    push.pages("next").await;
}

#[tokio::test]
async fn a_mistyped_setting_deletes_nothing_and_is_named() {
    let World {
        relay,
        host,
        database,
        ..
    } = &mut World::start(Database::sqlite(), &[]).await;
    host.connect().await.records("kept").await;
    relay.logs("retention was applied").await;
    relay.stop().await;
    database.let_days_pass(30).await;
    for (name, value, code, fix) in [
        ("BECKON_KEEP_RECORDS", "0", 2, "36500"),
        ("BECKON_KEEP_RUNS", "-1", 2, "from 1"),
        ("BECKON_KEEP_RECORD", "365", 1, "write BECKON_KEEP_RECORDS"),
        (
            "BECKON_DATABSE_URL",
            "postgres://db/x",
            1,
            "write BECKON_DATABASE_URL",
        ),
    ] {
        let mut command = Relay::command();
        command
            .args(["--listen", "127.0.0.1:0", "--data"])
            .arg(database.storage().data.unwrap());
        let output = command.env(name, value).output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(fix),
            "{output:?}"
        );
        assert_eq!(output.status.code(), Some(code));
    }

    let records = async || database.count("records").await;
    let mut shortened = Relay::start(database, &["--keep-records=9"]).await;
    shortened.logs("retention was applied").await;
    assert!(
        shortened
            .health()
            .await
            .1
            .contains("--keep-records was shortened from 90 to 9")
    );
    assert_eq!(records().await, 1);
    shortened.stop().await;
    database.let_days_pass(1).await;
    shortened.resume().await;
    until("the shorter retention holds", async || {
        (records().await == 0).then_some(())
    })
    .await;

    let wrong_folder = Database::sqlite();
    let empty = Relay::start(&wrong_folder, &[]).await;
    empty.logs("There is no fleet in the database in").await;
    host.at(&empty).is_turned_away(Code::UnknownFleet).await;
    assert!(
        empty
            .health()
            .await
            .1
            .contains("holds no fleet; check --data")
    );
}

#[tokio::test]
async fn what_only_sqlite_lets_a_table_hold_is_kept_on_the_way_to_postgresql() {
    let World {
        relay,
        host,
        database,
        ..
    } = &mut World::start(Database::sqlite(), &[]).await;
    let mut laptop = host.connect().await;
    laptop.reports("api", State::Done).await;
    laptop.records("orphan").await;
    relay.stop().await;
    database
        .run("PRAGMA foreign_keys = OFF; UPDATE runs SET received_at = 'no number'; UPDATE records SET fleet = 'gone'")
        .await;
    let postgres = Database::postgres().await;
    postgres.restore(&database.backup().0);
    assert_eq!(
        postgres
            .count("unreadable WHERE content LIKE '%no number%' OR fleet = 'gone'")
            .await,
        2
    );
    assert_eq!(postgres.count("hosts").await, 1);
}

#[tokio::test]
async fn a_members_text_that_postgresql_would_refuse_holds_up_no_write() {
    let World { host, database, .. } = &World::start(Database::postgres().await, &[]).await;
    let mut laptop = host.connect().await;
    let report = serde_json::to_string(&host.report(envelope("api", State::Done), "card")).unwrap();
    let (signed, rest) = report.rsplit_once('.').unwrap();
    laptop.send_text(format!("{signed}.\\u0000{rest}")).await;
    laptop.records("stored").await;
    assert_eq!(database.count("runs").await, 1);
}
