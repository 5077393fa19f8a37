"""The PostgreSQL backend. See docs/reference/postgresql.md."""
