//! `pair`.

use super::{Common, parse_name, show};
use crate::device::pairing;
use crate::sys::home::Home;
use crate::uplink::joining::{Newcomer, host_name};
use crate::uplink::net::one_line;
use anyhow::Result;
use serde_json::json;

#[derive(clap::Args)]
pub struct Pair {
    /// A link from `agent-bridge invite device`, or from the app
    link: String,
    /// What others call this device [default: Terminal on HOST]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// Give up the keys that this terminal has
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    common: Common,
}

impl Pair {
    pub async fn run(self, home: &Home) -> Result<()> {
        let name = self
            .name
            .unwrap_or_else(|| format!("Terminal on {:.60}", host_name()));
        let who = Newcomer {
            name,
            replace: self.replace,
        };
        let (identity, id) =
            pairing::pair(home, &self.common.dialer(home)?, &self.link, &who).await?;
        let grant = identity.roster.member(&id)?.grant;
        let json = json!({ "fleet": identity.roster.fleet(), "device": id, "name": who.name, "grant": grant, "relay": identity.relay });
        show::print(self.common.json, json, || {
            format!(
                "Paired as \"{}\" ({}).\nNext: run `agent-bridge fleet`.",
                one_line(&who.name),
                show::grant(grant)
            )
        })
    }
}
