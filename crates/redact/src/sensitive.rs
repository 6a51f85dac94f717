//! What is secret by its name: a variable, a field or a file. Redaction and auto-approve both ask here.
//!
//! Names are compared word by word, whatever their letter case and whatever parts the words. The hook calls
//! this, so it compiles no pattern and reads no file.

mod files;
mod names;
mod spelling;

pub use files::{is_named_as_secret, is_secret_file, is_well_known};
pub use names::{Name, classify, mentions_secret};
pub use spelling::{listed, without_number, words};
