# KubeBlocks starts a backup of healthy.yaml, with the labels and owners that it gives the Backup and its Job.
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsRequest
metadata: {name: nightly}
spec: {type: Backup, clusterName: meta}
status: {phase: Running, startTimestamp: NOW}
---
apiVersion: dataprotection.kubeblocks.io/v1alpha1
kind: Backup
metadata: {name: monday, labels: {operations.kubeblocks.io/ops-name: nightly}}
status: {phase: Running}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: dp-backup-0
  labels: {app.kubernetes.io/managed-by: kubeblocks-dataprotection, dataprotection.kubeblocks.io/backup-name: monday}
