"""A throwaway PostgreSQL cluster on loopback."""
