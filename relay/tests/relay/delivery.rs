//! Hosts and devices are told when pages reach nobody.

use crate::harness::{Connection, Database, Member, Relay, World};
use beckon_protocol::page::Push;
use beckon_protocol::roster::Role;
use beckon_protocol::update::State;
use beckon_protocol::wire::{Audience, Delivery, DeviceDelivery, FromRelay, PushTrouble};
use reqwest::Method;

on_both_databases!(a_refusal_shows_through_a_restart_until_the_device_subscribes_anew);

async fn hears_of(laptop: &mut Connection, trouble: Option<PushTrouble>) -> Audience {
    let is_it = |message: &FromRelay| matches!(message, FromRelay::Audience { audience } if audience.trouble == trouble);
    let FromRelay::Audience { audience } = laptop.gets(is_it).await else {
        unreachable!()
    };
    audience
}

async fn sees_own(app: &mut Connection, delivery: Delivery) {
    let own = DeviceDelivery {
        device: app.member.id(),
        delivery,
    };
    app.gets(
        |message| matches!(message, FromRelay::Deliveries { devices } if devices.contains(&own)),
    )
    .await;
}

async fn confirm(phone: &Member, push: &Push) {
    phone
        .api
        .post::<()>(&format!("/v1/pages/{}/received", push.id), &())
        .await
        .unwrap();
}

async fn a_refusal_shows_through_a_restart_until_the_device_subscribes_anew(database: Database) {
    let World {
        relay,
        push,
        host,
        phone,
        ..
    } = &mut World::start(database, &[]).await;
    let mut laptop = host.connect().await;
    push.answer(&[403]);
    laptop.reports("api", State::Blocked).await;
    let audience = hears_of(&mut laptop, Some(PushTrouble::Refused)).await;
    assert_eq!((audience.pageable, audience.answerers), (0, 0));
    laptop.records("stored").await;
    relay.kill();
    relay.resume().await;

    // The app repeats its subscription whenever it is opened.
    push.subscribe(phone, "phone").await;
    let (mut laptop, mut app) = (host.connect().await, phone.connect().await);
    hears_of(&mut laptop, Some(PushTrouble::Refused)).await;
    sees_own(
        &mut app,
        Delivery::Refused {
            reason: "the push service answered 403 BadJwtToken".to_owned(),
        },
    )
    .await;
    app.gets(|message| *message == FromRelay::Synced).await;
    push.subscribe(phone, "anew").await;
    assert_eq!(hears_of(&mut laptop, None).await.pageable, 1);
    sees_own(&mut app, Delivery::Working).await;
}

#[tokio::test]
async fn a_push_service_that_keeps_failing_shows_until_it_takes_the_page() {
    let World { push, host, .. } = &World::start(Database::sqlite(), &[]).await;
    let mut laptop = host.connect().await;
    push.answer(&[503; 3]);
    laptop.reports("api", State::Blocked).await;
    let audience = hears_of(&mut laptop, Some(PushTrouble::Unreachable)).await;
    assert_eq!((audience.pageable, audience.answerers), (0, 1));
    assert_eq!(hears_of(&mut laptop, None).await.pageable, 1);
}

#[tokio::test]
async fn unconfirmed_pushes_show_on_both_relays_and_go_on_until_a_receipt_on_either_clears_it() {
    let World {
        push,
        host,
        phone,
        database,
        ..
    } = &World::start(Database::postgres().await, &[]).await;
    let other = Relay::start(database, &["--push-origin", &push.url]).await;
    let (mut laptop, mut app) = (host.connect().await, phone.at(&other).connect().await);
    for run in ["a", "b", "c"] {
        laptop.reports(run, State::Blocked).await;
        push.pages(run).await;
    }
    hears_of(&mut laptop, Some(PushTrouble::Unconfirmed)).await;
    sees_own(&mut app, Delivery::Unconfirmed).await;
    laptop.reports("d", State::Blocked).await;
    confirm(&phone.at(&other), &push.pages("d").await).await;
    hears_of(&mut laptop, None).await;
    sees_own(&mut app, Delivery::Working).await;
}

#[tokio::test]
async fn the_last_unconfirmed_push_shows_once_its_time_is_up_with_no_other_event() {
    let World {
        push, host, phone, ..
    } = &World::start(Database::sqlite(), &["--page-grace=1"]).await;
    let mut laptop = host.connect().await;
    for _ in 0..3 {
        phone
            .api
            .post::<serde_json::Value>("/v1/pages/test", &())
            .await
            .unwrap();
        push.next().await;
    }
    hears_of(&mut laptop, Some(PushTrouble::Unconfirmed)).await;
}

#[tokio::test]
async fn it_shows_when_only_a_viewer_is_paged() {
    let World {
        push,
        host,
        phone,
        fleet,
        ..
    } = &mut World::start(Database::sqlite(), &[]).await;
    let tablet = fleet.add_device(Role::Viewer).await;
    push.subscribe(&tablet, "tablet").await;
    let mut laptop = host.connect().await;
    phone
        .api
        .call::<()>(Method::DELETE, "/v1/push", &())
        .await
        .unwrap();
    let audience = hears_of(&mut laptop, Some(PushTrouble::OnlyViewers)).await;
    assert_eq!((audience.pageable, audience.answerers), (1, 0));
    fleet
        .roster
        .set_role(
            &fleet.recovery,
            &tablet.id(),
            Role::Approver,
            false,
            crate::harness::now(),
        )
        .unwrap();
    fleet.offer(&fleet.api).await.unwrap();
    assert_eq!(hears_of(&mut laptop, None).await.answerers, 1);
}

#[tokio::test]
async fn a_fleet_gets_ten_test_pages_at_once() {
    let World { host, .. } = &World::start(Database::sqlite(), &[]).await;
    let tries = (0..20).map(|_| host.api.post::<serde_json::Value>("/v1/pages/test", &()));
    let outcomes = futures_util::future::join_all(tries).await;
    assert!(outcomes.iter().filter(|outcome| outcome.is_ok()).count() >= 10);
    assert!(
        outcomes
            .into_iter()
            .filter_map(Result::err)
            .any(|refusal| refusal.message.contains("too many test pages"))
    );
}
