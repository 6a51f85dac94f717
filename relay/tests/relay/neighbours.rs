//! One fleet's noise, and another's work beside it. That each gets an equal share is tested in the relay's
//! `backlog` and `time_slices`, and how long the quiet one waits is a benchmark.

use crate::harness::{Database, Fleet, Member, PushService, Relay, World, envelope, until};
use crate::routing::converse;
use beckon_protocol::page::{Paging, Subscription};
use beckon_protocol::roster::Role;
use beckon_protocol::update::State;
use reqwest::Method;
use std::cell::Cell;
use tokio::net::TcpListener;

/// More than the relay has threads, or connections to its database.
const PHONES: usize = 12;

on_both_databases!(a_fleet_is_served_while_another_floods_and_its_push_service_hangs);

async fn a_fleet_is_served_while_another_floods_and_its_push_service_hangs(database: Database) {
    let hanging = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", hanging.local_addr().unwrap());
    let world = World::start(database, &["--push-origin", &origin]).await;
    let World {
        relay,
        push,
        host,
        phone,
        database,
        ..
    } = &world;
    // On PostgreSQL, the quiet fleet's card and answer also cross between two relays.
    let other = match database.storage().database_url {
        Some(_) => Some(
            Relay::start(
                database,
                &["--push-origin", &origin, "--push-origin", &push.url],
            )
            .await,
        ),
        None => None,
    };
    database
        .open()
        .await
        .admit("noisy", u64::MAX)
        .await
        .unwrap();
    let mut noisy = Fleet::found(relay, "noisy").await;
    let phones = phones_that_push_to(&mut noisy, push, &origin).await;
    let hosts = [
        noisy.add_host().await,
        noisy.add_host().await,
        noisy.add_host().await,
    ];
    hosts[0]
        .connect()
        .await
        .reports("unheard", State::Blocked)
        .await;
    let mut unanswered = Vec::new();
    while unanswered.len() < PHONES {
        unanswered.push(
            tokio::time::timeout(crate::harness::DEADLINE, hanging.accept())
                .await
                .unwrap(),
        );
    }

    let sent = Cell::new(0);
    let quiet = async {
        until("the flood is under way", async || {
            (sent.get() > 200).then_some(())
        })
        .await;
        let mut laptop = host.sign_in().await.unwrap().connect().await;
        converse(
            &mut laptop,
            &mut phone.at(other.as_ref().unwrap_or(relay)).connect().await,
        )
        .await;
        push.pages("api").await;
        laptop.records("answered").await;
        phone
            .api
            .call::<Paging>(Method::PUT, "/v1/paging", &Paging::default())
            .await
            .unwrap();
    };
    tokio::select! {
        () = quiet => {}
        _ = futures_util::future::join_all(hosts.iter().map(|host| flood(host, &sent))) => unreachable!(),
        _ = futures_util::future::join_all(phones.iter().map(pester)) => unreachable!(),
    }
}

async fn phones_that_push_to(fleet: &mut Fleet, keys: &PushService, origin: &str) -> Vec<Member> {
    let mut phones = Vec::new();
    for n in 0..PHONES {
        let phone = fleet.add_device(Role::Owner).await;
        let subscription = Subscription {
            endpoint: format!("{origin}/{n}"),
            ..keys.subscription("")
        };
        phone
            .api
            .call::<()>(Method::PUT, "/v1/push", &subscription)
            .await
            .unwrap();
        phones.push(phone);
    }
    phones
}

async fn flood(host: &Member, sent: &Cell<u32>) {
    let mut connection = host.connect().await;
    loop {
        let run = format!("run-{}", sent.replace(sent.get() + 1) % 1000);
        connection
            .send_padded(
                host.report(envelope(&run, State::Working), "card"),
                16 * 1024,
            )
            .await;
        connection
            .send(connection.record(&format!("request-{}", sent.get())))
            .await;
        tokio::task::yield_now().await;
    }
}

async fn pester(phone: &Member) {
    loop {
        phone
            .api
            .get::<serde_json::Value>("/v1/records")
            .await
            .unwrap();
    }
}
