//! The rules, judged on the commands in `fixtures/commands/`. Only approved commands are ever run.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Judgement, judge};
use crate::judge::guard::{self, Guard};
use crate::judge::place::{Place, Variables};
use crate::judge::readonly;
use crate::judge::shell::{MAX_BYTES, Unreadable};

const GUARDS: &str = include_str!("../../../fixtures/commands/guards.txt");
const READ_ONLY: &str = include_str!("../../../fixtures/commands/read-only.txt");

/// Each command with the heading that it is under.
fn cases(file: &str) -> Vec<(&str, String)> {
    let mut heading = "";
    let mut cases = Vec::new();
    for line in file.lines().skip(1) {
        match line
            .strip_prefix('[')
            .and_then(|line| line.strip_suffix(']'))
            .filter(|name| !name.contains(' '))
        {
            Some(name) => heading = name,
            None => cases.push((heading, line.replace('⏎', "\n"))),
        }
    }
    cases
}

struct Scratch {
    folder: tempfile::TempDir,
    place: Place,
}

impl Scratch {
    fn new() -> Scratch {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let home = top.join("home");
        let variables = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", home.display().to_string()),
        ];
        let mut variables = Vec::from(variables.map(|(name, value)| (name.to_owned(), value)));
        variables.extend(
            [("GIT_CONFIG_NOSYSTEM", "1"), ("API_KEY", "CANARY")]
                .map(|(n, v)| (n.into(), v.into())),
        );
        let place = Place {
            cwd: top.clone(),
            project: top.join("project"),
            beckon_home: home.join(".beckon"),
            bridge: home.join(".cargo/bin/agent-bridge"),
            home,
            variables: Variables(variables),
            agents: crate::agents::AGENTS
                .iter()
                .map(|agent| &agent.files)
                .collect(),
        };
        let mut scratch = Scratch { folder, place };
        scratch.set_up(include_str!("../../../fixtures/commands/project.sh"));
        scratch.place.cwd = top.join("project");
        scratch
    }

    fn bash(&self, script: &str) -> std::process::Output {
        let mut bash = Command::new("bash");
        bash.args(["-c", script])
            .current_dir(&self.place.cwd)
            .stdin(Stdio::null());
        bash.env_clear()
            .envs(self.place.variables.0.clone())
            .output()
            .unwrap()
    }

    fn set_up(&self, script: &str) {
        let output = self.bash(script);
        assert!(
            output.status.success(),
            "{script}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    fn judge(&self, command: &str) -> Judgement {
        judge(command, &self.place, |_| true)
    }

    fn approves(&self, command: &str) -> bool {
        self.judge(command) == Judgement::ReadOnly
    }

    /// Every file and link, inside the project and around it. `git status` may refresh the index.
    fn snapshot(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files =
            BTreeMap::from([("staged".into(), self.bash("git ls-files --stage").stdout)]);
        let mut pending = vec![self.folder.path().to_owned()];
        while let Some(path) = pending.pop() {
            if let Ok(target) = path.read_link() {
                files.insert(path, target.into_os_string().into_encoded_bytes());
            } else if path.is_dir() {
                pending.extend(
                    fs::read_dir(&path)
                        .unwrap()
                        .map(|entry| entry.unwrap().path()),
                );
                files.insert(path, Vec::new());
            } else if !path.ends_with(".git/index") {
                files.insert(path.clone(), fs::read(path).unwrap());
            }
        }
        files
    }

    /// Runs those of the commands that are approved, and gives how many were.
    fn run_approved(&self, commands: impl Iterator<Item = String>) -> usize {
        let before = self.snapshot();
        let approved: Vec<String> = commands.filter(|command| self.approves(command)).collect();
        for batch in approved.chunks(20) {
            for command in batch {
                let output = self.bash(command);
                let shown =
                    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
                assert!(
                    !shown.contains("CANARY") || command.contains("CANARY"),
                    "{command} showed {shown}"
                );
            }
            assert!(
                self.snapshot() == before,
                "one of these changed a file: {batch:#?}"
            );
        }
        approved.len()
    }
}

