//! The real tracker, pager and roster, driven together through lost, late and repeated messages, crashes
//! and clock jumps. The wiring between them, which the binaries do with sockets and files, is this crate's.

mod fleet;
mod host;
mod relay;
mod world;

use world::World;

/// A mistake in the wiring, planted to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    AnswerGoesToWhateverIsOpen,
    RosterChangesAreIgnored,
    HooksOutliveTheDaemon,
    SilentAboutKnownAlerts,
    PagesAreNotReadBack,
    NothingIsResent,
    OldUpdatesWin,
}

/// A promise that a schedule broke.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Broken {
    AllowedUnasked,
    BlockNotPaged,
    PageRepeated,
    DevicesDisagree,
}

const USUAL_SCHEDULES: u64 = 300;

/// `BECKON_SEEDS=100000` plays more.
#[test]
fn no_schedule_allows_unasked_loses_a_block_repeats_a_page_or_leaves_devices_apart() {
    let schedules = std::env::var("BECKON_SEEDS").map_or(USUAL_SCHEDULES, |seeds| seeds.parse().unwrap());
    let (mut answers, mut pages) = (0, 0);
    for seed in 0..schedules {
        let world = World::play(seed, None);
        assert_eq!(world.broken, [], "seed {seed}:\n{}", world.story.join("\n"));
        answers += world.answered.len() as u64;
        pages += world.relay.pushed.len() as u64;
    }
    println!("{schedules} schedules, {answers} answers, {pages} pages");
    assert!(answers > schedules / 2 && pages > schedules, "the schedules hardly do anything");
}

#[test]
fn each_planted_bug_is_found_by_the_promise_that_it_breaks() {
    for (bug, promise) in [
        (Bug::AnswerGoesToWhateverIsOpen, Broken::AllowedUnasked),
        (Bug::RosterChangesAreIgnored, Broken::AllowedUnasked),
        (Bug::HooksOutliveTheDaemon, Broken::AllowedUnasked),
        (Bug::SilentAboutKnownAlerts, Broken::BlockNotPaged),
        (Bug::PagesAreNotReadBack, Broken::PageRepeated),
        (Bug::NothingIsResent, Broken::DevicesDisagree),
        (Bug::OldUpdatesWin, Broken::DevicesDisagree),
    ] {
        let finds = |seed| World::play(seed, Some(bug)).broken.contains(&promise);
        assert!((0..USUAL_SCHEDULES).any(finds), "{bug:?} went unnoticed");
    }
}
