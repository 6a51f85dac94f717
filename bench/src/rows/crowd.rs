//! A full relay: latency while its hosts all report, and then a crash with blocks open and paged.

use super::latency::approvals;
use crate::baselines::Nats;
use crate::crowd::{Crowd, News};
use crate::device::Device;
use crate::figures::{MB, Sheet};
use crate::fleet::Fleet;
use crate::host::Host;
use crate::relay::{Database, Relay};
use anyhow::{Context, ensure};
use beckon_protocol::ids;
use beckon_protocol::page::Subscription;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const UPDATES_PER_SECOND: u32 = 1000;
const ROUNDS: usize = 1000;
const BLOCKS: usize = 100;
const GRACE_SECONDS: u64 = 1;
/// Any page that is due has been sent within this.
const PAGES_DUE: Duration = Duration::from_secs(3 * GRACE_SECONDS);

pub async fn run(sheet: &mut Sheet, databases: &[Database], size: usize) -> anyhow::Result<()> {
    sheet.heading(format!("crowd: {size} hosts"));
    let (nats, start) = (Nats::start().await?, Instant::now());
    let subscribers = nats.subscribe(size).await?;
    sheet.figure(
        "nats-server, all subscribed, with no signing in",
        format!("{:.1?}", start.elapsed()),
    );
    drop((nats, subscribers));

    for &database in databases {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (origin, (counter, pushes)) = (
            format!("http://{}", listener.local_addr()?),
            watch::channel(0),
        );
        let flags = [
            "--push-origin",
            &origin,
            "--page-grace",
            &GRACE_SECONDS.to_string(),
        ];
        let mut relay = Relay::start(database, &flags).await?;
        let fleet = Arc::new(Fleet::found(&relay).await?);
        let mut crowd = under_load(sheet, database, &relay, &fleet, size).await?;
        subscribe(&fleet, origin).await?;
        tokio::select! {
            outcome = crash(sheet, database, &mut relay, &mut crowd, pushes) => outcome?,
            outcome = take_pushes(listener, counter) => outcome?,
        }
    }
    Ok(())
}

async fn under_load(
    sheet: &mut Sheet,
    database: Database,
    relay: &Relay,
    fleet: &Arc<Fleet>,
    size: usize,
) -> anyhow::Result<Crowd> {
    let host = Host::join(relay, fleet).await?;
    let mut device = Device::connect(fleet).await?;
    let crowd = device.during(Crowd::gather(fleet, size)).await?;
    let (start, cpu) = (Instant::now(), relay.server.cpu()?);
    let both_ways = tokio::select! {
        times = approvals(&host, &mut device, ROUNDS) => times?,
        () = crowd.update(usize::MAX, UPDATES_PER_SECOND) => anyhow::bail!("the load ended"),
    };
    let seconds = start.elapsed().as_secs_f64();
    let (rate, share) = (
        device.others as f64 / seconds,
        100.0 * (relay.server.cpu()? - cpu) / seconds,
    );
    sheet.figure(
        format!("{database}, load"),
        format!("{rate:.0} updates a second delivered, {share:.0}% of a core"),
    );
    for (what, times) in both_ways {
        sheet.figure(format!("{database}, {what}"), &times);
        sheet.target("p99 under 50 ms", times.percentile(99) < 50.0);
    }
    // Every host must have a card to send again, however soon the load ended.
    drop(device);
    crowd.update(size, 4 * UPDATES_PER_SECOND).await;
    ensure!(
        crowd.arrivals() == size,
        "some hosts lost their connections"
    );
    Ok(crowd)
}

async fn crash(
    sheet: &mut Sheet,
    database: Database,
    relay: &mut Relay,
    crowd: &mut Crowd,
    mut pushes: watch::Receiver<usize>,
) -> anyhow::Result<()> {
    (0..BLOCKS).for_each(|host| crowd.tell(host, News::Blocked));
    sleep(PAGES_DUE).await;
    let before = *pushes.borrow();
    ensure!(before > 0, "the blocks were not paged");

    let start = Instant::now();
    relay.server.restart().await?;
    let restarted = start.elapsed();
    crowd.has_arrived(2).await?;
    let (back, cpu, resident) = (
        start.elapsed(),
        relay.server.cpu()?,
        relay.server.resident()? / MB,
    );
    sleep(PAGES_DUE).await;
    let repeated = *pushes.borrow_and_update() - before;
    // No repeat would mean nothing if paging had stopped.
    crowd.tell(BLOCKS, News::Blocked);
    timeout(10 * PAGES_DUE, pushes.changed())
        .await
        .context("a new block was not paged")??;

    let figures = format!(
        "{back:.1?}; serving after {restarted:.1?}, {cpu:.1} s of a core, {resident:.0} MB"
    );
    sheet.figure(format!("{database}, from kill -9 to all back"), figures);
    sheet.target("within 15 s", back < Duration::from_secs(15));
    sheet.target(
        format!("none of {BLOCKS} open blocks paged again ({repeated} pushes)"),
        repeated == 0,
    );
    Ok(())
}

async fn subscribe(fleet: &Fleet, origin: String) -> anyhow::Result<()> {
    let (p256dh, auth) = (
        serde_json::to_value(&fleet.phone.keys().seal)?,
        ids::encode(&ids::random::<16>()),
    );
    let subscription = Subscription {
        endpoint: origin + "/phone",
        p256dh: serde_json::from_value(p256dh)?,
        auth,
        app_url: None,
    };
    fleet
        .address
        .call(
            "PUT /v1/push",
            &fleet.sign_in(&fleet.phone, None).await?,
            &subscription,
        )
        .await
}

/// A push service that counts.
async fn take_pushes(listener: TcpListener, counter: watch::Sender<usize>) -> anyhow::Result<()> {
    loop {
        let (mut stream, mut request) = (listener.accept().await?.0, Vec::new());
        stream.read_buf(&mut request).await?;
        counter.send_modify(|count| *count += 1);
        stream
            .write_all(b"HTTP/1.1 201 Created\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
            .await?;
        _ = stream.read_to_end(&mut request).await;
    }
}
