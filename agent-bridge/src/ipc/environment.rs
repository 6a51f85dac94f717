//! The variables of a process that outlives whoever starts it. That is often an agent, with the keys of a cloud or a
//! code host in its environment, so such a process gets only what Beckon itself reads.

use crate::sys::environment::path_variable;
use crate::sys::home::Home;
use crate::uplink::{joining, net};
use std::process::Command;

/// Where each agent keeps its settings is not among these: one session's choice says nothing of the host, and
/// `install` notes the folders in a file.
const KEPT: [&str; 23] = [
    // The user, and the programs that are started.
    "HOME",
    "USER",
    "LOGNAME",
    "PATH",
    "LD_LIBRARY_PATH",
    "TMPDIR",
    "XDG_CONFIG_HOME",
    // Times and text.
    "TZ",
    "TZDIR",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    // Looking names up.
    "LOCALDOMAIN",
    "RES_OPTIONS",
    // The desktop's notifications.
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    // Beckon's own. Others with this prefix may be a relay's secrets, or a recovery key.
    "BECKON_LOG",
    "BECKON_JEV_URL",
    "TYPESAFE_API_KEY",
];

pub fn keep_own_variables(command: &mut Command, home: &Home) {
    command.env_clear().env("BECKON_HOME", home.path());
    for name in KEPT.into_iter().chain(net::PROXY_VARIABLES) {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    // The process has another working folder.
    for name in net::CA_VARIABLES {
        if let Some(path) = path_variable(name).and_then(|path| std::path::absolute(path).ok()) {
            command.env(name, path);
        }
    }
    // A link is kept only while the host has yet to join with it.
    if let Some(link) = joining::unused_link(home) {
        command.env("BECKON_JOIN", link);
    }
}
