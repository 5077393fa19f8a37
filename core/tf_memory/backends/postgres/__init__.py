"""The PostgreSQL backend. See docs/postgresql.md."""
