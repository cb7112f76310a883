version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nilerr
    - nolintlint
    - revive
    - sloglint
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      # Imports point down the map in docs/architecture.md. Each rule lists the project's packages that a layer may use.
      rules:
        yang:
          list-mode: lax
          files: ["${config-path}/internal/yang/**"]
          allow:
            - github.com/cmrelay/cmrelay/internal/yang
            - github.com/cmrelay/cmrelay/codecs/notification
            - github.com/cmrelay/cmrelay/codecs/versioned
          deny:
            - pkg: github.com/cmrelay/cmrelay
            - pkg: github.com/lovoo/goka
            - pkg: github.com/twmb/franz-go
        values:
          list-mode: lax
          files: ["${config-path}/codecs/**", "!${config-path}/codecs/stream/**", "!${config-path}/codecs/audit/**", "${config-path}/internal/subscription/*.go", "${config-path}/tables/tenant/**", "${config-path}/internal/onap/inventory/**"]
          allow:
            - github.com/cmrelay/cmrelay/codecs/versioned
            - github.com/cmrelay/cmrelay/internal/subscription$
            - github.com/cmrelay/cmrelay/internal/yang/jsontree
            - github.com/cmrelay/cmrelay/internal/yang/path
          deny:
            - pkg: github.com/cmrelay/cmrelay
            - pkg: github.com/lovoo/goka
        kafka:
          list-mode: lax
          files: ["${config-path}/internal/kafka/**"]
          allow:
            - github.com/cmrelay/cmrelay/codecs/versioned
            - github.com/cmrelay/cmrelay/internal/kafka
            - github.com/cmrelay/cmrelay/internal/yang/jsontree
          deny:
            - pkg: github.com/cmrelay/cmrelay
        goka:
          list-mode: lax
          files: ["${config-path}/internal/kafka/**", "!${config-path}/internal/kafka/gokaclient/**", "!${config-path}/internal/kafka/follow/**"]
          deny:
            - pkg: github.com/lovoo/goka
        records:
          list-mode: lax
          files: ["${config-path}/codecs/stream/**", "${config-path}/codecs/audit/**", "${config-path}/tables/*.go", "${config-path}/internal/subscription/requester/**"]
          allow:
            - github.com/cmrelay/cmrelay/codecs
            - github.com/cmrelay/cmrelay/internal/kafka
            - github.com/cmrelay/cmrelay/internal/subscription
            - github.com/cmrelay/cmrelay/tables/tenant
          deny:
            - pkg: github.com/cmrelay/cmrelay
            - pkg: github.com/lovoo/goka
        onap:
          list-mode: lax
          files: ["${config-path}/internal/onap/**"]
          allow:
            - github.com/cmrelay/cmrelay/codecs
            - github.com/cmrelay/cmrelay/internal/onap
            - github.com/cmrelay/cmrelay/internal/settings/textfile
            - github.com/cmrelay/cmrelay/internal/subscription
            - github.com/cmrelay/cmrelay/internal/yang
            - github.com/cmrelay/cmrelay/internal/kafka$
          deny:
            - pkg: github.com/cmrelay/cmrelay
            - pkg: github.com/lovoo/goka
        settings:
          list-mode: lax
          files: ["${config-path}/internal/settings/**"]
          allow:
            - github.com/cmrelay/cmrelay/internal/generatedtest
            - github.com/cmrelay/cmrelay/internal/kafka
            - github.com/cmrelay/cmrelay/internal/onap/spring
            - github.com/cmrelay/cmrelay/internal/settings
            - github.com/cmrelay/cmrelay/internal/yang/path
          deny:
            - pkg: github.com/cmrelay/cmrelay
        routing:
          list-mode: lax
          files: ["${config-path}/internal/routing/**", "${config-path}/internal/admission/**"]
          allow:
            - github.com/cmrelay/cmrelay/codecs
            - github.com/cmrelay/cmrelay/internal/kafka
            - github.com/cmrelay/cmrelay/internal/onap
            - github.com/cmrelay/cmrelay/internal/routing
            - github.com/cmrelay/cmrelay/internal/subscription
            - github.com/cmrelay/cmrelay/internal/yang
            - github.com/cmrelay/cmrelay/tables
          deny:
            - pkg: github.com/cmrelay/cmrelay
            - pkg: github.com/lovoo/goka
        device:
          list-mode: lax
          files: ["${config-path}/internal/device/**"]
          allow:
            - github.com/cmrelay/cmrelay/codecs
            - github.com/cmrelay/cmrelay/internal/device
            - github.com/cmrelay/cmrelay/internal/kafka
            - github.com/cmrelay/cmrelay/internal/onap
            - github.com/cmrelay/cmrelay/internal/routing
            - github.com/cmrelay/cmrelay/internal/subscription
            - github.com/cmrelay/cmrelay/internal/yang
            - github.com/cmrelay/cmrelay/tables
          deny:
            - pkg: github.com/cmrelay/cmrelay
            - pkg: github.com/lovoo/goka
        processor:
          list-mode: lax
          files: ["${config-path}/processor/**", "${config-path}/internal/metrics/**"]
          deny:
            - pkg: github.com/cmrelay/cmrelay/internal/admin
            - pkg: github.com/cmrelay/cmrelay/internal/replica
            - pkg: github.com/cmrelay/cmrelay/internal/settings
            - pkg: github.com/cmrelay/cmrelay/internal/web
        admin:
          list-mode: lax
          files: ["${config-path}/internal/admin/**", "!${config-path}/internal/admin/admin_test.go"]
          deny:
            - pkg: github.com/cmrelay/cmrelay/internal/replica
            - pkg: github.com/cmrelay/cmrelay/internal/web
            - pkg: github.com/cmrelay/cmrelay/processor
        client:
          list-mode: lax
          files: ["${config-path}/client/**", "${config-path}/internal/mirror/**", "!${config-path}/client/main_test.go"]
          allow:
            - github.com/cmrelay/cmrelay/client
            - github.com/cmrelay/cmrelay/codecs
            - github.com/cmrelay/cmrelay/internal/kafka
            - github.com/cmrelay/cmrelay/internal/mirror
            - github.com/cmrelay/cmrelay/internal/subscription
            - github.com/cmrelay/cmrelay/internal/yang/jsontree
            - github.com/cmrelay/cmrelay/internal/yang/path
          deny:
            - pkg: github.com/cmrelay/cmrelay
            - pkg: github.com/lovoo/goka
        replica:
          list-mode: lax
          files: ["${config-path}/internal/replica/**"]
          deny:
            - pkg: github.com/cmrelay/cmrelay/internal/loadtest
            - pkg: github.com/cmrelay/cmrelay/internal/web
  exclusions:
    presets:
      - std-error-handling # unchecked Close, Flush and Print

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
