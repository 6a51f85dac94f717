//! Where Beckon's plugin goes, and the files that could switch it off.

use super::obstacles;
use crate::agents::install::installation::Installation;
use crate::judge::place::{AgentFiles, AgentFolder};

pub const INSTALLATION: Installation = Installation {
    folder_variable: "XDG_CONFIG_HOME",
    folder: ".config",
    subfolder: "opencode",
    file: "plugins/beckon.js",
    hooks: &[],
    plugin: Some(include_str!("plugin.js")),
    label: None,
    next_step: "OpenCode loads it at its next start.",
    obstacle: |_, start, _| obstacles::find(start),
    has_hooks_elsewhere: |_, _, _| false,
};

pub const FILES: AgentFiles = AgentFiles {
    folders: &[
        AgentFolder {
            folder: ".config/opencode",
            moved_by: &[("XDG_CONFIG_HOME", "opencode"), ("OPENCODE_CONFIG_DIR", "")],
            files: "plugins plugin opencode.json opencode.jsonc",
        },
        AgentFolder {
            folder: ".opencode",
            moved_by: &[],
            files: "plugins plugin",
        },
    ],
    managed: &["/etc/opencode", "/Library/Application Support/opencode"],
    file_variables: &["OPENCODE_CONFIG"],
    project_variable: None,
};
