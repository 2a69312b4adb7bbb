version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      # The errors of Close, Flush and printing, about which nothing can be done.
      - std-error-handling
    rules:
      # In a table of cases, 401 and "POST" read better than their constants.
      - linters: [usestdlibvars]
        path: _test\.go

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/caddymcpauth/caddy-mcp-auth

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
