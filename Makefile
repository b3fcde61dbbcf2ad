# `make` builds the module and the libraries under $(BUILD), and installs nothing.
# docs/install.md lists the other targets and the variables.

BUILD ?= build
CFLAGS ?= -O2 -g
OBJCOPY ?= objcopy
LUAJIT ?= luajit

VERSION := $(shell sed -n 's/^.define MF_VERSION "\(.*\)"/\1/p' src/moonflow.h)
SONAME := libmoonflow.so.$(firstword $(subst ., ,$(VERSION)))

# One word for the shell, whatever the text holds.
quote = '$(subst ','\'',$(1))'

# A recipe prints one short line, or its commands under `V=1`, or nothing under `make -s`.
ifneq ($(V),1)
.SILENT:
say = $(if $(findstring s,$(firstword -$(MAKEFLAGS))),,$(info $(1) $(2)))
endif

# Starts the recipe of a file: names the step, and makes the file's folder.
making = $(call say,$(1),$@)@mkdir -p $(@D)

# ---- What this machine has ----

ifndef CUDA_HOME
CUDA_HOME := $(patsubst %/bin/nvcc,%,$(or $(shell command -v nvcc),/usr/local/cuda/bin/nvcc))
endif
# As cuda.h writes it: 12040 is 12.4, the oldest that the CUDA back end compiles with.
CUDA_VERSION := $(and $(wildcard $(CUDA_HOME)/include/nvrtc.h),$(shell \
	sed -n 's/^.define CUDA_VERSION  *\([0-9]*\).*/\1/p' $(CUDA_HOME)/include/cuda.h 2>/dev/null))
HAVE_CUDA := $(shell [ 0$(CUDA_VERSION) -ge 12040 ] && echo yes)
ifeq ($(CUDA_VERSION),)
WHY_NO_CUDA = No CUDA Toolkit in $(CUDA_HOME)
else
WHY_NO_CUDA = The CUDA headers in $(CUDA_HOME) are $$(($(CUDA_VERSION) / 1000)).$$(($(CUDA_VERSION) \
	% 1000 / 10)), and a GPU needs 12.4 or later (set CUDA_HOME)
endif

# LuaRocks passes LUA_INCDIR, which may be PUC Lua's. The last resort is where `make deps` puts it.
ifndef LUAJIT_INCDIR
LUAJIT_GUESSES := $(LUA_INCDIR) $(shell pkg-config --variable=includedir luajit 2>/dev/null) \
	/usr/local/include/luajit-2.1
LUAJIT_INCDIR := $(patsubst %/luajit.h,%,$(firstword \
	$(wildcard $(LUAJIT_GUESSES:%=%/luajit.h)) /usr/include/luajit-2.1/luajit.h))
endif

# Only host programs link to LuaJIT. The module and the libraries use the one in the process.
LUAJIT_LIBS := $(foreach dir,$(abspath $(LUAJIT_LIBDIR)),-L$(dir) -Wl,-rpath,$(dir)) -lluajit-5.1

# ---- The library ----

SOURCES := $(filter-out src/mpi/% $(if $(HAVE_CUDA),,src/cuda/%), \
	$(sort $(shell find src -name '*.c' ! -name '.*')))
EMBEDDED := $(sort $(shell find kernels lua -type f ! -name '.*' ! -name '*~'))
OBJECTS := $(SOURCES:src/%.c=$(BUILD)/obj/%.o)
WEAK_OBJECTS := $(OBJECTS:$(BUILD)/obj/binding/%=$(BUILD)/obj/weak/%)

MF_CFLAGS := -std=c11 -D_GNU_SOURCE -Wall -Wextra -fPIC -fvisibility=hidden -fno-plt \
	-fno-semantic-interposition -pthread -Isrc \
	-isystem $(LUAJIT_INCDIR) \
	$(if $(HAVE_CUDA),-DMF_WITH_CUDA -DMF_CUDA_HOME='"$(CUDA_HOME)"' -isystem $(CUDA_HOME)/include)