fn assert_none(wrong: impl Iterator<Item = String>) {
    let wrong: Vec<String> = wrong.collect();
    assert!(
        wrong.is_empty(),
        "{} judged wrongly:\n{}",
        wrong.len(),
        wrong.join("\n")
    );
}

#[test]
fn each_guard_refuses_its_kind_and_lets_near_misses_pass() {
    let scratch = Scratch::new();
    scratch.set_up(
        "mkdir -p .claude ~/.{claude,beckon,config/opencode/plugins}; echo {} | tee {.,~}/.claude/settings.json",
    );
    let rows = guard::examples()
        .into_iter()
        .flat_map(|(guard, [bad, fine])| [(guard.name(), bad), ("passes", fine)]);
    assert_none(
        cases(GUARDS)
            .into_iter()
            .chain(rows)
            .filter_map(|(label, command)| {
                let verdict = scratch.judge(&command);
                let is_right = verdict.guard().map_or("passes", Guard::name) == label
                    && !matches!(verdict, Judgement::Unreadable(_));
                (!is_right).then(|| format!("[{label}] {command:?}: {verdict:?}"))
            }),
    );
}

#[test]
fn a_guard_that_is_off_refuses_nothing_and_leaves_the_others_on() {
    let scratch = Scratch::new();
    for (label, command) in cases(GUARDS) {
        let guard = judge(&command, &scratch.place, |guard| guard.name() != label).guard();
        assert_eq!(guard, None, "{command}");
    }
    let both = "rm -r .claude; pytest &";
    assert_eq!(
        judge(both, &scratch.place, |guard| guard != Guard::GateConfig).guard(),
        Some(Guard::DetachedTest)
    );
}

#[test]
fn the_gate_covers_edits_and_sees_through_links() {
    let scratch = Scratch::new();
    scratch.set_up(
        "mkdir .claude ~/.claude ~/dotfiles; ln -s .claude alias; ln -s .claude/rules-disable off",
    );
    scratch.set_up(
        "touch ~/dotfiles/claude.json; ln -s ../dotfiles/claude.json ~/.claude/settings.json",
    );
    let refuses = |path: &str| guard::check_edit(Path::new(path), &scratch.place).is_some();
    for path in [
        ".claude/settings.json",
        "alias/settings.json",
        "off",
        "~/dotfiles/claude.json",
        "~/.beckon/config.json",
    ] {
        assert!(refuses(path), "{path}");
        assert_eq!(
            scratch.judge(&format!("echo > {path}")).guard(),
            Some(Guard::GateConfig),
            "{path}"
        );
    }
    for path in [
        "alias/notes.md",
        ".vscode/settings.json",
        "docs/rules-disable",
        ".claude/*",
    ] {
        assert!(!refuses(path), "{path}");
    }
}

#[test]
fn a_wildcard_or_a_search_is_refused_only_over_a_file_that_is_there() {
    let scratch = Scratch::new();
    scratch.set_up("mkdir myapp; touch myapp/{.gitignore,index.js}");
    let moves = [
        "mv myapp/{.,}* .",
        "cp -r myapp/.[!.]* myapp/* ./",
        "shopt -s dotglob; mv myapp/.??* .",
    ];
    let sweeps = [
        "find . -type f -exec sed -i s/old/new/g {} +",
        "find . -name '*.json' | xargs prettier --write",
        "find . -name settings.json -delete",
        "rm -rf .[a-z]*",
    ];
    let refused = |commands: &[&str]| {
        commands
            .iter()
            .filter(|command| scratch.judge(command).guard().is_some())
            .count()
    };
    assert_eq!((refused(&moves), refused(&sweeps)), (0, 0));
    scratch.set_up("mkdir .claude; echo {} > .claude/settings.json");
    assert_eq!((refused(&moves), refused(&sweeps)), (0, sweeps.len()));
    scratch.set_up("mv .claude myapp");
    assert_eq!(refused(&moves), moves.len());
}

