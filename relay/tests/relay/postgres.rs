//! PostgreSQL as it is deployed: behind a pooler, and over a network.

use crate::harness::{Database, Relay, World};
use beckon_protocol::update::State;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

async fn behind_pgbouncer(mode: &str) -> World {
    let mut database = Database::postgres().await;
    database.put_behind_pgbouncer(mode).await;
    World::start(database, &[]).await
}

#[tokio::test]
async fn two_relays_work_behind_session_pooling() {
    let World {
        host,
        phone,
        push,
        database,
        ..
    } = &behind_pgbouncer("session").await;
    let other = Relay::start(database, &["--push-origin", &push.url]).await;
    let (mut laptop, mut app) = (host.connect().await, phone.at(&other).connect().await);
    laptop.reports("api", State::Blocked).await;
    app.sees("api", State::Blocked).await;
    push.pages("api").await;
}

#[tokio::test]
async fn one_relay_works_behind_transaction_pooling_and_a_second_is_told_why_it_cannot() {
    let World {
        relay,
        host,
        phone,
        push,
        database,
        ..
    } = &mut behind_pgbouncer("transaction").await;
    let mut laptop = host.connect().await;
    laptop.reports("api", State::Blocked).await;
    push.pages("api").await;
    laptop.records("kept").await;
    let crowd = (0..40).map(|_| phone.api.get::<serde_json::Value>("/v1/roster"));
    futures_util::future::try_join_all(crowd).await.unwrap();
    assert!(
        database
            .operator(&["fleets"])
            .unwrap()
            .contains(host.fleet.as_str())
    );

    let refusal = database
        .operator(&["serve", "--listen", "127.0.0.1:0"])
        .unwrap_err();
    assert!(
        refusal.contains("connect both directly or by session pooling"),
        "{refusal}"
    );
    let backup = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&backup, database.backup().0).unwrap();
    let restore = ["restore", "--force", backup.path().to_str().unwrap()];
    assert!(
        database
            .operator(&restore)
            .unwrap_err()
            .contains("a relay is using this database")
    );

    relay.kill();
    relay.resume().await;
    assert_eq!(phone.connect().await.starts_with().await, ["api"]);
    assert!(
        !relay.log().contains("lost touch") && !relay.log().contains("ERROR"),
        "{}",
        relay.log()
    );
    relay.stop().await;
    database.operator(&restore).unwrap();
}

#[tokio::test]
async fn a_server_that_may_be_elsewhere_is_verified_unless_the_url_says_otherwise() {
    let mut database = Database::postgres().await;
    database
        .open()
        .await
        .secret("any", "secret".into())
        .await
        .unwrap();
    let local = database.storage().database_url.unwrap();
    // The system reads this as 127.0.0.1, and the relay as some server's name.
    let named = local.replace("127.0.0.1", "0x7f.0.0.1");
    let connects =
        |database: &Database, url: String| database.operator(&["fleets", "--database-url", &url]);
    let refusal = connects(&database, named.clone()).unwrap_err();
    assert!(
        refusal.contains("cannot verify PostgreSQL") && refusal.contains("sslmode=disable"),
        "{refusal}"
    );
    connects(&database, format!("{named}?sslmode=disable")).unwrap();

    let [ours, another] = ["ours", "another"].map(|name| {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, name);
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, authority.pem()).unwrap();
        (authority, file)
    });
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &ours.0)
        .unwrap();
    database
        .serve_tls(&certificate.pem(), &key.serialize_pem())
        .await;
    connects(&database, local.clone()).unwrap();
    connects(
        &database,
        format!("{local}?sslrootcert={}", ours.1.path().display()),
    )
    .unwrap();
    for mode in ["", "&sslmode=require"] {
        let url = format!("{local}?sslrootcert={}{mode}", another.1.path().display());
        assert!(
            connects(&database, url)
                .unwrap_err()
                .contains("cannot verify PostgreSQL")
        );
    }
}
