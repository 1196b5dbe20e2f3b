"""The database: its tables, its migrations, and batched access to it."""
