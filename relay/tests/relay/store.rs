//! One suite for the store, on both databases.

use crate::harness::{Database, envelope, id, opaque};
use beckon_protocol::api::StoredRecord;
use beckon_protocol::ids::FleetId;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::{Entry, Head};
use beckon_protocol::signed::{Purpose, Signed};
use beckon_protocol::update::{Record, State, Update};
use beckon_relay::fleet::{AuditRecord, Item, Report};
use beckon_relay::store::{Changes, Cursor, Founded, LinkKey, LinkKeyChange, Store};
use serde_json::json;

on_both_databases!(the_store_keeps_its_promises);

async fn the_store_keeps_its_promises(database: Database) {
    let store = database.open().await;
    a_first_token_is_prolonged_by_each_start_and_replaced_once_expired(&store).await;
    a_token_makes_one_fleet_however_many_race(&store).await;
    database.run("INSERT INTO fleets VALUES ('keyed', 'a'), ('chain', 'b'), ('one', 'c'), ('other', 'd')").await;
    a_links_key_is_stored_and_erased_with_its_entries(&store).await;
    appends_are_whole_and_ordered(&store).await;
    the_highest_version_of_a_row_stays(&store).await;
    every_field_comes_back_from_its_column(&store).await;
    records_are_kept_as_first_stored_until_they_are_old(&store).await;
    a_claim_is_one_relays_until_it_ends(&store).await;
    assert_eq!(store.secret("key", "first".into()).await.unwrap(), "first");
    assert_eq!(
        database
            .open()
            .await
            .secret("key", "second".into())
            .await
            .unwrap(),
        "first"
    );
}

fn entries(texts: &[&str]) -> Vec<Signed<Entry>> {
    texts.iter().map(|text| text.to_string().into()).collect()
}

fn sign<T: Purpose>(payload: &T) -> Signed<T> {
    Signed::new(payload, &Keyring::new(&Seed::random()), &id("any"))
}

fn run(name: impl ToString, counter: u64, state: State) -> Item {
    let envelope = envelope(&name.to_string(), state);
    let head = Head {
        len: 1,
        hash: id("hash"),
    };
    let update = sign(&Update {
        head,
        counter,
        envelope: envelope.clone(),
        card: opaque("card"),
    });
    Item::Run {
        host: id("host"),
        report: Report {
            received_at: 1,
            counter,
            envelope,
            update,
            summaries: Vec::new(),
        },
    }
}

fn record(request: &str, stored_at: u64) -> Item {
    let record = sign(&Record {
        request: id(request),
        run: id("run"),
        at: 1,
        audit: opaque("audit"),
        follows: None,
    });
    Item::Record(
        AuditRecord::read(
            StoredRecord {
                host: id("host"),
                pass: None,
                record,
            },
            stored_at,
        )
        .unwrap(),
    )
}

async fn write(store: &Store, fleet: &str, items: &[Item]) {
    let changes = items
        .iter()
        .map(|item| ((id(fleet), item.key()), Some(item.clone())))
        .collect();
    store.write(&changes, None).await.unwrap();
}

async fn holds(store: &Store, fleet: &str, items: &[Item]) {
    let mut stored = store.read_fleet(&id(fleet)).await.unwrap().items;
    stored.sort_by_key(Item::key);
    assert_eq!(stored, items);
}

async fn a_token_makes_one_fleet_however_many_race(store: &Store) {
    let (token, first) = (
        store.first_token(0, u64::MAX).await.unwrap().unwrap(),
        entries(&["first"]),
    );
    let links = LinkKeyChange::default();
    assert_eq!(
        store
            .found("guess", &id("x"), &first, &links)
            .await
            .unwrap(),
        Founded::TokenUnknown
    );
    let fleets: Vec<FleetId> = (0..8).map(|_| FleetId::random()).collect();
    let race = futures_util::future::try_join_all(
        fleets
            .iter()
            .map(|fleet| store.found(&token, fleet, &first, &links)),
    );
    assert_eq!(
        race.await
            .unwrap()
            .iter()
            .filter(|outcome| **outcome == Founded::Yes)
            .count(),
        1
    );
    let [winner] = &store.fleets().await.unwrap()[..] else {
        panic!("one fleet")
    };
    assert_eq!(
        store.found(&token, winner, &first, &links).await.unwrap(),
        Founded::Yes,
        "a lost answer can be asked for again"
    );
    assert_eq!(store.first_token(0, u64::MAX).await.unwrap(), None);
}

