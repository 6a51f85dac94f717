//! Times a verdict on each command in `fixtures/commands/`: `cargo bench -p agent-bridge --bench verdict`.

use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

use agent_bridge::commands::explain::judge;
use agent_bridge::judge::place::Place;
use agent_bridge::sys::home::Home;

/// Each command's time is the median of this many.
const ROUNDS: usize = 9;

fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let script = include_str!("../fixtures/commands/project.sh");
    let mut build = Command::new("sh");
    build
        .args(["-c", script])
        .current_dir(&folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    anyhow::ensure!(
        build.status()?.success(),
        "the sample project could not be built"
    );
    let home = Home::at(folder.path().join("home/.beckon"));
    let place = agent_bridge::agents::place(&folder.path().join("project"), None, &home)?;

    let commands = |file: &'static str| file.lines().skip(1).map(|line| line.replace('⏎', "\n"));
    let guarded = commands(include_str!("../fixtures/commands/guards.txt"));
    let all = guarded.chain(commands(include_str!("../fixtures/commands/read-only.txt")));
    let (git, plain): (Vec<_>, Vec<_>) = all.partition(|command| command.contains("git "));
    report("without git", &plain, &place);
    report("git commands", &git, &place);
    Ok(())
}

fn report(name: &str, commands: &[String], place: &Place) {
    let time = |command: &String| {
        let mut rounds = [(); ROUNDS].map(|()| {
            let start = Instant::now();
            black_box(judge(command, place, |_| true));
            start.elapsed()
        });
        rounds.sort();
        rounds[ROUNDS / 2]
    };
    let mut times: Vec<_> = commands
        .iter()
        .map(|command| (time(command), command))
        .collect();
    times.sort();
    let at = |percent: usize| times[(times.len() - 1) * percent / 100];
    let (slowest, command) = at(100);
    println!(
        "{name}: {} commands, median {:.0?}, p99 {:.0?}, slowest {slowest:.0?} ({command:?})",
        times.len(),
        at(50).0,
        at(99).0
    );
}
