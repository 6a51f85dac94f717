-- One schema for SQLite and PostgreSQL. Times are milliseconds since the Unix epoch.

-- The relay's own keys.
CREATE TABLE secrets (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- The hashes of the one-time tokens that make a fleet. One is spent when a fleet names it.
CREATE TABLE admissions (digest TEXT PRIMARY KEY);
CREATE TABLE fleets (id TEXT PRIMARY KEY, admission TEXT NOT NULL UNIQUE);

-- Rosters. The key is what orders appends, also between relays.
CREATE TABLE entries (fleet TEXT NOT NULL, position BIGINT NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (fleet, position));

-- The next six tables have one shape. `member` is the host or device that a row belongs to, `id` names
-- the run, page or request (empty in `hosts` and `devices`), and `body` is JSON. A write never replaces
-- a row with a higher `version`.
CREATE TABLE hosts (fleet TEXT NOT NULL, member TEXT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (fleet, member, id));
CREATE TABLE devices (fleet TEXT NOT NULL, member TEXT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (fleet, member, id));
CREATE TABLE runs (fleet TEXT NOT NULL, member TEXT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (fleet, member, id));
CREATE TABLE marks (fleet TEXT NOT NULL, member TEXT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (fleet, member, id));
CREATE TABLE pages (fleet TEXT NOT NULL, member TEXT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (fleet, member, id));

-- Audit records are never replaced. Their `version` is when they were stored.
CREATE TABLE records (fleet TEXT NOT NULL, member TEXT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (fleet, member, id));
CREATE INDEX records_by_age ON records (fleet, version, member, id);

-- Which relay is sending a device's pages, and until when.
CREATE TABLE claims (fleet TEXT NOT NULL, member TEXT NOT NULL, expires BIGINT NOT NULL, PRIMARY KEY (fleet, member));