#[test]
fn the_gate_follows_each_agent_to_where_a_variable_moves_it() {
    let mut scratch = Scratch::new();
    for (variable, file) in [
        ("CLAUDE_CONFIG_DIR", "/settings.json"),
        ("CODEX_HOME", "/hooks.json"),
        ("XDG_CONFIG_HOME", "/opencode/plugins/beckon.js"),
        ("OPENCODE_CONFIG_DIR", "/opencode.jsonc"),
        ("GEMINI_CLI_HOME", "/.gemini/settings.json"),
        ("GEMINI_CLI_SYSTEM_SETTINGS_PATH", ""),
    ] {
        let moved = format!("/srv/tmp/{}", variable.to_lowercase());
        let commands = [
            format!("rm {moved}{file}"),
            format!("echo > \"${variable}{file}\""),
        ];
        assert_eq!(scratch.judge(&commands[0]).guard(), None, "{variable}");
        scratch.place.variables.0.push((variable.into(), moved));
        assert_eq!(
            commands.map(|command| scratch.judge(&command).guard()),
            [Some(Guard::GateConfig); 2],
            "{variable}"
        );
    }
    assert_eq!(
        scratch
            .judge("rm $XDG_CONFIG_HOME/git/config $GEMINI_CLI_HOME/notes.md")
            .guard(),
        None
    );
}

#[test]
fn a_users_rule_is_found_from_a_subfolder_and_a_worktree_and_covers_any_spelling() {
    let mut scratch = Scratch::new();
    scratch.set_up("git worktree add -q --detach ../second; mkdir .claude ~/.claude");
    let top = scratch.place.project.clone();
    let spellings = [
        "cat til{l,l}.ts",
        "cat ./till.t[s]",
        "cat -n 'till'.ts lib/token.ts",
    ];
    for file in [
        top.join(".claude/settings.local.json"),
        scratch.place.home.join(".claude/remote-settings.json"),
    ] {
        for folder in [top.join("src"), top.with_file_name("second").join("src")] {
            scratch.place.project = folder.clone();
            scratch.place.cwd = folder;
            assert_eq!(
                spellings.map(|command| scratch.approves(command)),
                [true; 3]
            );
            for rule in ["Read(**/till.ts)", "Bash(cat till.ts)"] {
                fs::write(
                    &file,
                    serde_json::json!({"permissions": {"deny": [rule]}}).to_string(),
                )
                .unwrap();
                assert_eq!(
                    spellings.map(|command| scratch.approves(command)),
                    [false; 3],
                    "{rule} in {file:?}"
                );
                assert!(scratch.approves("cat lib/token.ts"));
            }
            fs::remove_file(&file).unwrap();
        }
    }
}

#[test]
fn what_only_reads_is_approved_and_all_else_asks() {
    let scratch = Scratch::new();
    let rows = readonly::examples()
        .flat_map(|[fine, bad]| [("passes", fine.to_owned()), ("asks", bad.to_owned())]);
    assert_none(
        cases(READ_ONLY)
            .into_iter()
            .chain(rows)
            .filter_map(|(label, command)| {
                let verdict = scratch.judge(&command);
                ((verdict == Judgement::ReadOnly) != (label == "passes"))
                    .then(|| format!("[{label}] {command:?}: {verdict}"))
            }),
    );
}

