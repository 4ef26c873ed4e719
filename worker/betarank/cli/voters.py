"""Sending one event for each of some voters: what `ban`, `unban` and `erase` share."""

import json

from betarank.errors import BadInput
from betarank.settings import Settings

# Events that are checked and written at once.
_EVENTS_AT_ONCE = 10_000


def send_for_each(settings: Settings, named: dict[str, str], event: dict[str, object]) -> None:
    """`named` has each voter's id, and where it was given. If any is wrong, nothing is sent."""
    from betarank.admin.send import send
    from betarank.columns.texts import Texts
    from betarank.events.decode import decode

    voters, batches = list(named), []
    for start in range(0, len(voters), _EVENTS_AT_ONCE):
        some = voters[start : start + _EVENTS_AT_ONCE]
        batch, rejects = decode(Texts.of([json.dumps(event | {"voter": voter}) for voter in some]))
        if rejects:
            raise BadInput(f"{named[some[rejects[0].index]]} is no id: {rejects[0].message}")
        batches.append(batch)
    send(settings, batches, create=False)  # Under a misspelt prefix, no worker would ever see them.
