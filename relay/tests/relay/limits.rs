//! The limits that docs/reference/limits.md lists, each against a relay that would die of using too much memory.

use crate::harness::{Api, Connection, Database, World, envelope, id, opaque, padded};
use crate::routing::converse;
use beckon_protocol::MAX_FRAME_BYTES;
use beckon_protocol::api::{Code, Poll, Problem, Records};
use beckon_protocol::order::MAX_ORDER_BYTES;
use beckon_protocol::roster::{Grant, Role};
use beckon_protocol::update::{LiveUpdate, Mark, Seen, State};
use beckon_protocol::wire::{FromRelay, MAX_ALERTS_PER_RUN, MAX_RUNS_PER_HOST, ToRelay};
use reqwest::Method;
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const KB: usize = 1024;
const MB: usize = 1024 * KB;
/// With this much padding, a message is just within its limit.
const LARGE: usize = MAX_FRAME_BYTES - 4 * KB;
const UPGRADE: &str = "GET /v1/socket HTTP/1.1\r\nhost: relay\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
                       sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";

async fn capped(megabytes: u64) -> World {
    let world = World::start(Database::sqlite(), &[]).await;
    world.relay.cap_memory(megabytes);
    world
}

/// A new host signs in, and its block is shown, answered and paged.
async fn still_serves(
    World {
        fleet, phone, push, ..
    }: &mut World,
) {
    let mut laptop = fleet.add_host().await.connect().await;
    converse(&mut laptop, &mut phone.connect().await).await;
    push.pages("api").await;
}

fn is_refusal(message: &FromRelay) -> bool {
    matches!(message, FromRelay::Refused { .. })
}

async fn was_never_refused(connection: &mut Connection) {
    connection.catches_up().await;
    assert_eq!(
        connection.heard.iter().find(|message| is_refusal(message)),
        None
    );
}

async fn is_refused_for(connection: &mut Connection, limit: &str) {
    let refusal = connection.gets(is_refusal).await;
    let says_so =
        |Problem { code, message, .. }: &Problem| *code == Code::Limit && message.contains(limit);
    assert!(
        matches!(&refusal, FromRelay::Refused { problem, .. } if says_so(problem)),
        "{refusal:?}"
    );
}

/// A connection that says this much and no more.
async fn stranger(api: &Api, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(api.url.trim_start_matches("http://"))
        .await
        .unwrap();
    _ = stream.write_all(bytes).await;
    stream
}

async fn last_words(mut stream: TcpStream) -> String {
    let mut words = Vec::new();
    _ = tokio::time::timeout(crate::harness::DEADLINE, stream.read_to_end(&mut words))
        .await
        .expect("it is closed");
    String::from_utf8_lossy(&words).into_owned()
}

/// The start of a WebSocket whose first frame claims one size, and stops after another.
fn unfinished_frame(claimed: usize, sent: usize) -> Vec<u8> {
    [
        UPGRADE.as_bytes(),
        &[0x81, 0xff],
        &(claimed as u64).to_be_bytes(),
        &[0; 4],
        &vec![b'x'; sent],
    ]
    .concat()
}

#[tokio::test]
async fn the_cap_bites_a_relay_that_holds_more_than_it_allows() {
    let World { relay, host, .. } = &mut capped(32).await;
    let mut laptop = host.connect().await;
    for n in 0..16 {
        laptop
            .send_padded(
                host.report(envelope(&format!("run-{n}"), State::Working), "card"),
                LARGE,
            )
            .await;
    }
    relay.runs_out_of_memory().await;
}

