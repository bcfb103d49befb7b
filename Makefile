PYTHON ?= python3
BIN := .venv/bin

ENGINE ?= docker
IMAGES ?= inspection coordinator plant
VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' fedinspect/__init__.py)

.PHONY: demo test lint install images test-containers test-install

demo: install
	$(BIN)/fedinspect demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# podman keeps a health check only in Docker's image format.
images:
	for image in $(IMAGES); do \
		BUILDAH_FORMAT=docker $(ENGINE) build --file docker/Dockerfile --target $$image \
			$(if $(BASE),--build-arg BASE=$(BASE)) $(if $(TORCH),--build-arg TORCH=$(TORCH)) \
			--tag fedinspect-$$image --tag fedinspect-$$image:$(VERSION) . || exit; \
	done

test-containers: install images
	$(BIN)/pytest tests/containers/images.py

test-install: install
	$(BIN)/pytest tests/install/fresh.py

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
