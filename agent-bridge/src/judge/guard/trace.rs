//! Follows a script without running it and lists the programs that it would call: through
//! functions, variables, `cd`, wrappers, `bash -c` and scripts that it writes and then runs.

mod builtins;
mod words;

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::wrappers::{self, Inner};
use crate::judge::place::Place;
use crate::judge::shell::flags::{has_flag, listed, value_of};
use crate::judge::shell::{self, Command, Job, Kind, Redirect, Script, glob};

/// Stands for text that is only known when the command runs.
pub const UNKNOWN: &str = "\u{fffd}";
/// `$!` is this and the job's number.
const PID: &str = "\u{fffd}pid";
/// Bytes of commands and words to follow before giving up: functions and variables can multiply
/// a short script without end. Eight times the longest command.
const MAX_WORK: usize = 8 * shell::MAX_BYTES;
/// What following one command or parsing one inner script counts as, besides its words.
const STEP: usize = 128;
/// Joining paths is cheap next to following a command, so only one byte in this many counts.
const JOINED_BYTES_A_STEP: usize = 16;
/// Commands within commands, counting wrappers and function calls.
const MAX_DEPTH: usize = 3 * shell::MAX_DEPTH;
/// Values of a `for` that its body is followed with.
const MAX_ROUNDS: usize = 8;

#[derive(Debug, Default)]
pub struct Trace {
    pub calls: Vec<Call>,
    pub loops: Vec<Loop>,
    pub jobs: Vec<Detached>,
}

/// One program, with its wrappers taken off. Arguments and paths are [`glob`] patterns.
#[derive(Debug, Default)]
pub struct Call {
    /// As [`program_name`] gives it; empty for a redirect alone.
    pub name: String,
    pub args: Vec<String>,
    pub cwd: String,
    pub writes: Vec<String>,
    /// Its input, where the command spells that out.
    pub input: Option<Rc<str>>,
    /// It runs on another machine or in a container.
    pub remote: bool,
    /// It is in a block that ends with `break` or `exit`, and so runs only once.
    pub parting: bool,
}

/// The ranges are of [`Trace::calls`].
#[derive(Debug)]
pub struct Loop {
    /// Empty for a `for`.
    pub condition: Range<usize>,
    pub whole: Range<usize>,
    /// What a `for` or a `while read` goes through. Any other loop has none.
    pub items: Vec<String>,
    /// It is `until X` or `while ! X`.
    pub ends_on_success: bool,
}

#[derive(Debug)]
pub struct Detached {
    pub calls: Range<usize>,
    pub how: &'static str,
    pub awaited: bool,
    /// The shell that can still wait for it.
    owner: Option<usize>,
}

/// What a subshell inherits and cannot change for its parent.
#[derive(Clone, Default)]
struct Shell {
    id: usize,
    cwd: String,
    variables: Rc<HashMap<String, Rc<str>>>,
    remote: bool,
    background: bool,
}

struct Tracer<'a> {
    place: &'a Place,
    trace: Trace,
    shell: Shell,
    shells: usize,
    functions: HashMap<String, Rc<Command>>,
    /// Files that the script has written, by base name.
    written: HashMap<String, Rc<str>>,
    work: usize,
    depth: usize,
}

/// What a command prints, where that is plain to see.
type Output = Option<Rc<str>>;

pub fn trace(script: &Script, place: &Place) -> Trace {
    let mut tracer = Tracer {
        place,
        trace: Trace::default(),
        shell: Shell::default(),
        shells: 0,
        functions: HashMap::new(),
        written: HashMap::new(),
        work: 0,
        depth: 0,
    };
    tracer.shell.cwd = pattern_of(&place.cwd);
    tracer.script(script, None);
    if tracer.work > MAX_WORK {
        // The `wait` or the work that excuses what was seen may be in the part that was not.
        tracer.trace.jobs.clear();
        tracer.trace.loops.clear();
    }
    tracer.trace
}

pub fn pattern_of(path: &std::path::Path) -> String {
    glob::escape(&path.to_string_lossy())
}

pub fn base_name(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    path.rsplit('/').next().unwrap_or(path)
}

/// The base name, unless what comes before it tells more: `@playwright/test` goes by its scope,
/// `scripts/test` is not the shell's `test`, and `tests/run.sh` runs tests.
pub fn program_name(path: &str) -> &str {
    if let Some((scope, _)) = path
        .strip_prefix('@')
        .and_then(|package| package.split_once('/'))
    {
        return scope;
    }
    let Some((folders, name)) = path
        .rsplit_once('/')
        .filter(|(folders, _)| !listed("/bin /usr/bin", folders))
    else {
        return base_name(path);
    };
    let folder = folders.rsplit('/').next().unwrap_or(folders);
    let runs_folder = listed("test tests e2e", folder)
        && listed(
            "run run_all run-all",
            name.split('.').next().unwrap_or(name),
        );
    if name == "test" || runs_folder {
        &path[folders.len() - folder.len()..]
    } else {
        base_name(path)
    }
}

