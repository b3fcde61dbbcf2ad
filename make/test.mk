# `make test` runs every spec under LuaJIT; `make test SPECS=spec/files/mtx_spec.lua` runs some.
# Programs that the specs start are prerequisites of `test-programs`.

.PHONY: test test-programs embed sandbox

test: all test-programs
	$(LUAJIT) spec/support/runner.lua $(SPECS)

test-programs: $(BUILD)/examples/embed $(BUILD)/examples/sandbox

# The specs put this folder on the loader's path to play other machines' drivers.
ifneq ($(HAVE_CUDA),)
test-programs: $(BUILD)/stand-in/libcuda.so.1
else
tidy/spec/support/stand_in_driver.c: ;
endif

$(BUILD)/stand-in/libcuda.so.1: spec/support/stand_in_driver.c $(BUILD)/flags
	$(call making,CC)
	$(COMPILE) $(LDFLAGS) -fvisibility=default -shared $< -o $@

embed: $(BUILD)/examples/embed
	$< examples/embed

SANDBOX := examples/embed/sandbox

sandbox: $(BUILD)/examples/sandbox
	$< 30 $(SANDBOX)/squares.lua 2 $(SANDBOX)/runaway.lua 30 $(SANDBOX)/greedy.lua \
		30 $(SANDBOX)/squares.lua

$(BUILD)/examples/embed: $(wildcard examples/embed/*.[ch])
$(BUILD)/examples/sandbox: $(wildcard $(SANDBOX)/*.[ch])
$(BUILD)/examples/embed $(BUILD)/examples/sandbox: $(BUILD)/libmoonflow.a
	$(call making,CC)
	$(COMPILE) $(LDFLAGS) $(filter %.c,$^) $(filter %.a,$^) $(LUAJIT_LIBS) $(MF_LIBS) -o $@
