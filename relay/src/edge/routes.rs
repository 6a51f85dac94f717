//! The routes that `beckon_protocol::api` lists. Each checks who is calling and hands over at once.

use crate::edge::http::{Body, Caller, Refusal, common_headers, guest_of, limit_unread, read_body};
use crate::edge::{app, poll, sign_in, socket};
use crate::fleet::{Stored, Who};
use crate::relay::session::OLDEST_VERSION;
use crate::relay::tokens::{Bearer, Receipt};
use crate::relay::{Relay, rosters, status, unavailable};
use crate::store::ENOUGH_RECORD_BYTES;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, RawQuery, Request, State};
use axum::http::StatusCode;
use axum::response::{Redirect, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router, middleware};
use beckon_protocol::api::{
    Code, Entries, Founding, Info, MAX_MARKS, Marked, NewPaging, Problem, Records, StoredRecord,
};
use beckon_protocol::ids::{FleetId, PageId};
use beckon_protocol::page::{PageView, Paging, Subscription};
use beckon_protocol::roster::Head;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Mark;
use beckon_protocol::wire::HostView;
use beckon_protocol::{MAX_FRAME_BYTES, Millis, VERSION};
use std::sync::Arc;
use std::time::Duration;

const RECORDS_AT_ONCE: u32 = 100;
/// Three full lists of ids, and the three that they replace.
const MAX_PAGING_BYTES: usize = 256 * 1024;
/// A device is told that its settings are saved only when they are.
const SAVE_TIMEOUT: Duration = Duration::from_secs(10);
/// The newest records wait this long for those still to be written. A database that only reads must not hide the rest.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

type Shared = State<Arc<Relay>>;
type Answer<T> = Result<Json<T>, Refusal>;

pub fn router(relay: Arc<Relay>) -> Router {
    let routes = Router::new()
        .route("/healthz", get(status::health))
        .route("/v1/info", get(info))
        .route("/v1/fleets", post(found))
        .route("/v1/fleets/{fleet}/roster", post(append))
        .route("/v1/challenge", post(sign_in::challenge))
        .route("/v1/sign-in", post(sign_in::sign_in))
        .route("/v1/roster", get(roster))
        .route("/v1/link-key", get(crate::edge::links::key))
        .route("/v1/socket", get(socket::upgrade))
        .route("/v1/poll", post(poll::open))
        .route("/v1/poll/send", post(poll::send))
        .route("/v1/poll/receive", post(poll::receive))
        .route("/v1/hosts", get(hosts))
        .route("/v1/hosts/absent", get(absent_hosts))
        .route("/v1/records", get(records))
        .route("/v1/marks", post(marks))
        .route("/v1/push", put(subscribe).get(endpoint).delete(unsubscribe))
        .route("/v1/paging", get(paging).put(set_paging))
        .route("/v1/pages", get(pages))
        .route("/v1/pages/test", post(test_pages))
        .route("/v1/pages/{id}/received", post(received))
        .route("/v1/receipts", post(receipt))
        .method_not_allowed_fallback(async || Refusal::wrong_method())
        .fallback(app::serve);
    // A proxy may pass the public URL's path on, or strip it.
    let path = relay.url.path().trim_end_matches('/');
    let routes = if path.is_empty() {
        routes
    } else {
        let home = Redirect::temporary(&format!("{path}/"));
        routes.clone().without_v07_checks().route(path, get(home)).nest(&format!("{path}/"), routes)
    };
    let counted = middleware::map_response_with_state(relay.clone(), count);
    let routes = routes.layer(middleware::from_fn(limit_unread));
    routes.layer(middleware::from_fn(common_headers)).layer(counted).with_state(relay)
}

async fn count(State(relay): Shared, response: Response) -> Response {
    relay.counters.response(response.status());
    response
}

async fn info(State(relay): Shared) -> Json<Info> {
    Json(Info {
        version: VERSION,
        oldest_version: OLDEST_VERSION,
        vapid_key: relay.pusher.public_key(),
        release: Some(env!("CARGO_PKG_VERSION").to_owned()),
        now: Some(crate::now()),
    })
}

async fn found(State(relay): Shared, Body(founding): Body<Founding, MAX_FRAME_BYTES>) -> Answer<Head> {
    Ok(Json(rosters::found(relay, founding).await?))
}

