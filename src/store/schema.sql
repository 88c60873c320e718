-- A listing reads only this table, so the large fields are in `bodies`.
CREATE TABLE jobs (
    seq          INTEGER PRIMARY KEY,
    id           TEXT NOT NULL UNIQUE,
    workspace    TEXT NOT NULL,
    kind         TEXT NOT NULL,
    host_session TEXT,
    -- The ids of the job's Kimi sessions, separated by spaces.
    session_id   TEXT,
    -- The directory that no other job may use while this one runs.
    claim        TEXT,
    -- Seconds since the epoch; NULL while the job runs.
    finished_at  INTEGER,
    -- The job's patch exists nowhere else, so the job is never pruned.
    unapplied    INTEGER NOT NULL DEFAULT 0,
    -- `JobSummary` as JSON.
    head         TEXT NOT NULL
);
CREATE INDEX jobs_by_workspace ON jobs (workspace);
CREATE INDEX jobs_by_kind ON jobs (workspace, kind);
CREATE INDEX jobs_by_host_session ON jobs (workspace, host_session) WHERE host_session IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (finished_at);

-- `JobDetails` as JSON.
CREATE TABLE bodies (id TEXT PRIMARY KEY, body TEXT NOT NULL);