async fn a_first_token_is_prolonged_by_each_start_and_replaced_once_expired(store: &Store) {
    let first = store.first_token(0, 10).await.unwrap().unwrap();
    assert_eq!(
        store.first_token(10, 20).await.unwrap(),
        Some(first.clone())
    );
    assert_ne!(
        store.first_token(21, 30).await.unwrap(),
        Some(first.clone())
    );
    assert_eq!(store.token_expires(&first).await.unwrap(), Some(20));
}

async fn a_links_key_is_stored_and_erased_with_its_entries(store: &Store) {
    let (fleet, invite) = (id("keyed"), id("link"));
    let key = LinkKey {
        invite: id("link"),
        epoch: 0,
        expires: 9,
        wrap: "wrap".into(),
    };
    let adding = LinkKeyChange {
        kept: Vec::new(),
        added: vec![key],
    };
    assert!(
        store
            .append(&fleet, 0, &entries(&["invite"]), &adding)
            .await
            .unwrap()
    );
    assert!(
        !store
            .append(
                &fleet,
                0,
                &entries(&["too late"]),
                &LinkKeyChange::default()
            )
            .await
            .unwrap()
    );
    store.store_link_keys_again(&fleet, |_| true).await.unwrap();
    assert_eq!(
        store.link_key(&fleet, &invite).await.unwrap().as_deref(),
        Some("wrap")
    );
    assert!(
        store
            .append(&fleet, 1, &entries(&["join"]), &LinkKeyChange::default())
            .await
            .unwrap()
    );
    store.store_link_keys_again(&fleet, |_| true).await.unwrap();
    assert_eq!(store.keyed_links().await.unwrap(), []);
}

async fn appends_are_whole_and_ordered(store: &Store) {
    let fleet = id("chain");
    assert!(
        store
            .append(&fleet, 0, &entries(&["a", "b"]), &LinkKeyChange::default())
            .await
            .unwrap()
    );
    assert!(
        !store
            .append(&fleet, 1, &entries(&["x", "y"]), &LinkKeyChange::default())
            .await
            .unwrap()
    );
    assert!(
        store
            .append(&fleet, 2, &entries(&["c"]), &LinkKeyChange::default())
            .await
            .unwrap()
    );
    assert!(
        !store
            .append(
                &fleet,
                4,
                &entries(&["past a gap"]),
                &LinkKeyChange::default()
            )
            .await
            .unwrap()
    );
    assert_eq!(
        Vec::from_iter(store.entries(&fleet, 1).await.unwrap().into_values()),
        entries(&["b", "c"])
    );
}

async fn the_highest_version_of_a_row_stays(store: &Store) {
    let old: Vec<_> = (0..300).map(|n| run(n, 5, State::Working)).collect();
    let apart = [run(7, u64::MAX, State::Done)];
    write(store, "one", &old).await;
    write(store, "other", &apart).await;
    write(store, "removed", &apart).await;
    store
        .write(
            &old[2..]
                .iter()
                .map(|item| ((id("one"), item.key()), None))
                .collect(),
            None,
        )
        .await
        .unwrap();
    let new = run(1, 6, State::Blocked);
    write(store, "one", &[run(0, 4, State::Idle), new.clone()]).await;
    holds(store, "one", &[old[0].clone(), new]).await;
    holds(store, "other", &apart).await;
    holds(store, "removed", &[]).await;
}

async fn every_field_comes_back_from_its_column(store: &Store) {
    let page = |id: &str, cause, fate, origin| {
        let view = json!({ "id": id, "device": "d", "cause": cause, "created": 1, "updated": 2, "fate": fate });
        let sent = json!({ "at": 4, "push": "push" });
        json!({ "page": { "view": view, "step": 3, "origin": origin, "work": [["r", "p"]], "sent": sent, "retry_at": 5 } })
    };
    let items = json!([
        { "host": { "id": "h", "presence": {
            "pass": null, "seen": "seen", "connected_at": 1, "contact": "syncing", "since": 2, "listing": "displaced",
        } } },
        { "device": { "id": "d", "settings": {
            "changed_at": 1,
            "subscription": { "endpoint": "e", "p256dh": "p", "auth": "a", "app_url": "u" },
            "paging": {
                "also": ["done"], "watched_runs": ["w"], "muted_runs": ["m"], "muted_projects": ["p"],
                "remind_minutes": 2, "quiet_hours": { "from": 3, "until": 4, "time_zone": "UTC" },
            },
        } } },
        { "delivery": { "device": "d", "record": { "changed_at": 1, "attempts": {
            "refusal": "it's refused", "failures": 2, "unconfirmed": [["push", 3]], "confirmed": "earlier",
        } } } },
        page(
            "a",
            json!({ "type": "alert", "host": "h", "run": "r", "alert": "a", "reason": "blocked" }),
            json!({ "type": "held", "why": "quiet_hours", "until": 6 }),
            json!({ "project": "p", "attended": true, "quiet": false, "limit": { "tag": "t", "agent": "a", "until": 7 } }),
        ),
        page("b", json!({ "type": "silent", "host": "h" }), json!({ "type": "failed", "reason": "no" }), json!(null)),
        page("c", json!({ "type": "new_device", "device": "n" }), json!({ "type": "received" }), json!(null)),
        page("d", json!({ "type": "link_expiring", "invite": "i", "expires": 8 }), json!({ "type": "covered" }), json!(null)),
    ]);
    let items: Vec<Item> = serde_json::from_value(items).unwrap();
    write(store, "chain", &items).await;
    holds(store, "chain", &items).await;
}

