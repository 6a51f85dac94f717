//! Two relays on one PostgreSQL.

use crate::harness::{DEADLINE, Database, Relay, World, until};
use crate::paging::sees_fate;
use crate::routing::converse;
use beckon_protocol::api::{Challenge, Code, Records, Session, SignIn};
use beckon_protocol::page::{Fate, News, PageView};
use beckon_protocol::roster::Grant;
use beckon_protocol::update::State;
use beckon_protocol::wire::FromRelay;
use beckon_relay::store::{Bulletins, Changes};

async fn two_relays() -> (Relay, World) {
    let world = World::start(Database::postgres().await, &[]).await;
    (
        Relay::start(&world.database, &["--push-origin", &world.push.url]).await,
        world,
    )
}

/// Reads up to the next bulletin that holds this, and gives it.
async fn hears(bulletins: &mut Bulletins, note: &str) -> String {
    let find = async {
        loop {
            if let Some(found) =
                Some(bulletins.next().await.unwrap()).filter(|bulletin| bulletin.contains(note))
            {
                break found;
            }
        }
    };
    tokio::time::timeout(DEADLINE, find)
        .await
        .unwrap_or_else(|_| panic!("no relay said {note}"))
}

#[tokio::test]
async fn a_host_on_one_relay_and_a_phone_on_the_other_are_one_fleet() {
    let (
        other,
        World {
            host,
            phone,
            push,
            fleet,
            database,
            ..
        },
    ) = &mut two_relays().await;
    let (mut laptop, mut app) = (host.connect().await, phone.at(other).connect().await);
    converse(&mut laptop, &mut app).await;
    push.pages("api").await;
    for run in (0..10).map(|n| format!("run-{n}")) {
        laptop.reports(&run, State::Blocked).await;
        push.pages(&run).await;
    }
    sees_fate(&mut app, |fate| *fate == Fate::Accepted).await;

    // The live part was 50,000 bytes.
    assert!(database.backup().0.lines().all(|row| row.len() < 5000));

    let invite = fleet.invite(Grant::Hosts { cap: 1 }, u64::MAX).await;
    let mut sandbox = fleet
        .sandbox(&invite)
        .sign_in()
        .await
        .unwrap()
        .at(other)
        .connect()
        .await;
    fleet.remove(&invite).await;
    sandbox.is_told_bye(Code::Removed).await;
    let _moved = host.at(other).connect().await;
    laptop.is_told_bye(Code::Conflict).await;
}

#[tokio::test]
async fn a_relay_that_joins_learns_what_the_first_had_yet_to_store_while_it_was_alone() {
    let World {
        host,
        phone,
        database,
        ..
    } = &World::start(Database::postgres().await, &[]).await;
    let mut laptop = host.connect().await;
    for state in [State::Idle, State::Stalled] {
        laptop.reports("api", State::Working).await;
        laptop.records("stored").await;
        laptop.reports("api", state).await;
        // The second time round, the first relay has had company and lost it.
        let mut other = Relay::start(database, &[]).await;
        phone.at(&other).connect().await.sees("api", state).await;
        other.stop().await;
    }
}

#[tokio::test]
async fn a_relay_that_is_still_loading_pages_a_block_that_the_first_took_and_died_with() {
    let World {
        relay,
        host,
        phone,
        push,
        database,
        ..
    } = &mut World::start(Database::postgres().await, &[]).await;
    phone
        .api
        .call::<()>(reqwest::Method::DELETE, "/v1/push", &())
        .await
        .unwrap();
    // The successor has read the runs when it stops at the marks.
    let (lock, flags) = (database.lock("marks").await, ["--push-origin", &push.url]);
    let meanwhile = async {
        database.keeps_waiting(1).await;
        relay.logs("another relay is on").await;
        let mut laptop = host.connect().await;
        laptop.reports("api", State::Blocked).await;
        laptop.records("stored").await;
        relay.kill();
        drop(lock);
    };
    let (successor, ()) = tokio::join!(Relay::start(database, &flags), meanwhile);
    push.subscribe(&phone.at(&successor), "phone").await;
    push.pages("api").await;
}