/// `path` as seen from `cwd`.
pub fn join(cwd: &str, path: &str) -> String {
    if path.starts_with('/') || path.starts_with(UNKNOWN) {
        return path.into();
    }
    format!("{cwd}/{path}")
}

impl Tracer<'_> {
    fn spend(&mut self, work: usize) -> bool {
        self.work += work;
        self.work <= MAX_WORK
    }

    fn subshell<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        let parent = self.shell.clone();
        self.shells += 1;
        self.shell.id = self.shells;
        let result = run(self);
        self.shell = parent;
        result
    }

    fn script(&mut self, script: &Script, input: Output) -> Output {
        let mut output = None;
        for job in script {
            if !job.background {
                output = self.job(job, &input);
                continue;
            }
            let first = self.trace.calls.len();
            self.subshell(|tracer| {
                tracer.shell.background = true;
                tracer.job(job, &None)
            });
            self.set("!", &format!("{PID}{}", self.trace.jobs.len()));
            self.detach(first, "&", Some(self.shell.id));
        }
        output
    }

    fn block(&mut self, script: &Script, input: Output) -> Output {
        let first = self.trace.calls.len();
        let output = self.script(script, input);
        let is_simple = |job: &Job| matches!(&job.pipelines[..], [only] if matches!(only.commands[..], [Command { kind: Kind::Simple { .. }, .. }]));
        let calls = &mut self.trace.calls[first..];
        let leaves = calls
            .last()
            .is_some_and(|last| listed("break exit", &last.name));
        if leaves && script.last().is_some_and(is_simple) {
            for call in calls.iter_mut() {
                call.parting = true;
            }
        }
        output
    }

    fn detach(&mut self, first: usize, how: &'static str, owner: Option<usize>) {
        self.trace.jobs.push(Detached {
            calls: first..self.trace.calls.len(),
            how,
            awaited: false,
            owner,
        });
    }

    fn job(&mut self, job: &Job, input: &Output) -> Output {
        let mut output = None;
        for pipeline in &job.pipelines {
            output = match pipeline.commands.as_slice() {
                [only] => self.command(only, input.clone()),
                stages => stages.iter().fold(input.clone(), |piped, stage| {
                    self.subshell(|tracer| tracer.command(stage, piped))
                }),
            };
        }
        output
    }

    fn command(&mut self, command: &Command, mut input: Output) -> Output {
        if !self.spend(STEP + self.shell.cwd.len()) || self.depth > MAX_DEPTH {
            return None;
        }
        let mut writes = Vec::new();
        for redirect in &command.redirects {
            match redirect {
                Redirect::Write(word) => writes.extend(self.fields(word)),
                Redirect::Read(word) => {
                    let file = self.text(word);
                    input = self.written.get(base_name(&file)).cloned();
                }
                Redirect::HereString(word) | Redirect::HereDocument(word) => {
                    input = Some(glob::unescape(&self.text(word)).into());
                }
                Redirect::Descriptor => {}
            }
        }
        let files: Vec<String> = writes.iter().map(|path| base_name(path).into()).collect();
        if !writes.is_empty() && self.spend(writes.len() * self.shell.cwd.len()) {
            self.record(String::new(), &[], None).writes = writes;
        }
        self.depth += 1;
        let output = self.kind(&command.kind, input);
        self.depth -= 1;
        for (file, text) in files.into_iter().zip(&output) {
            self.written.insert(file, text.clone());
        }
        output
    }

    fn kind(&mut self, kind: &Kind, input: Output) -> Output {
        let first = self.trace.calls.len();
        match kind {
            Kind::Simple { assignments, words } => {
                let argv: Vec<String> = words.iter().flat_map(|word| self.fields(word)).collect();
                for (name, value) in assignments {
                    let value = self.text(value);
                    if argv.is_empty() {
                        self.set(name, &value);
                    }
                }
                return self.run(&argv, input);
            }
            Kind::Group(body) => return self.block(body, input),
            Kind::Subshell(body) => return self.subshell(|tracer| tracer.script(body, input)),
            Kind::If(parts) => {
                for part in parts.iter() {
                    self.block(part, None);
                }
            }
            Kind::Case(word, arms) => {
                self.text(word);
                for arm in arms.iter() {
                    self.script(arm, None);
                }
            }
            Kind::While {
                is_until,
                condition,
                body,
            } => {
                let is_negated = condition
                    .iter()
                    .flat_map(|job| &job.pipelines)
                    .any(|pipeline| pipeline.negated);
                self.script(condition, input);
                let condition = first..self.trace.calls.len();
                let reads = |call: &Call| call.name == "read" && !has_flag(&call.args, "t", "");
                let items = Vec::from_iter(
                    self.trace.calls[first..]
                        .iter()
                        .any(reads)
                        .then(|| UNKNOWN.into()),
                );
                self.script(body, None);
                self.looped(condition, items, *is_until != is_negated);
            }
            Kind::For {
                variable,
                values,
                body,
            } => {
                let mut values: Vec<String> = values.iter().flat_map(|v| self.fields(v)).collect();
                if values.is_empty() || values.len() > MAX_ROUNDS {
                    values.truncate(MAX_ROUNDS);
                    values.push(if variable.is_empty() { "1" } else { UNKNOWN }.into());
                }
                let first = self.trace.calls.len();
                for value in &values {
                    self.set(variable, value);
                    self.script(body, None);
                }
                self.looped(first..first, values, false);
            }
            Kind::Function(name, body) => {
                self.spend(STEP * 8);
                self.functions
                    .insert(name.clone(), Rc::new((**body).clone()));
            }
            Kind::Arithmetic(sum) => {
                let sum = glob::unescape(&self.text(sum)).replace(' ', "");
                // Its first comparison, as the operands and the operator that `test` would be given.
                let operator = [">=", "<=", ">", "<"]
                    .into_iter()
                    .find_map(|sign| Some((sign, sum.split_once(sign)?)));
                let words = operator.map_or(Vec::new(), |(sign, (left, right))| {
                    [left, sign, right].map(String::from).into()
                });
                self.record("((".into(), &words, None);
            }
        }
        None
    }

    fn looped(&mut self, condition: Range<usize>, items: Vec<String>, ends_on_success: bool) {
        let whole = condition.start..self.trace.calls.len();
        self.trace.loops.push(Loop {
            condition,
            whole,
            items,
            ends_on_success,
        });
    }

    fn record(&mut self, name: String, args: &[String], input: Output) -> &mut Call {
        let at = self.trace.calls.len();
        self.trace.calls.push(Call {
            name,
            args: args.to_vec(),
            cwd: self.shell.cwd.clone(),
            writes: Vec::new(),
            input,
            remote: self.shell.remote,
            parting: false,
        });
        &mut self.trace.calls[at]
    }

    fn run(&mut self, argv: &[String], input: Output) -> Output {
        let (program, args) = argv.split_first()?;
        let size = argv.iter().map(|arg| arg.len() + 8).sum::<usize>();
        // Each operand may be joined to the folder or to another operand, as `cp`'s are.
        let longest = argv.iter().map(String::len).max().unwrap_or(0);
        let size = size + argv.len() * (self.shell.cwd.len() + longest) / JOINED_BYTES_A_STEP;
        if !self.spend(size + input.as_deref().map_or(0, str::len)) || self.depth > MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let name = glob::unescape(program_name(program));
        let script = self
            .written
            .get(base_name(&name))
            .filter(|_| program.contains('/'));
        let output = if let Some(text) = script.filter(|text| is_shell_script(text)).cloned() {
            self.subshell(|tracer| tracer.source(&text, args))
        } else if let Some(body) = self.functions.remove(program) {
            // Taken out meanwhile, so that a function that calls itself is followed once.
            self.set_arguments(args);
            let output = self.command(&body, input);
            self.functions.insert(program.clone(), body);
            output
        } else if let Some(inner) = wrappers::unwrap(&name, args, input.as_deref()) {
            self.wrapped(inner, name, args, input)
        } else {
            self.record(name.clone(), args, input.clone());
            self.builtin(&name, args, input)
        };
        self.depth -= 1;
        output
    }

    fn wrapped(&mut self, inner: Inner, name: String, args: &[String], input: Output) -> Output {
        let first = self.trace.calls.len();
        match inner {
            Inner::Program(argv) => {
                let own = &args[..args.len().saturating_sub(argv.len())];
                if let Some(folder) = value_of(own, "-C --chdir").filter(|_| name == "env") {
                    return self.subshell(|tracer| {
                        tracer.shell.cwd = join(&tracer.shell.cwd, folder);
                        tracer.run(&argv, input)
                    });
                }
                let output = self.run(&argv, input);
                // Behind `&`, whether the job is waited for decides.
                match wrappers::detaches(&name, own) {
                    Some((how, forks)) if forks || !self.shell.background => {
                        self.detach(first, how, None);
                    }
                    _ => {}
                }
                output
            }
            Inner::Script(text, args) => self.subshell(|tracer| tracer.source(&text, &args)),
            Inner::Eval(text) => self.source(&text, &[]),
            Inner::File(path, rest) => match self.written.get(base_name(&path)).cloned() {
                Some(text) => self.subshell(|tracer| tracer.source(&text, &rest)),
                None => {
                    let is_sourced = listed("source .", &name);
                    self.record(
                        if is_sourced {
                            name
                        } else {
                            program_name(&path).into()
                        },
                        &rest,
                        input,
                    );
                    None
                }
            },
            Inner::Remote(argv) => {
                self.record(name, args, None);
                self.subshell(|tracer| {
                    tracer.shell.remote = true;
                    tracer.run(&argv, input)
                })
            }
        }
    }

    fn source(&mut self, text: &str, args: &[String]) -> Output {
        if !self.spend(STEP + 4 * text.len()) {
            return None;
        }
        self.set_arguments(args);
        self.script(&shell::parse(text).ok()?, None)
    }
}

fn is_shell_script(text: &str) -> bool {
    let interpreter = text.lines().next().filter(|line| line.starts_with("#!"));
    interpreter.is_none_or(|line| line.contains("sh"))
}
