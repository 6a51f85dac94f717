//! Each kind of a fleet's items as a row of its table, and back. `migrations/` says what each column means.

use super::{Result, Row};
use crate::fleet::{
    AuditRecord, Item, Key, Kind, Presence, PushRecord, Report, Settings, SignedMark,
};
use crate::pager::delivery::Attempts;
use crate::pager::{Origin, Page, Sent};
use beckon_protocol::api::StoredRecord;
use beckon_protocol::ids::FleetId;
use beckon_protocol::page::{Cause, Fate, PageView, Paging, QuietHours, Subscription};
use beckon_protocol::roster::Pass;
use beckon_protocol::signed::Signed;
use beckon_protocol::update::{Limit, Update};
use serde_json::{Value, json};

pub struct Table {
    pub kind: Kind,
    pub name: &'static str,
    /// The columns that hold a [`Key`], which follow `fleet` in the primary key.
    pub key: &'static [&'static str],
    /// A write never replaces a row in which this is higher. With none, it replaces no row.
    pub version: Option<&'static str>,
}

pub const TABLES: [Table; 7] = [
    Table {
        kind: Kind::Host,
        name: "hosts",
        key: &["id"],
        version: Some("connected_at"),
    },
    Table {
        kind: Kind::Device,
        name: "devices",
        key: &["id"],
        version: Some("changed_at"),
    },
    Table {
        kind: Kind::Delivery,
        name: "deliveries",
        key: &["device"],
        version: Some("changed_at"),
    },
    Table {
        kind: Kind::Run,
        name: "runs",
        key: &["host", "id"],
        version: Some("counter"),
    },
    Table {
        kind: Kind::Mark,
        name: "marks",
        key: &["host", "run"],
        version: Some("counter"),
    },
    Table {
        kind: Kind::Page,
        name: "pages",
        key: &["device", "id"],
        version: Some("version"),
    },
    Table {
        kind: Kind::Record,
        name: "records",
        key: &["host", "request"],
        version: None,
    },
];

impl Table {
    pub fn of(kind: Kind) -> &'static Self {
        TABLES
            .iter()
            .find(|table| table.kind == kind)
            .expect("every kind has a table")
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        TABLES.iter().find(|table| table.name == name)
    }

    /// The primary key's columns, as in `(fleet, host, id)`.
    pub fn primary_key(&self) -> String {
        format!("(fleet, {})", self.key.join(", "))
    }

    pub fn key_values(&self, fleet: &FleetId, key: &Key) -> Vec<Value> {
        let mut values = vec![json!(fleet), json!(key.member), json!(key.id)];
        values.truncate(1 + self.key.len());
        values
    }

    /// None if the member's id is damaged.
    pub fn key_of(&self, row: &Row) -> Option<Key> {
        let id = self.key.get(1).map_or("", |column| row.text(column));
        Some(Key::new(self.kind, &row.get(self.key[0]).ok()?, id))
    }

    /// None if the row is damaged.
    pub fn read(&self, row: &Row) -> Option<Item> {
        let item = match self.kind {
            Kind::Host => read_host(row),
            Kind::Device => read_device(row),
            Kind::Delivery => read_delivery(row),
            Kind::Run => read_run(row),
            Kind::Mark => read_mark(row),
            Kind::Page => read_page(row),
            Kind::Record => read_record(row),
        };
        item.ok()
            .filter(|item| Some(item.key()) == self.key_of(row))
    }
}

