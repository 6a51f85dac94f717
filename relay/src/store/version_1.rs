//! What version 1 stored, in a database or a backup, as today's rows. It kept each of a fleet's items as JSON, in
//! tables of one shape: `(fleet, member, id, version, body)`.

use super::columns::{Table, to_row};
use super::database::Transaction;
use super::snapshot::Import;
use super::{Result, Row, Unreadable};
use crate::fleet::{
    AuditRecord, Contact, Item, Kind, Listing, Presence, Report, Settings, SignedMark,
};
use beckon_protocol::Millis;
use beckon_protocol::ids::{MemberId, RequestId};
use beckon_protocol::page::{Paging, Subscription, Summary};
use beckon_protocol::roster::Pass;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::{Envelope, Seen, Update};
use serde::Deserialize;
use serde_json::{Value, json};

/// A row may hold a 2 MB message.
const ROWS_PER_READ: i64 = 100;

#[derive(Deserialize)]
struct HostBody {
    pass: Option<Signed<Pass>>,
    seen: Option<Signed<Seen>>,
    spell: Millis,
    connected: bool,
    online: bool,
    since: Millis,
}

#[derive(Deserialize)]
struct DeviceBody {
    at: Millis,
    subscription: Option<Subscription>,
    paging: Paging,
}

#[derive(Deserialize)]
struct RunBody {
    at: Millis,
    counter: u64,
    envelope: Envelope,
    update: Signed<Update>,
    summaries: Vec<(RequestId, Signed<Summary>)>,
}

/// A backup's row, which is a list of values. Gives its table and its row of today, or none if it fits no table.
pub fn convert_backup_row(table: &str, values: Vec<Value>) -> Option<(String, Row)> {
    let columns: &[&str] = match table {
        "secrets" => &["name", "value"],
        "admissions" => &["digest"],
        "fleets" => &["id", "admission"],
        "entries" => &["fleet", "version", "body"],
        "hosts" | "devices" | "runs" | "marks" | "pages" | "records" => {
            &["fleet", "member", "id", "version", "body"]
        }
        _ => return None,
    };
    if columns.len() != values.len() {
        return None;
    }
    let fields = columns
        .iter()
        .map(|column| (*column).to_owned())
        .zip(values)
        .collect();
    Some(convert(table, Row::default().with(Value::Object(fields))))
}

/// Converts the rows that the second migration has set aside.
pub(super) async fn convert_database(change: &mut Transaction) -> Result<()> {
    let mut import = Import::default();
    for row in change.fetch("SELECT id FROM fleets", &[]).await? {
        import.note_fleet(&row);
    }
    let select = "SELECT source, fleet, member, id, version, body FROM version_1_rows WHERE n > $1 AND n <= $2";
    for from in (0..).map(|step| step * ROWS_PER_READ) {
        let rows = change
            .fetch(select, &[json!(from), json!(from + ROWS_PER_READ)])
            .await?;
        if rows.is_empty() {
            break;
        }
        for old in rows {
            let source = old.text("source").to_owned();
            let (table, row) = convert(&source, old);
            import.add(change, &table, row).await?;
        }
    }
    import.flush(change).await?;
    tidy_relays_own_rows(change).await
}

/// Version 1 kept the public URL among the secrets, and kept its tokens for ever, spent or not.
pub(super) async fn tidy_relays_own_rows(change: &mut Transaction) -> Result<()> {
    for statement in [
        "INSERT INTO relay (id, public_url) SELECT 1, value FROM secrets WHERE name = 'public-url'",
        "DELETE FROM secrets WHERE name = 'public-url'",
        "DELETE FROM admissions WHERE digest IN (SELECT admission FROM fleets)",
    ] {
        change.execute(statement, &[]).await?;
    }
    let expires = crate::now() + super::ADMISSION_LIFETIME;
    change
        .execute(
            "UPDATE admissions SET expires = $1 WHERE expires = 0",
            &[json!(expires)],
        )
        .await
        .map(drop)
}

fn convert(source: &str, old: Row) -> (String, Row) {
    let fleet = Row::default().with(json!({ "fleet": old.value("fleet") }));
    let Some(table) = Table::named(source) else {
        if source == "entries" {
            let entry =
                fleet.with(json!({ "position": old.value("version"), "entry": old.value("body") }));
            return (source.to_owned(), entry);
        }
        return (source.to_owned(), old);
    };
    if let Some(item) = read_item(table.kind, &old) {
        // A later migration adds this column.
        let row = to_row(old.text("fleet"), &item).without("away_since");
        return (source.to_owned(), row);
    }
    // These two keep their places: a mark may have been a lock, and a record is counted in History.
    let member = old.value("member");
    let id = old.value("id");
    let body = old.value("body");
    let damaged = match table.kind {
        Kind::Mark => json!({
            "host": member, "run": id, "counter": 0, "locked": true, "cleared": null, "signed_mark": body,
        }),
        Kind::Record => json!({
            "host": member, "request": id, "stored_at": old.value("version"), "made_at": 0, "run": "",
            "follows": null, "signed_pass": null, "signed_record": body,
        }),
        _ => return ("unreadable".to_owned(), Unreadable::new(source, old).copy()),
    };
    (source.to_owned(), fleet.with(damaged))
}

fn read_item(kind: Kind, old: &Row) -> Option<Item> {
    let member: MemberId = old.get("member").ok()?;
    let body = old.text("body");
    Some(match kind {
        Kind::Host => {
            let HostBody {
                pass,
                seen,
                spell,
                connected,
                online,
                since,
            } = serde_json::from_str(body).ok()?;
            let contact = match (connected, online) {
                (_, true) => Contact::Online,
                (true, false) => Contact::Syncing,
                (false, false) => Contact::Offline,
            };
            let presence = Presence {
                pass,
                seen,
                connected_at: spell,
                contact,
                since,
                listing: Listing::Listed,
            };
            Item::Host {
                id: member,
                presence,
            }
        }
        Kind::Device => {
            let DeviceBody {
                at,
                subscription,
                paging,
            } = serde_json::from_str(body).ok()?;
            Item::Device {
                id: member,
                settings: Settings {
                    changed_at: at,
                    subscription,
                    paging,
                },
            }
        }
        Kind::Run => {
            let RunBody {
                at,
                counter,
                envelope,
                update,
                summaries,
            } = serde_json::from_str(body).ok()?;
            Item::Run {
                host: member,
                report: Report {
                    received_at: at,
                    counter,
                    envelope,
                    update,
                    summaries,
                },
            }
        }
        Kind::Mark => Item::Mark(SignedMark::read(serde_json::from_str(body).ok()?)?),
        Kind::Page => Item::Page(serde_json::from_str(body).ok()?),
        Kind::Record => Item::Record(AuditRecord::read(
            serde_json::from_str(body).ok()?,
            old.get("version").ok()?,
        )?),
        Kind::Delivery => return None,
    })
}
