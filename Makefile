# Each target installs what it needs into $(CACHE), given Rust, a C compiler and Python 3.

# The demo's Cargo profile. A first `dev` build takes a third of the time of `release`, and the tests share it.
PROFILE ?= dev
# Where a release's image will be pulled from.
REPOSITORY ?= localhost/auditorium

CACHE := $(or $(AUDITORIUM_CACHE),$(HOME)/.cache/auditorium)
TARGET := $(or $(CARGO_TARGET_DIR),target)
export PATH := $(PATH):$(HOME)/.cargo/bin

# Steps that run side by side are a pipeline, and not background jobs, so that either can fail and both end on Ctrl-C.
SHELL := bash
.SHELLFLAGS := -o pipefail -c

# Always the whole workspace: a single package would get other features, and its dependencies would be built again.
WORKSPACE := --locked --workspace
# Tests always have this feature, so other debug builds take it too, and share their dependencies.
TESTING := --features audit-worker/testing
DEMO := $(TARGET)/$(PROFILE:dev=debug)/demo
DEMO_IMAGE := $(TARGET)/$(if $(filter release,$(PROFILE)),image,image-$(PROFILE)).tar
FIRST_RELEASE := $(CACHE)/first-release
SCRIPTS := tests/scripts
ASSETS := worker/src/api/page/assets
BUSY_TESTS := page:: cap:: every_kind_of_fault schemathesis ::o5_ ::i5_ large_input:: indexing_that_falls_behind a_kill_inside_a_merge
CLUSTER_LOG := $(TARGET)/test-cluster.log
CLUSTER_SUITE := cargo test $(WORKSPACE) --offline --test cluster --
CLUSTER_TESTS := $(SCRIPTS)/with-cluster "$(TARGET)/image-dev.tar" $(CLUSTER_SUITE)

.PHONY: help demo screenshot test test-build test-local test-cluster test-node soak soak-faults soak-standalone soak-upgrade soak-transports soak-field-cases conformance fuzz bench bench-cluster image dist generate lint
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-16s %s\n", $$1, $$2}' Makefile

demo: ## Watch messages flow and pods scale on a disposable cluster; PROFILE=release for optimised binaries
	@$(SCRIPTS)/with-cluster --check
	@{ $(SCRIPTS)/install demo && $(SCRIPTS)/with-cluster --install; } >&2 | \
	  cargo build $(WORKSPACE) --profile $(PROFILE) $(if $(filter dev,$(PROFILE)),$(TESTING)) --bin audit-worker --bin audit-operator --bin demo
	@$(SCRIPTS)/image --profile $(PROFILE)
	@exec $(SCRIPTS)/with-cluster "$(DEMO_IMAGE)" "$(DEMO)" $(ARGS)

screenshot: ## Take the README's picture of the page anew
	@$(SCRIPTS)/install demo browser
	cargo build $(WORKSPACE) $(TESTING) --bin audit-worker --bin demo
	"$(TARGET)/debug/demo" --worker-alone --screenshot docs/page.png

# The cluster's tests mostly wait, so they run beside the worker's.
test: test-build ## Run every test
	@echo "The cluster's tests run meanwhile. Their output is in $(CLUSTER_LOG), and is shown at the end."
	@$(MAKE) test-cluster test-node >"$(CLUSTER_LOG)" 2>&1 | $(MAKE) test-local; \
	  status=$$?; cat "$(CLUSTER_LOG)"; exit $$status

test-build:
	@$(SCRIPTS)/with-cluster --check
	{ $(SCRIPTS)/install servers browser monitoring helm && $(SCRIPTS)/with-cluster --install; } >&2 | \
	  cargo test $(WORKSPACE) --no-run --tests --test cluster

# Most of the worker's tests only wait, so more run at once than a small machine has cores. Those of the transports wait
# longest, so they come first. The busy ones run apart.
test-local: ## Run the unit tests, and the worker against real servers
	@$(SCRIPTS)/install servers browser
	cargo test $(WORKSPACE) --tests -- transports:: --test-threads=8
	cargo test $(WORKSPACE) -- $(addprefix --skip ,transports:: $(BUSY_TESTS)) --test-threads=7
	cargo test $(WORKSPACE) --tests -- $(BUSY_TESTS) --test-threads=3

