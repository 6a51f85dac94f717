//! An MCP server's form: its schema as questions, and a person's answers as the content that the server expects.

use beckon_protocol::request::{Offer, Question};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const YES: &str = "Yes";
const NO: &str = "No";
const LEAVE_EMPTY: &str = "Leave empty";
/// The one answer to a form that has no fields.
const ACCEPT: &str = "Accept";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Form {
    fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Field {
    name: String,
    title: String,
    description: Option<String>,
    required: bool,
    /// The server's own suggestion, for a field that is typed.
    default: Option<String>,
    kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Kind {
    Text {
        length: Range,
        format: Option<String>,
    },
    Number {
        range: Range,
        whole: bool,
    },
    Flag,
    OneOf(Vec<Pick>),
    SomeOf {
        picks: Vec<Pick>,
        count: Range,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pick {
    label: String,
    value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Range {
    least: Option<f64>,
    most: Option<f64>,
}

impl Form {
    /// `None` for a schema with a field that MCP does not define, which only the terminal can then fill in.
    pub fn read(schema: &Value) -> Option<Self> {
        let required = schema["required"]
            .as_array()
            .map(Vec::as_slice)
            .unwrap_or_default();
        let mut fields = Vec::new();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            fields.push(Field::read(
                name,
                field,
                required.iter().any(|one| one == name),
            )?);
        }
        Some(Self { fields })
    }

    /// One for each field. The first opens with `message`, which says who asks and why.
    pub fn questions(&self, message: &str) -> Vec<Question> {
        let mut questions: Vec<_> = self.fields.iter().map(Field::question).collect();
        match questions.first_mut() {
            Some(first) => first.text = format!("{message}\n\n{}", first.text),
            None => questions.push(question(message.to_owned(), vec![ACCEPT.to_owned()])),
        }
        questions
    }

    /// The error is a sentence for the person who answered.
    pub fn content(&self, answers: &[Vec<String>]) -> Result<Value, String> {
        let mut content = Map::new();
        for (field, picked) in self.fields.iter().zip(answers) {
            if !field.required && *picked == [LEAVE_EMPTY] {
                continue;
            }
            let Some(value) = field.kind.value(picked) else {
                return Err(format!("{} must be {}.", field.title, field.kind.rule()));
            };
            content.insert(field.name.clone(), value);
        }
        Ok(Value::Object(content))
    }
}

fn question(text: String, labels: Vec<String>) -> Question {
    let options = labels
        .into_iter()
        .map(|label| Offer {
            label,
            description: None,
        })
        .collect();
    Question {
        text,
        header: None,
        options,
        multiple: false,
        free_text: false,
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

impl Field {
    fn read(name: &str, schema: &Value, required: bool) -> Option<Self> {
        let default = &schema["default"];
        Some(Self {
            name: name.to_owned(),
            title: text(&schema["title"]).unwrap_or_else(|| name.to_owned()),
            description: text(&schema["description"]),
            required,
            default: text(default).or_else(|| default.as_number().map(ToString::to_string)),
            kind: Kind::read(schema)?,
        })
    }

    fn question(&self) -> Question {
        let is_typed = matches!(self.kind, Kind::Text { .. } | Kind::Number { .. });
        let mut text = self.title.clone();
        if let Some(description) = &self.description {
            text += &format!(": {description}");
        }
        if is_typed {
            text += &format!(" ({})", self.kind.rule());
        }
        let mut labels = match &self.kind {
            Kind::Text { .. } | Kind::Number { .. } => self
                .default
                .iter()
                .filter(|text| !text.is_empty())
                .cloned()
                .collect(),
            Kind::Flag => vec![YES.to_owned(), NO.to_owned()],
            Kind::OneOf(picks) | Kind::SomeOf { picks, .. } => {
                picks.iter().map(|pick| pick.label.clone()).collect()
            }
        };
        if !self.required {
            labels.push(LEAVE_EMPTY.to_owned());
        }
        Question {
            multiple: matches!(self.kind, Kind::SomeOf { .. }),
            free_text: is_typed,
            ..question(text, labels)
        }
    }
}

impl Kind {
    fn read(schema: &Value) -> Option<Self> {
        let range = |least: &str, most: &str| Range {
            least: schema[least].as_f64(),
            most: schema[most].as_f64(),
        };
        Some(match schema["type"].as_str()? {
            "string" if schema["enum"].is_array() || schema["oneOf"].is_array() => {
                Self::OneOf(picks(schema)?)
            }
            "string" => Self::Text {
                length: range("minLength", "maxLength"),
                format: text(&schema["format"]),
            },
            "number" => Self::Number {
                range: range("minimum", "maximum"),
                whole: false,
            },
            "integer" => Self::Number {
                range: range("minimum", "maximum"),
                whole: true,
            },
            "boolean" => Self::Flag,
            "array" => Self::SomeOf {
                picks: picks(&schema["items"])?,
                count: range("minItems", "maxItems"),
            },
            _ => return None,
        })
    }

    /// What an answer must be, in words.
    fn rule(&self) -> String {
        match self {
            Self::Text { length, format } => {
                let what = match format.as_deref() {
                    Some("email") => "an email address",
                    Some("uri") => "a URL",
                    Some("date") => "a date such as 2030-01-31",
                    Some("date-time") => "a time such as 2030-01-31T09:00:00Z",
                    _ => "text",
                };
                length.words().map_or(what.to_owned(), |length| {
                    format!("{what}, {length} characters")
                })
            }
            Self::Number { range, whole } => {
                let what = if *whole { "a whole number" } else { "a number" };
                range
                    .words()
                    .map_or(what.to_owned(), |range| format!("{what}, {range}"))
            }
            Self::Flag | Self::OneOf(_) => "one of its choices".to_owned(),
            Self::SomeOf { count, .. } => format!(
                "{} of its choices",
                count.words().as_deref().unwrap_or("some")
            ),
        }
    }

    fn value(&self, picked: &[String]) -> Option<Value> {
        let value_of = |picks: &[Pick], label: &String| {
            picks
                .iter()
                .find(|pick| pick.label == *label)
                .map(|pick| Value::from(pick.value.clone()))
        };
        let first = picked.first()?;
        match self {
            Self::Text { length, format } => {
                let fits = length.holds(first.chars().count() as f64)
                    && has_format(first, format.as_deref());
                fits.then(|| first.clone().into())
            }
            Self::Number { range, whole } => {
                let number: serde_json::Number = first.trim().parse().ok()?;
                (range.holds(number.as_f64()?) && !(*whole && number.is_f64()))
                    .then(|| number.into())
            }
            Self::Flag => Some((first == YES).into()),
            Self::OneOf(picks) => value_of(picks, first),
            Self::SomeOf { picks, count } if count.holds(picked.len() as f64) => {
                picked.iter().map(|label| value_of(picks, label)).collect()
            }
            Self::SomeOf { .. } => None,
        }
    }
}

/// MCP has three ways to list choices. An answer names one by its label, so no two may share one.
fn picks(schema: &Value) -> Option<Vec<Pick>> {
    let mut picks: Vec<Pick> = Vec::new();
    let listed = ["enum", "oneOf", "anyOf"]
        .iter()
        .find_map(|key| schema[key].as_array())?;
    for (index, choice) in listed.iter().enumerate() {
        let value = text(choice).or_else(|| text(&choice["const"]))?;
        let mut label = text(&choice["title"])
            .or_else(|| text(&schema["enumNames"][index]))
            .unwrap_or(value.clone());
        if label == LEAVE_EMPTY || picks.iter().any(|pick| pick.label == label) {
            label = format!("{label} ({value})");
        }
        picks.push(Pick { label, value });
    }
    (!picks.is_empty()).then_some(picks)
}

fn has_format(text: &str, format: Option<&str>) -> bool {
    match format {
        Some("email") => text
            .split_once('@')
            .is_some_and(|(name, domain)| !name.is_empty() && domain.contains('.')),
        Some("uri") => url::Url::parse(text).is_ok(),
        Some("date") => jiff::civil::Date::strptime("%Y-%m-%d", text).is_ok(),
        Some("date-time") => text.parse::<jiff::Timestamp>().is_ok(),
        _ => true,
    }
}

impl Range {
    fn holds(self, number: f64) -> bool {
        self.least.is_none_or(|least| number >= least)
            && self.most.is_none_or(|most| number <= most)
    }

    fn words(self) -> Option<String> {
        match (self.least, self.most) {
            (Some(least), Some(most)) => Some(format!("{least} to {most}")),
            (Some(least), None) => Some(format!("at least {least}")),
            (None, Some(most)) => Some(format!("at most {most}")),
            (None, None) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn answered(field: &Value, picked: &[&str]) -> Result<Value, String> {
        let form = Form::read(&json!({"properties": {"it": field}})).unwrap();
        let content = form.content(&[picked.iter().map(|text| (*text).to_owned()).collect()])?;
        Ok(content["it"].clone())
    }

    #[test]
    fn each_kind_of_field_gets_a_value_of_its_own_type_or_says_what_it_takes() {
        let count = json!({"type": "integer", "title": "Replicas", "minimum": 1, "maximum": 5});
        let titled = json!({"type": "string", "oneOf": [{"const": "a", "title": "Same"}, {"const": "b", "title": "Same"}]});
        let several = json!({"type": "array", "maxItems": 2, "items": {"enum": ["a", "b", "c"]}});
        let date = json!({"type": "string", "format": "date"});
        let not_a_count = Err("Replicas must be a whole number, 1 to 5.");
        for (field, picked, right) in [
            (&count, &[" 3 "][..], Ok(json!(3))),
            (&count, &["6"], not_a_count.clone()),
            (&count, &["2.5"], not_a_count.clone()),
            (&count, &["three"], not_a_count),
            (&count, &["Leave empty"], Ok(Value::Null)),
            (&json!({"type": "number"}), &["-0.5"], Ok(json!(-0.5))),
            (&json!({"type": "boolean"}), &["No"], Ok(json!(false))),
            (
                &json!({"type": "string", "enum": ["eu"], "enumNames": ["Europe"]}),
                &["Europe"],
                Ok(json!("eu")),
            ),
            (&titled, &["Same (b)"], Ok(json!("b"))),
            (&several, &["a", "c"], Ok(json!(["a", "c"]))),
            (
                &several,
                &["a", "b", "c"],
                Err("it must be at most 2 of its choices."),
            ),
            (&date, &["2030-02-01"], Ok(json!("2030-02-01"))),
            (
                &date,
                &["2030-02-30"],
                Err("it must be a date such as 2030-01-31."),
            ),
        ] {
            assert_eq!(
                answered(field, picked),
                right.map_err(str::to_owned),
                "{field} {picked:?}"
            );
        }
    }

    #[test]
    fn a_form_with_no_fields_is_accepted_and_one_with_an_unknown_field_is_not_read() {
        let form = Form::read(&json!({"type": "object"})).unwrap();
        assert_eq!(
            form.questions("Go on?"),
            [question("Go on?".into(), vec!["Accept".into()])]
        );
        assert_eq!(form.content(&[vec!["Accept".into()]]), Ok(json!({})));
        assert_eq!(
            Form::read(&json!({"properties": {"it": {"type": "object"}}})),
            None
        );
    }
}
