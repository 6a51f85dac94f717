//! One way to run SQL on SQLite and on PostgreSQL. sqlx's own `Any` driver takes nothing but a URL, and no URL can
//! make a connection that a stock PgBouncer accepts.
//!
//! Every statement runs in a transaction and is prepared anew, since a pooler may give each transaction another of
//! the server's connections.

use super::Result;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::postgres::PgRow;
use sqlx::query::Query;
use sqlx::sqlite::SqliteRow;
use sqlx::{
    AssertSqlSafe, Column, Database, Encode, PgPool, Postgres, Row as _, Sqlite, SqlitePool, Type,
    TypeInfo, ValueRef,
};
use std::collections::BTreeMap;

/// Values by column. SQLite lets any column hold any value, so a value's type is checked only when it is read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row(BTreeMap<String, Value>);

impl Row {
    pub fn get<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        T::deserialize(self.value(column)).map_err(|error| sqlx::Error::Decode(error.into()))
    }

    /// Of a column that holds a JSON array.
    pub fn list<T: DeserializeOwned>(&self, column: &str) -> Result<Vec<T>> {
        serde_json::from_str(self.text(column)).map_err(|error| sqlx::Error::Decode(error.into()))
    }

    /// Empty if the column holds no text.
    pub fn text(&self, column: &str) -> &str {
        self.value(column).as_str().unwrap_or_default()
    }

    pub fn value(&self, column: &str) -> &Value {
        self.0.get(column).unwrap_or(&Value::Null)
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn without(mut self, column: &str) -> Self {
        self.0.remove(column);
        self
    }

    /// With the fields of a JSON object as further columns. An array becomes its text.
    pub fn with(mut self, object: Value) -> Self {
        let Value::Object(fields) = object else {
            return self;
        };
        for (column, value) in fields {
            self.0.insert(
                column,
                if value.is_array() {
                    value.to_string().into()
                } else {
                    value
                },
            );
        }
        self
    }
}

#[derive(Clone)]
pub(super) enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

impl Pool {
    pub async fn begin_reading(&self) -> Result<Transaction> {
        match self {
            Self::Sqlite(pool) => pool.begin().await.map(Transaction::Sqlite),
            Self::Postgres(pool) => pool.begin().await.map(Transaction::Postgres),
        }
    }

    pub async fn begin_writing(&self) -> Result<Transaction> {
        match self {
            // One that began by reading would fail, and not wait, if a command such as `admit` wrote meanwhile.
            Self::Sqlite(pool) => pool
                .begin_with("BEGIN IMMEDIATE")
                .await
                .map(Transaction::Sqlite),
            Self::Postgres(pool) => pool.begin().await.map(Transaction::Postgres),
        }
    }

    pub async fn fetch(&self, sql: &str, arguments: &[Value]) -> Result<Vec<Row>> {
        let mut transaction = self.begin_reading().await?;
        let rows = transaction.fetch(sql, arguments).await?;
        transaction.commit().await?;
        Ok(rows)
    }

    /// The column `value` of the first row, if there is one.
    pub async fn fetch_value<T: DeserializeOwned>(
        &self,
        sql: &str,
        arguments: &[Value],
    ) -> Result<Option<T>> {
        first_value(&self.fetch(sql, arguments).await?)
    }

    /// Gives how many rows it changed.
    pub async fn execute(&self, sql: &str, arguments: &[Value]) -> Result<u64> {
        let mut transaction = self.begin_writing().await?;
        let changed = transaction.execute(sql, arguments).await?;
        transaction.commit().await?;
        Ok(changed)
    }

    /// For the few statements that cannot run in a transaction.
    pub async fn run_alone(&self, sql: &'static str) -> Result<Vec<Row>> {
        match self {
            Self::Sqlite(pool) => sqlx::raw_sql(sql)
                .fetch_all(pool)
                .await?
                .iter()
                .map(from_sqlite)
                .collect(),
            Self::Postgres(pool) => sqlx::raw_sql(sql)
                .fetch_all(pool)
                .await?
                .iter()
                .map(from_postgres)
                .collect(),
        }
    }

    pub fn is_closed(&self) -> bool {
        match self {
            Self::Sqlite(pool) => pool.is_closed(),
            Self::Postgres(pool) => pool.is_closed(),
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool) => pool.close().await,
        }
    }
}

/// It is rolled back unless it is committed.
pub(super) enum Transaction {
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

impl Transaction {
    pub fn stream(&mut self, sql: &str, arguments: &[Value]) -> BoxStream<'_, Result<Row>> {
        match self {
            Self::Sqlite(on) => bind(sql, arguments)
                .fetch(&mut **on)
                .map(|row| from_sqlite(&row?))
                .boxed(),
            Self::Postgres(on) => bind(sql, arguments)
                .fetch(&mut **on)
                .map(|row| from_postgres(&row?))
                .boxed(),
        }
    }