async fn append(
    State(relay): Shared,
    fleet: Result<Path<FleetId>, PathRejection>,
    caller: Result<Caller, Refusal>,
    request: Request,
) -> Answer<Head> {
    let Path(fleet) = fleet.map_err(|_| Problem::new(Code::UnknownFleet, "that is not a fleet's id"))?;
    relay.fleet(&fleet).inspect(|fleet| guest_of(request.extensions()).visit(&fleet.quota));
    let entries = read_body(request, MAX_FRAME_BYTES).await?;
    let by_member = caller.is_ok_and(|caller| caller.fleet.id == fleet && caller.who != Who::Invite);
    Ok(Json(rosters::append(relay, fleet, entries, by_member).await?))
}

async fn roster(State(relay): Shared, caller: Caller, RawQuery(query): RawQuery) -> Answer<Entries> {
    let from = parameter(query, "from").map_or(Ok(0), |from| from.parse());
    let from = from.map_err(|_| Problem::new(Code::BadRequest, "`from` is the index of an entry"))?;
    if relay.store.is_shared() {
        // Whoever asks may have just heard of entries from another relay.
        _ = relay.catch_up(&caller.fleet.id).await;
    }
    Ok(Json(caller.fleet.in_turn(|fleet| Entries::of(fleet.roster(), from)).await))
}

async fn hosts(caller: Caller) -> Answer<Vec<HostView>> {
    caller.must_be(&[Who::Device, Who::Recovery])?;
    Ok(Json(caller.fleet.in_turn(|fleet| fleet.host_views()).await))
}

/// Times alone, so that a host learns no other's id. Sandboxes come and go, and are left out, as is a host that
/// has yet to connect.
async fn absent_hosts(caller: Caller) -> Answer<Vec<Millis>> {
    caller.must_be(&[Who::Host, Who::Device, Who::Recovery])?;
    let hosts = caller.fleet.in_turn(|fleet| fleet.host_views()).await;
    let is_absent =
        |host: &&HostView| !host.online && host.pass.is_none() && host.seen.is_some() && host.id != caller.id;
    Ok(Json(hosts.iter().filter(is_absent).map(|host| host.since).collect()))
}

async fn records(State(relay): Shared, caller: Caller, RawQuery(query): RawQuery) -> Answer<Records> {
    caller.must_be(&[Who::Device, Who::Recovery])?;
    let limit = parameter(query.clone(), "limit").map_or(Some(RECORDS_AT_ONCE), |limit| limit.parse().ok());
    let limit = limit.filter(|limit| (1..=RECORDS_AT_ONCE).contains(limit));
    let limit =
        limit.ok_or_else(|| Problem::new(Code::BadRequest, format!("`limit` is from 1 to {RECORDS_AT_ONCE}")))?;
    let cursor = parameter(query, "before");
    if cursor.is_none() {
        _ = tokio::time::timeout(FLUSH_TIMEOUT, relay.journal.flushed(&caller.fleet.id)).await;
    }
    let before = cursor.as_deref().map_or(Some((Millis::MAX, "", "")), |cursor| {
        let mut parts = cursor.split('~').filter(|part| !part.contains('\0'));
        Some((parts.next()?.parse().ok()?, parts.next()?, parts.next()?))
    });
    let before = before.ok_or_else(|| Problem::new(Code::BadRequest, "`before` is a cursor from an earlier answer"))?;
    let _one_at_a_time = caller.fleet.slow_work.begin().await;
    let mut rows = relay.store.records(&caller.fleet.id, before, limit + 1).await.map_err(unavailable)?;
    let bytes: usize = rows.iter().map(|(_, row)| row.body.len()).sum();
    // The one too many shows that there are more.
    let has_more = (rows.len() > limit as usize || bytes > ENOUGH_RECORD_BYTES) && rows.pop().is_some();
    let last = rows.last().filter(|_| has_more);
    let back_to = last.map(|(_, row)| relay.clock.latest_date_of(row.version));
    let before = last.map(|(key, row)| format!("{}~{}~{}", row.version, key.member, key.id));
    let is_sequel = |stored: &StoredRecord| stored.record.unverified().is_ok_and(|record| record.follows.is_some());
    let stored = rows.len();
    let decoded = Stored::decode(&relay.store, rows).await.map_err(unavailable)?;
    let unreadable = (stored - decoded.len()) as u32;
    let (sequels, records) = decoded.into_iter().map(|(_, record)| record).partition(is_sequel);
    Ok(Json(Records { records, sequels, unreadable, before, back_to }))
}

