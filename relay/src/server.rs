//! Starting and stopping a relay: the one place that knows all of its parts.

use crate::cluster;
use crate::config::{Config, Storage};
use crate::edge::tls::Tls;
use crate::edge::{listener, metrics, routes};
use crate::relay::status::describe_unreadable;
use crate::relay::{self, Relay, links, refill, removals, upkeep};
use crate::store::{ADMISSION_LIFETIME, Store, unusable};
use anyhow::{Context, anyhow};
use axum::serve::Listener;
use beckon_protocol::roster::link::Link;
use std::fs::File;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::timeout;

/// For each step of stopping. Together they stay within the ten seconds that Docker allows.
const STOP_STEP: Duration = Duration::from_secs(4);

pub struct Server {
    relay: Arc<Relay>,
    address: SocketAddr,
    init_link: Option<String>,
    tasks: JoinSet<()>,
    _alone: Option<File>,
}

impl Server {
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        // Each host holds a socket, and the usual soft limit is 1,024.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "cannot raise the limit on open files");
        }
        let socket = listener::bind(config.listen, "--listen")?;
        let private = config
            .metrics_listen
            .map(|address| listener::bind(address, "--metrics-listen"))
            .transpose()?;
        let address = socket.local_addr()?;
        let url = config.url(address)?;
        let store = Store::open(&config.storage).await?;
        let alone = (!store.is_shared())
            .then(|| claim_folder(&config.storage))
            .transpose()?;
        let explain = |error: sqlx::Error| unusable(&config.storage, error.into());
        // Listening and being heard come before loading, so that nothing falls between them.
        let bulletins = store.join_other_relays().await?;
        store.set_public_url(url.as_str()).await.map_err(explain)?;
        let now = crate::now();
        let first_token = store
            .first_token(now, now + ADMISSION_LIFETIME)
            .await
            .map_err(explain)?;
        let storage = config.storage.clone();
        let relay = Relay::new(config, url, store).await?;
        let mut tasks = JoinSet::new();
        tasks.spawn(relay.journal.clone().write_behind(relay.store.clone()));
        if relay.store.is_shared() {
            tasks.spawn(cluster::beat(relay.clone()));
        }
        relay
            .load()
            .await
            .map_err(|error| unusable(&storage, error.into()))?;
        let unreadable = relay
            .store
            .count_unreadable()
            .await
            .map_err(|error| unusable(&storage, error.into()))?;
        if let Some(warning) = describe_unreadable(unreadable) {
            tracing::warn!("{warning}");
        }

        let tls = Tls::start(&relay.config.https, &relay.store, &mut tasks).await?;
        tasks.spawn(upkeep::keep_up(relay.clone()));
        tasks.spawn(links::keep_erasing_keys(relay.clone()));
        tasks.spawn(removals::follow(relay.clone()));
        tasks.spawn(refill::after_each_loss(relay.clone()));
        if let Some(bulletins) = bulletins {
            tasks.spawn(cluster::follow(relay.clone(), bulletins));
        }
        if let Some(private) = private {
            tracing::info!(address = %private.local_addr()?, "serving metrics");
            let router = metrics::router(relay.clone(), tls.clone());
            tasks.spawn(listener::serve(
                private,
                None,
                router,
                relay.stopping.subscribe(),
            ));
        }
        tasks.spawn(listener::serve(
            socket,
            tls,
            routes::router(relay.clone()),
            relay.stopping.subscribe(),
        ));
        let init_link = first_token.map(|token| Link::Init(token).to_url(relay.url.as_str()));
        Ok(Self {
            relay,
            address,
            init_link,
            tasks,
            _alone: alone,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// With no slash at its end.
    pub fn url(&self) -> &str {
        self.relay.url.as_str().trim_end_matches('/')
    }

    /// For `agent-bridge init`, if there was no fleet at the start.
    pub fn init_link(&self) -> Option<&str> {
        self.init_link.as_deref()
    }

    /// Says goodbye to every member, lets the pages under way finish, and stores what is unwritten.
    pub async fn stop(mut self) -> anyhow::Result<()> {
        let relay = &self.relay;
        relay.stopping.send_replace(true);
        for fleet in relay.fleets() {
            fleet.with(|fleet| fleet.dismiss_everyone(relay::stopping()));
        }
        _ = timeout(STOP_STEP, relay.stopping.closed()).await;
        let stored = timeout(STOP_STEP, cluster::leave(relay)).await;
        self.tasks.shutdown().await;
        _ = timeout(Duration::from_secs(1), relay.store.close()).await;
        stored.map_err(|_| {
            anyhow!("stopped with the database out of reach; hosts will send their state again")
        })
    }
}

/// Two relays on one SQLite file would not hear of each other, and would both page.
pub(crate) fn claim_folder(storage: &Storage) -> anyhow::Result<File> {
    let folder = storage.folder()?;
    let file = File::create(folder.join("serve.lock")).with_context(|| {
        format!(
            "cannot write in {}; choose another folder with --data",
            folder.display()
        )
    })?;
    match file.try_lock() {
        Err(std::fs::TryLockError::WouldBlock) => Err(anyhow!(
            "another relay is using {}; stop it, or choose another folder with --data",
            folder.display()
        )),
        // Some network file systems have no locks.
        _ => Ok(file),
    }
}
