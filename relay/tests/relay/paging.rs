//! Pages, from a host's report to a push service and back. The rules themselves are tested in the pager.

use crate::harness::{Connection, Database, Member, Relay, World, envelope, id, now, until};
use beckon_protocol::api::Code;
use beckon_protocol::page::{Fate, Hold, News, PageView, Paging, QuietHours, Subscription};
use beckon_protocol::roster::{Grant, Role};
use beckon_protocol::update::{Envelope, Limit, Reason, State};
use beckon_protocol::wire::{FromRelay, ToRelay};
use reqwest::Method;

on_both_databases!(
    a_block_is_paged_once_through_restarts_and_a_waiting_page_is_not_lost,
    the_next_job_at_the_cap_costs_the_last_neither_page_nor_card_even_across_a_restart
);

pub async fn sees_fate(app: &mut Connection, matches: impl Fn(&Fate) -> bool) {
    app.gets(|message| matches!(message, FromRelay::Page { page } if matches(&page.fate)))
        .await;
}

async fn sees_hold(app: &mut Connection, hold: Hold) {
    sees_fate(
        app,
        |fate| matches!(fate, Fate::Held { why, .. } if *why == hold),
    )
    .await;
}

async fn a_block_is_paged_once_through_restarts_and_a_waiting_page_is_not_lost(database: Database) {
    let World {
        relay,
        push,
        host,
        phone,
        ..
    } = &mut World::start(database, &[]).await;
    host.connect().await.reports("first", State::Blocked).await;
    assert_eq!(push.pages("first").await.waiting, 1);
    relay.stop().await;
    relay.resume().await;

    phone
        .api
        .call::<()>(Method::DELETE, "/v1/push", &())
        .await
        .unwrap();
    let mut laptop = host.connect().await;
    laptop.reports("first", State::Blocked).await;
    laptop.reports("second", State::Blocked).await;
    laptop.records("stored").await;
    relay.kill();
    relay.resume().await;
    push.subscribe(phone, "again").await;
    host.connect().await.syncs(&["first", "second"]).await;
    let page = push.pages("second").await;

    let mut app = phone.connect().await;
    phone
        .api
        .post::<()>(&format!("/v1/pages/{}/received", page.id), &())
        .await
        .unwrap();
    sees_fate(&mut app, |fate| *fate == Fate::Received).await;
    let pages: Vec<PageView> = phone.api.get("/v1/pages").await.unwrap();
    assert_eq!(
        pages.into_iter().map(|page| page.fate).collect::<Vec<_>>(),
        [Fate::Received, Fate::Accepted]
    );
}

#[tokio::test]
async fn each_answer_of_a_push_service_is_heeded() {
    let World {
        push, host, phone, ..
    } = &World::start(Database::sqlite(), &[]).await;
    let (mut laptop, mut app) = (host.connect().await, phone.connect().await);
    push.answer(&[429, 503]);
    laptop.reports("busy", State::Blocked).await;
    sees_hold(&mut app, Hold::Retry).await;
    let tries = [
        push.pages("busy").await.id,
        push.pages("busy").await.id,
        push.pages("busy").await.id,
    ];
    assert!(tries.iter().all(|id| *id == tries[0]));

    push.answer(&[413]);
    laptop.reports("large", State::Blocked).await;
    push.pages("large").await;
    assert_eq!(
        push.next().await.news,
        News::Alerts {
            count: 1,
            items: Vec::new(),
            reminder: false
        }
    );

    for status in [404, 410] {
        push.answer(&[status]);
        laptop
            .reports(&format!("gone-{status}"), State::Blocked)
            .await;
        laptop.gets(|message| matches!(message, FromRelay::Audience { audience } if audience.pageable == 0)).await;
        sees_hold(&mut app, Hold::Unsubscribed).await;
        push.next().await;
        push.subscribe(phone, "repaired").await;
        push.pages(&format!("gone-{status}")).await;
    }

    // A redirect that was followed would be the next push.
    for status in [307, 403] {
        push.answer(&[status]);
        laptop
            .reports(&format!("refused-{status}"), State::Blocked)
            .await;
        push.pages(&format!("refused-{status}")).await;
        let reason = format!("the push service answered {status} BadJwtToken");
        sees_fate(&mut app, |fate| {
            *fate
                == Fate::Failed {
                    reason: reason.clone(),
                }
        })
        .await;
    }
}

