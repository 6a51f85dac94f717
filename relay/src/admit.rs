//! `beckon-relay admit`: a one-time link that makes one more fleet on a relay, running or not.

use crate::config::{Storage, web_url};
use crate::now;
use crate::output::say;
use crate::relay::unavailable;
use crate::store::{self, PUBLIC_URL, Store};
use anyhow::Context;
use beckon_protocol::Millis;
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::link::{self, Link};
use clap::Args;
use url::Url;

/// Time to pass a link on. One that is forgotten in a log or a chat must not make a fleet for a stranger.
const LIFETIME: Millis = 24 * 60 * 60 * 1000;

#[derive(Args)]
pub struct Admit {
    #[command(flatten)]
    pub(crate) storage: Storage,
    /// The URL by which hosts reach the relay [default: the one that it last served]
    #[arg(long, env = "BECKON_PUBLIC_URL", value_name = "URL", value_parser = web_url)]
    public_url: Option<Url>,
    /// Print {"init_url": LINK, "expires": TIME}
    #[arg(long)]
    json: bool,
}

impl Admit {
    pub async fn run(self) -> anyhow::Result<()> {
        let store = Store::open_existing(&self.storage).await?;
        let url = self.public_url.map(String::from).or(store.find_secret(PUBLIC_URL).await?);
        let url = url.context("this database does not say where its relay is; give --public-url")?;
        let token = link::init_token();
        let expires = now() + LIFETIME;
        store.admit(&token, expires).await?;
        store.close().await;
        let link = Link::Init(token).to_url(&url);
        let text = match self.json {
            true => serde_json::json!({ "init_url": link, "expires": expires }).to_string(),
            false => format!(
                "Make another fleet with this line. It works once, for a day:\n\n  agent-bridge init '{link}'\n"
            ),
        };
        say(&text)
    }
}

/// For a relay that starts: the token for the first fleet, while there is none.
pub async fn first_token(store: &Store) -> store::Result<Option<String>> {
    let expires = now() + LIFETIME;
    store.end_endless_tokens(expires).await?;
    store.first_token(now(), expires).await
}

pub async fn check_in_time(store: &Store, token: &str) -> Result<(), Problem> {
    if store.token_expires(token).await.map_err(unavailable)?.is_some_and(|expires| expires < now()) {
        let message = "this link has expired; make a new one where the relay runs, with `beckon-relay admit`";
        return Err(Problem::new(Code::InviteExpired, message));
    }
    Ok(())
}
