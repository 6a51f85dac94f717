//! One suite for the store, on both databases.

use crate::harness::{Database, id};
use beckon_protocol::ids::FleetId;
use beckon_protocol::roster::Entry;
use beckon_protocol::signed::Signed;
use beckon_relay::store::{Changes, Founded, Key, LinkKey, LinkKeyChange, Row, Store, Table};

on_both_databases!(the_store_keeps_its_promises);

async fn the_store_keeps_its_promises(database: Database) {
    let store = database.open().await;
    a_first_token_is_prolonged_by_each_start_and_replaced_once_expired(&store).await;
    a_token_makes_one_fleet_however_many_race(&store).await;
    a_links_key_is_stored_and_erased_with_its_entries(&store).await;
    appends_are_whole_and_ordered(&store).await;
    the_highest_version_of_a_row_stays(&store).await;
    records_are_kept_as_first_stored_until_they_are_old(&store).await;
    a_claim_is_one_relays_until_it_ends(&store).await;
    assert_eq!(store.secret("key", "first".into()).await.unwrap(), "first");
    assert_eq!(database.open().await.secret("key", "second".into()).await.unwrap(), "first");
}

fn entries(texts: &[&str]) -> Vec<Signed<Entry>> {
    texts.iter().map(|text| text.to_string().into()).collect()
}

fn key(table: Table, fleet: &str, name: impl ToString) -> Key {
    Key { table, fleet: id(fleet), member: id("member"), id: name.to_string() }
}

fn row(version: u64, body: &str) -> Option<Row> {
    Some(Row { version, body: body.to_owned() })
}

async fn a_token_makes_one_fleet_however_many_race(store: &Store) {
    let (token, first) = (store.first_token(0, u64::MAX).await.unwrap().unwrap(), entries(&["first"]));
    let links = LinkKeyChange::default();
    assert_eq!(store.found("guess", &id("x"), &first, &links).await.unwrap(), Founded::TokenUnknown);
    let fleets: Vec<FleetId> = (0..8).map(|_| FleetId::random()).collect();
    let race =
        futures_util::future::try_join_all(fleets.iter().map(|fleet| store.found(&token, fleet, &first, &links)));
    assert_eq!(race.await.unwrap().iter().filter(|outcome| **outcome == Founded::Yes).count(), 1);
    let [winner] = &store.fleets().await.unwrap()[..] else { panic!("one fleet") };
    assert_eq!(
        store.found(&token, winner, &first, &links).await.unwrap(),
        Founded::Yes,
        "a lost answer can be asked for again"
    );
    assert_eq!(store.first_token(0, u64::MAX).await.unwrap(), None);
}

async fn a_first_token_is_prolonged_by_each_start_and_replaced_once_expired(store: &Store) {
    let first = store.first_token(0, 10).await.unwrap().unwrap();
    assert_eq!(store.first_token(10, 20).await.unwrap(), Some(first.clone()));
    assert_ne!(store.first_token(21, 30).await.unwrap(), Some(first.clone()));
    store.end_endless_tokens(99).await.unwrap();
    assert_eq!(store.token_expires(&first).await.unwrap(), Some(20));
}

async fn a_links_key_is_stored_and_erased_with_its_entries(store: &Store) {
    let (fleet, invite) = (id("keyed"), id("link"));
    let key = LinkKey { invite: id("link"), epoch: 0, expires: 9, wrap: "wrap".into() };
    let adding = LinkKeyChange { kept: Vec::new(), added: vec![key] };
    assert!(store.append(&fleet, 0, &entries(&["invite"]), &adding).await.unwrap());
    assert!(!store.append(&fleet, 0, &entries(&["too late"]), &LinkKeyChange::default()).await.unwrap());
    store.store_link_keys_again(&fleet, |_| true).await.unwrap();
    assert_eq!(store.link_key(&fleet, &invite).await.unwrap().as_deref(), Some("wrap"));
    assert!(store.append(&fleet, 1, &entries(&["join"]), &LinkKeyChange::default()).await.unwrap());
    store.store_link_keys_again(&fleet, |_| true).await.unwrap();
    assert_eq!(store.keyed_links().await.unwrap(), []);
}

