//! The service's file, for systemd and for launchd.

use crate::ipc::keep_own_variables;
use crate::sys::home::Home;
use anyhow::{Context, Result};
use beckon_protocol::ids::Digest;
use std::ffi::OsStr;
use std::path::Path;

pub const LABEL: &str = "beckon.agent-bridge";
/// These belong to one login, or are secrets that the daemon finds in its own folder.
const LEFT_OUT: [&str; 8] = [
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "TMPDIR",
    "BECKON_JOIN",
    "TYPESAFE_API_KEY",
];

/// By which a later command knows the file for its own.
pub fn mark(home: &Home) -> String {
    let folder = Digest::of(home.path().as_os_str().as_encoded_bytes())
        .to_string()
        .replace('-', "_");
    format!("Written by `agent-bridge service install` ({folder:.12}).")
}

pub struct Definition {
    mark: String,
    program: String,
    variables: Vec<(String, String)>,
}

impl Definition {
    /// With the variables that a daemon started from this shell would have.
    pub fn of(program: &Path, home: &Home) -> Result<Self> {
        let text = |text: &OsStr| {
            let plain = text
                .to_str()
                .filter(|text| !text.contains(char::is_control));
            plain.map(str::to_owned).with_context(|| {
                format!("a service's file cannot hold {text:?}; use plain text there")
            })
        };
        let mut daemon = std::process::Command::new(program);
        keep_own_variables(&mut daemon, home);
        let mut variables = Vec::new();
        for (name, value) in daemon
            .get_envs()
            .filter(|(name, _)| !LEFT_OUT.map(OsStr::new).contains(name))
        {
            variables.push((text(name)?, text(value.unwrap_or_default())?));
        }
        Ok(Self {
            mark: mark(home),
            program: text(program.as_os_str())?,
            variables,
        })
    }

    pub fn systemd(&self) -> String {
        let quoted = |text: &str| {
            format!(
                "\"{}\"",
                text.replace('\\', "\\\\")
                    .replace('"', "\\\"")
                    .replace('%', "%%")
            )
        };
        let variables: String = self
            .variables
            .iter()
            .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))))
            .collect();
        format!(
            "# {mark}\n\
             [Unit]\nDescription=Beckon's agent-bridge\nStartLimitIntervalSec=0\n\n\
             [Service]\nExecStart={program} daemon --standby\n{variables}Restart=always\nRestartSec=2\n\
             # The runs that devices have started outlive the daemon.\nKillMode=process\n\n\
             [Install]\nWantedBy=default.target\n",
            mark = self.mark,
            program = quoted(&self.program),
        )
    }

    pub fn launchd(&self) -> String {
        let escaped = |text: &str| {
            text.replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
        };
        let variables: String = self
            .variables
            .iter()
            .map(|(name, value)| {
                format!("    <key>{name}</key><string>{}</string>\n", escaped(value))
            })
            .collect();
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- {mark} -->
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key>
  <array><string>{program}</string><string>daemon</string><string>--standby</string></array>
  <key>EnvironmentVariables</key>
  <dict>
{variables}  </dict>
  <key>KeepAlive</key><true/>
  <key>AbandonProcessGroup</key><true/>
</dict>
</plist>
"#,
            mark = self.mark,
            program = escaped(&self.program),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_and_a_password_stay_text() {
        let definition = Definition {
            mark: String::new(),
            program: "/home/a b/100%/agent-bridge".into(),
            variables: vec![("https_proxy".into(), r#"http://a:%h"\<&@proxy"#.into())],
        };
        let unit = definition.systemd();
        assert!(unit.contains(r#"ExecStart="/home/a b/100%%/agent-bridge" daemon"#));
        assert!(unit.contains(r#"Environment="https_proxy=http://a:%%h\"\\<&@proxy""#));
        assert!(
            definition
                .launchd()
                .contains(r#"<string>http://a:%h"\&lt;&amp;@proxy</string>"#)
        );
    }
}
