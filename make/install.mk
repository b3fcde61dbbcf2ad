# `make install` copies the module, the libraries, the header, the files by which pkg-config and CMake
# find them, the LuaLS definitions and the examples under $(DESTDIR)$(PREFIX). The rockspec uses
# `install-module` and `install-types` alone.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MODULEDIR ?= $(PREFIX)/lib/lua/5.1
TYPESDIR ?= $(PREFIX)/share/moonflow/types
EXAMPLESDIR ?= $(PREFIX)/share/moonflow/examples

staged = $(call quote,$(DESTDIR)$(1))
installing = $(call say,INSTALL,$(DESTDIR)$(1))

# install_tree(FOLDER, DESTINATION) gives every user access, whatever the checkout's umask was.
install_tree = $(call installing,$(2)/)(cd $(1) && find . -type f ! -name '.*' ! -name '*~') | \
	while read -r file; do \
		if [ -x "$(1)/$$file" ]; then mode=755; else mode=644; fi; \
		install -D -m $$mode "$(1)/$$file" $(call staged,$(2))/"$$file" || exit; \
	done

.PHONY: install install-module install-libraries install-cmake install-types install-examples

install: install-module install-libraries install-cmake install-types install-examples

install-module: $(BUILD)/moonflow.so
	$(call installing,$(MODULEDIR)/$(<F))
	install -D -m 755 -t $(call staged,$(MODULEDIR)) $<

install-libraries: $(BUILD)/libmoonflow.a $(BUILD)/$(SONAME)
	$(call installing,$(INCLUDEDIR)/moonflow.h)
	install -D -m 644 -t $(call staged,$(INCLUDEDIR)) src/moonflow.h
	$(call installing,$(LIBDIR)/libmoonflow.a)
	install -D -m 644 -t $(call staged,$(LIBDIR)) $(BUILD)/libmoonflow.a
	$(call installing,$(LIBDIR)/libmoonflow.so)
	install -m 755 $(BUILD)/$(SONAME) $(call staged,$(LIBDIR)/libmoonflow.so.$(VERSION))
	ln -sf libmoonflow.so.$(VERSION) $(call staged,$(LIBDIR)/$(SONAME))
	ln -sf $(SONAME) $(call staged,$(LIBDIR)/libmoonflow.so)
	$(call installing,$(LIBDIR)/pkgconfig/moonflow.pc)
	printf '%s\n' $(call quote,prefix=$(PREFIX)) $(call quote,libdir=$(LIBDIR)) \
		$(call quote,includedir=$(INCLUDEDIR)) '' 'Name: Moonflow' \
		'Description: Runs CUDA work from plain sequential Lua or C' 'Version: $(VERSION)' \
		'Cflags: -I"$${includedir}"' 'Libs: -L"$${libdir}" -lmoonflow' 'Libs.private: $(MF_LIBS)' | \
		install -D -m 644 /dev/stdin $(call staged,$(LIBDIR)/pkgconfig/moonflow.pc)

# The package names the header's folder relative to its own, so a prefix can be moved.
CMAKEDIR = $(LIBDIR)/cmake/Moonflow
install-cmake: install-libraries
	$(call installing,$(CMAKEDIR)/)
	include=$$(realpath -m --relative-to=$(call staged,$(LIBDIR)) $(call staged,$(INCLUDEDIR))) && \
	for file in MoonflowConfig.cmake MoonflowConfigVersion.cmake; do \
		sed -e 's/@VERSION@/$(VERSION)/; s/@SONAME@/$(SONAME)/; s/@LIBS@/$(MF_LIBS)/' \
			-e "s|@INCLUDE@|$$include|" make/$$file.in | \
			install -D -m 644 /dev/stdin $(call staged,$(CMAKEDIR))/$$file || exit; \
	done

install-types:
	$(call install_tree,types,$(TYPESDIR))

install-examples:
	$(call install_tree,examples,$(EXAMPLESDIR))
