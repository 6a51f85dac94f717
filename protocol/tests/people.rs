//! People, scope, cover and standing approvals. `vectors/people.json` has the roster's cases, which the web app's
//! tests judge too. `BECKON_WRITE_VECTORS=1` writes it anew.

mod fleet;

use beckon_protocol::MINUTE;
use beckon_protocol::ids::{Digest, PersonId, RequestId, RunId};
use beckon_protocol::order::{Act, Order, OrderError, Received, Verified};
use beckon_protocol::request::Request;
use beckon_protocol::roster::*;
use beckon_protocol::seal::{Sealer, Wrapped};
use fleet::*;
use serde_json::{Value, from_value, json};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/vectors/people.json");
const HOUR: u64 = 60 * MINUTE;

/// The owner's phone is Ann's. The approver, the viewer and the host are Bob's. Cy has a phone, and reaches everyone.
struct Team {
    fleet: Fleet,
    ann: PersonId,
    bob: PersonId,
    cys_phone: Who,
}

impl Team {
    fn new() -> Self {
        let mut fleet = Fleet::new();
        let cys_phone = add(
            &mut fleet.roster,
            &fleet.owner,
            device(Role::Approver),
            "phone",
        );
        let [ann, bob, cy] = [false, false, true].map(|all| {
            fleet
                .roster
                .add_person(&fleet.owner.ring, "", all, NOW)
                .unwrap()
        });
        for (who, person) in [
            (&fleet.owner, &ann),
            (&fleet.approver, &bob),
            (&fleet.viewer, &bob),
            (&fleet.host, &bob),
            (&cys_phone, &cy),
        ] {
            write(&mut fleet.roster, &fleet.owner, assign(who, Some(person)));
        }
        Self {
            fleet,
            ann,
            bob,
            cys_phone,
        }
    }

    fn approval(&self, by: &Who, command: &str, until: u64) -> Action {
        let Fleet { roster, host, .. } = &self.fleet;
        let terms = Terms {
            project: "shop".into(),
            site: Digest::of(b"shop"),
            command: command.into(),
        };
        let permit = Wrapped::new(&terms.permit(), &host.ring.keys().seal, roster.fleet());
        Action::Approve {
            until,
            terms: Sealer::new(roster, by.id()).seal(&terms),
            permits: [(host.id().clone(), permit)].into(),
        }
    }

    fn reads(&self, by: &Who, now: u64) -> Result<(), OrderError> {
        let Fleet { roster, host, .. } = &self.fleet;
        let order = Order {
            by: None,
            host: host.id().clone(),
            run: RunId::random(),
            head: roster.head(),
            act: Act::Context,
        };
        let parcel = order.send(&by.ring, host.ring.keys(), roster);
        Received::open(&parcel, &host.ring, roster)?
            .verify(roster, None, now)
            .map(drop)
    }

    fn passes(&self, site: &str, request: &Request, now: u64) -> bool {
        let Fleet { roster, host, .. } = &self.fleet;
        Verified::standing(
            roster,
            (&host.ring, None),
            &RunId::random(),
            ("shop", &Digest::of(site.as_bytes())),
            request,
            now,
        )
        .is_some()
    }
}

fn write(roster: &mut Roster, by: &Who, action: Action) {
    roster.append(roster.entry(&by.ring, NOW, action)).unwrap();
}

fn assign(who: &Who, person: Option<&PersonId>) -> Action {
    Action::Assign {
        id: who.id().clone(),
        person: person.cloned(),
    }
}

fn cover(by: &PersonId, until: u64) -> Action {
    Action::Cover {
        cover: Some(Cover {
            by: by.clone(),
            until,
        }),
    }
}

fn request(command: &str, extra: Option<&str>) -> Request {
    let ask = json!({"type": "permission", "tool": "Bash", "input": {"type": "command", "command": command}, "extra": extra, "rules": []});
    from_value(json!({"id": RequestId::random(), "since": NOW, "title": "", "ask": ask.to_string(), "masked": false, "hides_dialog": false})).unwrap()
}

