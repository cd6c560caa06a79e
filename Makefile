PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# PARACOUNT_DATA names the folder of real images, and PEERS the one with CellProfiler's installer and pipeline.

.PHONY: demo test test-slow docs wheel gpu lint bench leishmania-model malaria-model

demo: $(VENV)/.product
	$(BIN)/paracount demo -o demo

test: $(VENV)/.dev
	$(BIN)/pytest -m 'not gpu and not slow' --numprocesses auto --maxprocesses 4 --dist loadfile

# Clusters, browsers, training, killed runs and the manual's examples.
test-slow: $(VENV)/.dev
	$(BIN)/pytest -m 'not gpu and slow' --numprocesses auto --maxprocesses 2 --dist loadfile

# The table of options and the drawing of the graph. The drawing needs Graphviz's `dot`.
docs: $(VENV)/.dev
	$(BIN)/python docs/generate.py

# Builds dist/, then tries the wheel in a clean, read-only environment outside the checkout.
wheel: $(VENV)/.dev
	rm -rf dist
	$(BIN)/python -m build --quiet
	$(BIN)/python tests/check_install.py dist/*.whl --constraint constraints.txt

# Fails if there is no GPU. GPU_PYTHON names an environment that already has everything, or CUDA=cuda12 another extra.
CUDA ?= cuda13
GPU_PYTHON ?= .venv-gpu/bin/python
gpu: $(filter .venv-gpu/%,$(GPU_PYTHON))
	$(GPU_PYTHON) benchmarks/gpu.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python benchmarks/run.py $(if $(PEERS),--peers $(PEERS))

# PyTorch pins its own CUDA libraries, so the constraints do not apply here.
leishmania-model malaria-model: %-model: $(VENV)/.product
	$(BIN)/pip install --quiet --editable '.[models]'
	$(BIN)/python models/build_$*.py $(or $(PARACOUNT_DATA),$(error set PARACOUNT_DATA)) --folds build/$*-folds

$(VENV)/.product: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.product
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# RAPIDS pins its own versions, so the constraints do not apply here.
.venv-gpu/bin/python: pyproject.toml
	$(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/pip install --quiet --editable '.[$(CUDA)]' pytest hypothesis scikit-image
