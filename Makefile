PYTHON ?= python3
BIN := .venv/bin
DEMO := runs/demo
MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# The tests' many packages install three times as fast with uv.
INSTALL_FAST := $(BIN)/uv pip install --quiet --constraint constraints.txt

# Only the modules that are imported get compiled, and then only once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench gpu-check

demo: .venv/installed
	$(BIN)/selfplay train rae --game kuhn_poker --set steps=144 --out $(DEMO)/player
	$(BIN)/arena tournament --game kuhn_poker --deals 2000 --out $(DEMO)/matches \
		--agent trained=hf:$(DEMO)/player,prompt=brief --agent untrained=hf:$(MODEL),prompt=brief \
		--agent random --agent nash
	$(BIN)/python examples/show_hands.py $(DEMO)/player/final
	@echo "To see the curves and replay the matches: $(BIN)/arena view $(DEMO)"

test: lint .venv/openenv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --max-worker-restart 0
	OMP_NUM_THREADS=1 .venv/openenv/bin/python -m pytest tests/bridges/test_openenv.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers auto
	$(BIN)/lint-imports

bench: .venv/installed-dev
	for name in model_speed reply_speed tournament_scaling game_speed api_throughput \
		leaderboard_speed import_speed viewer_speed busy_machine small_model_speed; do \
		$(BIN)/python -m benchmarks.$$name || exit; done

gpu-check: .venv/installed-dev
	@$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or \
		sys.exit("make gpu-check needs a GPU, and torch finds none.")'
	HF_HUB_OFFLINE=1 $(BIN)/pytest -m cuda
	HF_HUB_OFFLINE=1 $(BIN)/python -m benchmarks.gpu_step
	HF_HUB_OFFLINE=1 $(BIN)/python -m benchmarks.gpu_learning

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# torch comes from pip, whose settings may name the build for this machine.
.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) torch uv
	$(INSTALL_FAST) --python $(BIN)/python --editable '.[dev]'
	touch $@ .venv/installed

# OpenEnv and verifiers need different versions of mcp, so OpenEnv goes on top of the rest.
.venv/openenv/installed: .venv/installed-dev
	$(BIN)/python -m venv --without-pip $(@D)
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$($(@D)/bin/python -c 'import site; print(site.getsitepackages()[0])')/rest.pth"
	$(INSTALL_FAST) --python $(@D)/bin/python openenv
	touch $@
