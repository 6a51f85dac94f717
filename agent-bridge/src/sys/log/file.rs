//! `daemon.log`: what the daemon does, and the trouble that hooks meet. Several processes append to it. Every
//! line is redacted on its way in, whatever its writer took care of.

use crate::sys::environment::variable;
use crate::sys::files;
use crate::sys::home::{self, Home};
use beckon_redact::redact;
use beckon_redact::text::{self, printable};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::panic::PanicHookInfo;
use tracing::Subscriber;
use tracing::level_filters::LevelFilter;

pub const FILE: &str = "daemon.log";
const OLDER_FILE: &str = "daemon.log.1";
/// Weeks of ordinary work. Past it, the file becomes the older one.
const MAX_FILE_BYTES: u64 = 2 * 1024 * 1024;
/// Room for a warning with a few long paths in it.
const MAX_LINE_CHARS: usize = 2000;
const MAX_VALUE_CHARS: usize = 40;

/// What becomes of a process's standard error.
#[derive(Clone, Copy, PartialEq)]
enum Stderr {
    /// It is an agent's.
    LeftAlone,
    /// Someone runs the daemon in the foreground, and sees each line.
    Echoes,
    /// It is the log itself, which so gets the last words of a daemon that aborts.
    IsTheFile,
}

#[derive(Clone)]
struct Appender {
    home: Home,
    stderr: Stderr,
}

/// The level in `BECKON_LOG`, or what is wrong with it.
pub fn level() -> Result<LevelFilter, String> {
    let Some(value) = variable("BECKON_LOG") else {
        return Ok(LevelFilter::INFO);
    };
    value.trim().parse().map_err(|_| {
        let value = text::line(&value, MAX_VALUE_CHARS);
        format!("BECKON_LOG is \"{value}\", so `info` is used; set it to off, error, warn, info, debug or trace")
    })
}

pub fn start_for_daemon(home: &Home) {
    let own = rustix::fs::fstat(io::stderr()).map(|stderr| stderr.st_ino);
    let is_the_file = home
        .file(FILE)
        .metadata()
        .is_ok_and(|file| own == Ok(file.ino()));
    start(
        home,
        if is_the_file {
            Stderr::IsTheFile
        } else {
            Stderr::Echoes
        },
    );
    std::panic::set_hook(Box::new(|panic| panicked("the daemon", panic)));
    if let Err(mistake) = level() {
        tracing::warn!("{mistake}");
    }
}

/// A hook calls this only once it has something to say, so its ordinary path pays nothing.
pub fn start_for_hook(home: &Home) {
    if home::require_private(home.path()).is_ok() {
        start(home, Stderr::LeftAlone);
    }
}

fn start(home: &Home, stderr: Stderr) {
    let appender = Appender {
        home: home.clone(),
        stderr,
    };
    // It fails only where the log has been started already.
    _ = tracing::subscriber::set_global_default(subscriber(
        appender,
        level().unwrap_or(LevelFilter::INFO),
    ));
}

fn subscriber(appender: Appender, level: LevelFilter) -> impl Subscriber + Send + Sync {
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_ansi(false)
        .with_target(false)
        .with_writer(move || appender.clone())
        .finish()
}

pub fn panicked(who: &str, panic: &PanicHookInfo) {
    let place = panic
        .location()
        .map(ToString::to_string)
        .unwrap_or_default();
    // The place goes first and alone, in case it is redaction that panics.
    tracing::error!("{who} panicked at {place}");
    tracing::error!(
        "the panic said: {}",
        panic.payload_as_str().unwrap_or_default()
    );
}

pub fn open(home: &Home) -> io::Result<File> {
    File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(home.file(FILE))
}

/// The last lines, also across a rotation. They are redacted again, since an abort writes past the rules.
pub fn tail(home: &Home, lines: usize) -> String {
    let texts = [OLDER_FILE, FILE]
        .map(|name| files::tail(&home.file(name), 2 * MAX_FILE_BYTES).unwrap_or_default());
    let all: Vec<&str> = texts.iter().flat_map(|text| text.lines()).collect();
    all[all.len().saturating_sub(lines)..]
        .iter()
        .map(|line| harmless(line))
        .collect()
}

fn harmless(line: &str) -> String {
    let line = text::shorten(&redact(text::head(line.trim_end())), MAX_LINE_CHARS);
    printable(&line.replace('\n', " ")) + "\n"
}

impl Appender {
    /// The file is opened for each line, so that none goes to one that was rotated or deleted.
    fn append(&self, line: &str) -> io::Result<()> {
        let mut file = open(&self.home)?;
        if file.metadata()?.len() >= MAX_FILE_BYTES {
            fs::rename(self.home.file(FILE), self.home.file(OLDER_FILE))?;
            file = open(&self.home)?;
        }
        if self.stderr == Stderr::IsTheFile {
            rustix::stdio::dup2_stderr(&file)?;
        }
        file.write_all(line.as_bytes())
    }
}

impl Write for Appender {
    /// Takes one whole event. A full disk loses the line, as there is nowhere left to tell of that.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = harmless(&String::from_utf8_lossy(event));
        _ = self.append(&line);
        if self.stderr == Stderr::Echoes {
            _ = io::stderr().write_all(line.as_bytes());
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_logged_with_its_place_and_without_its_secret_or_its_line_ends() {
        let folder = tempfile::tempdir().unwrap();
        let (home, token) = (Home::at(&folder), format!("ghp_{}", "a1B2".repeat(9)));
        let appender = Appender {
            home: home.clone(),
            stderr: Stderr::LeftAlone,
        };
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            panicked("a hook", panic);
            usual(panic);
        }));
        tracing::subscriber::with_default(subscriber(appender, LevelFilter::INFO), || {
            std::panic::catch_unwind(|| panic!("cannot cut `push\n{token}`")).unwrap_err();
        });

        let log = fs::read_to_string(home.file(FILE)).unwrap();
        let lines: Vec<_> = log.lines().collect();
        assert!(
            lines[0].contains("ERROR a hook panicked at agent-bridge/src/sys/log/file.rs:"),
            "{log}"
        );
        assert!(lines[1].ends_with("cannot cut `push [redacted]`"), "{log}");
        assert_eq!(tail(&home, 1), format!("{}\n", lines[1]));
    }
}
