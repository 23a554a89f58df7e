openapi: 3.1.0
info:
  title: lance-commitd
  version: 0.1.0
  summary: A commit service for Lance tables.
  description: >-
    Writers put data files into a table's storage and ask the daemon to commit them. An unknown key
    in a request to one of the daemon's own routes is an error.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: /
security:
  - {}
  - bearer: []
  - apiKey: []
tags:
  - {name: tables, description: Committing changes and reading versions}
  - {name: governance, description: Policies and the audit log}
  - {name: namespace, description: 'The Lance Namespace protocol, for unmodified Lance clients'}
  - {name: daemon, description: The process itself}

paths:
  /v1/table/{id}/commit:
    post:
      operationId: commit
      tags: [tables]
      summary: Check a change, rebase it on the head and publish it
      description: >-
        A 200 means that the change is durable and in the table once. Appends that wait together
        share a version, as do small deletes. Changing the schema needs the role alter; other
        commits need write.
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/branch'
        - $ref: '#/components/parameters/features'
        - name: dry_run
          in: query
          description: Make every check and write nothing.
          schema: {type: boolean, default: false}
        - name: Idempotency-Key
          in: header
          description: A repeat with the same key and body gets the first answer again.
          schema: {type: string, minLength: 1, maxLength: 256}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Commit'}
            example: {operation: append, files: [a.lance]}
          application/x-protobuf:
            schema: {type: string, contentMediaType: application/x-protobuf, description: A Lance Transaction}
      responses:
        '200':
          description: The change was committed, or would be.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Committed'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/receipts:
    post:
      operationId: findReceipts
      tags: [tables]
      summary: Tell which of the caller's receipts have been committed
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/branch'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [receipts]
              properties:
                receipts: {$ref: '#/components/schemas/Receipts'}
            example: {receipts: [{key: order-17}]}
      responses:
        '200':
          description: Those that were committed, as they were then, each with its version.
          content:
            application/json:
              schema:
                type: object
                required: [receipts]
                properties:
                  receipts: {$ref: '#/components/schemas/Receipts'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/snapshot:
    get:
      operationId: snapshot
      tags: [tables]
      summary: One version's schema, settings and fragments
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/branch'
        - $ref: '#/components/parameters/version'
        - $ref: '#/components/parameters/tag'
        - $ref: '#/components/parameters/features'
        - $ref: '#/components/parameters/outputEncodings'
        - $ref: '#/components/parameters/pageToken'
        - name: limit
          in: query
          description: Fragments on a page; 0 for none.
          schema: {type: integer, minimum: 0, default: 1000}
      responses:
        '200':
          description: The version.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Snapshot'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/history:
    get:
      operationId: history
      tags: [tables]
      summary: The versions that storage still holds, newest first
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/branch'
        - $ref: '#/components/parameters/pageToken'
        - name: limit
          in: query
          description: Versions on a page.
          schema: {type: integer, minimum: 1, default: 50}
        - name: before
          in: query
          description: Only versions below this one.
          schema: {$ref: '#/components/schemas/Version'}
      responses:
        '200':
          description: A page of versions.
          content:
            application/json:
              schema:
                type: object
                required: [versions]
                properties:
                  versions: {type: array, items: {$ref: '#/components/schemas/HistoryEntry'}}
                  page_token: {$ref: '#/components/schemas/PageToken'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/diff:
    get:
      operationId: diff
      tags: [tables]
      summary: How the schema differs between two versions
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/branch'
        - name: from
          in: query
          schema: {$ref: '#/components/schemas/Version'}
        - name: to
          in: query
          description: By default, the head.
          schema: {$ref: '#/components/schemas/Version'}
      responses:
        '200':
          description: The difference.
          content:
            application/json:
              schema:
                type: object
                required: [from, to, schema_changes]
                properties:
                  from: {$ref: '#/components/schemas/Version'}
                  to: {$ref: '#/components/schemas/Version'}
                  schema_changes: {$ref: '#/components/schemas/SchemaChanges'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/health:
    get:
      operationId: tableHealth
      tags: [tables]
      summary: What slows the table's reads, and what upkeep is due
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/branch'
        - name: history
          in: query
          description: Whether to list the table's folder, to learn the size of its history.
          schema: {type: boolean, default: true}
      responses:
        '200':
          description: The state of the newest version.
          content:
            application/json:
              schema:
                type: object
                allOf: [{$ref: '#/components/schemas/HealthSummary'}]
                required: [version, table_uid, indices, upkeep, compactions, index_jobs, advice]
                properties:
                  version: {$ref: '#/components/schemas/Version'}
                  table_uid: {type: string}
                  versions: {$ref: '#/components/schemas/Count'}
                  history_bytes: {$ref: '#/components/schemas/Count'}
                  history_complete: {type: boolean, description: False if the folder has too many files to count.}
                  advice: {type: array, items: {type: string}}
                  upkeep: {$ref: '#/components/schemas/Upkeep'}
                  indices:
                    type: array
                    items:
                      type: object
                      required: [name, segments, unindexed_rows]
                      properties:
                        name: {type: string}
                        segments: {$ref: '#/components/schemas/Count'}
                        unindexed_rows: {$ref: '#/components/schemas/Count'}
                  compactions:
                    type: array
                    description: Groups of fragments, each to be rewritten as one.
                    items:
                      type: object
                      required: [fragment_ids, rows, bytes, large]
                      properties:
                        fragment_ids: {type: array, items: {$ref: '#/components/schemas/Count'}}
                        rows: {$ref: '#/components/schemas/Count'}
                        bytes: {$ref: '#/components/schemas/Count'}
                        large: {type: boolean}
                  index_jobs:
                    type: array
                    description: New index segments, each for those fragments or in place of those segments.
                    items:
                      type: object
                      required: [name, fragment_ids, segments, large]
                      properties:
                        name: {type: string}
                        fragment_ids: {type: array, items: {$ref: '#/components/schemas/Count'}}
                        segments: {type: array, items: {type: string}}
                        large: {type: boolean}
        default: {$ref: '#/components/responses/Error'}

  /v1/upkeep:
    get:
      operationId: dueTables
      tags: [tables]
      summary: The tables that are due for upkeep, among those that the caller may read
      parameters:
        - name: limit
          in: query
          description: By default, all.
          schema: {$ref: '#/components/schemas/Count'}
        - name: fresh
          in: query
          description: Survey the warehouse again, to see what did not go through this daemon.
          schema: {type: boolean, default: false}
        - name: wait
          in: query
          description: How many seconds to wait for a survey.
          schema: {type: integer, minimum: 0, maximum: 60, default: 20}
      responses:
        '200':
          description: Those with the most small fragments come first.
          content:
            application/json:
              schema:
                type: object
                required: [tables, total, complete]
                properties:
                  total: {$ref: '#/components/schemas/Count'}
                  complete: {type: boolean, description: False if the daemon has yet to look at some tables.}
                  tables:
                    type: array
                    items:
                      type: object
                      allOf: [{$ref: '#/components/schemas/HealthSummary'}]
                      required: [table]
                      properties:
                        table: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/upkeep/lease:
    post:
      operationId: upkeepLease
      tags: [tables]
      summary: Take, renew or give up the lease by which workers avoid doing the same job
      description: A lease stops no commit.
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [holder, seconds]
              additionalProperties: false
              properties:
                holder: {type: string, minLength: 1, maxLength: 200, description: A name that no other worker has.}
                seconds: {type: integer, minimum: 0, maximum: 300, description: 0 gives the lease up.}
      responses:
        '200':
          description: The lease afterwards, which is unchanged if another holds it.
          content:
            application/json:
              schema:
                type: object
                required: [holder, expires]
                properties:
                  holder: {type: [string, 'null']}
                  expires: {type: [string, 'null'], format: date-time}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/view:
    get:
      operationId: view
      tags: [tables]
      summary: A version as plain Lance manifests, for a client to open in memory
      description: >-
        There is one manifest for each combination of file layouts. They are for reading and for
        writing data files; never commit from one.
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/branch'
        - $ref: '#/components/parameters/version'
        - $ref: '#/components/parameters/tag'
        - $ref: '#/components/parameters/tableUid'
        - $ref: '#/components/parameters/features'
        - $ref: '#/components/parameters/outputEncodings'
        - name: fields
          in: query
          description: Split into views by the layouts of these fields only.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Names'}
        - name: since
          in: query
          description: Only the fragments that this other version lacks, or has with other data files.
          schema: {$ref: '#/components/schemas/Version'}
        - name: indices
          in: query
          description: Keep the indices and the real version number in the manifests.
          schema: {type: boolean, default: false}
      responses:
        '200':
          description: The views.
          content:
            application/json:
              schema:
                type: object
                required: [version, location, schema, views]
                properties:
                  version: {$ref: '#/components/schemas/Version'}
                  location: {type: string}
                  table_uid: {type: string}
                  storage_options: {$ref: '#/components/schemas/Strings'}
                  features: {$ref: '#/components/schemas/Names'}
                  schema: {$ref: '#/components/schemas/Schema'}
                  since:
                    type: object
                    required: [version, timestamp, outdated_fragment_ids]
                    properties:
                      version: {$ref: '#/components/schemas/Version'}
                      timestamp: {$ref: '#/components/schemas/Time'}
                      outdated_fragment_ids:
                        $ref: '#/components/schemas/Ids'
                        description: Those of that version that are gone, or have other data files.
                  views:
                    type: array
                    items:
                      type: object
                      required: [manifest, fragment_ids]
                      properties:
                        manifest: {$ref: '#/components/schemas/Base64'}
                        fragment_ids: {$ref: '#/components/schemas/Ids'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/assigned:
    post:
      operationId: assigned
      tags: [tables]
      summary: Count and list the live rows by which of their tracked fields are assigned
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/branch'
        - $ref: '#/components/parameters/version'
        - $ref: '#/components/parameters/tag'
        - $ref: '#/components/parameters/tableUid'
        - $ref: '#/components/parameters/features'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              anyOf: [{required: [where]}, {required: [rows]}]
              additionalProperties: false
              properties:
                where:
                  type: string
                  description: is_assigned(field), with AND, OR, NOT and parentheses.
                  example: is_assigned(text) AND NOT is_assigned(embedding)
                version: {$ref: '#/components/schemas/Version'}
                count_only: {type: boolean, default: false}
                format: {enum: [roaring, offsets], default: roaring}
                limit:
                  $ref: '#/components/schemas/Count'
                  description: The most rows to return. For offsets, 100,000 by default and 1,000,000 at most.
                fragments:
                  $ref: '#/components/schemas/Ids'
                  description: Look at these fragments only.
                rows:
                  $ref: '#/components/schemas/RowMap'
                  description: Look at these rows only. Without where, the live ones match.
                page_token: {type: string}
      responses:
        '200':
          description: The count, and a page of the rows.
          content:
            application/json:
              schema:
                type: object
                required: [version, count, total_rows]
                properties:
                  version: {$ref: '#/components/schemas/Version'}
                  count:
                    $ref: '#/components/schemas/Count'
                    description: All matching rows, whatever the page.
                  total_rows:
                    $ref: '#/components/schemas/Count'
                    description: The live rows that were considered.
                  rows: {$ref: '#/components/schemas/RowMap'}
                  page_token: {type: string, description: Present while more rows match.}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/definition:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/delimiter'
      - $ref: '#/components/parameters/branch'
      - $ref: '#/components/parameters/features'
    get:
      operationId: getTableDefinition
      tags: [governance]
      summary: The definition that would create an empty table like this one
      responses:
        '200':
          description: What `export` writes into a TABLE.schema.json file.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Definition'}
        default: {$ref: '#/components/responses/Error'}
    put:
      operationId: putTableDefinition
      tags: [governance]
      summary: Create the table, or make the commits that bring it to this definition
      description: >-
        Every commit is judged before the first is made, and none writes data. A refusal also has
        the members of a reply that were known by then.
      parameters:
        - {name: dry_run, in: query, description: Only plan., schema: {type: boolean, default: false}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [definition]
              additionalProperties: false
              properties:
                definition: {$ref: '#/components/schemas/Definition'}
                allow_drop: {type: boolean, default: false, description: Whether it may drop a field or stop tracking one.}
                fingerprint: {type: string, description: From a dry run. It is a conflict if the table's definition has changed since.}
                message: {type: string}
                policy: {type: object, description: 'In a dry run, rules that stand in for the table''s own.'}
                assuming:
                  type: object
                  description: In a dry run, policies by namespace id that stand in for the stored ones.
                  additionalProperties: {type: object}
            example: {definition: {fields: [{name: key, type: int64, renamed_from: id}]}}
      responses:
        '200':
          description: What was done, or would be.
          content:
            application/json:
              schema:
                type: object
                required: [exists, fingerprint, version, operations, schema_changes, other_changes, drops]
                properties:
                  exists: {type: boolean, description: Whether there was a table before.}
                  fingerprint: {type: string, description: Of the table's identity and definition before.}
                  version: {$ref: '#/components/schemas/Version'}
                  operations: {$ref: '#/components/schemas/Names'}
                  schema_changes: {$ref: '#/components/schemas/SchemaChanges'}
                  other_changes: {type: array, items: {type: string}}
                  drops: {$ref: '#/components/schemas/Names'}
                  warnings: {$ref: '#/components/schemas/Findings'}
                  dry_run: {type: boolean}
                  schema: {type: object, description: 'After a dry run, the schema that would result.'}
                  features: {$ref: '#/components/schemas/Names'}
                  location: {type: string, description: 'After a dry run, where the table is or would be.'}
                  table_uid: {type: string, description: After a dry run.}
                  storage_options: {type: object, description: 'After a dry run, as for a commit.'}
                  faults:
                    $ref: '#/components/schemas/Findings'
                    description: After a dry run, the rules that the resulting table would break.
                  drift:
                    type: object
                    description: After a dry run, what has changed since a definition was last applied, if one ever was.
                    properties:
                      schema_changes: {$ref: '#/components/schemas/SchemaChanges'}
                      other_changes: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/policy:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/delimiter'
    get:
      operationId: getTablePolicy
      tags: [governance]
      summary: A table's own rules, and those in force with where each was set
      parameters:
        - $ref: '#/components/parameters/beforeCreate'
      responses:
        '200': {$ref: '#/components/responses/Policy'}
        default: {$ref: '#/components/responses/Error'}
    put:
      operationId: putTablePolicy
      tags: [governance]
      summary: Replace a table's own rules
      parameters:
        - $ref: '#/components/parameters/policyDryRun'
        - $ref: '#/components/parameters/beforeCreate'
        - $ref: '#/components/parameters/ifMatch'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Policy'}
            example: {evolution: keep_readers, deny_operations: [overwrite]}
      responses:
        '200': {$ref: '#/components/responses/Policy'}
        default: {$ref: '#/components/responses/Error'}

  /v1/namespace/{id}/policy:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/delimiter'
    get:
      operationId: getNamespacePolicy
      tags: [governance]
      summary: A namespace's own rules, and those in force with where each was set
      responses:
        '200': {$ref: '#/components/responses/Policy'}
        default: {$ref: '#/components/responses/Error'}
    put:
      operationId: putNamespacePolicy
      tags: [governance]
      summary: Replace a namespace's own rules
      parameters:
        - $ref: '#/components/parameters/policyDryRun'
        - $ref: '#/components/parameters/pageToken'
        - $ref: '#/components/parameters/ifMatch'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Policy'}
            example: {evolution: keep_readers, deny_operations: [overwrite]}
      responses:
        '200': {$ref: '#/components/responses/Policy'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/access:
    get:
      operationId: tableAccess
      tags: [governance]
      summary: The tokens, subjects and groups that hold a role on a table's name
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        '200':
          description: Each holder, with only those of its grants that cover the table.
          content:
            application/json:
              schema:
                type: object
                required: [open, holders]
                properties:
                  open: {type: boolean, description: 'The daemon has no tokens, so everyone may do everything.'}
                  holders:
                    type: array
                    items:
                      type: object
                      required: [kind, name, grants]
                      properties:
                        kind: {enum: [token, subject, group]}
                        name: {type: string}
                        issuer: {type: string}
                        expires: {type: string, format: date-time}
                        grants: {$ref: '#/components/schemas/Grants'}
        default: {$ref: '#/components/responses/Error'}

  /v1/summaries:
    get:
      operationId: listSummaries
      tags: [governance]
      summary: The columns of every table that the caller may read, and whether it meets its policy
      parameters:
        - $ref: '#/components/parameters/pageToken'
        - $ref: '#/components/parameters/limit'
        - name: max_age
          in: query
          description: A summary that is younger than this comes from memory, unless the daemon has seen a later version.
          schema: {type: string, pattern: '^[0-9]+[smhd]$'}
      responses:
        '200':
          description: Wide schemas make a page shorter. A table that cannot be read has only `error`.
          content:
            application/json:
              schema:
                type: object
                required: [tables]
                properties:
                  page_token: {$ref: '#/components/schemas/PageToken'}
                  tables:
                    type: array
                    items:
                      type: object
                      required: [table]
                      properties:
                        table: {type: string}
                        version: {$ref: '#/components/schemas/Version'}
                        table_uid: {type: string}
                        age_seconds: {$ref: '#/components/schemas/Count', description: Present if the summary came from memory.}
                        columns: {$ref: '#/components/schemas/Names', description: 'The path of each field, nested ones too.'}
                        extensions: {$ref: '#/components/schemas/Strings', description: Extension names by path.}
                        has_policy: {type: boolean}
                        violations: {$ref: '#/components/schemas/Findings'}
                        error: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/audit:
    get:
      operationId: audit
      tags: [governance]
      summary: Events about what the caller may read, newest first or as they happen
      parameters:
        - {name: table, in: query, schema: {type: string}}
        - {name: table_name, in: query, description: A table's name without its namespace., schema: {type: string}}
        - {name: namespace, in: query, description: Includes all below it., schema: {type: string}}
        - {name: outcome, in: query, schema: {$ref: '#/components/schemas/Outcome'}}
        - {name: caller, in: query, schema: {type: string}}
        - {name: action, in: query, schema: {type: string}}
        - {name: since, in: query, description: 'A date, an RFC 3339 time or an age such as 1h', schema: {type: string}}
        - {name: until, in: query, description: 'A date, an RFC 3339 time or an age such as 1h', schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
        - $ref: '#/components/parameters/pageToken'
        - name: after
          in: query
          description: A reply's cursor, or 0. Gives the events since then, oldest first.
          schema: {type: string}
        - name: wait
          in: query
          description: With `after`, the seconds to wait for an event.
          schema: {type: integer, minimum: 0, maximum: 60, default: 0}
      responses:
        '200':
          description: A page of events. It can be short without being the last.
          content:
            application/json:
              schema:
                type: object
                required: [events, cursor]
                properties:
                  events: {type: array, items: {$ref: '#/components/schemas/AuditEvent'}}
                  cursor: {type: string, description: For `after`}
                  more: {type: boolean, description: 'With `after`, that more events are waiting'}
                  page_token: {$ref: '#/components/schemas/PageToken'}
        default: {$ref: '#/components/responses/Error'}

  /:
    get:
      operationId: console
      tags: [daemon]
      summary: The web console
      security: []
      responses:
        '200':
          description: Its page.
          content:
            text/html: {schema: {type: string}}
        default: {$ref: '#/components/responses/Error'}

  /console/{file}:
    get:
      operationId: consoleFile
      tags: [daemon]
      summary: A script, style sheet or image of the console
      security: []
      parameters:
        - {name: file, in: path, required: true, schema: {type: string}, example: main.js}
      responses:
        '200':
          description: The file.
          content:
            '*/*': {schema: {type: string}}
        default: {$ref: '#/components/responses/Error'}

  /v1/whoami:
    get:
      operationId: whoami
      tags: [daemon]
      summary: The caller's name and grants
      responses:
        '200':
          description: A daemon without tokens answers with an empty name and admin on the root.
          content:
            application/json:
              schema:
                type: object
                required: [name, authenticated, grants]
                properties:
                  name: {type: string}
                  display_name: {type: string, description: 'For a JWT: its email, user name, name or subject.'}
                  authenticated: {type: boolean}
                  expires: {type: string, format: date-time}
                  grants: {$ref: '#/components/schemas/Grants'}
        default: {$ref: '#/components/responses/Error'}

  /sign-in:
    get:
      operationId: signIn
      tags: [daemon]
      summary: Where the console signs in, by authorisation code with PKCE
      security: []
      responses:
        '200':
          description: Empty unless one of the daemon's issuers has answered, and serves browsers.
          content:
            application/json:
              schema:
                type: object
                properties:
                  issuer: {type: string}
                  client_id: {type: string}
                  authorization_endpoint: {type: string}
                  token_endpoint: {type: string}
                  scope: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /healthz:
    get:
      operationId: health
      tags: [daemon]
      summary: Whether the process answers, whatever storage does
      security: []
      responses:
        '200':
          description: It does.
          content:
            application/json:
              schema:
                type: object
                required: [status, version]
                properties:
                  status: {const: ok}
                  version: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /readyz:
    get:
      operationId: ready
      tags: [daemon]
      summary: Whether a worker can reach storage; 503 if not
      security: []
      responses:
        '200':
          description: It can.
          content:
            application/json:
              schema:
                type: object
                required: [status]
                properties:
                  status: {const: ready}
        default: {$ref: '#/components/responses/Error'}

  /metrics:
    get:
      operationId: metrics
      tags: [daemon]
      summary: Prometheus metrics, which name no table and no caller
      security: []
      responses:
        '200':
          description: Prometheus's text format.
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/metrics/tables:
    get:
      operationId: tableMetrics
      tags: [daemon]
      summary: Prometheus metrics for each table that the caller may read
      description: Not found unless the daemon was started with --table-metrics.
      responses:
        '200':
          description: Prometheus's text format.
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /openapi.yaml:
    get:
      operationId: openapi
      tags: [daemon]
      summary: This document
      security: []
      responses:
        '200':
          description: The document.
          content:
            application/yaml: {}
        default: {$ref: '#/components/responses/Error'}

  /v1/namespace/{id}/create:
    post:
      operationId: createNamespace
      tags: [namespace]
      summary: Make a namespace; mode is Create, ExistOk or Overwrite
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                mode: {type: string}
                properties: {$ref: '#/components/schemas/Strings'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [properties]
                properties:
                  properties: {$ref: '#/components/schemas/Strings'}
        default: {$ref: '#/components/responses/Error'}

  /v1/namespace/{id}/describe:
    post:
      operationId: describeNamespace
      tags: [namespace]
      summary: A namespace's properties
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [properties]
                properties:
                  properties: {$ref: '#/components/schemas/Strings'}
        default: {$ref: '#/components/responses/Error'}

  /v1/namespace/{id}/exists:
    post:
      operationId: namespaceExists
      tags: [namespace]
      summary: Succeeds if there is such a namespace
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Error'}

  /v1/namespace/{id}/drop:
    post:
      operationId: dropNamespace
      tags: [namespace]
      summary: Remove a namespace; mode is Fail or Skip, behavior Restrict or Cascade
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                mode: {type: string}
                behavior: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [properties]
                properties:
                  properties: {$ref: '#/components/schemas/Strings'}
        default: {$ref: '#/components/responses/Error'}

  /v1/namespace:
    get:
      operationId: listAllNamespaces
      tags: [tables]
      summary: The ids of all namespaces that the caller may see, each before those in it
      parameters:
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/pageToken'
        - $ref: '#/components/parameters/limit'
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [namespaces]
                properties:
                  namespaces: {$ref: '#/components/schemas/Names'}
                  page_token: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/namespace/{id}/list:
    get:
      operationId: listNamespaces
      tags: [namespace]
      summary: The namespaces directly below that the caller may see
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/pageToken'
        - $ref: '#/components/parameters/limit'
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [namespaces]
                properties:
                  namespaces: {$ref: '#/components/schemas/Names'}
                  page_token: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/namespace/{id}/table/list:
    get:
      operationId: listTables
      tags: [namespace]
      summary: A namespace's tables that the caller may read
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/pageToken'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/includeDeclared'
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [tables]
                properties:
                  tables: {$ref: '#/components/schemas/Names'}
                  page_token: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/table:
    get:
      operationId: listAllTables
      tags: [namespace]
      summary: The ids of all tables that the caller may read
      parameters:
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/pageToken'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/includeDeclared'
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [tables]
                properties:
                  tables: {$ref: '#/components/schemas/Names'}
                  page_token: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/declare:
    post:
      operationId: declareTable
      tags: [namespace]
      summary: Reserve a name, and learn where to write its first version
      description: With `id` in the body, it takes over an equal declaration that has no version yet, at a new location.
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                vend_credentials: {type: boolean, default: true, description: 'Whether to add keys to storage_options, if the daemon vends them.'}
                location: {type: string}
                properties: {$ref: '#/components/schemas/Strings'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [location, managed_versioning]
                properties:
                  location: {type: string}
                  managed_versioning: {type: boolean}
                  storage_options: {$ref: '#/components/schemas/Strings'}
                  properties: {$ref: '#/components/schemas/Strings'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/register:
    post:
      operationId: registerTable
      tags: [namespace]
      summary: Name a table that is already in storage; mode is Create or Overwrite
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [location]
              properties:
                location: {type: string}
                mode: {type: string}
                properties: {$ref: '#/components/schemas/Strings'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [location]
                properties:
                  location: {type: string}
                  properties: {$ref: '#/components/schemas/Strings'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/deregister:
    post:
      operationId: deregisterTable
      tags: [namespace]
      summary: Free a table's name and keep its files
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [id, location]
                properties:
                  id: {$ref: '#/components/schemas/Names'}
                  location: {type: string}
                  properties: {$ref: '#/components/schemas/Strings'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/drop:
    post:
      operationId: dropTable
      tags: [namespace]
      summary: Free a table's name and delete its files, or keep them as the rule keep_dropped asks
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - {name: dry_run, in: query, description: Only ask the policy., schema: {type: boolean, default: false}}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                table_uid: {type: string, description: Drop nothing if the name stands for another table.}
                assuming: {type: object, description: 'In a dry run, policies by namespace id that stand in for the stored ones.'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [id, location]
                properties:
                  id: {$ref: '#/components/schemas/Names'}
                  location: {type: string}
                  properties: {$ref: '#/components/schemas/Strings'}
                  kept_until: {$ref: '#/components/schemas/Time'}
                  dry_run: {type: boolean}
                  table_uid: {type: string, description: After a dry run.}
        default: {$ref: '#/components/responses/Error'}

  /v1/namespace/{id}/dropped:
    get:
      operationId: listDroppedTables
      tags: [governance]
      summary: The dropped tables below a namespace that can be brought back
      description: By name, and the newest of a name first. A page holds all the drops of its names.
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/pageToken'
        - $ref: '#/components/parameters/limit'
      responses:
        '200': {$ref: '#/components/responses/DroppedTables'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/undrop:
    post:
      operationId: undropTable
      tags: [governance]
      summary: Bring back a dropped table that is being kept
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                table_uid: {type: string, description: Which of the name's dropped tables. The default is the last.}
                new_table_name: {type: string, description: Another name in the same namespace.}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [table, table_uid, location]
                properties:
                  table: {type: string}
                  table_uid: {type: string}
                  location: {type: string}
                  warnings: {$ref: '#/components/schemas/Findings'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/purge:
    post:
      operationId: purgeTable
      tags: [governance]
      summary: Delete a name's dropped tables for good, before their period is over
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                table_uid: {type: string, description: Only this one.}
      responses:
        '200': {$ref: '#/components/responses/DroppedTables'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/rename:
    post:
      operationId: renameTable
      tags: [namespace]
      summary: Give a table another name; no file moves
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [new_table_name]
              properties:
                new_table_name: {type: string}
                new_namespace_id: {$ref: '#/components/schemas/Names'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/describe:
    post:
      operationId: describeTable
      tags: [namespace]
      summary: Where a table is, with the schema and counts of a version
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                vend_credentials: {type: boolean, default: true, description: 'Whether to add keys to storage_options, if the daemon vends them.'}
                version: {type: integer}
                tag: {type: string}
                branch: {type: string}
                with_table_uri: {type: boolean}
                load_detailed_metadata: {type: boolean}
                check_declared: {type: boolean}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [location, managed_versioning]
                properties:
                  location: {type: string}
                  managed_versioning: {type: boolean}
                  storage_options: {$ref: '#/components/schemas/Strings'}
                  properties: {$ref: '#/components/schemas/Strings'}
                  table_uri: {type: string}
                  is_only_declared: {type: boolean}
                  table: {type: string}
                  namespace: {$ref: '#/components/schemas/Names'}
                  version: {type: integer}
                  schema: {type: object}
                  metadata: {$ref: '#/components/schemas/Strings'}
                  stats: {type: object}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/credentials:
    post:
      operationId: tableCredentials
      tags: [namespace]
      summary: Storage options for the table's files, with keys if the daemon vends them
      description: >-
        An addition to the Namespace protocol. Unlike describe, it also answers for a table that
        does not exist yet, if the caller may create it.
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/branch'
      responses:
        '200':
          description: >-
            With `--s3-vend-role`, the options hold `aws_access_key_id`, `aws_secret_access_key`,
            `aws_session_token` and `expires_at_millis`.
          content:
            application/json:
              schema:
                type: object
                required: [location, storage_options]
                properties:
                  location: {type: string}
                  storage_options: {$ref: '#/components/schemas/Strings'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/exists:
    post:
      operationId: tableExists
      tags: [namespace]
      summary: Succeeds if there is such a table, or version of it
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                version: {type: integer}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/stats:
    post:
      operationId: getTableStats
      tags: [namespace]
      summary: The head's rows, data bytes and fragment sizes
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                branch: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [total_bytes, num_rows, num_indices, fragment_stats]
                properties:
                  total_bytes: {type: integer}
                  num_rows: {type: integer}
                  num_indices: {type: integer}
                  fragment_stats: {type: object}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/count_rows:
    post:
      operationId: countTableRows
      tags: [namespace]
      summary: All of a version's rows; a predicate is unsupported
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                version: {type: integer}
                branch: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {type: integer}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/restore:
    post:
      operationId: restoreTable
      tags: [namespace]
      summary: Commit an older version again
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [version]
              properties:
                version: {type: integer}
                branch: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [version]
                properties:
                  version: {type: integer}
                  transaction_id: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/version/list:
    post:
      operationId: listTableVersions
      tags: [namespace]
      summary: The versions that storage holds, oldest first unless descending
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/pageToken'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/branch'
        - $ref: '#/components/parameters/descending'
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [versions]
                properties:
                  versions: {type: array, items: {$ref: '#/components/schemas/TableVersion'}}
                  page_token: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/version/describe:
    post:
      operationId: describeTableVersion
      tags: [namespace]
      summary: Where a version's manifest is
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                version: {type: integer}
                branch: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [version]
                properties:
                  version: {$ref: '#/components/schemas/TableVersion'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/version/create:
    post:
      operationId: createTableVersion
      tags: [namespace]
      summary: Check a staged manifest against the head and publish its very bytes
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [version, manifest_path]
              properties:
                version: {type: integer}
                manifest_path: {type: string}
                manifest_size: {type: integer}
                naming_scheme: {type: string}
                branch: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [version]
                properties:
                  version: {$ref: '#/components/schemas/TableVersion'}
                  transaction_id: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/version/delete:
    post:
      operationId: batchDeleteTableVersions
      tags: [namespace]
      summary: Delete the manifests from each start_version to before its end_version
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [ranges]
              properties:
                ranges: {type: array, items: {type: object}}
                branch: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [deleted_count]
                properties:
                  deleted_count: {type: integer}
        default: {$ref: '#/components/responses/Error'}

  /v1/transaction/{id}/describe:
    post:
      operationId: describeTransaction
      tags: [namespace]
      summary: What a commit did; the id is the table's, then a version or a uuid
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [status]
                properties:
                  status: {type: string}
                  properties: {$ref: '#/components/schemas/Strings'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/tags/list:
    post:
      operationId: listTableTags
      tags: [namespace]
      summary: A table's tags
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/pageToken'
        - $ref: '#/components/parameters/limit'
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [tags]
                properties:
                  tags: {type: object}
                  page_token: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/tags/version:
    post:
      operationId: getTableTagVersion
      tags: [namespace]
      summary: What a tag names
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [tag]
              properties:
                tag: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [version]
                properties:
                  version: {type: integer}
                  branch: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/tags/create:
    post:
      operationId: createTableTag
      tags: [namespace]
      summary: Tag a version
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [tag, version]
              properties:
                tag: {type: string}
                version: {type: integer}
                branch: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/tags/update:
    post:
      operationId: updateTableTag
      tags: [namespace]
      summary: Move a tag
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [tag, version]
              properties:
                tag: {type: string}
                version: {type: integer}
                branch: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/tags/delete:
    post:
      operationId: deleteTableTag
      tags: [namespace]
      summary: Remove a tag
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [tag]
              properties:
                tag: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/branches/list:
    post:
      operationId: listTableBranches
      tags: [namespace]
      summary: A table's branches
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/pageToken'
        - $ref: '#/components/parameters/limit'
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [branches]
                properties:
                  branches: {type: object}
                  page_token: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/branches/create:
    post:
      operationId: createTableBranch
      tags: [namespace]
      summary: Start a branch, by default from the head of main
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string}
                from_branch: {type: string}
                from_version: {type: integer}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/branches/delete:
    post:
      operationId: deleteTableBranch
      tags: [namespace]
      summary: Delete a branch that no tag or branch needs, with its own files
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/index/list:
    post:
      operationId: listTableIndices
      tags: [namespace]
      summary: A version's indices
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/pageToken'
        - $ref: '#/components/parameters/limit'
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                version: {type: integer}
                branch: {type: string}
                limit: {type: integer}
                page_token: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [indexes]
                properties:
                  indexes: {type: array, items: {type: object}}
                  page_token: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/index/{index_name}/stats:
    post:
      operationId: describeTableIndexStats
      tags: [namespace]
      summary: How many rows an index covers
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/indexName'
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                version: {type: integer}
                branch: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [index_type, num_indices]
                properties:
                  index_type: {type: string, description: 'As Lance names it, such as BTree or IVF_PQ.'}
                  distance_type: {type: string, enum: [l2, cosine, dot, hamming]}
                  num_indices: {type: integer}
                  num_indexed_rows: {type: integer}
                  num_unindexed_rows: {type: integer}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/index/{index_name}/drop:
    post:
      operationId: dropTableIndex
      tags: [namespace]
      summary: Remove every segment of an index
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/indexName'
        - $ref: '#/components/parameters/branch'
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [version]
                properties:
                  version: {type: integer}
                  transaction_id: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/alter_columns:
    post:
      operationId: alterTableAlterColumns
      tags: [namespace]
      summary: Rename columns or change their nullability; each has path, rename, nullable
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [alterations]
              properties:
                alterations: {type: array, items: {type: object}}
                branch: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [version]
                properties:
                  version: {type: integer}
                  transaction_id: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/drop_columns:
    post:
      operationId: alterTableDropColumns
      tags: [namespace]
      summary: Remove columns from the schema
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [columns]
              properties:
                columns: {$ref: '#/components/schemas/Names'}
                branch: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [version]
                properties:
                  version: {type: integer}
                  transaction_id: {type: string}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/update_field_metadata:
    post:
      operationId: updateFieldMetadata
      tags: [namespace]
      summary: Change fields' metadata; each update has path, metadata, replace
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [updates]
              properties:
                updates: {type: array, items: {type: object}}
                branch: {type: string}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema:
                type: object
                required: [version, fields]
                properties:
                  version: {type: integer}
                  fields: {type: object}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/schema_metadata/update:
    post:
      operationId: updateTableSchemaMetadata
      tags: [namespace]
      summary: Replace the schema's metadata
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
        - $ref: '#/components/parameters/branch'
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Strings'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Strings'}
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/create:
    post:
      operationId: createTable
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/insert:
    post:
      operationId: insertIntoTable
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/merge_insert:
    post:
      operationId: mergeInsertIntoTable
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/update:
    post:
      operationId: updateTable
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/delete:
    post:
      operationId: deleteFromTable
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/add_columns:
    post:
      operationId: alterTableAddColumns
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/create_index:
    post:
      operationId: createTableIndex
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/create_scalar_index:
    post:
      operationId: createTableScalarIndex
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/query:
    post:
      operationId: queryTable
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/explain_plan:
    post:
      operationId: explainTableQueryPlan
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/analyze_plan:
    post:
      operationId: analyzeTableQueryPlan
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/table/{id}/backfill_column:
    post:
      operationId: alterTableBackfillColumns
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/materialized_view/{id}/create:
    post:
      operationId: createMaterializedView
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/materialized_view/{id}/refresh:
    post:
      operationId: refreshMaterializedView
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/table/batch-commit:
    post:
      operationId: batchCommitTables
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/table/version/batch-create:
    post:
      operationId: batchCreateTableVersions
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      responses:
        default: {$ref: '#/components/responses/Error'}

  /v1/transaction/{id}/alter:
    post:
      operationId: alterTransaction
      tags: [namespace]
      summary: Unsupported; the refusal says what to do instead
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/delimiter'
      responses:
        default: {$ref: '#/components/responses/Error'}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: 'A secret of the token file, or a JWT from one of the OIDC issuers.'}
    apiKey: {type: apiKey, in: header, name: x-api-key}

  parameters:
    id:
      name: id
      in: path
      required: true
      description: The namespaces and the name, joined by the delimiter. The delimiter alone is the root.
      schema: {type: string, minLength: 1}
      example: team$events
    delimiter:
      name: delimiter
      in: query
      description: What separates the parts of the id.
      schema: {type: string, minLength: 1, default: $}
    branch:
      name: branch
      in: query
      description: By default, main.
      schema: {type: string}
    version:
      name: version
      in: query
      description: By default, the head.
      schema: {$ref: '#/components/schemas/Version'}
    tag:
      name: tag
      in: query
      description: Names the version, in place of `version`.
      schema: {type: string}
    tableUid:
      name: table_uid
      in: query
      description: >-
        Refuse if the name now stands for another table. With `version`, it lets the daemon answer
        from what it read within the last second.
      schema: {type: string}
    policyDryRun:
      name: dry_run
      in: query
      description: Store nothing, and list the tables that would break the policy, 500 tables looked at to a page.
      schema: {type: boolean, default: false}
    beforeCreate:
      name: before_create
      in: query
      description: Accept a name that has no table yet. The rules judge its creation.
      schema: {type: boolean, default: false}
    ifMatch:
      name: If-Match
      in: header
      description: The policy's ETag. It is a conflict if the policy has changed since.
      schema: {type: string}
    pageToken:
      name: page_token
      in: query
      description: From the previous page.
      schema: {$ref: '#/components/schemas/PageToken'}
    limit:
      name: limit
      in: query
      description: Items on a page; a larger value or 0 means the default.
      schema: {type: integer, minimum: 0, default: 1000}
    includeDeclared:
      name: include_declared
      in: query
      description: Whether to list tables that have no version yet.
      schema: {type: boolean, default: true}
    descending:
      name: descending
      in: query
      schema: {type: boolean, default: false}
    indexName:
      name: index_name
      in: path
      required: true
      schema: {type: string, minLength: 1}
    outputEncodings:
      name: output_encodings
      in: query
      description: Overrides the output encodings of a semantic-types table, by field path.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Strings'}
    features:
      name: Lance-Features
      in: header
      description: The features that the client understands. A table that has another is refused.
      schema: {type: string}
      example: semantic_types, field_assignment

  responses:
    DroppedTables:
      description: The dropped tables.
      content:
        application/json:
          schema:
            type: object
            required: [tables]
            properties:
              page_token: {$ref: '#/components/schemas/PageToken'}
              tables:
                type: array
                items:
                  type: object
                  required: [table, table_uid, location, dropped_at, kept_until]
                  properties:
                    table: {type: string}
                    table_uid: {type: string}
                    location: {type: string}
                    dropped_at: {$ref: '#/components/schemas/Time'}
                    dropped_by: {type: string}
                    kept_until: {$ref: '#/components/schemas/Time'}
    Policy:
      description: The policy.
      headers:
        ETag: {description: Its version, schema: {type: string}}
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Policy'}
    Error:
      description: >-
        A refusal or a failure. Nothing was changed, unless the reason is outcome_unknown. A 429 or
        503 that is worth repeating has a Retry-After header.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}

  schemas:
    Error:
      type: object
      required: [code, reason, error, retryable]
      properties:
        code: {type: integer, description: The Lance Namespace error code}
        reason:
          description: Stable, for programs.
          enum: [invalid_input, too_large, type_mismatch, extension_mismatch, file_mismatch,
                 schema_mismatch, upgrade_blocked, policy_violation, idempotency_key_reused,
                 unsupported_operation, unsupported_feature, conflict, outcome_unknown,
                 table_damaged, not_found, already_exists, namespace_not_found, namespace_exists,
                 namespace_not_empty, table_not_found, table_exists, version_not_found,
                 column_not_found, index_not_found, tag_not_found, tag_exists, branch_not_found,
                 branch_exists, transaction_not_found, method_not_allowed, unauthenticated,
                 permission_denied, busy, unavailable, internal]
        error: {type: string, description: 'What was expected, what was found and what to do'}
        retryable: {type: boolean, description: Whether trying again on the newest version can help}
        field: {type: string, description: The path of the field at fault}
        conflicting_version: {$ref: '#/components/schemas/Version'}
        recheck_keys:
          type: boolean
          description: Search the new fragments for the keys, and send the commit again with rechecked_version.
        violations: {$ref: '#/components/schemas/Findings'}
        instance: {type: string, description: 'The request id, as in the log'}
    TableVersion:
      type: object
      required: [version, manifest_path, manifest_size, timestamp_millis]
      properties:
        version: {type: integer}
        manifest_path: {type: string}
        manifest_size: {type: integer}
        timestamp_millis: {type: integer}
        e_tag: {type: string}
    Grants:
      type: array
      items:
        type: object
        required: [role]
        properties:
          role: {enum: [read, write, alter, admin, dry_run]}
          namespace: {type: string}
          table: {type: string}
    Findings:
      type: array
      items:
        type: object
        required: [message]
        properties:
          message: {type: string}
          field: {type: string}
          rule: {type: string}
          set_at: {type: string, description: Where the rule was set}

    Version: {type: integer, minimum: 1}
    Count: {type: integer, minimum: 0}
    Ids: {type: array, items: {type: integer, minimum: 0}}
    Names: {type: array, items: {type: string}}
    Strings: {type: object, additionalProperties: {type: string}}
    Edits:
      type: object
      description: New values by key; null deletes the key.
      additionalProperties: {type: [string, 'null']}
    Base64: {type: string, contentEncoding: base64}
    Time: {type: [string, 'null'], format: date-time}
    PageToken: {type: string, description: Opaque. A reply has one unless it is the last page.}
    RowMap:
      type: object
      description: Physical row offsets by fragment id.
      additionalProperties:
        oneOf:
          - $ref: '#/components/schemas/Ids'
          - const: all
          - type: object
            required: [roaring]
            properties:
              roaring: {$ref: '#/components/schemas/Base64'}

    Schema:
      type: object
      required: [fields]
      properties:
        fields: {type: array, items: {$ref: '#/components/schemas/Field'}}
        metadata: {$ref: '#/components/schemas/Strings'}
    Field:
      type: object
      required: [name, type]
      properties:
        name: {type: string}
        type:
          type: string
          description: A Lance logical type; as input also string_view, binary_view or blob.
          examples: [int64, string, 'fixed_size_list:float:4']
        id:
          type: integer
          minimum: 0
          description: By default, that of the table's field of the same path and type, or the next free one.
        nullable: {type: boolean, default: true}
        metadata: {$ref: '#/components/schemas/Strings'}
        children: {type: array, items: {$ref: '#/components/schemas/Field'}}
        output_encoding: {type: string, readOnly: true}
    SchemaChanges:
      type: array
      description: One item for each field that was added, dropped or changed.
      items: {type: object}

    DataFile:
      type: object
      description: With only a path, the rest comes from the footer and columns bind by name.
      required: [path]
      properties:
        path: {type: string, description: Relative to the table's data/}
        fields: {type: array, items: {type: integer}}
        column_indices: {type: array, items: {type: integer}}
        file_major_version: {$ref: '#/components/schemas/Count'}
        file_minor_version: {$ref: '#/components/schemas/Count'}
        file_size_bytes: {type: [integer, 'null'], minimum: 0}
        base_id: {type: [integer, 'null'], minimum: 0}
    Fragment:
      type: object
      description: What pylance's FragmentMetadata.to_json() gives.
      required: [files]
      properties:
        id: {$ref: '#/components/schemas/Count'}
        files: {type: array, items: {$ref: '#/components/schemas/DataFile'}}
        physical_rows: {type: [integer, 'null'], minimum: 0}
        deletion_file:
          type: [object, 'null']
          properties:
            read_version: {$ref: '#/components/schemas/Count'}
            id: {type: integer, minimum: 0, description: Up to 2^64 - 1}
            file_type: {type: string, examples: [array, bitmap]}
            num_deleted_rows: {type: [integer, 'null'], minimum: 0}
            base_id: {type: [integer, 'null'], minimum: 0}
    Fragments: {type: array, items: {$ref: '#/components/schemas/Fragment'}}
    Index:
      type: object
      required: [uuid, name, fields]
      properties:
        uuid: {type: string, format: uuid}
        name: {type: string}
        fields: {$ref: '#/components/schemas/Ids'}
        covering_fields: {$ref: '#/components/schemas/Ids'}
        holds_addresses: {type: boolean, description: 'In replies. On a table with stable row ids, a segment for which it is false follows its rows through a rewrite.'}
        fragment_ids: {type: [array, 'null'], items: {$ref: '#/components/schemas/Count'}}
        dataset_version: {$ref: '#/components/schemas/Count'}
        index_version: {type: [integer, 'null']}
        index_details: {$ref: '#/components/schemas/IndexDetails'}
        files: {$ref: '#/components/schemas/IndexFiles'}
        created_at: {type: [integer, 'null'], description: Unix milliseconds}
        base_id: {type: [integer, 'null'], minimum: 0}
    IndexDetails:
      type: [object, 'null']
      properties:
        type_url: {type: string}
        value: {$ref: '#/components/schemas/Base64'}
    IndexFiles:
      type: [array, 'null']
      items:
        type: object
        properties:
          path: {type: string}
          size_bytes: {$ref: '#/components/schemas/Count'}
    Extension:
      type: [object, 'null']
      description: An Arrow extension identity; null for none.
      required: [name]
      properties:
        name: {type: string}
        metadata: {type: string}

    KeyColumns:
      type: array
      description: Names of top-level columns.
      maxItems: 16
      uniqueItems: true
      items: {type: string, minLength: 1}
    UniqueKeys:
      type: array
      description: The rules unique_key that are in force now; absent if there is none.
      items:
        type: object
        required: [columns, enforced]
        properties:
          columns: {$ref: '#/components/schemas/KeyColumns'}
          enforced: {type: boolean, description: False if the rule only warns.}
    Receipts:
      type: array
      maxItems: 1024
      items:
        type: object
        required: [key]
        properties:
          key: {type: string, minLength: 1, maxLength: 256}
          digest: {$ref: '#/components/schemas/Base64'}
          counts: {type: array, maxItems: 4, items: {$ref: '#/components/schemas/Count'}}
          version: {$ref: '#/components/schemas/Count', readOnly: true}
    Commit:
      type: object
      description: Each key's description names the operations that take it.
      required: [operation]
      properties:
        operation:
          enum: [create, append, overwrite, delete, update, merge, project, update_config, restore,
                 reserve_fragments, rewrite, create_index, drop_index, data_replacement,
                 update_bases, upgrade, track, untrack, invalidate]
        read_version:
          $ref: '#/components/schemas/Count'
          description: >-
            The version that the work was based on. Required by delete, update, merge, rewrite,
            create_index and data_replacement.
        message: {type: string, description: Any operation. Kept in the history.}
        table_uid: {type: string, description: Any operation. Refuse if the name now stands for another table.}
        receipts:
          $ref: '#/components/schemas/Receipts'
          description: Any operation. Refuse if one of these keys has been committed before.
        conversions:
          type: array
          description: Any operation. Declares that a field's input has another extension identity.
          items:
            type: object
            required: [field]
            properties:
              field: {type: string}
              from: {$ref: '#/components/schemas/Extension'}
              to: {$ref: '#/components/schemas/Extension'}
        schema:
          $ref: '#/components/schemas/Schema'
          description: >-
            The new schema in create, overwrite, merge and project. The writer's input in append,
            update, rewrite and data_replacement, checked beside the footers.
        files:
          $ref: '#/components/schemas/Names'
          description: create, append, overwrite. Lance files under data/, one fragment each.
        fragments:
          $ref: '#/components/schemas/Fragments'
          description: create, append, overwrite. In merge, every fragment; leave it out to add null columns.
        data_storage_version: {type: string, description: 'create, overwrite', examples: ['2.2']}
        enable_stable_row_ids: {type: boolean, description: create}
        enable_v2_manifest_paths: {type: boolean, description: create}
        semantic_types: {type: boolean, description: create. True by default from storage version 2.3 on.}
        config: {$ref: '#/components/schemas/Edits', description: 'create, overwrite, update_config'}
        updated_fragments: {$ref: '#/components/schemas/Fragments', description: 'delete, update'}
        deleted_rows:
          $ref: '#/components/schemas/RowMap'
          description: delete, update. Rows at read_version, for which the daemon writes the deletion files.
        deleted_fragment_ids: {$ref: '#/components/schemas/Ids', description: delete}
        predicate:
          type: string
          description: delete. Recorded, not evaluated, so the delete must also name its rows.
        new_fragments: {$ref: '#/components/schemas/Fragments', description: update}
        removed_fragment_ids: {$ref: '#/components/schemas/Ids', description: update}
        fields_modified: {$ref: '#/components/schemas/Ids', description: update}
        fields_for_preserving_frag_bitmap: {$ref: '#/components/schemas/Ids', description: update}
        update_mode: {enum: [rewrite_rows, rewrite_columns], description: update}
        updated_fragment_offsets:
          $ref: '#/components/schemas/RowMap'
          description: update. The rows that a column rewrite wrote.
        keys:
          type: array
          maxItems: 16
          description: create, append, overwrite, update, merge, restore. The keys that the commit brings.
          items:
            type: object
            required: [columns]
            additionalProperties: false
            properties:
              columns: {$ref: '#/components/schemas/KeyColumns'}
              hashes:
                $ref: '#/components/schemas/Base64'
                description: Ascending 64-bit little-endian hashes. Without them, it may bring any key.
              checked_version:
                $ref: '#/components/schemas/Count'
                description: The writer found none of them in this version.
              rechecked_version:
                $ref: '#/components/schemas/Count'
                description: Nor in the fragments that were added up to this one.
              unique: {type: boolean, description: The commit's own keys have no null and no repeat.}
              passes_appends: {type: boolean, description: Appends that list no keys count as coming later.}
        inserted_rows:
          type: object
          description: update. The keys that a merge-insert added, to detect a race for them.
          properties:
            field_ids: {$ref: '#/components/schemas/Ids'}
            exact: {$ref: '#/components/schemas/Ids'}
            bloom:
              type: object
              properties:
                bitmap: {$ref: '#/components/schemas/Base64'}
                num_bits: {$ref: '#/components/schemas/Count'}
                number_of_items: {$ref: '#/components/schemas/Count'}
                probability: {type: number}
        hold_writers:
          type: boolean
          description: >-
            update, merge, project. If this request loses a race, the daemon holds the table's
            other commits for one to eight seconds, or until a request with this key has come.
        nulls_checked:
          type: boolean
          description: merge, project. The client has seen that a field it makes required has no nulls.
        rename: {$ref: '#/components/schemas/Strings', description: project. New names by field path.}
        drop: {$ref: '#/components/schemas/Names', description: project. Field paths.}
        nullable: {type: object, additionalProperties: {type: boolean}, description: project. By field path.}
        table_metadata: {$ref: '#/components/schemas/Edits', description: update_config}
        schema_metadata: {$ref: '#/components/schemas/Edits', description: update_config}
        field_metadata:
          type: object
          description: update_config. By field path.
          additionalProperties: {$ref: '#/components/schemas/Edits'}
        replace: {type: boolean, description: update_config. Clear the given maps first.}
        version: {$ref: '#/components/schemas/Version', description: restore}
        num_fragments: {$ref: '#/components/schemas/Count', description: reserve_fragments}
        groups:
          type: array
          description: rewrite. A new fragment with id 0 gets the next free id.
          items:
            type: object
            properties:
              old_fragments: {$ref: '#/components/schemas/Fragments'}
              new_fragments: {$ref: '#/components/schemas/Fragments'}
        keeps_order:
          type: boolean
          description: >-
            rewrite. In each group the new fragments hold the old ones' live rows, in the order in
            which both are listed. Deletes and updates that race it are then carried across.
        rewritten_indices:
          type: array
          description: rewrite
          items:
            type: object
            properties:
              old_id: {type: string, format: uuid}
              new_id: {type: string, format: uuid}
              new_index_details: {$ref: '#/components/schemas/IndexDetails'}
              new_index_version: {type: integer}
              new_index_files: {$ref: '#/components/schemas/IndexFiles'}
        new_indices: {type: array, items: {$ref: '#/components/schemas/Index'}, description: 'create_index. For a rewrite, segments that cover its new fragments.'}
        removed_indices: {$ref: '#/components/schemas/Names', description: create_index. Their uuids.}
        name: {type: string, description: drop_index}
        replacements:
          type: array
          description: data_replacement
          items:
            type: object
            required: [fragment_id, new_file]
            properties:
              fragment_id: {$ref: '#/components/schemas/Count'}
              new_file: {$ref: '#/components/schemas/DataFile'}
        new_bases:
          type: array
          description: update_bases
          items:
            type: object
            required: [path]
            properties:
              path: {type: string}
              name: {type: string}
              is_dataset_root: {type: boolean}
              id: {$ref: '#/components/schemas/Count'}
        field: {type: string, description: 'track, untrack, invalidate. A field path.'}
        initial: {enum: [assigned, unassigned], description: track}
        rows:
          description: invalidate
          oneOf: [{$ref: '#/components/schemas/RowMap'}, {const: all}]
        track:
          type: array
          description: create, overwrite, merge. Fields to start tracking.
          items:
            type: object
            required: [field, initial]
            properties:
              field: {type: string}
              initial: {enum: [assigned, unassigned, written]}
        invalidate:
          type: array
          description: update, merge, data_replacement. Rows to make unassigned in the same commit.
          items:
            type: object
            required: [field, rows]
            properties:
              field: {type: string}
              rows: {oneOf: [{$ref: '#/components/schemas/RowMap'}, {enum: [all, written]}]}
        written_fields:
          $ref: '#/components/schemas/Names'
          description: update, merge, data_replacement. The fields that got new values.
        inserted_fields:
          $ref: '#/components/schemas/Names'
          description: update. The fields that inserted rows were given.
        source_rows:
          type: array
          description: update, rewrite. Where each row of the new fragments came from, in order.
          items: {type: [integer, object, 'null']}
        computed_from:
          $ref: '#/components/schemas/Version'
          description: update, merge, data_replacement. The version that the values were computed from.

    Committed:
      type: object
      required: [version, location]
      properties:
        version: {$ref: '#/components/schemas/Count'}
        fragment_ids:
          $ref: '#/components/schemas/Ids'
          description: Those that this commit added or reserved.
        location: {type: string}
        table_uid: {type: string}
        replayed: {type: boolean, description: This is the answer to an earlier request with the same key.}
        upsert_key:
          $ref: '#/components/schemas/Ids'
          description: For an append. Others upsert on these fields, so the next append should list them in keys.
        unique_keys: {$ref: '#/components/schemas/UniqueKeys', description: For a dry run.}
        dry_run: {type: boolean}
        storage_options: {$ref: '#/components/schemas/Strings', description: In a dry run.}
        features: {$ref: '#/components/schemas/Names', description: In a dry run.}
        schema: {$ref: '#/components/schemas/Schema', description: 'In a dry run, the resulting schema.'}
        schema_changes: {$ref: '#/components/schemas/SchemaChanges'}
        warnings: {$ref: '#/components/schemas/Findings'}

    Snapshot:
      type: object
      required: [version, location, features, schema, rows]
      properties:
        version: {$ref: '#/components/schemas/Version'}
        timestamp: {$ref: '#/components/schemas/Time'}
        location: {type: string}
        table_uid: {type: string}
        storage_options:
          $ref: '#/components/schemas/Strings'
          description: What a Lance client needs to reach the location, without secrets.
        features: {$ref: '#/components/schemas/Names'}
        flags:
          type: array
          description: The feature flags that are set.
          items:
            type: object
            properties:
              bit: {type: integer, minimum: 0, maximum: 63}
              reader: {type: boolean}
              writer: {type: boolean}
              meaning: {type: string}
        base_paths:
          type: array
          items:
            type: object
            properties:
              id: {$ref: '#/components/schemas/Count'}
              name: {type: [string, 'null']}
              path: {type: string}
              is_dataset_root: {type: boolean}
        data_storage_version: {type: string}
        stable_row_ids: {type: boolean}
        schema: {$ref: '#/components/schemas/Schema'}
        config: {$ref: '#/components/schemas/Strings'}
        table_metadata: {$ref: '#/components/schemas/Strings'}
        rows: {type: [integer, 'null'], description: Null for an old table that does not record its counts.}
        fragment_count: {$ref: '#/components/schemas/Count'}
        max_field_id: {type: integer}
        indices: {type: array, items: {$ref: '#/components/schemas/Index'}}
        tracked_fields: {$ref: '#/components/schemas/Names'}
        unique_keys: {$ref: '#/components/schemas/UniqueKeys'}
        fragments: {$ref: '#/components/schemas/Fragments'}
        page_token: {$ref: '#/components/schemas/PageToken'}

    HealthSummary:
      type: object
      required: [due, small_jobs, large_jobs, fragments, small_fragments, rows, deleted_rows,
                 unindexed_rows, data_bytes]
      properties:
        due: {type: array, items: {enum: [compact, remove_deleted, index]}}
        small_jobs: {type: boolean, description: Whether a job is due that is not large.}
        large_jobs: {type: boolean}
        fragments: {$ref: '#/components/schemas/Count'}
        small_fragments: {$ref: '#/components/schemas/Count'}
        rows: {$ref: '#/components/schemas/Count'}
        deleted_rows: {$ref: '#/components/schemas/Count'}
        unindexed_rows: {$ref: '#/components/schemas/Count'}
        data_bytes: {$ref: '#/components/schemas/Count'}
    Upkeep:
      description: When a table is due for upkeep.
      oneOf:
        - const: 'off'
        - type: object
          additionalProperties: false
          properties:
            target_rows: {type: integer, minimum: 1, maximum: 2147483647, default: 1048576}
            target_bytes: {type: integer, minimum: 1048576, default: 1073741824}
            small_fragments: {type: integer, minimum: 2, maximum: 1000, default: 8}
            deleted_percent: {type: integer, minimum: 0, maximum: 100, default: 10}
            unindexed_rows: {type: integer, minimum: 1, default: 10000}
            idle: {type: string, pattern: '^[0-9]+[smhd]$', default: 15s}

    Definition:
      type: object
      description: >-
        A schema, or the keys of a create with its `schema`. A field may also have `renamed_from`,
        the name that it has had under the same parent.
    Policy:
      type: object
      description: For each rule, the setting nearest to a table is in force, unless it loosens a locked one.
      additionalProperties: false
      properties:
        mode: {enum: [enforce, warn]}
        trial:
          type: array
          description: The rules that only warn.
          items:
            enum: [evolution, deny_operations, required_fields, min_data_version, extension_types,
                   allowed_conversions, require_input_schema, unique_key, retention]
        locked: {type: boolean, description: 'On a namespace: policies below it can only tighten its rules.'}
        keep_dropped: {type: string, pattern: '^[0-9]+[smhd]$', description: How long a drop can be undone.}
        evolution: {enum: [any, keep_readers, keep_writers, keep_both, frozen]}
        deny_operations:
          $ref: '#/components/schemas/Names'
          description: Commit operations, and drop, deregister, rename, register or delete_versions.
        required_fields: {type: array, items: {$ref: '#/components/schemas/FieldPattern'}}
        min_data_version: {enum: ['0.1', '2.0', '2.1', '2.2', '2.3']}
        extension_types:
          description: The allowed extension types, each with the ways to store it.
          oneOf:
            - const: any
            - type: object
              additionalProperties:
                oneOf:
                  - $ref: '#/components/schemas/FieldPattern'
                  - {type: array, minItems: 1, items: {$ref: '#/components/schemas/FieldPattern'}}
        allowed_conversions:
          oneOf:
            - const: any
            - type: array
              items:
                type: object
                required: [from, to]
                additionalProperties: false
                properties:
                  from: {type: [string, 'null']}
                  to: {type: [string, 'null']}
        require_input_schema: {type: boolean}
        unique_key:
          $ref: '#/components/schemas/KeyColumns'
          description: No two live rows share these values. An empty list lifts an inherited rule.
        retention:
          description: What the daemon's scheduled cleanup removes.
          oneOf:
            - const: forever
            - type: object
              additionalProperties: false
              properties:
                older_than: {type: string, pattern: '^[0-9]+[smhd]$', default: 7d}
                keep_versions: {type: integer, minimum: 1, default: 1}
                grace: {type: string, pattern: '^[0-9]+[smhd]$', default: 7d}
                readers:
                  type: string
                  pattern: '^[0-9]+[smhd]$'
                  description: How long a version stays after a reader asked for it. By default older_than, within 30s to 10m.
        upkeep: {$ref: '#/components/schemas/Upkeep'}
        version:
          $ref: '#/components/schemas/Count'
          description: Of the own rules. In a PUT, it is a conflict unless they are at this version.
        updated_at: {$ref: '#/components/schemas/Time', readOnly: true}
        updated_by: {type: [string, 'null'], readOnly: true}
        effective:
          type: object
          readOnly: true
          description: Each rule in force.
          additionalProperties:
            type: object
            required: [value, set_at]
            properties:
              value: {}
              set_at: {type: string, description: The id of a namespace or of the table}
              locked_at: {type: string, description: The namespace that has locked the rule}
              also: {type: object, description: 'The value and set_at of a locked setting that applies as well'}
        assuming:
          type: object
          writeOnly: true
          description: In a dry run, policies by namespace id that stand in for the stored ones.
          additionalProperties: {type: object}
        warnings:
          $ref: '#/components/schemas/Findings'
          readOnly: true
          description: After a PUT, the inherited rules that it loosens.
        dry_run: {type: boolean, readOnly: true}
        tables:
          type: array
          readOnly: true
          description: After a dry run, the tables that would break the policy or could not be read.
          items:
            type: object
            required: [table, violations]
            properties:
              table: {type: string}
              violations: {$ref: '#/components/schemas/Findings'}
              error: {type: string}
        page_token: {type: string, readOnly: true}
    FieldPattern:
      description: As a string, a required field's path or an extension's storage type.
      type: [string, object]
      additionalProperties: false
      properties:
        name: {type: string}
        type: {type: string}
        nullable: {type: boolean}
        extension: {type: string}
        children: {type: array, items: {$ref: '#/components/schemas/FieldPattern'}}
    Outcome: {enum: [accepted, refused, warned, outside]}
    AuditEvent:
      type: object
      required: [id, time, object, kind, action, outcome]
      additionalProperties: false
      properties:
        id: {type: string}
        cursor: {type: string, description: 'As `after`, it gives the events that follow this one.'}
        time: {$ref: '#/components/schemas/Time'}
        object: {type: string}
        kind: {enum: [table, namespace]}
        action: {type: string}
        outcome: {$ref: '#/components/schemas/Outcome'}
        caller: {type: string}
        request_id: {type: string}
        version: {$ref: '#/components/schemas/Version'}
        branch: {type: string}
        table_uid: {type: string}
        message: {type: string}
        reason: {type: string}
        error: {type: string}
        field: {type: string}
        violations: {$ref: '#/components/schemas/Findings'}
        warnings: {$ref: '#/components/schemas/Findings'}

    HistoryEntry:
      type: object
      required: [version]
      properties:
        version: {$ref: '#/components/schemas/Version'}
        timestamp: {$ref: '#/components/schemas/Time'}
        operation: {type: [string, 'null']}
        rows: {type: [integer, 'null']}
        fragment_count: {$ref: '#/components/schemas/Count'}
        caller: {type: [string, 'null']}
        message: {type: [string, 'null']}
        members: {type: array, items: {type: object}, description: The commits that share the version.}
        schema_changes: {$ref: '#/components/schemas/SchemaChanges'}
