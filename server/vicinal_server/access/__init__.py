"""Who may do what: keys, and the permissions that they carry."""
