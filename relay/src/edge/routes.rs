//! The routes that `beckon_protocol::api` lists. Each checks who is calling and hands over at once.

use crate::edge::http::{
    Body, Caller, Refusal, limit_unread, permit_of, read_body, with_common_headers,
};
use crate::edge::{app, builds, poll, sign_in, socket};
use crate::fleet::{Input, Who};
use crate::relay::served::ServedFleet;
use crate::relay::session::OLDEST_VERSION;
use crate::relay::tokens::{Bearer, Receipt};
use crate::relay::{Relay, rosters, status, unavailable};
use crate::store::Cursor;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::response::{Redirect, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router, middleware};
use beckon_protocol::api::{
    Code, Entries, Founding, Info, MAX_MARKS, Marked, NewPaging, Problem, Records,
};
use beckon_protocol::ids::{FleetId, PageId};
use beckon_protocol::page::{PageView, Paging, Subscription};
use beckon_protocol::roster::Head;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Mark;
use beckon_protocol::wire::HostView;
use beckon_protocol::{MAX_FRAME_BYTES, Millis, VERSION};
use serde::Deserialize;
use std::sync::Arc;
use std::time::Duration;

const RECORDS_AT_ONCE: usize = 100;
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
        .route("/v1/fleets/{fleet}/builds/{sha256}", get(builds::whole))
        .route(
            "/v1/fleets/{fleet}/builds/{sha256}/{part}",
            get(builds::part),
        )
        .route("/v1/builds/{sha256}/{part}", put(builds::put_part))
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
        routes
            .clone()
            .without_v07_checks()
            .route(path, get(home))
            .nest(&format!("{path}/"), routes)
    };
    let counted = middleware::map_response_with_state(relay.clone(), count);
    let routes = routes.layer(middleware::from_fn(limit_unread));
    with_common_headers(routes).layer(counted).with_state(relay)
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

async fn found(
    State(relay): Shared,
    Body(founding): Body<Founding, MAX_FRAME_BYTES>,
) -> Answer<Head> {
    Ok(Json(rosters::found(relay, founding).await?))
}

async fn append(
    State(relay): Shared,
    fleet: Result<Path<FleetId>, PathRejection>,
    caller: Result<Caller, Refusal>,
    request: Request,
) -> Answer<Head> {
    let Path(fleet) =
        fleet.map_err(|_| Problem::new(Code::UnknownFleet, "that is not a fleet's id"))?;
    if let Some(fleet) = relay.fleet(&fleet) {
        permit_of(request.extensions()).count_as_visitor(&fleet.quota);
    }
    let entries = read_body(request, MAX_FRAME_BYTES).await?;
    let by_member =
        caller.is_ok_and(|caller| caller.fleet.id == fleet && caller.who != Who::Invite);
    Ok(Json(
        rosters::append(relay, fleet, entries, by_member).await?,
    ))
}

#[derive(Deserialize)]
struct RosterQuery {
    from: Option<u32>,
}

async fn roster(
    State(relay): Shared,
    caller: Caller,
    query: Result<Query<RosterQuery>, QueryRejection>,
) -> Answer<Entries> {
    let query =
        query.map_err(|_| Problem::new(Code::BadRequest, "`from` is the index of an entry"))?;
    let from = query.from.unwrap_or(0);
    // Whoever asks may have just heard of entries from another relay.
    if relay.store.is_shared()
        && let Err(error) = relay.catch_up(&caller.fleet.id).await
    {
        tracing::debug!(%error, "cannot read the roster; answering from memory");
    }
    Ok(Json(
        caller
            .fleet
            .in_turn(|fleet| Entries::of(fleet.roster(), from))
            .await,
    ))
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
    let is_absent = |host: &&HostView| {
        !host.online && host.pass.is_none() && host.seen.is_some() && host.id != caller.id
    };
    Ok(Json(
        hosts
            .iter()
            .filter(is_absent)
            .map(|host| host.since)
            .collect(),
    ))
}

#[derive(Deserialize)]
struct RecordsQuery {
    limit: Option<usize>,
    #[serde(default)]
    before: String,
}

async fn records(
    State(relay): Shared,
    caller: Caller,
    query: Result<Query<RecordsQuery>, QueryRejection>,
) -> Answer<Records> {
    caller.must_be(&[Who::Device, Who::Recovery])?;
    let bad_limit = || {
        Problem::new(
            Code::BadRequest,
            format!("`limit` is from 1 to {RECORDS_AT_ONCE}"),
        )
    };
    let query = query.map_err(|_| bad_limit())?;
    let limit = query.limit.unwrap_or(RECORDS_AT_ONCE);
    if !(1..=RECORDS_AT_ONCE).contains(&limit) {
        return Err(bad_limit().into());
    }
    let before = if query.before.is_empty() {
        _ = tokio::time::timeout(FLUSH_TIMEOUT, relay.journal.flushed(&caller.fleet.id)).await;
        Cursor::NEWEST
    } else {
        read_cursor(&query.before).ok_or_else(|| {
            Problem::new(
                Code::BadRequest,
                "`before` is a cursor from an earlier answer",
            )
        })?
    };
    let _one_at_a_time = caller.fleet.slow_work.begin().await;
    let page = relay
        .store
        .records(&caller.fleet.id, &before, limit)
        .await
        .map_err(unavailable)?;
    let mut answer = Records {
        records: Vec::new(),
        sequels: Vec::new(),
        unreadable: page.unreadable as u32,
        before: page
            .next
            .as_ref()
            .map(|next| format!("{}~{}~{}", next.stored_at, next.host, next.request)),
        back_to: page
            .next
            .map(|next| relay.clock.latest_date_of(next.stored_at)),
    };
    for record in page.records {
        match record.follows {
            Some(_) => answer.sequels.push(record.stored),
            None => answer.records.push(record.stored),
        }
    }
    Ok(Json(answer))
}

