//! Who is in a fleet, and who can read it. Entries that must be refused are in `vectors.rs`.

mod fleet;

use beckon_protocol::roster::link::{Link, LinkError, RecoveryKey, init_token};
use beckon_protocol::roster::{Action, Grant, Label, Role, Roster, RosterError, Standing};
use beckon_protocol::seal::Sealer;
use fleet::*;

fn label(name: &str) -> Label {
    Label { name: name.into() }
}

#[test]
fn a_removed_device_reads_nothing_new_and_a_new_one_reads_all_history() {
    let Fleet {
        mut roster,
        host,
        owner,
        approver,
        recovery,
        ..
    } = Fleet::new();
    let before = Sealer::new(&roster, host.id()).seal(&label("before"));
    let kept = roster.reading_keys(&approver.ring).unwrap();

    roster.expel(&owner.ring, approver.id(), NOW).unwrap();
    let after = Sealer::new(&roster, host.id()).seal(&label("after"));
    assert!(roster.reading_keys(&approver.ring).is_err());
    assert!(after.open(&kept, host.id()).is_err());

    let newcomer = add(&mut roster, &recovery, device(Role::Viewer), "new");
    for reader in [&newcomer, &owner, &recovery] {
        let keys = roster.reading_keys(&reader.ring).unwrap();
        assert_eq!(before.open(&keys, host.id()), Ok(label("before")));
        assert_eq!(after.open(&keys, host.id()), Ok(label("after")));
    }
}

#[test]
fn a_dead_link_opens_nothing_in_the_chain_and_the_key_that_it_fetched_opens_nothing_new() {
    for end in ["spent", "expired", "revoked", "its maker is demoted"] {
        let Fleet {
            mut roster,
            host,
            owner,
            viewer,
            recovery,
            ..
        } = Fleet::new();
        let link = invite(&mut roster, &owner, device(Role::Viewer));
        roster.expel(&owner.ring, viewer.id(), NOW).unwrap();
        let fetched = roster.reading_keys(&link.ring).unwrap();
        let chain_alone = Roster::from_entries(roster.entries().to_vec()).unwrap();
        assert!(chain_alone.reading_keys(&link.ring).is_err(), "{end}");

        match end {
            "spent" => roster
                .join_with(&link.ring, Who::stranger().ring.keys(), "new", NOW)
                .unwrap(),
            "expired" => roster.renew_key(&owner.ring, LATER + 1).unwrap(),
            "revoked" => roster.expel(&owner.ring, link.id(), NOW).unwrap(),
            _ => {
                roster
                    .set_role(&recovery.ring, owner.id(), Role::Viewer, false, NOW)
                    .unwrap();
                roster.renew_key(&recovery.ring, NOW).unwrap();
            }
        }
        let after = Sealer::new(&roster, host.id()).seal(&label("after"));
        assert!(after.open(&fetched, host.id()).is_err(), "{end}");
        assert!(
            roster.link_keys().is_empty() && roster.summary_key().is_some(),
            "{end}"
        );
        assert_eq!(
            after.open(&roster.reading_keys(&owner.ring).unwrap(), host.id()),
            Ok(label("after"))
        );
        let settled = roster.head();
        roster.renew_key(&recovery.ring, LATER + 1).unwrap();
        assert_eq!(roster.head(), settled, "{end}");
    }
}

#[test]
fn a_newcomer_that_spoils_the_key_that_it_brings_locks_nobody_out() {
    let Fleet {
        mut roster,
        host,
        owner,
        recovery,
        ..
    } = Fleet::new();
    let before = Sealer::new(&roster, host.id()).seal(&label("before"));
    let (link, mut honest) = (
        invite(&mut roster, &owner, device(Role::Viewer)),
        roster.clone(),
    );
    honest
        .join_with(&link.ring, Who::stranger().ring.keys(), "new", NOW)
        .unwrap();
    let mut action = honest
        .entries()
        .last()
        .unwrap()
        .unverified()
        .unwrap()
        .action;
    let Action::Join {
        rotation: Some(rotation),
        ..
    } = &mut action
    else {
        panic!()
    };
    for wrap in rotation.wraps.values_mut().chain([&mut rotation.previous]) {
        *wrap = String::from("spoiled").into();
    }
    roster
        .append(roster.entry(&link.ring, NOW, action))
        .unwrap();

    roster.renew_key(&owner.ring, NOW).unwrap();
    let after = Sealer::new(&roster, host.id()).seal(&label("after"));
    let later = add(&mut roster, &owner, device(Role::Viewer), "later");
    for reader in [&owner, &recovery, &later] {
        let keys = roster.reading_keys(&reader.ring).unwrap();
        assert!(before.open(&keys, host.id()).is_ok() && after.open(&keys, host.id()).is_ok());
    }
}

