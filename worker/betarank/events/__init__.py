"""The wire formats and their limits. `schemas/` is generated from here."""
