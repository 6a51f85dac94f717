//! Reads a shell command into a small tree that the guards and auto-approve both judge.
//!
//! This module owns the parser and its limits. It knows nothing of programs, files or verdicts,
//! and does no I/O.

pub mod flags;
pub mod glob;
mod limits;
mod lower;
mod word;

use std::cell::Cell;
use std::panic;
use std::sync::Once;

pub use limits::{MAX_BYTES, MAX_DEPTH};
pub use word::{Part, Word};

/// Why a command could not be read. Such a command is neither approved nor refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is longer than {} KiB", MAX_BYTES / 1024)]
    TooLong,
    #[error("it is nested too deeply or has too many parts")]
    TooComplex,
    #[error("it does not parse as a shell command")]
    Syntax,
}

pub type Script = Vec<Job>;

/// Pipelines joined by `&&` and `||`.
#[derive(Clone, Debug)]
pub struct Job {
    pub pipelines: Vec<Pipeline>,
    pub background: bool,
}

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub when: When,
    pub negated: bool,
    pub commands: Vec<Command>,
}

/// What the pipeline before must have done for this one to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Always,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug)]
pub struct Command {
    pub kind: Kind,
    pub redirects: Vec<Redirect>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// A program with its arguments. `[[ … ]]` is one too, named `[[`.
    Simple {
        assignments: Vec<(String, Word)>,
        words: Vec<Word>,
    },
    Group(Script),
    Subshell(Script),
    /// The conditions and branches of an `if`, in order.
    If(Vec<Script>),
    Case(Word, Vec<Script>),
    /// `while` and `until`.
    While {
        is_until: bool,
        condition: Script,
        body: Script,
    },
    /// `for`; an arithmetic one has no variable.
    For {
        variable: String,
        values: Vec<Word>,
        body: Script,
    },
    Function(String, Box<Command>),
    /// `(( … ))`, kept for the substitutions in it.
    Arithmetic(Word),
}

#[derive(Clone, Debug)]
pub enum Redirect {
    Read(Word),
    Write(Word),
    HereString(Word),
    HereDocument(Word),
    /// `2>&1` and the like, which open nothing.
    Descriptor,
}

/// Parses Bash. Never panics, and takes bounded time and stack whatever the input.
pub fn parse(text: &str) -> Result<Script, Unreadable> {
    if text.len() > MAX_BYTES {
        return Err(Unreadable::TooLong);
    }
    if limits::expansions(text)? <= limits::EXPANSIONS_ON_ANY_STACK {
        return contained(text);
    }
    std::thread::scope(|scope| {
        let roomy = std::thread::Builder::new().stack_size(limits::ROOMY_STACK);
        let parser = roomy.spawn_scoped(scope, || contained(text)).ok();
        parser.and_then(|parser| parser.join().ok())
    })
    .unwrap_or(Err(Unreadable::TooComplex))
}

/// brush-parser unwraps on odd input, such as a descriptor number that overflows. That must not
/// end the hook, nor print to a stderr that the agent reads.
fn contained(text: &str) -> Result<Script, Unreadable> {
    thread_local!(static PARSING: Cell<bool> = const { Cell::new(false) });
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !PARSING.get() {
                report(info);
            }
        }));
    });
    PARSING.set(true);
    let script = panic::catch_unwind(|| lower::script(text, 0));
    PARSING.set(false);
    script.unwrap_or(Err(Unreadable::Syntax))
}
