//! `detached-test`: a test run that is sent to the background and never waited for.

use super::trace::{Call, Trace, program_name};
use crate::judge::shell::flags::{after_flags, has_flag, listed, operands, value_of};

/// Programs that run tests unless told to do something else.
const RUNNERS: &str = "pytest py.test unittest doctest nose2 nosetests tox nox behave robot ward trial \
    jest vitest mocha _mocha ava tap tape jasmine uvu karma testcafe nightwatch wdio protractor \
    cucumber cucumber-js web-test-runner wtr rspec parallel_rspec parallel_test minitest \
    phpunit simple-phpunit pest paratest behat phpspec codecept codeceptjs ctest bats prove busted \
    gotestsum ginkgo cargo-nextest shellspec pg_prove vstest.console ptw pytest-watch";
/// What a runner can be told besides running tests.
const NOT_A_RUN: &str = "init install list help --help --version --init --listTests --collect-only \
    --no-run --list --showConfig --ui generate build";

/// Tools with a subcommand that runs tests: the tools, the subcommands, the flags with a value.
#[rustfmt::skip]
const SUBCOMMANDS: &[(&str, &str, &str)] = &[
    ("cargo cross", "test t nextest tarpaulin llvm-cov", "-C -Z --config --color --manifest-path"),
    ("go", "test", "-C"),
    ("cypress newman k6 artillery", "run", ""),
    ("playwright detox maestro dotnet swift dart flutter zig mix lein stack cabal dune meson bazel \
      bazelisk buck2 pants forge hardhat truffle ng ember react-scripts craco vue-cli-service \
      rails artisan manage.py django-admin django setup.py flask crystal gleam rebar3 \
      elm helm terraform molecule wasm-pack anchor fastlane dbt sail magento",
      "test tests test:unit test:e2e test:system test:all e2e spec runtest eunit ct dusk coverage dev:tests:run",
      "-C --project"),
];

/// Tools that run tasks by name: the tools, the flags with a value, and whether each operand is
/// a task. Otherwise the first is, and the rest are its arguments.
#[rustfmt::skip]
const TASKS: &[(&str, &str, bool)] = &[
    ("npm pnpm yarn bun deno composer lerna poe mise hatch pdm rye pixi pipenv poetry uv",
        "--prefix -w --workspace --filter -F -C --dir --cwd --scope -d --working-dir", false),
    ("make gmake ninja", "-C -f -I -o --directory --file", true),
    ("just task rake mage invoke run-s run-p npm-run-all grunt gulp ant", "-f -d --justfile", true),
    ("gradle gradlew", "-x --exclude-task -p --project-dir --tests --args", true),
    ("mvn mvnw", "-pl --projects -P -f --file -T -s", true),
    ("sbt mill xcodebuild", "-scheme -destination -project -workspace -configuration", true),
    ("nx turbo", "-p --projects --filter", true),
];
const INTERPRETERS: &str = "node tsx ts-node ruby php perl lua Rscript";
const TEST_WORDS: &str = "test tests spec specs e2e unittest unittests runtests pytest jest vitest \
    mocha rspec phpunit cypress cy playwright";
/// A task or script named with one of these serves tests, but is no test run.
const OTHER_WORDS: &str = "server serve start dev build compile lint format fmt typecheck db \
    database seed setup prepare install clean mock fixtures data env report open ui up down gen \
    generate migrate classes daemon service app api backend stub helper helpers mcp validator emulator \
    proxy worker cluster container broker preview jar assemble codegen docs publish deploy infra \
    instance openapi";

pub fn find(trace: &Trace) -> Option<String> {
    let mut loose = trace.jobs.iter().filter(|job| !job.awaited);
    loose.find_map(|job| {
        let test = trace.calls[job.calls.clone()]
            .iter()
            .find(|call| is_test(call))?;
        let name = &test.name;
        let how = job.how;
        Some(format!(
            "This detaches a test run (`{name}`, with `{how}`) and never waits for it"
        ))
    })
}

fn is_test(call: &Call) -> bool {
    runs_tests(&call.name, &call.args, true)
}