pub fn to_row(fleet: &str, item: &Item) -> Row {
    let row = Row::default().with(json!({ "fleet": fleet }));
    match item {
        Item::Host { id, presence } => row.with(json!({
            "id": id,
            "contact": presence.contact,
            "since": presence.since,
            "connected_at": presence.connected_at,
            "listing": presence.listing,
            "invite": presence.invite(),
            "signed_pass": presence.pass,
            "signed_seen": presence.seen,
        })),
        Item::Device { id, settings } => row
            .with(json!({ "id": id }))
            .with(settings_columns(settings)),
        Item::Delivery { device, record } => row.with(json!({
            "device": device,
            "changed_at": record.changed_at,
            "refusal": record.attempts.refusal,
            "failures": record.attempts.failures,
            "confirmed_push": record.attempts.confirmed,
            "unconfirmed_pushes": record.attempts.unconfirmed,
        })),
        Item::Run { host, report } => row.with(json!({
            "host": host,
            "id": report.envelope.run,
            "counter": report.counter,
            "received_at": report.received_at,
            "parent": report.envelope.parent,
            "project": report.envelope.project,
            "state": report.envelope.state,
            "since": report.envelope.since,
            "busy": report.envelope.busy,
            "attended": report.envelope.attended,
            "alerts": report.envelope.alerts,
            "signed_update": report.update,
            "signed_summaries": report.summaries,
        })),
        Item::Mark(SignedMark { mark, signed }) => row.with(json!({
            "host": mark.host,
            "run": mark.run,
            "counter": mark.counter,
            "locked": mark.locked,
            "cleared": mark.cleared,
            "signed_mark": signed,
        })),
        Item::Page(page) => row
            .with(page_columns(page))
            .with(cause_columns(&page.view.cause))
            .with(fate_columns(&page.view.fate)),
        Item::Record(record) => row.with(json!({
            "host": record.stored.host,
            "request": record.request,
            "stored_at": record.stored_at,
            "made_at": record.made_at,
            "run": record.run,
            "follows": record.follows,
            "signed_pass": record.stored.pass,
            "signed_record": record.stored.record,
        })),
    }
}

fn settings_columns(settings: &Settings) -> Value {
    let subscription = settings.subscription.as_ref();
    let paging = &settings.paging;
    let quiet_hours = paging.quiet_hours.as_ref();
    json!({
        "changed_at": settings.changed_at,
        "push_endpoint": subscription.map(|to| &to.endpoint),
        "push_key": subscription.map(|to| &to.p256dh),
        "push_secret": subscription.map(|to| &to.auth),
        "app_url": subscription.map(|to| &to.app_url),
        "remind_minutes": paging.remind_minutes,
        "quiet_from": quiet_hours.map(|hours| hours.from),
        "quiet_until": quiet_hours.map(|hours| hours.until),
        "time_zone": quiet_hours.map(|hours| &hours.time_zone),
        "away_since": paging.away_since,
        "also_paged_for": paging.also,
        "watched_runs": paging.watched_runs,
        "muted_runs": paging.muted_runs,
        "muted_projects": paging.muted_projects,
    })
}

fn page_columns(page: &Page) -> Value {
    let origin = page.origin.as_ref();
    let limit = origin.and_then(|origin| origin.limit.as_ref());
    json!({
        "device": page.view.device,
        "id": page.view.id,
        "version": page.version(),
        "step": page.step,
        "created_at": page.view.created,
        "updated_at": page.view.updated,
        "project": origin.map(|origin| &origin.project),
        "attended": origin.map(|origin| origin.attended),
        "quiet": origin.map(|origin| origin.quiet),
        "limit_tag": limit.map(|limit| &limit.tag),
        "limit_agent": limit.map(|limit| &limit.agent),
        "limit_until": limit.map(|limit| limit.until),
        "silent_work": page.work,
        "sent_at": page.sent.as_ref().map(|sent| sent.at),
        "push": page.sent.as_ref().map(|sent| &sent.push),
        "retry_at": page.retry_at,
    })
}

/// A cause has only some of these fields, and the other columns are null.
fn cause_columns(cause: &Cause) -> Value {
    let cause = json!(cause);
    json!({
        "cause": cause["type"],
        "host": cause["host"],
        "run": cause["run"],
        "alert": cause["alert"],
        "reason": cause["reason"],
        "new_device": cause["device"],
        "invite": cause["invite"],
        "invite_expires": cause["expires"],
    })
}

fn fate_columns(fate: &Fate) -> Value {
    let fate = json!(fate);
    json!({ "fate": fate["type"], "held_for": fate["why"], "held_until": fate["until"], "failure": fate["reason"] })
}

fn read_host(row: &Row) -> Result<Item> {
    let pass: Option<Signed<Pass>> = row.get("signed_pass")?;
    if let Some(pass) = &pass {
        pass.unverified().map_err(damaged)?;
    }
    let presence = Presence {
        pass,
        seen: row.get("signed_seen")?,
        connected_at: row.get("connected_at")?,
        contact: row.get("contact")?,
        since: row.get("since")?,
        listing: row.get("listing")?,
    };
    Ok(Item::Host {
        id: row.get("id")?,
        presence,
    })
}

