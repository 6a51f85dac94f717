//! What hosts and devices say to each other, and what of it is kept.

use crate::harness::{Connection, Database, World, envelope, id, opaque};
use beckon_protocol::api::{Code, Records};
use beckon_protocol::order::Reply;
use beckon_protocol::update::{LiveUpdate, State};
use beckon_protocol::wire::{Audience, FromRelay, ToRelay};

on_both_databases!(
    what_was_acknowledged_outlasts_a_kill,
    old_runs_and_records_are_forgotten_unless_locked
);

/// A block reaches the app with its live part, and an order and its reply go there and back.
pub async fn converse(laptop: &mut Connection, app: &mut Connection) {
    let (host, phone) = (laptop.member.clone(), app.member.clone());
    laptop.gets(|message| *message == FromRelay::Refresh).await;
    laptop.reports("api", State::Blocked).await;
    laptop.syncs(&["api"]).await;
    app.sees("api", State::Blocked).await;
    app.sees_host(&host, true).await;

    let live = host.sign(&LiveUpdate {
        run: id("api"),
        counter: 1,
        live: opaque(&"background".repeat(5000)),
    });
    laptop.send(ToRelay::Live { live: live.clone() }).await;
    app.gets(|message| *message == FromRelay::Live { live: live.clone() })
        .await;

    app.send(ToRelay::Order {
        host: host.id(),
        parcel: serde_json::from_str("\"allow\"").unwrap(),
    })
    .await;
    let order = laptop
        .gets(|message| matches!(message, FromRelay::Order { .. }))
        .await;
    assert_eq!(serde_json::to_value(order).unwrap()["parcel"], "allow");
    let reply = host.sign(&Reply {
        order: id("digest"),
        result: serde_json::from_str("\"done\"").unwrap(),
    });
    laptop
        .send(ToRelay::Reply {
            device: phone.id(),
            reply: reply.clone(),
        })
        .await;
    app.gets(|message| {
        *message
            == FromRelay::Reply {
                reply: reply.clone(),
            }
    })
    .await;
}

#[tokio::test]
async fn a_block_is_answered_over_websockets_and_nothing_of_it_is_logged() {
    let World {
        relay,
        host,
        phone,
        push,
        ..
    } = &World::start(Database::sqlite(), &[]).await;
    let (mut laptop, mut app) = (host.connect().await, phone.connect().await);
    converse(&mut laptop, &mut app).await;
    assert!(laptop.heard.contains(&FromRelay::Audience {
        audience: Audience {
            connected: 1,
            pageable: 1,
            answerers: 1,
            trouble: None
        }
    }));
    drop(laptop);
    app.sees_host(host, false).await;
    app.send(ToRelay::Order {
        host: host.id(),
        parcel: serde_json::from_str("\"allow\"").unwrap(),
    })
    .await;
    app.gets(|message| *message == FromRelay::Undelivered { host: host.id() })
        .await;
    push.pages("api").await;
    // Every token and signed message starts so.
    assert!(
        !relay.log().contains("eyJ") && !relay.log().contains("/phone"),
        "{}",
        relay.log()
    );
}

#[tokio::test]
async fn a_block_is_answered_over_long_polling() {
    let World { host, phone, .. } = &World::start(Database::sqlite(), &[]).await;
    converse(&mut host.poll().await, &mut phone.poll().await).await;
}

#[tokio::test]
async fn a_host_that_reconnects_replaces_its_connection_and_its_unfinished_runs() {
    let World { host, phone, .. } = &World::start(Database::sqlite(), &[]).await;
    let (mut before, mut app) = (host.connect().await, phone.connect().await);
    let stale = host.report(envelope("kept", State::Idle), "card");
    for (run, state) in [
        ("lost", State::Working),
        ("finished", State::Done),
        ("kept", State::Working),
    ] {
        before.reports(run, state).await;
    }
    before.syncs(&["lost", "finished", "kept"]).await;
    let mut after = host.connect().await;
    before.is_told_bye(Code::Conflict).await;
    after.send(stale).await;
    after.syncs(&["kept"]).await;
    app.gets(|message| {
        *message
            == FromRelay::RunGone {
                host: host.id(),
                run: id("lost"),
            }
    })
    .await;
    assert_eq!(
        phone.connect().await.starts_with().await,
        ["finished", "kept"]
    );
    phone.connect().await.sees("kept", State::Working).await;
}

