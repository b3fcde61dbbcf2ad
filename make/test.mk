# `make test` runs every spec under LuaJIT; `make test SPECS=spec/mtx_spec.lua` runs some.
# Programs that the specs start are prerequisites of `test-programs`.

.PHONY: test test-programs embed

test: all test-programs
	@$(LUAJIT) spec/support/runner.lua $(SPECS)

test-programs: $(BUILD)/examples/embed

embed: $(BUILD)/examples/embed
	@$< examples/embed

$(BUILD)/examples/embed: $(wildcard examples/embed/*.[ch]) $(BUILD)/libmoonflow.a
	@mkdir -p $(@D)
	$(COMPILE) $(LDFLAGS) $(filter %.c %.a,$^) $(LUAJIT_LIBS) $(MF_LIBS) -o $@
