# Each target sets up what it needs, in .venv. Choose another Python with `make PYTHON=python3.15 ...`.
PYTHON ?= python3
# pyenv hides every Python but that of .python-version, unless it is told which to use.
PYTHON_3_15 ?= PYENV_VERSION=3.15 python3.15
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
PROTOC := $(BIN)/python -m grpc_tools.protoc -Iprotos
STUBS ?= client
INFERENCE ?= server/vicinal_server/open_inference/inference.binpb

.PHONY: demo test test-all test-slow test-bounds test-3.15 lint stubs check-stubs reference bench trials

demo: .venv/has-server
	$(BIN)/vicinal demo

TESTS := test test-slow test-bounds test-3.15
PYTEST := pytest --numprocesses=2 --dist=worksteal

# Two test processes fill two cores, so idle BLAS and OpenMP threads must not spin.
$(TESTS): export OPENBLAS_NUM_THREADS = 1
$(TESTS): export OMP_WAIT_POLICY = passive
$(TESTS): export JAX_COMPILATION_CACHE_DIR = $(CURDIR)/.venv/jax-cache
$(TESTS): export JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS = 0
# The tests start hundreds of servers, and each would parse the whole source again without cached bytecode.
unexport PYTHONDONTWRITEBYTECODE

test: .venv/has-test
	$(BIN)/$(PYTEST) -m "not slow" $(ONLY)

test-all: test test-slow test-bounds
	$(MAKE) trials ONLY=--short

test-slow: .venv/has-test
	$(BIN)/$(PYTEST) -m slow $(ONLY)

# Compiled code checks no array bounds unless it is told to. These kernels are cached apart from the others.
test-bounds: export NUMBA_BOUNDSCHECK = 1
test-bounds: .venv/has-test
	$(BIN)/$(PYTEST) -m "not slow" $(or $(ONLY),tests/models)

# .python-version stays at 3.14 until ONNX Runtime, a peer in the benchmarks, has a build for 3.15. Users have both.
test-3.15: .venv-3.15/ready
	.venv-3.15/bin/$(PYTEST) -m "not slow" $(ONLY)

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: .venv/has-lint
	$(PROTOC) --python_out=$(STUBS) --pyi_out=$(STUBS) protos/vicinal/v1/*.proto
	$(PROTOC) --grpc_python_out=$(STUBS) protos/vicinal/v1/model_service.proto
	$(PROTOC) --descriptor_set_out=$(INFERENCE) protos/inference/inference.proto

check-stubs:
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(MAKE) --silent stubs STUBS="$$fresh" INFERENCE="$$fresh/set" && \
	cmp "$$fresh/set" $(INFERENCE) && \
	diff -r --exclude=__init__.py --exclude=__pycache__ "$$fresh/vicinal/v1" client/vicinal/v1

reference: .venv/has-server
	$(BIN)/python -m scripts.reference

# These variables, where set, slow NumPy and so the peers.
bench: .venv-bench/ready .venv-mlserver/ready
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE .venv-bench/bin/python -m benchmarks $(ONLY)

trials: .venv/has-test
	$(BIN)/python -m benchmarks.trials $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-server: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[server]" && touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[server,$*]" && touch $@

.venv-3.15/ready: pyproject.toml constraints.txt
	$(PYTHON_3_15) -m venv .venv-3.15
	.venv-3.15/bin/pip install --quiet --constraint constraints.txt --editable ".[test]" && touch $@

# The benchmarks need an older scikit-learn than the tests do, and so have an environment of their own.
.venv-bench/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-bench
	grep -v '^scikit-learn==' constraints.txt > .venv-bench/constraints.txt
	.venv-bench/bin/pip install --quiet --constraint .venv-bench/constraints.txt --editable ".[bench]" && touch $@

# MLServer declares no support for this Python, but runs on it.
.venv-mlserver/ready:
	$(PYTHON) -m venv .venv-mlserver
	.venv-mlserver/bin/pip install --quiet --ignore-requires-python mlserver==1.7.1 mlserver-sklearn==1.7.1 "protobuf<7" && touch $@
