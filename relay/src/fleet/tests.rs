//! A fleet with no relay around it, for what a member cannot see from outside.

use super::*;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::Grant;
use beckon_protocol::update::{Alert, Envelope, Reason, State, Update};
use clap::{Args, FromArgMatches};
use std::time::Instant;

pub fn with_default_settings(roster: Roster) -> Fleet {
    let flags = Config::augment_args(clap::Command::new("serve")).mut_args(|flag| flag.env(None));
    let config = Config::from_arg_matches(&flags.get_matches_from(["serve"])).unwrap();
    Fleet::new(roster, Journal::new(RelayId::random()).into(), &config, 0)
}

struct Story {
    fleet: Fleet,
    host: Keyring,
    counter: u64,
}

impl Story {
    fn new() -> Self {
        let [recovery, host] = [(); 2].map(|()| Keyring::new(&Seed::random()));
        let mut roster = Roster::found(&recovery, 0);
        let link = roster.invite(&recovery, Grant::Host, "invite", 0, Millis::MAX).unwrap();
        roster.join_with(&Keyring::new(&link.seed), host.keys(), "host", 0).unwrap();
        Self { fleet: with_default_settings(roster), host, counter: 0 }
    }

    /// An alert is its id, and whether it is quiet.
    fn reports(&mut self, run: &str, state: State, alerts: &[(&str, bool)]) -> Result<(), Problem> {
        let alert = |&(id, quiet): &(&str, _)| Alert {
            id: id.parse().unwrap(),
            reason: Reason::Blocked,
            since: 0,
            quiet,
            limit: None,
        };
        let (run, project, alerts) =
            (run.parse().unwrap(), "shop".parse().unwrap(), alerts.iter().map(alert).collect());
        let envelope = Envelope { run, parent: None, project, state, since: 0, busy: true, attended: false, alerts };
        let card = serde_json::from_str(r#"{"epoch": 0, "key": "key", "text": "card"}"#).unwrap();
        self.counter += 1;
        let update = Update { head: self.fleet.roster.head(), counter: self.counter, envelope, card };
        let update = Signed::new(&update, &self.host, self.fleet.id());
        self.fleet.report(self.host.id(), &update, Vec::new())
    }

    /// Whether the journal may keep this card back.
    fn may_wait(&mut self, state: State, alerts: &[(&str, bool)]) -> bool {
        self.fleet.journal = Journal::new(self.fleet.journal.relay).into();
        let before = Instant::now();
        self.reports("api", state, alerts).unwrap();
        self.fleet.journal.next_due().unwrap() >= before + Duration::from_secs(5)
    }
}

#[test]
fn a_card_that_begins_or_ends_a_run_or_a_block_is_stored_at_once_and_any_other_may_wait() {
    let mut story = Story::new();
    for (what, state, alerts, may_wait) in [
        ("a run begins", State::Working, &[][..], false),
        ("it works on", State::Working, &[], true),
        ("a block begins", State::Blocked, &[("first", false)], false),
        ("the block lasts", State::Blocked, &[("first", false)], true),
        ("another takes its place", State::Blocked, &[("second", false)], false),
        ("the block ends", State::Working, &[], false),
        ("its turn is over", State::Idle, &[("idle", true)], true),
        ("that turns out to be a stall", State::Stalled, &[("idle", false)], false),
        ("the stall ends", State::Working, &[], false),
        ("the run ends", State::Done, &[], false),
    ] {
        assert_eq!(story.may_wait(state, alerts), may_wait, "{what}");
    }
}

#[test]
fn a_fleet_gets_ten_test_pages_at_once() {
    let Story { fleet, host, .. } = &mut Story::new();
    (0..10).for_each(|_| assert!(fleet.test_pages(host.id(), Who::Host).is_ok()));
    assert_eq!(fleet.test_pages(host.id(), Who::Host).unwrap_err().code, Code::Limit);
}

#[test]
fn open_alerts_count_towards_a_hosts_bytes_and_a_full_host_can_still_end_them() {
    let (mut story, ids) = (Story::new(), (0..64).map(|n| n.to_string()).collect::<Vec<_>>());
    let alerts: Vec<_> = ids.iter().map(|id| (id.as_str(), false)).collect();
    let mut blocks = |n: u32| story.reports(&format!("run-{n}"), State::Blocked, &alerts);
    let taken = (0..512).take_while(|&n| blocks(n).is_ok()).count();
    assert!((490..512).contains(&taken), "{taken}");
    assert!(blocks(512).unwrap_err().message.contains("128 MB"));
    assert_eq!(story.reports("run-0", State::Working, &[]), Ok(()));
    assert_eq!(story.reports("run-512", State::Blocked, &alerts), Ok(()));
}

#[test]
fn a_full_host_gives_up_its_oldest_finished_run_but_never_a_locked_one() {
    let (mut story, ids) = (Story::new(), (0..64).map(|n| n.to_string()).collect::<Vec<_>>());
    let alerts: Vec<_> = ids.iter().map(|id| (id.as_str(), false)).collect();
    story.reports("locked", State::Done, &alerts).unwrap();
    let mark = serde_json::json!({ "host": story.host.id(), "run": "locked", "counter": 1, "locked": true });
    let mark = Signed::new(&serde_json::from_value::<Mark>(mark).unwrap(), &story.host, story.fleet.id());
    story.fleet.commit(Change::Mark(mark));
    for n in 0..512 {
        story.fleet.steady += 1;
        story.reports(&format!("run-{n}"), State::Done, &alerts).unwrap();
    }
    let has = |run: &str| story.fleet.run(story.host.id(), &run.parse().unwrap()).is_some();
    assert_eq!(["locked", "run-0", "run-511"].map(has), [true, false, true]);
}

#[test]
fn updates_are_refused_while_a_million_rows_wait_for_the_database() {
    let mut story = Story::new();
    for n in 1..1_000_000 {
        story.fleet.delete(Table::Runs, story.host.id(), &n.to_string());
    }
    story.reports("last", State::Working, &[]).unwrap();
    let refusal = story.reports("one-more", State::Working, &[]).unwrap_err();
    assert!(refusal.code == Code::Limit && refusal.message.contains("wait for the relay's database"), "{refusal:?}");
}