    pub async fn fetch(&mut self, sql: &str, arguments: &[Value]) -> Result<Vec<Row>> {
        self.stream(sql, arguments).try_collect().await
    }

    /// The column `value` of the first row, if there is one.
    pub async fn fetch_value<T: DeserializeOwned>(
        &mut self,
        sql: &str,
        arguments: &[Value],
    ) -> Result<Option<T>> {
        first_value(&self.fetch(sql, arguments).await?)
    }

    /// Gives how many rows it changed.
    pub async fn execute(&mut self, sql: &str, arguments: &[Value]) -> Result<u64> {
        match self {
            Self::Sqlite(on) => Ok(bind(sql, arguments)
                .execute(&mut **on)
                .await?
                .rows_affected()),
            Self::Postgres(on) => Ok(bind(sql, arguments)
                .execute(&mut **on)
                .await?
                .rows_affected()),
        }
    }

    /// The rows all have the same columns. `on_conflict` ends the statement.
    pub async fn insert(&mut self, table: &str, rows: &[Row], on_conflict: &str) -> Result<u64> {
        let Some(first) = rows.first() else {
            return Ok(0);
        };
        let mut arguments = Vec::new();
        let tuples: Vec<_> = rows
            .iter()
            .map(|row| tuple(row.0.values().cloned(), &mut arguments))
            .collect();
        let columns: Vec<_> = first.columns().collect();
        let sql = format!(
            "INSERT INTO {table} ({}) VALUES {} {on_conflict}",
            columns.join(", "),
            tuples.join(", ")
        );
        self.execute(&sql, &arguments).await
    }

    pub async fn commit(self) -> Result<()> {
        match self {
            Self::Sqlite(transaction) => transaction.commit().await,
            Self::Postgres(transaction) => transaction.commit().await,
        }
    }
}

/// Adds the values to a statement's arguments, and gives their places, such as `($3, NULL, $4)`.
pub(super) fn tuple(values: impl IntoIterator<Item = Value>, arguments: &mut Vec<Value>) -> String {
    let mut places = Vec::new();
    for value in values {
        if value.is_null() {
            // As an argument, it would need its column's type.
            places.push("NULL".to_owned());
        } else {
            arguments.push(value);
            places.push(format!("${}", arguments.len()));
        }
    }
    format!("({})", places.join(", "))
}

fn first_value<T: DeserializeOwned>(rows: &[Row]) -> Result<Option<T>> {
    rows.first().map_or(Ok(None), |row| row.get("value"))
}

fn bind<DB: Database>(sql: &str, arguments: &[Value]) -> Query<'static, DB, DB::Arguments>
where
    for<'q> bool: Encode<'q, DB> + Type<DB>,
    for<'q> i64: Encode<'q, DB> + Type<DB>,
    for<'q> String: Encode<'q, DB> + Type<DB>,
{
    let mut query = sqlx::query(AssertSqlSafe(sql));
    for argument in arguments {
        query = match argument {
            Value::Bool(truth) => query.bind(*truth),
            // SQL has no unsigned numbers, and a host chooses its own counters.
            Value::Number(number) => query.bind(number.as_i64().unwrap_or(i64::MAX)),
            // PostgreSQL refuses a NUL, which would fail every fleet's writes for as long as the row waits.
            Value::String(text) => query.bind(text.replace('\0', "\\x00")),
            other => query.bind(other.to_string()),
        };
    }
    query
}

fn from_sqlite(row: &SqliteRow) -> Result<Row> {
    let mut values = BTreeMap::new();
    for (index, column) in row.columns().iter().enumerate() {
        let raw = row.try_get_raw(index)?;
        let value = match (raw.type_info().name(), column.type_info().name()) {
            _ if raw.is_null() => Value::Null,
            ("INTEGER", "BOOLEAN") => row.try_get_unchecked::<bool, _>(index)?.into(),
            ("INTEGER", _) => row.try_get_unchecked::<i64, _>(index)?.into(),
            _ => as_text(row.try_get_unchecked(index)?).into(),
        };
        values.insert(column.name().to_owned(), value);
    }
    Ok(Row(values))
}

fn from_postgres(row: &PgRow) -> Result<Row> {
    let mut values = BTreeMap::new();
    for (index, column) in row.columns().iter().enumerate() {
        let value = match column.type_info().name() {
            "BOOL" => row.try_get::<Option<bool>, _>(index)?.into(),
            "INT8" => row.try_get::<Option<i64>, _>(index)?.into(),
            _ => row.try_get::<Option<String>, _>(index)?.into(),
        };
        values.insert(column.name().to_owned(), value);
    }
    Ok(Row(values))
}

/// Bytes that are not text for both databases are written as escapes, such as `\xff`, so that none is lost.
fn as_text(bytes: Vec<u8>) -> String {
    match String::from_utf8(bytes) {
        Ok(text) => text.replace('\0', "\\x00"),
        Err(error) => error.as_bytes().escape_ascii().to_string(),
    }
}
