"""Transforms that are fitted on the training rows: scaling, binning, target encoding and the design matrix."""