#[test]
fn a_replaced_recovery_key_reads_and_signs_nothing_new_and_the_new_one_reads_all_history() {
    let Fleet {
        mut roster,
        host,
        recovery: old,
        ..
    } = Fleet::new();
    let before = Sealer::new(&roster, host.id()).seal(&label("before"));
    let (back_door, new) = (
        invite(&mut roster, &old, device(Role::Owner)),
        Who::stranger(),
    );
    let kept = roster.reading_keys(&old.ring).unwrap();
    roster
        .replace_recovery(&old.ring, new.ring.keys(), NOW)
        .unwrap();

    let after = Sealer::new(&roster, host.id()).seal(&label("after"));
    assert!(roster.reading_keys(&old.ring).is_err() && after.open(&kept, host.id()).is_err());
    assert_eq!(
        roster.invite(&old.ring, Grant::Host, "", NOW, LATER).err(),
        Some(RosterError::NotAnOwner)
    );
    assert_eq!(
        roster.join_with(&back_door.ring, old.ring.keys(), "", NOW),
        Err(RosterError::InviteRevoked)
    );
    let keys = roster.reading_keys(&new.ring).unwrap();
    assert!(before.open(&keys, host.id()).is_ok() && after.open(&keys, host.id()).is_ok());
}

#[test]
fn a_host_cannot_read_and_cannot_pass_off_anothers_text_as_its_own() {
    let Fleet {
        roster,
        host,
        owner,
        ..
    } = Fleet::new();
    assert!(roster.reading_keys(&host.ring).is_err());
    let sealed = Sealer::new(&roster, host.id()).seal(&label("mine"));
    assert!(
        sealed
            .open(
                &roster.reading_keys(&owner.ring).unwrap(),
                Who::stranger().id()
            )
            .is_err()
    );
}

#[test]
fn a_former_owner_cannot_come_back_through_an_invite_that_it_made() {
    for demoted in [true, false] {
        let Fleet {
            mut roster,
            owner,
            recovery,
            ..
        } = Fleet::new();
        let back_door = invite(&mut roster, &owner, device(Role::Owner));
        match demoted {
            true => roster
                .set_role(&recovery.ring, owner.id(), Role::Viewer, false, NOW)
                .unwrap(),
            false => roster.expel(&recovery.ring, owner.id(), NOW).unwrap(),
        }
        let joined = roster.join_with(&back_door.ring, Who::stranger().ring.keys(), "again", NOW);
        assert_eq!(joined, Err(RosterError::InviteRevoked));
    }
}

#[test]
fn an_invite_outlives_a_new_reading_key_unless_it_had_expired() {
    for (removed_at, expected) in [(NOW, Ok(())), (LATER + 1, Err(RosterError::InviteExpired))] {
        let Fleet {
            mut roster,
            owner,
            viewer,
            ..
        } = Fleet::new();
        let (open, newcomer) = (
            invite(&mut roster, &owner, device(Role::Viewer)),
            Who::stranger(),
        );
        roster.expel(&owner.ring, viewer.id(), removed_at).unwrap();
        assert_eq!(
            roster.join_with(&open.ring, newcomer.ring.keys(), "new", NOW),
            expected
        );
        assert_eq!(
            roster.reading_keys(&newcomer.ring).is_ok(),
            expected.is_ok()
        );
    }
}

#[test]
fn sandboxes_share_an_invite_and_go_one_by_one_or_all_at_once() {
    let Fleet {
        mut roster,
        owner,
        host,
        ..
    } = Fleet::new();
    let reusable = invite(&mut roster, &owner, Grant::Hosts { cap: 10 });
    let (first, second) = (Who::stranger(), Who::stranger());
    let passes = [&first, &second].map(|sandbox| roster.pass(&reusable.ring, sandbox.ring.keys()));
    assert_eq!(roster.check_pass(&passes[0]).unwrap().id(), *first.id());
    assert_eq!(
        roster.check_pass(&roster.pass(&reusable.ring, host.ring.keys())),
        Err(RosterError::BadKeys)
    );
    assert_eq!(
        roster.check_pass(&roster.pass(&host.ring, first.ring.keys())),
        Err(RosterError::Unknown)
    );

    roster.expel(&owner.ring, first.id(), NOW).unwrap();
    assert_eq!(
        passes
            .each_ref()
            .map(|pass| roster.check_pass(pass).is_ok()),
        [false, true]
    );
    roster.expel(&owner.ring, reusable.id(), NOW).unwrap();
    assert_eq!(roster.check_pass(&passes[1]), Err(RosterError::Removed));
}

