-- A column for each thing that the relay knows, on SQLite and PostgreSQL alike.
--
-- Times are milliseconds since the Unix epoch. Those marked "steady" are by the clock in `relay`, which stands still
-- while no relay runs. A list is a JSON array. Signed texts are JWS, and what members sealed in them stays sealed.
-- Where a row holds a signed text, the relay reads that, and the columns beside it are there to be queried.

-- The rows of version 1 wait here. `store/version_1.rs` converts them, in the same transaction.
CREATE TABLE version_1_rows AS
SELECT row_number() OVER () AS n, rows.* FROM (
    SELECT 'entries' AS source, fleet, '' AS member, '' AS id, position AS version, entry AS body FROM entries
    UNION ALL SELECT 'hosts', fleet, member, id, version, body FROM hosts
    UNION ALL SELECT 'devices', fleet, member, id, version, body FROM devices
    UNION ALL SELECT 'runs', fleet, member, id, version, body FROM runs
    UNION ALL SELECT 'marks', fleet, member, id, version, body FROM marks
    UNION ALL SELECT 'pages', fleet, member, id, version, body FROM pages
    UNION ALL SELECT 'records', fleet, member, id, version, body FROM records
) AS rows;
CREATE INDEX version_1_rows_in_order ON version_1_rows (n);
DROP TABLE entries;
DROP TABLE hosts;
DROP TABLE devices;
DROP TABLE runs;
DROP TABLE marks;
DROP TABLE pages;
DROP TABLE records;
DROP TABLE claims;

-- A token's row goes when it is spent. `fleets.admission` then has its hash.
ALTER TABLE admissions ADD COLUMN expires BIGINT NOT NULL DEFAULT 0;

-- One row, which all relays on this database share.
CREATE TABLE relay (
    id BIGINT PRIMARY KEY CHECK (id = 1),
    public_url TEXT,
    steady_clock BIGINT
);

-- What is in force for `keep-runs` and for `keep-records`.
CREATE TABLE retention (
    setting TEXT PRIMARY KEY,
    days BIGINT NOT NULL,
    shortened_at BIGINT -- steady; when a relay first asked for fewer days
);

-- The relays that are running on PostgreSQL. A count that has gone back shows that transactions were lost.
CREATE TABLE writers (
    id TEXT PRIMARY KEY,
    commits BIGINT NOT NULL,
    must_be_alone BOOLEAN NOT NULL -- it cannot hear other relays
);

-- Rosters. The key is what orders appends, also between relays.
CREATE TABLE entries (
    fleet TEXT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    position BIGINT NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (fleet, position)
);

-- The reading key, wrapped to each open device link. A row is erased when its link is spent, revoked or expired.
CREATE TABLE link_keys (
    fleet TEXT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    invite TEXT NOT NULL,
    expires BIGINT NOT NULL,
    wrap TEXT NOT NULL,
    PRIMARY KEY (fleet, invite)
);

CREATE TABLE hosts (
    fleet TEXT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    contact TEXT NOT NULL, -- offline, syncing or online
    since BIGINT NOT NULL,
    connected_at BIGINT NOT NULL,
    listing TEXT NOT NULL, -- listed, or for a sandbox that has gone, displaced or unlisted
    invite TEXT, -- the reusable invite that a sandbox joined by
    signed_pass TEXT,
    signed_seen TEXT,
    PRIMARY KEY (fleet, id)
);

CREATE TABLE devices (
    fleet TEXT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    push_endpoint TEXT,
    push_key TEXT,
    push_secret TEXT,
    app_url TEXT,
    remind_minutes BIGINT,
    quiet_from BIGINT, -- a minute of the day
    quiet_until BIGINT,
    time_zone TEXT,
    also_paged_for TEXT NOT NULL, -- a list of reasons
    watched_runs TEXT NOT NULL, -- a list
    muted_runs TEXT NOT NULL, -- a list
    muted_projects TEXT NOT NULL, -- a list
    PRIMARY KEY (fleet, id)
);

-- What has become of the pushes to a device since it last confirmed one.
CREATE TABLE deliveries (
    fleet TEXT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    device TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    refusal TEXT,
    failures BIGINT NOT NULL,
    confirmed_push TEXT,
    unconfirmed_pushes TEXT NOT NULL, -- a list of [push, time]
    PRIMARY KEY (fleet, device)
);

CREATE TABLE runs (
    fleet TEXT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    host TEXT NOT NULL,
    id TEXT NOT NULL,
    counter BIGINT NOT NULL,
    received_at BIGINT NOT NULL, -- steady
    parent TEXT,
    project TEXT NOT NULL, -- a keyed hash
    state TEXT NOT NULL, -- working, blocked, idle, stalled or done
    since BIGINT NOT NULL,
    busy BOOLEAN NOT NULL,
    attended BOOLEAN NOT NULL,
    alerts TEXT NOT NULL, -- a list of {id, reason, since, quiet}
    signed_update TEXT NOT NULL,
    signed_summaries TEXT NOT NULL, -- a list of [alert, summary]
    PRIMARY KEY (fleet, host, id)
);

-- What devices have noted on a run. A mark outlasts the loss of its run, which the host sends again.
CREATE TABLE marks (
    fleet TEXT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    host TEXT NOT NULL,
    run TEXT NOT NULL,
    counter BIGINT NOT NULL,
    locked BOOLEAN NOT NULL,
    cleared BIGINT, -- the run's `since` when it was cleared
    signed_mark TEXT NOT NULL,
    PRIMARY KEY (fleet, host, run)
);

CREATE TABLE pages (
    fleet TEXT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    device TEXT NOT NULL,
    id TEXT NOT NULL,
    version BIGINT NOT NULL, -- grows with `step` and `fate`
    step BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    cause TEXT NOT NULL, -- alert, silent, new_device, link_expiring or test
    host TEXT,
    run TEXT,
    alert TEXT,
    reason TEXT,
    new_device TEXT,
    invite TEXT,
    invite_expires BIGINT,
    project TEXT,
    attended BOOLEAN,
    quiet BOOLEAN,
    limit_tag TEXT,
    limit_agent TEXT,
    limit_until BIGINT,
    silent_work TEXT NOT NULL, -- a list of [run, project]
    fate TEXT NOT NULL, -- held, accepted, received, dropped, covered or failed
    held_for TEXT,
    held_until BIGINT,
    failure TEXT,
    sent_at BIGINT,
    push TEXT,
    retry_at BIGINT,
    PRIMARY KEY (fleet, device, id)
);

-- Audit records. None is ever replaced.
CREATE TABLE records (
    fleet TEXT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    host TEXT NOT NULL,
    request TEXT NOT NULL,
    stored_at BIGINT NOT NULL, -- steady
    made_at BIGINT NOT NULL, -- by the host's clock
    run TEXT NOT NULL,
    follows TEXT, -- for a record of what the agent did next, the request that it follows
    signed_pass TEXT,
    signed_record TEXT NOT NULL,
    PRIMARY KEY (fleet, host, request)
);
CREATE INDEX records_by_age ON records (fleet, stored_at, host, request);

-- Until when one relay alone may send a device's pages.
CREATE TABLE claims (
    fleet TEXT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    device TEXT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (fleet, device)
);

-- A copy of every row that a relay could not read. Its fleet may be what cannot be read, so that is no foreign key.
CREATE TABLE unreadable (
    digest TEXT PRIMARY KEY,
    source TEXT NOT NULL, -- its table
    fleet TEXT NOT NULL,
    content TEXT NOT NULL -- its columns, as a JSON object
);
CREATE INDEX unreadable_by_fleet ON unreadable (fleet);
