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
    assert_eq!(after("Reading additional input from stdin...\n").progress(), 39);
    assert_eq!(after("Reading additional input from stdin...\r\n").progress(), 39);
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
        |glyph, n| format!("\x1b[2K\x1b[1G\x1b[36m{glyph}\x1b[0m Thinking{}", ".".repeat(n % 4)),
        |glyph, n| format!("\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2K\x1b[G{glyph} Working {n}s\r\nesc to interrupt\r\n"),
        |glyph, n| format!("\x1b[2J\x1b[HAgent\r\n{glyph} Working {n}s\r\n"),
        |glyph, n| format!("\x1b7\x1b[24;1H{glyph} {n}\x1b8"),
        |glyph, _| format!("\x1b]0;{glyph} title\x07\x1b[?25l"),
    ];
    for (index, style) in styles.iter().enumerate() {
        let mut screen = after("Started\n\n\n");
        let mut frames = "⠋⠙⠹|/-\\".chars().cycle().zip(0..).map(|(glyph, n)| style(glyph, n));
        frames.by_ref().take(3).for_each(|frame| screen.read(0, frame.as_bytes(), false, 0));
        let before = screen.progress();
        frames.take(200).for_each(|frame| screen.read(0, frame.as_bytes(), false, 0));
        assert_eq!(screen.progress(), before, "style {index}");
    }
}

#[test]
fn new_words_or_a_new_percentage_drawn_in_place_are_progress() {
    for [first, second] in [["\rReading a.rs", "\rReading main.rs"], ["\r41%", "\r42%"], ["\x1b[Hone", "\x1b[Htwo"]] {
        assert!(after(&format!("{first}{second}")).progress() > after(&first.repeat(2)).progress(), "{second}");
    }
}

#[test]
fn the_tail_is_the_text_without_escapes_or_what_was_drawn_over() {
    assert_eq!(settled("\x1b[1mone\x1b[0m\r\nwait\rtwo\x1b[Cwords\n").tail, "one\ntwo words");
    assert_eq!(settled("Proceed?\n\x1b[2J\x1b[Hdone").tail, "done");
    assert_eq!(settled("log\nProceed?\n\x1b[1A\x1b[2Kdone").tail, "log\ndone");
}

#[test]
fn a_bell_and_both_kinds_of_notification_are_calls_but_a_title_and_a_progress_bar_are_not() {
    assert_eq!(settled("Look\x07").call.as_deref(), Some(""));
    assert_eq!(settled("\x1b]9;Approve?\x07\x07").call.as_deref(), Some("Approve?"));
    assert_eq!(settled("\x1b]777;notify;Agent;Approve?\x1b\\").call.as_deref(), Some("Agent: Approve?"));
    assert_eq!(settled("\x1b]0;title\x07\x1b]9;4;1;50\x07").call, None);
}

#[test]
fn a_question_or_a_bell_two_screens_back_is_out_of_sight() {
    let sight = settled(&format!("Proceed?\x07\n{}", "compiling something\n".repeat(50)));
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
    assert_eq!((sight.tail.as_str(), sight.call.as_deref()), ("Proceed?", Some("")));
}