# Most of these tests only wait, so more run at once than a small machine has cores. Those that install an operator of
# their own need a cluster without the shared one.
test-cluster: ## Run the charts and the operator on a disposable cluster
	@$(SCRIPTS)/with-cluster --check
	@$(SCRIPTS)/install demo monitoring helm
	$(SCRIPTS)/image --profile dev
	cargo test $(WORKSPACE) --test cluster --no-run
	$(CLUSTER_TESTS) --skip installs:: --skip release:: --test-threads=4
	$(CLUSTER_TESTS) installs:: --test-threads=1
	$(SCRIPTS)/dist localhost/released dev
	AUDITORIUM_DIST="$(abspath $(TARGET))/dist-dev" $(SCRIPTS)/with-cluster "$(TARGET)/dist-dev/image.tar" $(CLUSTER_SUITE) release::

# Between them, these use every part of the test node.
test-node: export AUDITORIUM_NODE = test
test-node: ## Run a few cluster tests on the test node, even where a real kubelet can run
	@$(SCRIPTS)/install demo
	$(SCRIPTS)/image --profile dev
	cargo test $(WORKSPACE) --test cluster --no-run
	$(CLUSTER_TESTS) api_pods:: exposure:: limits:: troubles::a_pod_that_does_not_run --test-threads=4

soak: soak-faults soak-standalone soak-upgrade soak-transports soak-field-cases ## Try to lose a message, for several hours

soak-faults: ## Only 200 faults over 2,000,000 messages on a replica set; ARGS=--help lists the options
	@$(SCRIPTS)/install servers
	cargo build --release $(WORKSPACE) --bin audit-worker --bin soak
	"$(TARGET)/release/soak" $(ARGS)

soak-standalone: ## Only 100 faults over 1,000,000 messages on a standalone MongoDB
	$(MAKE) soak-faults ARGS="--topology standalone --decks 4 --messages 1000000"

# It needs the history of the repository, which a shallow clone lacks.
soak-upgrade: ## Only a rolling upgrade from the first release, a rollback, and the conversion to format 2
	mkdir -p "$(FIRST_RELEASE)"
	git archive 9bbe995 | tar -x -C "$(FIRST_RELEASE)"
	cd "$(FIRST_RELEASE)" && cargo build --locked --bin audit-worker --target-dir target
	$(MAKE) soak-faults ARGS='--upgrade-from "$(FIRST_RELEASE)/target/debug/audit-worker"'

soak-transports: export AUDITORIUM_FULL_SIZE = 1
soak-transports: ## Only each fault once, over every transport, body storage type and search engine
	@$(SCRIPTS)/install servers
	cargo build $(WORKSPACE) $(TESTING) --bin audit-worker
	cargo test $(WORKSPACE) --test worker -- every_kind_of_fault_loses_nothing_on_a_replica_set

soak-field-cases: export AUDITORIUM_FULL_SIZE = 1
soak-field-cases: ## Only the long outages and backlogs, which `make test` shortens
	@$(SCRIPTS)/install servers
	$(SCRIPTS)/image --profile dev
	cargo test $(WORKSPACE) --test worker -- ::i5_ ::o1_ ::o2_ ::o3_ --test-threads=5
	cargo test $(WORKSPACE) --test cluster --no-run
	$(CLUSTER_TESTS) installs::scaling

# `value`, so that a dollar sign in a password stays as it is.
conformance: export AUDITORIUM_GIVEN_TRANSPORT = $(value TRANSPORT)
conformance: export AUDITORIUM_GIVEN_CONNECTION_STRING = $(value CONNECTION_STRING)
conformance: export AUDITORIUM_GIVEN_DATABASE = $(value DATABASE)
conformance: ## Test a server of your own: set TRANSPORT and CONNECTION_STRING, or DATABASE
	$(if $(value TRANSPORT),$(if $(value CONNECTION_STRING),,$(error set CONNECTION_STRING too)),$(if $(value DATABASE),,$(error set TRANSPORT and CONNECTION_STRING, or DATABASE)))
	@$(SCRIPTS)/install servers
	cargo build $(WORKSPACE) $(TESTING) --bin audit-worker
	cargo test $(WORKSPACE) --test worker -- --nocapture $(if $(value TRANSPORT),given::the_transport) $(if $(value DATABASE),given::the_database)

