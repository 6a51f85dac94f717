//! `agent-bridge upgrade`: puts the build that the owners have signed in this program's place.

use crate::ipc::{self, Client, control};
use crate::sys::home::Home;
use crate::sys::log::OrLog;
use crate::sys::output::{say, tame_json};
use crate::sys::program;
use crate::sys::runtime::block_on;
use crate::uplink::membership::Membership;
use crate::uplink::net::{Dialer, Relay, one_line};
use anyhow::{Context, Result, ensure};
use beckon_protocol::roster::Build;
use hyper::Method;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

const UNCHANGED: &str = "nothing was installed";

pub fn command(home: &Home, as_json: bool) -> Result<()> {
    let place = ipc::program_path().context("cannot find this program's file")?;
    let (build, program) = block_on(fetch(home))?;
    if let Some(program) = &program {
        replace(place, program).context(UNCHANGED)?;
    }
    // Runs and open requests are on the disk, and each waiting hook finds the next daemon by itself.
    if Client::find(home)?.is_some() && (program.is_some() || !ipc::status::fetch(home)?.is_current)
    {
        control::restart(home)?;
    }
    let version = one_line(&build.version);
    say(&match (as_json, program.is_some()) {
        (true, upgraded) => {
            tame_json(&serde_json::json!({ "upgraded": upgraded, "build": build }).to_string())
        }
        (false, true) => format!(
            "Installed the fleet's build of {version} in {}, in place of {}.",
            place.display(),
            env!("CARGO_PKG_VERSION")
        ),
        (false, false) => format!("This is the fleet's build of {version} already."),
    })
}

/// With its bytes, unless it is this very program.
async fn fetch(home: &Home) -> Result<(Build, Option<Vec<u8>>)> {
    let mut host = Membership::require(home)?;
    let mut relay = Relay::new(&Dialer::new(home), &host.relay)?;
    host.sign_in(&mut relay).await?;
    Membership::save_roster(home, &host.roster).or_log("save the roster");
    let platform = program::platform();
    let build = host.roster.latest_build(platform).cloned().with_context(|| {
        format!("no owner has published a build for {platform}; one of them runs `agent-bridge publish FILE`")
    })?;
    if program::own_hash()? == build.sha256 {
        return Ok((build, None));
    }
    let mut bytes = Vec::new();
    for part in 0..build.parts() {
        let route = format!(
            "fleets/{}/builds/{}/{part}",
            host.roster.fleet(),
            build.sha256
        );
        bytes.extend(
            relay
                .call(Method::GET, &route, Vec::new())
                .await
                .context(UNCHANGED)?
                .body,
        );
        if bytes.len() as u64 > build.bytes {
            break;
        }
    }
    ensure!(
        Build::hash_of(&bytes) == build.sha256,
        "{UNCHANGED}: the download does not have the SHA-256 hash that an owner signed; publish it again, and check who runs the relay"
    );
    Ok((build, Some(bytes)))
}

/// By a rename, once it has been seen to run here.
fn replace(place: &Path, program: &[u8]) -> Result<()> {
    let folder = place.parent().context("this program is in no folder")?;
    let unwritable = || {
        format!(
            "cannot write in {}; run this as its owner",
            folder.display()
        )
    };
    let mut draft = tempfile::Builder::new()
        .prefix(".agent-bridge-")
        .tempfile_in(folder)
        .with_context(unwritable)?;
    draft.write_all(program).with_context(unwritable)?;
    draft
        .as_file()
        .set_permissions(Permissions::from_mode(0o755))?;
    draft.as_file().sync_all()?;
    // A file that is open for writing cannot be run.
    let draft = draft.into_temp_path();
    let runs = Command::new(&draft)
        .arg("--version")
        .output()
        .is_ok_and(|output| output.status.success());
    ensure!(
        runs,
        "that build cannot run here; an owner can publish a static one"
    );
    draft.persist(place).with_context(unwritable)
}
