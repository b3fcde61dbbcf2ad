# `make lint` checks all code, tests too; only the type check leaves the tests out.
# `make tidy/src/base/text.c` runs clang-tidy on one file.

CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
LUACHECK ?= luacheck
LUALS ?= lua-language-server

NATIVE_FILES := $(sort $(shell find src kernels spec examples bench -type f \
	\( -name '*.[ch]' -o -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh' \)))
TIDIED := $(filter-out $(if $(HAVE_CUDA),,src/cuda/%),$(filter %.c %.cpp,$(NATIVE_FILES))) \
	kernels/lua.cuh

# A part that needs more adds to this, as in `tidy/src/mpi/%: TIDY_FLAGS += ...`.
TIDY_FLAGS = $(MF_CFLAGS)
tidy/%.cpp: TIDY_FLAGS = -std=c++17 -Wall -Wextra

# Device code is checked as the CPU back end compiles it. It mirrors CUDA's own declarations, from
# headers alone, and its macros take types. Debian's clang cannot parse the .cu files' CUDA headers.
tidy/kernels/lua.cuh: TIDY_FLAGS = -x c++ -std=c++17 -DMF_CPU -Wno-inline-new-delete \
	-include kernels/cpu/prelude.h -include kernels/range.cuh
tidy/kernels/lua.cuh: TIDY_OPTIONS = \
	--checks=-bugprone-macro-parentheses,-misc-definitions-in-headers,-cert-err58-cpp

.PHONY: lint lint-format lint-layers lint-tidy lint-lua lint-types

lint: lint-format lint-layers lint-lua lint-types lint-tidy

lint-format:
	$(CLANG_FORMAT) --dry-run --Werror $(NATIVE_FILES)

lint-layers: $(OBJECTS)
	tools/check-layers $(BUILD)/obj $^

lint-tidy: $(TIDIED:%=tidy/%)

tidy/%: FORCE
	$(call say,TIDY,$*)
	CLANG_TIDY=$(CLANG_TIDY) tools/tidy $* $(call quote,$(TIDY_OPTIONS)) $(TIDY_FLAGS)

lint-lua:
	$(LUACHECK) --quiet .

lint-types:
	$(LUALS) --check=. --checklevel=Warning --configpath=$(CURDIR)/.luarc.json \
		--logpath=$(abspath $(BUILD))/luals/log --metapath=$(abspath $(BUILD))/luals/meta
