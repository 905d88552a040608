PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A pytest -k expression, such as "cuda11.2 or rocm5.2".
VARIANTS ?= cpu-ucx
ENGINE ?= bwrap
TARGETS ?= elf dwarf ar gpu slim packages wrappers modules logs results spack yaml
SECONDS_EACH ?= 600

.PHONY: demo test test-engines test-install test-real test-gpu benchmarks fuzz lint docs engine

demo: $(VENV)/installed engine
	$(BIN)/mpiaudit build --variant cpu-ucx

test: lint engine
	@scripts/system-packages gcc:gcc readelf:binutils /usr/include/stdio.h:libc6-dev \
		dpkg-deb:dpkg rpmbuild:rpm ssh-keygen:openssh-client mpiexec.mpich:mpich \
		/usr/share/doc/libmpich-dev:libmpich-dev chromium:chromium ld.lld:lld patchelf:patchelf \
		aarch64-linux-gnu-ld:binutils-aarch64-linux-gnu /usr/share/lmod/lmod/libexec/lmod:lmod
	$(BIN)/pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal

test-engines: $(VENV)/installed engine
	@scripts/test-engines $(VENV)/engines
	$(BIN)/pytest -m engines

test-install: $(VENV)/installed engine
	$(BIN)/pytest -m installs

test-real: $(VENV)/installed engine
	@[ $(ENGINE) = bwrap ] || scripts/test-engines $(VENV)/engines
	$(BIN)/pytest -m real -k '$(VARIANTS)' --engine $(ENGINE) --capture=no

test-gpu: $(VENV)/installed
	$(BIN)/pytest -m gpu

benchmarks: $(VENV)/installed engine
	$(BIN)/pip install --quiet --editable '.[benchmarks]'
	$(BIN)/python benchmarks/corpus.py
	$(BIN)/python benchmarks/findings.py
	$(BIN)/python benchmarks/loader.py
	$(BIN)/python benchmarks/forecasts.py
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/slimming.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/trees.py
	$(BIN)/python benchmarks/rebuilds.py
	$(BIN)/python benchmarks/kernels.py
	$(BIN)/python benchmarks/nights.py
	$(BIN)/python benchmarks/address_table.py
	$(BIN)/python benchmarks/depth.py

fuzz: $(addprefix fuzz-,$(TARGETS))

fuzz-%: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[fuzz]'
	$(BIN)/python -m fuzz $* --seconds $(SECONDS_EACH)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed
	ids=$$($(BIN)/python scripts/rule_ids.py) && echo "$$ids" > auditor/core/rule_ids.py
	$(BIN)/python scripts/rules_page.py > docs/reference/rules.md
	$(BIN)/mpiaudit schema variant > schemas/variant.schema.json
	$(BIN)/mpiaudit schema audit > schemas/audit.schema.json

engine:
	@scripts/system-packages bwrap:bubblewrap mmdebstrap:mmdebstrap newuidmap:uidmap xz:xz-utils \
		/usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring

$(VENV)/installed: pyproject.toml
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/system-packages python3-venv
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
