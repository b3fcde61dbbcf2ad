# The C host that the specs start, and three more builds of everything, each in a folder of $(BUILD):
#   testing   with the hooks that inject faults and drop edges
#   address   the same, under AddressSanitizer, LeakSanitizer and UndefinedBehaviorSanitizer
#   thread    the same, under ThreadSanitizer
# A sanitized build is left out under SANITIZE=0, and where its runtime is missing or cannot start.

SANITIZE ?= 1
export SANITIZE

HOST_OBJECTS := $(patsubst spec/%.c,$(BUILD)/obj/spec/%.o,$(wildcard spec/host/*.c))

SANITIZER_address := -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZER_thread := -fsanitize=thread

.PHONY: testing sanitized-address sanitized-thread

test-programs: $(BUILD)/host testing
ifneq ($(SANITIZE),0)
test-programs: sanitized-address sanitized-thread
endif

$(BUILD)/obj/spec/%.o: spec/%.c $(BUILD)/flags
	$(call making,CC)
	$(COMPILE) -MMD -MP -c $< -o $@

$(BUILD)/host: $(HOST_OBJECTS) $(BUILD)/libmoonflow.a
	$(call making,LD)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LUAJIT_LIBS) $(MF_LIBS) -o $@

# variant(FOLDER, MORE FLAGS, FILES)
variant = $(MAKE) --no-print-directory BUILD=$(BUILD)/$(1) \
	CFLAGS=$(call quote,$(CFLAGS) -DMF_TESTING $(2)) $(addprefix $(BUILD)/$(1)/,$(3))

testing:
	+@$(call variant,testing,,moonflow.so host)

sanitized-address sanitized-thread: sanitized-%:
	+@mkdir -p $(BUILD)/$* && \
	if echo 'int main(void) { return 0; }' | \
		$(CC) $(SANITIZER_$*) -x c - -o $(BUILD)/$*/probe 2>/dev/null && $(BUILD)/$*/probe 2>/dev/null; \
	then $(call variant,$*,-O1 -fno-omit-frame-pointer $(SANITIZER_$*),host); \
	else rm -f $(BUILD)/$*/host; fi

tidy/spec/host/%: TIDY_FLAGS += -DMF_TESTING

-include $(HOST_OBJECTS:.o=.d)
