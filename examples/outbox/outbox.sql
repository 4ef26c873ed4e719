-- For a site with a table like this one:
--   create table votes (thread text, comment text, voter text, vote smallint not null,
--                       primary key (thread, comment, voter));
-- Every change to it leaves a row in the outbox, in the same transaction.

create table vote_outbox (
    -- Drawn while the vote's row is locked, so one voter's changes to one comment get rising versions.
    version bigint generated always as identity primary key,
    thread text not null,
    comment text not null,
    voter text not null,
    vote smallint not null
);

create function note_vote() returns trigger language plpgsql as $$
begin
    -- The row was deleted, or now belongs to another comment or voter.
    if tg_op <> 'INSERT'
       and (old.thread, old.comment, old.voter) is distinct from (new.thread, new.comment, new.voter) then
        insert into vote_outbox (thread, comment, voter, vote) values (old.thread, old.comment, old.voter, 0);
    end if;
    if tg_op <> 'DELETE' then
        insert into vote_outbox (thread, comment, voter, vote) values (new.thread, new.comment, new.voter, new.vote);
    end if;
    return null;
end $$;

create trigger note_vote after insert or update or delete on votes for each row execute function note_vote();
