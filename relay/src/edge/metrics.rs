//! What an operator monitors, on an address of its own: Prometheus metrics and health. Metrics are totals
//! over all fleets, and name no fleet, member or run.

use crate::edge::tls::Tls;
use crate::fleet::Census;
use crate::now;
use crate::relay::counters::Label;
use crate::relay::{Relay, status};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;
use beckon_protocol::Millis;
use beckon_protocol::update::State::{Blocked, Done, Idle, Stalled, Working};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use std::sync::Arc;

const TEXT_FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn router(relay: Arc<Relay>, tls: Option<Tls>) -> Router {
    let started = now();
    let tls_for_health = tls.clone();
    let metrics = async move |State(relay): State<Arc<Relay>>| {
        (
            [(header::CONTENT_TYPE, TEXT_FORMAT)],
            render(&relay, tls.as_ref(), started),
        )
    };
    // From outside, a missing certificate shows by itself.
    let health = async move |relay: State<Arc<Relay>>| match tls_for_health
        .is_some_and(|tls| tls.expires() < now())
    {
        true => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the relay has no valid certificate; its log says why\n".to_owned(),
        ),
        false => status::health(relay).await,
    };
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(health))
        .with_state(relay)
}

fn render(relay: &Relay, tls: Option<&Tls>, started: Millis) -> String {
    let mut census = Census::default();
    for fleet in relay.fleets() {
        fleet.with(|fleet| fleet.add_to(&mut census));
    }
    let mut registry = Registry::with_prefix("beckon");
    let mut gauge = |name: &str, help: &str, value: u64| {
        registry.register(name, help, ConstGauge::new(value as i64))
    };
    gauge(
        "start_time_seconds",
        "When this relay started",
        started / 1000,
    );
    gauge(
        "database_up",
        "Whether this relay can write to its database",
        relay.journal.is_healthy().into(),
    );
    gauge(
        "unreadable_rows",
        "Stored rows that cannot be read, and are kept",
        relay.store.unreadable_rows(),
    );
    gauge(
        "damaged_rosters",
        "Fleets whose stored roster has a gap or a fork",
        relay.findings.damaged_rosters().len() as u64,
    );
    if let Some(tls) = tls {
        gauge(
            "certificate_expiry_seconds",
            "When the certificate ends; 0 with none",
            tls.expires() / 1000,
        );
    }
    gauge("fleets", "Fleets", census.fleets);
    gauge("devices", "Paired devices", census.devices);
    gauge(
        "pageable_devices",
        "Devices with a push subscription",
        census.pageable_devices,
    );
    gauge(
        "connections",
        "Hosts' and devices' connections to this relay",
        census.connections,
    );
    gauge(
        "card_bytes",
        "The size of the sealed cards in memory",
        census.card_bytes,
    );

    registry.register(
        "build_info",
        "The relay's version",
        labelled("version", &[(env!("CARGO_PKG_VERSION"), 1)]),
    );
    let hosts = [
        ("online", census.hosts_online),
        ("offline", census.hosts_offline),
    ];
    registry.register(
        "hosts",
        "Hosts, by whether they are in contact",
        labelled("state", &hosts),
    );
    let states = [Working, Blocked, Idle, Stalled, Done].map(|state| state.as_str());
    let runs = states.map(|state| (state, census.runs.get(state).copied().unwrap_or(0)));
    registry.register("runs", "Runs, by state", labelled("state", &runs));

    let losses = ConstCounter::new(*relay.store.losses().borrow());
    registry.register(
        "database_losses",
        "Times that the database lost changes which it had confirmed",
        losses,
    );
    registry.register(
        "pushes",
        "Pushes that this relay tried, by outcome",
        relay.counters.pushes.clone(),
    );
    registry.register(
        "http_responses",
        "Responses on the public address, by status",
        relay.counters.responses.clone(),
    );

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .expect("a string takes any text");
    text
}

fn labelled(label: &'static str, values: &[(&'static str, u64)]) -> Family<Label, Gauge> {
    let family = Family::<Label, Gauge>::default();
    for (value, count) in values {
        family.get_or_create(&[(label, value)]).set(*count as i64);
    }
    family
}
