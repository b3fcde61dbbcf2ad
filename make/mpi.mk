# The natives of moonflow.mpi, built and installed where $(MPICC) exists; `MPICC=` leaves them out.
# `make bench-mpi` measures a halo exchange.

MPICC ?= mpicc
MPIRUN ?= mpirun
export MPIRUN

# Debian's openmpi-bin has an mpicc, but no header.
HAVE_MPI := $(and $(MPICC),$(shell $(MPICC) -E -include mpi.h -x c /dev/null >/dev/null 2>&1 && echo yes))
MPI_MODULE := $(BUILD)/moonflow/mpi_native.so

.PHONY: mpi install-mpi bench-mpi

all: mpi
install-module: install-mpi

ifeq ($(HAVE_MPI),)

TIDIED_WITHOUT_MPI := $(addprefix tidy/,$(wildcard src/mpi/*.c bench/mpi/*.c spec/mpi/*.c))
$(TIDIED_WITHOUT_MPI): ;

mpi:
	@echo "No mpicc with mpi.h: building without moonflow.mpi."

bench-mpi:
	@echo "No mpicc with mpi.h: run 'tools/deps libopenmpi-dev openmpi-bin', or set MPICC." >&2; exit 1

else

MPI_COMPILE = $(MPICC) $(MF_CFLAGS) -fopenmp-simd $(CPPFLAGS) $(CFLAGS) $(LDFLAGS)

mpi: $(MPI_MODULE)

# Another MPI rebuilds what links to it, and nothing else.
$(BUILD)/mpi/flags: $(BUILD)/flags FORCE
	@$(call remember,$(MPI_COMPILE))

# `-z nodelete` keeps the handlers that run at exit and in MPI_Finalize.
$(MPI_MODULE): $(wildcard src/mpi/*.[ch]) src/binding/objects/foreign_task.h \
		src/moonflow.h src/base/element_types.h kernels/layout.h $(BUILD)/mpi/flags
	$(call making,MPICC)
	$(MPI_COMPILE) -shared -Wl,-z,nodelete $(filter %.c,$^) -o $@

install-mpi: $(MPI_MODULE)
	$(call installing,$(MODULEDIR)/moonflow/$(<F))
	install -D -m 755 -t $(call staged,$(MODULEDIR)/moonflow) $<

test-programs: $(BUILD)/mpi/host

$(BUILD)/mpi/host: spec/mpi/host.c $(BUILD)/mpi/flags
	$(call making,MPICC)
	$(MPI_COMPILE) $< $(LUAJIT_LIBS) -o $@

MPI_PEERS := $(addprefix $(BUILD)/mpi/halo_,cpu.so $(if $(HAVE_CUDA),cuda.so))

$(BUILD)/mpi/halo_cuda.so: MPI_PEER_LIBS = -L$(CUDA_HOME)/lib64/stubs -lcuda

$(BUILD)/mpi/halo_%.so: bench/mpi/halo_%.c bench/mpi/halo.h $(BUILD)/mpi/flags
	$(call making,MPICC)
	$(MPI_COMPILE) -O3 -march=native -shared $< $(MPI_PEER_LIBS) -o $@

# Open MPI's variables, which other MPIs ignore: containers run as root, and count cores badly.
bench-mpi: $(BUILD)/moonflow.so $(MPI_MODULE) $(MPI_PEERS)
	@OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
		PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe \
		$(MPIRUN) -n 2 $(LUAJIT) bench/mpi/halo.lua $(BUILD)/mpi

# The MPI checker expects each request to be waited for in the function that starts it.
tidy/src/mpi/% tidy/bench/mpi/% tidy/spec/mpi/%: TIDY_FLAGS += -fopenmp-simd \
	$(patsubst -I%,-isystem %,$(filter -I%,$(shell $(MPICC) -show)))
tidy/src/mpi/%: TIDY_OPTIONS = --checks=-clang-analyzer-optin.mpi.MPI-Checker

ifeq ($(HAVE_CUDA),)
tidy/bench/mpi/halo_cuda.c: ;
endif

endif
