"""What opens over a screen. Every change to the store is confirmed in one of these."""
