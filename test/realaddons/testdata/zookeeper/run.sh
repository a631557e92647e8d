#!/bin/bash
. /opt/bitnami/zookeeper/bin/zkEnv.sh
# Debian's ZooKeeper has no provider of metrics for Prometheus.
grep -v '^metricsProvider\.' /opt/bitnami/zookeeper/conf/zoo.cfg >/tmp/zoo.cfg
exec java $JVMFLAGS -cp "$CLASSPATH" org.apache.zookeeper.server.quorum.QuorumPeerMain /tmp/zoo.cfg
