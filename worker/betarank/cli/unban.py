"""`betarank unban`."""

from betarank.cli.ban import status_command

unban = status_command("unban", "active", "Count these voters' votes again, also those cast while banned.")
