version: "2"

run:
  timeout: 10m
  allow-serial-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck and unused
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - mirror
    - modernize
    - nolintlint
    - revive
    - sloglint
    - testifylint
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocritic:
      disabled-checks:
        - dupSubExpr # misreads what cgo generates
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: dot-imports
        - name: error-return
        - name: error-strings
        - name: exported
          arguments: [disableStutteringCheck]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
          arguments: [[], [], [{ skipPackageNameChecks: true }]]
    testifylint:
      disable:
        - require-error # whether a test can go on is its author's call
  exclusions:
    rules:
      # Where a close can lose data, its error is checked in line rather than deferred.
      - linters: [errcheck]
        source: '^\s*defer .*[cC]lose\(.*\)( //.*)?$'

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/skein/skein]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
