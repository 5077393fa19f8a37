"""SQLite: a file per tenant, with the tables of Medea and Triggerfish."""
