GO ?= go

.PHONY: build demo test test-kafka kafka lint bench chaos

build: ## Build bin/cmrelay
	$(GO) build -o bin/cmrelay ./cmd/cmrelay

demo: build ## Run the example on an embedded broker
	bin/cmrelay demo $(ARGS)

# -count=1: Go's test cache can't see that the e2e tests depend on the binary that they build.
test: ## Run every test on the embedded broker; needs only Go
	$(GO) test -count=1 -timeout 15m $(ARGS) ./...

test-kafka: ## Run the e2e tests on Apache Kafka; needs Java 17 and Maven
	E2E_KAFKA=real $(GO) test -count=1 -timeout 15m $(ARGS) ./e2e

kafka: ## Fetch Apache Kafka and run one broker in the foreground
	$(GO) run ./e2e/kafka

lint: ## Check formatting and run the linters; needs golangci-lint
	golangci-lint run ./...

bench: ## Run the benchmarks on Apache Kafka
	$(GO) run ./e2e/bench $(ARGS)

chaos: ## Run a seeded fault run on three Apache Kafka brokers
	$(GO) run ./e2e/chaos $(ARGS)
