//! Who gets in, and who is put out.

use crate::harness::{Api, Database, Fleet, Member, Relay, World, id, now, until};
use beckon_protocol::api::{Challenge, Code, Entries, Records, Session, SignIn};
use beckon_protocol::keys::Seed;
use beckon_protocol::roster::{Grant, Role};
use beckon_protocol::update::State;
use beckon_protocol::wire::{FromRelay, HostView, ToRelay};

on_both_databases!(the_init_link_outlasts_a_restart_and_works_once);

async fn the_init_link_outlasts_a_restart_and_works_once(database: Database) {
    let mut relay = Relay::start(&database, &[]).await;
    relay.kill();
    relay.resume().await;
    assert!(
        Fleet::new(&relay)
            .spend("a-guess")
            .await
            .unwrap_err()
            .message
            .contains("did not print")
    );
    Fleet::found(&relay, &relay.init_token()).await;
    assert_eq!(
        Fleet::new(&relay)
            .spend(&relay.init_token())
            .await
            .unwrap_err()
            .code,
        Code::InviteSpent
    );
    relay.stop().await;
    relay.resume().await;
    assert_eq!(relay.log().matches("agent-bridge init").count(), 2);
}

#[tokio::test]
async fn signing_in_takes_this_relays_challenge_and_a_members_key() {
    let World {
        fleet, phone, host, ..
    } = &World::start(Database::sqlite(), &[]).await;
    fleet
        .member(&Seed::random())
        .is_turned_away(Code::UnknownMember)
        .await;
    Member {
        fleet: id("another"),
        ..phone.clone()
    }
    .is_turned_away(Code::UnknownFleet)
    .await;
    let own_words = SignIn::new(
        phone.sign(&Challenge {
            challenge: phone.api.token.clone().unwrap(),
        }),
        None,
    );
    assert_eq!(
        fleet
            .api
            .post::<Session>("/v1/sign-in", &own_words)
            .await
            .err()
            .unwrap()
            .code,
        Code::Unauthorized
    );

    let challenge: Challenge = fleet.api.post("/v1/challenge", &()).await.unwrap();
    let (named, other) = (phone.sign(&challenge), host.sign(&challenge));
    let proof = format!(
        "{}.{}",
        named.as_str().split_once('.').unwrap().0,
        other.as_str().split_once('.').unwrap().1
    )
    .into();
    assert_eq!(
        fleet
            .api
            .post::<Session>("/v1/sign-in", &SignIn::new(proof, None))
            .await
            .err()
            .unwrap()
            .code,
        Code::Unauthorized
    );
    for token in [None, Some(challenge.challenge)] {
        assert_eq!(
            Api {
                token,
                ..fleet.api.clone()
            }
            .get::<Entries>("/v1/roster")
            .await
            .unwrap_err()
            .code,
            Code::Unauthorized
        );
    }
    assert_eq!(
        host.api
            .get::<Records>("/v1/records")
            .await
            .unwrap_err()
            .code,
        Code::Forbidden
    );
}

#[tokio::test]
async fn an_invite_only_reads_the_roster_and_admits_the_first_to_use_it() {
    let World { fleet, .. } = &mut World::start(Database::sqlite(), &[]).await;
    let invite = fleet
        .invite(Grant::Host, u64::MAX)
        .await
        .sign_in()
        .await
        .unwrap();
    assert_eq!(
        invite
            .api
            .get::<Entries>("/v1/roster?from=0")
            .await
            .unwrap()
            .head,
        fleet.roster.head()
    );
    assert_eq!(
        invite
            .api
            .get::<Vec<HostView>>("/v1/hosts")
            .await
            .unwrap_err()
            .code,
        Code::Forbidden
    );
    let mut socket = invite.dial().await;
    socket.send(invite.hello()).await;
    socket.is_told_bye(Code::Forbidden).await;

    let (before, mut outcomes) = (fleet.roster.clone(), Vec::new());
    for newcomer in [fleet.member(&Seed::random()), fleet.member(&Seed::random())] {
        fleet.roster = before.clone();
        fleet
            .roster
            .join_with(&invite.keys, newcomer.keys.keys(), "host", now())
            .unwrap();
        outcomes.push(fleet.offer(&fleet.api).await);
    }
    let [Ok(head), Err(late)] = &outcomes[..] else {
        panic!("{outcomes:?}")
    };
    assert_eq!(
        (late.code, late.head.as_ref()),
        (Code::Conflict, Some(head))
    );
    invite.is_turned_away(Code::InviteSpent).await;
}

#[tokio::test]
async fn a_backdated_join_is_taken_only_from_a_member_who_refills_the_relay() {
    let World { fleet, host, .. } = &mut World::start(Database::sqlite(), &[]).await;
    let (invite, newcomer) = (
        fleet.invite(Grant::Host, now() - 1).await,
        fleet.member(&Seed::random()),
    );
    invite.is_turned_away(Code::InviteExpired).await;
    fleet
        .roster
        .join_with(&invite.keys, newcomer.keys.keys(), "host", 0)
        .unwrap();
    assert_eq!(
        fleet.offer(&fleet.api).await.unwrap_err().code,
        Code::InviteExpired
    );
    fleet.offer(&host.api).await.unwrap();
    assert!(newcomer.sign_in().await.is_ok());
}

