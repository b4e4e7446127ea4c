"""The distances that a user can choose, and how each is reduced to one that an index can search by."""
