//! The way to the relay, tried one step at a time. This runs inside the daemon, whose proxy and CAs are the
//! ones that count, and may differ from those of the shell that asks.

use crate::ipc::checks::{Check, Examination, RESTART};
use crate::sys::clock;
use crate::sys::home::Home;
use crate::sys::runfiles::timestamp;
use crate::uplink::membership::Membership;
use crate::uplink::net::{self, Dialer, Error, Relay, Step, one_line};
use crate::uplink::{joining, transport};
use beckon_protocol::MINUTE;
use beckon_protocol::Millis;
use beckon_protocol::api::Info;
use beckon_protocol::page::{Fate, Hold, PageView};
use std::time::{Duration, Instant};

/// A push service answers within a second or two.
const PAGE_WITHIN: Duration = Duration::from_secs(10);
const PAGE_POLL: Duration = Duration::from_millis(250);

/// The checks up to the first that fails. `pageable` is how many devices pages reach, if known.
pub async fn check(home: Home, pageable: Option<u32>, asked: Examination) -> Vec<Check> {
    let mut checks = Vec::new();
    if let Err(failed) = walk(&home, &mut checks, pageable, asked.test_page).await {
        checks.push(failed);
        if asked.environment != net::environment() {
            let cause = "it was started with other proxy or CA variables than this shell has";
            checks.push(Check::warning(
                "daemon",
                format!("{cause}; to give it these, {RESTART}"),
            ));
        }
    }
    checks
}

async fn walk(
    home: &Home,
    checks: &mut Vec<Check>,
    pageable: Option<u32>,
    test_page: bool,
) -> Result<(), Check> {
    // Where the join itself is what fails, its step is the one to name.
    if let Some(link) = joining::unused_link(home) {
        let named = |error: anyhow::Error| {
            error
                .downcast::<Error>()
                .map_or_else(|e| Check::failed("fleet", e), Check::from)
        };
        joining::join_unattended(home, &link).await.map_err(named)?;
    }
    let mut host = Membership::require(home).map_err(|error| Check::failed("fleet", error))?;
    checks.push(Check::ok(
        "fleet",
        format!(
            "host {:.10}, with its relay at {}",
            host.keyring().id(),
            host.relay
        ),
    ));
    let mut relay = Relay::new(&Dialer::new(home), &host.relay)?;
    reach(&mut relay, checks).await?;
    checks.extend(skew(clock::relay_lead()));

    checks.push(match transport::probe(&relay).await {
        Ok(()) => Check::ok("upgrade", "a WebSocket gets through"),
        Err(error) => Check::warning(
            "upgrade",
            format!("{error}; long polling is used instead, and does all the same"),
        ),
    });
    host.sign_in(&mut relay).await?;
    checks.push(Check::ok(
        "sign-in",
        "the relay knows this host, and their rosters agree",
    ));

    checks.push(match pageable {
        Some(0) => Check::warning("push", NOBODY),
        Some(1) => Check::ok("push", "1 device can be paged"),
        Some(count) => Check::ok("push", format!("{count} devices can be paged")),
        None => Check::warning(
            "push",
            "the daemon is not connected yet, so it has not heard who can be paged; try again",
        ),
    });
    // A relay that cannot say is no fault of this host's.
    if let Ok(absent) = relay.get::<Vec<Millis>>("hosts/absent").await {
        checks.extend(other_hosts(&absent));
    }
    if test_page {
        checks.push(
            page(&mut relay)
                .await
                .unwrap_or_else(|error| Check::failed("test page", error)),
        );
    }
    Ok(())
}

/// Under a minute may be the time that the relay's answer took.
fn skew(relay_lead: i64) -> Option<Check> {
    let millis = relay_lead.unsigned_abs();
    if millis < MINUTE {
        return None;
    }
    let minutes = (millis + MINUTE / 2) / MINUTE;
    let amount = match (minutes / 60, minutes % 60) {
        (0, minutes) => format!("{minutes} min"),
        (hours, 0) => format!("{hours} h"),
        (hours, minutes) => format!("{hours} h {minutes} min"),
    };
    let side = if relay_lead > 0 { "behind" } else { "ahead of" };
    let fix = "links go by the relay's, but times shown for this host's runs may be off; set the clock that is wrong";
    Some(Check::warning(
        "clock",
        format!("this host's clock is {amount} {side} the relay's; {fix}"),
    ))
}