fn read_device(row: &Row) -> Result<Item> {
    let subscription = match row.get("push_endpoint")? {
        Some(endpoint) => Some(Subscription {
            endpoint,
            p256dh: row.get("push_key")?,
            auth: row.get("push_secret")?,
            app_url: row.get("app_url")?,
        }),
        None => None,
    };
    let quiet_hours = match row.get("time_zone")? {
        Some(time_zone) => Some(QuietHours {
            from: row.get("quiet_from")?,
            until: row.get("quiet_until")?,
            time_zone,
        }),
        None => None,
    };
    let paging = Paging {
        also: row.list("also_paged_for")?,
        watched_runs: row.list("watched_runs")?,
        muted_runs: row.list("muted_runs")?,
        muted_projects: row.list("muted_projects")?,
        remind_minutes: row.get("remind_minutes")?,
        quiet_hours,
        away_since: row.get("away_since")?,
    };
    let settings = Settings {
        changed_at: row.get("changed_at")?,
        subscription,
        paging,
    };
    Ok(Item::Device {
        id: row.get("id")?,
        settings,
    })
}

fn read_delivery(row: &Row) -> Result<Item> {
    let attempts = Attempts {
        refusal: row.get("refusal")?,
        failures: row.get("failures")?,
        unconfirmed: row.list("unconfirmed_pushes")?,
        confirmed: row.get("confirmed_push")?,
    };
    let record = PushRecord {
        changed_at: row.get("changed_at")?,
        attempts,
    };
    Ok(Item::Delivery {
        device: row.get("device")?,
        record,
    })
}

fn read_run(row: &Row) -> Result<Item> {
    let update: Signed<Update> = row.get("signed_update")?;
    let Update {
        counter, envelope, ..
    } = update.unverified().map_err(damaged)?;
    let summaries = row.list("signed_summaries")?;
    let report = Report {
        received_at: row.get("received_at")?,
        counter,
        envelope,
        update,
        summaries,
    };
    Ok(Item::Run {
        host: row.get("host")?,
        report,
    })
}

fn read_mark(row: &Row) -> Result<Item> {
    SignedMark::read(row.get("signed_mark")?)
        .map(Item::Mark)
        .ok_or_else(|| damaged("it is no mark"))
}

fn read_page(row: &Row) -> Result<Item> {
    let cause = json!({
        "type": row.value("cause"),
        "host": row.value("host"),
        "run": row.value("run"),
        "alert": row.value("alert"),
        "reason": row.value("reason"),
        "device": row.value("new_device"),
        "invite": row.value("invite"),
        "expires": row.value("invite_expires"),
    });
    let fate = json!({
        "type": row.value("fate"),
        "why": row.value("held_for"),
        "until": row.value("held_until"),
        "reason": row.value("failure"),
    });
    let view = PageView {
        id: row.get("id")?,
        device: row.get("device")?,
        cause: serde_json::from_value(cause).map_err(damaged)?,
        created: row.get("created_at")?,
        updated: row.get("updated_at")?,
        fate: serde_json::from_value(fate).map_err(damaged)?,
    };
    let limit = match row.get("limit_tag")? {
        Some(tag) => Some(Limit {
            tag,
            agent: row.get("limit_agent")?,
            until: row.get("limit_until")?,
        }),
        None => None,
    };
    let origin = match row.get("project")? {
        Some(project) => Some(Origin {
            project,
            attended: row.get("attended")?,
            quiet: row.get("quiet")?,
            limit,
        }),
        None => None,
    };
    let sent = match row.get("push")? {
        Some(push) => Some(Sent {
            at: row.get("sent_at")?,
            push,
        }),
        None => None,
    };
    let work = row.list("silent_work")?;
    Ok(Item::Page(Page {
        view,
        step: row.get("step")?,
        origin,
        work,
        sent,
        retry_at: row.get("retry_at")?,
    }))
}

fn read_record(row: &Row) -> Result<Item> {
    let stored = StoredRecord {
        host: row.get("host")?,
        pass: row.get("signed_pass")?,
        record: row.get("signed_record")?,
    };
    AuditRecord::read(stored, row.get("stored_at")?)
        .map(Item::Record)
        .ok_or_else(|| damaged("it is no record"))
}

fn damaged(cause: impl Into<sqlx::error::BoxDynError>) -> sqlx::Error {
    sqlx::Error::Decode(cause.into())
}
