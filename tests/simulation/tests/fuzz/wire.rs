//! The wire messages that each release recorded, whole and damaged, and roster entries.

use crate::mutate;
use beckon_protocol::ids::{decode, encode};
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::{Entry, Grant, Role, Roster};
use beckon_protocol::signed::Signed;
use beckon_protocol::wire::{FromRelay, ToRelay};
use serde_json::{Value, from_slice, to_value};

fn recorded(direction: &str) -> Vec<Value> {
    let read = |folder: std::path::PathBuf| {
        from_slice::<Value>(&std::fs::read(folder.join("wire.json")).unwrap())
    };
    let releases = mutate::files_in("tests/fixtures")
        .into_iter()
        .map(|folder| read(folder).unwrap());
    releases
        .flat_map(|wire| wire[direction].as_array().unwrap().clone())
        .collect()
}

/// What a receiver understands of a frame, if it and what is signed in it decode.
fn understood(direction: &str, frame: &[u8]) -> Option<Value> {
    if direction == "to_relay" {
        let message: ToRelay = from_slice(frame).ok()?;
        let opens = match &message {
            ToRelay::Report { update, summaries } => {
                update.unverified().is_ok()
                    && summaries.iter().all(|summary| summary.unverified().is_ok())
            }
            ToRelay::Live { live } => live.unverified().is_ok(),
            ToRelay::Seen { seen } => seen.unverified().is_ok(),
            ToRelay::Record { record } => record.unverified().is_ok(),
            ToRelay::Reply { reply, .. } => reply.unverified().is_ok(),
            _ => true,
        };
        return opens.then(|| to_value(message).unwrap());
    }
    Some(to_value(from_slice::<FromRelay>(frame).ok()?).unwrap())
}

/// A later version may add fields, and may lose none.
fn keeps(new: &Value, old: &Value) -> bool {
    old.as_object().map_or(new == old, |fields| {
        fields.iter().all(|(name, old)| keeps(&new[name], old))
    })
}

#[test]
fn every_recorded_message_still_means_what_it_did() {
    for direction in ["to_relay", "from_relay"] {
        assert!(recorded(direction).len() > 10);
        // Since version 2 of the wire, a device puts its mark by HTTP, which says whether it was stored.
        let is_in_use = |message: &Value| direction != "to_relay" || message["type"] != "mark";
        for old in recorded(direction).into_iter().filter(is_in_use) {
            assert!(
                understood(direction, old.to_string().as_bytes())
                    .is_some_and(|new| keeps(&new, &old)),
                "{old}"
            );
        }
    }
}

#[test]
fn a_damaged_frame_is_refused_or_is_passed_on_with_the_same_meaning() {
    let (mut random, rounds) = mutate::rounds(3000);
    for direction in ["to_relay", "from_relay"] {
        let (messages, mut taken) = (recorded(direction), 0);
        for _ in 0..rounds {
            let mut message = random.choice(&messages).unwrap().clone();
            let frame = if random.bool() {
                mutate::bytes(&message.to_string(), &mut random)
            } else {
                mutate::value(&mut message, &messages, &mut random);
                message.to_string().into_bytes()
            };
            let Some(meaning) = understood(direction, &frame) else {
                continue;
            };
            taken += 1;
            assert_eq!(
                understood(direction, meaning.to_string().as_bytes()),
                Some(meaning)
            );
        }
        assert!(taken > 0 && taken < rounds);
    }
}

#[test]
fn a_changed_roster_entry_needs_a_new_signature_and_a_refused_one_changes_nothing() {
    let [recovery, phone] = [(); 2].map(|()| Keyring::new(&Seed::random()));
    let mut roster = Roster::found(&recovery, 0);
    let mut steps = Vec::new();
    let before = roster.clone();
    let link = roster
        .invite(
            &recovery,
            Grant::Device {
                role: Role::Owner,
                steer: true,
            },
            "",
            0,
            9,
        )
        .unwrap();
    let invite = Keyring::new(&link.seed);
    steps.extend([(before, &recovery), (roster.clone(), &invite)]);
    roster.join_with(&invite, phone.keys(), "", 1).unwrap();
    steps.push((roster.clone(), &recovery));
    roster
        .set_role(&recovery, phone.id(), Role::Viewer, false, 2)
        .unwrap();
    steps.push((roster.clone(), &recovery));
    roster.expel(&recovery, phone.id(), 3).unwrap();

    let payload = |entry: &Signed<Entry>| {
        from_slice(&decode(entry.as_str().split('.').nth(1).unwrap()).unwrap())
    };
    let payloads: Vec<Value> = roster
        .entries()
        .iter()
        .map(|entry| payload(entry).unwrap())
        .collect();
    let (mut random, rounds) = mutate::rounds(400);
    for _ in 0..rounds {
        let index = random.usize(..steps.len());
        let ((before, signer), genuine) = (&steps[index], &roster.entries()[index + 1]);
        let mut changed = payloads[index + 1].clone();
        mutate::value(&mut changed, &payloads, &mut random);
        let offer = |entry: Signed<Entry>| {
            let mut after = before.clone();
            let is_taken = after.append(entry).is_ok();
            assert_eq!(
                format!("{after:?}") != format!("{before:?}"),
                is_taken,
                "{changed}"
            );
            is_taken.then(|| after.head())
        };
        let parts: Vec<_> = genuine.as_str().split('.').collect();
        let swapped = [parts[0], &encode(changed.to_string().as_bytes()), parts[2]].join(".");
        let damaged =
            String::from_utf8_lossy(&mutate::bytes(genuine.as_str(), &mut random)).into_owned();
        for forged in [swapped, damaged].map(Signed::<Entry>::from) {
            assert!(
                offer(forged.clone()).is_none() || forged.digest() == genuine.digest(),
                "{changed}"
            );
        }
        // A member may sign nonsense, which must get as far as the rules and no further.
        if let Ok(entry) = serde_json::from_value::<Entry>(changed.clone()) {
            offer(Signed::new(&entry, signer, roster.fleet()));
        }
    }
}
