use super::*;
use crate::sys::home::Home;
use beckon_protocol::card::Exit;
use beckon_protocol::update::State;
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

struct Place {
    top: tempfile::TempDir,
}

impl Place {
    fn with(folders: &[&str]) -> Self {
        let place = Self {
            top: tempfile::tempdir().unwrap(),
        };
        let always = ["project/.git", "outside"];
        always
            .iter()
            .chain(folders)
            .for_each(|folder| fs::create_dir_all(place.at(folder)).unwrap());
        place
    }

    fn at(&self, path: &str) -> PathBuf {
        self.top.path().canonicalize().unwrap().join(path)
    }

    fn start(&self, cwd: &str) -> Result<Writer, StartError> {
        Writer::start(
            &Home::at(self.at("home")),
            &self.at(cwd),
            &"job".parse().unwrap(),
        )
    }

    fn json(&self, path: &str) -> Value {
        serde_json::from_slice(&fs::read(self.at(path)).unwrap()).unwrap()
    }

    fn status_of(bytes: &[u8]) -> Result<Option<StatusFile>, Broken> {
        let place = Self::with(&["runs/job"]);
        fs::write(place.at("runs/job/status.json"), bytes).unwrap();
        Folder::open(&place.at("runs/job")).unwrap().status()
    }
}

#[test]
fn the_files_go_in_the_project_if_it_has_a_folder_for_them_and_else_in_the_home() {
    let place = Place::with(&["project/fleet/watch", "project/src", "project/other/.git"]);
    assert_eq!(
        place.start("project/src").unwrap().path(),
        place.at("project/fleet/watch/runs/job")
    );
    assert_eq!(
        place.start("project/other").unwrap().path(),
        place.at("home/runs/job")
    );
}

#[test]
fn a_run_is_working_from_its_start_and_ends_with_its_signal() {
    let place = Place::with(&[]);
    let writer = place.start("project").unwrap();
    let status = place.json("home/runs/job/status.json");
    assert_eq!(
        [&status["run_id"], &status["state"], &status["note"]],
        ["job", "working", "run started"]
    );
    assert!(matches!(
        place.start("project"),
        Err(StartError::Running(_))
    ));

    writer.finish(Exit::Signal { signal: 9 }).unwrap();
    assert_eq!(
        place.json("home/runs/job/status.json")["note"],
        "killed by signal 9"
    );
    assert_eq!(place.json("home/runs/job/done.json")["exit_code"], 137);
    let folder = Folder::open(&place.at("home/runs/job")).unwrap();
    assert_eq!(
        folder.done().unwrap().unwrap().exit,
        Exit::Signal { signal: 9 }
    );

    let _again = place.start("project").unwrap();
    assert_eq!(folder.done(), Ok(None));
    assert_eq!(
        fs::read_to_string(place.at("home/runs/job/log.jsonl"))
            .unwrap()
            .lines()
            .count(),
        1
    );
}

#[test]
fn no_link_on_the_way_to_the_folder_leads_a_write_out() {
    for link in [
        "project/fleet",
        "project/fleet/watch",
        "project/fleet/watch/runs",
        "project/fleet/watch/runs/job",
    ] {
        let place = Place::with(&["outside/watch", link.rsplit_once('/').unwrap().0]);
        symlink(place.at("outside"), place.at(link)).unwrap();
        let writer = place.start("project").unwrap();
        assert_eq!(writer.path(), place.at("home/runs/job"), "{link}");
        assert!(writer.warning.unwrap().contains("is a link"), "{link}");
        let count = |folder| fs::read_dir(place.at(folder)).unwrap().count();
        assert_eq!((count("outside"), count("outside/watch")), (1, 0), "{link}");
    }
}

#[test]
fn a_link_put_in_place_of_a_file_is_replaced_and_never_written_through() {
    for link in [
        symlink::<PathBuf, PathBuf>,
        fs::hard_link::<PathBuf, PathBuf>,
    ] {
        let place = Place::with(&[]);
        fs::write(place.at("outside/precious"), "as it was").unwrap();
        let writer = place.start("project").unwrap();
        for name in [STATUS, LOG, DONE] {
            _ = fs::remove_file(writer.path().join(name));
            link(place.at("outside/precious"), writer.path().join(name)).unwrap();
        }
        writer.finish(Exit::Code { code: 0 }).unwrap();
        assert_eq!(
            fs::read_to_string(place.at("outside/precious")).unwrap(),
            "as it was"
        );
        assert_eq!(place.json("home/runs/job/log.jsonl")["event"], "done");
    }
}

#[test]
fn a_status_is_read_as_scripts_and_editors_save_it() {
    let plain = r#"{"run_id":"job","state":"blocked","updated_at":"2026-01-02T03:04:05Z","note":"Go on?\n"}"#;
    let wide: Vec<u8> = format!("\u{feff}{plain}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let edited = "\u{feff}{\r\n // why\r\n \"State\": \" Blocked\",\r\n \"note\": \"\\u001b[1mGo on?\\u001b[m\",\r\n \
        \"updated_at\": \"2026-01-02 04:04:05+01:00\",\r\n}\r\n\r\n";
    for bytes in [plain.as_bytes(), &wide, edited.as_bytes()] {
        let status = Place::status_of(bytes).unwrap().unwrap();
        assert_eq!(
            (status.state, status.note.as_str()),
            (State::Blocked, "Go on?")
        );
        assert_eq!(timestamp(status.updated), "2026-01-02T03:04:05Z");
    }
}

#[test]
fn a_broken_status_is_named_with_its_line() {
    let deep = format!("{{// a comment\n\"note\": {}", "[".repeat(100_000));
    let cases = [
        ("{\n\"state\": \"working\",\n\"note\": \"cut", 3),
        ("{\n\"state\": \"busy\"}", 2),
        ("[]", 1),
        (&deep, 1),
    ];
    for (text, line) in cases {
        let broken = Place::status_of(text.as_bytes()).unwrap_err();
        assert!(
            broken
                .to_string()
                .contains(&format!("runs/job/status.json, line {line}: ")),
            "{broken}"
        );
    }
    assert_eq!(
        Place::status_of(b""),
        Ok(None),
        "a shell is about to fill it"
    );
}

#[test]
fn a_secret_in_a_note_is_hidden_as_it_is_read() {
    let status = json!({"state": "blocked", "note": format!("use ghp_{}?", "a1B2".repeat(9))});
    assert_eq!(
        Place::status_of(status.to_string().as_bytes())
            .unwrap()
            .unwrap()
            .note,
        "use [redacted]?"
    );
}

#[test]
fn the_log_gives_other_programs_whole_lines_once_and_names_a_broken_one() {
    let place = Place::with(&[]);
    let folder = Folder::open(place.start("project").unwrap().path()).unwrap();
    let log = folder.path().join(LOG);
    let added = "{\"event\":\"tests\",\"note\":\"3 of 9\"}\r\n\nnot json\n{\"event\":";
    fs::write(&log, fs::read_to_string(&log).unwrap() + added).unwrap();
    let (mut offset, mut lines) = (0, 0);
    let read = folder.log(&mut offset, &mut lines);
    assert_eq!(read[0].as_ref().unwrap().text, "tests: 3 of 9");
    assert_eq!(
        (read[1].as_ref().unwrap_err().line, read.len()),
        (Some(4), 2)
    );
    assert_eq!(folder.log(&mut offset, &mut lines), []);
}
