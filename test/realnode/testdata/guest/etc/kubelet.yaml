apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [192.0.2.1]
clusterDomain: cluster.local
resolvConf: ""
makeIPTablesUtilChains: false
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
runtimeRequestTimeout: 5m
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 50Mi}
volumeStatsAggPeriod: 20s
