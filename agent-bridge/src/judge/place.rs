//! Where a command would run: all that the guards and auto-approve know of the world, as plain data.

use std::io;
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
}

/// Environment variables, which may be secrets and so are not printed.
#[derive(Clone, Default)]
pub struct Variables(pub Vec<(String, String)>);

impl std::fmt::Debug for Variables {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}

impl Place {
    /// A command that this process's agent would run in `cwd`. Unless the agent names its project,
    /// that is the repository around `cwd`, or else `cwd`.
    pub fn of_this_process(cwd: &Path, project: Option<&Path>, beckon_home: &Path) -> io::Result<Place> {
        let cwd = std::path::absolute(Path::new(".").join(cwd))?;
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        Ok(Place {
            project: std::path::absolute(project.unwrap_or_else(|| repository_around(&cwd)))?,
            home: std::env::home_dir().unwrap_or_default(),
            beckon_home: beckon_home.into(),
            bridge: std::env::current_exe().unwrap_or_default(),
            variables: Variables(std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()),
            cwd,
        })
    }

    pub fn config_home(&self) -> PathBuf {
        self.variable("XDG_CONFIG_HOME").map_or_else(|| self.home.join(".config"), PathBuf::from)
    }

    /// An empty variable counts as unset.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let found = self.variables.0.iter().find(|(known, value)| known == name && !value.is_empty());
        found.map(|(_, value)| value.as_str())
    }
}

/// The nearest folder at or above `folder` that has a `.git`, or else `folder`.
pub fn repository_around(folder: &Path) -> &Path {
    folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(folder)
}
