-- The reading key, wrapped to each open device link. A row is erased when its link is spent, revoked or expired,
-- and no backup holds it.
CREATE TABLE link_keys (fleet TEXT NOT NULL, invite TEXT NOT NULL, expires BIGINT NOT NULL, wrap TEXT NOT NULL, PRIMARY KEY (fleet, invite));

-- Until when each of the `admissions` can make a fleet.
CREATE TABLE admission_ends (digest TEXT PRIMARY KEY, expires BIGINT NOT NULL);