#[test]
fn heads_tell_behind_from_forked() {
    let Fleet {
        roster: old, owner, ..
    } = Fleet::new();
    let (mut one, mut other) = (old.clone(), old.clone());
    invite(&mut one, &owner, Grant::Host);
    invite(&mut other, &owner, Grant::Host);
    assert_eq!(one.standing(&one.head()), Standing::Level);
    assert_eq!(old.standing(&one.head()), Standing::Behind);
    assert_eq!(one.standing(&old.head()), Standing::Ahead);
    assert_eq!(one.standing(&other.head()), Standing::Forked);
    assert_eq!(
        one.extend(0, other.entries().to_vec()),
        Err(RosterError::OutOfOrder)
    );

    let mut caught_up = old;
    caught_up.extend(2, one.entries()[2..].to_vec()).unwrap();
    assert_eq!(caught_up.head(), one.head());
}

#[test]
fn in_any_history_exactly_the_current_devices_can_read() {
    for seed in 0..4 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let Fleet {
            mut roster,
            recovery,
            owner,
            approver,
            viewer,
            ..
        } = Fleet::new();
        // The model: each device, and its role while it is in the fleet.
        let mut model = vec![
            (owner, Some(Role::Owner)),
            (approver, Some(Role::Approver)),
            (viewer, Some(Role::Viewer)),
        ];
        for _ in 0..25 {
            let (actor, target) = (dice.usize(..model.len()), dice.usize(..model.len()));
            let role = [Role::Owner, Role::Approver, Role::Viewer][dice.usize(..3)];
            let allowed = model[actor].1 == Some(Role::Owner) && model[target].1.is_some();
            let (by, id) = (&model[actor].0.ring, model[target].0.id());
            let (result, then) = match dice.u8(..3) {
                0 => (roster.expel(by, id, NOW), None),
                1 => (roster.set_role(by, id, role, false, NOW), Some(role)),
                _ => {
                    model.push((add(&mut roster, &recovery, device(role), "new"), Some(role)));
                    continue;
                }
            };
            assert_eq!(result.is_ok(), allowed, "seed {seed}");
            model[target].1 = if allowed { then } else { model[target].1 };
        }
        let roster = Roster::from_entries(roster.entries().to_vec()).unwrap();
        for (who, role) in &model {
            assert_eq!(
                roster.member(who.id()).ok().map(|member| member.grant),
                role.map(device),
                "seed {seed}"
            );
            assert_eq!(
                roster.reading_keys(&who.ring).is_ok(),
                role.is_some(),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn links_survive_pasting_and_say_when_they_are_cut_short() {
    let Fleet {
        mut roster, owner, ..
    } = Fleet::new();
    let behind = roster.clone();
    let invite = roster
        .invite(&owner.ring, device(Role::Viewer), "", NOW, LATER)
        .unwrap();
    assert!(
        invite.matches(&roster)
            && !invite.matches(&behind)
            && !invite.matches(&Fleet::new().roster)
    );

    for link in [Link::Invite(invite), Link::Init(init_token())] {
        let url = link.to_url("https://example.com/beckon/");
        let pasted = format!(" '{}\r\n  {}'\n", &url[..50], &url[50..]);
        assert!(Link::parse(&pasted) == Ok(("https://example.com/beckon".into(), link)));
        assert_eq!(
            Link::parse(&url[..url.len() - 4]).err(),
            Some(LinkError::Damaged)
        );
    }
    assert_eq!(
        Link::parse("https://example.com/").err(),
        Some(LinkError::NotALink)
    );
}

#[test]
fn a_recovery_key_survives_pasting_and_is_never_printed_by_accident() {
    let Fleet {
        roster, recovery, ..
    } = Fleet::new();
    let key = RecoveryKey {
        fleet: roster.fleet().clone(),
        seed: recovery.seed,
    };
    assert_eq!(
        RecoveryKey::parse(&format!("{}\n", key.to_text())),
        Ok(key.clone())
    );
    assert_eq!(
        RecoveryKey::parse(&key.to_text()[..60]),
        Err(LinkError::DamagedRecoveryKey)
    );
    assert!(format!("{key:?}").contains("Seed(..)"));
}
