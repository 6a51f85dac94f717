//! A fleet with no relay around it, on a clock that the story moves.

use super::*;
use beckon_protocol::ids::RunId;
use beckon_protocol::keys::{Keyring, Seed};
use beckon_protocol::roster::Grant;
use beckon_protocol::update::{Alert, Envelope, Mark, Reason, State, Update};

pub struct Bench {
    pub fleet: Fleet,
    pub context: Context,
    counter: u64,
}

impl Bench {
    /// With the relay's default settings.
    pub fn new(roster: Roster) -> Self {
        let delays = Delays {
            page_grace: 5000,
            silent_after: 120_000,
            forget_after: 600_000,
        };
        Self {
            fleet: Fleet::new(roster, delays, Context::default()),
            context: Context::default(),
            counter: 0,
        }
    }

    pub fn gets(&mut self, input: Input) -> Vec<Effect> {
        let effects = self.fleet.handle(input, self.context);
        assert!(
            !effects
                .iter()
                .any(|effect| matches!(effect, Effect::Refuse(_)))
        );
        effects
    }

    pub fn pass(&mut self, time: Millis) {
        self.context.now += time;
        self.context.steady += time;
    }

    pub fn connects(&mut self, member: &MemberId) -> ConnectionId {
        self.counter += 1;
        let connection = ConnectionId(self.counter);
        self.gets(Input::Connect {
            member: member.clone(),
            head: self.fleet.roster.head(),
            connection,
        });
        connection
    }

