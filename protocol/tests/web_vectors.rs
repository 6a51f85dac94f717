//! `vectors/web.json`: the web app's output, which this crate must accept. `npm run vectors -w web` writes it anew.

use beckon_protocol::api::Challenge;
use beckon_protocol::ids::{Digest, MemberId};
use beckon_protocol::keys::Keyring;
use beckon_protocol::order::{Act, Received};
use beckon_protocol::request::Choice;
use beckon_protocol::roster::link::{Link, RecoveryKey};
use beckon_protocol::roster::{LinkKeys, Roster, RosterError};
use beckon_protocol::signed::Signed;
use beckon_protocol::update::Mark;
use serde::de::DeserializeOwned;
use serde_json::Value;

fn vector<T: DeserializeOwned>(name: &str) -> T {
    let vectors: Value = serde_json::from_str(include_str!("../vectors/web.json")).unwrap();
    serde_json::from_value(vectors[name].clone()).unwrap()
}

fn roster() -> Roster {
    Roster::from_entries(vector::<Vec<_>>("entries")).unwrap()
}

fn recovery() -> Keyring {
    Keyring::new(
        &RecoveryKey::parse(&vector::<String>("recovery_key"))
            .unwrap()
            .seed,
    )
}

#[test]
fn a_roster_written_by_the_web_app_leads_to_the_same_fleet() {
    let roster = roster();
    assert_eq!(
        (roster.fleet().clone(), roster.head()),
        (vector("fleet"), vector("head"))
    );
    assert!(roster.member(&vector("phone")).unwrap().grant.may_steer());
    assert_eq!(
        roster.member(&vector("lost")).err(),
        Some(RosterError::Removed)
    );
}

#[test]
fn after_the_web_apps_rotations_its_recovery_key_reads_what_came_before_and_a_link_has_its_key_apart()
 {
    let (roster, phone) = (roster(), vector::<MemberId>("phone"));
    let Ok((_, Link::Invite(link))) = Link::parse(&vector::<String>("device_link")) else {
        panic!("not a link")
    };
    assert!(link.matches(&roster) && link.device);
    assert_eq!(roster.epoch(), 5);
    let keys = roster.reading_keys(&recovery()).unwrap();
    assert_eq!(
        roster
            .member(&phone)
            .unwrap()
            .label
            .open(&keys, &phone)
            .unwrap()
            .name,
        "Zoë’s phone 📱"
    );

    let link = Keyring::new(&link.seed);
    assert!(roster.reading_keys(&link).is_err());
    let wrap = &vector::<LinkKeys>("link_keys")[link.id()];
    assert!(wrap.is_well_formed() && wrap.open(link.seal_key(), roster.fleet()).is_ok());
}

#[test]
fn a_host_takes_the_web_apps_answer() {
    let roster = roster();
    let received = Received::open(
        &vector("parcel"),
        &Keyring::new(&vector("host_seed")),
        &roster,
    )
    .unwrap();
    let verified = received.verify(&roster, None, 0).unwrap();
    assert_eq!(verified.signed().unwrap().digest(), vector("order_digest"));
    let (request, digest) = (
        "request".parse().unwrap(),
        Digest::of(vector::<String>("ask").as_bytes()),
    );
    let choice = Choice::Deny {
        reason: "half a pair: \u{fffd}".into(),
        end_turn: true,
    };
    assert_eq!(
        *verified.act(),
        Act::Answer {
            request,
            digest,
            choice
        }
    );
}

#[test]
fn the_web_apps_sign_in_and_mark_verify() {
    let (roster, phone) = (roster(), vector::<MemberId>("phone"));
    let keys = roster.keys(&phone).unwrap();
    assert_eq!(
        vector::<Signed<Challenge>>("sign_in")
            .verify(keys, roster.fleet())
            .unwrap()
            .challenge,
        "challenge"
    );
    let name = vector::<Signed<Mark>>("mark")
        .verify(keys, roster.fleet())
        .unwrap()
        .name
        .unwrap();
    assert_eq!(
        name.open(&roster.reading_keys(&recovery()).unwrap(), &phone)
            .unwrap()
            .name,
        "renamed"
    );
}
