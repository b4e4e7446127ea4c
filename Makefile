# Each target sets up what it needs, in .venv. Choose another Python with `make PYTHON=python3.13 ...`.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
PROTOC := .venv-protoc/bin/python -m grpc_tools.protoc -Iprotos
STUBS ?= client
INFERENCE ?= server/vicinal_server/open_inference/inference.binpb

.PHONY: demo test test-all test-slow test-bounds test-lowest lint stubs check-stubs reference bench trials

demo: .venv/has-server
	$(BIN)/vicinal demo

TESTS := test test-slow test-bounds test-lowest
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

# Some of the tests, on the oldest releases that pyproject.toml allows.
test-lowest: export NUMBA_CACHE_DIR = $(CURDIR)/.venv-lowest/kernels
test-lowest: .venv-lowest/ready
	.venv-lowest/bin/$(PYTEST) $(or $(ONLY),@tests/lowest.txt)

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: .venv-protoc/ready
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
bench: .venv/has-bench .venv-mlserver/ready
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ONLY)

trials: .venv/has-test
	$(BIN)/python -m benchmarks.trials $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-server: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[server]" && touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[server,$*]" && touch $@

# Each lower bound becomes an exact pin, so a bound that cannot be installed beside the others fails here.
.venv-lowest/ready: pyproject.toml
	$(PYTHON) -m venv .venv-lowest && .venv-lowest/bin/pip install --quiet uv
	grep -oE '[][a-z0-9-]+>=[0-9.]+' pyproject.toml | sed -E 's/(\[.*\])?>=/==/' > .venv-lowest/pins.txt
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --constraint .venv-lowest/pins.txt --editable ".[test]"
	touch $@

# Stubs demand a run time as new as their generator, so the generator is an old one, kept apart.
.venv-protoc/ready:
	$(PYTHON) -m venv .venv-protoc && .venv-protoc/bin/pip install --quiet grpcio-tools==1.66.2 && touch $@

.venv-mlserver/ready:
	$(PYTHON) -m venv .venv-mlserver
	.venv-mlserver/bin/pip install --quiet mlserver mlserver-sklearn "protobuf<7" && touch $@
