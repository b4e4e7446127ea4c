"""Looking into a registry from outside."""

import sqlalchemy

from vicinal_server.registry.database import Database


def sql(db, statement, **parameters):
    database = Database(db)
    try:
        with database.write() as connection:
            result = connection.execute(sqlalchemy.text(statement), parameters)
            return [tuple(row) for row in result] if result.returns_rows else None
    finally:
        database.close()


def count(db, table):
    return sql(db, f"SELECT count(*) FROM vicinal_{table}")[0][0]


def flip_a_byte(db, table, column, name):
    (data,), *_ = sql(db, f"SELECT {column} FROM vicinal_{table} WHERE name = :name", name=name)
    flipped = bytearray(data)
    flipped[-3] ^= 1
    statement = f"UPDATE vicinal_{table} SET {column} = :new WHERE name = :name AND {column} = :old"
    sql(db, statement, new=bytes(flipped), old=data, name=name)
