# Two ways to restore a backup. No image or command here exists.
apiVersion: dataprotection.kubeblocks.io/v1alpha1
kind: ActionSet
metadata: {name: files}
spec:
  backupType: Full
  restore:
    prepareData: {image: "copy:1", command: [unpack]}
    postReady: [{exec: {command: [rejoin]}}]
---
apiVersion: dataprotection.kubeblocks.io/v1alpha1
kind: ActionSet
metadata: {name: dump}
spec:
  backupType: Full
  restore:
    postReady: [{exec: {command: [load]}}]
