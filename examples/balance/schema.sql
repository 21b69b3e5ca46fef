CREATE TABLE accounts (
    id    bigint PRIMARY KEY,
    cents bigint NOT NULL
);

-- One row for each chunk whose work is committed. Delete a row only once its run can no longer be retried.
CREATE TABLE applied_chunks (
    key        text PRIMARY KEY,
    accounts   bigint NOT NULL DEFAULT 0,
    applied_at timestamptz NOT NULL DEFAULT now()
);
