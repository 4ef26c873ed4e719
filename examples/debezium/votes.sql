-- Every vote, in the order in which they were cast.
SELECT c.post_id AS thread, c.id AS comment, v.person_id AS voter, v.score AS vote, v.voted_at AS version
FROM comment_votes v
JOIN comments c ON c.id = v.comment_id
ORDER BY v.voted_at, v.id
