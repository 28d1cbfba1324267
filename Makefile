# Each target installs what it needs, with Python packages going into .venv. ARGS is passed on: make test ARGS=-x
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# uv installs no bytecode, so with this set every command would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
UV := .cache/uv/bin/uv
NEED := @sh ops/system-packages.sh
PARALLEL := --numprocesses=3 --dist=loadfile
INSTALL := $(UV) pip install --python .venv --constraints requirements.lock

.PHONY: run test test-bounds test-debezium test-brokers test-redis test-images test-installs fuzz lint docs bench chaos kafka lock servers

run: .venv/.all  ## the demo; or your own documents, with DOCS=path
	$(BIN)/nearkin demo $(if $(DOCS),"$(DOCS)") $(ARGS)

test: .venv/.dev servers
	$(NEED) prometheus promtool wget curl chromium openssl
	$(BIN)/python -m pytest $(PARALLEL) $(ARGS)

test-bounds: .venv/.dev servers  ## the kernels' tests again, with every index checked
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.cache/bounds $(BIN)/python -m pytest $(PARALLEL) tests/dbn tests/indexer/index tests/indexer/search $(ARGS)

test-debezium: .venv/.dev servers  ## against PostgreSQL and Debezium's connector
	$(NEED) postgresql openssl
	$(BIN)/python -m pytest tests/debezium/suite.py $(ARGS)

test-brokers: .venv/.dev servers  ## compaction, the least ACLs, damage on disk, three brokers
	$(NEED) openssl
	$(BIN)/python -m pytest tests/brokers/suite.py $(ARGS)

test-redis: .venv/.dev servers  ## failovers, Sentinel and the least account; TEST_REDIS_SERVER names another server
	$(BIN)/python -m pytest tests/indexer/store tests/indexer/store/suite.py $(ARGS)

test-images: .venv/.dev servers  ## both images under buildah, as root; CPU_LEVELS=avx2 builds fewer kernels
	$(NEED) buildah mmdebstrap
	$(BIN)/python -m pytest tests/images/suite.py $(ARGS)

test-installs: .venv/.all  ## the demo, from a wheel and from git
	bash ops/try-installs.sh

fuzz: .venv/.dev  ## our own parsers, on hostile input: make fuzz ARGS="--minutes 60"
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.cache/bounds $(BIN)/python -m tests.fuzz $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/.all  ## the pages on settings and routes, from the code
	$(BIN)/python ops/docs/build.py

bench: .venv/.bench servers
	$(NEED) wrk
	$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/.dev servers
	$(BIN)/python -m tests.chaos $(ARGS)

kafka:  ## one broker on 127.0.0.1:9092, without Docker
	$(NEED) java mvn
	python3 ops/kafka/launch.py $(ARGS)

lock: $(UV)  ## keeps the pinned versions where it can; ARGS=--upgrade moves them
	$(UV) pip compile pyproject.toml --quiet --universal --python-version 3.11 --all-extras --group dev --group bench \
		--no-annotate --custom-compile-command "make lock" --output-file requirements.lock $(ARGS)

servers:
	$(NEED) java mvn redis-server
	@python3 ops/kafka/launch.py --fetch-only

$(UV):
	$(NEED) venv
	@echo "Installing uv in .cache/uv"
	python3 -m venv .cache/uv && .cache/uv/bin/pip install --quiet uv==0.14.0

.venv/.all: pyproject.toml requirements.lock | $(UV)
	$(NEED) c++
	@echo "Installing nearkin in .venv. The first time, torch is a download of several GB, which uv then caches."
	test -x $(BIN)/python || $(UV) venv --quiet .venv
	$(INSTALL) --editable ".[all]"
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.all
	$(INSTALL) --group $*
	@touch $@

.venv/.bench: .venv/.dev  # the benchmarks use the tests' servers
