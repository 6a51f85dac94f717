//! Where a command would run: all that the guards and auto-approve know of the world, as plain data.

use std::path::{Path, PathBuf};

/// All paths are absolute.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub cwd: PathBuf,
    pub project: PathBuf,
    pub home: PathBuf,
    pub beckon_home: PathBuf,
    /// The `agent-bridge` binary that the hooks call.
    pub bridge: PathBuf,
    /// The environment that the command inherits.
    pub variables: Variables,
    pub agents: Vec<&'static AgentFiles>,
}

/// Where one agent keeps what enforces a run's rules.
#[derive(Debug)]
pub struct AgentFiles {
    pub folders: &'static [AgentFolder],
    /// Its administrator's folders, on Linux and on macOS.
    pub managed: &'static [&'static str],
    /// Each names one file of settings.
    pub file_variables: &'static [&'static str],
    /// The variable in which it names the project's folder.
    pub project_variable: Option<&'static str>,
}

#[derive(Debug)]
pub struct AgentFolder {
    /// In a project or a home folder.
    pub folder: &'static str,
    /// Each variable that moves it, with the way from that variable's folder to it.
    pub moved_by: &'static [(&'static str, &'static str)],
    /// What in it sets up hooks, or keeps them from running.
    pub files: &'static str,
}

/// Environment variables, which may be secrets and so are not printed.
#[derive(Clone, Default)]
pub struct Variables(pub Vec<(String, String)>);

impl std::fmt::Debug for Variables {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list()
            .entries(self.0.iter().map(|(name, _)| name))
            .finish()
    }
}

impl Place {
    pub fn agent_folders(&self) -> impl Iterator<Item = &'static AgentFolder> {
        self.agents.iter().flat_map(|agent| agent.folders)
    }

    pub fn config_home(&self) -> PathBuf {
        self.variable("XDG_CONFIG_HOME")
            .map_or_else(|| self.home.join(".config"), PathBuf::from)
    }

    /// An empty variable counts as unset.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let found = self
            .variables
            .0
            .iter()
            .find(|(known, value)| known == name && !value.is_empty());
        found.map(|(_, value)| value.as_str())
    }
}

/// The nearest folder, from `folder` up, that is the top of a repository.
pub fn repository_of(folder: &Path) -> Option<&Path> {
    folder
        .ancestors()
        .find(|folder| folder.join(".git").exists())
}

/// That, or else `folder`.
pub fn repository_around(folder: &Path) -> &Path {
    repository_of(folder).unwrap_or(folder)
}
