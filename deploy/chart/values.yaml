# site runs the engine for this Kubernetes cluster; hub gathers the logs of many.
role: site

image:
  # None is published, so push one with make image. Nobody can publish under the default name.
  repository: opslog.invalid/opslog
  # Empty is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Such as [{name: registry-login}].
  pullSecrets: []

# This Kubernetes cluster's name in the log. It cannot change later.
site: default
# observe, operate or standalone.
mode: observe
# Watch only these, with a Role in each. Empty is all.
namespaces: []
# In standalone mode, the engine installs and upgrades its CRDs. Helm never owns them, so it never deletes them.
installCRDs: false
# In operate and standalone mode, the engine installs and upgrades the CRD of OpsRollouts, which KubeBlocks does not have.
installOpsRolloutCRD: true

# For the databases' pods, in standalone mode.
databases:
  # Names of Secrets, which must be in each Cluster's namespace. null is the names in image.pullSecrets.
  pullSecrets: null
  # HOST[/PATH] to pull the definitions' images from. Empty is the registries that they name.
  registry: ""

# Optional permissions that the engine is not to get, and what each is for:
#   create jobs, create pods          Custom ops
#   delete pods                       held rolls, and rebuilds in place
#   delete persistentvolumeclaims     rebuilds in place, and members from a backup
#   patch persistentvolumes           rebuilds from a backup
#   patch instancesets                rebuilds on a named node
# In standalone mode, only the first can be withheld, and these, which the engine holds to pass them on to addons:
#   update configmaps                 the same on pods; the addons of MySQL, PostgreSQL, MongoDB, Redis and others
#   create endpoints                  all verbs on Endpoints; those of PostgreSQL, RabbitMQ and Neo4j
#   create pods/exec                  that of MogDB
withhold: []

# Further rules for a standalone engine, which can give a definition only those policyRules that it holds itself.
addonRules: []

# For Custom ops, in operate and standalone mode.
customOps:
  # An image with /usr/bin/kubectl and a shell, and the NAMESPACE/NAME of the account for exec actions. Empty is KubeBlocks' own.
  toolsImage: ""
  execAccount: ""
  # Further rules for the engine: get and patch on what a resourceModifier names, or get on a Secret that holds a parameter.
  rules: []

# More than one needs bus.secretName and keys.secretName.
replicas: 1
bus:
  # A Secret whose entry "url" is that of an external NATS cluster, with any password. Empty is the embedded server.
  secretName: ""
  # Each server's monitoring port, such as nats-0.nats:8222, to check that it syncs always. Without them, vouch for that.
  monitors: []
  syncsAlways: false
keys:
  # A Secret with the entries signing.key and digest.key. Empty keeps them on the volume.
  secretName: ""

hub:
  # For a site: where to dial the hub, and a Secret whose entry site.creds is what enrolling wrote.
  url: ""
  secretName: ""
  # For a site: run the commands signed by those in that Secret's entry "senders".
  acceptCommands: false
  # For a hub: the Service that sites dial.
  serviceType: ClusterIP

storage:
  size: 10Gi
  className: ""

tls:
  # A Secret with tls.crt and tls.key. Empty makes a self-signed one, good for ten years.
  secretName: ""
  # More host names for the certificates that the chart and a hub make.
  extraNames: []

login:
  # Who may reach the engine through their kubeconfig. Each sees only the namespaces in which they may list OpsRequests.
  # Empty leaves only tokens. On GKE, system:authenticated is any Google account.
  groups: ["system:authenticated"]

# Stamps the authenticated user on ops. Give exactly one of clientCA and anyClient.
webhook:
  enabled: false
  # The PEM authority of the API server's client certificate.
  clientCA: ""
  # Only if the network lets nobody but the API server reach port 9443: a caller can have any name stamped.
  anyClient: false
  # With tls.secretName: its PEM authority, or annotations by which cert-manager injects that.
  caBundle: ""
  annotations: {}

logs:
  # Keep the end of a failed container's log, and what KubeBlocks' manager logs about a lagging object.
  # The engine then gets pods/log in every namespace that it watches.
  enabled: true
  # How long they are kept, in memory.
  keep: 24h
  # Where KubeBlocks' manager runs, if not in kb-system. With `namespaces`, set it in any case: the engine then gets a Role there.
  managerNamespace: ""

# Tells someone when an op or a Cluster needs a person.
notify:
  # A Secret whose entry "url" holds that of a Slack webhook, an Alertmanager or a CloudEvents receiver, or several, one a line.
  # It is read at start.
  secretName: ""
  # Where people open the page, for the links. The default works while `kubectl opslog ui --listen 127.0.0.1:7070` runs.
  pageURL: ""

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus operator.
  enabled: false
  labels: {}

# By default a pod requests 100m of CPU and 256Mi, and is limited to 2 CPUs and 1Gi, or 2Gi for a hub.
# A request that you give takes away the default limit of that resource. GOMEMLIMIT follows the memory limit.
resources: {}
# The uid, gid and fsGroup of the chart's pods: a number, or "assigned" to leave them to the platform.
# "auto" is "assigned" on OpenShift, and 65532 elsewhere.
runAs: auto
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
extraArgs: []
