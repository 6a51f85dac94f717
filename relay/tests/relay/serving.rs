//! Starting the relay, and what it serves to anyone.

use crate::harness::{Api, Database, Relay, World, until};
use beckon_protocol::api::{Code, Info};
use beckon_protocol::update::State;
use beckon_protocol::wire::FromRelay;
use reqwest::Method;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

#[tokio::test]
async fn with_no_setting_but_a_free_port_it_keeps_a_private_database_in_the_home_folder() {
    let home = tempfile::tempdir().unwrap();
    let mut command = Relay::command();
    let mut child = command
        .env("HOME", home.path())
        .env("BECKON_LISTEN", "127.0.0.1:0")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let info = Api::new(line.rsplit(' ').next().unwrap())
        .get::<Info>("/v1/info")
        .await;
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(info.unwrap().vapid_key.len(), 87);
    let file = home.path().join(".local/share/beckon-relay/relay.db");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn what_keeps_it_from_starting_is_one_line_with_the_fix() {
    let (database, folder) = (Database::sqlite(), tempfile::tempdir().unwrap());
    let (relay, used) = (
        Relay::start(&database, &[]).await,
        database.storage().data.unwrap(),
    );
    let address = relay.api.url.trim_start_matches("http://");
    std::fs::write(
        folder.path().join("relay.db"),
        "these are somebody's notes, and no database at all",
    )
    .unwrap();
    let mut postgres = Database::postgres().await;
    let latin =
        sqlx::raw_sql("CREATE DATABASE postgres_latin ENCODING 'LATIN1' TEMPLATE template0");
    latin.execute(&mut postgres.console().await).await.unwrap();
    let url = postgres
        .storage()
        .database_url
        .unwrap()
        .replace('@', ":hunter2@");
    let is_refused = |flag: &str, value: &str, cause: &str| {
        let output = Relay::command()
            .env("BECKON_LISTEN", "127.0.0.1:0")
            .args([flag, value])
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            said.contains(cause) && said.lines().count() == 1 && !said.contains("hunter2"),
            "{said}"
        );
        assert_eq!(output.status.code(), Some(1));
    };
    is_refused("--listen", address, "already in use");
    is_refused("--data", used.to_str().unwrap(), "another relay");
    is_refused(
        "--data",
        folder.path().to_str().unwrap(),
        "is damaged; move that folder away",
    );
    is_refused("--database-url", "mysql://me:hunter2@db/x", "postgres://");
    is_refused(
        "--database-url",
        &format!("{url}_latin"),
        "encoding is LATIN1",
    );
    postgres.stop();
    is_refused("--database-url", &url, "cannot connect");
    assert_eq!(
        Relay::command()
            .args(["--public-url", "beckon.example"])
            .output()
            .unwrap()
            .status
            .code(),
        Some(2)
    );
}

#[tokio::test]
async fn any_origin_may_call_and_every_refusal_is_a_problem() {
    let database = Database::sqlite();
    let Relay { api, .. } = &Relay::start(&database, &[]).await;
    let preflight = api
        .http
        .request(Method::OPTIONS, format!("{}/v1/push", api.url))
        .send()
        .await
        .unwrap();
    assert_eq!(preflight.headers()["access-control-allow-origin"], "*");
    assert!(
        preflight.headers()["access-control-allow-headers"]
            .to_str()
            .unwrap()
            .contains("beckon-poll")
    );
    for (method, path, body, code) in [
        (Method::GET, "/v1/nothing", "", Code::NotFound),
        (Method::GET, "/v1/sign-in", "", Code::BadRequest),
        (Method::GET, "/v1/socket", "", Code::BadRequest),
        (Method::POST, "/v1/sign-in", "no object", Code::BadRequest),
        (
            Method::POST,
            "/v1/sign-in",
            &"x".repeat(20_000),
            Code::Limit,
        ),
        (
            Method::POST,
            "/v1/fleets/%ff/roster",
            "",
            Code::UnknownFleet,
        ),
        (
            Method::POST,
            "/v1/pages/%ff/received",
            "",
            Code::Unauthorized,
        ),
        (Method::POST, "/v1/poll/receive", "", Code::NotFound),
    ] {
        assert_eq!(
            api.call::<()>(method, path, &body).await.unwrap_err().code,
            code,
            "{path}"
        );
    }
}

