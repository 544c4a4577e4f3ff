PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
INSTALLED_FOR_DEMO := $(VENV)/.installed-for-demo
BENCHMARKS ?= kernels builds overheads rebuilds scheduling segments splitting report review rnnt_loss \
	long_recording compressed_tars exports corpus_steps quality wrong_transcripts check_text transcribe non_speech \
	books long_books dedupe speakers podcast alignment model_batches codec loading augmenting digit_classifier \
	whisper_fine_tuning large_loader

# glibc would otherwise hand each large tensor back to the kernel, and fault the next one in again.
KEEP_MEMORY := glibc.malloc.mmap_threshold=0x40000000:glibc.malloc.trim_threshold=0x40000000
# pytest would otherwise rewrite the source of every library that has a plugin, in each process.
PLUGINS := --disable-plugin-autoload -p xdist.plugin -p _hypothesis_pytestplugin
PYTEST := GLIBC_TUNABLES=$(KEEP_MEMORY) $(BIN)/pytest $(PLUGINS) --dist loadgroup --no-loadscope-reorder

.PHONY: demo quick test lint bench peers gpu-wheels docs versions

demo: $(INSTALLED_FOR_DEMO)
	$(BIN)/speechbuild build recipes/demo.yaml

# Leaves out the slow files that tests/conftest.py lists.
quick: $(INSTALLED)
	$(PYTEST) --numprocesses 2 --quick

# Three processes keep two cores busy, since the slow tests often wait for other processes.
test: $(INSTALLED)
	$(PYTEST) --numprocesses 3

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Runs the benchmarks one at a time, and goes on after one that fails.
bench: $(INSTALLED) peers
	SPEECHBUILD_EXAMPLES=100 $(BIN)/pytest tests/engine/test_state_machine.py --hypothesis-seed=$$(date +%s)
	SPEECHBUILD_EXAMPLES=40 $(BIN)/pytest tests/plugins/rnnt_loss/test_gpu_kernels.py -k simulator
	@for name in $(BENCHMARKS); do \
		echo "== $$name"; $(BIN)/python -m benchmarks.$$name || failed="$$failed $$name"; \
	done; [ -z "$$failed" ] || { echo "Failed:$$failed"; exit 1; }

# The peers that use librosa 1.x, which needs Python 3.12 or later.
PEER_PYTHON ?= python3.12
export PEER_VENV ?= build/peers
peers:
	$(PEER_PYTHON) -m venv $(PEER_VENV)
	$(PEER_VENV)/bin/python -m pip install 'librosa>=1' datasets kaldi-native-fbank onnxruntime snac \
		torch torchaudio webdataset

# For `python -m benchmarks.gpu --wheels build/wheels`, on an x86-64 machine with no network.
GPU_PYTHON ?= 3.12
gpu-wheels:
	rm -rf build/wheels
	$(PYTHON) -m pip download --no-deps --only-binary=:all: --python-version $(GPU_PYTHON) \
		$(foreach glibc,_2_28 _2_27 _2_17 2014,--platform manylinux$(glibc)_x86_64) \
		--dest build/wheels --requirement benchmarks/gpu/wheels.txt

docs: $(INSTALLED)
	$(BIN)/python -m speechbuild.catalogue.reference > docs/reference/settings.md
	$(BIN)/python -m speechbuild.cli.reference > docs/reference/commands.md

versions: $(INSTALLED)
	$(BIN)/python -m tests.versions.outputs

$(INSTALLED_FOR_DEMO): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable .
	touch $@

$(INSTALLED): pyproject.toml plugins/loudness/pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable '.[dev]' --editable plugins/loudness
	@# The extra `speakers`, without its dependency that needs a compiler.
	$(BIN)/python -m pip install --no-deps resemblyzer==0.1.4
	touch $@ $(INSTALLED_FOR_DEMO)
