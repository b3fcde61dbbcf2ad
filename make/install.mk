# `make install` copies the module, the libraries, the header, moonflow.pc and the LuaLS definitions
# under $(DESTDIR)$(PREFIX). The rockspec uses `install-module` and `install-types` alone.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MODULEDIR ?= $(PREFIX)/lib/lua/5.1
TYPESDIR ?= $(PREFIX)/share/moonflow/types

staged = $(call quote,$(DESTDIR)$(1))

.PHONY: install install-module install-libraries install-types

install: install-module install-libraries install-types

install-module: $(BUILD)/moonflow.so
	install -D -m 755 -t $(call staged,$(MODULEDIR)) $<

install-libraries: $(BUILD)/libmoonflow.a $(BUILD)/$(SONAME)
	install -D -m 644 -t $(call staged,$(INCLUDEDIR)) src/moonflow.h
	install -D -m 644 -t $(call staged,$(LIBDIR)) $(BUILD)/libmoonflow.a
	install -m 755 $(BUILD)/$(SONAME) $(call staged,$(LIBDIR)/libmoonflow.so.$(VERSION))
	ln -sf libmoonflow.so.$(VERSION) $(call staged,$(LIBDIR)/$(SONAME))
	ln -sf $(SONAME) $(call staged,$(LIBDIR)/libmoonflow.so)
	printf '%s\n' $(call quote,prefix=$(PREFIX)) $(call quote,libdir=$(LIBDIR)) \
		$(call quote,includedir=$(INCLUDEDIR)) '' 'Name: Moonflow' \
		'Description: Runs CUDA work from plain sequential Lua or C' 'Version: $(VERSION)' \
		'Cflags: -I"$${includedir}"' 'Libs: -L"$${libdir}" -lmoonflow' 'Libs.private: $(MF_LIBS)' | \
		install -D -m 644 /dev/stdin $(call staged,$(LIBDIR)/pkgconfig/moonflow.pc)

install-types:
	for file in $$(cd types && find . -name '*.lua'); do \
		install -D -m 644 types/$$file $(call staged,$(TYPESDIR))/$$file || exit; \
	done