fuzz: ## Fuzz the worker's parsers for five minutes; ARGS go to libFuzzer
	$(SCRIPTS)/fuzz $(ARGS)

bench: ## Measure everything; ARGS=--help lists the parts
	@$(SCRIPTS)/install servers bench
	cargo build --release $(WORKSPACE) --bin audit-worker --bin bench
	"$(TARGET)/release/bench" $(ARGS)
	$(if $(ARGS),,$(MAKE) bench-cluster)

bench-cluster: export AUDITORIUM_NODE = kubelet
bench-cluster: image ## Measure only scaling and the operator, on a disposable cluster
	@$(SCRIPTS)/install servers
	cargo build --release $(WORKSPACE) --bin bench
	$(SCRIPTS)/with-cluster "$(TARGET)/image.tar" "$(TARGET)/release/bench" pods operator

image: ## Write target/image.tar, without Docker
	$(SCRIPTS)/image

dist: ## Write a release into target/dist; REPOSITORY=... says where its image will be
	@$(SCRIPTS)/install helm
	$(SCRIPTS)/dist "$(REPOSITORY)"

generate: ## Rewrite the CRD, the charts' schemas, the OpenAPI document and the references in docs/ from the code
	cargo build $(WORKSPACE) $(TESTING) --bin crdgen
	"$(TARGET)/debug/crdgen"
	AUDITORIUM_GENERATE=1 cargo test $(WORKSPACE) --lib references
	AUDITORIUM_GENERATE=1 cargo test $(WORKSPACE) --test worker names::

# --all-targets leaves out the cluster tests, as they run only when named.
lint: ## Check the Rust, its dependencies, the scripts, the workflow, compose.yaml, the charts, the alerts and the Python
	cargo fmt --all --check
	$(SCRIPTS)/install lint helm >&2 | cargo clippy $(WORKSPACE) --all-targets -- --deny warnings
	cargo clippy $(WORKSPACE) --features auditorium-tests/fuzz --test cluster --bin fuzz -- --deny warnings
	"$(CACHE)/lint/bin/cargo-deny" --locked check licenses sources
	@if "$(CACHE)/lint/bin/cargo-deny" fetch db 2>/dev/null; then \
	  "$(CACHE)/lint/bin/cargo-deny" --locked check --disable-fetch advisories; \
	else \
	  echo "lint: the RustSec database cannot be fetched, so advisories are not checked"; \
	fi
	"$(CACHE)/lint/bin/shellcheck" .ci/run $(filter-out %.py,$(wildcard $(SCRIPTS)/*))
	"$(CACHE)/lint/bin/actionlint" -shellcheck "$(CACHE)/lint/bin/shellcheck" .github/workflows/*
	"$(CACHE)/compose/bin/docker-compose" config --quiet
	"$(CACHE)/helm/bin/helm" lint --strict charts/*
	"$(CACHE)/promtool/usr/bin/promtool" test rules charts/auditorium/monitoring/alerts.test.yaml
	"$(CACHE)/python-lint/bin/ruff" check tests
	"$(CACHE)/python-lint/bin/ruff" format --check tests
	"$(CACHE)/python-lint/bin/mypy" --strict tests/bench/*.py tests/compose/*.py tests/fuzz/*.py tests/node/*.py $(SCRIPTS)/*.py
	"$(CACHE)/python-lint/bin/mypy" --strict tests/stand-ins/sql-server/*.py
	"$(CACHE)/biome/bin/biome" lint --error-on-warnings tests/stand-ins tests/browser $(ASSETS)
	PATH="$(CACHE)/typescript/bin:$$PATH" tsc --allowJs --checkJs --strict --noUncheckedIndexedAccess --noEmit --target es2022 --module es2022 $(ASSETS)/*.js
	cc -Wall -Wextra -Werror -fsyntax-only tests/node/preload.c
