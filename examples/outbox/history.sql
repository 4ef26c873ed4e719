-- Every present vote as CSV for `betarank send`. Version 0 loses to any change in the outbox.
copy (select thread, comment, voter, vote, 0 as version from votes) to stdout with (format csv, header)