#[tokio::test]
async fn muted_blocks_from_sandboxes_come_as_one_push_with_what_fits() {
    let World {
        push, phone, fleet, ..
    } = &mut World::start(Database::sqlite(), &[]).await;
    let muted = Paging {
        muted_projects: vec![envelope("any", State::Idle).project],
        ..Paging::default()
    };
    assert_eq!(
        phone.api.call(Method::PUT, "/v1/paging", &muted).await,
        Ok(muted.clone())
    );
    assert_eq!(phone.api.get("/v1/paging").await, Ok(muted));
    let (invite, mut app) = (
        fleet.invite(Grant::Hosts { cap: 3 }, u64::MAX).await,
        phone.connect().await,
    );
    for _ in 0..3 {
        let sandbox = fleet.sandbox(&invite).sign_in().await.unwrap();
        sandbox
            .connect()
            .await
            .send(sandbox.report(
                envelope("job", State::Blocked),
                &"the longest gist".repeat(99),
            ))
            .await;
        sees_hold(&mut app, Hold::Muted).await;
    }
    phone
        .api
        .call::<Paging>(Method::PUT, "/v1/paging", &Paging::default())
        .await
        .unwrap();
    let News::Alerts { count, items, .. } = push.next().await.news else {
        panic!()
    };
    assert_eq!((count, items.len(), items[0].pass.is_some()), (3, 1, true));
}

#[tokio::test]
async fn a_page_waits_while_someone_looks_and_is_dropped_when_its_block_ends() {
    let World { host, phone, .. } = &World::start(Database::sqlite(), &["--page-grace=600"]).await;
    let (mut laptop, mut app) = (host.connect().await, phone.connect().await);
    laptop.reports("api", State::Blocked).await;
    sees_hold(&mut app, Hold::Grace).await;
    app.send(ToRelay::Looking { looking: true }).await;
    sees_hold(&mut app, Hold::Looking).await;
    laptop.reports("api", State::Working).await;
    sees_fate(&mut app, |fate| *fate == Fate::Dropped).await;
}

#[tokio::test]
async fn only_a_host_with_work_pages_when_it_goes_silent_and_a_sandbox_leaves_the_list_once_seen() {
    let world = &mut World::start(
        Database::sqlite(),
        &["--silent-after=2", "--forget-after=1"],
    )
    .await;
    let (idle, invite) = (
        world.fleet.add_host().await,
        world.fleet.invite(Grant::Hosts { cap: 1 }, u64::MAX).await,
    );
    let (sandbox, mut app) = (
        world.fleet.sandbox(&invite).sign_in().await.unwrap(),
        world.phone.connect().await,
    );
    for (host, state) in [
        (&sandbox, State::Working),
        (&idle, State::Idle),
        (&world.host, State::Working),
    ] {
        let mut connection = host.connect().await;
        connection.reports("job", state).await;
        connection.syncs(&["job"]).await;
        drop(connection);
        if state == State::Working {
            assert_eq!(
                world.push.next().await.news,
                News::Silent {
                    count: 1,
                    hosts: vec![host.id()]
                }
            );
        }
    }
    let gone = FromRelay::HostGone { host: sandbox.id() };
    app.catches_up().await;
    assert!(!app.heard.contains(&gone));
    app.send(ToRelay::Looking { looking: true }).await;
    app.gets(|message| *message == gone).await;
    idle.connect().await.reports("next", State::Blocked).await;
    world.push.pages("next").await;
}

async fn the_next_job_at_the_cap_costs_the_last_neither_page_nor_card_even_across_a_restart(
    database: Database,
) {
    let World {
        relay,
        push,
        phone,
        fleet,
        ..
    } = &mut World::start(database, &[]).await;
    phone
        .api
        .call::<()>(Method::DELETE, "/v1/push", &())
        .await
        .unwrap();
    let invite = fleet.invite(Grant::Hosts { cap: 1 }, u64::MAX).await;
    let (failed, next) = (
        fleet.sandbox(&invite).sign_in().await.unwrap(),
        fleet.sandbox(&invite),
    );
    let mut job = failed.connect().await;
    let mut failure = Envelope {
        state: State::Done,
        busy: false,
        ..envelope("job", State::Blocked)
    };
    failure.alerts[0].reason = Reason::Done;
    job.send(failed.report(failure, "exit code 1")).await;
    job.catches_up().await;
    drop(job);
    let next = until("the next job has its place", async || {
        next.sign_in().await.ok()
    })
    .await;
    next.connect().await.records("stored").await;
    relay.kill();
    relay.resume().await;

    let _working = next.connect().await;
    failed.is_turned_away(Code::Limit).await;
    assert_eq!(phone.connect().await.starts_with().await, ["job"]);
    push.subscribe(phone, "phone").await;
    push.pages("job").await;
}

