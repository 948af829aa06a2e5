PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := "$(BIN)/python" -m pip

TORCH := torch==2.13.0
TRITON := triton==3.6.0
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
INSTALLED := $(VENV)/.installed
PY_FEAT_VENV ?= .venv-py-feat
NEWEST_PYTHON ?= 3.13
NEWEST_VENV ?= .venv-newest
NEWEST_BIN := $(abspath $(NEWEST_VENV))/bin
CONDA ?= micromamba

.PHONY: demo test test-slow test-newest test-py-feat lint examples install

demo: examples
	"$(BIN)/animate" examples/source.jpg examples/voice.ogg -o examples/demo.mp4 --overwrite

test: examples
	"$(BIN)/python" -m pytest -m "not slow"

test-slow: examples
	"$(BIN)/python" -m pytest -m slow

# A user's install on the newest supported Python, which resolves to newer dependencies than the oldest can have.
test-newest: examples $(NEWEST_VENV)/.created
	rm -rf build/lib && mkdir -p build
	"$(NEWEST_BIN)/python" -m pip install --quiet --no-compile --upgrade . pytest ffmpeg-python
	"$(NEWEST_BIN)/animate" doctor
	"$(NEWEST_BIN)/animate" examples/source.jpg examples/driver.mp4 --end 2 -o build/newest.mp4 --overwrite
	"$(NEWEST_BIN)/python" -m pytest tests/test_media_*.py

# conda-forge gives the interpreter, and a torch without gigabytes of CUDA libraries.
$(NEWEST_VENV)/.created: setup.cfg
	@command -v $(CONDA) >/dev/null || { echo "This needs micromamba, or CONDA=conda or CONDA=mamba." >&2; exit 1; }
	$(CONDA) create --quiet --yes --prefix "$(abspath $(NEWEST_VENV))" --override-channels --channel conda-forge \
		python=$(NEWEST_PYTHON) pytorch-cpu pip
	touch $@

# py-feat needs torchvision, which does not load beside the torch above, so it has an environment of its own (6 GB).
test-py-feat: $(PY_FEAT_VENV)/.installed
	"$(PY_FEAT_VENV)/bin/python" -c "import feat"
	"$(PY_FEAT_VENV)/bin/python" -m pytest tests/test_py_feat.py

$(PY_FEAT_VENV)/.installed: setup.cfg
	$(PYTHON) -m venv "$(PY_FEAT_VENV)"
	"$(PY_FEAT_VENV)/bin/python" -m pip install --no-compile torch==2.14.1 torchvision==0.29.1 py-feat==2.1.5 \
		pytest ffmpeg-python --editable ".[py-feat]"
	touch $@

# mypy does not follow setup.cfg's package_dir, so it checks an installed copy.
lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	rm -rf build/lib build/typecheck
	$(PIP) install --quiet --no-deps --no-build-isolation --target build/typecheck .
	cd build/typecheck && "$(BIN)/mypy" --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p animator

examples: install
	"$(BIN)/python" tools/fetch_examples.py

install: $(INSTALLED)

# On Linux the default torch wheel brings gigabytes of CUDA libraries. The CPU index gives torch alone, as it
# lacks current releases of torch's dependencies; where it is out of reach, the default wheel is used after all.
$(INSTALLED): setup.cfg
	test -x "$(BIN)/python" || $(PYTHON) -m venv "$(VENV)"
	nvidia-smi -L >/dev/null 2>&1 || \
		$(PIP) install --quiet --no-deps --retries 0 --timeout 10 --index-url $(TORCH_CPU_INDEX) $(TORCH) || true
	$(PIP) install $(TORCH)
	$(PIP) install --editable ".[dev]"
	# For its adapter's tests. Its dependencies are here already, but for a second OpenCV.
	$(PIP) install --no-deps face-alignment==1.5.0
	# For the GPU kernels' tests, in its interpreter. A CUDA build of torch has brought its own, and it is for Linux only.
	"$(BIN)/python" -c "import triton" 2>/dev/null || $(PIP) install --no-deps "$(TRITON); sys_platform == 'linux'"
	touch $@
