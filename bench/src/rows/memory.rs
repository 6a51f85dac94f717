//! How much the relay's resident memory grows for each idle host. The kernel's share of a socket is not in it.

use crate::baselines::Nats;
use crate::crowd::Crowd;
use crate::figures::{KB, MB, Sheet};
use crate::fleet::Fleet;
use crate::relay::{Database, Relay};
use std::sync::Arc;
use std::time::Duration;

/// For the last writes to be stored.
const SETTLE: Duration = Duration::from_secs(1);
/// Each makes three handshakes, so a whole crowd would take over a minute.
const MAX_TLS_HOSTS: usize = 2000;
const CARDS_PER_SECOND: u32 = 2000;

pub async fn run(sheet: &mut Sheet, databases: &[Database], size: usize) -> anyhow::Result<()> {
    sheet.heading(format!("memory: {size} idle hosts"));
    let nats = Nats::start().await?;
    let (rest, subscribers) = (nats.server.resident()?, nats.subscribe(size).await?);
    tokio::time::sleep(SETTLE).await;
    let baseline = (nats.server.resident()? - rest) / size as f64 / KB;
    sheet.figure(
        "nats-server",
        format!("{:.0} MB at rest, {baseline:.1} KB a subscriber", rest / MB),
    );
    drop((nats, subscribers));

    for &database in databases {
        let bare = measure(
            sheet,
            &database.to_string(),
            Relay::start(database, &[]).await?,
            size,
        )
        .await?;
        sheet.target(
            format!("no more than nats-server's ({:.2})", bare / baseline),
            bare <= baseline,
        );
    }
    let database = databases[0];
    let (relay, size) = (
        Relay::start_with_tls(database).await?,
        size.min(MAX_TLS_HOSTS),
    );
    measure(
        sheet,
        &format!("{database}, with rustls, {size} hosts"),
        relay,
        size,
    )
    .await
    .map(drop)
}

/// Prints the cost of a host with no run and with one, and gives the first in KB.
async fn measure(sheet: &Sheet, name: &str, relay: Relay, size: usize) -> anyhow::Result<f64> {
    let fleet = Arc::new(Fleet::found(&relay).await?);
    let rest = relay.server.resident()?;
    let each = async || {
        tokio::time::sleep(SETTLE).await;
        anyhow::Ok((relay.server.resident()? - rest) / size as f64 / KB)
    };
    let crowd = Crowd::gather(&fleet, size).await?;
    let bare = each().await?;
    crowd.update(size, CARDS_PER_SECOND).await;
    let with_card = each().await?;
    anyhow::ensure!(
        crowd.arrivals() == size,
        "some hosts lost their connections"
    );
    sheet.figure(
        name,
        format!(
            "{:.0} MB at rest, {bare:.1} KB a host, {with_card:.1} KB with a card",
            rest / MB
        ),
    );
    Ok(bare)
}