#[tokio::test]
async fn a_message_or_a_body_past_its_size_is_refused() {
    let mut world = capped(96).await;
    let World { host, phone, .. } = &world;
    let (mut laptop, mut app) = (host.connect().await, phone.connect().await);
    let mut crowded = envelope("crowded", State::Blocked);
    crowded.alerts = vec![crowded.alerts[0].clone(); MAX_ALERTS_PER_RUN + 1];
    laptop.send(host.report(crowded, "card")).await;
    is_refused_for(&mut laptop, "64 alerts").await;
    assert!(
        matches!(laptop.heard.last(), Some(FromRelay::Refused { run: Some(run), .. }) if run.as_str() == "crowded")
    );
    app.send_text(
        json!({ "type": "order", "host": host.id(), "parcel": "x".repeat(2 * MAX_ORDER_BYTES) })
            .to_string(),
    )
    .await;
    is_refused_for(&mut app, "an order is at most").await;
    let mark = Mark {
        host: host.id(),
        run: id("api"),
        counter: 1,
        name: None,
        locked: true,
        cleared: None,
    };
    let long = phone.sign(&mark).as_str().to_owned() + &"x".repeat(8 * KB);
    assert!(
        phone
            .api
            .post::<()>("/v1/marks", &[long])
            .await
            .unwrap_err()
            .message
            .contains("8192 bytes")
    );
    laptop
        .send_padded(
            ToRelay::Seen {
                seen: host.sign(&Seen {
                    bridge: None,
                    head: host.head.clone(),
                    health: None,
                }),
            },
            32 * KB,
        )
        .await;
    is_refused_for(&mut laptop, "32768 bytes").await;
    laptop.send_text("x".repeat(MAX_FRAME_BYTES + 1)).await;
    laptop.is_told_bye(Code::Limit).await;
    let mut newcomer = host.dial().await;
    newcomer.send_text("x".repeat(16 * KB + 1)).await;
    newcomer.is_told_bye(Code::Limit).await;

    let Poll { session } = host.api.post("/v1/poll", &host.hello()).await.unwrap();
    let send = async |method, path: &str, body: String| {
        let request = phone
            .api
            .http
            .request(method, format!("{}{path}", phone.api.url));
        let request = request
            .bearer_auth(phone.api.token.as_ref().unwrap())
            .header("beckon-poll", &session);
        request.body(body).send().await.unwrap().status()
    };
    for (method, path, limit) in [
        (Method::POST, "/v1/sign-in", 16 * KB),
        (Method::PUT, "/v1/paging", 256 * KB),
        (Method::POST, "/v1/fleets", 2 * MB),
        (
            Method::POST,
            &format!("/v1/fleets/{}/roster", host.fleet),
            2 * MB,
        ),
        (Method::POST, "/v1/poll/send", 4 * MB),
    ] {
        assert_eq!(
            send(method.clone(), path, "x".repeat(limit)).await,
            400,
            "{path}"
        );
        assert_eq!(
            send(method, path, "x".repeat(limit + 1)).await,
            413,
            "{path}"
        );
    }
    assert_eq!(
        send(
            Method::POST,
            "/v1/poll/send",
            json!(vec![0; 32_769]).to_string()
        )
        .await,
        429
    );
    assert_eq!(
        send(
            Method::POST,
            "/v1/fleets",
            json!({ "token": "", "entries": vec![""; 9] }).to_string()
        )
        .await,
        400
    );
    still_serves(&mut world).await;
}

#[tokio::test]
async fn a_head_has_room_for_a_proxys_cookies_and_past_that_the_log_says_why_it_is_refused() {
    let World { relay, .. } = &capped(96).await;
    let status = async |headers: String| {
        let head = format!("GET /healthz HTTP/1.1\r\nconnection: close\r\n{headers}\r\n");
        last_words(stranger(&relay.api, head.as_bytes()).await).await[9..12].to_owned()
    };
    let cookie = |bytes| format!("cookie: {}\r\n", "x".repeat(bytes));
    assert_eq!(status(cookie(32 * KB - 100)).await, "200");
    assert_eq!(status(cookie(1).repeat(99)).await, "200");
    assert_eq!(status(cookie(32 * KB)).await, "431");
    relay.logs("over 32 KB or 100 lines of headers").await;
    assert_eq!(status(cookie(1).repeat(100)).await, "431");
    assert_eq!(relay.log().matches("lines of headers").count(), 1);
}

#[tokio::test]
async fn stalled_uploads_by_strangers_do_not_hold_up_a_member_who_refills_the_roster_with_no_token()
{
    let World { fleet, .. } = &mut capped(96).await;
    let mut stalled = Vec::new();
    for path in ["/v1/fleets", "/v1/fleets/guess/roster"].repeat(4) {
        let head = format!(
            "POST {path} HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: {}\r\n\r\n",
            2 * MB
        );
        let (mut upload, mut go_on) = (stranger(&fleet.api, head.as_bytes()).await, [0; 12]);
        upload.read_exact(&mut go_on).await.unwrap();
        assert_eq!(&go_on, b"HTTP/1.1 100", "it has been given its room");
        stalled.push(upload);
    }
    for _ in 0..20 {
        fleet
            .roster
            .invite(&fleet.recovery, Grant::Host, "invite", 0, 0)
            .unwrap();
    }
    assert!(json!(fleet.roster.entries()).to_string().len() > 16 * KB);
    assert_eq!(fleet.offer(&fleet.api).await, Ok(fleet.roster.head()));
    for mut upload in stalled {
        upload.shutdown().await.unwrap();
        assert!(!last_words(upload).await.contains("took too long"));
    }
}

