//! `replace-recovery-key`. Once the relay may have taken the new key, it is shown whatever else goes wrong.

use super::authority::Access;
use super::{members, show};
use crate::sys::clock::relay_now;
use crate::sys::home::Home;
use crate::sys::log::log;
use crate::uplink::net::Error;
use anyhow::Result;
use beckon_protocol::api::Code;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::link::RecoveryKey;
use serde_json::json;

#[derive(clap::Args)]
pub struct Replace {
    #[command(flatten)]
    access: Access,
}

impl Replace {
    pub async fn run(self, home: &Home) -> Result<()> {
        let mut authority = self.access.with_recovery_key(home).await?;
        let fleet = authority.roster.fleet().clone();
        let seed = Seed::random();
        let new = Keyring::new(&seed);
        let key = RecoveryKey {
            fleet: fleet.clone(),
            seed,
        }
        .to_text();
        let had_builds = authority.roster.latest_builds().count();
        let replaced = authority
            .change(|roster, old| Ok(roster.replace_recovery(old, new.keys(), relay_now())?))
            .await;
        if let Err(error) = replaced {
            let code = error.downcast_ref::<Error>().map(Error::code);
            if matches!(code, Some(None | Some(Code::Unavailable))) {
                log(&format!(
                    "The relay may or may not have taken this new recovery key. Keep both, and see which of them \
                     `agent-bridge members` accepts:\n\n   {key}\n"
                ));
            }
            return Err(error);
        }
        let as_json = self.access.common.json;
        show::print_without_fail(
            as_json,
            json!({ "recovery_key": key, "fleet": fleet }),
            show::new_recovery_key(&key),
        )?;
        if authority.roster.latest_builds().count() < had_builds {
            log(
                "The builds that the old key signed no longer count. Run `agent-bridge publish` for new install lines.",
            );
        }
        if as_json {
            return Ok(());
        }

        authority
            .relay
            .sign_in(&new, &fleet, None)
            .await
            .map_err(|error| anyhow::anyhow!("the key is replaced, but {error}"))?;
        authority.key = new;
        let waiting = members::unconfirmed(&mut authority).await?;
        let open_invites = members::left_open(&members::rows_after_change(&mut authority).await?);
        let rest = show::changed("", &waiting) + &show::left_open(&open_invites);
        if rest.is_empty() {
            Ok(())
        } else {
            crate::sys::output::say(&format!("\n{}", rest.trim_start()))
        }
    }
}
