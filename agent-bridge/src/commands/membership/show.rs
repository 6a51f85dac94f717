//! What the fleet's commands print. Names are other members' text, and are made harmless here.

use super::members::Row;
use crate::sys::log::log;
use crate::sys::output::{say, tame_json};
use crate::uplink::net::{Target, one_line};
use anyhow::{Result, anyhow};
use beckon_protocol::Millis;
use beckon_protocol::roster::{Grant, Role};
use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};
use std::io::{self, IsTerminal, Write};

/// Of an id: unique in any fleet, in practice.
const SHORT_ID: usize = 10;
/// Where a relay listens unless it is told otherwise.
const USUAL_PORT: u16 = 8787;

pub fn print(as_json: bool, json: serde_json::Value, text: impl FnOnce() -> String) -> Result<()> {
    say(&if as_json {
        tame_json(&json.to_string())
    } else {
        text()
    })
}

/// For what exists nowhere else: if standard output does not take it, standard error gets it.
pub fn print_without_fail(as_json: bool, json: serde_json::Value, text: String) -> Result<()> {
    let text = if as_json {
        tame_json(&json.to_string())
    } else {
        text
    };
    writeln!(io::stdout(), "{text}").map_err(|error| {
        log(&text);
        anyhow!("cannot write the output: {error}; the key is in force, so save the recovery key from above")
    })
}

pub fn founded(name: &str, recovery_key: &str, link: &str, relay: &Target) -> String {
    format!(
        "Made a fleet, with this host in it as \"{name}\".\n\n\
         1. Save this recovery key in a password manager. It is shown only now, and controls the whole fleet:\n\n   \
         {recovery_key}\n\n\
         2. Open this link and tap Pair. It works once, for an hour; `agent-bridge invite device` makes another:\n\n   \
         {link}\n\n{phone}\n\n\
         3. Run `agent-bridge install`, then start your agent as usual.",
        name = one_line(name),
        phone = for_a_phone(link, Role::Owner, relay, io::stdout().is_terminal()),
    )
}

pub fn invited(granted: Grant, expires: Millis, link: &str, relay: &Target) -> String {
    let until = time(expires);
    let reach = if relay.is_loopback() {
        "\nIt names localhost, so it works on this machine only."
    } else {
        ""
    };
    match granted {
        Grant::Device { role, .. } => format!(
            "{}\n\nOpen the link and tap Pair ({}). It works once, until {until}; keep it secret until then.",
            for_a_phone(link, role, relay, io::stderr().is_terminal()),
            grant(granted),
        ),
        Grant::Host => format!(
            "On a host that has agent-bridge, run `agent-bridge setup LINK`, or `agent-bridge join LINK` to join and do no more.\n\
  It works once, until {until}.{reach}"
        ),
        Grant::Hosts { cap } => format!(
            "In each sandbox that has agent-bridge, run `BECKON_JOIN=LINK agent-bridge run -- COMMAND`.\n\
             It admits up to {cap} hosts at a time, until {until}.{reach}"
        ),
    }
}

pub fn install_line(line: Option<&str>) -> String {
    match line {
        Some(line) => format!("This line installs agent-bridge on a new host, joins the fleet and adds the hooks:\n\n{}", beckon_redact::text::printable(line)),
        None => "Run `agent-bridge publish` once, and you also get a line that installs agent-bridge from the relay.".to_owned(),
    }
}

pub fn reaches_phones(relay: &Target) -> bool {
    relay.tls && !relay.is_loopback()
}

/// `then` are the commands to run once the relay has its new address.
pub fn how_to_reach_phones(relay: &Target, then: &[&str]) -> String {
    let listen = if relay.port == USUAL_PORT {
        String::new()
    } else {
        format!("--listen 127.0.0.1:{} ", relay.port)
    };
    format!(
        "A real phone needs HTTPS under a name that stays the same.\n   \
         With no domain of your own, Tailscale Funnel gives you one:\n\n     \
         tailscale funnel --bg {port}    # prints https://NAME.ts.net\n     \
         beckon-relay serve {listen}--public-url https://NAME.ts.net    # in place of the running relay\n     \
         {then}",
        port = relay.port,
        then = then.join("\n     "),
    )
}

/// A QR code, or why a phone could not use one.
fn for_a_phone(link: &str, role: Role, relay: &Target, in_colour: bool) -> String {
    if reaches_phones(relay) {
        return qr_code(link, in_colour);
    }
    let works = if relay.is_loopback() {
        "The link works in a browser on this machine. "
    } else {
        ""
    };
    let invite = format!("agent-bridge invite device --role {}", role_name(role));
    format!(
        "   {works}{}",
        how_to_reach_phones(relay, &["agent-bridge relay https://NAME.ts.net", &invite])
    )
}

