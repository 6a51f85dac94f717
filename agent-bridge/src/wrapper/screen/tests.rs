use super::*;

fn after(output: &str) -> Screen {
    let mut screen = Screen::new(0);
    screen.read(0, output.as_bytes(), false, 10 * SECOND);
    screen
}

fn settled(output: &str) -> Sight {
    after(output).sight(20 * SECOND)
}

#[test]
fn plain_output_counts_byte_for_byte_on_a_pipe_or_a_terminal() {
    assert_eq!(
        after("Reading additional input from stdin...\n").progress(),
        39
    );
    assert_eq!(
        after("Reading additional input from stdin...\r\n").progress(),
        39
    );
    assert_eq!(after(&"retrying\n".repeat(10)).progress(), 90);
    assert_eq!(after("....").progress(), 4);
}

#[test]
fn a_spinner_that_only_redraws_is_not_progress() {
    let styles: [fn(char, usize) -> String; 9] = [
        |glyph, _| format!("\r{glyph}"),
        |glyph, _| format!("{glyph}\x08"),
        |glyph, _| format!("{glyph}\x1b[1D"),
        |glyph, n| format!("{glyph} Thinking ({}m {n}s)\r", n / 60),
        |glyph, n| {
            format!(
                "\x1b[2K\x1b[1G\x1b[36m{glyph}\x1b[0m Thinking{}",
                ".".repeat(n % 4)
            )
        },
        |glyph, n| {
            format!(
                "\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[G{glyph} Working {n}s\r\nesc to interrupt\r\n"
            )
        },
        |glyph, n| format!("\x1b[2J\x1b[HAgent\r\n{glyph} Working {n}s\r\n"),
        |glyph, n| format!("\x1b7\x1b[24;1H{glyph} {n}\x1b8"),
        |glyph, _| format!("\x1b]0;{glyph} title\x07\x1b[?25l"),
    ];
    for (index, style) in styles.iter().enumerate() {
        let mut screen = after("Started\n\n\n");
        let mut frames = "⠋⠙⠹|/-\\"
            .chars()
            .cycle()
            .zip(0..)
            .map(|(glyph, n)| style(glyph, n));
        frames
            .by_ref()
            .take(3)
            .for_each(|frame| screen.read(0, frame.as_bytes(), false, 0));
        let before = screen.progress();
        frames
            .take(200)
            .for_each(|frame| screen.read(0, frame.as_bytes(), false, 0));
        assert_eq!(screen.progress(), before, "style {index}");
    }
}

#[test]
fn new_words_or_a_new_percentage_drawn_in_place_are_progress() {
    for [first, second] in [
        ["\rReading a.rs", "\rReading main.rs"],
        ["\r41%", "\r42%"],
        ["\x1b[Hone", "\x1b[Htwo"],
    ] {
        assert!(
            after(&format!("{first}{second}")).progress() > after(&first.repeat(2)).progress(),
            "{second}"
        );
    }
}

