//! Starting a run for a device. A launcher, which only a command on this host can declare, has the command and the
//! folder. The device gives its name and a prompt, which stays text: it passes through no shell, and not through tmux.

pub mod launchers;
pub mod ticket;
pub mod tmux;

use crate::agents;
use crate::sys::home::Home;
use anyhow::{Context, ensure};
use beckon_protocol::card::Launch;
use beckon_protocol::ids::{MemberId, Nonce, RunId};
use beckon_redact::text;
use beckon_tracker::event::{Origin, as_typed};
use launchers::Launcher;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use ticket::Ticket;

/// Runs that devices have started and that still go on. Each costs memory and tokens with nobody watching.
pub const MAX_RUNS: usize = 8;
/// In the launcher's folder, so that an agent which trusts that trusts these too.
const WORKTREES: &str = ".beckon-worktrees";
const MAX_ERROR_CHARS: usize = 200;

/// Whose order it is.
pub struct Cause {
    pub nonce: Nonce,
    pub device: MemberId,
}

pub fn start(
    home: &Home,
    cause: Cause,
    name: &str,
    prompt: &str,
    in_worktree: bool,
) -> anyhow::Result<()> {
    let launcher = launchers::load(home)?
        .into_iter()
        .find(|launcher| launcher.name == name);
    let launcher = launcher.context("this host no longer has that launcher")?;
    let program = &launcher.agent()?.program;
    let mut prompt = (program.as_text)(as_typed(prompt));
    // Even after `--`, a word such as `update` is a subcommand.
    if prompt.starts_with('-')
        || prompt
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    {
        prompt.insert_str(0, "Message: ");
    }
    let arguments = (program.with_prompt)(prompt);
    launch(home, cause, &launcher, arguments, None, |session| {
        if in_worktree {
            add_worktree(&launcher, session)
        } else {
            Ok(launcher.folder.clone())
        }
    })
}

/// It takes a launcher too: without one, a run that was started in a sandbox would come back outside it.
pub fn resume(
    home: &Home,
    cause: Cause,
    run: RunId,
    conversation: &Origin,
    folder: &Path,
    used: Option<&str>,
) -> anyhow::Result<()> {
    let agent = agents::find(&conversation.agent).context("its agent is not known")?;
    let folder = folder.canonicalize().context("its folder is gone")?;
    let covering = launchers::load(home)?
        .into_iter()
        .filter(|launcher| launcher.agent == agent.name && folder.starts_with(&launcher.folder));
    let launcher = covering.max_by_key(|launcher| {
        (
            Some(&*launcher.name) == used,
            launcher.folder.iter().count(),
        )
    });
    let launcher = launcher.with_context(|| {
        format!(
            "no launcher covers its folder. In that folder, run `agent-bridge launcher add {}`",
            agent.name
        )
    })?;
    let session = conversation
        .session
        .as_ref()
        .filter(|id| id.parse::<RunId>().is_ok() && !id.starts_with('-'));
    let arguments =
        (agent.program.with_session)(session.context("its session is not known")?.clone());
    launch(home, cause, &launcher, arguments, Some(run), |_| Ok(folder))
}

fn launch(
    home: &Home,
    cause: Cause,
    launcher: &Launcher,
    arguments: Vec<String>,
    resumes: Option<RunId>,
    folder: impl FnOnce(&str) -> anyhow::Result<PathBuf>,
) -> anyhow::Result<()> {
    // Counting and starting are one step.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = crate::lock(&TURN);
    let server = tmux::Server::of(home, launcher)?;
    let running = server.sessions()?;
    ensure!(
        running.len() < MAX_RUNS,
        "{MAX_RUNS} runs that devices started are still open on this host. End one first"
    );
    // A second tap finds the first one's session.
    let tag = resumes.as_ref().map_or(cause.nonce.as_str(), RunId::as_str);
    let session = format!("{}-{tag:.6}", launcher.name.replace('.', "-"));
    ensure!(!running.contains(&session), "it is already running");
    ensure!(launcher.folder.is_dir(), "the launcher's folder is gone");
    let ticket = Ticket {
        command: [launcher.command.clone(), arguments].concat(),
        folder: folder(&session)?,
        variables: launcher.variables.clone(),
        launch: Launch {
            id: cause.nonce,
            device: cause.device,
            launcher: launcher.name.clone(),
            attach: format!("agent-bridge launcher attach {session}"),
            resumes,
        },
    };
    ticket.write(home, &session)?;
    tracing::info!(launcher = launcher.name, device = %ticket.launch.device, "a device starts a run");
    server
        .open(&session)
        .inspect_err(|_| Ticket::discard(home, &session))
}

/// Gives the launcher's folder in a new worktree, on a new branch from the commit that is checked out.
fn add_worktree(launcher: &Launcher, name: &str) -> anyhow::Result<PathBuf> {
    let git = |arguments: &[&str]| {
        let mut command = Command::new("git");
        command
            .args(arguments)
            .current_dir(&launcher.folder)
            .envs(&launcher.variables);
        let output = command
            .stdin(Stdio::null())
            .output()
            .context("cannot run git")?;
        let errors = String::from_utf8_lossy(&output.stderr);
        let cause = errors
            .lines()
            .find(|line| line.starts_with("fatal:"))
            .unwrap_or(&errors);
        ensure!(
            output.status.success(),
            "git cannot add a worktree: {}",
            text::line(cause, MAX_ERROR_CHARS)
        );
        Ok(String::from_utf8_lossy(&output.stdout)
            .trim_end_matches('\n')
            .to_owned())
    };
    let below_top = git(&["rev-parse", "--show-prefix"])?;
    let worktrees = launcher.folder.join(WORKTREES);
    if std::fs::create_dir(&worktrees).is_ok() {
        std::fs::write(worktrees.join(".gitignore"), "*\n")
            .context("cannot write in the launcher's folder")?;
    }
    git(&[
        "worktree",
        "add",
        "-b",
        &format!("beckon/{name}"),
        &format!("{WORKTREES}/{name}"),
    ])?;
    worktrees
        .join(name)
        .join(below_top)
        .canonicalize()
        .context("the launcher's folder is not committed")
}
