GO       ?= go
PREFIX   ?= /usr/local
VERSION  ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS  := -X main.version=$(VERSION)
LINTER   := .tools/golangci-lint-2.15.0/golangci-lint
ALL_TAGS := interop,soak

.PHONY: build run install test interop soak demo lint

build:
	CGO_ENABLED=0 $(GO) build -ldflags '$(LDFLAGS)' -o bin/rollcall ./cmd/rollcall

run: build
	bin/rollcall serve

install: build
	install -d $(DESTDIR)$(PREFIX)/bin
	install -m 0755 bin/rollcall $(DESTDIR)$(PREFIX)/bin/rollcall

# End-to-end packages run one at a time, since they assert on deadlines.
test:
	$(GO) test -race $$($(GO) list ./... | grep -v /e2e)
	$(GO) test -race -count=1 -p 1 -parallel 6 -timeout 30m ./e2e/...

interop:
	$(GO) test -race -count=1 -p 1 -parallel 6 -timeout 45m -tags interop ./e2e/interop/...

soak:
	$(GO) test -count=1 -v -timeout 0 -tags soak ./e2e/soak/...

demo:
	$(GO) run ./e2e/demo

lint: $(LINTER)
	$(LINTER) run --build-tags $(ALL_TAGS) ./...

$(LINTER):
	GOBIN=$(abspath $(@D)) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
