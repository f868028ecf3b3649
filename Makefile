# The only prerequisites are make and one of micromamba, mamba or conda. Everything else is
# installed under .env/, and built under build/.

ifneq ($(words $(CURDIR)),1)
$(error The compiler cannot run from a path with a space in it. Please move this checkout)
endif

installed = $(shell command -v $(1) 2>/dev/null)
# `make CONDA=PROGRAM` chooses one. The variable is not inherited: some systems set it to a folder.
CONDA = $(firstword $(foreach tool,micromamba mamba conda,$(call installed,$(tool))) $(MAMBA_EXE) $(CONDA_EXE))
ENV := $(CURDIR)/.env
TOOLS := PATH="$(ENV)/build/bin:$$PATH"
PYTHON := PATH="$(ENV)/test/bin:$$PATH" python
PYTEST := $(PYTHON) -m pytest
CONFIGURE := $(TOOLS) cmake -G Ninja --log-level=WARNING -S . -DCMAKE_PREFIX_PATH="$(ENV)/build"
GCC := -DCMAKE_C_COMPILER=x86_64-conda-linux-gnu-gcc -DCMAKE_CXX_COMPILER=x86_64-conda-linux-gnu-g++
CLANG := -DCMAKE_C_COMPILER="$(ENV)/fuzz/bin/clang" -DCMAKE_CXX_COMPILER="$(ENV)/fuzz/bin/clang++" \
	$(foreach language,C CXX,-DCMAKE_$(language)_FLAGS='--gcc-toolchain=$(ENV)/build -w')
