use super::*;
use crate::device::events::Teller;
use beckon_protocol::ids::ProjectTag;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::{Grant, Role, Roster};
use beckon_protocol::seal::Sealer;

struct Fleet {
    roster: Roster,
    recovery: Keyring,
    host: Keyring,
    terminal: Keyring,
    view: View,
}

impl Fleet {
    fn new() -> Self {
        let [recovery, host, terminal] = [(); 3].map(|()| Keyring::new(&Seed::random()));
        let mut roster = Roster::found(&recovery, 0);
        let device = Grant::Device {
            role: Role::Viewer,
            steer: false,
        };
        for (member, grant) in [(&host, Grant::Host), (&terminal, device)] {
            let link = roster.invite(&recovery, grant, "link", 0, 1).unwrap();
            roster
                .join_with(&Keyring::new(&link.seed), member.keys(), "name", 0)
                .unwrap();
        }
        let view = View::new(Directory::new(roster.clone(), &terminal).unwrap());
        let mut fleet = Self {
            roster,
            recovery,
            host,
            terminal,
            view,
        };
        fleet.view.take(listed(&fleet.host)).unwrap();
        fleet
    }

    fn report(&mut self, signer: &Keyring, counter: u64, state: State) -> Result<Change> {
        let envelope = Envelope {
            run: "abcdef".parse().unwrap(),
            parent: None,
            project: ProjectTag::random(),
            state,
            since: counter,
            busy: false,
            attended: false,
            alerts: Vec::new(),
            at_desk: None,
        };
        let card = Sealer::new(&self.roster, signer.id()).seal(&unreadable(&envelope));
        let update = Update {
            head: self.roster.head(),
            counter,
            envelope,
            card,
        };
        self.view.take(FromRelay::Run {
            update: Signed::new(&update, signer, self.roster.fleet()),
        })
    }

    fn host_reports(&mut self, counter: u64, state: State) -> Change {
        let host = std::mem::replace(&mut self.host, Keyring::new(&Seed::random()));
        let change = self.report(&host, counter, state).unwrap();
        self.host = host;
        change
    }

    fn states(&self) -> Vec<State> {
        self.view
            .runs()
            .iter()
            .map(|run| run.envelope.state)
            .collect()
    }
}

fn listed(host: &Keyring) -> FromRelay {
    FromRelay::Host {
        host: HostView {
            id: host.id().clone(),
            pass: None,
            online: true,
            since: 0,
            seen: None,
            left: None,
        },
    }
}

#[test]
fn the_relay_cannot_bring_back_an_older_state_even_of_a_run_that_has_left() {
    let mut fleet = Fleet::new();
    fleet.host_reports(2, State::Done);
    fleet.host_reports(1, State::Blocked);
    assert_eq!(fleet.states(), [State::Done]);
    fleet.view.connected();
    fleet.view.take(listed(&fleet.host)).unwrap();
    fleet.view.take(FromRelay::Synced).unwrap();
    fleet.host_reports(1, State::Blocked);
    assert_eq!(fleet.states(), []);
}

#[test]
fn neither_a_stranger_nor_a_device_passes_for_a_host_and_a_removed_host_goes_with_its_runs() {
    let mut fleet = Fleet::new();
    let stranger = Keyring::new(&Seed::random());
    assert!(fleet.view.take(listed(&stranger)).is_err());
    assert!(fleet.view.take(listed(&fleet.terminal)).is_err());
    assert!(fleet.report(&stranger, 1, State::Blocked).is_err());
    fleet.host_reports(1, State::Idle);
    fleet
        .roster
        .expel(&fleet.recovery, fleet.host.id(), 0)
        .unwrap();
    fleet
        .view
        .adopt(Directory::new(fleet.roster.clone(), &fleet.terminal).unwrap());
    assert_eq!(fleet.states(), []);
    assert!(fleet.view.take(listed(&fleet.host)).is_err());
}

#[test]
fn a_state_that_is_sent_again_is_no_event() {
    let mut fleet = Fleet::new();
    let mut teller = Teller::default();
    fleet.host_reports(1, State::Working);
    assert_eq!(teller.everything(&fleet.view).len(), 2);
    let again = fleet.host_reports(1, State::Working);
    assert_eq!(teller.of(&again, &fleet.view).len(), 0);
    let next = fleet.host_reports(2, State::Idle);
    assert_eq!(teller.of(&next, &fleet.view).len(), 1);
    assert_eq!(teller.everything(&fleet.view).len(), 0);
}

#[test]
fn a_run_is_found_by_four_characters_of_its_id_and_not_by_fewer() {
    let mut fleet = Fleet::new();
    fleet.host_reports(1, State::Idle);
    assert!(fleet.view.find_run("abcd").is_ok());
    assert!(
        fleet
            .view
            .find_run(&format!("{}/abcdef", fleet.host.id()))
            .is_ok()
    );
    assert!(fleet.view.find_run("abc").is_err());
    assert!(fleet.view.find_run("").is_err());
}
