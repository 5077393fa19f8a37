"""`s3://bucket/prefix`: one object a key, changed by conditional writes. See docs/s3.md."""
