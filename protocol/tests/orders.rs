//! A host acts only on what an entitled device signed for it.

mod fleet;

use beckon_protocol::ids::{Digest, Nonce, RequestId, RunId};
use beckon_protocol::order::{Act, Order, OrderError, Parcel, Received, Verdict};
use beckon_protocol::request::Choice;
use beckon_protocol::roster::{Grant, Role, Roster};
use beckon_protocol::seal::Wrapped;
use beckon_protocol::signed::{SignatureError, Signed};
use beckon_protocol::update::Seen;
use fleet::*;

fn allow() -> Act {
    Act::Answer {
        request: RequestId::random(),
        digest: Digest::of(b"ask"),
        choice: Choice::Allow { rule: None },
    }
}

fn order(host: &Who, roster: &Roster, act: Act) -> Order {
    Order {
        by: None,
        host: host.id().clone(),
        run: RunId::random(),
        head: roster.head(),
        act,
    }
}

/// `from` sends with the first roster, and the host judges with the second.
fn judge(
    from: &Who,
    host: &Who,
    [theirs, hosts]: [&Roster; 2],
    act: Act,
) -> Result<(), OrderError> {
    let parcel = order(host, theirs, act).send(&from.ring, host.ring.keys(), theirs);
    Received::open(&parcel, &host.ring, hosts)?
        .verify(hosts, None, NOW)
        .map(|_| ())
}

#[test]
fn each_role_can_do_what_it_says_and_no_more() {
    let Fleet {
        mut roster,
        host,
        owner,
        approver,
        viewer,
        recovery,
    } = Fleet::new();
    roster
        .set_role(&owner.ring, approver.id(), Role::Approver, true, NOW)
        .unwrap();
    let (no, foreign) = (|| Err(OrderError::NotAllowed), || Err(OrderError::Foreign));
    let can = |who: &Who| {
        let acts = [
            allow(),
            Act::Reveal {
                request: RequestId::random(),
            },
            Act::Stop {
                nonce: Nonce::random(),
            },
            Act::Context,
        ];
        acts.map(|act| judge(who, &host, [&roster; 2], act))
    };
    assert_eq!(can(&owner), [Ok(()), Ok(()), no(), Ok(())]);
    assert_eq!(can(&approver), [Ok(()), Ok(()), Ok(()), Ok(())]);
    assert_eq!(can(&viewer), [no(), no(), no(), no()]);
    for outsider in [&host, &recovery, &Who::stranger()] {
        assert_eq!(can(outsider), [foreign(), foreign(), foreign(), foreign()]);
    }
}

#[test]
fn the_hosts_own_roster_decides() {
    let Fleet {
        roster: old,
        host,
        owner,
        approver,
        ..
    } = Fleet::new();
    let (mut new, mut fork) = (old.clone(), old.clone());
    new.expel(&owner.ring, approver.id(), NOW).unwrap();
    invite(&mut fork, &owner, Grant::Host);
    assert_eq!(
        judge(&approver, &host, [&old, &new], allow()),
        Err(OrderError::Foreign)
    );
    assert_eq!(judge(&owner, &host, [&old, &new], allow()), Ok(()));
    assert_eq!(
        judge(&owner, &host, [&new, &old], allow()),
        Err(OrderError::Behind)
    );
    assert_eq!(
        judge(&owner, &host, [&fork, &new], allow()),
        Err(OrderError::Forked)
    );
}

#[test]
fn a_host_cannot_pass_its_order_on_to_another() {
    let Fleet {
        mut roster,
        host,
        owner,
        ..
    } = Fleet::new();
    let other = add(&mut roster, &owner, Grant::Host, "server");
    let signed = Signed::new(&order(&host, &roster, allow()), &owner.ring, roster.fleet());
    let parcel = Wrapped::new(
        &Parcel { order: signed },
        &other.ring.keys().seal,
        roster.fleet(),
    );
    assert_eq!(
        Received::open(&parcel, &other.ring, &roster).err(),
        Some(OrderError::Foreign)
    );
}

#[test]
fn a_reply_opens_only_for_the_device_that_asked() {
    let Fleet {
        roster,
        host,
        owner,
        approver,
        ..
    } = Fleet::new();
    let parcel = order(&host, &roster, allow()).send(&owner.ring, host.ring.keys(), &roster);
    let received = Received::open(&parcel, &host.ring, &roster).unwrap();
    let reply = received
        .reply(&Verdict::Done, &host.ring, &roster)
        .unwrap()
        .verify(host.ring.keys(), roster.fleet())
        .unwrap();
    assert_eq!(reply.order, received.signed.digest());
    assert_eq!(
        reply.result.open(owner.ring.seal_key(), roster.fleet()),
        Ok(Verdict::Done)
    );
    assert!(
        reply
            .result
            .open(approver.ring.seal_key(), roster.fleet())
            .is_err()
    );
}

#[test]
fn a_signature_holds_for_one_purpose_one_fleet_and_every_byte() {
    let Fleet { roster, host, .. } = Fleet::new();
    let (keys, fleet) = (host.ring.keys(), roster.fleet());
    let sign = || {
        Signed::new(
            &Seen {
                bridge: None,
                head: roster.head(),
                health: None,
            },
            &host.ring,
            fleet,
        )
    };
    let signed = sign();
    assert!(signed.as_str() != sign().as_str() && signed.digest() == sign().digest());
    assert_eq!(
        signed.verify(keys, Fleet::new().roster.fleet()),
        Err(SignatureError::Misplaced)
    );
    assert_eq!(
        Signed::<Order>::from(signed.as_str().to_owned()).verify(keys, fleet),
        Err(SignatureError::Misplaced)
    );
    for index in 0..signed.as_str().len() {
        let mut bytes = signed.as_str().as_bytes().to_vec();
        bytes[index] = if bytes[index] == b'A' { b'B' } else { b'A' };
        assert!(
            Signed::<Seen>::from(String::from_utf8(bytes).unwrap())
                .verify(keys, fleet)
                .is_err(),
            "byte {index}"
        );
    }
}