async fn records_are_kept_as_first_stored_until_they_are_old(store: &Store) {
    let (fleet, now) = (id("one"), 1_800_000_000_000);
    write(
        store,
        "one",
        &[record("a", now - 9), record("b", now), record("c", now)],
    )
    .await;
    write(store, "one", &[record("a", now + 1)]).await;
    let before = async |cursor: &Cursor| {
        let page = store.records(&fleet, cursor, 9).await.unwrap();
        page.records
            .iter()
            .map(|record| record.request.as_str())
            .collect::<String>()
    };
    assert_eq!(before(&Cursor::NEWEST).await, "cba");
    assert_eq!(
        before(
            &store
                .records(&fleet, &Cursor::NEWEST, 1)
                .await
                .unwrap()
                .next
                .unwrap()
        )
        .await,
        "ba"
    );
    store.forget_records(&fleet, now).await.unwrap();
    assert_eq!(before(&Cursor::NEWEST).await, "cb");
}

async fn a_claim_is_one_relays_until_it_ends(store: &Store) {
    let (fleet, device) = (id("one"), id("phone"));
    let race =
        futures_util::future::try_join_all((0..8).map(|_| store.claim(&fleet, &device, 10, 20)));
    assert_eq!(race.await.unwrap().iter().filter(|won| **won).count(), 1);
    assert!(
        store.claim(&fleet, &device, 20, 30).await.unwrap(),
        "the first has lapsed"
    );
    store.release(&fleet, &device, 20).await.unwrap();
    assert!(
        !store.claim(&fleet, &device, 21, 31).await.unwrap(),
        "a late release ends no other's claim"
    );
    store.release(&fleet, &device, 30).await.unwrap();
    assert!(store.claim(&fleet, &device, 21, 31).await.unwrap());
    assert!(
        store
            .claim(&fleet, &device, 9_000_000, 9_000_010)
            .await
            .unwrap()
    );
    assert!(
        store.claim(&fleet, &device, 40, 50).await.unwrap(),
        "a clock that was ahead holds up no page"
    );
}

#[tokio::test]
async fn a_database_that_a_newer_relay_or_another_program_migrated_is_refused_as_such() {
    let database = Database::postgres().await;
    database.open().await;
    let mut console = database.console().await;
    for (change, why) in [
        (
            "INSERT INTO _sqlx_migrations VALUES (9000, 'later', now(), true, '', 0)",
            "a newer relay wrote",
        ),
        (
            "DELETE FROM _sqlx_migrations WHERE version < 9000",
            "another program",
        ),
        ("UPDATE _sqlx_migrations SET version = 1", "another program"),
    ] {
        sqlx::raw_sql(change).execute(&mut console).await.unwrap();
        let refusal = Store::open(&database.storage())
            .await
            .err()
            .unwrap()
            .to_string();
        assert!(refusal.starts_with(why), "{change}: {refusal}");
    }
}

#[tokio::test]
async fn a_bulletin_of_any_length_arrives_whole_and_a_lost_connection_is_told() {
    let mut database = Database::postgres().await;
    let store = database.open().await;
    let mut bulletins = store.listen().await.unwrap().unwrap();
    for text in ["short".to_owned(), "é".repeat(500_000), "x".repeat(7900)] {
        store.write(&Changes::new(), Some(&text)).await.unwrap();
        assert!(bulletins.next().await == Some(text));
    }
    database.stop();
    assert_eq!(bulletins.next().await, None);
}

#[tokio::test]
async fn a_crowd_of_readers_is_not_taken_for_an_outage() {
    let database = Database::postgres().await;
    let (store, _lock) = (database.open().await, database.lock("admissions").await);
    let crowd = futures_util::future::join_all((0..20).map(|_| store.knows_token("guess")));
    tokio::select! {
        _ = crowd => unreachable!(),
        ping = async { (database.keeps_waiting(10).await, store.ping().await).1 } => ping.unwrap(),
    }
}
