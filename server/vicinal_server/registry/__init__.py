"""What is kept in SQL. Functions take a connection; the caller decides what shares a transaction."""
