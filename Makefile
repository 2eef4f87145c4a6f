PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOCK := uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

# For `make release`. The builder can also be podman or buildah.
BUILDER ?= docker
HELM ?= helm
IMAGE ?= readygate
DIST ?= dist
VERSION = $(shell $(BIN)/python -c 'from sidecar.base.version import __version__; print(__version__)')

.PHONY: demo test lint e2e bench soak release generate lock

demo: $(VENV)/demo.installed
	@$(BIN)/python -m tests.demo

test: lint
	$(BIN)/python -m tests.lab.tools
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lint: $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

e2e: $(VENV)/test.installed
	tests/lab/with-cluster $(BIN)/python -m pytest tests/e2e $(ARGS)

bench: $(VENV)/test.installed
	tests/lab/with-cluster $(BIN)/python -m tests.bench $(ARGS)

soak: $(VENV)/test.installed
	$(BIN)/python -m tests.soak $(ARGS)

release: $(VENV)/demo.installed
	$(BIN)/python -m scripts.generate --check
	$(BIN)/python -m hatchling build --target wheel --directory $(DIST)
	$(HELM) package manifests/helm/readygate --destination $(DIST)
	$(BUILDER) build $(BUILD_ARGS) --tag $(IMAGE):$(VERSION) .
	$(BUILDER) build $(BUILD_ARGS) --tag $(IMAGE):$(VERSION)-full --target full .

generate: $(VENV)/test.installed
	$(BIN)/python -m scripts.generate

# Needs uv. The other files take their versions from the first, so that what is tested is what ships.
lock:
	$(LOCK) --extra cel pyproject.toml requirements/test.in -o requirements/test.txt
	$(LOCK) -c requirements/test.txt pyproject.toml requirements/demo.in -o requirements/demo.txt
	$(LOCK) -c requirements/test.txt pyproject.toml -o requirements/image.txt
	$(LOCK) -c requirements/test.txt --extra cel pyproject.toml -o requirements/image-cel.txt
	$(LOCK) -c requirements/test.txt requirements/build.in -o requirements/build.txt

$(VENV)/%.installed: requirements/%.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "readygate needs Python 3.11 or newer; set PYTHON")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --require-hashes -r $<
	$(BIN)/pip install --quiet --no-deps --no-build-isolation -e .
	touch $@
