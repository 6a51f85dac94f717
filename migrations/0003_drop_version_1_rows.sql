DROP TABLE version_1_rows;
