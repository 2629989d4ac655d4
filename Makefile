# Every target installs what it lacks first. PRESET is release, asan, tsan or conda.
PRESET ?= release
SEED ?= 1
SECONDS ?= 600
REQUESTS ?= 100000
PREFIX ?= /usr/local
BUILD := $(if $(filter release,$(PRESET)),build,build-$(PRESET))

.PHONY: build run test gate gate-baseline test-interop lint format benchmark benchmark-engine \
	benchmark-load campaign soak soak-engine fuzz bundle package gpu-check install clean \
	configure everything
.NOTPARALLEL:

build: configure
	@cmake --build --preset $(PRESET) --target llmbench

run: build
	$(BUILD)/bin/llmbench run scenarios/concurrency.yaml

test: everything
	ctest --preset $(PRESET) --parallel $(shell nproc)

gate: build
	.ci/gate check $(BUILD)

gate-baseline: build
	.ci/gate renew $(BUILD)

test-interop: everything
	@.ci/python-env interop
	@.ci/python-env oldest
	@.ci/python-env perfetto
	@.ci/python-env triton
	@.ci/python-env llama
	@.ci/install-packages namespaces
	@.ci/install-packages browser
	LLMBENCH_BUILD_DIR=$(BUILD) .cache/python-interop/bin/python -m pytest tests/interop

lint: configure
	@.ci/lint check $(BUILD)

format:
	@.ci/lint fix

benchmark: everything
	$(BUILD)/tests/benchmarks/tracer_benchmark
	$(BUILD)/tests/benchmarks/tracing_cost
	$(BUILD)/tests/benchmarks/postmortem_traces
	python3 tests/benchmarks/postmortem_logs.py $(BUILD)/bin/llmbench
	tests/benchmarks/gate_on_real_runs $(BUILD)/bin/llmbench
	@.ci/python-env interop
	.cache/python-interop/bin/python tests/benchmarks/torch_hook_cost.py $(BUILD)/bin/llmbench
	.cache/python-interop/bin/python tests/benchmarks/postmortem_dumps.py $(BUILD)/bin/llmbench

benchmark-load: configure
	@cmake --build --preset $(PRESET) --target llmbench load_server
	@for peer in vllm aiperf guidellm; do .ci/python-env $$peer || echo "cannot install $$peer" >&2; done
	python3 tests/benchmarks/load_accuracy.py $(BUILD)

benchmark-engine: configure
	@cmake --build --preset $(PRESET) --target llmbench engine_bandwidth
	@.ci/python-env llama
	python3 tests/benchmarks/engine_speed.py $(BUILD) $(if $(GGML_CPU),--ggml-cpu "$(GGML_CPU)")

soak: build
	python3 tests/benchmarks/soak.py $(BUILD)/bin/llmbench

soak-engine: build
	python3 tests/benchmarks/serving_soak.py $(BUILD)/bin/llmbench $(REQUESTS)

campaign: everything
	$(BUILD)/tests/campaign/campaign $(SEED) 210 100

fuzz:
	.ci/fuzz $(SECONDS)

bundle: build
	rm -rf $(BUILD)/bundle
	tools/llmbench/bundle.sh $(BUILD) $(BUILD)/bundle

package: build
	@tools/llmbench/package.sh $(BUILD)

gpu-check: configure
	@cmake --build --preset $(PRESET) --target gpu-check

install: build
	cmake --install $(BUILD) --prefix "$(PREFIX)"

clean:
	rm -rf build build-asan build-conda build-fuzz build-tsan

everything: configure
	@cmake --build --preset $(PRESET)

configure:
	@test $(PRESET) = conda || .ci/install-packages build
	@test -f $(BUILD)/build.ninja || cmake --preset $(PRESET)
