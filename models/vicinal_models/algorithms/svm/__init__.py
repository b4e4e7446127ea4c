"""Support vector machines.

- `svm.py` is the classifier and regressor. `machines.py` splits its task into dual problems, which `dual.py` defines.
- `smo.py` solves a dual problem with any kernel function, and `coordinate_descent.py` a large linear one.
- `bayesian.py` is the Bayesian SVM, whose inference is in `variational.py`.
- `clustering.py` is support vector clustering. It fits the sphere in `sphere.py`, and tells the clusters apart with
  `cluster_labelling.py` and `density_peaks.py`.
"""
