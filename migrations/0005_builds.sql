-- Bridge binaries in parts, as base64url. The roster says which are signed for, and hosts check each against its hash.
CREATE TABLE builds (
    fleet TEXT NOT NULL REFERENCES fleets (id) ON DELETE CASCADE,
    sha256 TEXT NOT NULL,
    part BIGINT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (fleet, sha256, part)
);