/// Lines in the forms that ffmpeg, tqdm, curl, rsync, pip, git, wget, dd, cargo, docker and the agents draw.
const WORK: &[&str] = &[
    "Migrated {up}/4000 rows",
    "Processed {up}",
    "{up} of 4000",
    "1,{up} rows copied in {up}s",
    "Indexed {up}, elapsed {clock}",
    "Files remaining: {down}",
    "{down} jobs left",
    "Copying IMG_{up}.jpg",
    "Waiting for pods: {up}/4000 ready",
    "已处理 {up} 行",
    "frame=  {up} fps= 30 q=28.0 size=     256kB time=00:00:08.00 bitrate= {down}.6kbits/s speed=1.0x",
    "size=N/A time={clock}.00 bitrate=N/A speed=41.2x",
    "  3%|▎         | {up}/4000 [{clock}<02:10, 29.61it/s]",
    "{up}it [{clock}, 29.61it/s]",
    "  0 9765M    0 {up}k    0     0  {down}k      0  0:01:22  {clock}  0:01:12 {down}k",
    "    {up},768   0%  {down}.25kB/s    {clock}",
    "   ━━━╸━━━━━━━━━━━━━━━━ {up}.5/899.7 MB 11.2 MB/s eta 0:01:10",
    "Receiving objects:   0% ({up}/400000), 1.20 MiB | {down}.00 KiB/s",
    "big.iso      0%[       ] {up}.5M  1.2MB/s    eta 5m 2s",
    "{up}000 bytes (1.0 MB, 1.0 MiB) copied, {up} s, {down} kB/s",
    "    Building [=>      ] {up}/4000: serde(build)",
    "✻ Pondering… ({up}s · ↓ {up} tokens · esc to interrupt)",
];
const NO_WORK: &[&str] = &[
    "{clock}",
    "Thu Dec 31 {clock} UTC 2026",
    "2026-12-31T{clock}Z waiting",
    "Elapsed: {up}",
    "Building ({up}.5s)",
    "Running for {up} seconds",
    "Running 1m{up}s",
    "Waiting for the lock... {up}",
    "Retrying in {down}",
    "Starting in {down}...",
    "{down} seconds left",
    "Time remaining: {down}",
    "Polling {up}/600s",
    "Connecting (attempt {up}/4000)",
    "Migrated 1200/4000 rows, ETA {up}s",
    "Migrated 1200/4000 rows, ETA {clock}, {down} rows/s",
    "Migrated 1200/4000 rows at {up} rows per second",
    "Serving, cpu {up}%",
    "frame=  240 fps= {down} q=28.0 size=    1024kB time=00:00:08.00 bitrate=1048.6kbits/s speed=0.{down}x elapsed={clock}",
    " 30%|███       | 1200/4000 [{clock}<{clock}, {up}.61s/it]",
    " 12  100M   12 12.3M    0     0  {down}k      0  {clock}  {clock}  {clock}     0",
    "    32,768   0%  {down}.25kB/s    {clock}",
    "   ━━━╸━━━━━━━━━━━━━━━━ 12.5/899.7 MB {down}.2 kB/s eta {clock}",
    " => [2/5] RUN make      {up}.4s",
    "✻ Pondering… ({up}s · ↓ 340 tokens · esc to interrupt)",
    "✻\x1b[3GPondering…\x1b[16G{up}",
    "API Error · Retrying in {down} seconds… (attempt {up}/4000)",
    "• Working (2m {up}s • esc to interrupt)",
    "⠋ Thinking... (esc to cancel, {up}s)",
    "■■⬝⬝ Overloaded [retrying in {down}s attempt #{up}]   esc interrupt",
];

/// Ways to draw a line over itself, on a pipe and on a terminal. `{}` is the line.
const REDRAWS: &[&str] = &[
    "\r{}",
    "{}\r",
    "\r\x1b[K\x1b[32m{}\x1b[0m",
    "\x1b[1A\x1b[2K{}\n",
    "\x1b[2F{}\r\nCtrl-C stops it\r\n",
    "\x1b[2J\x1b[HJob\r\n{}\r\n",
    "\x1b7\x1b[24;1H{}\x1b8",
    // Docker's layers.
    "\x1b[2A\x1b[2K\r{}\r\x1b[2B\x1b[1A\x1b[2K\r4f4fb700ef54: Waiting\r\x1b[1B",
];

/// How many of the frames after the first few are progress.
fn moving_frames(frames: impl Iterator<Item = String>) -> usize {
    let mut screen = after("Started\n\n\n");
    let moves = |frame: String| {
        let before = screen.progress();
        screen.read(0, frame.as_bytes(), false, 0);
        screen.progress() > before
    };
    Vec::from_iter(frames.map(moves))
        .into_iter()
        .skip(3)
        .filter(|moved| *moved)
        .count()
}

fn frame(line: &str, step: usize) -> String {
    line.replace("{up}", &(100 + step).to_string())
        .replace("{down}", &(900 - step).to_string())
        .replace("{clock}", &format!("0:{:02}:{:02}", step / 60, step % 60))
}

