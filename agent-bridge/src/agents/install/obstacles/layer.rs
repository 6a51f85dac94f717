//! One source of an agent's settings, in whatever format, with the name by which a person finds it.

use crate::sys::files::decode;
use std::path::Path;

use serde_json::Value;

use super::read;

#[derive(Clone)]
pub struct Layer {
    /// A path, or an option.
    pub source: String,
    pub settings: Value,
}

impl Layer {
    pub fn new(source: impl Into<String>, settings: Value) -> Self {
        Self {
            source: source.into(),
            settings,
        }
    }

    pub fn json(path: &Path) -> Option<Self> {
        Self::parsed(path, |text| serde_json::from_str(text).ok())
    }

    pub fn json_with_comments(path: &Path) -> Option<Self> {
        Self::parsed(path, |text| {
            jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()?
        })
    }

    pub fn toml(path: &Path) -> Option<Self> {
        Self::parsed(path, |text| toml::from_str(text).ok())
    }

    fn parsed(path: &Path, parse: impl Fn(&str) -> Option<Value>) -> Option<Self> {
        let settings = parse(&decode(read(path)?.as_bytes()))?;
        settings
            .is_object()
            .then(|| Self::new(path.display().to_string(), settings))
    }

    /// `key` is a JSON pointer.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.settings.pointer(key).filter(|value| !value.is_null())
    }
}

/// The value of `key` that counts, with its source, among layers that are listed weakest first.
pub fn deciding<'a>(layers: &'a [Layer], key: &str) -> Option<(&'a Value, &'a str)> {
    layers
        .iter()
        .rev()
        .find_map(|layer| Some((layer.get(key)?, layer.source.as_str())))
}

/// The source that decides `key`, if it makes it `value`.
pub fn setting<'a>(layers: &'a [Layer], key: &str, value: bool) -> Option<&'a str> {
    deciding(layers, key)
        .filter(|(found, _)| **found == value)
        .map(|(_, source)| source)
}

/// For an agent that takes nothing else. The error is a fault and its fix.
pub fn plain_json(text: &str) -> Result<Value, (String, &'static str)> {
    serde_json::from_str(text).map_err(|error| {
        (
            format!("it is not plain JSON near line {}", error.line()),
            "remove comments and trailing commas",
        )
    })
}

/// One entry of `{"hooks": {EVENT: [{"hooks": [HANDLER]}]}}`.
pub struct Handler<'a> {
    pub event: &'a str,
    pub group: &'a Value,
    pub group_index: usize,
    pub handler: &'a Value,
    pub index: usize,
}

pub fn handlers(settings: &Value) -> Vec<Handler<'_>> {
    let mut found = Vec::new();
    for (event, groups) in settings["hooks"].as_object().into_iter().flatten() {
        for (group_index, group) in groups.as_array().into_iter().flatten().enumerate() {
            for (index, handler) in group["hooks"].as_array().into_iter().flatten().enumerate() {
                found.push(Handler {
                    event,
                    group,
                    group_index,
                    handler,
                    index,
                });
            }
        }
    }
    found
}
