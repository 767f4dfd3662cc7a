version: "2"

run:
  tests: true
  relative-path-mode: cfg

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nilnesserr
    - revive
    - rowserrcheck
    - sqlclosecheck

  exclusions:
    paths: [node_modules]
    rules:
      - linters: [errcheck]
        source: '^\s*defer .*\.(Close|Rollback|Stop)\('
      - linters: [revive]
        text: "that stutters"

  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    misspell:
      ignore-rules: [cancelled, cancelling]
    revive:
      rules:
        - name: exported
    rowserrcheck:
      packages: [github.com/jmoiron/sqlx]

    # Imports point one way:
    #   admin > orchestrator > worker, sweeper > repair, schedule, limit, store/search, store/sweep > store > task > pg > machine > graph
    #   orchestrator > steps > graph, handler
    depguard:
      rules:
        internal:
          files: ["${base-path}/internal/**", "!${base-path}/internal/dev/{chaos,enginetest}/**", "!${base-path}/internal/studio/**", "!$test"]
          deny:
            - {pkg: github.com/steptable/steptable/admin, desc: &private "internal packages import no public one"}
            - {pkg: github.com/steptable/steptable/orchestrator, desc: *private}
            - {pkg: github.com/steptable/steptable/sweeper, desc: *private}
            - {pkg: github.com/steptable/steptable/steps, desc: *private}
            - {pkg: github.com/steptable/steptable/migrations, desc: *private}
        admin:
          files: ["${base-path}/admin/**", "!${base-path}/admin/designer/**", "!$test"]
          list-mode: lax
          allow: [github.com/steptable/steptable/internal/number]
          deny:
            - {pkg: github.com/steptable/steptable/internal/, desc: "the console, but for the designer, uses only the public API"}
        below-admin:
          files: ["${base-path}/orchestrator/**", "${base-path}/sweeper/**", "${base-path}/steps/**", "${base-path}/migrations/**", "!$test"]
          deny:
            - {pkg: github.com/steptable/steptable/admin, desc: &upward "this import points the wrong way"}
        below-orchestrator:
          files: ["${base-path}/sweeper/**", "${base-path}/steps/**", "${base-path}/migrations/**", "!$test"]
          deny:
            - {pkg: github.com/steptable/steptable/orchestrator, desc: *upward}
        below-worker:
          files: ["${base-path}/internal/{limit,pg,privacy,repair,schedule,store,task}/**", "!$test"]
          deny:
            - {pkg: github.com/steptable/steptable/internal/worker, desc: *upward}
        store:
          files: ["${base-path}/internal/store/*.go", "!$test"]
          deny:
            - {pkg: github.com/steptable/steptable/internal/store/, desc: *upward}
            - {pkg: github.com/steptable/steptable/internal/limit, desc: *upward}
            - {pkg: github.com/steptable/steptable/internal/repair, desc: *upward}
            - {pkg: github.com/steptable/steptable/internal/schedule, desc: *upward}
        search:
          files: ["${base-path}/internal/store/search/**", "!$test"]
          deny:
            - {pkg: github.com/steptable/steptable/internal/store/sweep, desc: *upward}
            - {pkg: github.com/steptable/steptable/internal/limit, desc: *upward}
            - {pkg: github.com/steptable/steptable/internal/repair, desc: *upward}
        sweep:
          files: ["${base-path}/internal/store/sweep/**", "!$test"]
          deny:
            - {pkg: github.com/steptable/steptable/internal/store/search, desc: *upward}
            - {pkg: github.com/steptable/steptable/internal/repair, desc: *upward}
            - {pkg: github.com/steptable/steptable/internal/schedule, desc: *upward}
        under-store:
          files: ["${base-path}/internal/{pg,task}/**", "!$test"]
          deny:
            - {pkg: github.com/steptable/steptable/internal/store, desc: *upward}
            - {pkg: github.com/steptable/steptable/internal/limit, desc: *upward}
            - {pkg: github.com/steptable/steptable/internal/repair, desc: *upward}
            - {pkg: github.com/steptable/steptable/internal/schedule, desc: *upward}
        pg:
          files: ["${base-path}/internal/pg/**", "!$test"]
          deny:
            - {pkg: github.com/steptable/steptable/internal/task, desc: *upward}
            - {pkg: github.com/steptable/steptable/internal/handler, desc: *upward}
        pure-core:
          files: ["${base-path}/internal/{graph,machine,payload}/**", "!$test"]
          deny:
            - {pkg: database/sql, desc: &pure "the core decides and does no I/O"}
            - {pkg: github.com/steptable/steptable/internal/pg, desc: *pure}
            - {pkg: github.com/steptable/steptable/internal/task, desc: *pure}
        below-store:
          files: ["${base-path}/internal/machine/**", "${base-path}/internal/graph/**", "${base-path}/internal/handler/**", "${base-path}/steps/**", "!$test"]
          deny:
            - {pkg: github.com/steptable/steptable/sweeper, desc: *upward}
            - {pkg: github.com/steptable/steptable/internal/worker, desc: *upward}
            - {pkg: github.com/steptable/steptable/internal/store, desc: *upward}
        below-machine:
          files: ["${base-path}/internal/graph/**", "${base-path}/internal/handler/**", "${base-path}/steps/**", "!$test"]
          deny:
            - {pkg: github.com/steptable/steptable/internal/machine, desc: *upward}
        # What every service links: orchestrator and steps, without their sub-packages, and all that they import.
        light-core:
          files:
            - "${base-path}/orchestrator/*.go"
            - "${base-path}/steps/*.go"
            - "${base-path}/sweeper/*.go"
            - "${base-path}/migrations/*.go"
            - "${base-path}/internal/{crypt,graph,handler,limit,payload,privacy,repair,sealed,stack,tables,task,tenant,text,worker}/*.go"
            - "${base-path}/internal/{machine,pg,schedule,store}/**"
            - "!$test"
          deny:
            - {pkg: github.com/prometheus, desc: &optional "a service that does not use this must not link it: move it to a sub-package"}
            - {pkg: go.opentelemetry.io, desc: *optional}
            - {pkg: expvar, desc: *optional}
            - {pkg: github.com/expr-lang, desc: *optional}
            - {pkg: encoding/xml, desc: *optional}
            - {pkg: github.com/steptable/steptable/diagram, desc: *optional}
            - {pkg: github.com/steptable/steptable/internal/diagram, desc: *optional}
            - {pkg: github.com/steptable/steptable/steps/, desc: *optional}
            - {pkg: github.com/steptable/steptable/orchestrator/, desc: *optional}
            - {pkg: testing, desc: &tests "test libraries stay out of users' binaries"}
            - {pkg: net/http/httptest, desc: *tests}
            - {pkg: github.com/stretchr/testify, desc: *tests}
            - {pkg: github.com/google/go-cmp, desc: *tests}
            - {pkg: github.com/chromedp, desc: *tests}
            - {pkg: github.com/fergusstrange, desc: *tests}
            - {pkg: github.com/steptable/steptable/internal/dev/, desc: *tests}
        pgx:
          files: ["$all", "!${base-path}/pgxdriver/**", "!${base-path}/examples/pgx/**", "!${base-path}/internal/dev/{chaos,enginetest,pgtest}/**", "!${base-path}/bench/**", "!$test"]
          deny:
            - {pkg: github.com/jackc, desc: &pgx "a service on lib/pq links no pgx: keep it in package pgxdriver"}
            - {pkg: github.com/steptable/steptable/pgxdriver, desc: *pgx}
