-- Each visible comment, with the votes of everyone who is not banned.
SELECT c.post_id AS thread, c.id AS comment, c.parent_id AS parent,
       count(*) FILTER (WHERE v.score = 1 AND NOT voter.banned) AS up,
       count(*) FILTER (WHERE v.score = -1 AND NOT voter.banned) AS down
FROM comments c
JOIN posts p ON p.id = c.post_id
LEFT JOIN comment_votes v ON v.comment_id = c.id
LEFT JOIN people voter ON voter.id = v.person_id
WHERE c.deleted_at IS NULL AND NOT c.removed AND NOT p.deleted AND NOT p.removed
GROUP BY c.id
