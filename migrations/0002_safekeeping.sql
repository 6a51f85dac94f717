-- How many transactions each running relay has committed on PostgreSQL. A count that has gone back shows the relay
-- that the database has lost some, as in a failover.
CREATE TABLE writers (id TEXT PRIMARY KEY, commits BIGINT NOT NULL);

-- A copy of every row that a relay could not read, from the table that `source` names. A roster entry's position is
-- its `version`. The relay never deletes from here.
CREATE TABLE unreadable (digest TEXT PRIMARY KEY, source TEXT NOT NULL, fleet TEXT NOT NULL, member TEXT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL, body TEXT NOT NULL);
