# The one component of the standard cluster.
name: db
componentDef: db
serviceVersion: 1.0.0
replicas: 3
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {cpu: 500m, memory: 512Mi}
volumeClaimTemplates:
  - name: data
    spec: {resources: {requests: {storage: 20Gi}}}