#[tokio::test]
async fn a_removal_or_a_new_role_holds_at_once_for_tokens_and_connections() {
    let World {
        fleet, phone, host, ..
    } = &mut World::start(Database::sqlite(), &[]).await;
    let tablet = fleet.add_device(Role::Approver).await;
    let (mut laptop, mut app, mut other) = (
        host.connect().await,
        phone.connect().await,
        tablet.poll().await,
    );
    laptop.reports("api", State::Working).await;
    other.sees("api", State::Working).await;

    fleet
        .roster
        .set_role(&fleet.recovery, &tablet.id(), Role::Viewer, false, now())
        .unwrap();
    fleet.offer(&fleet.api).await.unwrap();
    assert_eq!(
        tablet.locks(host, "api").await.unwrap_err().code,
        Code::Forbidden
    );

    fleet.remove(&tablet).await;
    other.is_told_bye(Code::Removed).await;
    assert_eq!(
        tablet
            .api
            .get::<Records>("/v1/records")
            .await
            .unwrap_err()
            .code,
        Code::Removed
    );
    tablet.is_turned_away(Code::Removed).await;
    laptop.gets(|message| matches!(message, FromRelay::Roster { roster } if roster.head == fleet.roster.head())).await;

    fleet.remove(host).await;
    laptop.is_told_bye(Code::Removed).await;
    app.gets(|message| *message == FromRelay::HostGone { host: host.id() })
        .await;
    assert!(phone.connect().await.starts_with().await.is_empty());
}

#[tokio::test]
async fn a_reusable_invite_admits_hosts_up_to_its_cap_and_takes_them_along_when_revoked() {
    let World { fleet, relay, .. } = &mut World::start(Database::sqlite(), &[]).await;
    let invite = fleet.invite(Grant::Hosts { cap: 2 }, u64::MAX).await;
    let (first, second) = (
        fleet.sandbox(&invite).sign_in().await.unwrap(),
        fleet.sandbox(&invite).sign_in().await.unwrap(),
    );
    let (mut busy, finished, third) = (
        first.connect().await,
        second.connect().await,
        fleet.sandbox(&invite),
    );
    busy.reports("job", State::Working).await;
    busy.catches_up().await;
    third.is_turned_away(Code::Limit).await;
    Member {
        pass: first.pass.clone(),
        ..third.clone()
    }
    .is_turned_away(Code::Unauthorized)
    .await;
    drop(finished);
    until("a finished host gives way", async || {
        third.sign_in().await.ok()
    })
    .await;

    relay.stop().await;
    relay.resume().await;
    fleet.sandbox(&invite).is_turned_away(Code::Limit).await;
    let mut busy = first.connect().await;
    fleet.remove(&invite).await;
    busy.is_told_bye(Code::Removed).await;
    first.is_turned_away(Code::Removed).await;
}

#[tokio::test]
async fn an_invites_expiry_binds_new_hosts_only() {
    let World { fleet, .. } = &mut World::start(Database::sqlite(), &[]).await;
    // A slow machine needs an invite that lasts longer.
    let mut life = 250;
    let (invite, early) = until("a host joins in time", async || {
        life *= 2;
        let invite = fleet.invite(Grant::Hosts { cap: 9 }, now() + life).await;
        let early = fleet.sandbox(&invite).sign_in().await.ok()?;
        Some((invite, early))
    })
    .await;
    until("the invite expires", async || invite.sign_in().await.err()).await;
    fleet
        .sandbox(&invite)
        .is_turned_away(Code::InviteExpired)
        .await;
    early.sign_in().await.unwrap().connect().await;
}

#[tokio::test]
async fn one_fleet_sees_and_reaches_nothing_of_another() {
    let world = World::start(Database::sqlite(), &[]).await;
    world
        .database
        .open()
        .await
        .admit("second", u64::MAX)
        .await
        .unwrap();
    let stranger = Fleet::found(&world.relay, "second")
        .await
        .add_device(Role::Owner)
        .await;
    let (mut laptop, mut outside) = (world.host.connect().await, stranger.connect().await);
    laptop.reports("api", State::Blocked).await;
    laptop.records("request").await;

    outside
        .send(ToRelay::Order {
            host: world.host.id(),
            parcel: serde_json::from_str("\"order\"").unwrap(),
        })
        .await;
    assert!(outside.starts_with().await.is_empty());
    assert_eq!(
        outside.next().await,
        Some(FromRelay::Undelivered {
            host: world.host.id()
        })
    );
    assert!(
        stranger
            .api
            .get::<Records>("/v1/records")
            .await
            .unwrap()
            .records
            .is_empty()
    );
    assert!(
        stranger
            .api
            .get::<Vec<HostView>>("/v1/hosts")
            .await
            .unwrap()
            .is_empty()
    );
    Member {
        fleet: world.phone.fleet.clone(),
        ..stranger
    }
    .is_turned_away(Code::UnknownMember)
    .await;
}