#[test]
fn a_host_obeys_its_person_those_who_reach_it_and_its_cover_until_that_ends() {
    let mut team = Team::new();
    assert_eq!(team.reads(&team.fleet.approver, NOW), Ok(()));
    assert_eq!(team.reads(&team.cys_phone, NOW), Ok(()));
    assert_eq!(
        team.reads(&team.fleet.owner, NOW),
        Err(OrderError::OutOfScope)
    );

    write(
        &mut team.fleet.roster,
        &team.fleet.approver,
        cover(&team.ann, LATER),
    );
    assert_eq!(team.reads(&team.fleet.owner, LATER - 1), Ok(()));
    assert_eq!(
        team.reads(&team.fleet.owner, LATER),
        Err(OrderError::OutOfScope)
    );
    assert_eq!(
        team.reads(&team.fleet.owner, NOW - HOUR),
        Err(OrderError::OutOfScope)
    );

    // With nobody of Bob's to answer, the owners do. His cover does not come back with his role.
    for (role, verdict) in [
        (Role::Viewer, Ok(())),
        (Role::Approver, Err(OrderError::OutOfScope)),
    ] {
        team.fleet
            .roster
            .set_role(
                &team.fleet.owner.ring,
                team.fleet.approver.id(),
                role,
                false,
                NOW,
            )
            .unwrap();
        assert_eq!(team.reads(&team.fleet.owner, NOW), verdict);
    }

    write(
        &mut team.fleet.roster,
        &team.fleet.owner,
        assign(&team.fleet.host, None),
    );
    assert_eq!(team.reads(&team.fleet.owner, NOW), Ok(()));
}

#[test]
fn a_page_goes_to_the_person_then_the_cover_then_everyone_who_may_answer() {
    let mut team = Team::new();
    let turns = |team: &Team, escalation, now| {
        let Fleet {
            roster,
            approver,
            viewer,
            owner,
            ..
        } = &team.fleet;
        let minutes = |who: &Who| {
            roster
                .turn(who.id(), &team.bob, escalation, NOW, now)
                .map(|turn| (turn - NOW) / MINUTE)
        };
        [approver, viewer, owner, &team.cys_phone].map(minutes)
    };
    assert_eq!(
        turns(&team, Escalation::ToEveryone, NOW),
        [Some(0), Some(0), None, Some(5)]
    );
    write(
        &mut team.fleet.roster,
        &team.fleet.approver,
        cover(&team.ann, NOW + HOUR),
    );
    assert_eq!(
        turns(&team, Escalation::ToEveryone, NOW),
        [Some(0), Some(0), Some(5), Some(10)]
    );
    assert_eq!(
        turns(&team, Escalation::ToCover, NOW),
        [Some(0), Some(0), Some(5), None]
    );
    assert_eq!(
        turns(&team, Escalation::ToEveryone, NOW + HOUR)[2..],
        [None, Some(5)]
    );
    team.fleet
        .roster
        .expel(&team.fleet.owner.ring, team.fleet.approver.id(), NOW)
        .unwrap();
    assert_eq!(
        turns(&team, Escalation::ToCover, NOW)[2..],
        [Some(0), Some(0)]
    );
}

