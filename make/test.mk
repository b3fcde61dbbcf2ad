# `make test` runs every spec under LuaJIT; `make test SPECS=spec/files/mtx_spec.lua` runs some.
# Programs that the specs start are prerequisites of `test-programs`.

.PHONY: test test-programs embed

test: all test-programs
	$(LUAJIT) spec/support/runner.lua $(SPECS)

test-programs: $(BUILD)/examples/embed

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

$(BUILD)/examples/embed: $(wildcard examples/embed/*.[ch]) $(BUILD)/libmoonflow.a
	$(call making,CC)
	$(COMPILE) $(LDFLAGS) $(filter %.c %.a,$^) $(LUAJIT_LIBS) $(MF_LIBS) -o $@