async fn marks(
    State(relay): Shared,
    caller: Caller,
    Body(marks): Body<Vec<Signed<Mark>>, MAX_FRAME_BYTES>,
) -> Answer<Vec<Marked>> {
    caller.must_be(&[Who::Device])?;
    if marks.len() > MAX_MARKS {
        return Err(Problem::new(Code::Limit, format!("send at most {MAX_MARKS} marks at once")).into());
    }
    let marked = caller.fleet.in_turn(|fleet| fleet.offer_marks(&caller.id, marks)).await?;
    saved(&relay, &caller, Json(marked)).await
}

async fn subscribe(State(relay): Shared, caller: Caller, Body(to): Body<Subscription>) -> Result<StatusCode, Refusal> {
    caller.must_be(&[Who::Device])?;
    relay.pusher.check(&to)?;
    caller.fleet.in_turn(|fleet| fleet.subscribe(&caller.id, Some(to))).await;
    saved(&relay, &caller, StatusCode::NO_CONTENT).await
}

async fn endpoint(caller: Caller) -> Answer<Option<String>> {
    caller.must_be(&[Who::Device])?;
    Ok(Json(caller.fleet.in_turn(|fleet| fleet.endpoint(&caller.id)).await))
}

async fn unsubscribe(State(relay): Shared, caller: Caller) -> Result<StatusCode, Refusal> {
    caller.must_be(&[Who::Device])?;
    caller.fleet.in_turn(|fleet| fleet.subscribe(&caller.id, None)).await;
    saved(&relay, &caller, StatusCode::NO_CONTENT).await
}

async fn paging(caller: Caller) -> Answer<Paging> {
    caller.must_be(&[Who::Device])?;
    Ok(Json(caller.fleet.in_turn(|fleet| fleet.paging(&caller.id)).await))
}

async fn set_paging(
    State(relay): Shared,
    caller: Caller,
    Body(new): Body<NewPaging, MAX_PAGING_BYTES>,
) -> Answer<Paging> {
    caller.must_be(&[Who::Device])?;
    let paging = new.paging.clone();
    caller.fleet.in_turn(|fleet| fleet.replace_paging(&caller.id, new)).await?;
    saved(&relay, &caller, Json(paging)).await
}

async fn pages(caller: Caller) -> Answer<Vec<PageView>> {
    caller.must_be(&[Who::Device, Who::Host])?;
    Ok(Json(caller.fleet.in_turn(|fleet| fleet.pages(&caller.id, caller.who)).await))
}

async fn test_pages(caller: Caller) -> Answer<Vec<PageView>> {
    caller.must_be(&[Who::Device, Who::Host])?;
    Ok(Json(caller.fleet.in_turn(|fleet| fleet.test_pages(&caller.id, caller.who)).await?))
}

async fn received(caller: Caller, push: Result<Path<PageId>, PathRejection>) -> Result<StatusCode, Refusal> {
    caller.must_be(&[Who::Device])?;
    let Path(push) = push.map_err(|_| Problem::new(Code::BadRequest, "that is not a page's id"))?;
    caller.fleet.in_turn(|fleet| fleet.received(&caller.id, push)).await;
    Ok(StatusCode::NO_CONTENT)
}

/// For a service worker that cannot read its keys, or has no time to sign in. Only the push held the receipt.
async fn receipt(State(relay): Shared, Body(text): Body<String>) -> Result<StatusCode, Refusal> {
    let unknown = || Problem::new(Code::Forbidden, "that is not a receipt from one of this relay's pushes");
    let Receipt { fleet, device, push } = relay.tokens.check_receipt(&text).ok_or_else(unknown)?;
    let (fleet, _) = relay.identify(&Bearer { fleet, id: device.clone(), pass: None }).await?;
    fleet.in_turn(|fleet| fleet.received(&device, push)).await;
    Ok(StatusCode::NO_CONTENT)
}

async fn saved<T>(relay: &Relay, caller: &Caller, answer: T) -> Result<T, Refusal> {
    tokio::time::timeout(SAVE_TIMEOUT, relay.journal.flushed(&caller.fleet.id)).await.map_err(unavailable)?;
    Ok(answer)
}

fn parameter(query: Option<String>, name: &str) -> Option<String> {
    let query = query?;
    let found = url::form_urlencoded::parse(query.as_bytes()).find(|(key, value)| key == name && !value.is_empty());
    found.map(|(_, value)| value.into_owned())
}
