"""Master keys, data keys and sealed values. Importing this needs no extra; using a key does."""
