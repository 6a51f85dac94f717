//! What an operator monitors, on an address of its own: Prometheus metrics and health. Metrics are totals
//! over all fleets, and name no fleet, member or run.

use crate::edge::tls::Tls;
use crate::fleet::Census;
use crate::now;
use crate::relay::counters::{Counters, OUTCOMES, STATUS_CLASSES};
use crate::relay::{Relay, status};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;
use beckon_protocol::Millis;
use beckon_protocol::update::State::{Blocked, Done, Idle, Stalled, Working};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";
pub fn router(relay: Arc<Relay>, tls: Option<Tls>) -> Router {
    let (started, tls_for_health) = (now(), tls.clone());
    let metrics = async move |State(relay): State<Arc<Relay>>| {
        ([(header::CONTENT_TYPE, TEXT_FORMAT)], render(&relay, tls.as_ref(), started))
    };
    // From outside, a missing certificate shows by itself.
    let health = async move |relay: State<Arc<Relay>>| match tls_for_health.is_some_and(|tls| tls.expires() < now()) {
        true => (StatusCode::SERVICE_UNAVAILABLE, "the relay has no valid certificate; its log says why\n".to_owned()),
        false => status::health(relay).await,
    };
    Router::new().route("/metrics", get(metrics)).route("/healthz", get(health)).with_state(relay)
}

fn render(relay: &Relay, tls: Option<&Tls>, started: Millis) -> String {
    let mut census = Census::default();
    relay.fleets().iter().for_each(|fleet| fleet.with(|fleet| fleet.add_to(&mut census)));
    let mut page = Page::default();
    page.labelled("build_info", "The relay's version.", "version", [(env!("CARGO_PKG_VERSION"), 1)]);
    page.plain("start_time_seconds", "When this relay started.", started / 1000);
    page.plain("database_up", "Whether this relay can write to its database.", relay.journal.is_healthy().into());
    let losses = *relay.store.losses().borrow();
    page.plain("database_losses_total", "Times that the database lost changes which it had confirmed.", losses);
    page.plain("unreadable_rows", "Stored rows that cannot be read, and are kept.", relay.store.unreadable_rows());
    let damaged = relay.findings.damaged_rosters() as u64;
    page.plain("damaged_rosters", "Fleets whose stored roster has a gap or a fork.", damaged);
    if let Some(tls) = tls {
        page.plain("certificate_expiry_seconds", "When the certificate ends; 0 with none.", tls.expires() / 1000);
    }
    page.plain("fleets", "Fleets.", census.fleets);
    let hosts = [("online", census.hosts_online), ("offline", census.hosts_offline)];
    page.labelled("hosts", "Hosts, by whether they are in contact.", "state", hosts);
    page.plain("devices", "Paired devices.", census.devices);
    page.plain("pageable_devices", "Devices with a push subscription.", census.pageable_devices);
    page.plain("connections", "Hosts' and devices' connections to this relay.", census.connections);
    let states = [Working, Blocked, Idle, Stalled, Done].map(|state| state.as_str());
    let runs = states.map(|state| (state, census.runs.get(state).copied().unwrap_or(0)));
    page.labelled("runs", "Runs, by state.", "state", runs);
    page.plain("card_bytes", "The size of the sealed cards in memory.", census.card_bytes);
    let Counters { pushes, responses } = &relay.counters;
    let read = |counter: &AtomicU64| counter.load(Relaxed);
    let pushes = OUTCOMES.into_iter().zip(pushes.iter().map(read));
    page.labelled("pushes_total", "Pushes that this relay tried, by outcome.", "outcome", pushes);
    let responses = STATUS_CLASSES.into_iter().zip(responses.iter().map(read));
    page.labelled("http_responses_total", "Responses on the public address, by status.", "status", responses);
    page.0
}

/// Prometheus's text format. Every name and label is a constant, so nothing needs escaping.
#[derive(Default)]
struct Page(String);

impl Page {
    fn plain(&mut self, name: &str, help: &str, value: u64) {
        self.describe(name, help);
        self.0 += &format!("beckon_{name} {value}\n");
    }

    fn labelled(&mut self, name: &str, help: &str, label: &str, rows: impl IntoIterator<Item = (&'static str, u64)>) {
        self.describe(name, help);
        rows.into_iter().for_each(|(key, value)| self.0 += &format!("beckon_{name}{{{label}=\"{key}\"}} {value}\n"));
    }

    fn describe(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP beckon_{name} {help}\n# TYPE beckon_{name} {kind}\n");
    }
}
