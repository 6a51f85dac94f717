//! Turns a type's JSON Schema into a Valibot validator. Each is declared as giving that type, so `tsc` checks the two
//! against each other.

use crate::ids::MAX_ID_LEN;
use crate::signed::Purpose;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value};
use std::collections::BTreeMap;

const HEADING: &str = r#"// Generated from the protocol crate by `cargo test -p beckon-protocol`. Do not edit.
// A signature proves who wrote a value, not that it is well formed, so nothing reaches the app without passing here.
import * as v from "valibot";
"#;

/// What [`SHAPES`] exports for a module's use.
const SHAPE_NAMES: &str = "parser kind uint32 uint64 int32 string boolean id stringsById maybe absent object variant strictVariant";

const SHAPES: &str = r#"
type Shape<T> = v.GenericSchema<unknown, T>;

/** Something that is signed or sealed. */
export interface Kind<T> {
  purpose: string;
  parse(value: unknown): T;
}

export const parser = <T>(shape: Shape<T>) => (value: unknown): T => v.parse(shape, value);
export const kind = <T>(name: string, shape: Shape<T>): Kind<T> => ({ purpose: `beckon.v1.${name}`, parse: parser(shape) });
const whole = (least: number, most: number) =>
  v.custom<number>((n) => Number.isInteger(n) && (n as number) >= least && (n as number) <= most);
export const [uint32, uint64, int32] = [whole(0, 2 ** 32 - 1), whole(0, 2 ** 64), whole(-(2 ** 31), 2 ** 31 - 1)];
export const string = v.custom<string>((value) => typeof value === "string");
export const boolean = v.custom<boolean>((value) => typeof value === "boolean");
const isId = (value: unknown): boolean => typeof value === "string" && /^(?!\.)[\w.-]{1,MAX_ID_LEN}$/.test(value);
export const id = v.custom<string>(isId);
/** Valibot's own `record` would drop a key such as `constructor`. */
export const stringsById = v.custom<{ [id: string]: string }>(
  (map) => map instanceof Object && !Array.isArray(map) && Object.entries(map).every(([key, value]) => isId(key) && typeof value === "string"),
);
export const maybe = <T>(shape: Shape<T>) => v.nullish(shape, null) as Shape<T | null>;
/** For a field that is left out where it has no value. */
export const absent = <T>(shape: Shape<T>) => v.pipe(v.nullish(shape), v.transform((value) => value ?? undefined));
export const object = <Fields extends v.ObjectEntries>(fields: Fields) => v.object(fields);
export const variant = <const Tag extends string, Fields extends v.ObjectEntries>(tag: Tag, fields: Fields) =>
  v.object({ type: v.picklist([tag]), ...fields });
export const strictVariant = <const Tag extends string, Fields extends v.ObjectEntries>(tag: Tag, fields: Fields) =>
  v.strictObject({ type: v.picklist([tag]), ...fields });
"#;

/// The file that every [`Module`] imports.
pub fn shapes() -> String {
    HEADING.to_owned() + &SHAPES.replace("MAX_ID_LEN", &MAX_ID_LEN.to_string())
}

#[derive(Clone, Copy, PartialEq)]
pub enum UnknownFields {
    Dropped,
    Refused,
}

pub struct Module {
    text: String,
    definitions: Map<String, Value>,
    declared: BTreeMap<String, UnknownFields>,
    unknown_fields: UnknownFields,
}

impl Module {
    pub fn new() -> Self {
        Self {
            text: String::new(),
            definitions: Map::new(),
            declared: BTreeMap::new(),
            unknown_fields: UnknownFields::Dropped,
        }
    }

    /// Exports it under its purpose's name, in capitals.
    pub fn add_kind<T: JsonSchema + Purpose>(&mut self) {
        let shape = self.shape_of::<T>(UnknownFields::Dropped);
        let purpose = T::PURPOSE.strip_prefix("beckon.v1.").unwrap();
        let constant = purpose.replace('-', "_").to_uppercase();
        self.text += &format!(
            "export const {constant} = kind<W.{}>({purpose:?}, {shape});\n",
            T::schema_name()
        );
    }

    /// All that signing one takes.
    pub fn add_purpose<T: JsonSchema + Purpose>(&mut self) {
        let constant = T::schema_name().to_uppercase();
        self.text += &format!(
            "export const NEW_{constant} = {{ purpose: {:?} }};\n",
            T::PURPOSE
        );
    }

    pub fn add_parser<T: JsonSchema>(&mut self, unknown_fields: UnknownFields) {
        let shape = self.shape_of::<T>(unknown_fields);
        self.text += &format!(
            "export const read{0} = parser<W.{0}>({shape});\n",
            T::schema_name()
        );
    }

