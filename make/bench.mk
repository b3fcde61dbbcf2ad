# `make bench` builds the workers that this machine can run, and runs the benchmark.
# docs/speed.md lists the variables.

NVCC ?= $(CUDA_HOME)/bin/nvcc
PYTHON ?= python3
BENCH_OUT ?= $(BUILD)/bench

# The GPU to compile for. Without one here, the CUDA workers are built only if this is set.
BENCH_ARCH ?= $(if $(wildcard /dev/nvidiactl /dev/dxg),native)

# CUDASTF is part of CCCL, but not of the copy in the CUDA Toolkit.
BENCH_CCCL = $(patsubst %/cuda/experimental/stf.cuh,%,$(firstword $(wildcard \
	$(foreach dir,include/cccl include,$(CCCL_HOME:%=%/$(dir)/cuda/experimental/stf.cuh)))))

BENCH_CUDA = launches arrays libraries programs solvers algorithms driver_start $(if $(BENCH_CCCL),cudastf)
BENCH_OPENMP = openmp openmp_exact openmp_fast
BENCH_WORKERS = $(BENCH_OPENMP) $(if $(and $(BENCH_ARCH),$(wildcard $(NVCC))),$(BENCH_CUDA))
BENCH_HEADERS := $(wildcard bench/*.h bench/*.cu* bench/peers/*.cuh bench/peers/*.hpp)

BENCH_LIBRARIES = -lcusparse -lcublas -Xlinker -rpath,$(CUDA_HOME)/lib64
$(BUILD)/bench/libraries: BENCH_NVCC_FLAGS = $(BENCH_LIBRARIES)
$(BUILD)/bench/programs: BENCH_NVCC_FLAGS = -ftz=true $(BENCH_LIBRARIES)
$(BUILD)/bench/algorithms: BENCH_NVCC_FLAGS = -lcufft -Xlinker -rpath,$(CUDA_HOME)/lib64
$(BUILD)/bench/solvers: BENCH_NVCC_FLAGS = -ftz=true
$(BUILD)/bench/driver_start: BENCH_NVCC_FLAGS = -x c++ -cudart none
$(BUILD)/bench/cudastf: BENCH_NVCC_FLAGS = -I$(BENCH_CCCL) --expt-relaxed-constexpr --extended-lambda

$(BUILD)/bench/%: bench/peers/%.cu $(BENCH_HEADERS)
	$(call making,NVCC)
	$(NVCC) -std=c++17 -O3 -DNDEBUG -arch=$(BENCH_ARCH) $< $(BENCH_NVCC_FLAGS) \
		-L$(CUDA_HOME)/lib64/stubs -lcuda -Xlinker -s -o $@

# The flags that match exact and fast arithmetic. Both keep infinities and NaN.
$(BUILD)/bench/openmp_exact: BENCH_MATH = -fno-math-errno -fno-trapping-math -ffp-contract=off
$(BUILD)/bench/openmp_fast: BENCH_MATH = -ffast-math -fno-finite-math-only

$(BUILD)/bench/openmp: bench/peers/openmp.cpp
$(BUILD)/bench/openmp_exact $(BUILD)/bench/openmp_fast: bench/peers/openmp_programs.cpp
$(BENCH_OPENMP:%=$(BUILD)/bench/%): $(BENCH_HEADERS)
	$(call making,CXX)
	$(CXX) -std=c++17 -O3 -march=native -fopenmp -Wall -Wextra $(BENCH_MATH) $(filter %.cpp,$^) -o $@

# A worker found in BENCH_PREBUILT is copied instead of compiled.
BENCH_COPIED := $(notdir $(if $(BENCH_PREBUILT),$(wildcard $(BENCH_PREBUILT)/*)))
$(BENCH_COPIED:%=$(BUILD)/bench/%): $(BUILD)/bench/%: $(BENCH_PREBUILT)/%
	$(call making,COPY)
	install -m 755 $< $@

.PHONY: bench bench-workers

bench-workers: $(addprefix $(BUILD)/bench/,$(sort $(BENCH_WORKERS) $(BENCH_COPIED)))

# A worker that does not build costs its own rows and no others.
bench: $(BUILD)/moonflow.so
	-@$(MAKE) --no-print-directory --keep-going bench-workers
	@mkdir -p $(call quote,$(BENCH_OUT))
	$(LUAJIT) bench/run.lua --programs=$(BUILD)/bench --out=$(call quote,$(BENCH_OUT)) \
		--python=$(call quote,$(PYTHON)) $(BENCH_FLAGS) $(foreach case,$(CASES),$(call quote,$(case)))