/// `absent` has, for each other host that is out of contact, since when. A host is not told their names.
fn other_hosts(absent: &[Millis]) -> Option<Check> {
    let since = timestamp(*absent.iter().max()?);
    let which = match absent.len() {
        1 => format!("1 other host is out of contact, since {since}"),
        count => format!("{count} other hosts are out of contact, the latest since {since}"),
    };
    let fix =
        "Members in the app says which; wake it and run `agent-bridge doctor` there, or remove it";
    Some(Check::warning("hosts", format!("{which}; {fix}")))
}

const NOBODY: &str = "no device can be paged; pair one (`agent-bridge invite device`) and turn on notifications in the app";

/// One request makes every step up to the relay. Those before the one that it names have passed.
async fn reach(relay: &mut Relay, checks: &mut Vec<Check>) -> Result<(), Check> {
    let target = relay.target().clone();
    let proxy = relay.target().proxy()?;
    let name = &target.host;
    let mut steps = match &proxy {
        Some(proxy) => vec![(
            Step::Proxy,
            format!("{proxy} lets {name} through, and resolves it"),
        )],
        None => vec![
            (Step::Dns, format!("{name} has an address")),
            (
                Step::Connect,
                format!("port {} answers, with no proxy", target.port),
            ),
        ],
    };
    steps.extend(
        target
            .tls
            .then(|| (Step::Tls, format!("the certificate of {name} is trusted"))),
    );
    steps.push((
        Step::Http,
        "it answers, and speaks this bridge's protocol".to_owned(),
    ));
    let reached = relay.check().await;
    if reached.is_ok()
        && let Ok(Info {
            release: Some(release),
            ..
        }) = relay.get("info").await
        && let Some((_, detail)) = steps.last_mut()
    {
        *detail = format!(
            "version {} answers, and speaks this bridge's protocol",
            one_line(&release)
        );
    }
    let passed = |(step, _): &(Step, String)| {
        reached
            .as_ref()
            .err()
            .is_none_or(|error| *step < error.step)
    };
    checks.extend(
        steps
            .into_iter()
            .take_while(passed)
            .map(|(step, detail)| Check::ok(step_name(step), detail)),
    );
    if !target.tls && !target.is_loopback() && reached.is_ok() {
        checks.push(Check::warning(
            "tls",
            "the relay is on plain HTTP, where no phone can pair; put it behind HTTPS",
        ));
    }
    Ok(reached?)
}

async fn page(relay: &mut Relay) -> Result<Check, Error> {
    let mut pages: Vec<PageView> = relay.post("pages/test", &serde_json::json!({})).await?;
    let deadline = Instant::now() + PAGE_WITHIN;
    let on_its_way =
        |page: &PageView| matches!(page.fate, Fate::Held { why, .. } if why != Hold::Unsubscribed);
    while pages.iter().any(on_its_way) && Instant::now() < deadline {
        tokio::time::sleep(PAGE_POLL).await;
        for latest in relay.get::<Vec<PageView>>("pages").await? {
            for page in pages.iter_mut().filter(|page| page.id == latest.id) {
                page.fate = latest.fate.clone();
            }
        }
    }
    let taken = pages
        .iter()
        .filter(|page| matches!(page.fate, Fate::Accepted | Fate::Received))
        .count();
    let trouble = pages.iter().find_map(|page| match &page.fate {
        Fate::Failed { reason } => Some(format!(
            "the push service refused ({}); open the app on that device",
            one_line(reason)
        )),
        _ => on_its_way(page).then(|| {
            "the push service has not taken it yet; check the relay's own way out".to_owned()
        }),
    });
    let sent = format!("sent to {taken} of {} devices", pages.len());
    Ok(match (taken, trouble) {
        (0, trouble) => Check::failed("test page", trouble.as_deref().unwrap_or(NOBODY)),
        (_, Some(trouble)) => {
            Check::warning("test page", format!("{sent}; for another, {trouble}"))
        }
        (_, None) => Check::ok("test page", sent),
    })
}

fn step_name(step: Step) -> &'static str {
    match step {
        Step::Address => "address",
        Step::Dns => "dns",
        Step::Connect => "connect",
        Step::Proxy => "proxy",
        Step::Tls => "tls",
        Step::Http => "relay",
        Step::Upgrade => "upgrade",
        Step::SignIn => "sign-in",
        Step::Roster => "roster",
    }
}

impl From<Error> for Check {
    fn from(error: Error) -> Self {
        Self::failed(step_name(error.step), error)
    }
}
