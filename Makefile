# Every target does its own set-up. Go, git and make are all that is needed.
# All targets but image and dist build with the same flags, so that they share one build cache.

# Static programs need no C compiler, and link several times faster.
export CGO_ENABLED ?= 0

GOLANGCI_LINT_VERSION := v2.15.0
TYPESCRIPT_VERSION := 5.9.3
TOOLS := $(CURDIR)/bin/tools
PINNED_LINT := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
GOLANGCI_LINT ?= $(PINNED_LINT)

VERSION ?= $(shell git describe --tags --always --abbrev=7 --dirty 2>/dev/null || echo dev)
DIST ?= dist
DATABASES ?= etcd mongodb mysql
ROLLS ?= 3

.PHONY: typecheck screenshot bench-page
.PHONY: build run fleet sandbox test test-all test-bare test-faults test-install test-kubeblocks simulate lint generate image dist clean help

build: ## Build the programs into bin/
	@# Earlier builds left a link to opslog there, which go build must not write through.
	@[ ! -L bin/kubectl-opslog ] || rm bin/kubectl-opslog
	go build -o bin/ ./cmd/...

run: build ## Play the demo on a sandbox, then exit
	bin/opslog-sandbox demo

fleet: build ## Run an op at each of three sandbox sites from a hub, and audit them
	bin/opslog-sandbox fleet

sandbox: build ## Keep a sandbox and the engine up for your own kubectl
	bin/opslog-sandbox up

# Collecting garbage less often saves much of the time to compile, lint and test.
test test-all test-databases typecheck lint image dist: export GOGC ?= 400
test test-all test-databases typecheck lint image dist: export GOMEMLIMIT ?= 3GiB
# vet is part of lint. Most tests wait more than they compute, and test/e2e waits longest, so it goes first.
GO_TEST = OPSLOG_PROGRAMS="$(CURDIR)/bin" go test -vet=off -parallel 4
# go test is silent about a skip, unless it is verbose about everything.
on-path = $(strip $(foreach program,$(1),$(shell command -v $(program) 2>/dev/null)))
SAY_SKIPPED = printf '%b' \
	$(if $(call on-path,micromamba),,'Skipped the tests with Helm: micromamba is not on PATH.\n') \
	$(if $(call on-path,promtool),,'Skipped the check of the alert rules: promtool is not on PATH.\n') \
	$(if $(ALERTMANAGER)$(call on-path,alertmanager prometheus-alertmanager),,'Skipped the test with Alertmanager: it is not on PATH.\n') \
	$(if $(OPSLOG_BROWSER)$(call on-path,chromium chromium-browser google-chrome),,'Skipped the tests of the page: chromium is not on PATH.\n') \
	$(if $(wildcard ../shared),,'Skipped the tests on outside data: there is no folder ../shared.\n') ''

test: build ## Run the tests, less the longest
	$(GO_TEST) -p 3 -short -timeout 15m ./test/e2e ./...
	@$(SAY_SKIPPED)

test-all: build test-platforms ## Run the longest too
	$(GO_TEST) -timeout 45m ./...
	@$(SAY_SKIPPED)

.PHONY: test-platforms
test-platforms: ## Check that the plugin compiles for Windows, and every program for macOS
	GOOS=windows GOARCH=amd64 go build -o /dev/null ./cmd/kubectl-opslog
	GOOS=darwin GOARCH=arm64 go build ./cmd/...

test-bare: ## Run TARGETS, or else run and test, as for a user with only Go, git and make
	go test -vet=off -count 1 -v -timeout 60m ./test/bare -run TestMake -targets "$(or $(TARGETS),run test)"

simulate: ## In each mode or one MODE, play RUNS seeds from FIRST, or as many as fit in FOR, or tell of one SEED
	go test -vet=off ./test/simulation -run '^Test(OpsRollout)?Simulation$$' -v -count 1 -timeout 0 \
		-runs $(or $(RUNS),$(if $(FOR),0,20000)) -for $(or $(FOR),0) -first $(or $(FIRST),0) -seed $(or $(SEED),-1) -mode "$(MODE)"

test-kubeblocks: build ## Test with the real programs in KB_MANAGER, KB_CRDS and KBCLI; skips without them
	$(GO_TEST) -v -count=1 -timeout 60m ./test/kubeblocks

.PHONY: test-addons
test-addons: build ## Compare standalone mode with KubeBlocks on the addons in ADDONS; ADDON picks some; skips without them
	$(GO_TEST) -parallel 12 -v -count=1 -timeout 60m -run 'TestStock$(if $(ADDON),/^($(ADDON))$$)' ./test/addons

