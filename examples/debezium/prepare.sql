-- Run once, as a superuser, in the site's database. The server needs wal_level = logical.

CREATE ROLE debezium LOGIN REPLICATION;
GRANT SELECT ON people, posts, comments, comment_votes TO debezium;
CREATE PUBLICATION betarank FOR TABLE people, posts, comments, comment_votes;

-- A deleted row is otherwise reported by its primary key alone, which here names no comment and no voter.
ALTER TABLE comment_votes REPLICA IDENTITY FULL;