    /// Gives its effects, or why it was refused.
    pub fn reports(&mut self, host: &Keyring, envelope: Envelope) -> Result<Vec<Effect>, Problem> {
        let card = serde_json::from_str(r#"{"epoch": 0, "key": "key", "text": "card"}"#).unwrap();
        self.counter += 1;
        let update = Update {
            head: self.fleet.roster.head(),
            counter: self.counter,
            envelope,
            card,
        };
        let message = ToRelay::Report {
            update: Signed::new(&update, host, self.fleet.id()),
            summaries: Vec::new(),
        };
        let connection = self.fleet.hosts.connection(host.id()).unwrap();
        let effects = self.gets(Input::Message {
            member: host.id().clone(),
            connection,
            message,
        });
        for effect in &effects {
            if let Effect::Send { frame, .. } = effect
                && let Ok(FromRelay::Refused { problem, .. }) = serde_json::from_str(frame)
            {
                return Err(problem);
            }
        }
        Ok(effects)
    }

    /// As another relay would tell of it.
    pub fn locks(&mut self, host: &MemberId, run: &str, counter: u64, locked: bool) {
        let mark = Mark {
            host: host.clone(),
            run: run.parse().unwrap(),
            counter,
            name: None,
            locked,
            cleared: None,
        };
        let change = Change::Set(Item::Mark(SignedMark {
            mark,
            signed: String::new().into(),
        }));
        self.gets(Input::Heard {
            change,
            from: RelayId(1),
        });
    }

    pub fn has_run(&self, host: &MemberId, run: &str) -> bool {
        self.fleet
            .hosts
            .run(host, &run.parse::<RunId>().unwrap())
            .is_some()
    }
}

fn with_one_host() -> (Bench, Keyring) {
    let [recovery, host] = [(); 2].map(|()| Keyring::new(&Seed::random()));
    let mut roster = Roster::found(&recovery, 0);
    let link = roster
        .invite(&recovery, Grant::Host, "invite", 0, Millis::MAX)
        .unwrap();
    roster
        .join_with(&Keyring::new(&link.seed), host.keys(), "host", 0)
        .unwrap();
    let mut bench = Bench::new(roster);
    bench.connects(host.id());
    (bench, host)
}

/// An alert is its id, and whether it is quiet.
fn envelope(run: &str, state: State, alerts: &[(&str, bool)]) -> Envelope {
    let alert = |&(id, quiet): &(&str, _)| Alert {
        is_note: false,
        id: id.parse().unwrap(),
        reason: Reason::Blocked,
        since: 0,
        quiet,
        limit: None,
        begun_by: None,
        in_background: false,
    };
    Envelope {
        run: run.parse().unwrap(),
        parent: None,
        project: "shop".parse().unwrap(),
        state,
        since: 0,
        busy: true,
        attended: false,
        alerts: alerts.iter().map(alert).collect(),
        at_desk: None,
    }
}

fn with_most_alerts(run: &str, state: State) -> Envelope {
    let ids: Vec<_> = (0..64).map(|n| n.to_string()).collect();
    envelope(
        run,
        state,
        &Vec::from_iter(ids.iter().map(|id| (id.as_str(), false))),
    )
}

#[test]
fn a_card_that_begins_or_ends_a_run_or_a_block_is_stored_at_once_and_any_other_may_wait() {
    let (mut bench, host) = with_one_host();
    for (what, state, alerts, may_wait) in [
        ("a run begins", State::Working, &[][..], false),
        ("it works on", State::Working, &[], true),
        ("a block begins", State::Blocked, &[("first", false)], false),
        ("the block lasts", State::Blocked, &[("first", false)], true),
        (
            "another takes its place",
            State::Blocked,
            &[("second", false)],
            false,
        ),
        ("the block ends", State::Working, &[], false),
        ("its turn is over", State::Idle, &[("idle", true)], true),
        (
            "that turns out to be a stall",
            State::Stalled,
            &[("idle", false)],
            false,
        ),
        ("the stall ends", State::Working, &[], false),
        ("the run ends", State::Done, &[], false),
    ] {
        let effects = bench
            .reports(&host, envelope("api", state, alerts))
            .unwrap();
        assert!(
            matches!(
                (&effects[0], may_wait),
                (Effect::SaveSoon(_), true) | (Effect::Save(_), false)
            ),
            "{what}"
        );
    }
}

#[test]
fn open_alerts_count_towards_a_hosts_bytes_and_a_full_host_can_still_end_them() {
    let (mut bench, host) = with_one_host();
    let mut blocks = |n: u32| {
        bench
            .reports(&host, with_most_alerts(&format!("run-{n}"), State::Blocked))
            .map(drop)
    };
    let taken = (0..512).take_while(|&n| blocks(n).is_ok()).count();
    assert!((490..512).contains(&taken), "{taken}");
    assert!(blocks(512).unwrap_err().message.contains("128 MB"));
    assert!(
        bench
            .reports(&host, envelope("run-0", State::Working, &[]))
            .is_ok()
    );
    assert!(
        bench
            .reports(&host, with_most_alerts("run-512", State::Blocked))
            .is_ok()
    );
}

#[test]
fn a_full_host_gives_up_its_oldest_finished_run_but_never_a_locked_one() {
    let (mut bench, host) = with_one_host();
    bench
        .reports(&host, with_most_alerts("locked", State::Done))
        .unwrap();
    bench.locks(host.id(), "locked", 1, true);
    for n in 0..512 {
        bench.pass(1);
        bench
            .reports(&host, with_most_alerts(&format!("run-{n}"), State::Done))
            .unwrap();
    }
    assert_eq!(
        ["locked", "run-0", "run-511"].map(|run| bench.has_run(host.id(), run)),
        [true, false, true]
    );
}

#[test]
fn updates_are_refused_while_a_million_rows_wait_for_the_database() {
    let (mut bench, host) = with_one_host();
    bench.context.unstored_rows = 999_999;
    bench
        .reports(&host, envelope("last", State::Working, &[]))
        .unwrap();
    bench.context.unstored_rows += 1;
    let refusal = bench
        .reports(&host, envelope("one-more", State::Working, &[]))
        .map(drop)
        .unwrap_err();
    assert!(
        refusal.code == Code::Limit && refusal.message.contains("wait for the relay's database"),
        "{refusal:?}"
    );
}
