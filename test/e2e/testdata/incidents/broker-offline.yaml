apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsRequest
metadata: {generateName: retire-}
spec:
  type: HorizontalScaling
  clusterName: clicks-2
  horizontalScaling:
    - {componentName: kafka-broker, scaleIn: {onlineInstancesToOffline: [clicks-2-kafka-broker-2]}}