async fn appends_are_whole_and_ordered(store: &Store) {
    let fleet = id("chain");
    assert!(store.append(&fleet, 0, &entries(&["a", "b"]), &LinkKeyChange::default()).await.unwrap());
    assert!(!store.append(&fleet, 1, &entries(&["x", "y"]), &LinkKeyChange::default()).await.unwrap());
    assert!(store.append(&fleet, 2, &entries(&["c"]), &LinkKeyChange::default()).await.unwrap());
    assert!(!store.append(&fleet, 4, &entries(&["past a gap"]), &LinkKeyChange::default()).await.unwrap());
    assert_eq!(Vec::from_iter(store.entries(&fleet, 1).await.unwrap().into_values()), entries(&["b", "c"]));
}

async fn the_highest_version_of_a_row_stays(store: &Store) {
    let mut changes: Changes = (0..300).map(|n| (key(Table::Runs, "one", n), row(5, "old"))).collect();
    changes.insert(key(Table::Runs, "other", 7), row(u64::MAX, "apart"));
    store.write(&changes, None).await.unwrap();
    let mut changes: Changes = (2..300).map(|n| (key(Table::Runs, "one", n), None)).collect();
    changes.extend([(key(Table::Runs, "one", 0), row(4, "stale")), (key(Table::Runs, "one", 1), row(6, "'new'"))]);
    store.write(&changes, None).await.unwrap();
    let mut bodies: Vec<_> =
        store.rows(Table::Runs, &id("one")).await.unwrap().into_iter().map(|(_, row)| row.body).collect();
    bodies.sort();
    assert_eq!(bodies, ["'new'", "old"]);
    assert_eq!(store.rows(Table::Runs, &id("other")).await.unwrap().len(), 1);
}

async fn records_are_kept_as_first_stored_until_they_are_old(store: &Store) {
    let (fleet, now) = (id("audit"), 1_800_000_000_000);
    let changes =
        [("a", now - 9), ("b", now), ("c", now)].map(|(name, at)| (key(Table::Records, "audit", name), row(at, name)));
    store.write(&changes.into(), None).await.unwrap();
    store.write(&[(key(Table::Records, "audit", "a"), row(now + 1, "rewritten"))].into(), None).await.unwrap();
    let before = async |cursor| {
        store.records(&fleet, cursor, 9).await.unwrap().into_iter().map(|(_, row)| row.body).collect::<String>()
    };
    assert_eq!(before((u64::MAX, "", "")).await, "cba");
    assert_eq!(before((now, "member", "c")).await, "ba");
    store.forget_records(&fleet, now).await.unwrap();
    assert_eq!(before((u64::MAX, "", "")).await, "cb");
}

async fn a_claim_is_one_relays_until_it_ends(store: &Store) {
    let (fleet, device) = (id("claims"), id("phone"));
    let race = futures_util::future::try_join_all((0..8).map(|_| store.claim(&fleet, &device, 10, 20)));
    assert_eq!(race.await.unwrap().iter().filter(|won| **won).count(), 1);
    assert!(store.claim(&fleet, &device, 20, 30).await.unwrap(), "the first has lapsed");
    store.release(&fleet, &device, 20).await.unwrap();
    assert!(!store.claim(&fleet, &device, 21, 31).await.unwrap(), "a late release ends no other's claim");
    store.release(&fleet, &device, 30).await.unwrap();
    assert!(store.claim(&fleet, &device, 21, 31).await.unwrap());
    assert!(store.claim(&fleet, &device, 9_000_000, 9_000_010).await.unwrap());
    assert!(store.claim(&fleet, &device, 40, 50).await.unwrap(), "a clock that was ahead holds up no page");
}

#[tokio::test]
async fn a_database_that_a_newer_relay_or_another_program_migrated_is_refused_as_such() {
    let database = Database::postgres().await;
    database.open().await;
    let mut console = database.console().await;
    for (change, why) in [
        ("INSERT INTO _sqlx_migrations VALUES (9000, 'later', now(), true, '', 0)", "a newer relay wrote"),
        ("DELETE FROM _sqlx_migrations WHERE version < 9000", "another program"),
        ("UPDATE _sqlx_migrations SET version = 1", "another program"),
    ] {
        sqlx::raw_sql(change).execute(&mut console).await.unwrap();
        let refusal = Store::open(&database.storage()).await.err().unwrap().to_string();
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
