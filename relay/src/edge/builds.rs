//! Taking and serving bridge binaries. Nobody trusts what is served: an install line and `upgrade` check its hash.

use crate::edge::http::{Caller, Refusal, read_raw_body};
use crate::relay::{Relay, unavailable};
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use beckon_protocol::api::{Code, Problem};
use beckon_protocol::ids::FleetId;
use beckon_protocol::roster::{BUILD_PART_BYTES, Build, MAX_BUILD_BYTES};
use futures_util::{StreamExt, stream};
use std::sync::Arc;

const BINARY: (header::HeaderName, &str) = (header::CONTENT_TYPE, "application/octet-stream");

pub async fn put_part(
    State(relay): State<Arc<Relay>>,
    caller: Caller,
    path: Result<Path<(String, u64)>, PathRejection>,
    request: Request,
) -> Result<StatusCode, Refusal> {
    let is_hash =
        |text: &str| text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let Some(Path((sha256, part))) = path.ok().filter(|path| is_hash(&path.0.0)) else {
        return Err(Problem::new(
            Code::BadRequest,
            "name a build's SHA-256, and the number of its part",
        )
        .into());
    };
    let (is_owner, mut kept) = caller.fleet.with(|fleet| {
        let roster = fleet.roster();
        (
            roster.is_owner(&caller.id),
            roster
                .kept_builds()
                .map(|build| build.sha256.clone())
                .collect::<Vec<_>>(),
        )
    });
    if !is_owner {
        return Err(Problem::new(
            Code::Forbidden,
            "only an owner or the recovery key can publish",
        )
        .into());
    }
    if part >= MAX_BUILD_BYTES / BUILD_PART_BYTES as u64 {
        return Err(Refusal::too_large(MAX_BUILD_BYTES as usize));
    }
    let bytes = read_raw_body(request, BUILD_PART_BYTES).await?;
    kept.push(sha256.clone());
    let _one_at_a_time = caller.fleet.slow_work.begin().await;
    relay
        .store
        .make_room_for_build(&caller.fleet.id, &kept)
        .await
        .map_err(unavailable)?;
    relay
        .store
        .put_build_part(&caller.fleet.id, &sha256, part, &bytes)
        .await
        .map_err(unavailable)?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn whole(
    State(relay): State<Arc<Relay>>,
    path: Result<Path<(FleetId, String)>, PathRejection>,
) -> Result<Response, Refusal> {
    let Path((fleet, sha256)) = path.map_err(|_| missing())?;
    let build = signed_build(&relay, &fleet, &sha256).await?;
    // A build that the database has lost is refused before anything is sent.
    read_part(&relay, &fleet, &sha256, 0).await?;
    let parts = stream::iter(0..build.parts()).then(move |part| {
        let (relay, fleet, sha256) = (relay.clone(), fleet.clone(), sha256.clone());
        async move { read_part(&relay, &fleet, &sha256, part).await }
    });
    Ok((
        [BINARY],
        [(header::CONTENT_LENGTH, build.bytes)],
        Body::from_stream(parts),
    )
        .into_response())
}

pub async fn part(
    State(relay): State<Arc<Relay>>,
    path: Result<Path<(FleetId, String, u32)>, PathRejection>,
) -> Result<Response, Refusal> {
    let Path((fleet, sha256, part)) = path.map_err(|_| missing())?;
    signed_build(&relay, &fleet, &sha256).await?;
    Ok((
        [BINARY],
        read_part(&relay, &fleet, &sha256, part.into()).await?,
    )
        .into_response())
}

async fn signed_build(relay: &Arc<Relay>, fleet: &FleetId, sha256: &str) -> Result<Build, Problem> {
    let found = relay.ask(fleet, |fleet| {
        fleet
            .roster()
            .kept_builds()
            .find(|build| build.sha256 == sha256)
            .cloned()
            .ok_or_else(missing)
    });
    Ok(found.await?.1)
}

async fn read_part(
    relay: &Relay,
    fleet: &FleetId,
    sha256: &str,
    part: u64,
) -> Result<Vec<u8>, Problem> {
    let tenant = relay.fleet(fleet).ok_or_else(missing)?;
    let _one_at_a_time = tenant.slow_work.begin().await;
    relay
        .store
        .build_part(fleet, sha256, part)
        .await
        .map_err(unavailable)?
        .ok_or_else(missing)
}

fn missing() -> Problem {
    Problem::new(
        Code::NotFound,
        "this relay does not have that build; an owner puts it there with `agent-bridge publish`",
    )
}
