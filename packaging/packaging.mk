# Included by the Makefile. docs/install.md describes the results.

PREFIX ?= /usr/local
PACKAGE := streamlake-$(shell cut -s -d '"' -f 2 src/base/version.h)-linux-x86_64
TREE := build/package/$(PACKAGE)
BUILT := build/streamlake build/libstreamlake-adapters.so build/relocate
export PREFIX DESTDIR # so that no character in them needs quoting

.PHONY: package install uninstall

build/package/.ready: $(BUILT) $(wildcard packaging/* docs/*) README.md
	@rm -rf $(@D)
	packaging/stage.sh build $(TREE)
	@touch $@

$(BUILT): all ;

package: build/package/.ready
	tar -c -C build/package --sort=name --owner=0 --group=0 --numeric-owner \
		-I '$(ENV)/build/bin/zstd -T0' -f build/$(PACKAGE).tar.zst $(PACKAGE)

install: build/package/.ready
	@packaging/install.sh install $(TREE)

uninstall:
	@packaging/install.sh uninstall
