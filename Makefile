GOLANGCI_LINT_VERSION := v2.15.0
MINISTACK_VERSION := 1.5.33
SAM_VERSION := 1.170.0
XXL_VERSIONS := 2.2.0 2.4.2 3.3.2

TOOLS := $(CURDIR)/.tools
LAMBDA_GOARCH ?= arm64
export CGO_ENABLED := 0

.PHONY: build run test lint bench sim test-crash test-peers test-aws build-TickFunction build-ExecutorFunction build-RelayFunction build-ApiFunction

# build, run, test, bench and sim need only Go.
build:
	go build -o bin/secondhand ./cmd/secondhand

run: build
	bin/secondhand serve --demo $(ARGS)

test:
	go test ./...

bench: build
	go run ./tools/bench -binary bin/secondhand $(ARGS)

SEEDS ?= 10000
sim:
	go test -count 1 -timeout 60m -v ./sim $(if $(SEED),-run TestSeeds -seed $(SEED),-seeds $(SEEDS) -mutants 3000)
	$(if $(SEED),,go test -count 1 ./pkg/board -run Seeded -seeds 1000)

test-crash:
	go test -tags crash -count 1 -timeout 20m -v ./crash

# RUN selects tests by name.
test-peers: $(XXL_VERSIONS:%=.tools/xxl/%/.fetched) .tools/xxl/launcher/Launcher.class .tools/pyxxl/.installed
	$(call need,java,default-jdk-headless)
	$(call need,mariadbd,mariadb-server)
	$(call need,pg_ctlcluster,postgresql)
	go test -tags peers -count 1 -parallel 64 -timeout 20m -v -run '$(RUN)' ./peers

lint: .tools/bin/.golangci-lint-$(GOLANGCI_LINT_VERSION)
	go vet -tags aws,crash,peers ./...
	.tools/bin/golangci-lint run ./...

# RUN selects tests by name. ENDPOINT names a running emulator on loopback to use in place of MiniStack.
test-aws: .tools/sam/.sam-$(SAM_VERSION) .tools/pyxxl/.installed $(if $(ENDPOINT),,.tools/ministack/.ministack-$(MINISTACK_VERSION))
	PATH="$(TOOLS)/sam/bin:$(TOOLS)/ministack/bin:$$PATH" localstack/test.sh

# sam build calls these. Lambda's old RPC mode uses reflection, which keeps every method of the AWS SDK in the binary.
build-function = GOOS=linux GOARCH=$(LAMBDA_GOARCH) go build -tags lambda.norpc -ldflags '-s -w' -o "$(ARTIFACTS_DIR)/bootstrap" ./functions/$(1)

build-TickFunction:
	$(call build-function,tick)

build-ExecutorFunction:
	$(call build-function,executor)

build-RelayFunction:
	$(call build-function,relay)

build-ApiFunction:
	$(call build-function,api)

# Each tool is installed once for each version, which a stamp file records.
.tools/bin/.golangci-lint-%:
	GOBIN="$(TOOLS)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*
	touch $@

# $(call pip-install,PACKAGES) fills a virtual environment. SAM and MiniStack need different versions of botocore.
define pip-install
	@python3 -c 'import ensurepip' || { echo 'This needs Python 3 with venv; on Debian, install python3-venv.' >&2; exit 1; }
	test -x $(@D)/bin/pip || python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet $(1)
	touch $@
endef

.tools/sam/.sam-%:
	$(call pip-install,aws-sam-cli==$* cfn-lint==1.58.0)

.tools/ministack/.ministack-%:
	$(call pip-install,ministack==$* aws-sam-translator==1.115.0 boto3==1.43.106)

.tools/pyxxl/.installed: peers/rig/requirements.txt
	$(call pip-install,--requirement $<)

# $(call need,COMMAND,DEBIAN PACKAGE)
need = @PATH="$$PATH:/usr/sbin" command -v $(1) >/dev/null || { echo 'This needs $(1); on Debian, install $(2).' >&2; exit 1; }

.tools/xxl/%/.fetched: peers/rig/pom.xml
	$(call need,mvn,maven)
	mvn --batch-mode --quiet --strict-checksums --file $< -Dxxl.version=$* -DoutputDirectory="$(CURDIR)/$(@D)" \
		org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies
	touch $@

.tools/xxl/launcher/Launcher.class: peers/rig/Launcher.java
	$(call need,javac,default-jdk-headless)
	javac --release 17 -encoding UTF-8 -d $(@D) $<
