# `make test` runs every spec under LuaJIT; `make test SPECS=spec/mtx_spec.lua` runs some.
# Programs that the specs start are prerequisites of `test-programs`.

.PHONY: test test-programs

test: all test-programs
	@$(LUAJIT) spec/support/runner.lua $(SPECS)

test-programs: $(if $(wildcard src/core/context.c),$(BUILD)/examples/embed)

$(BUILD)/examples/embed: $(wildcard examples/embed/*.[ch]) $(BUILD)/libmoonflow.a
	@mkdir -p $(@D)
	$(COMPILE) $(LDFLAGS) $(filter %.c %.a,$^) $(LUAJIT_LIBS) $(MF_LIBS) -o $@
