//! The real tracker, fleet, pager and roster, each through the one function that its program calls, with lost, late
//! and repeated messages, slow files, crashes and clock jumps. Only sockets, disks and clocks are this crate's.

mod agent;
mod fleet;
mod host;
mod relay;
mod world;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread;
use world::World;

/// A mistake in the world around them, planted to show that the checks notice. `plant-bugs.mjs` does so in the product.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    RosterChangesAreIgnored,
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

/// `BECKON_SEEDS` is a count, or a range such as `500..600`.
fn seeds() -> Range<u64> {
    let Ok(setting) = std::env::var("BECKON_SEEDS") else {
        return 0..USUAL_SCHEDULES;
    };
    let (from, to) = setting.split_once("..").unwrap_or(("0", &setting));
    let number = |text: &str| text.parse().expect("BECKON_SEEDS takes COUNT or FROM..TO");
    number(from)..number(to)
}

#[test]
fn no_schedule_allows_unasked_loses_a_block_repeats_a_page_or_leaves_devices_apart() {
    let (next, end) = (AtomicU64::new(seeds().start), seeds().end);
    let (answers, pages) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let play = || {
        while let Some(seed) = Some(next.fetch_add(1, Relaxed)).filter(|seed| *seed < end) {
            let world = World::play(seed, None, false);
            if !world.witness.broken.is_empty() {
                next.store(end, Relaxed);
                World::play(seed, None, true);
                panic!("seed {seed} breaks {:?}", world.witness.broken);
            }
            answers.fetch_add(world.witness.answered.len(), Relaxed);
            pages.fetch_add(world.relay.pushed.len(), Relaxed);
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from))
            .for_each(|_| _ = scope.spawn(play))
    });
    let (schedules, answers, pages) = (seeds().count(), answers.into_inner(), pages.into_inner());
    println!("{schedules} schedules, {answers} answers, {pages} pages");
    let is_lively = answers > schedules / 4 && pages > schedules;
    assert!(
        is_lively || schedules < USUAL_SCHEDULES as usize,
        "the schedules hardly do anything"
    );
}

#[test]
fn each_bug_planted_around_them_is_found_by_the_promise_that_it_breaks() {
    for (bug, promise) in [
        (Bug::RosterChangesAreIgnored, Broken::AllowedUnasked),
        (Bug::PagesAreNotReadBack, Broken::PageRepeated),
        (Bug::NothingIsResent, Broken::DevicesDisagree),
        (Bug::OldUpdatesWin, Broken::DevicesDisagree),
    ] {
        let finds = |seed| {
            World::play(seed, Some(bug), false)
                .witness
                .broken
                .contains(&promise)
        };
        assert!((0..USUAL_SCHEDULES).any(finds), "{bug:?} went unnoticed");
    }
}
