//! What hosts and devices say to each other, and what of it is kept.

use crate::harness::{Connection, Database, World, envelope, id, opaque};
use beckon_protocol::api::{Code, Records};
use beckon_protocol::order::Reply;
use beckon_protocol::update::{LiveUpdate, Mark, State};
use beckon_protocol::wire::{Audience, FromRelay, MAX_FRAME_BYTES, MAX_RUNS_PER_HOST, ToRelay};
use beckon_relay::store::Table;

on_both_databases!(what_was_acknowledged_outlasts_a_kill, old_runs_and_records_are_forgotten_unless_locked);

/// A block reaches the app with its live part, and an order and its reply go there and back.
pub async fn converse(laptop: &mut Connection, app: &mut Connection) {
    let (host, phone) = (laptop.member.clone(), app.member.clone());
    laptop.gets(|message| *message == FromRelay::Refresh).await;
    laptop.reports("api", State::Blocked).await;
    laptop.syncs(&["api"]).await;
    app.sees("api", State::Blocked).await;
    app.sees_host(&host, true).await;

    let live = host.sign(&LiveUpdate { run: id("api"), counter: 1, live: opaque(&"background".repeat(5000)) });
    laptop.send(ToRelay::Live { live: live.clone() }).await;
    app.gets(|message| *message == FromRelay::Live { live: live.clone() }).await;

    app.send(ToRelay::Order { host: host.id(), parcel: serde_json::from_str("\"allow\"").unwrap() }).await;
    let order = laptop.gets(|message| matches!(message, FromRelay::Order { .. })).await;
    assert_eq!(serde_json::to_value(order).unwrap()["parcel"], "allow");
    let reply = host.sign(&Reply { order: id("digest"), result: serde_json::from_str("\"done\"").unwrap() });
    laptop.send(ToRelay::Reply { device: phone.id(), reply: reply.clone() }).await;
    app.gets(|message| *message == FromRelay::Reply { reply: reply.clone() }).await;
}

fn lock(app: &Connection, host: &Connection, run: &str) -> ToRelay {
    let mark = Mark { host: host.member.id(), run: id(run), counter: 1, name: None, locked: true, cleared: None };
    ToRelay::Mark { mark: app.member.sign(&mark) }
}

#[tokio::test]
async fn a_block_is_answered_over_websockets_and_nothing_of_it_is_logged() {
    let World { relay, host, phone, push, .. } = &World::start(Database::sqlite(), &[]).await;
    let (mut laptop, mut app) = (host.connect().await, phone.connect().await);
    converse(&mut laptop, &mut app).await;
    assert!(
        laptop.heard.contains(&FromRelay::Audience { audience: Audience { connected: 1, pageable: 1, answerers: 1 } })
    );
    drop(laptop);
    app.sees_host(host, false).await;
    app.send(ToRelay::Order { host: host.id(), parcel: serde_json::from_str("\"allow\"").unwrap() }).await;
    app.gets(|message| *message == FromRelay::Undelivered { host: host.id() }).await;
    push.pages("api").await;
    // Every token and signed message starts so.
    assert!(!relay.log().contains("eyJ") && !relay.log().contains("/phone"), "{}", relay.log());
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
    for (run, state) in [("lost", State::Working), ("finished", State::Done), ("kept", State::Working)] {
        before.reports(run, state).await;
    }
    before.syncs(&["lost", "finished", "kept"]).await;
    let mut after = host.connect().await;
    before.is_told_bye(Code::Conflict).await;
    after.send(stale).await;
    after.syncs(&["kept"]).await;
    app.gets(|message| *message == FromRelay::RunGone { host: host.id(), run: id("lost") }).await;
    assert_eq!(phone.connect().await.starts_with().await, ["finished", "kept"]);
    phone.connect().await.sees("kept", State::Working).await;
}

async fn what_was_acknowledged_outlasts_a_kill(database: Database) {
    let World { relay, host, phone, .. } = &mut World::start(database, &[]).await;
    let (mut laptop, mut app) = (host.connect().await, phone.connect().await);
    laptop.reports("api", State::Working).await;
    app.sees("api", State::Working).await;
    app.send(lock(&app, &laptop, "api")).await;
    app.send(lock(&app, &laptop, "api")).await;
    app.is_refused(Code::Conflict).await;
    for n in 0..120 {
        laptop.send(laptop.record(&format!("request-{}", n % 110))).await;
    }
    laptop.records("last").await;
    relay.kill();
    relay.resume().await;

    let mut app = phone.connect().await;
    app.sees_host(host, false).await;
    app.sees("api", State::Working).await;
    assert!(matches!(app.next().await, Some(FromRelay::Mark { .. })));
    let newer: Records = phone.api.get("/v1/records").await.unwrap();
    let older: Records = phone.api.get(&format!("/v1/records?before={}", newer.before.unwrap())).await.unwrap();
    assert_eq!((newer.records.len(), older.records.len(), older.before), (100, 11, None));
}

