"""Bayesian classifiers: naive Bayes, AODE and Bayesian networks."""