#[tokio::test]
async fn a_connection_that_is_replaced_keeps_nothing_but_its_bye() {
    let World { host, phone, .. } = &capped(96).await;
    for (member, connections) in [(host, 1), (phone, 16)] {
        let mut oldest = member.poll().await;
        for _ in 0..connections {
            member.poll().await;
        }
        assert!(
            matches!(oldest.next().await, Some(FromRelay::Bye { .. })),
            "{:?}",
            oldest.heard
        );
    }
}

#[tokio::test]
async fn a_flood_is_slowed_and_loses_nothing() {
    let mut world = capped(96).await;
    let (mut laptop, start) = (world.host.connect().await, Instant::now());
    // Of 512 units each: 40,000 are free, and the other 4,032 take two seconds.
    for _ in 0..86 {
        laptop.send_text("x".repeat(MAX_FRAME_BYTES - 1)).await;
    }
    laptop.catches_up().await;
    assert!(start.elapsed() >= Duration::from_secs(2));
    assert_eq!(
        laptop
            .heard
            .iter()
            .filter(|message| is_refusal(message))
            .count(),
        86
    );
    still_serves(&mut world).await;
}

#[tokio::test]
async fn at_a_hosts_limit_of_runs_a_finished_one_gives_way_and_then_new_ones_are_refused() {
    let mut world = capped(128).await;
    let mut laptop = world.host.connect().await;
    laptop.reports("finished", State::Done).await;
    for n in 0..MAX_RUNS_PER_HOST {
        laptop.reports(&format!("run-{n}"), State::Working).await;
    }
    laptop.reports("run-0", State::Idle).await;
    was_never_refused(&mut laptop).await;
    laptop.reports("one-more", State::Working).await;
    is_refused_for(&mut laptop, "10000 runs").await;
    laptop.syncs(&[]).await;
    still_serves(&mut world).await;
}

#[tokio::test]
async fn at_a_hosts_limit_of_bytes_a_finished_run_gives_way_and_then_no_card_may_grow() {
    let mut world = capped(384).await;
    let mut laptop = world.host.connect().await;
    let report = |run: &str, state| world.host.report(envelope(run, state), "card");
    laptop
        .send_padded(report("finished", State::Done), LARGE)
        .await;
    for n in 0..64 {
        laptop
            .send_padded(report(&format!("run-{n}"), State::Working), LARGE)
            .await;
    }
    laptop.reports("small", State::Working).await;
    laptop
        .send_padded(report("run-0", State::Idle), LARGE)
        .await;
    was_never_refused(&mut laptop).await;
    laptop
        .send_padded(report("small", State::Working), LARGE)
        .await;
    is_refused_for(&mut laptop, "128 MB of cards").await;
    laptop.syncs(&[]).await;
    still_serves(&mut world).await;
}

#[tokio::test]
async fn large_audit_records_are_read_a_few_at_a_time() {
    let World { host, phone, .. } = &capped(96).await;
    let mut laptop = host.connect().await;
    for request in ["a", "b", "c", "d"] {
        laptop.send_padded(laptop.record(request), 3 * MB / 2).await;
        laptop
            .gets(|message| matches!(message, FromRelay::Recorded { .. }))
            .await;
    }
    let newer: Records = phone.api.get("/v1/records").await.unwrap();
    let older: Records = phone
        .api
        .get(&format!("/v1/records?before={}", newer.before.unwrap()))
        .await
        .unwrap();
    assert_eq!(
        (newer.records.len(), older.records.len(), older.before),
        (2, 2, None)
    );
}