#[tokio::test]
async fn the_app_is_served_compressed_and_cached_with_or_without_its_sub_path() {
    let database = Database::sqlite();
    let relay = Relay::start(
        &database,
        &["--public-url", "https://example.com/tools/beckon/"],
    )
    .await;
    assert!(
        relay
            .log()
            .contains("'https://example.com/tools/beckon/#beckon-init.")
    );
    let get = |path: &str| relay.api.http.get(format!("{}{path}", relay.api.url));
    let page = until("the app is served", async || get("/").send().await.ok())
        .await
        .error_for_status()
        .unwrap();
    let (headers, html) = (page.headers().clone(), page.text().await.unwrap());
    let policy = headers["content-security-policy"].to_str().unwrap();
    assert!(
        policy.starts_with("default-src 'none'") && !policy.contains("unsafe"),
        "{policy}"
    );
    assert_eq!(headers["cache-control"], "no-cache");
    assert_eq!(
        get("/")
            .header("if-none-match", &headers["etag"])
            .send()
            .await
            .unwrap()
            .status(),
        304
    );

    let below = get("/tools/beckon")
        .header("accept-encoding", "br, gzip;q=0.5")
        .send()
        .await
        .unwrap();
    assert_eq!(below.url().path(), "/tools/beckon/");
    let mut unpacked = String::new();
    flate2::read::GzDecoder::new(&below.bytes().await.unwrap()[..])
        .read_to_string(&mut unpacked)
        .unwrap();
    assert_eq!(unpacked, html);

    let asset = html
        .split('"')
        .find(|part| part.contains("assets/"))
        .unwrap();
    let asset = get(&format!("/tools/beckon/{asset}")).send().await.unwrap();
    assert!(
        asset.headers()["cache-control"]
            .to_str()
            .unwrap()
            .contains("immutable")
    );
    assert!(relay.api.get::<Info>("/tools/beckon/v1/info").await.is_ok());
}

#[tokio::test]
async fn a_database_that_is_moved_replaced_or_deleted_under_it_fails_its_health_and_stops_no_page()
{
    let World {
        relay,
        push,
        host,
        database,
        ..
    } = &World::start(Database::sqlite(), &[]).await;
    let fails_with = async |cause: &str| {
        let health = relay
            .api
            .http
            .get(format!("{}/healthz", relay.api.url))
            .send()
            .await
            .unwrap();
        assert_eq!(health.status(), 503);
        let said = health.text().await.unwrap();
        assert!(said.contains(cause), "{said}");
    };
    let folder = database.storage().data.unwrap();
    let (file, aside) = (folder.join("relay.db"), folder.join("aside.db"));
    let mut laptop = host.connect().await;
    std::fs::rename(&file, &aside).unwrap();
    fails_with("deleted or moved").await;
    std::fs::copy(&aside, &file).unwrap();
    fails_with("replaced").await;
    laptop.send(laptop.record("kept")).await;
    relay.logs("was replaced").await;
    laptop.catches_up().await;
    let is_recorded = |message: &FromRelay| matches!(message, FromRelay::Recorded { .. });
    assert!(!laptop.heard.iter().any(is_recorded));

    std::fs::rename(&aside, &file).unwrap();
    laptop.gets(is_recorded).await;
    relay.health_is(200).await;
    std::fs::remove_dir_all(&folder).unwrap();
    fails_with("deleted or moved").await;
    laptop.reports("api", State::Blocked).await;
    push.pages("api").await;
}
