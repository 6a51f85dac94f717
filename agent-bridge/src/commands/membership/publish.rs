//! `publish`: putting bridge binaries on the relay, and signing their hashes into the roster.

use super::authority::{Access, Authority};
use super::show;
use crate::sys::clock::relay_now;
use crate::sys::home::Home;
use crate::sys::log::complain;
use crate::sys::program;
use crate::uplink::net::one_line;
use anyhow::{Result, ensure};
use beckon_protocol::roster::{BUILD_PART_BYTES, Build};
use hyper::Method;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Publish {
    /// agent-bridge programs, one for each platform [default: this one]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    access: Access,
}

impl Publish {
    pub async fn run(mut self, home: &Home) -> Result<()> {
        if self.files.is_empty() {
            self.files.push(program::own_file()?);
        }
        let mut builds: Vec<(Build, Vec<u8>)> = Vec::new();
        for path in &self.files {
            let (build, bytes) = program::read_build(path)?;
            ensure!(
                builds
                    .iter()
                    .all(|(other, _)| other.platform != build.platform),
                "two of those files are for {}; give one for each platform",
                build.platform
            );
            builds.push((build, bytes));
        }
        let mut authority = self.access.sign_in(home).await?;
        for (build, bytes) in &builds {
            publish(&mut authority, build, bytes).await?;
        }
        let builds: Vec<_> = builds.into_iter().map(|(build, _)| build).collect();
        show::print(self.access.common.json, json!({ "builds": builds }), || {
            let line = |build: &Build| {
                format!(
                    "Published {} for {}, with SHA-256 {}.\n",
                    one_line(&build.version),
                    build.platform,
                    build.sha256
                )
            };
            builds.iter().map(line).collect::<String>()
                + "Hosts take it with `agent-bridge upgrade`."
        })
    }
}

/// The relay has all of it before any member hears of it.
async fn publish(authority: &mut Authority<'_>, build: &Build, bytes: &[u8]) -> Result<()> {
    for (number, part) in bytes.chunks(BUILD_PART_BYTES).enumerate() {
        authority
            .relay
            .call(
                Method::PUT,
                &format!("builds/{}/{number}", build.sha256),
                part.to_vec(),
            )
            .await?;
    }
    authority
        .change(|roster, key| {
            if roster.latest_build(&build.platform) != Some(build) {
                roster.publish(key, build.clone(), relay_now())?;
            }
            Ok(())
        })
        .await
}

/// For a new fleet, which works without it.
pub async fn publish_own(authority: &mut Authority<'_>) {
    let published = async {
        let (build, bytes) = program::read_build(&program::own_file()?)?;
        publish(authority, &build, &bytes).await
    };
    if let Err(error) = published.await {
        complain(&format!(
            "the relay has no program to give to new hosts ({error:#}); run `agent-bridge publish` later"
        ));
    }
}
