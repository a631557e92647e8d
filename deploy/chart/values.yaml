# site runs the engine for this Kubernetes cluster; hub gathers the logs of many.
role: site

image:
  # Build it with deploy/Dockerfile. None is published.
  repository: opslog
  tag: latest
  pullPolicy: IfNotPresent
  pullSecrets: []

# This Kubernetes cluster's name in the log. It cannot change later.
site: default
# observe, operate or standalone.
mode: observe
# Watch only these, with a Role in each. Empty is all.
namespaces: []
# In standalone mode, the engine installs and upgrades its CRDs. Helm never owns them, so it never deletes them.
installCRDs: false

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

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus operator.
  enabled: false
  labels: {}

resources:
  requests: {cpu: 100m, memory: 256Mi}
nodeSelector: {}
tolerations: []
extraArgs: []
