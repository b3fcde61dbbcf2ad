# The example that runs a saved graph. It links to no Lua.

test-programs: $(BUILD)/examples/run_saved

$(BUILD)/examples/run_saved: examples/saved/run.c $(BUILD)/libmoonflow.so
	$(call making,CC)
	$(COMPILE) $(LDFLAGS) $< -L$(BUILD) -Wl,-rpath,'$$ORIGIN/..' -lmoonflow -o $@