async fn old_runs_and_records_are_forgotten_unless_locked(database: Database) {
    let World { relay, host, phone, database, .. } =
        &mut World::start(database, &["--keep-runs=0", "--keep-records=0"]).await;
    let (mut laptop, mut app) = (host.connect().await, phone.connect().await);
    for (run, state) in [("finished", State::Done), ("locked", State::Done), ("resting", State::Idle)] {
        laptop.reports(run, state).await;
    }
    laptop.records("request").await;
    app.send(lock(&app, &laptop, "locked")).await;
    app.catches_up().await;
    relay.stop().await;
    app.is_told_bye(Code::Unavailable).await;
    relay.resume().await;
    let store = database.open().await;
    let rows = async |table| store.rows(table, &host.fleet).await.unwrap().len();
    crate::harness::until("they are forgotten", async || {
        (rows(Table::Runs).await == 2 && rows(Table::Records).await == 0).then_some(())
    })
    .await;
    assert_eq!(phone.connect().await.starts_with().await, ["locked", "resting"]);
}

#[tokio::test]
async fn what_a_member_may_not_say_is_refused_and_the_connection_stays() {
    let World { host, phone, fleet, .. } = &mut World::start(Database::sqlite(), &[]).await;
    let (mut laptop, mut app) = (host.connect().await, phone.connect().await);
    laptop.send(fleet.add_host().await.report(envelope("theirs", State::Working), "card")).await;
    laptop.is_refused(Code::Forbidden).await;
    app.reports("made-up", State::Blocked).await;
    app.is_refused(Code::Forbidden).await;
    laptop.send_text(r#"{"type":"from_a_later_version","x":1}"#.to_owned()).await;
    let mut crowded = envelope("crowded", State::Blocked);
    crowded.alerts = vec![crowded.alerts[0].clone(); 65];
    laptop.send(host.report(crowded, "card")).await;
    laptop.is_refused(Code::Limit).await;
    for nonsense in ["", "[]", r#"{"type":"report","update":"a.b.c","summaries":[]}"#, &"[".repeat(100_000)] {
        laptop.send_text(nonsense.to_owned()).await;
        laptop.is_refused(Code::BadRequest).await;
    }
    assert!(phone.connect().await.starts_with().await.is_empty());

    laptop.send_text("x".repeat(MAX_FRAME_BYTES + 1)).await;
    while laptop.next().await.is_some() {}
    let mut newer = host.dial().await;
    newer.send(ToRelay::Hello { version: 99, token: String::new(), head: host.head.clone() }).await;
    newer.is_told_bye(Code::Version).await;
}

#[tokio::test]
async fn at_a_hosts_limit_a_finished_run_gives_way_and_then_new_ones_are_refused() {
    let World { host, .. } = &World::start(Database::sqlite(), &[]).await;
    let mut laptop = host.connect().await;
    laptop.reports("finished", State::Done).await;
    for n in 0..MAX_RUNS_PER_HOST {
        laptop.reports(&format!("run-{n}"), State::Working).await;
    }
    laptop.reports("run-0", State::Idle).await;
    laptop.catches_up().await;
    assert!(!laptop.heard.iter().any(|message| matches!(message, FromRelay::Refused { .. })));
    laptop.reports("one-more", State::Working).await;
    laptop.is_refused(Code::Limit).await;
}

#[tokio::test]
async fn a_phone_that_never_reads_is_cut_off_and_delays_nobody() {
    let World { host, phone, .. } = &World::start(Database::sqlite(), &[]).await;
    let (mut laptop, mut asleep, mut awake) = (host.connect().await, phone.poll().await, phone.connect().await);
    let live = ToRelay::Live {
        live: host.sign(&LiveUpdate { run: id("api"), counter: 1, live: opaque(&"x".repeat(1 << 20)) }),
    };
    for _ in 0..13 {
        laptop.send(live.clone()).await;
        awake.gets(|message| matches!(message, FromRelay::Live { .. })).await;
    }
    asleep.is_told_bye(Code::Limit).await;
}
