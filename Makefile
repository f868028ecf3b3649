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
CONFIGURE := $(TOOLS) cmake -G Ninja --log-level=WARNING -S . -DCMAKE_PREFIX_PATH="$(ENV)/build" \
	-DCMAKE_C_COMPILER=x86_64-conda-linux-gnu-gcc -DCMAKE_CXX_COMPILER=x86_64-conda-linux-gnu-g++
JVM := JAVA_HOME="$(ENV)/jvm/lib/jvm"
# An installed Maven comes first, as it knows the site's mirrors and certificates.
MVN ?= $(if $(call installed,mvn),mvn,$(JVM) .env/jvm/bin/mvn)
C_FILES = $(shell find src tests bench -name '*.c' -o -name '*.h' -o -name '*.cc' -o -name '*.hh')

.PHONY: all run test unit e2e interop bench lint format clean sanitized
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

test: unit e2e

unit: sanitized
	$(TOOLS) ctest --test-dir build/sanitized --output-on-failure --parallel 2

e2e: all .env/test/.ready
	$(PYTEST) --numprocesses 3 tests/e2e $(ARGS)

interop: all .env/test/.ready .env/jvm/.ready build/jars/kafka/.ready build/jars/spark/.ready
	$(JVM) $(PYTEST) tests/interop $(ARGS)

bench: bench-run

bench-%: bench/%.py all .env/test/.ready .env/jvm/.ready build/jars/kafka/.ready
	$(JVM) PYTHONPATH=tests $(PYTHON) $< $(ARGS)

lint: build/sanitized/build.ninja .env/lint/.ready
	.env/lint/bin/clang-format --dry-run --Werror $(C_FILES)
	.env/lint/bin/python tools/check_layers.py
	.env/lint/bin/ruff check .
	.env/lint/bin/ruff format --check .
	.env/lint/bin/mypy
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
	$(CONFIGURE) -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo

build/sanitized/build.ninja: .env/build/.ready
	$(CONFIGURE) -B build/sanitized -DSTREAMLAKE_SANITIZE=ON

build/jars/%/.ready: tools/jvm/%.xml | .env/jvm/.ready
	@echo "Fetching $(@D); this is done once."
	@rm -rf $(@D)
	@$(MVN) --batch-mode --quiet --file $< -DincludeScope=runtime "-DoutputDirectory=$(CURDIR)/$(@D)" \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
	@touch $@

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
