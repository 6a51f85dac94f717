//! An operator looks at the fleets on a relay, with its command and with SQL, and removes one.

use crate::harness::{Database, Fleet, World};
use beckon_protocol::api::Code;
use beckon_protocol::roster::Role;
use beckon_protocol::update::State;
use serde_json::Value;

on_both_databases!(a_fleet_is_listed_and_removed_under_a_running_relay_and_its_neighbour_stays);

async fn a_fleet_is_listed_and_removed_under_a_running_relay_and_its_neighbour_stays(
    database: Database,
) {
    let World {
        relay,
        fleet,
        host,
        phone,
        push,
        database,
    } = &mut World::start(database, &[]).await;
    let spent = relay.init_token();
    let mut laptop = host.connect().await;
    laptop.reports("api", State::Blocked).await;
    push.pages("api").await;
    phone.locks(host, "api").await.unwrap();
    laptop.records("request").await;
    let blocked = "runs JOIN hosts ON (hosts.fleet, hosts.id) = (runs.fleet, runs.host) \
                   JOIN marks ON marks.run = runs.id WHERE state = 'blocked' AND busy AND locked";
    assert_eq!(database.count(blocked).await, 1);

    database
        .open()
        .await
        .admit("second", u64::MAX)
        .await
        .unwrap();
    let mut neighbour = Fleet::found(relay, "second").await;
    let mut server = neighbour.add_host().await.connect().await;
    let tablet = neighbour.add_device(Role::Owner).await;
    let listed: Vec<Value> =
        serde_json::from_str(&database.operator(&["fleets", "--json"]).unwrap()).unwrap();
    let ours = listed
        .iter()
        .find(|listed| listed["id"] == host.fleet.as_str())
        .unwrap();
    assert_eq!(
        ["hosts", "devices", "runs", "records"].map(|count| ours[count].as_u64()),
        [Some(1); 4]
    );
    assert_eq!(database.operator(&["fleets"]).unwrap().lines().count(), 3);

    assert!(
        database
            .operator(&["fleets", "remove", "-mistyped"])
            .unwrap_err()
            .contains("there is no fleet")
    );
    let said = database
        .operator(&["fleets", "remove", host.fleet.as_str()])
        .unwrap();
    assert!(
        said.contains("1 host, 1 device, 1 run and 1 audit record"),
        "{said}"
    );
    laptop.reports("too-late", State::Done).await;
    server.reports("goes-on", State::Done).await;
    server.records("stored").await;
    laptop.is_told_bye(Code::UnknownFleet).await;
    phone.is_turned_away(Code::UnknownFleet).await;
    assert_eq!(relay.health().await, (200, "ok\n".to_owned()));
    assert!(!database.backup().0.contains(host.fleet.as_str()));
    assert_eq!(tablet.connect().await.starts_with().await, ["goes-on"]);

    // With no fleet left, the next start prints a new line, and the first one stays spent.
    database.run("DELETE FROM fleets").await;
    server.is_told_bye(Code::UnknownFleet).await;
    relay.stop().await;
    relay.resume().await;
    assert_eq!(
        fleet.spend(&spent).await.unwrap_err().code,
        Code::InviteSpent
    );
    Fleet::found(relay, &relay.init_token()).await;
}

#[tokio::test]
async fn a_fleet_whose_row_is_deleted_with_foreign_keys_off_leaves_nothing_behind() {
    let World { host, database, .. } = &mut World::start(Database::sqlite(), &[]).await;
    let mut laptop = host.connect().await;
    laptop.reports("api", State::Blocked).await;
    laptop.records("request").await;
    database
        .run("PRAGMA foreign_keys = OFF; DELETE FROM fleets")
        .await;
    laptop.is_told_bye(Code::UnknownFleet).await;
    for table in ["entries", "hosts", "runs", "records"] {
        assert_eq!(database.count(table).await, 0, "{table}");
    }
}