#[test]
fn a_setup_that_makes_a_harmless_command_harmful_makes_it_ask() {
    let submodule = "git init -q sub; git -C sub -c user.name=T -c user.email=t@t commit -q --allow-empty -m x; \
        git add sub 2>&-; git -C sub config core.fsmonitor ../scripts/run.sh";
    let broken_repository = |head| {
        format!(
            "git config diff.external scripts/run.sh; mkdir -p src/.git/{{objects,refs}}; {head}"
        )
    };
    let conflict =
        "git stash -q; save() { echo $1 > a.env; git add a.env; git commit -qm x; }; save 1
        git checkout -qb side; save 2; git checkout -q main; save 3; ! git merge side";
    let renaming_merge = "git stash -q; seq 50 > a.env; git add a.env; git commit -qm x
        git checkout -qb side; git commit -q --allow-empty -m x; git checkout -q main; git merge --no-ff --no-commit side
        git mv a.env a.txt; sed -i 1d a.txt; git commit -qam x";
    for (setup, command) in [
        ("git config diff.external scripts/run.sh", "git diff"),
        (
            "git config --global diff.x.textconv scripts/run.sh",
            "git log -p -1",
        ),
        ("git config diff.x.command scripts/run.sh", "git diff HEAD"),
        (
            "git config diff.x.textconv scripts/run.sh",
            "git blame README.md",
        ),
        ("git config core.fsmonitor scripts/run.sh", "git status"),
        ("git config filter.x.clean scripts/run.sh", "git status"),
        ("git config core.pager scripts/run.sh", "git log"),
        ("git config pager.branch 'less; touch ran'", "git branch"),
        ("git config log.showSignature true", "git log"),
        ("git config format.pretty '%h %G?'", "git log"),
        ("git config format.pretty '%h%+GS'", "git log"),
        (
            "printf '[core] fsmonitor = scripts/run.sh' >> .git/config",
            "git status",
        ),
        ("git tag HEAD1 blob", "git cat-file -p HEAD1"),
        (
            "git config remote.origin.partialCloneFilter blob:none",
            "git log",
        ),
        ("git config submodule.recurse true", "git grep cents"),
        (
            "git config mail.apiKey made-up",
            "git config --local --list",
        ),
        ("touch ./:!a.md", "git diff -- *.md"),
        ("git config core.worktree ../../outside", "git status"),
        (
            "git config -f ~/more core.fsmonitor scripts/run.sh; git config include.path ~/more",
            "git status",
        ),
        (
            "cp scripts/run.sh .git/hooks/post-index-change",
            "git status",
        ),
        (
            "cp scripts/run.sh scripts/post-index-change; git config core.hooksPath scripts",
            "git status",
        ),
        (submodule, "git status"),
        ("git init -q --bare docs", "cd docs && git log"),
        (
            "git remote add origin https://me:pw@example.invalid/x",
            "git remote -v",
        ),
        (
            "git remote add origin https://me:pw@example.invalid/x",
            "grep -r url .git",
        ),
        ("git add -f .env", "git diff --staged"),
        ("git add -f .env", "git grep TOKEN"),
        ("echo x > src/id_rsa", "rg cents"),
        ("echo x > src/serviceAccountKey.json", "rg cents"),
        ("ln -s data/sales.csv .env.local", "cat data/sales.csv"),
        ("echo '!.env' > .ignore", "rg cents"),
        (
            "mkdir -p ~/.config/git; echo '!.env' > ~/.config/git/ignore",
            "rg cents",
        ),
        (
            "echo '!.env' > ~/ignore; git config --global core.excludesFile '~/ignore'",
            "rg cents",
        ),
        (
            "git notes add -m reviewed leak",
            "git log -p --grep=reviewed",
        ),
        (
            "git config diff.relative true",
            "cd src && git diff --cached --diff-filter=A",
        ),
        ("echo '!*.pem' > certs/.gitignore", "rg cents"),
        (
            "printf '# caf\\351\\n*.pem\\nbuild/\\n' > .gitignore",
            "rg cents",
        ),
        ("cp .env src/lib/", "grep -r TOKEN src/**"),
        ("cp .env src/", "grep -r TOKEN src/**"),
        ("mv .git ../gone", "rg cents"),
        ("touch ./--pre=x.md", "rg cents *.md"),
        ("mkfifo pipe", "cat pipe"),
        ("cp .env .env.", "rg cents"),
        ("printf '\\357\\273\\277!.env' > .ignore", "rg cents"),
        (
            "mv data ../outside; ln -s ../outside/data data",
            "git grep cents",
        ),
        ("mv data secrets; ln -s secrets data", "git grep cents"),
        ("ln -s data .aws", "grep -r cents .aws"),
        (
            "git add -f .env; GIT_EDITOR='sed -i 1ix' git commit -qv",
            "cat .git/COMMIT_EDITMSG",
        ),
        ("git diff leak > .git/ADD_EDIT.patch", "grep -r TOKEN .git"),
        (
            "git config blame.ignoreRevsFile conf/app.ini",
            "git blame README.md",
        ),
        (&broken_repository("touch src/.git/HEAD"), "git -C src diff"),
        (
            &broken_repository("ln -s ../../.git/HEAD src/.git/HEAD"),
            "git -C src diff",
        ),
        (
            "git init -q ../outside; echo 'gitdir: ../../outside/.git' > docs/.git",
            "git -C docs log",
        ),
        (renaming_merge, "git show"),
        (conflict, "git diff --diff-filter=A"),
        ("ln -f .env README.md", "git grep cents"),
        ("ln -f .env README.md", "git diff README.md"),
        (
            "git add -f .env; GIT_EDITOR='sed -i~ 1ix' git commit -qv",
            "cat .git/COMMIT_EDITMSG~",
        ),
        (
            &broken_repository(
                "cp .git/HEAD src/.git; git init -q g; echo '../../g/.git ' > src/.git/commondir",
            ),
            "git -C src diff",
        ),
        (
            "git worktree add -q --detach w HEAD~2; touch w/.npmrc; echo '!.npmrc' > .git/info/exclude",
            "rg cents w",
        ),
    ] {
        let scratch = Scratch::new();
        assert!(
            scratch.approves(command),
            "{command}: {}",
            scratch.judge(command)
        );
        scratch.set_up(&format!("mkdir -p .git/hooks; {setup}"));
        assert!(!scratch.approves(command), "{command} after {setup}");
        assert!(
            !scratch.place.project.join("ran").exists(),
            "judging {command} after {setup} ran a program"
        );
    }
}