#[tokio::test]
async fn responses_that_nobody_reads_are_bounded_and_free_their_room_with_their_connections() {
    let mut world = capped(384).await;
    let World { host, phone, .. } = &world;
    let mut laptop = host.connect().await;
    for request in ["a", "b"] {
        laptop
            .send_padded(laptop.record(request), LARGE - 4 * KB)
            .await;
        laptop
            .gets(|message| matches!(message, FromRelay::Recorded { .. }))
            .await;
    }
    // Twice on each connection, since the kernel may take one response off the relay's hands.
    let token = phone.api.token.as_ref().unwrap();
    let ask =
        format!("GET /v1/records HTTP/1.1\r\nauthorization: Bearer {token}\r\n\r\n").repeat(2);
    let (mut unread, mut status) = (Vec::new(), [0; 12]);
    while &status != b"HTTP/1.1 429" {
        assert!(unread.len() < 100);
        unread.push(stranger(&phone.api, ask.as_bytes()).await);
        unread
            .last_mut()
            .unwrap()
            .read_exact(&mut status)
            .await
            .unwrap();
    }
    assert!(unread.len() >= 64, "{}", unread.len());
    still_serves(&mut world).await;
    drop(unread);
    let has_room = async { while world.phone.api.get::<Records>("/v1/records").await.is_err() {} };
    tokio::time::timeout(crate::harness::DEADLINE, has_room)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_phone_that_never_reads_is_cut_off_and_holds_no_more_than_its_backlog() {
    let mut world = capped(80).await;
    let World { host, phone, .. } = &world;
    let (mut laptop, asleep) = (
        host.connect().await,
        [phone.connect().await, phone.poll().await],
    );
    let live = ToRelay::Live {
        live: host.sign(&LiveUpdate {
            run: id("api"),
            counter: 1,
            live: opaque("tool"),
        }),
    };
    let live = padded(&live, LARGE);
    // As much as the cap, beside what the relay needs anyway.
    for _ in 0..40 {
        laptop.send_text(live.clone()).await;
    }
    was_never_refused(&mut laptop).await;
    for mut phone in asleep {
        phone.is_told_bye(Code::Limit).await;
    }
    still_serves(&mut world).await;
}

#[tokio::test]
async fn a_device_has_sixteen_connections_and_cannot_open_them_without_end() {
    let mut world = capped(96).await;
    let mut tabs = Vec::new();
    for _ in 0..17 {
        tabs.push(world.phone.connect().await);
    }
    tabs[0].is_told_bye(Code::Limit).await;
    tabs[1].catches_up().await;
    let (World { phone, .. }, mut opened) = (&world, tabs.len());
    let refusal = loop {
        match phone.api.post::<Value>("/v1/poll", &phone.hello()).await {
            Ok(_) => opened += 1,
            Err(refusal) => break refusal,
        }
        assert!(opened < 1000);
    };
    assert!(opened >= 60);
    assert_eq!(
        (refusal.code, refusal.message.as_str()),
        (Code::Limit, "this device connects too often; wait a second")
    );
    world.phone = world.fleet.add_device(Role::Owner).await;
    world.push.next().await;
    still_serves(&mut world).await;
}

#[tokio::test]
async fn thousands_that_never_sign_in_make_way_for_a_member() {
    // Those that never open a WebSocket would reach the limit on anonymous connections by themselves.
    const STRANGERS: usize = 5200;
    let open_files = rlimit::increase_nofile_limit(u64::MAX).unwrap();
    assert!(
        open_files > 5600,
        "raise the hard limit on open files to 8,192"
    );
    let mut world = capped(320).await;
    let (api, mut laptop) = (world.host.api.clone(), world.host.connect().await);
    let body = |path, length, sent| {
        format!(
            "POST {path} HTTP/1.1\r\ncontent-length: {length}\r\n\r\n{}",
            "x".repeat(sent)
        )
    };
    let openings = [
        Vec::new(),
        format!("GET / HTTP/1.1\r\ncookie: {}", "x".repeat(31 * KB)).into(),
        body("/v1/sign-in", 16 * KB, 15 * KB).into(),
        body("/v1/fleets", 2 * MB, 32 * KB).into(),
        unfinished_frame(16 * KB, 15 * KB),
    ];
    let first = stranger(&api, UPGRADE.as_bytes()).await;
    let (mut crowd, start) = (Vec::new(), Instant::now());
    for opening in openings.iter().cycle().take(STRANGERS) {
        crowd.push(stranger(&api, opening).await);
    }
    assert_eq!(last_words(crowd.remove(0)).await, "");
    assert!(
        start.elapsed().as_secs() < 30,
        "it was closed only for sending no request in time"
    );
    let greedy = last_words(stranger(&api, &unfinished_frame(2 * MB, 0)).await).await;
    assert!(greedy.contains("over 16384 bytes"), "{greedy}");
    still_serves(&mut world).await;
    laptop.catches_up().await;

    // On a slow machine its ten seconds may be up before that limit is reached.
    let first = last_words(first).await;
    assert!(
        first.contains("too many connections have yet to sign in")
            || first.contains("no hello came"),
        "{first}"
    );
}
