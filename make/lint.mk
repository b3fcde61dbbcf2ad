# `make lint` checks all code, tests too; only the type check leaves the tests out.
# `make tidy/src/base/text.c` runs clang-tidy on one file.

CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
LUACHECK ?= luacheck
LUALS ?= lua-language-server

NATIVE_FILES := $(sort $(shell find src kernels spec examples bench -type f \
	\( -name '*.[ch]' -o -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh' \)))
TIDIED := $(filter-out $(if $(HAVE_CUDA),,src/cuda/%),$(filter %.c,$(NATIVE_FILES)))

# A part that needs more adds to this, as in `tidy/src/mpi/%: TIDY_FLAGS += ...`.
TIDY_FLAGS = $(MF_CFLAGS)

.PHONY: lint lint-format lint-tidy lint-lua lint-types

lint: lint-format lint-lua lint-types lint-tidy

lint-format:
	@$(CLANG_FORMAT) --dry-run --Werror $(NATIVE_FILES)

lint-tidy: $(TIDIED:%=tidy/%)

# The report is shown only on failure: a clean run still counts the warnings in system headers.
tidy/%: FORCE
	@report=$$($(CLANG_TIDY) --quiet $* -- $(TIDY_FLAGS) 2>&1) || { printf '%s\n' "$$report"; exit 1; }

lint-lua:
	@$(LUACHECK) --quiet .

lint-types:
	@$(LUALS) --check=. --checklevel=Warning --configpath=$(CURDIR)/.luarc.json \
		--logpath=$(abspath $(BUILD))/luals/log --metapath=$(abspath $(BUILD))/luals/meta
