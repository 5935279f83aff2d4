PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
REPORTS := accuracy advice trials \
	calibration throughput xeon_simulator model_vs_simulator stacks version_1 \
	neighbours queues loss_and_latency closed_loop planners papers \
	model_speed simulator_speed readers planner_speed

.PHONY: demo test lint figures clean

demo: $(VENV)/.runtime
	$(BIN)/python examples/demo.py

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A report that misses a limit fails the target, but only once all are written.
figures: $(VENV)/.dev
	$(BIN)/pip install --quiet pycachesim
	$(BIN)/python -m validation.stored
	$(BIN)/dcamodel recommend examples/router.toml --budget 1GB/s --plot docs/ring_map.png
	status=0; for report in $(REPORTS) stored; do $(BIN)/python -m validation.$$report || status=1; done; \
		exit $$status

$(VENV)/.runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable ".[dev]"
	touch $(VENV)/.runtime $@

clean:
	rm -rf $(VENV) build dist
