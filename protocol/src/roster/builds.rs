//! The bridge binaries that owners have signed for, and the line that installs one.

use super::Roster;
use crate::ids::{self, MemberId};
use serde::{Deserialize, Serialize};

/// As `uname -s` and `uname -m` print them.
pub const PLATFORMS: [&str; 4] = [
    "Linux-x86_64",
    "Linux-aarch64",
    "Darwin-arm64",
    "Darwin-x86_64",
];
/// Ten times a release build.
pub const MAX_BUILD_BYTES: u64 = 128 * 1024 * 1024;
/// A build travels and is stored in parts of this size, which is within nginx's default limit on a body.
pub const BUILD_PART_BYTES: usize = 512 * 1024;
/// For each platform, so that a line in a CI secret outlasts an upgrade or two.
const BUILDS_KEPT: usize = 3;

/// Its arguments are the address of the fleet's builds, a host's link, and `PLATFORM=SHA256` for each build. It has no
/// single quote and no backslash, so every shell takes it the same way between single quotes.
pub const INSTALL_SCRIPT: &str = concat!(
    r#"no() { echo "Nothing was installed: $1" >&2; exit 1; }; "#,
    r#"PATH=$PATH:/usr/bin:/bin; p=$(uname -s)-$(uname -m); h=; "#,
    r#"for b; do case $b in "$p"=*) h=${b#*=};; esac; done; "#,
    r#"[ "$h" ] || no "there is no binary for $p; an owner adds one with agent-bridge publish FILE"; "#,
    r#"t=$HOME/.agent-bridge.$$; drop() { rm -f "$t"; }; trap drop EXIT; trap "exit 1" HUP INT TERM; "#,
    r#"curl -fsS --max-filesize 134217728 -o "$t" "$1/$h"; case $? in 0) ;; "#,
    r#"22) no "the relay did not give that build; an owner runs agent-bridge publish, and makes a new line";; "#,
    r#"*) no "the download failed or was cut short; try again";; esac; "#,
    r#"s=$({ sha256sum || shasum -a 256 || openssl dgst -sha256 -r; } <"$t" 2>/dev/null) || no "no SHA-256 tool was found"; "#,
    r#"[ "${s%% *}" = "$h" ] || no "the download does not have the SHA-256 hash that an owner signed"; "#,
    r#"chmod 755 "$t" && "$t" --version || no "that binary cannot run here; an owner can publish a static build"; "#,
    r#"b=$HOME/.local/bin; mkdir -p "$b" && mv "$t" "$b/agent-bridge" && BECKON_JOIN=$2 "$b/agent-bridge" setup"#,
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Build {
    pub platform: String,
    pub version: String,
    /// In hexadecimal, as `sha256sum` prints it.
    pub sha256: String,
    pub bytes: u64,
}

impl Build {
    pub fn hash_of(program: &[u8]) -> String {
        ids::hex(ring::digest::digest(&ring::digest::SHA256, program).as_ref())
    }

    pub fn parts(&self) -> u64 {
        self.bytes.div_ceil(BUILD_PART_BYTES as u64)
    }
}

impl Roster {
    /// Newest first. A build counts only while its signer is an owner, so removing a stolen device voids what it signed.
    fn builds_for(&self, platform: &str) -> impl Iterator<Item = &Build> {
        let counts = move |(signer, build): &&(MemberId, Build)| {
            build.platform == platform && self.is_owner(signer)
        };
        self.builds
            .iter()
            .rev()
            .filter(counts)
            .map(|(_, build)| build)
    }

    pub fn latest_build(&self, platform: &str) -> Option<&Build> {
        self.builds_for(platform).next()
    }

    pub fn latest_builds(&self) -> impl Iterator<Item = &Build> {
        PLATFORMS
            .into_iter()
            .filter_map(|platform| self.latest_build(platform))
    }

    /// Those that the relay keeps.
    pub fn kept_builds(&self) -> impl Iterator<Item = &Build> {
        PLATFORMS
            .into_iter()
            .flat_map(|platform| self.builds_for(platform).take(BUILDS_KEPT))
    }

    /// None until a build is published.
    pub fn install_line(&self, relay: &str, link: &str) -> Option<String> {
        self.latest_builds().next()?;
        let source = format!("{relay}/v1/fleets/{}/builds", self.fleet());
        let builds = self
            .latest_builds()
            .map(|build| format!("{}={}", build.platform, build.sha256));
        let words = [source, link.to_owned()].into_iter().chain(builds);
        let quoted: Vec<_> = words
            .map(|word| format!("'{}'", word.replace('\'', "%27").replace('\\', "%5C")))
            .collect();
        Some(format!("sh -c '{INSTALL_SCRIPT}' sh {}", quoted.join(" ")))
    }
}