pub fn qr_code(link: &str, in_colour: bool) -> String {
    let Ok(code) = QrCode::with_error_correction_level(link, EcLevel::L) else {
        return String::new();
    };
    // White on black is forced where it can be, so that a light theme does not invert the code.
    let (on, off) = if in_colour {
        ("\x1b[97;40m", "\x1b[0m")
    } else {
        ("", "")
    };
    let picture = code
        .render()
        .dark_color(Dense1x2::Light)
        .light_color(Dense1x2::Dark)
        .build();
    picture
        .lines()
        .map(|line| format!("   {on}{line}{off}"))
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn table(rows: &[Row]) -> String {
    let cells = |row: &Row| {
        let kind = match (row.expires, row.grant.is_device()) {
            (Some(_), _) => "invite",
            (None, true) => "device",
            (None, false) => "host",
        };
        let what = if kind == "host" {
            "-".to_owned()
        } else {
            grant(row.grant)
        };
        [
            row.id.as_str().chars().take(SHORT_ID).collect(),
            kind.to_owned(),
            what,
            state(row),
            match &row.person {
                Some(person) => format!("{}: {}", one_line(person), one_line(&row.name)),
                None => one_line(&row.name),
            },
        ]
    };
    let heading = ["ID", "KIND", "ROLE", "STATE", "NAME"].map(str::to_owned);
    let lines: Vec<_> = std::iter::once(heading)
        .chain(rows.iter().map(cells))
        .collect();
    let [a, b, c, d] = [0, 1, 2, 3].map(|column| {
        lines
            .iter()
            .map(|line| line[column].len())
            .max()
            .unwrap_or(0)
    });
    // The name is last, so that no name can pass for another column.
    let line = |[id, kind, role, state, name]: &[String; 5]| {
        format!("{id:a$}  {kind:b$}  {role:c$}  {state:d$}  {name}")
    };
    lines.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn changed(news: &str, unconfirmed: &[Row]) -> String {
    if unconfirmed.is_empty() {
        return news.to_owned();
    }
    let hosts = table(unconfirmed);
    format!(
        "{news}\nThe relay enforces it now. These hosts are yet to confirm, and will when they next connect:\n{hosts}"
    )
}

pub fn left_open(invites: &[Row]) -> String {
    if invites.is_empty() {
        return String::new();
    }
    format!(
        "\n\nThese invites still admit hosts, and a former owner or recovery key made them. \
         `agent-bridge remove ID` revokes one, and removes its sandboxes:\n{}",
        table(invites)
    )
}

pub fn may_come_back(invite: &Row) -> String {
    format!(
        "\nIt can join again with the same link. To keep it out, revoke the invite {}, which removes all of its \
         sandboxes: `agent-bridge remove {:.SHORT_ID$}`.",
        who(invite),
        invite.id
    )
}

pub fn new_recovery_key(key: &str) -> String {
    format!(
        "Replaced the recovery key. Save the new one in a password manager. It is shown only now:\n\n   {key}\n\n\
         The old key signs nothing and reads nothing new. If it had leaked, look through `agent-bridge members`, \
         and remove whatever you do not know."
    )
}

pub fn who(row: &Row) -> String {
    format!("\"{}\" ({:.SHORT_ID$})", one_line(&row.name), row.id)
}

pub fn grant(grant: Grant) -> String {
    match grant {
        Grant::Device { role, steer: true } => format!("{}, steer", role_name(role)),
        Grant::Device { role, steer: false } => role_name(role).to_owned(),
        Grant::Host => "one host".to_owned(),
        Grant::Hosts { cap } => format!("{cap} hosts"),
    }
}

fn role_name(role: Role) -> &'static str {
    match role {
        Role::Owner => "owner",
        Role::Approver => "approver",
        Role::Viewer => "viewer",
    }
}

fn state(row: &Row) -> String {
    match (&row.contact, row.expires, row.joined) {
        (Some(contact), ..) if contact.online => "online".to_owned(),
        (Some(contact), ..) => contact.since.map_or("never seen".to_owned(), |at| {
            format!("away since {}", time(at))
        }),
        (_, Some(at), _) => {
            format!(
                "{} {}",
                if at < crate::sys::clock::relay_now() {
                    "expired"
                } else {
                    "expires"
                },
                time(at)
            )
        }
        (.., joined) => joined
            .map(|at| format!("joined {}", time(at)))
            .unwrap_or_default(),
    }
}

fn time(at: Millis) -> String {
    let at = i64::try_from(at)
        .ok()
        .and_then(|at| jiff::Timestamp::from_millisecond(at).ok());
    at.map_or("?".to_owned(), |at| {
        at.to_zoned_datetime(jiff::tz::TimeZone::system())
            .strftime("%F %R")
            .to_string()
    })
}
