apiVersion: v2
name: opslog
description: An event-sourced ops engine for database clusters, or the hub of many
type: application
version: 0.1.0
appVersion: latest
kubeVersion: ">=1.27.0-0"
