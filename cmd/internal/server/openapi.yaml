openapi: 3.0.3
info:
  title: opslog
  version: v1
  description: >-
    The API of an engine or a hub. No route changes anything but a hub's /commands. Within v1, routes, parameters and fields are only
    added, and a list is never null. On loopback a request must be addressed to localhost or a loopback address.
    Elsewhere it needs a Kubernetes token or a login, and gets only the namespaces in which that may list OpsRequests. While the
    engine has not caught up, answers carry the header Opslog-Not-Ready with the query-escaped reason.
    While it leaves the ops to KubeBlocks' controller, though asked to operate, they carry Opslog-Yielded.
servers:
  - url: http://127.0.0.1:7070
security: [{}, {kubernetesToken: []}, {kubeconfigLogin: []}]
paths:
  /readyz:
    get:
      operationId: readyz
      summary: Whether the engine has caught up with the cluster
      responses:
        "200": {description: It has., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/openapi.yaml:
    get:
      operationId: openapi
      summary: This description
      responses:
        "200": {description: OpenAPI 3.0., content: {application/yaml: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/status:
    get:
      operationId: status
      summary: Which log is served, and how far
      responses:
        "200": {description: The status., content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/viewer:
    get:
      operationId: viewer
      summary: Who is asking, what they are shown, and the server's time
      parameters:
        - $ref: "#/components/parameters/now"
      responses:
        "200": {description: The viewer., content: {application/json: {schema: {$ref: "#/components/schemas/Viewer"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/clusters:
    get:
      operationId: clusters
      summary: Every Cluster that has a history, deleted ones too
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
      responses:
        "200": {description: By namespace and name., content: {application/json: {schema: {$ref: "#/components/schemas/Clusters"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/opsrollouts:
    get:
      operationId: opsRollouts
      summary: The latest OpsRollout of each name with its progress, deleted ones too
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
        - {name: name, in: query, description: The name of an OpsRollout., schema: {type: string}}
        - {name: id, in: query, description: Its spec.id., schema: {type: string}}
        - {name: targets, in: query, description: List the targets of each., schema: {type: boolean}}
      responses:
        "200":
          description: By site, namespace and name.
          content: {application/json: {schema: {$ref: "#/components/schemas/OpsRollouts"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/sites:
    get:
      operationId: sites
      summary: A hub's sites, with their last contact, lag and alarms
      responses:
        "200": {description: An engine lists none., content: {application/json: {schema: {$ref: "#/components/schemas/Sites"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/why:
    get:
      operationId: why
      summary: Why one op, or every unfinished op, has not finished
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/op"
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/now"
      responses:
        "200": {description: Ops that need a person come first., content: {application/json: {schema: {$ref: "#/components/schemas/Answer"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/timeline:
    get:
      operationId: timeline
      summary: One page of the story of an op or a Cluster
      description: Needs op or cluster, unless there is only one Cluster. For the next page, or to follow, ask again with since set to through + 1.
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/op"
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/now"
        - $ref: "#/components/parameters/limit"
        - {name: since, in: query, description: The first record number or time to cover., schema: {type: string}}
        - {name: tail, in: query, description: "Without since, start this many records before the end.", schema: {type: integer, minimum: 1, maximum: 10000}}
        - {name: verbose, in: query, description: "Give every record an entry, and fold none.", schema: {type: boolean, default: false}}
      responses:
        "200": {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/Timeline"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/lanes:
    get:
      operationId: lanes
      summary: One page of the records of an op or a Cluster, and of the states that its objects passed through
      description: Needs op or cluster. It is paged as a timeline is.
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/op"
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/limit"
        - {name: since, in: query, description: The first record number or time to cover., schema: {type: string}}
        - {name: tail, in: query, description: "Without since, start this many records before the end.", schema: {type: integer, minimum: 1, maximum: 10000}}
      responses:
        "200": {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/Lanes"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/logs:
    get:
      operationId: logs
      summary: The ends of the logs of a Cluster's failed containers, and the lines of KubeBlocks' manager about its objects that lag
      description: >-
        Needs op or cluster. A tail is shown only to someone who may get pods/log of the pod that it comes from.
        A hub and a file have none.
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/op"
        - $ref: "#/components/parameters/cluster"
      responses:
        "200": {description: The latest first., content: {application/json: {schema: {$ref: "#/components/schemas/Logs"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/report:
    get:
      operationId: report
      summary: A post-mortem of an op or a Cluster
      description: >-
        Needs op or cluster. The period is the op's life with the trouble that outlasted it, or the Cluster's latest incident.
        For a Cluster, until alone chooses the latest incident before then.
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/op"
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/now"
        - $ref: "#/components/parameters/since"
        - {name: until, in: query, description: The last time to cover., schema: {$ref: "#/components/schemas/Time"}}
        - {name: logs, in: query, description: Add the period's tails of logs that the asker may see., schema: {type: boolean, default: false}}
      responses:
        "200": {description: The report., content: {application/json: {schema: {$ref: "#/components/schemas/PostMortem"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/replay:
    get:
      operationId: replay
      summary: Recompute one page of recorded decisions
      description: The counts are those of the page. Add them up until next is absent.
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/op"
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/limit"
        - {name: cursor, in: query, description: The next of the page before., schema: {type: string}}
      responses:
        "200": {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/moment:
    get:
      operationId: moment
      summary: A Cluster as the engine saw it at a record or a time, and the plan that follows
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/op"
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/at"
      responses:
        "200": {description: The moment., content: {application/json: {schema: {$ref: "#/components/schemas/Moment"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/what-if:
    post:
      operationId: whatIf
      summary: A moment, and what would have been decided had it been otherwise
      description: It is a POST only because it takes a body. Nothing is stored.
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/op"
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/at"
      requestBody:
        required: true
        description: Up to 100 partial objects, each with kind and metadata.name, in at most 1 MiB of YAML or JSON.
        content: {application/yaml: {schema: {type: string}}, application/json: {schema: {type: object}}}
      responses:
        "200": {description: "The moment, with whatIf.", content: {application/json: {schema: {$ref: "#/components/schemas/Moment"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/plan:
    get:
      operationId: planOp
      summary: What is left of an unfinished op
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/op"
        - $ref: "#/components/parameters/now"
      responses:
        "200": {description: "The plan.", content: {application/json: {schema: {$ref: "#/components/schemas/OpPlan"}}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: planRequest
      summary: What an op would do if it were submitted now
      description: It is a POST only because it takes a body. Nothing is stored or changed.
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/now"
      requestBody:
        required: true
        description: One OpsRequest, in at most 1 MiB of JSON.
        content: {application/json: {schema: {type: object}}}
      responses:
        "200": {description: "The plan, also of an op that would fail.", content: {application/json: {schema: {$ref: "#/components/schemas/OpPlan"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/undo:
    get:
      operationId: undo
      summary: The op that would reverse another, with its plan
      description: Nothing is submitted.
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/op"
        - $ref: "#/components/parameters/now"
        - {name: force, in: query, description: Let the inverse skip the queue and the check of the Cluster's phase., schema: {type: boolean}}
        - {name: annotation, in: query, description: "KEY=VALUE, to put on the inverse.", schema: {type: array, items: {type: string}}}
      responses:
        "200": {description: "The inverse, or the reason why there is none.", content: {application/json: {schema: {$ref: "#/components/schemas/Undo"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/records/{seq}:
    get:
      operationId: record
      summary: One record of the log
      parameters:
        - {name: seq, in: path, required: true, schema: {$ref: "#/components/schemas/Seq"}}
      responses:
        "200": {description: "A Record, as the Go package events/record defines it.", content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/audit:
    get:
      operationId: audit
      summary: One page of who did what, the latest first
      description: An entry must fit every filter, by any one of its values. A page that has next may be short, or empty.
      parameters:
        - $ref: "#/components/parameters/namespaces"
        - $ref: "#/components/parameters/sites"
        - $ref: "#/components/parameters/clusters"
        - $ref: "#/components/parameters/actors"
        - $ref: "#/components/parameters/types"
        - $ref: "#/components/parameters/phases"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/where"
        - {name: limit, in: query, description: How many entries., schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: words, in: query, description: Add to each entry and gap the terminal's words for it., schema: {type: boolean, default: false}}
        - {name: writes, in: query, description: "Add each entry's writes, and list the entries that are otherwise shown only with their cause.", schema: {type: boolean, default: false}}
        - {name: cursor, in: query, description: The next of the page before., schema: {type: string}}
      responses:
        "200": {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/AuditPage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/audit.csv:
    get:
      operationId: auditCSV
      summary: Every page of an audit, as CSV that is safe in a spreadsheet
      parameters:
        - $ref: "#/components/parameters/namespaces"
        - $ref: "#/components/parameters/sites"
        - $ref: "#/components/parameters/clusters"
        - $ref: "#/components/parameters/actors"
        - $ref: "#/components/parameters/types"
        - $ref: "#/components/parameters/phases"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/where"
      responses:
        "200": {description: The file. An error midway breaks the connection., content: {text/csv: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/checkpoint:
    get:
      operationId: checkpoint
      summary: The head of the log, signed now, and the site's public keys
      responses:
        "200": {description: The head., content: {application/json: {schema: {$ref: "#/components/schemas/SignedHead"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/verify:
    get:
      operationId: verify
      summary: The engine's own check of its whole log
      description: It shows damage. To check without trusting the engine, read /api/v1/log, as opslog verify does.
      parameters:
        - $ref: "#/components/parameters/checkpoint"
      responses:
        "200": {description: "The report, which has fault if the log does not verify.", content: {application/json: {schema: {$ref: "#/components/schemas/Verification"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/log:
    get:
      operationId: log
      summary: Every record as it is stored, unchecked
      responses:
        "200":
          description: >-
            A JSON object a line. Each has record, the stored bytes in base64, except the last, which has end, and a
            Fault as fault if the bus has lost the next record.
          content: {application/jsonl: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/export:
    get:
      operationId: export
      summary: A signed bundle of an op, a Cluster, a namespace or the whole site
      description: An op is exported whole, so it takes neither since nor until.
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/op"
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/checkpoint"
      responses:
        "200": {description: "A bundle, as the Go package events/bundle reads it.", content: {application/jsonl: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/objects:
    get:
      operationId: objects
      summary: The latest recorded version of each object of a kind
      parameters:
        - $ref: "#/components/parameters/site"
        - $ref: "#/components/parameters/namespace"
        - {name: kind, in: query, required: true, description: "Such as Cluster or Pod.", schema: {type: string}}
        - {name: name, in: query, description: "Only this one, even if it is gone. It needs the namespace, if the kind has one.", schema: {type: string}}
      responses:
        "200": {description: Objects as records hold them., content: {application/json: {schema: {$ref: "#/components/schemas/Objects"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/commands:
    post:
      operationId: send
      summary: Have a hub queue a signed command for a site
      description: The hub checks no signature. The site does, and records what it refuses. A login needs create on commands.opslog.io.
      parameters:
        - $ref: "#/components/parameters/site"
      requestBody: {required: true, description: A signed note of at most 256 KiB., content: {text/plain: {schema: {type: string}}}}
      responses:
        "200": {description: It is stored., content: {application/json: {schema: {$ref: "#/components/schemas/Sent"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/delivery:
    get:
      operationId: delivery
      summary: What a site has recorded of a command that was sent; 404 until it has
      parameters:
        - $ref: "#/components/parameters/site"
        - {name: command, in: query, required: true, schema: {type: string}}
        - {name: parcel, in: query, required: true, schema: {type: string}}
      responses:
        "200": {description: The body of the latest delivery record., content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    kubernetesToken: {type: http, scheme: bearer}
    kubeconfigLogin: {type: apiKey, in: header, name: Opslog-Login}
  parameters:
    site: {name: site, in: query, description: "Every route takes it. At a hub, only this site; without it, all sites, or the only one that has the op or Cluster.", schema: {type: string}}
    namespace: {name: namespace, in: query, description: "Absent for all. A name must then be unique among them.", schema: {type: string}}
    op: {name: op, in: query, description: "The name of an OpsRequest. If it was used twice, the later op. With namespace and cluster, also a UID.", schema: {type: string}}
    cluster: {name: cluster, in: query, description: "The name of a Cluster, or OpsRollout/NAME.", schema: {type: string}}
    now: {name: now, in: query, description: The time that ages are measured against., schema: {$ref: "#/components/schemas/Time"}}
    at: {name: at, in: query, description: A record number or a time. The default is the subject's last record., schema: {type: string}}
    limit: {name: limit, in: query, description: How many records to read., schema: {type: integer, minimum: 1, maximum: 10000, default: 2000}}
    namespaces: {name: namespace, in: query, description: "Absent for all.", schema: {type: array, items: {type: string}}}
    sites: {name: site, in: query, description: "The name of a site.", schema: {type: array, items: {type: string}}}
    clusters: {name: cluster, in: query, description: "The name of a Cluster.", schema: {type: array, items: {type: string}}}
    actors: {name: actor, in: query, description: "A user or a field manager.", schema: {type: array, items: {type: string}}}
    types: {name: type, in: query, description: "An op's type or an entry's kind, in any letter case.", schema: {type: array, items: {type: string}}}
    phases: {name: phase, in: query, description: "An op's phase, in any letter case.", schema: {type: array, items: {type: string}}}
    since: {name: since, in: query, description: The first time to cover., schema: {$ref: "#/components/schemas/Time"}}
    until: {name: until, in: query, description: The first time not to cover., schema: {$ref: "#/components/schemas/Time"}}
    name: {name: name, in: query, description: "A part of an entry's name.", schema: {type: string}}
    where: {name: where, in: query, description: "A CEL expression over item, an AuditItem.", schema: {type: string, maxLength: 4096}}
    checkpoint: {name: checkpoint, in: query, description: An earlier checkpoint that the log must have grown from., schema: {type: string}}
  responses:
    Error:
      description: >-
        400 for a bad parameter or an ambiguous name, 401 for a missing or bad token, 403 for a host that is not
        loopback or a namespace that is not the user's, 404 for what the log does not hold, 405 for another method,
        503 while the views cannot be used or access cannot be checked.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Sites:
      type: object
      required: [hub, items]
      properties:
        hub: {type: boolean}
        items: {type: array, items: {$ref: "#/components/schemas/Site"}}
    Objects:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {type: object}}
    Sent:
      type: object
      required: [command, parcel]
      properties:
        command: {type: string, description: The hash of what was signed.}
        parcel: {type: string, description: The name of this sending of it.}
    Site:
      type: object
      required: [name, state, summary, log, head, mirrored, folded, lag, signed, commands]
      properties:
        name: {type: string}
        state: {type: string, enum: [Connected, SiteSilent, Alarm, Revoked, SetAside]}
        summary: {type: string}
        enrolled: {type: string, format: date-time}
        lastContact: {type: string, format: date-time}
        log: {type: string}
        head: {type: integer}
        mirrored: {type: integer}
        folded: {type: integer}
        lag: {type: integer}
        signed: {type: integer}
        mode: {type: string}
        version: {type: string}
        commands: {type: boolean}
        releases:
          type: array
          description: Those that the hub holds, each to start the site's part of a rollout once the site before has succeeded.
          items:
            type: object
            required: [namespace, rollout, id, after, expires]
            properties:
              namespace: {type: string}
              rollout: {type: string}
              id: {type: string}
              after: {type: string}
              expires: {type: string, format: date-time}
        alarm:
          type: object
          required: [reason, since, detail]
          properties:
            reason: {type: string, enum: [LogRecreated, LogRewritten, MirrorBroken]}
            since: {type: string, format: date-time}
            detail: {type: string}
    Seq: {type: integer, format: int64, minimum: 0, description: The number of a record.}
    Time: {type: string, format: date-time}
    NowSource: {type: string, description: "Where now came from: clock, file (its latest time) or given."}
    Error:
      type: object
      required: [status, error]
      properties:
        status: {type: integer}
        error: {type: string}
    Key:
      type: object
      required: [namespace, name]
      properties:
        namespace: {type: string}
        name: {type: string}
    Status:
      type: object
      required: [head, site, mode, version, log, planner, ready]
      properties:
        head: {$ref: "#/components/schemas/Seq"}
        site: {type: string}
        mode: {type: string, description: "observe, operate or standalone."}
        yielded: {type: string, description: "Why the mode is observe, though the engine was asked to operate."}
        version: {type: string}
        log: {type: string, description: The id of the log.}
        planner: {type: integer, description: The version of the planner.}
        staleSince: {$ref: "#/components/schemas/Time"}
        ready: {type: boolean}
        role: {type: string, description: "Of an engine: active, or standby if it writes nothing."}
        kubernetes:
          type: object
          description: Which Kubernetes cluster an engine watches.
          properties:
            uid: {type: string, description: "That of the Namespace kube-system, if the engine may get it."}
            endpoint: {type: string, description: A digest of the API server's URL and certificate authority.}
    Viewer:
      type: object
      required: [user, allNamespaces, namespaces, now, nowSource]
      properties:
        user: {type: string, description: Empty where there is no login.}
        allNamespaces: {type: boolean}
        namespaces: {type: array, items: {type: string}, description: "Unless the user reads all, those that have a history and that they may read."}
        now: {$ref: "#/components/schemas/Time"}
        nowSource: {$ref: "#/components/schemas/NowSource"}
    Clusters:
      type: object
      required: [items]
      properties:
        items:
          type: array
          items:
            type: object
            required: [namespace, name, exists, phase, unfinished, last]
            properties:
              site: {type: string, description: Set only by a hub.}
              namespace: {type: string}
              name: {type: string}
              exists: {type: boolean, description: "False for one that was deleted, or that only an op names."}
              deleting: {type: boolean, description: "Its deletion was asked for, and it still exists."}
              phase: {type: string}
              unfinished: {type: integer, description: How many of its ops have not finished.}
              last: {$ref: "#/components/schemas/Seq"}
    OpsRollouts:
      type: object
      required: [items, now, nowSource]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/OpsRollout"}}
        sites: {type: array, description: Those that a hub's answer covers., items: {$ref: "#/components/schemas/Site"}}
        now: {$ref: "#/components/schemas/Time"}
        nowSource: {$ref: "#/components/schemas/NowSource"}
    OpsRollout:
      type: object
      required: [namespace, name, uid, type, created, deleted, phase, progress, counts, fixed, needsPerson, waits]
      properties:
        site: {type: string, description: Set only by a hub.}
        namespace: {type: string}
        name: {type: string}
        uid: {type: string}
        type: {type: string, description: That of its ops. Empty if they differ.}
        created: {$ref: "#/components/schemas/Time"}
        author: {type: string, description: Absent if no seal names one.}
        id: {type: string}
        sites: {type: array, items: {type: string}}
        after: {type: string}
        released: {type: boolean}
        paused: {type: boolean}
        aborted: {type: boolean}
        resumedPast: {type: array, items: {type: string}}
        deleted: {type: boolean}
        phase: {type: string}
        progress: {type: string, example: 1/3}
        counts:
          type: object
          required: [total, pending, running, succeeded, failed, skipped]
          properties:
            total: {type: integer}
            pending: {type: integer}
            running: {type: integer}
            succeeded: {type: integer}
            failed: {type: integer}
            skipped: {type: integer}
        fixed: {type: boolean, description: Its targets are fixed.}
        needsPerson: {type: boolean}
        stoppedAt: {type: array, items: {type: string}}
        waits: {type: array, items: {$ref: "#/components/schemas/JudgedWait"}}
        ending: {$ref: "#/components/schemas/Ending"}
        targets:
          type: array
          items:
            type: object
            required: [namespace, clusterName, opName, batch, phase]
            properties:
              namespace: {type: string}
              clusterName: {type: string}
              clusterUID: {type: string}
              opName: {type: string}
              opUID: {type: string}
              batch: {type: integer}
              phase: {type: string}
              message: {type: string}
    Op:
      type: object
      required: [namespace, name, uid, type, cluster, phase, progress, created, observed, deleted]
      properties:
        site: {type: string, description: Set only by a hub.}
        namespace: {type: string}
        name: {type: string}
        uid: {type: string}
        type: {type: string}
        cluster: {type: string}
        phase: {type: string}
        progress: {type: string, example: 1/3}
        created: {$ref: "#/components/schemas/Time"}
        opsRollout: {type: string, description: NAMESPACE/NAME of the OpsRollout that made it.}
        observed: {type: boolean, description: Another controller runs the op.}
        deleting: {type: boolean, description: "Its deletion was asked for, and it still exists."}
        paused: {type: boolean, description: "It is paused, even if a step that had begun goes on."}
        deleted: {type: boolean, description: It no longer exists.}
        ending: {$ref: "#/components/schemas/Ending"}
    Ending:
      type: object
      required: [time, reason, message, seq]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        reason: {type: string}
        message: {type: string}
        seq: {$ref: "#/components/schemas/Seq"}
        failures: {type: array, items: {type: string}, description: What the op's status says of each object that failed.}
        waited: {$ref: "#/components/schemas/Wait"}
    Answer:
      type: object
      required: [items, unknown, now, nowSource]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Item"}}
        sites: {type: array, items: {$ref: "#/components/schemas/Site"}, description: Those that a hub's answer covers.}
        unknown: {type: array, items: {type: string}, description: Kinds that a diagnosis uses and the source does not hold.}
        notReady: {type: string, description: "Why the answer may be out of date. Each unfinished op then has one wait, EngineNotReady."}
        note: {type: string, description: "Those of the unknown kinds that could matter, in words."}
        failed:
          type: array
          description: Each Cluster's last op, if that has lately failed or been aborted.
          items: {$ref: "#/components/schemas/Op"}
        now: {$ref: "#/components/schemas/Time"}
        nowSource: {$ref: "#/components/schemas/NowSource"}
    Item:
      allOf:
        - $ref: "#/components/schemas/Op"
        - type: object
          required: [kind, needsPerson, summary, verdict, waits, steps, risk]
          properties:
            kind:
              type: string
              description: OpsRequest, Cluster or OpsRollout. A Cluster's item has an empty type, and an OpsRollout's an empty cluster.
            cause: {type: string, description: The same in all items that have one root cause. Absent if nothing waits.}
            trigger: {$ref: "#/components/schemas/Trigger"}
            needsPerson: {type: boolean}
            summary: {type: string, description: The answer in one line.}
            verdict: {type: string, description: "Whether someone must act, or how soon."}
            waits: {type: array, description: The root cause first., items: {$ref: "#/components/schemas/JudgedWait"}}
            steps: {type: array, items: {$ref: "#/components/schemas/OpenStep"}}
            risk: {$ref: "#/components/schemas/Risk"}
    Trigger:
      type: object
      description: The change that set a Cluster's waits off. Absent if none is known to have.
      required: [text, seq]
      properties:
        text: {type: string}
        writer: {type: string, description: A user or a field manager. Absent if it is not known.}
        op: {type: string, description: The op that made the change.}
        opUID: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        seq: {$ref: "#/components/schemas/Seq"}
    Wait:
      type: object
      required: [reason, object, since, detail, evidence, next]
      properties:
        reason: {type: string, description: One of the documented wait reasons.}
        object: {type: string, example: Pod/meta-etcd-2}
        since: {$ref: "#/components/schemas/Time"}
        cause: {type: string, description: Which of the reason's causes this is. Absent in records of earlier releases.}
        facts: {type: object, description: "What was seen, as strings by name. They depend on the cause."}
        timeoutSeconds:
          type: integer
          description: How long it may last before it needs a person, if that differs from its reason's. A negative one is for ever.
        detail: {type: string, description: "What was seen, in words."}
        evidence: {type: array, items: {$ref: "#/components/schemas/Seq"}}
        next: {type: string, description: What would end the wait.}
    JudgedWait:
      allOf:
        - $ref: "#/components/schemas/Wait"
        - type: object
          required: [needsPerson]
          properties:
            advice:
              type: array
              description: What `next` says, line by line. Absent in a wait that has no `cause`.
              items:
                type: object
                required: [text]
                properties:
                  text: {type: string}
                  command: {type: boolean, description: The text is a command to run.}
                  run: {type: string, description: "The part of the text that is a command, in a line that also has words."}
            op: {type: string, description: The op that waits so. Absent in a wait of the Cluster itself.}
            opUID: {type: string}
            needsPerson: {type: boolean}
            needsPersonAt: {$ref: "#/components/schemas/Time"}
    OpenStep:
      type: object
      description: A step that is decided and has no outcome yet.
      required: [object, text, since, decision]
      properties:
        object: {type: string}
        text: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        decision: {$ref: "#/components/schemas/Seq"}
    Risk:
      type: object
      required: [components, deletedClaims]
      properties:
        components:
          type: array
          description: Empty if the Cluster or its pods are unknown.
          items:
            type: object
            required: [name, up, wanted, stopped, leaders, text]
            properties:
              name: {type: string}
              up: {type: integer}
              wanted: {type: integer}
              stopped: {type: boolean}
              leaderRole: {type: string}
              surplus: {type: integer, description: Pods that are up and that the spec no longer has.}
              cluster: {type: string, description: "Set if the op waits for an op of another Cluster, whose risk this is."}
              leaders: {type: array, items: {type: string}}
              text: {type: string}
        deletedClaims:
          type: array
          items:
            type: object
            required: [name, time, seq, beforeOp, terminating, text]
            properties:
              name: {type: string}
              time: {$ref: "#/components/schemas/Time"}
              seq: {$ref: "#/components/schemas/Seq"}
              beforeOp: {type: boolean}
              terminating: {type: boolean, description: The claim still exists.}
              text: {type: string}
    Logs:
      type: object
      required: [items]
      properties:
        items:
          type: array
          items:
            type: object
            required: [source, object, container, time, expires, lines]
            properties:
              source: {type: string, description: container or manager.}
              object: {type: string, description: "Kind/name of the pod that failed, or of what the manager's lines are about."}
              for: {type: array, description: Objects of other waits that it belongs to., items: {type: string}}
              container: {type: string}
              running: {type: boolean, description: "The container had not failed, but ran without becoming ready."}
              podGone: {type: boolean, description: "The pod has since been deleted, so any pod of its name is another."}
              time: {$ref: "#/components/schemas/Time"}
              expires: {$ref: "#/components/schemas/Time"}
              lines: {type: array, description: Scrubbed of secrets. They may hold any other text., items: {type: string}}
        note: {type: string, description: Why some or all are not shown.}
    PostMortem:
      type: object
      required: [cluster, since, until, period, ongoing, snapshot, changes, causes, moments, components, unwatched, first, last, notes, now, nowSource]
      properties:
        site: {type: string, description: Set only by a hub.}
        cluster: {$ref: "#/components/schemas/Key"}
        op: {$ref: "#/components/schemas/Op"}
        since: {$ref: "#/components/schemas/Time"}
        until: {$ref: "#/components/schemas/Time"}
        period: {type: string, description: Why the period is this one.}
        ongoing: {type: boolean, description: "The trouble, or the op, had not ended by until."}
        snapshot: {type: boolean, description: "The source is a dump, which has no history."}
        changes:
          type: array
          description: The earliest first.
          items:
            type: object
            required: [seq, time, object, text, verified, fields, notes]
            properties:
              seq: {$ref: "#/components/schemas/Seq"}
              time: {$ref: "#/components/schemas/Time"}
              object: {type: string}
              text: {type: string}
              actor: {type: string, description: "A user if verified, and otherwise a field manager. Absent if it is not known."}
              verified: {type: boolean}
              fields: {type: array, items: {type: string}}
              notes: {type: array, items: {type: string}}
              phase: {type: string, description: An op's.}
              ended: {$ref: "#/components/schemas/Time"}
        trigger: {$ref: "#/components/schemas/Trigger"}
        causes:
          type: array
          description: The waits that were for some time the root cause. Faults come first, and then the longest.
          items:
            type: object
            required: [reason, object, detail, fault, from, until, seconds, evidence, seq]
            properties:
              reason: {type: string}
              object: {type: string}
              detail: {type: string}
              fault: {type: boolean, description: "False of a wait that a healthy op has too, or that someone asked for."}
              from: {$ref: "#/components/schemas/Time"}
              until: {$ref: "#/components/schemas/Time"}
              seconds: {type: number}
              next: {type: string, description: What would end it. Absent unless it still stands.}
              evidence: {type: array, items: {$ref: "#/components/schemas/Seq"}}
              seq: {$ref: "#/components/schemas/Seq"}
        moments:
          type: array
          items:
            type: object
            required: [time, seq, object, text]
            properties:
              time: {$ref: "#/components/schemas/Time"}
              seq: {$ref: "#/components/schemas/Seq"}
              object: {type: string, description: "Kind/name, or the name of a component."}
              text: {type: string}
        components:
          type: array
          items:
            type: object
            required: [name, atEnd]
            properties:
              name: {type: string}
              leaderRole: {type: string, description: Absent in a component that has no leader by design.}
              atEnd: {type: string}
              seconds:
                type: object
                description: Absent for a dump. Only leaderless overlaps the others.
                required: [serving, degraded, down, starting, stopped, unwatched, leaderless]
                properties:
                  serving: {type: number}
                  degraded: {type: number}
                  down: {type: number}
                  starting: {type: number}
                  stopped: {type: number}
                  unwatched: {type: number}
                  leaderless: {type: number}
        unwatched:
          type: array
          items:
            type: object
            required: [since, until, why]
            properties:
              since: {$ref: "#/components/schemas/Time"}
              until: {$ref: "#/components/schemas/Time"}
              why: {type: string}
        first: {$ref: "#/components/schemas/Seq"}
        last: {$ref: "#/components/schemas/Seq"}
        notes: {type: array, description: "What the report cannot know, or leaves out.", items: {type: string}}
        logs: {$ref: "#/components/schemas/Logs"}
        now: {$ref: "#/components/schemas/Time"}
        nowSource: {$ref: "#/components/schemas/NowSource"}
    Timeline:
      type: object
      required: [cluster, entries, waits, earlier, more, through, now, nowSource]
      properties:
        site: {$ref: "#/components/schemas/Site"}
        cluster: {$ref: "#/components/schemas/Key"}
        op: {$ref: "#/components/schemas/Op"}
        entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
        waits: {type: array, items: {$ref: "#/components/schemas/Span"}}
        earlier: {type: boolean, description: The subject has records before this page.}
        more: {type: boolean, description: It has records after this page.}
        through: {$ref: "#/components/schemas/Seq"}
        now: {$ref: "#/components/schemas/Time"}
        nowSource: {$ref: "#/components/schemas/NowSource"}
    Lanes:
      type: object
      required: [records, states, earlier, more, through]
      properties:
        records:
          type: array
          items:
            type: object
            required: [seq, time, type]
            properties:
              seq: {$ref: "#/components/schemas/Seq"}
              time: {$ref: "#/components/schemas/Time"}
              type: {type: string}
              steps: {type: integer, description: How many a decision has.}
        states:
          type: array
          description: Each holds until its object's next. A page begins with those that held before it.
          items:
            type: object
            required: [object, uid, seq, time, text, health]
            properties:
              object: {type: string, description: Kind/name.}
              uid: {type: string, description: "Under one name, a new UID is a replacement."}
              seq: {$ref: "#/components/schemas/Seq"}
              time: {$ref: "#/components/schemas/Time"}
              text: {type: string}
              health: {type: string, description: "ok, busy, fault, idle or gone."}
              role: {type: string}
              leader: {type: boolean}
        earlier: {type: boolean}
        more: {type: boolean}
        through: {$ref: "#/components/schemas/Seq"}
    Entry:
      type: object
      required: [seq, time, kind, object, text]
      properties:
        seq: {$ref: "#/components/schemas/Seq"}
        time: {$ref: "#/components/schemas/Time"}
        kind: {type: string, description: "command, phase, step, outcome, failure, wait, waitOver, change, warning, ignored, decision or epoch."}
        object: {type: string, description: "Kind/name, or empty."}
        text: {type: string}
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
        minor: {type: boolean, description: Only a verbose timeline holds it.}
        repeats: {type: integer, description: "How many later entries were folded into this one, the last at until."}
        until: {$ref: "#/components/schemas/Time"}
        fold: {type: string, description: The same in entries of different pages that repeat each other.}
    Change:
      type: object
      description: An absent value is empty.
      required: [field, from, to]
      properties:
        field: {type: string}
        from: {type: string}
        to: {type: string}
    Span:
      type: object
      description: A time during which one wait was an op's root cause. The next page replaces one that is ongoing.
      required: [op, reason, object, from, until, ongoing]
      properties:
        op: {type: string}
        reason: {type: string}
        object: {type: string}
        from: {$ref: "#/components/schemas/Time"}
        until: {$ref: "#/components/schemas/Time"}
        ongoing: {type: boolean}
    Report:
      type: object
      required: [planner, decisions, diverged, otherPlanner, otherPlannerDiffer, compared, differences, agreements]
      properties:
        planner: {type: integer, description: The version that replayed.}
        decisions: {type: integer}
        diverged: {type: integer}
        firstDivergence: {$ref: "#/components/schemas/Verdict"}
        otherPlanner: {type: integer, description: Decisions that another version made. They never count as diverged.}
        otherPlannerDiffer: {type: integer, description: Those of them that this version would make otherwise.}
        firstOtherPlanner: {$ref: "#/components/schemas/Verdict"}
        compared: {type: integer, description: Cluster edits of another controller that were compared with opslog's.}
        differences: {type: array, items: {$ref: "#/components/schemas/Difference"}}
        agreements: {type: array, items: {$ref: "#/components/schemas/Difference"}}
        next: {type: string}
    Verdict:
      type: object
      required: [seq, time, cluster, planner, otherPlanner]
      properties:
        site: {type: string, description: Set only by a hub.}
        seq: {$ref: "#/components/schemas/Seq"}
        time: {$ref: "#/components/schemas/Time"}
        cluster: {$ref: "#/components/schemas/Key"}
        planner: {type: integer, description: The version that made the recorded decision.}
        otherPlanner: {type: boolean}
        diff: {type: string, description: A unified diff from the recorded plan to the replayed one. Absent if they agree.}
    Difference:
      type: object
      required: [cluster, op, type, seq, time, generation, edit, fields]
      properties:
        site: {type: string, description: Set only by a hub.}
        cluster: {$ref: "#/components/schemas/Key"}
        op: {type: string}
        type: {type: string}
        seq: {$ref: "#/components/schemas/Seq"}
        time: {$ref: "#/components/schemas/Time"}
        generation: {type: integer}
        edit: {type: array, items: {type: string}, description: All that opslog would have set. Empty if the Cluster was not seen before.}
        fields:
          type: array
          items:
            type: object
            required: [field, recorded, opslog]
            properties:
              component: {type: string}
              field: {type: string}
              recorded: {type: string}
              opslog: {type: string}
    Moment:
      type: object
      required: [cluster, seq, type, time, objects, steps, plan, decisions, diverged]
      properties:
        cluster: {$ref: "#/components/schemas/Key"}
        seq: {$ref: "#/components/schemas/Seq"}
        type: {type: string, description: The type of that record.}
        time: {$ref: "#/components/schemas/Time"}
        objects:
          type: array
          items:
            type: object
            required: [seq, summary, object]
            properties:
              seq: {$ref: "#/components/schemas/Seq"}
              summary: {type: string}
              object: {type: object, description: An Object of events/record.}
        steps: {type: array, items: {$ref: "#/components/schemas/OpenStep"}}
        plan: {$ref: "#/components/schemas/Plan"}
        verdict: {$ref: "#/components/schemas/Verdict"}
        whatIf:
          type: object
          required: [patched, plan, diff]
          properties:
            patched:
              type: array
              items:
                type: object
                required: [object, changes]
                properties:
                  object: {type: string}
                  changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
            plan: {$ref: "#/components/schemas/Plan"}
            diff: {type: string, description: Empty if the plan would be the same.}
        decisions: {type: integer, description: 1 if the record is a decision that was asked for by number.}
        diverged: {type: integer}
    Plan:
      type: object
      required: [steps, ops, waits]
      properties:
        steps: {type: array, items: {type: object, description: A Step of events/record.}}
        ops: {type: array, items: {type: object, description: An OpState of events/record.}}
        waits: {type: array, description: The workload's., items: {$ref: "#/components/schemas/Wait"}}
    OpPlan:
      type: object
      description: What an op would do from now on, if every pod came up.
      required: [namespace, name, type, cluster, clusterUID, forecast, behind, aborts, changes, steps, members, deletedClaims, warnings, now, nowSource]
      properties:
        namespace: {type: string}
        name: {type: string}
        type: {type: string}
        cluster: {type: string}
        clusterUID: {type: string}
        forecast: {type: boolean, description: "KubeBlocks makes the pods, so the steps after the edit are those that opslog would take in its place."}
        failure: {type: string, description: Why the op would fail or never end.}
        behind: {type: array, description: The ops that it would wait for., items: {type: string}}
        aborts: {type: array, description: The ops that it would override., items: {type: string}}
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
        steps:
          type: array
          items:
            type: object
            required: [verb, object, why]
            properties:
              verb: {type: string, description: "create, edit, patch, resize or delete, or the name of a lifecycle action."}
              object: {type: string}
              why: {type: string}
              after:
                type: array
                description: The controls that it would wait for.
                items: {type: object, required: [reason, detail], properties: {reason: {type: string}, detail: {type: string}}}
              leadership: {type: string, description: How it moves leadership.}
              up: {type: integer, description: The members of its component that serve just after it.}
        members:
          type: array
          items:
            type: object
            required: [component, before, least, after]
            properties: {component: {type: string}, before: {type: integer}, least: {type: integer}, after: {type: integer}}
        deletedClaims: {type: array, items: {type: string}}
        estimate:
          type: object
          description: In seconds, from earlier ops of this type on the Cluster. Held is the time in soaks and closed windows, which comes on top.
          required: [seconds, least, most, held, ops]
          properties: {seconds: {type: number}, least: {type: number}, most: {type: number}, held: {type: number}, ops: {type: integer}}
        warnings:
          type: array
          items:
            type: object
            required: [kind, text]
            properties:
              kind: {type: string, description: "Quota, NoNode, MemberDown, GitOps, Timeout, Controls, Data or Unknown."}
              text: {type: string}
        gitOps:
          type: object
          required: [tool, patch]
          properties:
            tool: {type: string}
            patch: {type: array, description: A JSON patch of the Cluster., items: {type: object}}
        now: {$ref: "#/components/schemas/Time"}
        nowSource: {$ref: "#/components/schemas/NowSource"}
    Undo:
      type: object
      required: [namespace, op]
      properties:
        namespace: {type: string}
        op: {type: string}
        refusal: {type: string, description: Why the op cannot be undone.}
        unfinished: {type: boolean, description: "With a refusal, the op has to end first."}
        unchanged: {type: boolean, description: "With a refusal, there is nothing to put back."}
        request: {type: object, description: The OpsRequest to submit.}
        plan: {$ref: "#/components/schemas/OpPlan"}
    AuditPage:
      type: object
      required: [entries, items, changes, unwatched]
      properties:
        entries: {type: array, description: Both the items and the changes., items: {$ref: "#/components/schemas/AuditItem"}}
        items: {type: array, description: The ops., items: {$ref: "#/components/schemas/AuditItem"}}
        changes: {type: array, description: Everything else that was done., items: {$ref: "#/components/schemas/AuditItem"}}
        unwatched: {type: array, description: "The gaps of the whole range, in the first page only.", items: {$ref: "#/components/schemas/Gap"}}
        next: {type: string, description: Absent in the last page.}
    AuditItem:
      type: object
      required: [kind, type, site, seq, time, namespace, cluster, name, uid, actor, verified, changes]
      properties:
        kind: {type: string, description: "Op, or another kind of entry, such as ClusterEdited. opslog audit --help lists them."}
        type: {type: string, description: "The type of an op, and otherwise the kind."}
        site: {type: string}
        seq: {$ref: "#/components/schemas/Seq"}
        time: {$ref: "#/components/schemas/Time"}
        namespace: {type: string}
        cluster: {type: string}
        name: {type: string}
        uid: {type: string}
        actor: {type: string, description: "An authenticated user if verified, and otherwise a field manager, or empty."}
        verified: {type: boolean}
        notBefore: {$ref: "#/components/schemas/NotBefore"}
        possibleActors: {type: array, items: {type: string}, description: "Verified users who may have done it, or did a part. The actor is then empty."}
        automatic: {type: boolean, description: "A controller is known to have done it, in the course of its work."}
        follows: {$ref: "#/components/schemas/Link"}
        followed: {type: array, description: The entries that follow from it., items: {$ref: "#/components/schemas/Link"}}
        approval: {$ref: "#/components/schemas/Link"}
        writes: {type: array, description: "Only if writes was asked for. The entry's own comes first.", items: {$ref: "#/components/schemas/Write"}}
        opsRollout: {type: string, description: NAMESPACE/NAME of the OpsRollout that made an op.}
        claimedUndoOf: {type: string, description: Whatever its author wrote in opslog.io/undo-of.}
        claimedChangeRef: {type: string, description: Whatever its author wrote in opslog.io/change-ref.}
        changes: {type: array, description: "To a spec or to parameters. In a deletion, what was deleted.", items: {$ref: "#/components/schemas/Change"}}
        skipped: {type: integer, description: "Generations that were not seen, and whose changes are among these."}
        op: {type: string, description: "The op that it follows from, or that was edited or deleted."}
        reverts: {type: array, description: The ops and edits of which it put a field back., items: {$ref: "#/components/schemas/Link"}}
        revertedBy: {type: array, description: The direct edits that did so to it., items: {$ref: "#/components/schemas/Link"}}
        words:
          type: object
          description: Only if words was asked for.
          required: [who, what, notes]
          properties:
            who: {type: string}
            what: {type: array, items: {type: string}}
            notes: {type: array, items: {type: string}}
        phase: {type: string}
        ended: {$ref: "#/components/schemas/Time"}
        cause: {type: string, description: "Why it ended as it did, what it waits for, or why a pod was evicted."}
        request: {type: object, description: "An op's spec as submitted, by field.", additionalProperties: {type: string}}
        before: {type: object, description: "An op's status.lastConfiguration, by field.", additionalProperties: {type: string}}
        commands: {type: array, description: What was asked of an op after it was submitted., items: {$ref: "#/components/schemas/Link"}}
        deleted: {type: boolean, description: The OpsRequest no longer exists.}
    Link:
      type: object
      required: [seq, time, type, actor, verified]
      properties:
        seq: {$ref: "#/components/schemas/Seq"}
        time: {$ref: "#/components/schemas/Time"}
        type: {type: string, description: "An entry's type, or a command's verb."}
        value: {type: string, description: "The reason of an override, or the controls that were set."}
        actor: {type: string}
        verified: {type: boolean}
        op: {type: string}
        name: {type: string, description: "The object, in follows and followed."}
        notBefore: {$ref: "#/components/schemas/NotBefore"}
    NotBefore: {type: string, format: date-time, description: "Set if time is only a bound. Nobody watched, and it happened between the two."}
    Write:
      type: object
      description: A request to the API server that an entry stands for.
      required: [seq, verb, kind, name, uid, time]
      properties:
        seq: {$ref: "#/components/schemas/Seq"}
        verb: {type: string, description: "create, update or delete. An eviction is a deletion."}
        kind: {type: string}
        namespace: {type: string}
        name: {type: string}
        uid: {type: string}
        command: {type: string, description: "Set if it steered an op, or set a Cluster's controls."}
        generation: {type: integer}
        resourceVersion: {type: string, description: "That of the version that was seen, which may be later than the write."}
        skipped: {type: integer}
        time: {$ref: "#/components/schemas/Time"}
        notBefore: {$ref: "#/components/schemas/NotBefore"}
        user: {type: string, description: Set if the webhook verified it.}
        manager: {type: string, description: "The field manager, if the evidence shows it."}
    Gap:
      type: object
      description: An interval that was not watched. It has no since before the log began, and no until while it lasts.
      required: [site, seq, reason]
      properties:
        site: {type: string}
        seq: {$ref: "#/components/schemas/Seq"}
        since: {$ref: "#/components/schemas/Time"}
        until: {$ref: "#/components/schemas/Time"}
        reason: {type: string, description: "BeforeLog, LogReplaced, EngineDown, WatchFailed, OtherNamespaces, KindsUnread, SiteSilent, SiteAlarm, SiteBehind or Many."}
        kinds: {type: array, items: {type: string}, description: The kinds that could not be read. Every other was watched.}
        detail: {type: string, description: What a hub says of the site.}
        watched: {type: array, items: {type: string}, description: The namespaces that were watched all the same.}
        words: {type: string, description: Only if words was asked for.}
    SignedHead:
      type: object
      required: [site, log, size, root, checkpoint, keys]
      properties:
        site: {type: string}
        log: {type: string}
        size: {type: integer}
        root: {type: string, format: byte}
        checkpoint: {type: string, description: A signed note. Empty where there is no private key.}
        keys: {type: array, items: {type: string}}
    Verification:
      type: object
      required: [site, log, records, signed, checkpoint, checkpoints, otherKeys, keys]
      properties:
        site: {type: string}
        log: {type: string}
        records: {type: integer, description: How many were read.}
        signed: {$ref: "#/components/schemas/Seq"}
        checkpoint: {type: string, description: The signature that covers the records through signed.}
        checkpoints: {type: integer, description: How many the log holds.}
        otherKeys: {type: integer, description: Those of them that no trusted key signed.}
        keys: {type: array, items: {type: string}}
        fault: {$ref: "#/components/schemas/Fault"}
        break: {type: object, additionalProperties: true, description: "The damaged log that this one replaced, as its first epoch records it."}
    Fault:
      type: object
      description: The first bad record lies from first to last. Both are 0 for a bad signature.
      required: [first, last, problem]
      properties:
        first: {$ref: "#/components/schemas/Seq"}
        last: {$ref: "#/components/schemas/Seq"}
        problem: {type: string}