MF_LIBS := -pthread -ldl -lm
COMPILE = $(CC) $(MF_CFLAGS) $(CPPFLAGS) $(CFLAGS)

# `-z nodelete` pins the library, whose threads outlive any lua_State.
LINK_SHARED = $(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete,-Bsymbolic-functions

.PHONY: all clean deps run FORCE
.DELETE_ON_ERROR:

all: $(BUILD)/moonflow.so $(BUILD)/libmoonflow.a $(BUILD)/libmoonflow.so

# Writes a text to the target only if it differs, so that new flags or a removed source rebuild.
remember = mkdir -p $(@D) && text=$(call quote,$(1)) && \
	{ [ -f $@ ] && [ "$$(cat $@)" = "$$text" ] || printf '%s\n' "$$text" >$@; }

$(BUILD)/flags: FORCE | $(filter deps,$(MAKECMDGOALS))
	@[ -f $(LUAJIT_INCDIR)/luajit.h ] || { \
		echo "No luajit.h in $(LUAJIT_INCDIR): run 'make deps', or set LUAJIT_INCDIR." >&2; exit 1; }
	@$(if $(HAVE_CUDA),,echo "$(WHY_NO_CUDA): building the CPU back end alone.")
	@$(call remember,$(COMPILE) $(LDFLAGS))

$(BUILD)/sources: FORCE
	@$(call remember,$(SOURCES) $(EMBEDDED))

$(BUILD)/obj/%.o: src/%.c $(BUILD)/flags
	$(call making,CC)
	$(COMPILE) -MMD -MP -c $< -o $@

# Link-time optimisation cannot see the table, which is written in assembly.
comma := ,
$(BUILD)/obj/base/embedded.o: $(EMBEDDED) $(BUILD)/sources
$(BUILD)/obj/base/embedded.o tidy/src/base/embedded.c: private MF_CFLAGS += -fno-lto \
	-DMF_EMBEDDED_PATHS='"$(subst $() ,$(comma),$(EMBEDDED))"'

$(BUILD)/moonflow.so: $(WEAK_OBJECTS)
	$(call making,LD)
	$(LINK_SHARED) $^ $(MF_LIBS) -o $@

$(BUILD)/libmoonflow.a: $(OBJECTS)
	$(call making,AR)
	rm -f $@
	$(AR) rcs $@ $^

# The module and the shared library refer to Lua weakly. So a program without Lua links and runs, one
# with Lua never gets a second copy of it, and opening the module can say which Lua it needs.
$(BUILD)/obj/weak/%.o: $(BUILD)/obj/binding/%.o
	@mkdir -p $(@D)
	$(OBJCOPY) --wildcard -W 'lua_*' -W 'luaL_*' -W 'luaJIT_*' -W 'luaopen_*' \
		-W '!luaopen_moonflow*' $< $@

$(BUILD)/$(SONAME): $(WEAK_OBJECTS)
	$(call making,LD)
	$(LINK_SHARED) -Wl,-soname,$(SONAME) $^ $(MF_LIBS) -o $@

$(BUILD)/libmoonflow.so: $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

# ---- Running from the checkout ----

export MOONFLOW_BUILD := $(BUILD)
export LUA_CPATH := $(abspath $(BUILD))/?.so;$(or $(LUA_CPATH),;)

deps:
	@CC=$(call quote,$(CC)) LUAJIT=$(LUAJIT) LUAJIT_INCDIR=$(LUAJIT_INCDIR) tools/deps

run: $(BUILD)/moonflow.so
	$(LUAJIT) examples/cg.lua $(if $(MATRIX),$(call quote,$(MATRIX)))

clean:
	rm -rf $(BUILD)

include $(sort $(wildcard make/*.mk))
-include $(OBJECTS:.o=.d)
