"""These functions inspect and alter a registry with raw SQL. `db` is the database's URL."""

import sqlalchemy

from vicinal_server.registry.database import Database


def sql(db, statement, **parameters):
    """Run one statement under the write lock, and return its rows as tuples, or None if it has no result."""
    database = Database(db)
    try:
        with database.write() as connection:
            result = connection.execute(sqlalchemy.text(statement), parameters)
            return [tuple(row) for row in result] if result.returns_rows else None
    finally:
        database.close()


def count(db, table):
    """Count a table's rows. Its name is given without the prefix `vicinal_`."""
    return sql(db, f"SELECT count(*) FROM vicinal_{table}")[0][0]


def flip_a_bit(db, table, column, name):
    """Corrupt one of a model's blobs in a column."""
    original = sql(db, f"SELECT {column} FROM vicinal_{table} WHERE name = :name", name=name)[0][0]
    corrupted = bytearray(original)
    corrupted[-3] ^= 1
    statement = f"UPDATE vicinal_{table} SET {column} = :new WHERE name = :name AND {column} = :old"
    sql(db, statement, new=bytes(corrupted), old=original, name=name)
