//! Programs that only run another program, and how to find the one that they run.

use super::trace::UNKNOWN;
use crate::judge::shell::flags::{after_flags, has_flag, listed, operands, value_of};
use crate::judge::shell::glob::unescape;

pub enum Inner {
    Program(Vec<String>),
    /// Text for a new shell, and its `$1…`.
    Script(String, Vec<String>),
    /// Text for this shell.
    Eval(String),
    /// A script file, and its arguments.
    File(String, Vec<String>),
    /// A program on another machine or in a container.
    Remote(Vec<String>),
}

/// The wrapper's names, its subcommands if it has any, the flags that take a value, and how many
/// operands come before the program.
type Wrapper = (&'static str, &'static str, &'static str, usize);

const CONTAINER_FLAGS: &str = "-e --env --env-file -u --user -w --workdir -v --volume -p --publish \
    --name --network --entrypoint --platform -f --file --project-name --profile -n --namespace -c";

#[rustfmt::skip]
const LOCAL: &[Wrapper] = &[
    ("nohup setsid builtin unbuffer chronic caffeinate busybox cross-env c8 nyc corepack", "", "", 0),
    ("command exec", "", "-a", 0),
    ("env", "", "-u --unset -C --chdir", 0),
    ("sudo doas", "", "-u --user -g --group -C -D -p", 0),
    ("time", "", "-f --format -o --output", 0),
    ("nice ionice", "", "-n -c --adjustment", 0),
    ("mpirun mpiexec srun", "", "-n -np -N --hostfile", 0),
    ("parallel", "", "-j --jobs", 0),
    ("entr watchexec", "", "-e --exts -w --watch -i --ignore", 0),
    ("stdbuf", "", "-i -o -e", 0),
    ("timeout gtimeout", "", "-s --signal -k --kill-after", 1),
    ("taskset chrt gosu flock", "", "-w --timeout", 1),
    ("xvfb-run", "", "-n -s -e -f --server-args --server-num", 0),
    ("strace ltrace valgrind", "", "-o -e", 0),
    ("dotenv dotenvx env-cmd", "", "-e -f -v", 0),
    ("npx pnpx bunx uvx", "", "-p --package --from --with --python -w --workspace", 0),
    ("npm pnpm yarn bun composer", "exec dlx x", "--filter -F -C --dir --prefix -w --workspace --package", 0),
    ("bundle pyenv rbenv asdf opam cabal stack ddev", "exec", "", 0),
    ("uv poetry pipenv pdm hatch rye pipx pixi conda mamba micromamba coverage doppler op", "run",
        "--with --python -p --project --directory --group --extra --package --env-file -n --name -e --source", 0),
    ("rustup direnv", "run exec", "", 1),
];

#[rustfmt::skip]
const REMOTE: &[Wrapper] = &[
    ("docker podman nerdctl docker-compose kubectl", "exec run", CONTAINER_FLAGS, 1),
];

const SHELLS: &str = "sh bash zsh dash ksh ash";

pub fn unwrap(name: &str, args: &[String], input: Option<&str>) -> Option<Inner> {
    let after_dashes = || Some(args[args.iter().position(|arg| arg == "--")? + 1..].to_vec());
    match name {
        "command" if args.first().is_some_and(|flag| listed("-v -V", flag)) => None,
        "eval" => Some(Inner::Eval(unescape(&args.join(" ")))),
        "trap" => Some(Inner::Eval(unescape(args.first()?))),
        "source" | "." => Some(Inner::File(args.first()?.clone(), args[1..].to_vec())),
        "su" | "script" | "nix-shell" => {
            let text = value_of(args, "-c --command --run -qc -qec -lc")?;
            Some(Inner::Script(unescape(text), Vec::new()))
        }
        "nix" => {
            let at = args.iter().position(|arg| listed("-- -c --command", arg))?;
            Some(Inner::Program(args[at + 1..].to_vec()))
        }
        "concurrently" => Some(Inner::Script(
            unescape(&operands(args, "-n --names -c -s").join("\n")),
            Vec::new(),
        )),
        "watch" => Some(Inner::Script(
            unescape(&after_flags(args, "-n --interval").join(" ")),
            Vec::new(),
        )),
        "nodemon" => Some(Inner::Script(
            unescape(value_of(args, "-x --exec")?),
            Vec::new(),
        )),
        "go" if args.first()? == "tool" => Some(Inner::Program(args[1..].to_vec())),
        "mise" | "devbox" => after_dashes().map(Inner::Program),
        "agent-bridge" if args.first()? == "run" => after_dashes().map(Inner::Program),
        "xargs" => Some(Inner::Program(xargs(args, input))),
        "ssh" => {
            let command = after_flags(args, "-i -p -o -l -F -J -L -R -D").get(1..)?;
            let script = ["sh".into(), "-c".into(), command.join(" ")];
            Some(Inner::Remote(
                script[..if command.is_empty() { 1 } else { 3 }].to_vec(),
            ))
        }
        "docker" | "podman" if args.first()? == "compose" => {
            unwrap("docker-compose", &args[1..], input)
        }
        _ if listed(SHELLS, name) => shell(args, input),
        _ if name.starts_with("python") || listed("py pypy pypy3", name) => {
            let at = args.iter().position(|arg| arg.starts_with("-m"))?;
            let joined = Some(&args[at][2..])
                .filter(|module| !module.is_empty())
                .map(String::from);
            let is_first = after_flags(&args[..at], "-W -X").is_empty();
            is_first.then(|| {
                Inner::Program(
                    joined
                        .into_iter()
                        .chain(args[at + 1..].iter().cloned())
                        .collect(),
                )
            })
        }
        _ => (by_table(LOCAL, name, args).map(Inner::Program))
            .or_else(|| by_table(REMOTE, name, args).map(Inner::Remote)),
    }
}

/// Whether a wrapper with these flags of its own cuts its program loose: how, and whether it
/// returns at once, so that no `wait` can follow the program.
pub fn detaches(name: &str, flags: &[String]) -> Option<(&'static str, bool)> {
    match name {
        "nohup" => Some(("nohup", false)),
        "setsid" if has_flag(flags, "w", "--wait") => None,
        "setsid" => Some(("setsid", has_flag(flags, "f", "--fork"))),
        _ => None,
    }
}

fn by_table(table: &[Wrapper], name: &str, args: &[String]) -> Option<Vec<String>> {
    table
        .iter()
        .find_map(|&(names, subcommands, valued, skip)| {
            if !listed(names, name) {
                return None;
            }
            let mut rest = after_flags(args, valued);
            if !subcommands.is_empty() {
                let (subcommand, after) = rest.split_first()?;
                if !listed(subcommands, subcommand) {
                    return None;
                }
                // `coverage run -m pytest` leaves the module, as wanted.
                rest = after_flags(after, valued);
            }
            let rest = after_flags(rest.get(skip..)?, "");
            let program = rest.iter().position(|arg| !is_assignment(arg))?;
            // After `run`, `test` is a task of the project's and not the shell's builtin.
            let is_task = !subcommands.is_empty() && rest[program] == "test";
            (!is_task).then(|| rest[program..].to_vec())
        })
}

fn is_assignment(arg: &str) -> bool {
    let name = arg.split_once('=').map(|(name, _)| name);
    name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

fn shell(args: &[String], input: Option<&str>) -> Option<Inner> {
    let rest = after_flags(args, "-o -O -eo -euo -euxo -uo -xo --rcfile");
    let flags = &args[..args.len() - rest.len()];
    match rest {
        // `-n` only checks the syntax.
        _ if has_flag(flags, "n", "") => None,
        [text, args @ ..] if has_flag(flags, "c", "") => {
            let args = args.get(1..).unwrap_or_default().to_vec();
            Some(Inner::Script(unescape(text), args))
        }
        [file, args @ ..] if !has_flag(flags, "s", "") => {
            Some(Inner::File(file.clone(), args.to_vec()))
        }
        args => Some(Inner::Script(input?.into(), args.to_vec())),
    }
}

/// Items of `xargs -I` that are filled in. More would multiply the command's size.
const MAX_ITEMS: usize = 8;

fn xargs(args: &[String], input: Option<&str>) -> Vec<String> {
    let command = after_flags(args, "-I -n -P -L -d -s -a -E");
    let flags = &args[..args.len() - command.len()];
    let items = input.unwrap_or(UNKNOWN).split_whitespace();
    let joined = flags
        .iter()
        .find_map(|flag| flag.strip_prefix("-I").filter(|m| !m.is_empty()));
    let Some(mark) = joined
        .or(value_of(flags, "-I"))
        .filter(|mark| !mark.is_empty())
    else {
        return command
            .iter()
            .cloned()
            .chain(items.map(String::from))
            .collect();
    };
    let items: Vec<&str> = items.take(MAX_ITEMS).collect();
    let fill = |arg: &String| match arg.contains(mark) {
        true => items
            .iter()
            .map(|item| arg.replacen(mark, item, 2))
            .collect(),
        false => vec![arg.clone()],
    };
    command.iter().take(4 * MAX_ITEMS).flat_map(fill).collect()
}

#[cfg(test)]
pub fn examples() -> Vec<[String; 2]> {
    let pairs = LOCAL
        .iter()
        .chain(REMOTE)
        .flat_map(|&(names, subcommands, _, skip)| {
            let before = format!(
                "{} {}",
                subcommands.split(' ').next().unwrap(),
                "x ".repeat(skip)
            );
            names.split_whitespace().map(move |name| {
                ["pytest", "redis-server"].map(|p| format!("{name} {before} {p} &"))
            })
        });
    pairs.collect()
}