    pub fn finish(self) -> String {
        let words: Vec<_> = self.text.split(|c: char| !c.is_alphanumeric()).collect();
        let used: Vec<_> = SHAPE_NAMES
            .split(' ')
            .filter(|name| words.contains(name))
            .collect();
        let imports = format!(
            "import type * as W from \"./index.ts\";\nimport {{ {} }} from \"./shapes.ts\";\n",
            used.join(", ")
        );
        format!("{HEADING}{imports}\n{}", self.text)
    }

    fn shape_of<T: JsonSchema>(&mut self, unknown_fields: UnknownFields) -> String {
        let mut generator = SchemaSettings::default().for_serialize().into_generator();
        let schema = generator.subschema_for::<T>().to_value();
        self.definitions = generator.take_definitions(true);
        self.unknown_fields = unknown_fields;
        self.shape(&schema)
    }

    /// Declares a type's validator, after those that it needs, and gives its name.
    fn declare(&mut self, type_name: &str) -> String {
        let name = format!("a{type_name}");
        if let Some(earlier) = self.declared.insert(name.clone(), self.unknown_fields) {
            assert!(
                earlier == self.unknown_fields,
                "{type_name} is read both strictly and loosely"
            );
        } else {
            let shape = self.shape(&self.definitions[type_name].clone());
            self.text += &format!("const {name} = {shape};\n");
        }
        name
    }

    fn shape(&mut self, schema: &Value) -> String {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.declare(reference.trim_start_matches("#/$defs/"));
        }
        if let Some(inner) = without_null(schema) {
            return format!("maybe({})", self.shape(&inner));
        }
        if let Some(words) = words(schema) {
            let list = format!("v.picklist({})", Value::from(words));
            return schema
                .get("fallback")
                .map_or(list.clone(), |word| format!("v.fallback({list}, {word})"));
        }
        if let Some(variants) = schema["oneOf"].as_array() {
            let variants: Vec<_> = variants.iter().map(|variant| self.shape(variant)).collect();
            return format!("v.union([{}])", variants.join(", "));
        }
        match (schema["type"].as_str(), schema["format"].as_str()) {
            (Some("string" | "integer"), Some(format)) => format.to_owned(),
            (Some(simple @ ("string" | "boolean")), None) => simple.to_owned(),
            (Some("array"), None) => format!("v.array({})", self.shape(&schema["items"])),
            (Some("object"), None) if schema.get("properties").is_none() => {
                "stringsById".to_owned()
            }
            (Some("object"), None) => self.object(schema),
            _ => panic!("no validator is known for {schema}"),
        }
    }

    fn object(&mut self, schema: &Value) -> String {
        let tag = schema["properties"]["type"].get("const");
        let mut fields = Vec::new();
        for (name, field) in schema["properties"].as_object().unwrap() {
            if name == "type" && tag.is_some() {
                continue;
            }
            let is_required = schema["required"]
                .as_array()
                .is_some_and(|names| names.contains(&name.as_str().into()));
            let shape = if is_required {
                self.shape(field)
            } else {
                format!(
                    "absent({})",
                    self.shape(&without_null(field).unwrap_or(field.clone()))
                )
            };
            fields.push(format!("{name}: {shape}"));
        }
        let fields = fields.join(", ");
        match (tag, self.unknown_fields) {
            (Some(tag), UnknownFields::Dropped) => format!("variant({tag}, {{ {fields} }})"),
            (Some(tag), UnknownFields::Refused) => format!("strictVariant({tag}, {{ {fields} }})"),
            (None, UnknownFields::Dropped) => format!("object({{ {fields} }})"),
            (None, UnknownFields::Refused) => format!("v.strictObject({{ {fields} }})"),
        }
    }
}

/// The schema of `T`, given that of an `Option<T>`.
fn without_null(schema: &Value) -> Option<Value> {
    if schema["anyOf"][1]["type"] == "null" {
        return Some(schema["anyOf"][0].clone());
    }
    if schema["type"][1] != "null" {
        return None;
    }
    let mut inner = schema.clone();
    inner["type"] = schema["type"][0].clone();
    Some(inner)
}

/// The variants of an enum that has no fields. Those with a doc comment are listed apart.
fn words(schema: &Value) -> Option<Vec<Value>> {
    if let Some(word) = schema.get("const") {
        return Some(vec![word.clone()]);
    }
    if let Some(groups) = schema["oneOf"].as_array() {
        return Some(
            groups
                .iter()
                .map(words)
                .collect::<Option<Vec<_>>>()?
                .concat(),
        );
    }
    schema["enum"].as_array().cloned()
}