FUZZ_SECONDS ?= 300
FUZZ_JOBS ?= 2
FUZZ_TARGETS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
JVM := JAVA_HOME="$(ENV)/jvm/lib/jvm"
# An installed Maven comes first, as it knows the site's mirrors and certificates.
MVN ?= $(if $(call installed,mvn),mvn,$(JVM) .env/jvm/bin/mvn)
INTEROP_JARS := $(patsubst tools/jvm/%.xml,build/jars/%/.ready,$(filter-out %/connect.xml %/hdfs.xml,$(wildcard tools/jvm/*.xml)))
CLIENT_TOOLS := PATH="$(ENV)/clients/bin:$$PATH"
PAGE_TOOLS := build/clients/console
OTHER_CLIENTS := build/clients/chromium/.ready build/clients/go build/clients/js/.ready build/clients/rsyslog/.ready \
	build/clients/block/.ready build/clients/shells/.ready
C_FILES = $(shell find src tests bench packaging -name '*.c' -o -name '*.h' -o -name '*.cc' -o -name '*.hh')

.PHONY: all run cluster test unit e2e interop compatibility fuzz bench lint lint-tools format clean sanitized
.PRECIOUS: .env/%/.ready build/jars/%/.ready # or make would remove those that only a pattern rule needs
.NOTPARALLEL: # ninja uses every core, and `make -j bench test` would measure the tests

all: build/build.ninja
	@$(TOOLS) ninja -C build

run: all
	@build/bench/generate-logs 10000 > build/sample.ndjson
	@echo
	@echo 'Try these in another terminal:'
	@echo '  build/streamlake produce sessions build/sample.ndjson'
	@echo '  build/streamlake sql "select province, count(*) from sessions group by 1 order by 2 desc"'
	@echo '  build/streamlake consume sessions --from beginning | cmp - build/sample.ndjson'
	@echo
	@exec build/streamlake serve $(ARGS)

cluster: all .env/test/.ready
	@PATH="$(ENV)/test/bin:$$PATH" exec python tests/cluster.py build/cluster $(ARGS)

test: unit e2e

unit: sanitized .env/test/.ready
	$(TOOLS) ctest --test-dir build/sanitized --output-on-failure --parallel 2

# A file's tests may share a server, so they run together, and the same way each time.
e2e: all .env/test/.ready
	$(PYTEST) --numprocesses 3 --dist loadfile --no-loadscope-reorder tests/e2e $(ARGS)

interop: all .env/test/.ready .env/jvm/.ready $(INTEROP_JARS) $(OTHER_CLIENTS)
	$(JVM) $(PYTEST) --numprocesses 2 --dist loadfile tests/interop $(ARGS)

compatibility: .env/test/.ready
	PYTHONPATH=tests $(PYTHON) tests/interop/compatibility.py > docs/compatibility.md

fuzz: build/fuzz/build.ninja
	@$(TOOLS) ninja -C build/fuzz fuzzer
	@printf '%s\n' $(FUZZ_TARGETS) | xargs -P $(FUZZ_JOBS) -n 1 tools/fuzz.sh $(FUZZ_SECONDS)

bench: bench-run
bench-cluster: bench-clusters

bench-%: bench/%.py all .env/test/.ready .env/jvm/.ready build/jars/kafka/.ready
	$(JVM) PYTHONPATH=tests $(PYTHON) $< $(ARGS)

bench-tpch bench-layout: .env/tpch/.ready
bench-volumes: build/clients/block/.ready
bench-connect: build/jars/connect/.ready
bench-pipeline: $(foreach name,hdfs spark spark-kafka,build/jars/$(name)/.ready)
bench-planning: build/jars/iceberg/.ready

lint-tools: build/sanitized/build.ninja .env/lint/.ready $(PAGE_TOOLS)/.ready

lint: lint-tools
	.env/lint/bin/clang-format --dry-run --Werror $(C_FILES)
	.env/lint/bin/python tools/check_layers.py
	.env/lint/bin/ruff check .
	.env/lint/bin/ruff format --check .
	.env/lint/bin/mypy
	$(CLIENT_TOOLS) $(PAGE_TOOLS)/node_modules/.bin/eslint --config $(PAGE_TOOLS)/eslint.config.mjs src/access/console/page
	$(CLIENT_TOOLS) $(PAGE_TOOLS)/node_modules/.bin/tsc --checkJs --strict --noEmit --target es2023 --module es2022 \
		src/access/console/page/*.js
	printf '%s\n' $(filter %.c %.cc,$(C_FILES)) | \
		xargs -P 2 -n 4 .env/lint/bin/clang-tidy --quiet -p build/sanitized

format: .env/lint/.ready
	.env/lint/bin/clang-format -i $(C_FILES)
	.env/lint/bin/ruff format .

clean:
	rm -rf build

sanitized: build/sanitized/build.ninja
	@$(TOOLS) ninja -C build/sanitized

build/build.ninja: .env/build/.ready
	$(CONFIGURE) $(GCC) -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo

build/sanitized/build.ninja: .env/build/.ready
	$(CONFIGURE) $(GCC) -B build/sanitized -DSTREAMLAKE_SANITIZE=ON

build/fuzz/build.ninja: .env/build/.ready .env/fuzz/.ready
	$(CONFIGURE) $(CLANG) -B build/fuzz -DSTREAMLAKE_SANITIZE=ON -DSTREAMLAKE_FUZZ=ON

build/jars/%/.ready: tools/jvm/%.xml | .env/jvm/.ready
	@echo "Fetching $(@D); this is done once."
	@rm -rf $(@D)
	@$(MVN) --batch-mode --quiet --file $< -DincludeScope=runtime "-DoutputDirectory=$(CURDIR)/$(@D)" \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
	@touch $@

build/clients/go: $(wildcard tests/interop/go/*) .env/clients/.ready
	$(CLIENT_TOOLS) CGO_ENABLED=0 go build -C tests/interop/go -buildvcs=false -o "$(CURDIR)/$@"

build/clients/js/.ready: tests/interop/js/package.json .env/clients/.ready
	@mkdir -p $(@D) && cp $< $(@D)
	$(CLIENT_TOOLS) npm install --prefix $(@D) --silent --no-audit --no-fund --no-update-notifier
	@touch $@

$(PAGE_TOOLS)/.ready: $(wildcard tools/console/*) .env/clients/.ready
	@mkdir -p $(@D) && cp tools/console/* $(@D)
	$(CLIENT_TOOLS) npm install --prefix $(@D) --silent --no-audit --no-fund --no-update-notifier --no-package-lock
	@touch $@

build/clients/chromium/.ready: tools/unpack_debian.sh
	$< $(@D) chromium chromium-driver fonts-dejavu-core
	@touch $@

# conda-forge has no log shipper with a Kafka output.
build/clients/rsyslog/.ready: tools/unpack_debian.sh
	$< $(@D) rsyslog rsyslog-kafka
	@touch $@

build/clients/block/.ready: tools/unpack_debian.sh
	$< $(@D) qemu-utils libnbd-bin nbdkit fio e2fsprogs
	@touch $@

# For the tests of the package and its completions.
build/clients/shells/.ready: tools/unpack_debian.sh
	$< $(@D) strace zsh fish
	@touch $@

include packaging/packaging.mk

define create_environment
	@test -n "$(CONDA)" || { echo "StreamLake needs micromamba, mamba or conda to fetch its compiler and" \
		"libraries. To get micromamba, which needs no root, see" \
		"https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2; exit 1; }
	@echo "Setting up $(@D); this is done once."
	@rm -rf $(@D)
	@"$(CONDA)" env create --yes --quiet --prefix "$(CURDIR)/$(@D)" --file $<
	@touch $@
endef

.env/build/.ready: environment.yml
	$(create_environment)

.env/%/.ready: tools/environments/%.yml
	$(create_environment)
