-- From when every turn's end pages the device. Null while its person is not away.
ALTER TABLE devices ADD COLUMN away_since BIGINT;