test-faults: ## Inject over 200 faults into real processes while ops run
	go test -timeout 40m -count 1 -v ./test/faults -full

test-install: ## Run the incident tests on a go install of HEAD and on the archive
	test/install.sh

.PHONY: test-node
test-node: build ## Run ops and faults on a real kubelet, in an emulated virtual machine; RUN picks tests
	$(PACK) -out bin/node-image -platforms linux/amd64 -image opslog.invalid/opslog:latest image
	OPSLOG_IMAGE="$(CURDIR)/bin/node-image/opslog-image-linux-amd64.tar" \
		$(GO_TEST) -count 1 -v -timeout 150m -run '$(RUN)' ./test/realnode

.PHONY: test-databases write-gaps
test-databases: build ## Run every op on real databases; DATABASES picks some
	OPSLOG_DATABASES="$(DATABASES)" $(GO_TEST) -count 1 -timeout 90m -v ./test/databases

.PHONY: test-real-addons
test-real-addons: build ## Run the stock addons in ADDONS on real databases; RUN picks tests; skips without ADDONS
	ADDONS="$(abspath $(ADDONS))" OPSLOG_REAL_ADDONS="$(or $(OPERATOR),standalone)" \
		$(GO_TEST) -count 1 -v -timeout 90m -run '$(RUN)' -artifacts -outputdir "$(CURDIR)/bin" ./test/realaddons

write-gaps: ## Measure the longest gap in writes during a rolling vscale
	OPSLOG_DATABASES="$(DATABASES)" OPSLOG_GAP_ROLLS=$(ROLLS) go test -count 1 -timeout 90m -v -run WriteGaps ./test/databases

BENCH ?= ops
.PHONY: bench
bench: build ## Measure; BENCH takes flags and the suites ops, fleet and history
	go run ./test/bench $(BENCH)

lint: $(filter $(PINNED_LINT),$(GOLANGCI_LINT)) ## Lint; set GOLANGCI_LINT to use your own copy
	@# Its cache holds paths. Shared with another checkout, it reports that one's lines, and misses their nolint comments.
	GOLANGCI_LINT_CACHE="$(TOOLS)/lint-cache" $(GOLANGCI_LINT) run ./...

$(PINNED_LINT):
	GOBIN="$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

typecheck: ## Check the types of the Go source and of the page's code; needs Node.js
	go build ./...
	npx --yes --package typescript@$(TYPESCRIPT_VERSION) tsc --project cmd/internal/server/web

screenshot: ## Remake docs/page.png, and save every view in bin/screenshots; needs Chromium
	OPSLOG_BROWSER="$${OPSLOG_BROWSER:-chromium}" OPSLOG_SCREENSHOTS="$(CURDIR)/bin/screenshots" OPSLOG_README_SCREENSHOT="$(CURDIR)/docs/page.png" \
		go test -count 1 -run 'TestScreenshot|TestPage' ./test/e2e
	OPSLOG_BROWSER="$${OPSLOG_BROWSER:-chromium}" OPSLOG_SCREENSHOTS="$(CURDIR)/bin/screenshots" go test -count 1 ./cmd/internal/server/web

bench-page: ## Time the page on a long op and a long list; needs Chromium
	OPSLOG_BROWSER="$${OPSLOG_BROWSER:-chromium}" go test -run '^$$' -bench . -benchtime 5x -timeout 30m ./cmd/internal/server/web

generate: ## Regenerate deep copies, CRDs and the chart's permissions
	go generate ./...

# GOOS and GOARCH are meant for what is packed, not for the tool that packs it.
PACK = GOOS= GOARCH= go run ./deploy/internal/pack -version "$(VERSION)" -out "$(DIST)"
TARGET = $(or $(GOOS),$(shell go env GOOS))/$(or $(GOARCH),$(shell go env GOARCH))

image: ## Build the image into dist/, for all or some PLATFORMS; IMAGE names it, and PUSH=1 pushes it
	$(PACK) -platforms "$(PLATFORMS)" -image "$(IMAGE)" -push=$(or $(PUSH),0) image

dist: ## Pack the programs for GOOS and GOARCH, the chart, and the plugin for PLATFORMS; krew gets DOWNLOAD_URL
	$(PACK) -platforms "$(PLATFORMS)" -target $(TARGET) -download-url "$(DOWNLOAD_URL)" dist

clean: ## Remove bin/ and dist/
	rm -rf bin dist

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' $(MAKEFILE_LIST) | awk -F'|' '{printf "%-16s%s\n", $$1, $$2}'
