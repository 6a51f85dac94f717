//! Variables, and what words become once they are filled in.

use std::rc::Rc;

use super::{Tracer, UNKNOWN, pattern_of};
use crate::judge::guard::guarded;
use crate::judge::shell::{Part, Word, glob};

impl Tracer<'_> {
    pub(super) fn set_arguments(&mut self, args: &[String]) {
        for (at, arg) in args.iter().take(9).enumerate() {
            self.set(&(at + 1).to_string(), arg);
        }
        self.set("@", &args.join(" "));
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.spend(self.shell.variables.len());
        Rc::make_mut(&mut self.shell.variables).insert(name.into(), value.into());
    }

    pub(super) fn get(&self, name: &str) -> Option<String> {
        if let Some(value) = self.shell.variables.get(name) {
            return Some(value.to_string());
        }
        match name {
            "PWD" => Some(self.shell.cwd.clone()),
            "HOME" => Some(pattern_of(&self.place.home)),
            "BECKON_HOME" => Some(pattern_of(&self.place.beckon_home)),
            _ if self
                .place
                .agents
                .iter()
                .any(|agent| agent.project_variable == Some(name)) =>
            {
                Some(pattern_of(&self.place.project))
            }
            "XDG_RUNTIME_DIR" => Some(format!("/run/user/{UNKNOWN}")),
            // Whatever its value is, a wait for it is a wait for a service.
            _ if name.to_ascii_lowercase().contains("sock") => Some(format!("{UNKNOWN}.sock")),
            // Only paths are taken from the environment, so no secret reaches a refusal's text.
            _ if name == "TMPDIR" || guarded::is_location_variable(name, self.place) => {
                self.place.variable(name).map(glob::escape)
            }
            _ => None,
        }
    }

    /// The word as one pattern. Substitutions in it are followed.
    pub(super) fn text(&mut self, word: &Word) -> String {
        let mut text = String::new();
        for part in &word.0 {
            let piece = match part {
                Part::Bare(bare) if text.is_empty() && (bare == "~" || bare.starts_with("~/")) => {
                    self.get("HOME").map(|home| home + &bare[1..])
                }
                Part::Bare(bare) => Some(bare.clone()),
                Part::Quoted(quoted) => Some(glob::escape(quoted)),
                Part::Variable(name, default) => self
                    .get(name)
                    .or_else(|| Some(self.text(default.as_ref()?))),
                Part::Substitution(script) => {
                    let output = self.subshell(|tracer| tracer.script(script, None));
                    output.map(|output| output.trim_end().replace('\\', "\\\\"))
                }
                Part::Unknown => None,
            };
            let piece = piece.as_deref().unwrap_or(UNKNOWN);
            if self.spend(piece.len()) {
                text.push_str(piece);
            }
        }
        text
    }

    /// The arguments that the word becomes.
    pub(super) fn fields(&mut self, word: &Word) -> Vec<String> {
        let text = self.text(word);
        let splits = match word.0.as_slice() {
            [Part::Variable(..) | Part::Substitution(_)] => true,
            [Part::Quoted(before), Part::Variable(name, _)] => before.is_empty() && name == "@",
            _ => false,
        };
        if splits {
            return text.split_whitespace().map(String::from).collect();
        }
        let fields = glob::braces(&text).unwrap_or_default();
        self.spend(fields.iter().skip(1).map(String::len).sum());
        fields
    }
}