async fn what_was_acknowledged_outlasts_a_kill(database: Database) {
    let World {
        relay, host, phone, ..
    } = &mut World::start(database, &[]).await;
    let (mut laptop, mut app) = (host.connect().await, phone.connect().await);
    laptop.reports("api", State::Working).await;
    app.sees("api", State::Working).await;
    laptop.catches_up().await;
    phone.locks(host, "api").await.unwrap();
    for n in 0..120 {
        laptop
            .send(laptop.record(&format!("request-{}", n % 110)))
            .await;
    }
    laptop.records("last").await;
    relay.kill();
    relay.resume().await;

    let mut app = phone.connect().await;
    app.sees_host(host, false).await;
    app.sees("api", State::Working).await;
    assert!(matches!(app.next().await, Some(FromRelay::Mark { .. })));
    let newer: Records = phone.api.get("/v1/records").await.unwrap();
    let older: Records = phone
        .api
        .get(&format!("/v1/records?before={}", newer.before.unwrap()))
        .await
        .unwrap();
    assert_eq!(
        (newer.records.len(), older.records.len(), older.before),
        (100, 11, None)
    );
}

async fn old_runs_and_records_are_forgotten_unless_locked(database: Database) {
    let World {
        relay,
        host,
        phone,
        database,
        ..
    } = &mut World::start(database, &[]).await;
    let (mut laptop, mut app) = (host.connect().await, phone.connect().await);
    for (run, state) in [
        ("finished", State::Done),
        ("locked", State::Done),
        ("resting", State::Idle),
    ] {
        laptop.reports(run, state).await;
    }
    laptop.records("request").await;
    phone.locks(host, "locked").await.unwrap();
    relay.stop().await;
    app.is_told_bye(Code::Unavailable).await;
    let rows = async |table| database.count(table).await;
    database.let_days_pass(8).await;
    relay.resume().await;
    crate::harness::until("the run is forgotten", async || {
        (rows("runs").await == 2).then_some(())
    })
    .await;
    relay.stop().await;
    assert_eq!(rows("records").await, 1);
    database.let_days_pass(83).await;
    relay.resume().await;
    crate::harness::until("they are forgotten", async || {
        (rows("runs").await == 2 && rows("records").await == 0).then_some(())
    })
    .await;
    assert_eq!(
        phone.connect().await.starts_with().await,
        ["locked", "resting"]
    );
}

#[tokio::test]
async fn what_a_member_may_not_say_is_refused_and_the_connection_stays() {
    let World {
        host, phone, fleet, ..
    } = &mut World::start(Database::sqlite(), &[]).await;
    let (mut laptop, mut app) = (host.connect().await, phone.connect().await);
    laptop
        .send(
            fleet
                .add_host()
                .await
                .report(envelope("theirs", State::Working), "card"),
        )
        .await;
    laptop.is_refused(Code::Forbidden).await;
    app.reports("made-up", State::Blocked).await;
    app.is_refused(Code::Forbidden).await;
    laptop
        .send_text(r#"{"type":"from_a_later_version","x":1}"#.to_owned())
        .await;
    for nonsense in [
        "",
        "[]",
        r#"{"type":"report","update":"a.b.c","summaries":[]}"#,
        &"[".repeat(100_000),
    ] {
        laptop.send_text(nonsense.to_owned()).await;
        laptop.is_refused(Code::BadRequest).await;
    }
    assert!(phone.connect().await.starts_with().await.is_empty());

    let mut newer = host.dial().await;
    newer
        .send(ToRelay::Hello {
            version: 99,
            token: String::new(),
            head: host.head.clone(),
        })
        .await;
    newer.is_told_bye(Code::Version).await;
}

#[tokio::test]
async fn a_busy_runs_cards_leave_few_dead_rows_in_postgresql_and_the_last_is_stored() {
    let World {
        relay,
        host,
        phone,
        database,
        ..
    } = &mut World::start(Database::postgres().await, &[]).await;
    let mut laptop = host.connect().await;
    for state in [State::Working, State::Idle].repeat(250) {
        laptop
            .send_padded(host.report(envelope("api", state), "card"), 8000)
            .await;
        laptop.catches_up().await;
    }
    laptop.reports("api", State::Stalled).await;
    let is_stored =
        async || (database.count("runs WHERE state = 'stalled'").await == 1).then_some(());
    crate::harness::until("the last card is stored", is_stored).await;
    let size = sqlx::query_scalar("SELECT pg_total_relation_size('runs')");
    let bytes: i64 = size.fetch_one(&mut database.console().await).await.unwrap();
    assert!(bytes < 300_000, "4 MB of cards left {bytes} bytes");
    relay.kill();
    relay.resume().await;
    phone.connect().await.sees("api", State::Stalled).await;
}
