//! The files that enforce a run's rules: each agent's hook settings, its administrator's, and Beckon's own.

use std::path::{Path, PathBuf};

use crate::judge::place::Place;

/// macOS's own folder for every program's managed settings.
const MANAGED_PREFERENCES: &str = "/Library/Managed Preferences";

/// Something guarded, with all that is below it.
pub struct Guarded {
    pub path: PathBuf,
    /// How many of the path's last names belong to the agent or to Beckon. A change to unnamed
    /// files in such a folder counts; in any other, only removing the whole does.
    pub own: usize,
}

pub fn is_location_variable(name: &str, place: &Place) -> bool {
    let moves_folder = place
        .agent_folders()
        .flat_map(|folder| folder.moved_by)
        .any(|moved| moved.0 == name);
    moves_folder
        || place
            .agents
            .iter()
            .any(|agent| agent.file_variables.contains(&name))
}

pub fn all(place: &Place) -> Vec<Guarded> {
    let named_by = |variable: &str| {
        place
            .variable(variable)
            .map(|path| place.project.join(path))
    };
    let mut whole = vec![place.beckon_home.clone(), place.bridge.clone()];
    for agent in &place.agents {
        whole.extend(agent.managed.iter().map(PathBuf::from));
        whole.extend(agent.file_variables.iter().copied().filter_map(named_by));
    }
    whole.push(MANAGED_PREFERENCES.into());
    let mut guarded: Vec<Guarded> = whole
        .into_iter()
        .map(|path| Guarded { path, own: 1 })
        .collect();
    for agent in place.agent_folders() {
        let usual = [&place.project, &place.home].map(|base| base.join(agent.folder));
        let moved = agent
            .moved_by
            .iter()
            .filter_map(|(variable, below)| Some(named_by(variable)?.join(below)));
        for folder in usual.into_iter().chain(moved) {
            guarded.extend(agent.files.split(' ').map(|file| Guarded {
                path: folder.join(file),
                own: 2,
            }));
        }
    }
    // A bridge built inside the project is one of the project's build products.
    let is_built_here =
        |path: &Path| path == place.bridge && path.starts_with(place.project.join("target"));
    guarded.retain(|known| known.path.is_absolute() && !is_built_here(&known.path));
    guarded
}