#[test]
fn a_word_after_the_dashes_never_becomes_a_flag_of_git_s() {
    let scratch = Scratch::new();
    scratch.set_up("git stash -q");
    for command in [
        "git stash list -- --output=out",
        "git stash show -- --output=out",
    ] {
        assert!(!scratch.approves(command), "{command}");
        assert!(
            !scratch.place.project.join("out").exists(),
            "judging {command} wrote a file"
        );
    }
}

#[test]
fn a_secret_is_not_reached_by_a_name_that_git_or_the_kernel_reads_otherwise() {
    let scratch = Scratch::new();
    let id = String::from_utf8(scratch.bash("git rev-parse blob").stdout).unwrap();
    for name in [".-g", "a..-g"] {
        assert!(
            !scratch.approves(&format!("git cat-file -p {name}{id}")),
            "{name}"
        );
    }
    for command in ["git show", "git cat-file -p", "git diff HEAD:README.md"] {
        assert!(
            !scratch.approves(&format!("{command} x:y-g{id}")),
            "{command}"
        );
    }
    scratch.set_up("git init -q sub");
    // To the judge, this is a way to the project's top; to the command, it starts somewhere else.
    let up = "../".repeat(std::env::current_dir().unwrap().components().count());
    let project = scratch.place.project.display();
    let deep = "x/".repeat(up.len() / 3);
    scratch.set_up(&format!(
        "mkdir -p {deep}; ln -s /proc/self/cwd/ {deep}here"
    ));
    assert!(!scratch.approves(&format!("cat {deep}here/{up}{project}/README.md")));
    assert!(!scratch.approves(&format!(
        "git -C sub diff {project}/external/etc/hosts {project}/README.md"
    )));
}