#[test]
fn a_redrawn_count_is_progress_every_time_and_a_time_or_a_rate_never_is() {
    let mut wrong = Vec::new();
    for (lines, expected) in [(WORK, 67), (NO_WORK, 0)] {
        for (line, redraw) in lines
            .iter()
            .flat_map(|line| REDRAWS.iter().map(move |redraw| (line, redraw)))
        {
            let moved = moving_frames((0..70).map(|step| redraw.replace("{}", &frame(line, step))));
            if moved != expected {
                wrong.push(format!("{line:?} as {redraw:?} moved {moved} times"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_count_that_starts_over_goes_on_being_progress() {
    assert_eq!(
        moving_frames((0..300).map(|step| format!("\rBatch {}/100", step % 100))),
        297 - 2 * 2
    );
}

#[test]
fn rows_that_read_alike_are_each_compared_with_themselves() {
    let rows = |last: usize| format!("\x1b[3AShard 10/90\nShard 20/90\nShard {last}/90\n");
    assert_eq!(moving_frames((0..20).map(|_| rows(30))), 0);
    assert_eq!(moving_frames((0..20).map(rows)), 17);
}

#[test]
fn a_bar_with_no_number_a_size_that_changes_its_unit_and_digits_behind_backspaces_are_progress() {
    assert_eq!(
        moving_frames((5..25).map(|cells| format!("\r[{:30}]", "#".repeat(cells)))),
        17
    );
    let sizes = ["1 B", "2 B", "3 B", "990 kB", "1.1 MB", "1.2 MB"];
    assert_eq!(
        moving_frames(sizes.iter().map(|size| format!("\r{size}"))),
        3
    );
    let digits = (11..30).map(|rows| format!("\x08\x08{rows}"));
    assert_eq!(
        moving_frames(["Rows: 10".to_owned()].into_iter().chain(digits)),
        17
    );
}

#[test]
fn the_tail_is_the_text_without_escapes_or_what_was_drawn_over() {
    assert_eq!(
        settled("\x1b[1mone\x1b[0m\r\nwait\rtwo\x1b[Cwords\n").tail,
        "one\ntwo words"
    );
    assert_eq!(settled("Proceed?\n\x1b[2J\x1b[Hdone").tail, "done");
    assert_eq!(
        settled("log\nProceed?\n\x1b[1A\x1b[2Kdone").tail,
        "log\ndone"
    );
}

#[test]
fn a_screen_that_is_painted_by_position_reads_as_it_looks() {
    let first = "\x1b[2;3HOpening a long\x1b[9;1H? for shortcuts\x1b[2;12H\x1b[K\x1b[9;1H\x1b[K";
    let second = "\x1b[2;3HHooks \x1b[2;9Hneed\x1b[4;1H2.\x1b[4;4HTrust\x1b[4;10Hall\x1b[2;10H\x1b[2;14Hreview";
    assert_eq!(
        settled(&format!("{first}{second}")).painted,
        "Hooks need review\n2. Trust all"
    );
    assert_eq!(
        settled("\x1b[1;1HTrust this\x1b[1;1HT\x1b[1;7Hthat").painted,
        "Trust that"
    );
    assert_eq!(
        settled("\x1b[4;1H2.\x1b[4;4HTrust\x1b[4;10Hall").tail,
        "2. Trust all"
    );
    assert_eq!(
        settled("\x1b[1;1HTitle\r\nIt may have scrolled").painted,
        ""
    );
}

#[test]
fn a_bell_and_both_kinds_of_notification_are_calls_but_a_title_and_a_progress_bar_are_not() {
    assert_eq!(settled("Look\x07").call.as_deref(), Some(""));
    assert_eq!(
        settled("\x1b]9;Approve?\x07\x07").call.as_deref(),
        Some("Approve?")
    );
    assert_eq!(
        settled("\x1b]777;notify;Agent;Approve?\x1b\\")
            .call
            .as_deref(),
        Some("Agent: Approve?")
    );
    assert_eq!(settled("\x1b]0;title\x07\x1b]9;4;1;50\x07").call, None);
}

#[test]
fn a_question_or_a_bell_two_screens_back_is_out_of_sight() {
    let sight = settled(&format!(
        "Proceed?\x07\n{}",
        "compiling something\n".repeat(50)
    ));
    assert!(!sight.recent.contains("Proceed") && sight.call.is_none());
}

#[test]
fn a_key_answers_what_was_on_the_screen_and_owns_the_bell_that_follows_it() {
    let mut screen = after("Proceed? [y/N] \x07");
    screen.read(0, b"y\r\nDone\x07", true, 20 * SECOND);
    let sight = screen.sight(30 * SECOND);
    assert_eq!((sight.recent.as_str(), sight.call), ("y\nDone", None));
}

#[test]
fn output_is_moving_then_still_then_quiet_and_a_spinner_is_never_quiet() {
    let mut screen = after("| working");
    let motions = [10, 11, 14].map(|seconds| screen.sight(seconds * SECOND).motion);
    assert_eq!(motions, [Motion::Moving, Motion::Still, Motion::Quiet]);
    screen.read(0, b"\r/ working", false, 14 * SECOND);
    assert_eq!(screen.sight(15 * SECOND).motion, Motion::Still);
}

#[test]
fn a_clock_that_is_set_back_hides_no_question_and_no_bell() {
    let mut screen = Screen::new(0);
    screen.read(0, b"Proceed?", true, 3600 * SECOND);
    screen.read(0, b"\x07", false, 10 * SECOND);
    let sight = screen.sight(10 * SECOND);
    assert_eq!(
        (sight.tail.as_str(), sight.call.as_deref()),
        ("Proceed?", Some(""))
    );
}
