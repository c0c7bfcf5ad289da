PYTHON ?= python3
# Most tests wait on a cluster, so more of them can run at once than there are cores.
JOBS ?= 8
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check
LOCK := $(BIN)/uv pip compile --quiet --universal --generate-hashes --no-header --no-annotate --python-version 3.11
LIBRARY := controller/pyproject.toml

.PHONY: demo test test-quick test-python3.13 test-go-oldest bench bench-handover bench-releases bench-upgrade bench-finalizer bench-status bench-inject lint lint-python lint-go charts proto lock

demo: $(VENV)/demo.installed
	@$(BIN)/truready demo

test: $(VENV)/dev.installed
	$(BIN)/pytest -n $(JOBS) $(ARGS)

test-quick: $(VENV)/dev.installed
	$(BIN)/pytest -n auto -x -m quick tests/core tests/local $(ARGS)

# The images' Python, from conda-forge. The kubelet tests run the sidecar on it already.
ON_3_13 ?= \
  $(patsubst %,tests/local/test_%.py,chart_policy charts inject_cli library limits progress_check \
    replies state_file tls_check trust) \
  $(patsubst %,tests/apiserver/test_%.py,elector_sigterm gates lease_check shared_account tls_check)

test-python3.13: $(VENV)/dev.installed
	$(MAKE) test VENV=$(VENV)/3.13 ARGS='-m "not slow" $(ON_3_13) $(ARGS)' \
	  PYTHON=$$($(BIN)/python -c 'from tests.support.programs import python; print(python("3.13"))')

test-go-oldest: $(VENV)/dev.installed
	$(BIN)/pytest tests/apiserver/release_go_oldest.py

bench: $(VENV)/dev.installed
	$(BIN)/pytest tests/kubelet/bench_sidecar.py

bench-handover: $(VENV)/dev.installed
	$(BIN)/pytest -n 8 tests/kubelet/bench_handover.py

bench-releases: $(VENV)/dev.installed
	$(BIN)/pytest -n $(JOBS) tests/kubelet/bench_releases.py $(ARGS)

bench-upgrade: $(VENV)/dev.installed
	$(BIN)/pytest -n 2 tests/kubelet/bench_upgrade.py $(ARGS)

bench-finalizer: $(VENV)/dev.installed
	$(BIN)/pytest tests/apiserver/bench_finalizer.py

bench-status: $(VENV)/dev.installed
	$(BIN)/pytest tests/kubelet/bench_status.py

bench-inject: $(VENV)/dev.installed
	$(BIN)/pytest tests/local/bench_inject.py

lint: lint-python lint-go

lint-python: $(VENV)/dev.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-go: $(VENV)/dev.installed
	$(BIN)/python -m tests.support.go

proto: $(VENV)/dev.installed
	$(BIN)/python proto/generate.py controller

charts: $(VENV)/dev.installed
	$(BIN)/python charts/generate.py

lock: $(VENV)/dev.installed
	$(LOCK) pyproject.toml --extra demo --group build --group dev -o requirements/dev.txt
	$(LOCK) -c requirements/dev.txt pyproject.toml --extra demo --group build -o requirements/demo.txt
	$(LOCK) -c requirements/dev.txt pyproject.toml -o requirements/runtime.txt
	$(LOCK) -c requirements/dev.txt --group build -o requirements/build.txt
	$(LOCK) $(LIBRARY) --resolution lowest-direct -o requirements/library-floor.txt
	$(LOCK) $(LIBRARY) --group $(LIBRARY):flytekit -o requirements/library-flytekit.txt
	$(LOCK) $(LIBRARY) --group $(LIBRARY):kopf --extra elector -o requirements/library-kopf.txt

.PRECIOUS: $(BIN)/pip
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("truready needs Python 3.11 or later: try make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: requirements/%.txt pyproject.toml | $(BIN)/pip
	@echo "Installing the Python packages of $< into $(VENV)"
	@$(PIP) --quiet --require-hashes -r $<
	@$(PIP) --quiet --no-deps --no-build-isolation --editable .
	@touch $@