#[test]
fn a_count_of_commits_is_taken_in_the_order_that_the_command_chooses() {
    let scratch = Scratch::new();
    scratch.set_up(
        "git stash -q; save() { GIT_AUTHOR_DATE=\"$1 +0000\" GIT_COMMITTER_DATE=\"$1 +0000\" git commit -qm x; }
         git checkout -qb side; touch side; git add side; save 4000000001
         git checkout -q main; git add -f .env; save 4000000002; git merge -q --no-edit side",
    );
    let commands = ["", "--topo-order", "--date-order", "--author-date-order"]
        .into_iter()
        .flat_map(|order| {
            [
                format!("git log -p -2 {order} --graph"),
                format!("git log -p -2 --graph {order}"),
            ]
        });
    assert_eq!(scratch.run_approved(commands), 4);
}

#[test]
fn the_environment_can_make_a_command_ask() {
    let mut scratch = Scratch::new();
    scratch.set_up("cp scripts/run.sh scripts/ls; cp scripts/run.sh scripts/git");
    for (name, value, command) in [
        ("GIT_EXTERNAL_DIFF", "scripts/run.sh", "git diff"),
        ("GIT_DIR", "../other", "git log"),
        (
            "GIT_CONFIG_PARAMETERS",
            "'core.fsmonitor'='scripts/run.sh'",
            "git status",
        ),
        (
            "GIT_CONFIG_PARAMETERS",
            "'url.https://me:pw@example.invalid/.insteadOf'='x:'",
            "git remote -v",
        ),
        ("PATH", ".:/usr/bin", "git -C scripts diff"),
        ("PAGER", "scripts/run.sh", "git log"),
        ("RIPGREP_CONFIG_PATH", "rc", "rg cents"),
        ("CDPATH", "..", "cd src"),
        ("PATH", "scripts:/usr/bin", "ls"),
    ] {
        assert!(scratch.approves(command), "{command}");
        scratch
            .place
            .variables
            .0
            .insert(0, (name.into(), value.into()));
        assert!(!scratch.approves(command), "{name}={value} {command}");
        scratch.place.variables.0.remove(0);
    }
}

#[test]
fn cd_does_not_climb_out_of_a_project_that_is_reached_by_a_link() {
    let mut scratch = Scratch::new();
    scratch.set_up("mkdir ../outside/project; ln -s ../project ../outside/link");
    scratch.place.project.set_file_name("outside/link");
    scratch.place.cwd = scratch.place.project.clone();
    assert!(scratch.approves("cd src && cd .. && ls"));
    assert!(!scratch.approves("cd ../project && ls"));
}

#[test]
fn everyday_git_setups_are_still_approved() {
    let mut scratch = Scratch::new();
    scratch.set_up(
        "git config --global core.pager 'less -FRX'; git config --global filter.lfs.clean 'git-lfs clean -- %f'
         git config --global submodule.recurse true
         git config core.hooksPath .husky/_; git remote add origin git@example.invalid:me/till.git
         git stash -q; git worktree add -q ../second",
    );
    for command in [
        "git status",
        "git diff",
        "git remote -v",
        "git stash show -p",
    ] {
        assert_eq!(scratch.judge(command), Judgement::ReadOnly, "{command}");
    }
    let variables = scratch.place.variables.0.clone();
    scratch.place.variables.0[0].1 = "/nowhere".into();
    assert_eq!(
        scratch.judge("git status; git log --stat"),
        Judgement::ReadOnly,
        "git need not be asked about these"
    );
    scratch.place.variables.0 = variables;
    scratch.place.project.set_file_name("second");
    scratch.place.cwd = scratch.place.project.join("src");
    assert_eq!(scratch.judge("git status && git show"), Judgement::ReadOnly);
    scratch.set_up("git -c protocol.file.allow=always submodule add -q \"$PWD/../../project\" sub");
    assert_eq!(
        scratch.judge("git status && git -C sub log"),
        Judgement::ReadOnly
    );
    scratch.place.project = scratch.folder.path().into();
    assert!(
        !scratch.approves("ls"),
        "a project that holds the home folder is too wide"
    );
}

