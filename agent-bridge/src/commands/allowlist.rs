//! `allowlist`: what to add to a sandbox's rules so that the bridge gets out. It contacts nothing.

use crate::sys::home::Home;
use crate::sys::output::{say, tame_json};
use crate::uplink::joining;
use crate::uplink::membership::Membership;
use crate::uplink::net::{Target, relay_url};
use anyhow::{Context, Result, ensure};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Args {
    /// The relay's address, or a link to it [default: this host's relay, else BECKON_JOIN]
    relay: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, PartialEq, Serialize)]
struct Lines {
    domain: String,
    port: u16,
    sandbox_runtime: String,
    squid: Vec<String>,
    dev_container: String,
}

pub fn run(args: Args, home: &Home) -> Result<()> {
    let relay = match args.relay {
        Some(relay) => Some(relay),
        None => Membership::load(home)?
            .map(|host| host.relay)
            .or_else(joining::link_in_environment),
    };
    let relay = relay
        .context("this host is in no fleet; name the relay, as in `agent-bridge allowlist URL`")?;
    let lines = lines(&Target::parse(&relay_url(&relay)?)?)?;
    let text = if args.json {
        tame_json(&serde_json::to_string(&lines)?)
    } else {
        lines.to_text()
    };
    say(&text)
}

fn lines(target: &Target) -> Result<Lines> {
    let host = &target.host;
    let port = target.port;
    // A URL's host may hold `$`, `"` and more, and these lines are pasted into a shell script.
    let is_plain = host
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte));
    ensure!(
        is_plain,
        "the relay's host name has characters that no domain has; check the address"
    );
    let is_address = host.parse::<std::net::IpAddr>().is_ok();
    let bracketed = if host.contains(':') {
        format!("[{host}]")
    } else {
        host.clone()
    };
    let mut squid = vec![format!(
        "acl beckon {} {host}",
        if is_address { "dst" } else { "dstdomain" }
    )];
    if port != 443 {
        squid.push(format!("acl SSL_ports port {port}"));
    }
    squid.push("http_access allow beckon".to_owned());
    Ok(Lines {
        domain: host.clone(),
        port,
        sandbox_runtime: format!("\"{bracketed}\""),
        squid,
        dev_container: if is_address {
            format!("ipset add allowed-domains {host}")
        } else {
            format!("\"{host}\" \\")
        },
    })
}

impl Lines {
    fn to_text(&self) -> String {
        let Self {
            domain,
            port,
            sandbox_runtime,
            squid,
            dev_container,
        } = self;
        let place = if dev_container.starts_with('"') {
            "in the `for domain in` list"
        } else {
            "after `ipset create`"
        };
        format!(
            "The bridge needs one way out: {domain}, port {port}.\n\n\
             sandbox-runtime: in ~/.srt-settings.json, add to network.allowedDomains\n  {sandbox_runtime}\n\n\
             Squid: in squid.conf, after any rule that demands a password and before `http_access deny all`\n  {}\n\n\
             Dev container: in .devcontainer/init-firewall.sh, {place}\n  {dev_container}",
            squid.join("\n  ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_for(text: &str) -> Result<Lines> {
        lines(&Target::parse(&relay_url(text)?)?)
    }

    #[test]
    fn a_link_gives_its_domain_and_keeps_its_secret() {
        let text = lines_for("https://Relay.example/beckon/#beckon-host.SECRET")
            .unwrap()
            .to_text();
        assert!(
            text.contains("\n  acl beckon dstdomain relay.example\n  http_access allow beckon\n"),
            "{text}"
        );
        assert!(!text.contains("SECRET"));
    }

    #[test]
    fn an_address_and_an_unusual_port_get_their_own_rules() {
        let lines = lines_for("https://192.0.2.7:8443").unwrap();
        assert_eq!(
            lines.squid[..2],
            ["acl beckon dst 192.0.2.7", "acl SSL_ports port 8443"]
        );
        assert_eq!(lines.dev_container, "ipset add allowed-domains 192.0.2.7");
    }

    #[test]
    fn no_host_name_becomes_shell_code() {
        assert!(lines_for("https://a$(id).example").is_err());
    }
}
