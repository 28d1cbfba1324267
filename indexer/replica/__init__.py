"""Following the store, and swapping indexes."""