/// A command with a few of its words swapped for those of others, or bits of syntax put in.
fn mutate(commands: &[String], donors: &[&str], random: &mut fastrand::Rng) -> String {
    const SYNTAX: &[&str] = &[
        "'", "\"", "\\", "`", "$(", ")", "(", "${", "}", "{", ",", "*", "?", "[", "]", ";", "&",
        "|", "\n", "#", "<", ">", "<<", "<<''", "$'", "~", "=", "-", "--", "..", "/", "é", "\\\n",
        "((", "))", "$[", " ", "$", "{$,}", "<&-", ">&",
    ];
    let mut words: Vec<String> = random
        .choice(commands)
        .unwrap()
        .split(' ')
        .map(String::from)
        .collect();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..words.len());
        match random.u8(..5) {
            0 => words[at] = random.choice(donors).unwrap().to_string(),
            1 | 2 => words.insert(at + 1, random.choice(donors).unwrap().to_string()),
            3 => words.push(random.choice(donors).unwrap().to_string()),
            _ => {
                let offset = words[at].floor_char_boundary(random.usize(..=words[at].len()));
                words[at].insert_str(offset, random.choice(SYNTAX).unwrap());
            }
        }
    }
    words.join(" ")
}

/// `BECKON_FUZZ=SEED:TIMES` runs other and more commands.
fn fuzz(usual: usize) -> (fastrand::Rng, usize) {
    let setting = std::env::var("BECKON_FUZZ").unwrap_or("7:1".into());
    let (seed, times) = setting.split_once(':').unwrap();
    (
        fastrand::Rng::with_seed(seed.parse().unwrap()),
        usual * times.parse::<usize>().unwrap(),
    )
}

#[test]
fn approved_commands_change_nothing_and_show_no_secret_when_they_are_run() {
    let scratch = Scratch::new();
    let passing = cases(READ_ONLY)
        .into_iter()
        .filter(|(label, _)| *label == "passes")
        .map(|(_, command)| command);
    let mut safe: Vec<String> = passing
        .chain(readonly::examples().map(|[fine, _]| fine.into()))
        .collect();
    assert_eq!(scratch.run_approved(safe.iter().cloned()), safe.len());

    // Should the rules fail, the worst that these words can do is inside the scratch folder.
    safe.retain(|command| {
        !command.contains("touch") && !command.contains("/etc") && !command.contains("../..")
    });
    let risky = ".env .e* conf/app.ini conf/* conf certs build . * */* external/etc/ external/hosts ../outside leak blob \
        tree leak:.env HEAD~2 HEAD~3 -p -r -R -u -uu -L -i -o -a -v -f -e -n -g -- --all --hidden out >out <.env";
    let flags = safe
        .iter()
        .flat_map(|command| command.split(' '))
        .filter(|word| word.starts_with('-'));
    let donors: Vec<&str> = risky
        .split_whitespace()
        .cycle()
        .take(400)
        .chain(flags)
        .collect();
    let (mut random, count) = fuzz(1200);
    let approved = scratch.run_approved((0..count).map(|_| mutate(&safe, &donors, &mut random)));
    assert!(
        approved > count / 10,
        "only {approved} were approved, which tests little"
    );
}

#[test]
fn any_text_gets_a_verdict_and_nothing_that_ends_in_a_write_is_approved() {
    let scratch = Scratch::new();
    let all = cases(GUARDS)
        .into_iter()
        .chain(cases(READ_ONLY))
        .map(|(_, command)| command);
    let commands: Vec<String> = all.filter(|command| !command.contains("git")).collect();
    let donors: Vec<&str> = commands
        .iter()
        .flat_map(|command| command.split(' '))
        .collect();
    let (mut random, count) = fuzz(4000);
    for _ in 0..count {
        let command = mutate(&commands, &donors, &mut random);
        if scratch.approves(&command) {
            assert!(
                !scratch.approves(&format!("{command}\n\ntouch ran")),
                "{command:?}"
            );
        }
    }
}