fn runs_tests(name: &str, args: &[String], may_delegate: bool) -> bool {
    // `jest@29`, `phpunit.phar`, `pytest-3`, `gradlew.bat`.
    let name = name.split('@').next().unwrap_or(name);
    let suffixes = [".phar", ".js", ".mjs", ".bat", ".exe", "-3"];
    let tool = suffixes
        .iter()
        .find_map(|s| name.strip_suffix(s))
        .unwrap_or(name);
    let delegate = |args: &[String]| {
        let program = args.split_first().filter(|_| may_delegate);
        program.is_some_and(|(name, args)| runs_tests(program_name(name), args, false))
    };
    let is_other = |arg: &String| arg.starts_with("--") && listed(NOT_A_RUN, arg);
    if args.iter().any(is_other) {
        return false;
    }
    if listed(RUNNERS, tool) {
        let environment = value_of(args, "-e -s --session");
        let is_other_job = environment
            .is_some_and(|e| listed("lint docs format typecheck dev serve server build", e));
        return !is_other_job && args.first().is_none_or(|first| !listed(NOT_A_RUN, first));
    }
    if runs_test_target(tool, args) {
        return true;
    }
    if let Some((_, subcommands, valued)) = SUBCOMMANDS.iter().find(|row| listed(row.0, tool)) {
        let mut words = operands(args, valued).into_iter();
        let first = words.find(|word| !word.starts_with('+') && *word != "miri");
        return first.is_some_and(|first| listed(subcommands, first));
    }
    if let Some(&(_, valued, each)) = TASKS.iter().find(|row| listed(row.0, tool)) {
        if each {
            let skips = args
                .iter()
                .any(|arg| arg.to_ascii_lowercase().contains("skiptests"));
            let is_task = |task: &&str| !task.contains('=') && is_test_task(tool, task);
            return !skips && operands(args, valued).iter().any(is_task);
        }
        let task = package_task(args, valued);
        // `yarn cypress open` calls the tool itself.
        let is_tool = matches!(task, [name, next, ..] if listed("cypress playwright", name) && !next.starts_with('-'));
        return !is_tool && task.first().is_some_and(|task| is_test_task(tool, task))
            || delegate(task);
    }
    if listed(INTERPRETERS, tool) || tool.starts_with("python") {
        let script = after_flags(args, "-r --require --import --loader -I -d -W -X");
        let flags = &args[..args.len() - script.len()];
        return has_flag(flags, "", "--test") || !has_flag(flags, "c", "") && delegate(script);
    }
    // A script or binary named for what it does. `test` itself is the shell's.
    name != "test" && is_test_name(name)
}

/// Tools that reach their tests through a second word: `cargo xtask test`, `zig build test`.
fn runs_test_target(tool: &str, args: &[String]) -> bool {
    match (tool, operands(args, "").as_slice()) {
        ("cargo", ["make" | "xtask" | "insta" | "hack" | "watch", task, ..])
        | ("zig", ["build", task, ..]) => is_test_task(tool, task),
        ("cmake", _) => {
            value_of(args, "--target -t").is_some_and(|target| listed("test check", target))
        }
        ("R", ["CMD", "check", ..]) => true,
        _ => false,
    }
}

/// From the task's name on, past `run`, `workspace NAME` and the like.
fn package_task<'a>(mut args: &'a [String], valued: &str) -> &'a [String] {
    loop {
        args = after_flags(args, valued);
        match args {
            [word, rest @ ..] if listed("run run-script task workspaces foreach", word) => {
                args = rest
            }
            [word, _, rest @ ..] if word == "workspace" => args = rest,
            _ => return args,
        }
    }
}

fn is_test_task(tool: &str, task: &str) -> bool {
    match (tool, task) {
        ("npm" | "pnpm", "t" | "tst") | ("mvn" | "mvnw", "verify") => true,
        ("make" | "gmake" | "gradle" | "gradlew", "check") => true,
        // Spring Boot starts the application with its test setup.
        (_, "spring-boot:test-run") => false,
        _ if task.ends_with("bootTestRun") => false,
        // Gradle's `:api:test` is the task `test` of the project `api`.
        ("gradle" | "gradlew" | "nx", _) => is_test_name(task.rsplit(':').next().unwrap_or(task)),
        // Measuring coverage runs the tests; `coverage:report` and its like only show the result.
        (_, "coverage" | "cover" | "cov" | "coverage:ci" | "coverage:unit") => true,
        _ => is_test_name(task.split(' ').next().unwrap_or(task)),
    }
}

/// `test:e2e`, `run_tests.sh`, `integrationTest`; but not `latest` or `test-server`.
fn is_test_name(name: &str) -> bool {
    let mut spaced = String::new();
    for c in name.chars() {
        if c.is_ascii_uppercase() && spaced.ends_with(|c: char| c.is_ascii_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    let spaced = spaced.to_ascii_lowercase();
    let words: Vec<&str> = spaced.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let Some(at) = words.iter().position(|word| listed(TEST_WORDS, word)) else {
        return false;
    };
    // After the test word, a part of the product names what is tested: `test:api`, `api.test.ts`.
    let is_subject = |word: &str| listed("api app backend ui db data service helpers", word);
    let is_test_file = at > 0 && words.len() == at + 2 && name.contains('.');
    let is_other = |word: &&str| listed(OTHER_WORDS, word) && !is_subject(word);
    match is_test_file {
        _ if words.contains(&"and") => true,
        true => !listed("start serve build setup gen generate deploy seed", words[0]),
        false => !words.iter().any(is_other) && name != "test-db",
    }
}

#[cfg(test)]
pub fn examples() -> Vec<[String; 2]> {
    let runners = RUNNERS
        .split_whitespace()
        .map(|name| [format!("{name} &"), format!("{name} --version &")]);
    let subcommands = SUBCOMMANDS
        .iter()
        .map(|row| (row.0, row.1.split(' ').next().unwrap()));
    let tools = subcommands
        .chain(TASKS.iter().map(|row| (row.0, "test")))
        .flat_map(|(names, word)| {
            names
                .split_whitespace()
                .map(move |name| [format!("{name} {word} &"), format!("{name} build &")])
        });
    runners.chain(tools).collect()
}
