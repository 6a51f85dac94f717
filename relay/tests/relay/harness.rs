//! Verbs for the stories. Everything waits on a condition, with one generous deadline.

mod database;
mod member;
mod pooler;
mod push;
mod relay;

pub use database::Database;
pub use member::{Connection, Fleet, Member, envelope, now, opaque, padded};
pub use pooler::Pooler;
pub use push::PushService;
pub use relay::{Api, Relay};

use std::time::Duration;

pub const DEADLINE: Duration = Duration::from_secs(60);

pub fn id<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

pub async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match check().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(25)).await,
            }
        }
    };
    tokio::time::timeout(DEADLINE, poll)
        .await
        .unwrap_or_else(|_| panic!("it never happened that {what}"))
}

fn free_port() -> u16 {
    // Below the range that the kernel hands to clients, so it stays free across a restart.
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..30_000));
    ports
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

fn signal(child: &std::process::Child, name: &str) {
    std::process::Command::new("sh")
        .args(["-c", &format!("kill -{name} {}", child.id())])
        .status()
        .unwrap();
}

/// A relay with one fleet, an owner's phone that takes pushes, and a host.
pub struct World {
    pub relay: Relay,
    pub push: PushService,
    pub fleet: Fleet,
    pub phone: Member,
    pub host: Member,
    pub database: Database,
}

impl World {
    pub async fn start(database: Database, flags: &[&str]) -> Self {
        let push = PushService::start().await;
        let relay = Relay::start(&database, &[&["--push-origin", &push.url], flags].concat()).await;
        let mut fleet = Fleet::found(&relay, &relay.init_token()).await;
        let (phone, host) = (
            fleet.add_device(beckon_protocol::roster::Role::Owner).await,
            fleet.add_host().await,
        );
        push.subscribe(&phone, "phone").await;
        Self {
            relay,
            push,
            fleet,
            phone,
            host,
            database,
        }
    }
}