fn read_cursor(text: &str) -> Option<Cursor> {
    let (stored_at, rest) = text.split_once('~')?;
    let (host, request) = rest.split_once('~')?;
    Some(Cursor {
        stored_at: stored_at.parse().ok()?,
        host: host.to_owned(),
        request: request.to_owned(),
    })
}

async fn marks(
    State(relay): Shared,
    caller: Caller,
    Body(marks): Body<Vec<Signed<Mark>>, MAX_FRAME_BYTES>,
) -> Answer<Vec<Marked>> {
    caller.must_be(&[Who::Device])?;
    if marks.len() > MAX_MARKS {
        return Err(Problem::new(
            Code::Limit,
            format!("send at most {MAX_MARKS} marks at once"),
        )
        .into());
    }
    let offer_all = |fleet: &mut ServedFleet| {
        marks
            .into_iter()
            .map(|mark| fleet.offer_mark(&caller.id, mark))
            .collect::<Result<_, _>>()
    };
    let marked = caller.fleet.in_turn(offer_all).await?;
    saved(&relay, &caller, Json(marked)).await
}

async fn subscribe(
    State(relay): Shared,
    caller: Caller,
    Body(to): Body<Subscription>,
) -> Result<StatusCode, Refusal> {
    caller.must_be(&[Who::Device])?;
    relay.pusher.check(&to)?;
    caller
        .fleet
        .in_turn(|fleet| {
            fleet.tell(Input::Subscribe {
                device: caller.id.clone(),
                subscription: Some(to),
            })
        })
        .await;
    saved(&relay, &caller, StatusCode::NO_CONTENT).await
}

async fn endpoint(caller: Caller) -> Answer<Option<String>> {
    caller.must_be(&[Who::Device])?;
    let settings = caller
        .fleet
        .in_turn(|fleet| fleet.settings(&caller.id))
        .await;
    Ok(Json(settings.subscription.map(|to| to.endpoint)))
}

async fn unsubscribe(State(relay): Shared, caller: Caller) -> Result<StatusCode, Refusal> {
    caller.must_be(&[Who::Device])?;
    caller
        .fleet
        .in_turn(|fleet| {
            fleet.tell(Input::Subscribe {
                device: caller.id.clone(),
                subscription: None,
            })
        })
        .await;
    saved(&relay, &caller, StatusCode::NO_CONTENT).await
}

async fn paging(caller: Caller) -> Answer<Paging> {
    caller.must_be(&[Who::Device])?;
    Ok(Json(
        caller
            .fleet
            .in_turn(|fleet| fleet.settings(&caller.id).paging)
            .await,
    ))
}

async fn set_paging(
    State(relay): Shared,
    caller: Caller,
    Body(new): Body<NewPaging, MAX_PAGING_BYTES>,
) -> Answer<Paging> {
    caller.must_be(&[Who::Device])?;
    let paging = new.paging.clone();
    caller
        .fleet
        .in_turn(|fleet| {
            fleet.handle(Input::Paging {
                device: caller.id.clone(),
                new,
            })
        })
        .await?;
    saved(&relay, &caller, Json(paging)).await
}

async fn pages(caller: Caller) -> Answer<Vec<PageView>> {
    caller.must_be(&[Who::Device, Who::Host])?;
    Ok(Json(
        caller
            .fleet
            .in_turn(|fleet| fleet.pages(&caller.id, caller.who))
            .await,
    ))
}

async fn test_pages(caller: Caller) -> Answer<Vec<PageView>> {
    caller.must_be(&[Who::Device, Who::Host])?;
    Ok(Json(
        caller
            .fleet
            .in_turn(|fleet| fleet.send_test_pages(&caller.id, caller.who))
            .await?,
    ))
}

async fn received(
    caller: Caller,
    push: Result<Path<PageId>, PathRejection>,
) -> Result<StatusCode, Refusal> {
    caller.must_be(&[Who::Device])?;
    let Path(push) = push.map_err(|_| Problem::new(Code::BadRequest, "that is not a page's id"))?;
    caller
        .fleet
        .in_turn(|fleet| {
            fleet.tell(Input::Received {
                device: caller.id.clone(),
                push,
            })
        })
        .await;
    Ok(StatusCode::NO_CONTENT)
}

/// For a service worker that cannot read its keys, or has no time to sign in. Only the push held the receipt.
async fn receipt(State(relay): Shared, Body(text): Body<String>) -> Result<StatusCode, Refusal> {
    let unknown = || {
        Problem::new(
            Code::Forbidden,
            "that is not a receipt from one of this relay's pushes",
        )
    };
    let Receipt {
        fleet,
        device,
        push,
    } = relay.tokens.check_receipt(&text).ok_or_else(unknown)?;
    let (fleet, _) = relay
        .identify(&Bearer {
            fleet,
            id: device.clone(),
            pass: None,
        })
        .await?;
    fleet
        .in_turn(|fleet| fleet.tell(Input::Received { device, push }))
        .await;
    Ok(StatusCode::NO_CONTENT)
}

async fn saved<T>(relay: &Relay, caller: &Caller, answer: T) -> Result<T, Refusal> {
    tokio::time::timeout(SAVE_TIMEOUT, relay.journal.flushed(&caller.fleet.id))
        .await
        .map_err(unavailable)?;
    Ok(answer)
}