#[tokio::test]
async fn a_relay_that_stops_has_a_successor_that_it_never_heard_read_the_database() {
    let World {
        relay,
        host,
        database,
        ..
    } = &mut World::start(Database::postgres().await, &[]).await;
    let mut successor = database.open().await.listen().await.unwrap().unwrap();
    let mut laptop = host.connect().await;
    laptop.reports("api", State::Working).await;
    laptop.catches_up().await;
    drop(laptop);
    relay.stop().await;
    hears(&mut successor, r#""missed""#).await;
}

#[tokio::test]
async fn a_relay_that_was_not_listening_says_unasked_who_is_connected_to_it() {
    let World { host, database, .. } = &World::start(Database::postgres().await, &[]).await;
    let (_laptop, store, mut console) = (
        host.connect().await,
        database.open().await,
        database.console().await,
    );
    let listeners =
        sqlx::query_scalar("SELECT pid FROM pg_stat_activity WHERE query LIKE 'LISTEN %'");
    let listener: i32 = listeners.fetch_one(&mut console).await.unwrap();
    let mut peer = store.listen().await.unwrap().unwrap();
    store
        .write(&Changes::new(), Some("7\n\"alive\""))
        .await
        .unwrap();
    hears(&mut peer, r#""missed""#).await;

    sqlx::query("SELECT pg_terminate_backend($1)")
        .bind(listener)
        .execute(&mut console)
        .await
        .unwrap();
    let roll = hears(&mut peer, "presence").await;
    assert!(
        roll.contains(host.id().as_str()) && roll.contains(r#""contact":"syncing""#),
        "{roll}"
    );
}

#[tokio::test]
async fn a_proof_signs_in_once_on_all_relays_together() {
    let (
        other,
        World {
            relay, host, phone, ..
        },
    ) = &two_relays().await;
    let (mut laptop, mut app) = (host.connect().await, phone.at(other).connect().await);
    converse(&mut laptop, &mut app).await;
    let challenge: Challenge = relay.api.post("/v1/challenge", &()).await.unwrap();
    let proof = SignIn::new(host.sign(&challenge), None);
    relay
        .api
        .post::<Session>("/v1/sign-in", &proof)
        .await
        .unwrap();
    laptop.reports("later", State::Working).await;
    app.sees("later", State::Working).await;
    for api in [&relay.api, &other.api] {
        assert_eq!(
            api.post::<Session>("/v1/sign-in", &proof)
                .await
                .err()
                .unwrap()
                .code,
            Code::Unauthorized
        );
    }
}

#[tokio::test]
async fn a_polling_session_works_through_any_relay_until_its_own_stops() {
    let (
        other,
        World {
            relay, host, phone, ..
        },
    ) = &mut two_relays().await;
    other.logs("another relay").await;
    let (mut laptop, mut app) = (host.poll().await, phone.connect().await);
    laptop.member = host.at(other);
    converse(&mut laptop, &mut app).await;
    relay.stop().await;
    while laptop.next().await.is_some() {}
    host.at(other).poll().await.syncs(&["api"]).await;
}

#[tokio::test]
async fn either_relay_can_be_killed_with_nothing_lost_or_paged_again() {
    let (
        other,
        World {
            relay,
            host,
            phone,
            push,
            ..
        },
    ) = &mut two_relays().await;
    let (mut laptop, mut app) = (host.connect().await, phone.at(other).connect().await);
    phone
        .api
        .call::<()>(reqwest::Method::DELETE, "/v1/push", &())
        .await
        .unwrap();
    converse(&mut laptop, &mut app).await;
    laptop.records("first").await;
    relay.kill();
    app.sees_host(host, false).await;
    push.subscribe(&phone.at(other), "repaired").await;
    push.pages("api").await;
    sees_fate(&mut app, |fate| *fate == Fate::Accepted).await;

    let mut laptop = host.at(other).connect().await;
    laptop.syncs(&["api"]).await;
    laptop.records("second").await;
    relay.resume().await;
    phone.connect().await.sees_host(host, true).await;
    other.kill();
    let mut laptop = host.connect().await;
    laptop.reports("api", State::Blocked).await;
    laptop.reports("web", State::Blocked).await;
    push.pages("web").await;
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
}

#[tokio::test]
async fn while_the_database_is_down_each_relay_forwards_and_pages_and_afterwards_all_is_level() {
    let (
        other,
        World {
            relay,
            host,
            phone,
            push,
            database,
            ..
        },
    ) = &mut two_relays().await;
    let (mut laptop, mut far) = (host.connect().await, phone.at(other).connect().await);
    laptop.reports("old", State::Working).await;
    far.sees("old", State::Working).await;
    laptop.catches_up().await;
    database.stop();
    relay.health_is(503).await;

    let mut near = phone.connect().await;
    converse(&mut laptop, &mut near).await;
    push.pages("api").await;
    until("the page is accepted", async || {
        let pages: Vec<PageView> = phone.api.get("/v1/pages").await.unwrap();
        pages
            .iter()
            .any(|page| page.fate == Fate::Accepted)
            .then_some(())
    })
    .await;
    laptop.send(laptop.record("unstored")).await;
    laptop.catches_up().await;
    assert!(
        !laptop
            .heard
            .iter()
            .any(|message| matches!(message, FromRelay::Recorded { .. }))
    );

    database.resume().await;
    laptop
        .gets(|message| matches!(message, FromRelay::Recorded { .. }))
        .await;
    far.sees("api", State::Blocked).await;
    relay.health_is(200).await;
    until("the other relay is level", async || {
        (phone.at(other).connect().await.starts_with().await == ["api"]).then_some(())
    })
    .await;
    phone.at(other).connect().await.sees_host(host, true).await;
    phone
        .at(other)
        .api
        .post::<serde_json::Value>("/v1/pages/test", &())
        .await
        .unwrap();
    assert_eq!(push.next().await.news, News::Test);
}
