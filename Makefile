GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
BUILD = $(GO) build -ldflags '-X main.release=$(VERSION)'
LIBRARIES = internal/web/libraries
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
# The release of Apache Kafka that test-kafka, kafka, bench and chaos run. Empty means the one in e2e/kafka/pom.xml.
KAFKA_VERSION ?= $(E2E_KAFKA_VERSION)
export E2E_KAFKA_VERSION := $(KAFKA_VERSION)

.PHONY: build libraries demo test-binary test test-race test-kafka test-install kafka lint vulncheck bench chaos chaos-race chaos-mutant manifest dist

build: libraries ## Build bin/cmrelay
	$(BUILD) -o bin/cmrelay ./cmd/cmrelay

libraries: ## Fetch what goka's pages need to work without the internet, if npm can
	@$(MAKE) -s $(LIBRARIES)/embedded/d3.min.js 2>/dev/null || \
		echo "npm is missing or failed: goka's pages keep their stock links, which need the internet" >&2

$(LIBRARIES)/embedded/d3.min.js: $(LIBRARIES)/package-lock.json
	cd $(LIBRARIES) && npm ci --silent --ignore-scripts --no-audit --fetch-retries=0 --fetch-timeout=20000
	cd $(LIBRARIES)/node_modules && cat bootstrap/LICENSE jquery/LICENSE.txt lodash/LICENSE d3/LICENSE > ../embedded/LICENSES.txt && \
		cp bootstrap/dist/css/bootstrap.min.css bootstrap/dist/css/bootstrap-theme.min.css bootstrap/dist/js/bootstrap.min.js \
		jquery/dist/jquery.min.js lodash/lodash.min.js d3/build/d3.min.js ../embedded/

demo: build ## Run the example on an embedded broker
	bin/cmrelay demo $(ARGS)

PACKAGES = $(shell $(GO) list ./... | grep -v /e2e)
# These subjects need only Go, and fit three minutes on two cores. make test-kafka runs them all.
QUICK_E2E = $(addprefix ./e2e/,synced forwarding chaos)
TEST_BINARY = $(CURDIR)/.cache/e2e/$(notdir $(CURDIR))/cmrelay
# -count=1: Go's test cache can't see that the e2e tests depend on the binary.
E2E_TEST = env E2E_BINARY=$(or $(E2E_BINARY),$(TEST_BINARY)) $(GO) test -count=1

test-binary:
	$(GO) build -buildvcs=false -o $(TEST_BINARY) ./cmd/cmrelay

test: test-binary ## Run the package tests, and the quick e2e tests on the embedded broker; needs only Go
	$(E2E_TEST) -p 3 $(ARGS) $(QUICK_E2E) $(PACKAGES)

# Parsers and trees share nothing between goroutines, and neither do the largest inputs, which -short leaves to make test.
test-race: ## Run the tests of the concurrent packages with the race detector; needs a C compiler
	$(GO) test -race -short $(ARGS) $(shell $(GO) list ./... | grep -Ev '/(e2e|codecs|yang)/') ./internal/yang/match

test-kafka: libraries test-binary ## Run all e2e tests on Apache Kafka; needs Java 17 and Maven
	$(GO) run ./e2e/kafka $(E2E_TEST) -p 2 -timeout 20m $(ARGS) ./e2e/...

# A clone in another folder compiles everything anew, which takes minutes. So this is for a release, and no step of CI.
test-install: ## Install the last commit from a git URL and from its archive, and follow the README with each
	$(GO) test -count=1 -timeout 1h -v -run TestInstalled ./e2e/manual -install

kafka: ## Fetch Apache Kafka and run one broker in the foreground
	$(GO) run ./e2e/kafka

# The linter's cache holds files' full paths, so one that checkouts share reports on files of another.
lint: ## Check formatting and run the linters; needs golangci-lint
	GOLANGCI_LINT_CACHE=$(CURDIR)/.cache/lint golangci-lint run ./...

vulncheck: ## Look for known vulnerabilities; needs Go's database, or ARGS='-db file:///a/copy'
	$(GO) run golang.org/x/vuln/cmd/govulncheck@v1.10.0 $(ARGS) ./cmd/cmrelay

bench: ## Run the benchmarks on Apache Kafka
	$(GO) run ./e2e/bench $(ARGS)

chaos: ## Run a seeded fault run on three Apache Kafka brokers
	$(GO) run ./e2e/chaos $(ARGS)

chaos-race: ## Run it on a build with the race detector; needs a C compiler too
	$(GO) build -race -o .cache/race/cmrelay ./cmd/cmrelay
	E2E_BINARY=.cache/race/cmrelay $(MAKE) chaos

MUTANT ?= outside-transaction
MUTANT_FILE = $(shell sed -n 's|^+++ b/||p' e2e/chaos/testdata/$(MUTANT).patch)

chaos-mutant: ## Run it on a build with the fault of e2e/chaos/testdata/MUTANT.patch, where it must fail
	mkdir -p .cache/mutant
	patch -o - $(MUTANT_FILE) e2e/chaos/testdata/$(MUTANT).patch > .cache/mutant/mutant.go
	echo '{"Replace": {"$(MUTANT_FILE)": ".cache/mutant/mutant.go"}}' > .cache/mutant/overlay.json
	$(GO) build -overlay .cache/mutant/overlay.json -o .cache/mutant/cmrelay ./cmd/cmrelay
	E2E_BINARY=.cache/mutant/cmrelay $(MAKE) chaos

manifest: ## Write deploy/kubernetes/cmrelay.yaml from the Helm chart; needs helm
	helm template cmrelay deploy/helm/cmrelay > deploy/kubernetes/cmrelay.tmp
	{ echo '# Written from the Helm chart by make manifest. In a copy, set the image and the brokers, then: kubectl apply -f cmrelay.yaml'; \
		echo '# For the pages: kubectl create secret generic cmrelay --from-literal=CMRELAY_HTTP_USERNAME=admin --from-literal=CMRELAY_HTTP_PASSWORD=…'; \
		cat deploy/kubernetes/cmrelay.tmp; } > deploy/kubernetes/cmrelay.yaml
	rm deploy/kubernetes/cmrelay.tmp

dist: libraries ## Pack static binaries with the manual into dist/, with checksums
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=cmrelay-$(VERSION)-$$platform; \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} $(BUILD) -trimpath -o dist/$$name/cmrelay ./cmd/cmrelay; \
		cp -R README.md CHANGELOG.md LICENSE docs deploy dist/$$name/; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 *.tar.gz > SHA256SUMS