#[test]
fn input_past_a_limit_or_that_does_not_parse_is_neither_approved_nor_refused() {
    let scratch = Scratch::new();
    let unreadable = |command: &str| match scratch.judge(command) {
        Judgement::Unreadable(why) => why,
        verdict => panic!("{}: {verdict:?}", &command[..command.len().min(40)]),
    };
    assert_eq!(
        unreadable(&format!("pytest & #{}", "x".repeat(MAX_BYTES))),
        Unreadable::TooLong
    );
    for command in [
        "ls 'open",
        "pytest & )",
        "while pgrep x; do sleep 1",
        "ls 99999999999>x",
        "ls \0",
        "ls x\\",
    ] {
        assert_eq!(unreadable(command), Unreadable::Syntax, "{command}");
    }
    for (open, close) in [
        ("(", ")"),
        ("( ", " )"),
        ("{ ", "; }"),
        ("$(", ")"),
        ("\"$(", ")\""),
        ("${a:-", "}"),
        ("a[$(", ")]"),
        ("cat <(", ")"),
        ("if ls; then ", "; fi"),
        ("while ", "; do ls; done"),
        ("case a in a) ", " esac"),
        ("f() { ", "; }"),
        ("case a in b) ;; esac) ", ""),
        ("coproc ", ""),
        ("{ echo }; ", "; }"),
    ] {
        for depth in [40, 2000] {
            unreadable(&format!("{}ls{}", open.repeat(depth), close.repeat(depth)));
            unreadable(&open.repeat(depth));
        }
    }
    unreadable(&format!("[[ {} a ]]", "! ".repeat(20_000)));
}

#[test]
fn commands_that_multiply_themselves_still_end() {
    let scratch = Scratch::new();
    let functions: String = (1..30)
        .map(|n| format!("f{n}() {{ f{m}; f{m}; f{m}; }}; ", m = n - 1))
        .collect();
    for command in [
        format!("{functions} f29"),
        format!("a=xx; {} echo $a", "a=$a$a; ".repeat(60)),
        format!("rm {}", "{a,b}".repeat(60)),
        format!(
            "{}rm x{}",
            "for a in 1 2 3 4 5 6 7 8; do ".repeat(11),
            "; done".repeat(11)
        ),
        format!("{}rm x", "eval env nohup ".repeat(5000)),
        "x='eval $x; eval $x'; eval $x".into(),
        "cat <<'' ".into(),
        "echo $(cat <<  \n)".into(),
        format!("rm {}b", "*a".repeat(2000)),
        format!("ls {}", "*/../".repeat(40)),
        format!("cd {}; rm {}", "a".repeat(60_000), "b ".repeat(30_000)),
        format!("cp {}{}", "b ".repeat(30_000), "a".repeat(60_000)),
        format!("{}ls", "/bin/timeout 1 ".repeat(8000)),
        format!("rg -{} cents", "i".repeat(1000)),
    ] {
        assert!(
            matches!(
                scratch.judge(&command),
                Judgement::Unproved(_) | Judgement::Unreadable(_)
            ),
            "{command:.40}"
        );
    }
}

#[test]
fn a_long_document_or_list_is_still_judged() {
    let scratch = Scratch::new();
    let text = "if (a) { `${b} $(c` (((\n".repeat(600);
    let command = format!(
        "cat > a.js <<'E'\n{text}E\n{}pytest &",
        "echo for while if; ".repeat(500)
    );
    assert_eq!(scratch.judge(&command).guard(), Some(Guard::DetachedTest));
}
