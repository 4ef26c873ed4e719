"""The rankings in SQL: tables, writer, queries and migrations. The only user of SQLAlchemy."""
