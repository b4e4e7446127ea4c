"""A single tree as text, in the user's own names and units: rules, decision paths and Graphviz."""
