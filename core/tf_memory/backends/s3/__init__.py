"""`s3://bucket/prefix`: an object a key, with conditional writes. See docs/reference/s3.md."""
