# `make` builds the module and the libraries under $(BUILD), and installs nothing.

BUILD ?= build
CFLAGS ?= -O2 -g
CUDA_HOME ?= $(patsubst %/bin/nvcc,%,$(or $(shell command -v nvcc),/usr/local/cuda/bin/nvcc))
LUAJIT_INCDIR ?= /usr/include/luajit-2.1

HAVE_CUDA := $(and $(wildcard $(CUDA_HOME)/include/cuda.h),$(wildcard $(CUDA_HOME)/include/nvrtc.h))
PARTS := base core core/compile core/passes cpu binding $(if $(HAVE_CUDA),cuda)
SOURCES := $(wildcard $(PARTS:%=src/%/*.c))
EMBEDDED := $(sort $(shell find kernels lua -type f))
OBJECTS := $(SOURCES:src/%.c=$(BUILD)/obj/%.o) $(BUILD)/obj/embedded_files.o

MF_CFLAGS := -std=c11 -D_GNU_SOURCE -Wall -Wextra -fPIC -fvisibility=hidden -pthread -Isrc \
	-isystem $(LUAJIT_INCDIR) \
	$(if $(HAVE_CUDA),-DMF_WITH_CUDA -DMF_CUDA_HOME='"$(CUDA_HOME)"' -isystem $(CUDA_HOME)/include)
MF_LIBS := -pthread -ldl -lm

.PHONY: all clean
all: $(BUILD)/moonflow.so $(BUILD)/libmoonflow.a

$(BUILD)/obj/%.o: src/%.c
	@mkdir -p $(@D)
	$(CC) $(MF_CFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/obj/embedded_files.o: tools/embed $(EMBEDDED)
	@mkdir -p $(@D)
	tools/embed $(EMBEDDED) >$(@:.o=.c)
	$(CC) $(MF_CFLAGS) $(CFLAGS) -c $(@:.o=.c) -o $@

# `-z nodelete` pins the library, whose threads outlive any lua_State.
$(BUILD)/moonflow.so: $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete $^ $(MF_LIBS) -o $@

$(BUILD)/libmoonflow.a: $(OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d)
