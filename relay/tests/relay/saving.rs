//! What a device asks the relay to keep is confirmed once it is stored, and never written over a change it has not seen.

use crate::harness::{Database, World, id};
use beckon_protocol::api::{Code, MAX_MARKS, Marked, NewPaging, Records};
use beckon_protocol::page::Paging;
use beckon_protocol::roster::Role;
use beckon_protocol::update::{Mark, State};
use reqwest::Method;

#[tokio::test]
async fn a_confirmed_mark_outlasts_a_kill_and_one_that_is_behind_is_given_it() {
    let World {
        relay,
        host,
        phone,
        fleet,
        ..
    } = &mut World::start(Database::sqlite(), &[]).await;
    let viewer = fleet.add_device(Role::Viewer).await;
    let mut laptop = host.connect().await;
    laptop.reports("api", State::Working).await;
    laptop.catches_up().await;
    let mark = |run, locked| Mark {
        host: host.id(),
        run: id(run),
        counter: 1,
        name: None,
        locked,
        cleared: None,
    };
    let lock = phone.sign(&mark("api", true));
    let marks = [lock.clone(), phone.sign(&mark("other", true))];
    assert_eq!(
        phone.api.call(Method::POST, "/v1/marks", &marks).await,
        Ok(vec![Marked::Saved, Marked::Gone])
    );
    relay.kill();
    relay.resume().await;

    let marked = phone
        .api
        .call(
            Method::POST,
            "/v1/marks",
            &[phone.sign(&mark("api", false))],
        )
        .await;
    assert_eq!(
        marked,
        Ok(vec![Marked::Behind {
            latest: lock.clone()
        }])
    );
    let refused = viewer
        .api
        .call::<()>(
            Method::POST,
            "/v1/marks",
            &[viewer.sign(&mark("api", false))],
        )
        .await;
    assert_eq!(refused.unwrap_err().code, Code::Forbidden);
    let refused = phone
        .api
        .call::<()>(Method::POST, "/v1/marks", &vec![lock; MAX_MARKS + 1])
        .await;
    assert_eq!(refused.unwrap_err().code, Code::Limit);
}

#[tokio::test]
async fn settings_that_were_made_from_an_old_reading_are_refused() {
    let World { phone, .. } = &World::start(Database::sqlite(), &[]).await;
    let new = |minutes| NewPaging {
        paging: Paging {
            remind_minutes: Some(minutes),
            ..Paging::default()
        },
        replaces: Some(Paging::default()),
    };
    assert_eq!(
        phone.api.call(Method::PUT, "/v1/paging", &new(5)).await,
        Ok(new(5).paging)
    );
    assert_eq!(
        phone
            .api
            .call::<Paging>(Method::PUT, "/v1/paging", &new(15))
            .await
            .unwrap_err()
            .code,
        Code::Conflict
    );
    assert_eq!(phone.api.get("/v1/paging").await, Ok(new(5).paging));
}

#[tokio::test]
async fn the_newest_records_include_those_just_sent_and_a_push_counts_stalls_as_waiting() {
    let World {
        host, phone, push, ..
    } = &World::start(Database::sqlite(), &[]).await;
    let mut laptop = host.connect().await;
    for request in ["a", "b", "c"] {
        laptop.send(laptop.record(request)).await;
    }
    laptop.catches_up().await;
    let newest: Records = phone.api.get("/v1/records?limit=2").await.unwrap();
    assert_eq!((newest.records.len(), newest.back_to.is_some()), (2, true));
    assert_eq!(
        phone
            .api
            .get::<Records>("/v1/records?limit=0")
            .await
            .unwrap_err()
            .code,
        Code::BadRequest
    );

    laptop.reports("stuck", State::Stalled).await;
    laptop.reports("asks", State::Blocked).await;
    assert_eq!(push.pages("asks").await.waiting, 2);
}
