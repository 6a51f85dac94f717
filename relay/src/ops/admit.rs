//! `beckon-relay admit`: a one-time link that makes one more fleet on a relay, running or not.

use crate::config::{Storage, web_url};
use crate::now;
use crate::ops::output::say;
use crate::store::{ADMISSION_LIFETIME, Store};
use anyhow::Context;
use beckon_protocol::roster::link::{self, Link};
use clap::Args;
use url::Url;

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
        let url = self
            .public_url
            .map(String::from)
            .or(store.public_url().await?);
        let url =
            url.context("this database does not say where its relay is; give --public-url")?;
        let token = link::init_token();
        let expires = now() + ADMISSION_LIFETIME;
        store.admit(&token, expires).await?;
        store.close().await;
        let link = Link::Init(token).to_url(&url);
        let text = match self.json {
            true => serde_json::json!({ "init_url": link, "expires": expires }).to_string(),
            false => format!(
                "Make another fleet with this line. It works once, for a day:\n\n  agent-bridge setup '{link}'\n\n\
                 A script that wants only the fleet runs this in its place:\n\n  agent-bridge init '{link}'\n"
            ),
        };
        say(&text)
    }
}
