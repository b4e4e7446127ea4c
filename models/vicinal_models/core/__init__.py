"""The types that every layer shares: columns, tables, targets, tasks, parameters, stored state and errors."""
