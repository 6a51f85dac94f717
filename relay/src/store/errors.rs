//! A database's errors, as lines for a person.

use crate::config::Storage;
use anyhow::anyhow;

/// SQLite's code for it, and PostgreSQL's for a table and for a column.
pub(super) const NO_SUCH_TABLE: [&str; 3] = ["1", "42P01", "42703"];
/// `SQLITE_CORRUPT`, in a table and in an index, and `SQLITE_NOTADB`.
const DAMAGE: [&str; 3] = ["11", "779", "26"];

/// A database's error, as a line with the fix.
pub(crate) fn unusable(storage: &Storage, error: anyhow::Error) -> anyhow::Error {
    let flag = if storage.postgres_url().is_some() {
        "--database-url"
    } else {
        "--data"
    };
    let line = format!(
        "cannot use {}: {error}; check it, or use another {flag}",
        storage.name()
    );
    error.context(line)
}

/// Any query may be the first to meet a damaged page, so this goes by the cause of whatever a command fails with.
pub(crate) fn name_damage(storage: &Storage, error: anyhow::Error) -> anyhow::Error {
    let is_damage = error
        .chain()
        .filter_map(|cause| cause.downcast_ref())
        .any(|cause| has_code(cause, &DAMAGE));
    if is_damage {
        anyhow!(damaged(storage))
    } else {
        error
    }
}

pub(super) fn damaged(storage: &Storage) -> String {
    format!(
        "{} is damaged; move that folder away, then run `beckon-relay restore` with a backup",
        storage.name()
    )
}

pub(super) fn has_code(error: &sqlx::Error, codes: &[&str]) -> bool {
    error
        .as_database_error()
        .and_then(|error| error.code())
        .is_some_and(|code| codes.contains(&&*code))
}