#[tokio::test]
async fn a_limit_is_one_page_for_runs_on_two_relays_and_after_both_restart() {
    let World {
        relay,
        push,
        host,
        phone,
        fleet,
        database,
    } = &mut World::start(Database::postgres().await, &[]).await;
    let mut other = Relay::start(database, &["--push-origin", &push.url]).await;
    let server = fleet.add_host().await;
    let until = now() + 5 * 3_600_000;
    let meets = async |host: &Member, run: &str, until| {
        let mut held = envelope(run, State::Blocked);
        held.alerts[0].limit = Some(Limit {
            tag: id(host.id().as_str()),
            agent: id("claude"),
            until: Some(until),
        });
        let mut connection = host.connect().await;
        connection.send(host.report(held, "paused")).await;
        connection.catches_up().await;
        connection
    };
    let mut app = phone.connect().await;
    let mut laptop = meets(host, "first", until).await;
    push.pages("first").await;
    laptop.reports("first", State::Done).await;
    meets(&server.at(&other), "second", until + 60_000).await;
    sees_fate(&mut app, |fate| *fate == Fate::Covered).await;

    other.stop().await;
    relay.stop().await;
    relay.resume().await;
    let mut app = phone.connect().await;
    meets(host, "third", until).await;
    sees_fate(&mut app, |fate| *fate == Fate::Covered).await;
    meets(host, "weekly", until + 86_400_000).await;
    push.pages("weekly").await;
}

#[tokio::test]
async fn with_postgresql_down_a_lone_relay_pages_and_repeats_nothing_when_it_is_back() {
    let World {
        relay,
        push,
        host,
        database,
        ..
    } = &mut World::start(Database::postgres().await, &[]).await;
    let mut laptop = host.connect().await;
    laptop.records("stored").await;
    database.stop();
    laptop.reports("unaware", State::Blocked).await;
    push.pages("unaware").await;
    relay.health_is(503).await;
    let mut laptop = host.sign_in().await.unwrap().connect().await;
    laptop.reports("aware", State::Blocked).await;
    push.pages("aware").await;

    database.resume().await;
    laptop.reports("back", State::Blocked).await;
    push.pages("back").await;
    relay.health_is(200).await;
    relay.stop().await;
    relay.resume().await;
    host.connect().await.reports("last", State::Blocked).await;
    push.pages("last").await;
}

#[tokio::test]
async fn a_lone_relay_pages_past_a_database_that_hangs() {
    let World {
        push,
        host,
        database,
        ..
    } = &World::start(Database::postgres().await, &[]).await;
    let _lock = database.lock("claims").await;
    host.connect().await.reports("api", State::Blocked).await;
    push.pages("api").await;
}

#[tokio::test]
async fn a_new_device_is_announced_and_test_pages_reach_each_device() {
    let World {
        push,
        host,
        phone,
        fleet,
        ..
    } = &mut World::start(Database::sqlite(), &[]).await;
    let tablet = fleet.add_device(Role::Viewer).await;
    assert_eq!(
        push.next().await.news,
        News::NewDevice {
            device: tablet.id()
        }
    );
    push.subscribe(&tablet, "tablet").await;
    let own: Vec<PageView> = tablet.api.post("/v1/pages/test", &()).await.unwrap();
    let (to, test) = push.next_to().await;
    assert_eq!(
        (to.as_str(), test.news, own.len(), &own[0].id),
        ("tablet", News::Test, 1, &test.id)
    );

    assert_eq!(
        host.api
            .post::<Vec<PageView>>("/v1/pages/test", &())
            .await
            .unwrap()
            .len(),
        2
    );
    assert_ne!(push.next_to().await.0, push.next_to().await.0);
    assert_eq!(
        host.api
            .get::<Vec<PageView>>("/v1/pages")
            .await
            .unwrap()
            .len(),
        3
    );
    let limit = until("tests are limited", async || {
        phone
            .api
            .post::<Vec<PageView>>("/v1/pages/test", &())
            .await
            .err()
    });
    assert_eq!(limit.await.code, Code::Limit);
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_with_the_fix() {
    let World { push, phone, .. } = &World::start(Database::sqlite(), &[]).await;
    let unlisted = crate::harness::PushService::start().await.subscription("x");
    let bad_key = Subscription {
        p256dh: "A".repeat(87),
        ..push.subscription("x")
    };
    for (subscription, fix) in [(unlisted, "--push-origin"), (bad_key, "base64url")] {
        assert!(
            phone
                .api
                .call::<()>(Method::PUT, "/v1/push", &subscription)
                .await
                .unwrap_err()
                .message
                .contains(fix)
        );
    }
    let quiet = |zone: &str| Paging {
        quiet_hours: Some(QuietHours {
            from: 0,
            until: 9,
            time_zone: zone.into(),
        }),
        ..Paging::default()
    };
    assert_eq!(
        phone
            .api
            .call::<Paging>(Method::PUT, "/v1/paging", &quiet("Nowhere"))
            .await
            .unwrap_err()
            .code,
        Code::BadRequest
    );
    assert!(
        phone
            .api
            .call::<Paging>(Method::PUT, "/v1/paging", &quiet("Asia/Calcutta"))
            .await
            .is_ok()
    );
}
