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
        codecs:
          list-mode: lax
          files: ["${config-path}/codecs/**", "${config-path}/internal/subscription/**"]
          allow:
            - github.com/cmrelay/cmrelay/internal/yang/jsontree
            - github.com/cmrelay/cmrelay/internal/yang/path
            - github.com/cmrelay/cmrelay/internal/subscription
          deny:
            - pkg: github.com/cmrelay/cmrelay
        inventory:
          list-mode: lax
          files: ["${config-path}/internal/inventory/**", "${config-path}/internal/tenant/**"]
          allow:
            - github.com/cmrelay/cmrelay/codecs/versioned
            - github.com/cmrelay/cmrelay/internal/follow/golden
            - github.com/cmrelay/cmrelay/internal/subscription
          deny:
            - pkg: github.com/cmrelay/cmrelay
            - pkg: github.com/lovoo/goka
            - pkg: github.com/twmb/franz-go
        ncmp:
          list-mode: lax
          files: ["${config-path}/internal/ncmp/**"]
          allow:
            - github.com/cmrelay/cmrelay/codecs/versioned
            - github.com/cmrelay/cmrelay/internal/follow/golden
            - github.com/cmrelay/cmrelay/internal/inventory
            - github.com/cmrelay/cmrelay/internal/ncmp
            - github.com/cmrelay/cmrelay/internal/yang
          deny:
            - pkg: github.com/cmrelay/cmrelay
            - pkg: github.com/lovoo/goka
            - pkg: github.com/twmb/franz-go
        kafka:
          list-mode: lax
          files: ["${config-path}/internal/kafka/**"]
          allow:
            - github.com/cmrelay/cmrelay/internal/kafka
            - github.com/cmrelay/cmrelay/internal/yang/jsontree
          deny:
            - pkg: github.com/cmrelay/cmrelay
            - pkg: github.com/lovoo/goka
        delivery:
          list-mode: lax
          files: ["${config-path}/internal/delivery/**"]
          allow:
            - github.com/cmrelay/cmrelay/internal/kafka
          deny:
            - pkg: github.com/cmrelay/cmrelay
            - pkg: github.com/lovoo/goka
        settings:
          list-mode: lax
          files: ["${config-path}/internal/settings/**"]
          allow:
            - github.com/cmrelay/cmrelay/internal/settings
            - github.com/cmrelay/cmrelay/internal/kafka
            - github.com/cmrelay/cmrelay/internal/yang/path
          deny:
            - pkg: github.com/cmrelay/cmrelay
        gokaclient:
          list-mode: lax
          files: ["${config-path}/internal/gokaclient/**"]
          allow:
            - github.com/cmrelay/cmrelay/internal/delivery
            - github.com/cmrelay/cmrelay/internal/follow
            - github.com/cmrelay/cmrelay/internal/kafka
          deny:
            - pkg: github.com/cmrelay/cmrelay
        state:
          list-mode: lax
          files: ["${config-path}/tables/**", "${config-path}/internal/device/**", "${config-path}/internal/follow/**", "${config-path}/internal/forward/**", "${config-path}/internal/loss/**", "${config-path}/internal/plugins/**", "${config-path}/internal/stream/**", "${config-path}/internal/audit/**"]
          allow:
            - github.com/cmrelay/cmrelay/codecs
            - github.com/cmrelay/cmrelay/tables
            - github.com/cmrelay/cmrelay/internal/device
            - github.com/cmrelay/cmrelay/internal/inventory
            - github.com/cmrelay/cmrelay/internal/plugins
            - github.com/cmrelay/cmrelay/internal/tenant
            - github.com/cmrelay/cmrelay/internal/follow
            - github.com/cmrelay/cmrelay/internal/kafka
            - github.com/cmrelay/cmrelay/internal/stream
            - github.com/cmrelay/cmrelay/internal/subscription
            - github.com/cmrelay/cmrelay/internal/yang
          deny:
            - pkg: github.com/cmrelay/cmrelay
        processor:
          list-mode: lax
          files: ["${config-path}/processor/**", "${config-path}/internal/metrics/**", "${config-path}/internal/snapshots/**"]
          deny:
            - pkg: github.com/cmrelay/cmrelay/internal/admin
            - pkg: github.com/cmrelay/cmrelay/internal/replica
            - pkg: github.com/cmrelay/cmrelay/internal/settings
            - pkg: github.com/cmrelay/cmrelay/internal/web
        admin:
          list-mode: lax
          files: ["${config-path}/internal/admin/**", "${config-path}/internal/client/**"]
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
            - github.com/cmrelay/cmrelay/internal/client
            - github.com/cmrelay/cmrelay/internal/kafka
            - github.com/cmrelay/cmrelay/internal/mirror
            - github.com/cmrelay/cmrelay/internal/stream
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
