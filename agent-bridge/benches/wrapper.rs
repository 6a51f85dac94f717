//! What `agent-bridge run` costs a command: `cargo bench -p agent-bridge --bench wrapper`.

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

const BRIDGE: &str = env!("CARGO_BIN_EXE_agent-bridge");
const MAX_ADDED: Duration = Duration::from_millis(5);
const STARTS: usize = 101;
const FLOODS: usize = 5;
const FLOOD_MB: usize = 512;

fn main() -> anyhow::Result<ExitCode> {
    let home = tempfile::tempdir()?;
    let home = home.path();
    run(home, &[BRIDGE, "status"]);

    let [bare, wrapped] = medians(STARTS, home, [&["true"], &[BRIDGE, "run", "--", "true"]]);
    let added = wrapped.saturating_sub(bare);
    println!("start to exit: {bare:.2?} bare, {wrapped:.2?} wrapped, {added:.2?} added");

    let is_met = added < MAX_ADDED;
    for block_kb in [4, 64, 1024] {
        let writer = format!(
            "dd if=/dev/zero bs={block_kb}k count={} 2>/dev/null",
            FLOOD_MB * 1024 / block_kb
        );
        let [bare, wrapped] =
            ["", "\"$0\" run -- "].map(|wrapper| format!("{wrapper}{writer} | cat >/dev/null"));
        let times = medians(
            FLOODS,
            home,
            [&["sh", "-c", &bare], &["sh", "-c", &wrapped, BRIDGE]],
        );
        let [bare, wrapped] = times.map(|time| FLOOD_MB as f64 / time.as_secs_f64());
        println!(
            "{block_kb} KB writes: {bare:.0} MB/s bare, {wrapped:.0} MB/s wrapped, {:.0}%",
            100.0 * wrapped / bare
        );
    }
    run(home, &[BRIDGE, "daemon", "stop"]);
    Ok(if is_met {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// The two take turns, so that a change in the machine's load falls on both.
fn medians(rounds: usize, home: &Path, commands: [&[&str]; 2]) -> [Duration; 2] {
    let times: Vec<_> = (0..rounds)
        .map(|_| commands.map(|command| run(home, command)))
        .collect();
    [0, 1].map(|which| {
        let mut times: Vec<_> = times.iter().map(|pair| pair[which]).collect();
        times.sort();
        times[rounds / 2]
    })
}

fn run(home: &Path, words: &[&str]) -> Duration {
    let mut command = Command::new(words[0]);
    command
        .args(&words[1..])
        .current_dir(home)
        .env("BECKON_HOME", home)
        .env_remove("BECKON_JOIN");
    let start = Instant::now();
    let status = command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
    assert!(
        status.is_ok_and(|status| status.success()),
        "{words:?} failed"
    );
    start.elapsed()
}
