# The op names the highest ordinal and gives no replicaChanges, so the new count must be worked out from the name.
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsRequest
metadata: {generateName: recall-}
spec:
  type: HorizontalScaling
  clusterName: clicks-2
  horizontalScaling:
    - {componentName: kafka-broker, scaleOut: {offlineInstancesToOnline: [clicks-2-kafka-broker-2]}}