#[test]
fn a_standing_approval_allows_its_exact_command_in_its_project_for_its_time() {
    let mut team = Team::new();
    let plain = request("npm test", None);
    let action = team.approval(&team.cys_phone, "npm test", NOW + HOUR);
    write(&mut team.fleet.roster, &team.cys_phone, action);
    assert!(
        !team.passes("shop", &plain, NOW),
        "the host is not its signer's own"
    );

    let action = team.approval(&team.fleet.approver, "npm test", NOW + HOUR);
    write(&mut team.fleet.roster, &team.fleet.approver, action);
    assert!(team.passes("shop", &plain, NOW));
    assert!(team.passes("shop", &request("npm test", Some(r#"{"timeout": 9}"#)), NOW));
    for other in [
        request("npm test ", None),
        request("npm test; rm x", None),
        request("npm test", Some(r#"{"cwd": "/"}"#)),
        request("npm test", Some(r#"{"dangerouslyDisableSandbox": true}"#)),
        Request {
            masked: true,
            ..plain.clone()
        },
    ] {
        assert!(!team.passes("shop", &other, NOW), "{other:?}");
    }
    assert!(!team.passes("other", &plain, NOW));
    assert!(!team.passes("shop", &plain, NOW + HOUR) && !team.passes("shop", &plain, NOW - HOUR));

    let before = team.fleet.roster.clone();
    write(
        &mut team.fleet.roster,
        &team.cys_phone,
        Action::Revoke {
            approval: before.head().hash,
        },
    );
    assert!(!team.passes("shop", &plain, NOW));
    team.fleet.roster = before;
    for role in [Role::Viewer, Role::Approver] {
        team.fleet
            .roster
            .set_role(
                &team.fleet.owner.ring,
                team.fleet.approver.id(),
                role,
                false,
                NOW,
            )
            .unwrap();
        assert!(!team.passes("shop", &plain, NOW));
    }
}

fn make() -> Value {
    let mut team = Team::new();
    let action = team.approval(&team.fleet.approver, "npm test", LATER);
    write(&mut team.fleet.roster, &team.fleet.approver, action);
    let revoking = Action::Revoke {
        approval: team.fleet.roster.head().hash,
    };
    let link = team.fleet.roster.invite_for(
        Some(team.bob.clone()),
        &team.fleet.approver.ring,
        Grant::Host,
        "",
        NOW,
        LATER,
    );
    let Team {
        fleet,
        ann,
        bob,
        cys_phone,
    } = &team;
    let Fleet {
        roster,
        owner,
        approver,
        viewer,
        host,
        recovery,
    } = fleet;
    let inviting = |grant, person: Option<&PersonId>| Action::Invite {
        keys: Who::stranger().ring.keys().clone(),
        grant,
        expires: LATER,
        label: roster.people()[ann].profile.label.clone(),
        wrap: None,
        person: person.cloned(),
    };
    let removing = |who: &Who| Action::Remove {
        id: who.id().clone(),
        rotation: None,
    };
    let link = Who::new(link.unwrap().seed);
    let widening = |reaches| Action::Name {
        person: bob.clone(),
        profile: Profile {
            reaches,
            ..roster.people()[bob].profile.clone()
        },
    };
    let steering = Grant::Device {
        role: Role::Approver,
        steer: true,
    };
    let nobody = PersonId::random();
    use RosterError::*;
    let cases = [
        (
            "a person adds their device",
            approver,
            inviting(device(Role::Approver), Some(bob)),
            None,
        ),
        (
            "a person adds their host",
            approver,
            inviting(Grant::Host, Some(bob)),
            None,
        ),
        (
            "a person revokes their link",
            approver,
            removing(&link),
            None,
        ),
        (
            "a person revokes another's link",
            cys_phone,
            removing(&link),
            Some(NotAnOwner),
        ),
        (
            "a person removes their host",
            approver,
            removing(host),
            Some(NotAnOwner),
        ),
        (
            "a person adds an owner",
            approver,
            inviting(device(Role::Owner), Some(bob)),
            Some(NotAnOwner),
        ),
        (
            "a person adds the steer grant",
            approver,
            inviting(steering, Some(bob)),
            Some(NotAnOwner),
        ),
        (
            "a person adds another's device",
            approver,
            inviting(device(Role::Approver), Some(ann)),
            Some(NotAnOwner),
        ),
        (
            "a person adds a team's host",
            approver,
            inviting(Grant::Host, None),
            Some(NotAnOwner),
        ),
        (
            "a person adds sandboxes",
            approver,
            inviting(Grant::Hosts { cap: 1 }, Some(bob)),
            Some(NotAnOwner),
        ),
        (
            "a viewer adds a viewer",
            viewer,
            inviting(device(Role::Viewer), Some(bob)),
            None,
        ),
        (
            "a viewer adds an approver",
            viewer,
            inviting(device(Role::Approver), Some(bob)),
            Some(NotAnOwner),
        ),
        (
            "a viewer adds a host",
            viewer,
            inviting(Grant::Host, Some(bob)),
            Some(NotAnOwner),
        ),
        (
            "a host adds a device",
            host,
            inviting(device(Role::Viewer), Some(bob)),
            Some(NotAnOwner),
        ),
        (
            "an owner invites for nobody known",
            owner,
            inviting(Grant::Host, Some(&nobody)),
            Some(Unknown),
        ),
        (
            "an owner widens a scope",
            owner,
            widening(vec![ann.clone()]),
            None,
        ),
        (
            "a scope names nobody known",
            owner,
            widening(vec![nobody.clone()]),
            Some(Unknown),
        ),
        (
            "a person widens their scope",
            approver,
            widening(vec![ann.clone()]),
            Some(NotAnOwner),
        ),
        (
            "a person takes a host",
            approver,
            assign(host, None),
            Some(NotAnOwner),
        ),
        (
            "an owner gives a stranger away",
            owner,
            assign(&Who::stranger(), Some(ann)),
            Some(Unknown),
        ),
        ("a person asks for cover", approver, cover(ann, LATER), None),
        (
            "a cover is too long",
            approver,
            cover(ann, NOW + MAX_COVER_MS + 1),
            Some(TooLong),
        ),
        (
            "a cover is by nobody known",
            approver,
            cover(&nobody, LATER),
            Some(Unknown),
        ),
        (
            "a viewer asks for cover",
            viewer,
            cover(ann, LATER),
            Some(NotAnOwner),
        ),
        (
            "a host asks for cover",
            host,
            cover(ann, LATER),
            Some(NotAnOwner),
        ),
        (
            "an approval is too long",
            approver,
            team.approval(approver, "ls", NOW + MAX_APPROVAL_MS + 1),
            Some(TooLong),
        ),
        (
            "a viewer approves",
            viewer,
            team.approval(viewer, "ls", LATER),
            Some(NotAnOwner),
        ),
        (
            "a host approves",
            host,
            team.approval(host, "ls", LATER),
            Some(NotAnOwner),
        ),
        (
            "the recovery key approves",
            recovery,
            team.approval(recovery, "ls", LATER),
            Some(Unknown),
        ),
        ("another person revokes", cys_phone, revoking, None),
        (
            "nothing known is revoked",
            approver,
            Action::Revoke {
                approval: Digest::of(b""),
            },
            Some(Unknown),
        ),
    ];
    let cases = cases.map(|(name, by, action, refusal)| {
        let entry = roster.entry(&by.ring, NOW, action);
        assert_eq!(roster.clone().append(entry.clone()).err(), refusal, "{name}");
        json!({"name": name, "entry": entry, "refusal": refusal.map(|refusal| format!("{refusal:?}"))})
    });
    json!({"head": roster.head(), "entries": roster.entries(), "next_entries": cases.to_vec()})
}

#[test]
fn a_device_signs_nothing_that_gives_anyone_more_than_it_has() {
    let fresh = make();
    if std::env::var_os("BECKON_WRITE_VECTORS").is_some() {
        std::fs::write(PATH, format!("{fresh:#}\n")).unwrap();
    }
    let recorded: Value = serde_json::from_str(&std::fs::read_to_string(PATH).unwrap()).unwrap();
    let roster =
        Roster::from_entries(from_value::<Vec<_>>(recorded["entries"].clone()).unwrap()).unwrap();
    for case in recorded["next_entries"].as_array().unwrap() {
        let refusal = roster
            .clone()
            .append(from_value(case["entry"].clone()).unwrap())
            .err();
        assert_eq!(
            json!(refusal.map(|refusal| format!("{refusal:?}"))),
            case["refusal"],
            "{}",
            case["name"]
        );
    }
}
