# Both `make run` and `make test` set up .venv first. Pass overrides as ARGS="dataset=adult".
ARGS ?= dataset=compas lambda_nawb=0.5
BIN := .venv/bin
UV := $(or $(shell command -v uv),$(CURDIR)/.uv/bin/uv)
INSTALL := "$(UV)" pip install --quiet --constraint constraints.txt
# Without bytecode, every process would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-all test-wheel lint uv

run: .venv/.installed
	$(BIN)/python train.py $(ARGS)

PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadgroup

test: .venv/.installed-dev
	$(PYTEST) -m "not slow"

test-all: .venv/.installed-dev
	$(PYTEST)

# The main job from an installed wheel, on the latest Python and outside the checkout.
test-wheel: | uv
	directory=$$(mktemp -d) && trap 'rm -rf "$$directory"' EXIT \
	&& "$(UV)" build --quiet --wheel --out-dir "$$directory" \
	&& "$(UV)" venv --quiet --no-project --python 3.15 "$$directory/venv" \
	&& $(INSTALL) --python "$$directory/venv" "$$directory"/*.whl \
	&& cd "$$directory" && venv/bin/fairtrain train $(ARGS) output_dir=run && test -s run/report.html

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

uv:
	@test -x "$(UV)" || { python3 -m venv .uv && .uv/bin/python -m pip install --quiet uv; }

.venv/.created: .python-version | uv
	"$(UV)" venv --quiet --clear .venv
	touch $@

.venv/.installed: pyproject.toml constraints.txt .venv/.created
	$(INSTALL) --python .venv --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt .venv/.created
	$(INSTALL) --python .venv --editable ".[dev]"
	touch $@ .venv/.installed
