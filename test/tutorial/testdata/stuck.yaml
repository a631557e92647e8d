# What kubectl printed for two ops that stuck under KubeBlocks v1.0.2 on the sandbox, less the registry in image names:
#   kubectl get cluster,cmp,its,ops,pods,pvc -n prod -o yaml
apiVersion: v1
items:
- apiVersion: apps.kubeblocks.io/v1
  kind: Cluster
  metadata:
    annotations:
      kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
      kubeblocks.io/ops-request: '[{"name":"grow","type":"VerticalScaling"},{"name":"bounce","type":"Restart","inQueue":true}]'
    creationTimestamp: "2026-12-31T06:02:09Z"
    finalizers:
    - cluster.kubeblocks.io/finalizer
    generation: 2
    name: shop
    namespace: prod
    resourceVersion: "522"
    uid: 6af1e22a-fa8b-44e2-8b5e-dab3c227b249
  spec:
    componentSpecs:
    - componentDef: demo
      name: db
      podUpdatePolicy: PreferInPlace
      replicas: 3
      resources:
        limits:
          cpu: "200"
          memory: 1Gi
        requests:
          cpu: "200"
          memory: 1Gi
      serviceVersion: 1.0.0
      volumeClaimTemplates:
      - name: data
        spec:
          accessModes:
          - ReadWriteOnce
          resources:
            requests:
              storage: 1Gi
    terminationPolicy: Delete
  status:
    components:
      db:
        observedGeneration: 2
        phase: Updating
        upToDate: true
    conditions:
    - lastTransitionTime: "2026-12-31T06:02:09Z"
      message: 'The operator has started the provisioning of Cluster: shop'
      observedGeneration: 2
      reason: PreCheckSucceed
      status: "True"
      type: ProvisioningStarted
    - lastTransitionTime: "2026-12-31T06:02:09Z"
      message: Successfully applied for resources
      observedGeneration: 2
      reason: ApplyResourcesSucceed
      status: "True"
      type: ApplyResources
    - lastTransitionTime: "2026-12-31T06:02:11Z"
      message: cluster shop is ready
      reason: ClusterReady
      status: "True"
      type: Ready
    observedGeneration: 2
    phase: Updating
- apiVersion: apps.kubeblocks.io/v1
  kind: Component
  metadata:
    annotations:
      apps.kubeblocks.io/cluster-uid: 6af1e22a-fa8b-44e2-8b5e-dab3c227b249
      component.kubeblocks.io/last-service-account-name: kb-demo
      component.kubeblocks.io/last-service-account-rule-hash: 6678c4b8bd
      kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
      kubeblocks.io/generation: "2"
    creationTimestamp: "2026-12-31T06:02:09Z"
    finalizers:
    - cluster.kubeblocks.io/finalizer
    - component.kubeblocks.io/finalizer
    generation: 2
    labels:
      app.kubernetes.io/component: demo
      app.kubernetes.io/instance: shop
      app.kubernetes.io/managed-by: kubeblocks
      apps.kubeblocks.io/component-name: db
      componentdefinition.kubeblocks.io/name: demo
    name: shop-db
    namespace: prod
    ownerReferences:
    - apiVersion: apps.kubeblocks.io/v1
      blockOwnerDeletion: true
      controller: true
      kind: Cluster
      name: shop
      uid: 6af1e22a-fa8b-44e2-8b5e-dab3c227b249
    resourceVersion: "504"
    uid: 3418846f-fe17-4692-a531-ff3308905913
  spec:
    compDef: demo
    podUpdatePolicy: PreferInPlace
    replicas: 3
    resources:
      limits:
        cpu: "200"
        memory: 1Gi
      requests:
        cpu: "200"
        memory: 1Gi
    serviceVersion: 1.0.0
    terminationPolicy: Delete
    volumeClaimTemplates:
    - name: data
      spec:
        accessModes:
        - ReadWriteOnce
        resources:
          requests:
            storage: 1Gi
  status:
    conditions:
    - lastTransitionTime: "2026-12-31T06:02:10Z"
      message: 'The operator has started the provisioning of Cluster: shop-db'
      observedGeneration: 2
      reason: PreCheckSucceed
      status: "True"
      type: ProvisioningStarted
    - lastTransitionTime: "2026-12-31T06:02:12Z"
      message: the component phase is Updating
      observedGeneration: 2
      reason: Unavailable
      status: "False"
      type: Available
    observedGeneration: 2
    phase: Updating
- apiVersion: workloads.kubeblocks.io/v1
  kind: InstanceSet
  metadata:
    annotations:
      app.kubernetes.io/component: demo
      apps.kubeblocks.io/replicas-status: '{"replicas":3,"status":[{"name":"shop-db-2","generation":"1","creationTimestamp":"0001-01-01T00:00:00Z","provisioned":true,"memberJoined":true},{"name":"shop-db-1","generation":"1","creationTimestamp":"0001-01-01T00:00:00Z","provisioned":true,"memberJoined":true},{"name":"shop-db-0","generation":"1","creationTimestamp":"0001-01-01T00:00:00Z","provisioned":true,"memberJoined":true}]}'
      apps.kubeblocks.io/service-version: 1.0.0
      kubeblocks.io/crd-api-version: workloads.kubeblocks.io/v1
      kubeblocks.io/generation: "2"
    creationTimestamp: "2026-12-31T06:02:10Z"
    finalizers:
    - component.kubeblocks.io/finalizer
    - instanceset.workloads.kubeblocks.io/finalizer
    generation: 2
    labels:
      app.kubernetes.io/instance: shop
      app.kubernetes.io/managed-by: kubeblocks
      apps.kubeblocks.io/component-name: db
    name: shop-db
    namespace: prod
    ownerReferences:
    - apiVersion: apps.kubeblocks.io/v1
      blockOwnerDeletion: true
      controller: true
      kind: Component
      name: shop-db
      uid: 3418846f-fe17-4692-a531-ff3308905913
    resourceVersion: "502"
    uid: 4a5d1d71-1ddf-4863-bdf0-ed2797e31c01
  spec:
    defaultTemplateOrdinals: {}
    memberUpdateStrategy: Serial
    membershipReconfiguration:
      switchover:
        exec:
          command:
          - switchover
        timeoutSeconds: 0
    minReadySeconds: 0
    parallelPodManagementConcurrency: 100%
    persistentVolumeClaimRetentionPolicy:
      whenDeleted: Delete
      whenScaled: Delete
    podManagementPolicy: Parallel
    podUpdatePolicy: PreferInPlace
    podUpgradePolicy: PreferInPlace
    replicas: 3
    roles:
    - name: leader
      participatesInQuorum: true
      updatePriority: 2
    - name: follower
      participatesInQuorum: true
      updatePriority: 1
    selector:
      matchLabels:
        app.kubernetes.io/instance: shop
        app.kubernetes.io/managed-by: kubeblocks
        apps.kubeblocks.io/component-name: db
    template:
      metadata:
        labels:
          app.kubernetes.io/component: demo
          app.kubernetes.io/instance: shop
          app.kubernetes.io/managed-by: kubeblocks
          apps.kubeblocks.io/component-name: db
          apps.kubeblocks.io/release-phase: stable
          apps.kubeblocks.io/service-version: 1.0.0
      spec:
        containers:
        - envFrom:
          - configMapRef:
              name: shop-db-env
              optional: false
          image: demo:1.0.0
          name: db
          ports:
          - containerPort: 7000
            name: client
            protocol: TCP
          resources:
            limits:
              cpu: "200"
              memory: 1Gi
            requests:
              cpu: "200"
              memory: 1Gi
          volumeMounts:
          - mountPath: /data
            name: data
        - args:
          - --port
          - "3501"
          - --streaming-port
          - "3502"
          command:
          - /bin/kbagent
          env:
          - name: KB_AGENT_NAMESPACE
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
          - name: KB_AGENT_POD_NAME
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: metadata.name
          - name: KB_AGENT_POD_UID
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: metadata.uid
          - name: KB_AGENT_NODE_NAME
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: spec.nodeName
          - name: KB_AGENT_ACTION
            value: '[{"name":"switchover","exec":{"command":["switchover"]}},{"name":"memberJoin","exec":{"command":["join"]}},{"name":"memberLeave","exec":{"command":["leave"]}},{"name":"roleProbe","exec":{"command":["role"]}}]'
          - name: KB_AGENT_PROBE
            value: '[{"instance":"shop-db","action":"roleProbe"}]'
          envFrom:
          - configMapRef:
              name: shop-db-env
              optional: false
          image: apecloud/kubeblocks-tools:latest
          imagePullPolicy: IfNotPresent
          name: kbagent
          ports:
          - containerPort: 3501
            name: http
            protocol: TCP
          - containerPort: 3502
            name: streaming
            protocol: TCP
          resources:
            limits:
              cpu: "0"
              memory: "0"
          securityContext:
            runAsGroup: 1000
          startupProbe:
            tcpSocket:
              port: 3501
        initContainers:
        - args:
          - --server=false
          command:
          - /bin/kbagent
          env:
          - name: KB_AGENT_NAMESPACE
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
          - name: KB_AGENT_POD_NAME
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: metadata.name
          - name: KB_AGENT_POD_UID
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: metadata.uid
          - name: KB_AGENT_NODE_NAME
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: spec.nodeName
          - name: KB_AGENT_ACTION
            value: '[{"name":"switchover","exec":{"command":["switchover"]}},{"name":"memberJoin","exec":{"command":["join"]}},{"name":"memberLeave","exec":{"command":["leave"]}},{"name":"roleProbe","exec":{"command":["role"]}}]'
          - name: KB_AGENT_PROBE
            value: '[{"instance":"shop-db","action":"roleProbe"}]'
          envFrom:
          - configMapRef:
              name: shop-db-env
              optional: false
          image: apecloud/kubeblocks-tools:latest
          imagePullPolicy: IfNotPresent
          name: kbagent-worker
          resources:
            limits:
              cpu: "0"
              memory: "0"
          securityContext:
            runAsGroup: 1000
        serviceAccountName: kb-demo
        volumes:
        - emptyDir: {}
          name: data
    volumeClaimTemplates:
    - metadata:
        labels:
          apps.kubeblocks.io/vct-name: data
        name: data
      spec:
        accessModes:
        - ReadWriteOnce
        resources:
          requests:
            storage: 1Gi
      status: {}
  status:
    availableReplicas: 2
    conditions:
    - lastTransitionTime: "2026-12-31T06:02:12Z"
      message: '["shop-db-2"]'
      observedGeneration: 2
      reason: NotReady
      status: "False"
      type: InstanceReady
    - lastTransitionTime: "2026-12-31T06:02:12Z"
      message: '[]'
      observedGeneration: 2
      reason: NotAvailable
      status: "False"
      type: InstanceAvailable
    currentReplicas: 2
    currentRevision: c9cfc7588
    currentRevisions:
      shop-db-0: c9cfc7588
      shop-db-1: c9cfc7588
      shop-db-2: c9cfc7588
    initReplicas: 0
    instanceStatus:
    - podName: shop-db-0
    - podName: shop-db-1
    - podName: shop-db-2
    membersStatus:
    - podName: shop-db-1
      role:
        name: leader
        participatesInQuorum: true
        updatePriority: 2
    - podName: shop-db-0
      role:
        name: follower
        participatesInQuorum: true
        updatePriority: 1
    observedGeneration: 2
    readyReplicas: 2
    replicas: 3
    updateRevision: c9cfc7588
    updateRevisions:
      shop-db-0: c9cfc7588
      shop-db-1: c9cfc7588
      shop-db-2: c9cfc7588
    updatedReplicas: 1
- apiVersion: operations.kubeblocks.io/v1alpha1
  kind: OpsRequest
  metadata:
    creationTimestamp: "2026-12-31T06:02:12Z"
    finalizers:
    - opsrequest.kubeblocks.io/finalizer
    generation: 1
    labels:
      app.kubernetes.io/instance: shop
      operations.kubeblocks.io/ops-type: Restart
    name: bounce
    namespace: prod
    ownerReferences:
    - apiVersion: apps.kubeblocks.io/v1
      kind: Cluster
      name: shop
      uid: 6af1e22a-fa8b-44e2-8b5e-dab3c227b249
    resourceVersion: "519"
    uid: e3ca2e2f-8587-4e0c-84d6-2339481d8f27
  spec:
    clusterName: shop
    enqueueOnForce: false
    preConditionDeadlineSeconds: 0
    restart:
    - componentName: db
    type: Restart
  status:
    conditions:
    - lastTransitionTime: "2026-12-31T06:02:12Z"
      message: 'wait for the controller to process the OpsRequest: bounce in Cluster:
        shop'
      reason: WaitForProgressing
      status: "True"
      type: WaitForProgressing
    phase: Pending
    progress: -/-
- apiVersion: operations.kubeblocks.io/v1alpha1
  kind: OpsRequest
  metadata:
    creationTimestamp: "2026-12-31T06:02:11Z"
    finalizers:
    - opsrequest.kubeblocks.io/finalizer
    generation: 2
    labels:
      app.kubernetes.io/instance: shop
      operations.kubeblocks.io/ops-type: VerticalScaling
    name: grow
    namespace: prod
    ownerReferences:
    - apiVersion: apps.kubeblocks.io/v1
      kind: Cluster
      name: shop
      uid: 6af1e22a-fa8b-44e2-8b5e-dab3c227b249
    resourceVersion: "507"
    uid: f91de84c-66c1-4595-b76f-e5888446e5a3
  spec:
    clusterName: shop
    enqueueOnForce: false
    preConditionDeadlineSeconds: 0
    type: VerticalScaling
    verticalScaling:
    - componentName: db
      limits:
        cpu: "200"
        memory: 1Gi
      requests:
        cpu: "200"
        memory: 1Gi
  status:
    clusterGeneration: 2
    components:
      db:
        phase: Updating
        progressDetails:
        - objectKey: Pod/shop-db-1
          status: Pending
        - objectKey: Pod/shop-db-0
          status: Pending
        - message: 'Start to vertical scale: Pod/shop-db-2 in Component: db'
          objectKey: Pod/shop-db-2
          startTime: "2026-12-31T06:02:12Z"
          status: Processing
    conditions:
    - lastTransitionTime: "2026-12-31T06:02:11Z"
      message: 'wait for the controller to process the OpsRequest: grow in Cluster:
        shop'
      reason: WaitForProgressing
      status: "True"
      type: WaitForProgressing
    - lastTransitionTime: "2026-12-31T06:02:11Z"
      message: 'OpsRequest: grow is validated'
      reason: ValidateOpsRequestPassed
      status: "True"
      type: Validated
    - lastTransitionTime: "2026-12-31T06:02:11Z"
      message: 'Start to vertical scale resources in Cluster: shop'
      reason: VerticalScalingStarted
      status: "True"
      type: VerticalScaling
    lastConfiguration:
      components:
        db:
          limits:
            cpu: 100m
            memory: 512Mi
          requests:
            cpu: 100m
            memory: 512Mi
    phase: Running
    progress: 0/3
    startTimestamp: "2026-12-31T06:02:11Z"
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      apps.kubeblocks.io/last-role-snapshot-version: "1798696930697845"
    creationTimestamp: "2026-12-31T06:02:10Z"
    generation: 1
    labels:
      app.kubernetes.io/component: demo
      app.kubernetes.io/instance: shop
      app.kubernetes.io/managed-by: kubeblocks
      apps.kubeblocks.io/component-name: db
      apps.kubeblocks.io/pod-name: shop-db-0
      apps.kubeblocks.io/release-phase: stable
      apps.kubeblocks.io/service-version: 1.0.0
      controller-revision-hash: c9cfc7588
      kubeblocks.io/role: follower
      workloads.kubeblocks.io/instance: shop-db
      workloads.kubeblocks.io/managed-by: InstanceSet
    name: shop-db-0
    namespace: prod
    ownerReferences:
    - apiVersion: workloads.kubeblocks.io/v1
      blockOwnerDeletion: true
      controller: true
      kind: InstanceSet
      name: shop-db
      uid: 4a5d1d71-1ddf-4863-bdf0-ed2797e31c01
    resourceVersion: "394"
    uid: a263f003-68c1-4a5f-8741-f7132da1255c
  spec:
    containers:
    - envFrom:
      - configMapRef:
          name: shop-db-env
          optional: false
      image: demo:1.0.0
      imagePullPolicy: IfNotPresent
      name: db
      ports:
      - containerPort: 7000
        name: client
        protocol: TCP
      resources:
        limits:
          cpu: 100m
          memory: 512Mi
        requests:
          cpu: 100m
          memory: 512Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /data
        name: data
    - args:
      - --port
      - "3501"
      - --streaming-port
      - "3502"
      command:
      - /bin/kbagent
      env:
      - name: KB_AGENT_NAMESPACE
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.namespace
      - name: KB_AGENT_POD_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.name
      - name: KB_AGENT_POD_UID
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.uid
      - name: KB_AGENT_NODE_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: spec.nodeName
      - name: KB_AGENT_ACTION
        value: '[{"name":"switchover","exec":{"command":["switchover"]}},{"name":"memberJoin","exec":{"command":["join"]}},{"name":"memberLeave","exec":{"command":["leave"]}},{"name":"roleProbe","exec":{"command":["role"]}}]'
      - name: KB_AGENT_PROBE
        value: '[{"instance":"shop-db","action":"roleProbe"}]'
      envFrom:
      - configMapRef:
          name: shop-db-env
          optional: false
      image: apecloud/kubeblocks-tools:latest
      imagePullPolicy: IfNotPresent
      name: kbagent
      ports:
      - containerPort: 3501
        name: http
        protocol: TCP
      - containerPort: 3502
        name: streaming
        protocol: TCP
      resources:
        limits:
          cpu: "0"
          memory: "0"
        requests:
          cpu: "0"
          memory: "0"
      securityContext:
        runAsGroup: 1000
      startupProbe:
        failureThreshold: 3
        periodSeconds: 10
        successThreshold: 1
        tcpSocket:
          port: 3501
        timeoutSeconds: 1
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    hostname: shop-db-0
    initContainers:
    - args:
      - --server=false
      command:
      - /bin/kbagent
      env:
      - name: KB_AGENT_NAMESPACE
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.namespace
      - name: KB_AGENT_POD_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.name
      - name: KB_AGENT_POD_UID
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.uid
      - name: KB_AGENT_NODE_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: spec.nodeName
      - name: KB_AGENT_ACTION
        value: '[{"name":"switchover","exec":{"command":["switchover"]}},{"name":"memberJoin","exec":{"command":["join"]}},{"name":"memberLeave","exec":{"command":["leave"]}},{"name":"roleProbe","exec":{"command":["role"]}}]'
      - name: KB_AGENT_PROBE
        value: '[{"instance":"shop-db","action":"roleProbe"}]'
      envFrom:
      - configMapRef:
          name: shop-db-env
          optional: false
      image: apecloud/kubeblocks-tools:latest
      imagePullPolicy: IfNotPresent
      name: kbagent-worker
      resources:
        limits:
          cpu: "0"
          memory: "0"
        requests:
          cpu: "0"
          memory: "0"
      securityContext:
        runAsGroup: 1000
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    nodeName: simulated-1
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: kb-demo
    serviceAccountName: kb-demo
    subdomain: shop-db-headless
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: data
      persistentVolumeClaim:
        claimName: data-shop-db-0
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:02:10Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:02:10Z"
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:02:10Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:02:10Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:02:10Z"
      status: "True"
      type: Ready
    containerStatuses:
    - allocatedResources:
        cpu: 100m
        memory: 512Mi
      containerID: simulated://a263f003-68c1-4a5f-8741-f7132da1255c-db-0
      image: demo:1.0.0
      imageID: sha256:397b6d6e5ecfba6a6ee9c18b605f6c7bff5c6f4981adf964be1cf1d2bc2492e3
      lastState: {}
      name: db
      ready: true
      resources:
        limits:
          cpu: 100m
          memory: 512Mi
        requests:
          cpu: 100m
          memory: 512Mi
      restartCount: 0
      started: true
      state:
        running:
          startedAt: "2026-12-31T06:02:10Z"
    - allocatedResources:
        cpu: "0"
        memory: "0"
      containerID: simulated://a263f003-68c1-4a5f-8741-f7132da1255c-kbagent-0
      image: apecloud/kubeblocks-tools:latest
      imageID: sha256:5ef46f2e2a206ce379af9ccdf54709bc8bc6ed8dd13cf300e653ed388656c1f3
      lastState: {}
      name: kbagent
      ready: true
      resources:
        limits:
          cpu: "0"
          memory: "0"
        requests:
          cpu: "0"
          memory: "0"
      restartCount: 0
      started: true
      state:
        running:
          startedAt: "2026-12-31T06:02:10Z"
    hostIP: 127.0.0.1
    hostIPs:
    - ip: 127.0.0.1
    initContainerStatuses:
    - image: apecloud/kubeblocks-tools:latest
      imageID: sha256:5ef46f2e2a206ce379af9ccdf54709bc8bc6ed8dd13cf300e653ed388656c1f3
      lastState: {}
      name: kbagent-worker
      ready: true
      restartCount: 0
      state:
        terminated:
          exitCode: 0
          finishedAt: "2026-12-31T06:02:10Z"
          reason: Completed
          startedAt: "2026-12-31T06:02:10Z"
    observedGeneration: 1
    phase: Running
    podIP: 127.29.76.114
    podIPs:
    - ip: 127.29.76.114
    qosClass: Burstable
    startTime: "2026-12-31T06:02:10Z"
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      apps.kubeblocks.io/last-role-snapshot-version: "1798696930611260"
    creationTimestamp: "2026-12-31T06:02:10Z"
    generation: 1
    labels:
      app.kubernetes.io/component: demo
      app.kubernetes.io/instance: shop
      app.kubernetes.io/managed-by: kubeblocks
      apps.kubeblocks.io/component-name: db
      apps.kubeblocks.io/pod-name: shop-db-1
      apps.kubeblocks.io/release-phase: stable
      apps.kubeblocks.io/service-version: 1.0.0
      controller-revision-hash: c9cfc7588
      kubeblocks.io/role: leader
      workloads.kubeblocks.io/instance: shop-db
      workloads.kubeblocks.io/managed-by: InstanceSet
    name: shop-db-1
    namespace: prod
    ownerReferences:
    - apiVersion: workloads.kubeblocks.io/v1
      blockOwnerDeletion: true
      controller: true
      kind: InstanceSet
      name: shop-db
      uid: 4a5d1d71-1ddf-4863-bdf0-ed2797e31c01
    resourceVersion: "386"
    uid: 8b796273-9c32-472c-845a-a05e86915959
  spec:
    containers:
    - envFrom:
      - configMapRef:
          name: shop-db-env
          optional: false
      image: demo:1.0.0
      imagePullPolicy: IfNotPresent
      name: db
      ports:
      - containerPort: 7000
        name: client
        protocol: TCP
      resources:
        limits:
          cpu: 100m
          memory: 512Mi
        requests:
          cpu: 100m
          memory: 512Mi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /data
        name: data
    - args:
      - --port
      - "3501"
      - --streaming-port
      - "3502"
      command:
      - /bin/kbagent
      env:
      - name: KB_AGENT_NAMESPACE
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.namespace
      - name: KB_AGENT_POD_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.name
      - name: KB_AGENT_POD_UID
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.uid
      - name: KB_AGENT_NODE_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: spec.nodeName
      - name: KB_AGENT_ACTION
        value: '[{"name":"switchover","exec":{"command":["switchover"]}},{"name":"memberJoin","exec":{"command":["join"]}},{"name":"memberLeave","exec":{"command":["leave"]}},{"name":"roleProbe","exec":{"command":["role"]}}]'
      - name: KB_AGENT_PROBE
        value: '[{"instance":"shop-db","action":"roleProbe"}]'
      envFrom:
      - configMapRef:
          name: shop-db-env
          optional: false
      image: apecloud/kubeblocks-tools:latest
      imagePullPolicy: IfNotPresent
      name: kbagent
      ports:
      - containerPort: 3501
        name: http
        protocol: TCP
      - containerPort: 3502
        name: streaming
        protocol: TCP
      resources:
        limits:
          cpu: "0"
          memory: "0"
        requests:
          cpu: "0"
          memory: "0"
      securityContext:
        runAsGroup: 1000
      startupProbe:
        failureThreshold: 3
        periodSeconds: 10
        successThreshold: 1
        tcpSocket:
          port: 3501
        timeoutSeconds: 1
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    hostname: shop-db-1
    initContainers:
    - args:
      - --server=false
      command:
      - /bin/kbagent
      env:
      - name: KB_AGENT_NAMESPACE
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.namespace
      - name: KB_AGENT_POD_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.name
      - name: KB_AGENT_POD_UID
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.uid
      - name: KB_AGENT_NODE_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: spec.nodeName
      - name: KB_AGENT_ACTION
        value: '[{"name":"switchover","exec":{"command":["switchover"]}},{"name":"memberJoin","exec":{"command":["join"]}},{"name":"memberLeave","exec":{"command":["leave"]}},{"name":"roleProbe","exec":{"command":["role"]}}]'
      - name: KB_AGENT_PROBE
        value: '[{"instance":"shop-db","action":"roleProbe"}]'
      envFrom:
      - configMapRef:
          name: shop-db-env
          optional: false
      image: apecloud/kubeblocks-tools:latest
      imagePullPolicy: IfNotPresent
      name: kbagent-worker
      resources:
        limits:
          cpu: "0"
          memory: "0"
        requests:
          cpu: "0"
          memory: "0"
      securityContext:
        runAsGroup: 1000
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    nodeName: simulated-0
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: kb-demo
    serviceAccountName: kb-demo
    subdomain: shop-db-headless
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: data
      persistentVolumeClaim:
        claimName: data-shop-db-1
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:02:10Z"
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:02:10Z"
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:02:10Z"
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:02:10Z"
      status: "True"
      type: ContainersReady
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:02:10Z"
      status: "True"
      type: Ready
    containerStatuses:
    - allocatedResources:
        cpu: 100m
        memory: 512Mi
      containerID: simulated://8b796273-9c32-472c-845a-a05e86915959-db-0
      image: demo:1.0.0
      imageID: sha256:397b6d6e5ecfba6a6ee9c18b605f6c7bff5c6f4981adf964be1cf1d2bc2492e3
      lastState: {}
      name: db
      ready: true
      resources:
        limits:
          cpu: 100m
          memory: 512Mi
        requests:
          cpu: 100m
          memory: 512Mi
      restartCount: 0
      started: true
      state:
        running:
          startedAt: "2026-12-31T06:02:10Z"
    - allocatedResources:
        cpu: "0"
        memory: "0"
      containerID: simulated://8b796273-9c32-472c-845a-a05e86915959-kbagent-0
      image: apecloud/kubeblocks-tools:latest
      imageID: sha256:5ef46f2e2a206ce379af9ccdf54709bc8bc6ed8dd13cf300e653ed388656c1f3
      lastState: {}
      name: kbagent
      ready: true
      resources:
        limits:
          cpu: "0"
          memory: "0"
        requests:
          cpu: "0"
          memory: "0"
      restartCount: 0
      started: true
      state:
        running:
          startedAt: "2026-12-31T06:02:10Z"
    hostIP: 127.0.0.1
    hostIPs:
    - ip: 127.0.0.1
    initContainerStatuses:
    - image: apecloud/kubeblocks-tools:latest
      imageID: sha256:5ef46f2e2a206ce379af9ccdf54709bc8bc6ed8dd13cf300e653ed388656c1f3
      lastState: {}
      name: kbagent-worker
      ready: true
      restartCount: 0
      state:
        terminated:
          exitCode: 0
          finishedAt: "2026-12-31T06:02:10Z"
          reason: Completed
          startedAt: "2026-12-31T06:02:10Z"
    observedGeneration: 1
    phase: Running
    podIP: 127.29.76.112
    podIPs:
    - ip: 127.29.76.112
    qosClass: Burstable
    startTime: "2026-12-31T06:02:10Z"
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-31T06:02:12Z"
    generation: 1
    labels:
      app.kubernetes.io/component: demo
      app.kubernetes.io/instance: shop
      app.kubernetes.io/managed-by: kubeblocks
      apps.kubeblocks.io/component-name: db
      apps.kubeblocks.io/pod-name: shop-db-2
      apps.kubeblocks.io/release-phase: stable
      apps.kubeblocks.io/service-version: 1.0.0
      controller-revision-hash: c9cfc7588
      workloads.kubeblocks.io/instance: shop-db
      workloads.kubeblocks.io/managed-by: InstanceSet
    name: shop-db-2
    namespace: prod
    ownerReferences:
    - apiVersion: workloads.kubeblocks.io/v1
      blockOwnerDeletion: true
      controller: true
      kind: InstanceSet
      name: shop-db
      uid: 4a5d1d71-1ddf-4863-bdf0-ed2797e31c01
    resourceVersion: "492"
    uid: 4422fcb2-2ce2-4944-a855-d59ff4fcaa2e
  spec:
    containers:
    - envFrom:
      - configMapRef:
          name: shop-db-env
          optional: false
      image: demo:1.0.0
      imagePullPolicy: IfNotPresent
      name: db
      ports:
      - containerPort: 7000
        name: client
        protocol: TCP
      resources:
        limits:
          cpu: "200"
          memory: 1Gi
        requests:
          cpu: "200"
          memory: 1Gi
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /data
        name: data
    - args:
      - --port
      - "3501"
      - --streaming-port
      - "3502"
      command:
      - /bin/kbagent
      env:
      - name: KB_AGENT_NAMESPACE
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.namespace
      - name: KB_AGENT_POD_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.name
      - name: KB_AGENT_POD_UID
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.uid
      - name: KB_AGENT_NODE_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: spec.nodeName
      - name: KB_AGENT_ACTION
        value: '[{"name":"switchover","exec":{"command":["switchover"]}},{"name":"memberJoin","exec":{"command":["join"]}},{"name":"memberLeave","exec":{"command":["leave"]}},{"name":"roleProbe","exec":{"command":["role"]}}]'
      - name: KB_AGENT_PROBE
        value: '[{"instance":"shop-db","action":"roleProbe"}]'
      envFrom:
      - configMapRef:
          name: shop-db-env
          optional: false
      image: apecloud/kubeblocks-tools:latest
      imagePullPolicy: IfNotPresent
      name: kbagent
      ports:
      - containerPort: 3501
        name: http
        protocol: TCP
      - containerPort: 3502
        name: streaming
        protocol: TCP
      resources:
        limits:
          cpu: "0"
          memory: "0"
        requests:
          cpu: "0"
          memory: "0"
      securityContext:
        runAsGroup: 1000
      startupProbe:
        failureThreshold: 3
        periodSeconds: 10
        successThreshold: 1
        tcpSocket:
          port: 3501
        timeoutSeconds: 1
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    hostname: shop-db-2
    initContainers:
    - args:
      - --server=false
      command:
      - /bin/kbagent
      env:
      - name: KB_AGENT_NAMESPACE
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.namespace
      - name: KB_AGENT_POD_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.name
      - name: KB_AGENT_POD_UID
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: metadata.uid
      - name: KB_AGENT_NODE_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: spec.nodeName
      - name: KB_AGENT_ACTION
        value: '[{"name":"switchover","exec":{"command":["switchover"]}},{"name":"memberJoin","exec":{"command":["join"]}},{"name":"memberLeave","exec":{"command":["leave"]}},{"name":"roleProbe","exec":{"command":["role"]}}]'
      - name: KB_AGENT_PROBE
        value: '[{"instance":"shop-db","action":"roleProbe"}]'
      envFrom:
      - configMapRef:
          name: shop-db-env
          optional: false
      image: apecloud/kubeblocks-tools:latest
      imagePullPolicy: IfNotPresent
      name: kbagent-worker
      resources:
        limits:
          cpu: "0"
          memory: "0"
        requests:
          cpu: "0"
          memory: "0"
      securityContext:
        runAsGroup: 1000
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: kb-demo
    serviceAccountName: kb-demo
    subdomain: shop-db-headless
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: data
      persistentVolumeClaim:
        claimName: data-shop-db-2
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:02:12Z"
      message: '0/3 nodes are available: 3 Insufficient cpu.'
      reason: Unschedulable
      status: "False"
      type: PodScheduled
    phase: Pending
    qosClass: Burstable
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    creationTimestamp: "2026-12-31T06:02:10Z"
    finalizers:
    - kubernetes.io/pvc-protection
    labels:
      app.kubernetes.io/component: demo
      app.kubernetes.io/instance: shop
      app.kubernetes.io/managed-by: kubeblocks
      apps.kubeblocks.io/component-name: db
      apps.kubeblocks.io/pod-name: shop-db-0
      apps.kubeblocks.io/release-phase: stable
      apps.kubeblocks.io/service-version: 1.0.0
      apps.kubeblocks.io/vct-name: data
      workloads.kubeblocks.io/instance: shop-db
      workloads.kubeblocks.io/managed-by: InstanceSet
    name: data-shop-db-0
    namespace: prod
    ownerReferences:
    - apiVersion: workloads.kubeblocks.io/v1
      blockOwnerDeletion: true
      controller: true
      kind: InstanceSet
      name: shop-db
      uid: 4a5d1d71-1ddf-4863-bdf0-ed2797e31c01
    resourceVersion: "403"
    uid: aa6f4979-f826-4cda-ba7a-ef3774bc9d7a
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 1Gi
    storageClassName: standard
    volumeMode: Filesystem
    volumeName: pvc-aa6f4979-f826-4cda-ba7a-ef3774bc9d7a
  status:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 1Gi
    phase: Bound
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    creationTimestamp: "2026-12-31T06:02:10Z"
    finalizers:
    - kubernetes.io/pvc-protection
    labels:
      app.kubernetes.io/component: demo
      app.kubernetes.io/instance: shop
      app.kubernetes.io/managed-by: kubeblocks
      apps.kubeblocks.io/component-name: db
      apps.kubeblocks.io/pod-name: shop-db-1
      apps.kubeblocks.io/release-phase: stable
      apps.kubeblocks.io/service-version: 1.0.0
      apps.kubeblocks.io/vct-name: data
      workloads.kubeblocks.io/instance: shop-db
      workloads.kubeblocks.io/managed-by: InstanceSet
    name: data-shop-db-1
    namespace: prod
    ownerReferences:
    - apiVersion: workloads.kubeblocks.io/v1
      blockOwnerDeletion: true
      controller: true
      kind: InstanceSet
      name: shop-db
      uid: 4a5d1d71-1ddf-4863-bdf0-ed2797e31c01
    resourceVersion: "392"
    uid: 1d600c58-b5fa-4a39-ad35-39464651ced4
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 1Gi
    storageClassName: standard
    volumeMode: Filesystem
    volumeName: pvc-1d600c58-b5fa-4a39-ad35-39464651ced4
  status:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 1Gi
    phase: Bound
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    creationTimestamp: "2026-12-31T06:02:10Z"
    finalizers:
    - kubernetes.io/pvc-protection
    labels:
      app.kubernetes.io/component: demo
      app.kubernetes.io/instance: shop
      app.kubernetes.io/managed-by: kubeblocks
      apps.kubeblocks.io/component-name: db
      apps.kubeblocks.io/pod-name: shop-db-2
      apps.kubeblocks.io/release-phase: stable
      apps.kubeblocks.io/service-version: 1.0.0
      apps.kubeblocks.io/vct-name: data
      workloads.kubeblocks.io/instance: shop-db
      workloads.kubeblocks.io/managed-by: InstanceSet
    name: data-shop-db-2
    namespace: prod
    ownerReferences:
    - apiVersion: workloads.kubeblocks.io/v1
      blockOwnerDeletion: true
      controller: true
      kind: InstanceSet
      name: shop-db
      uid: 4a5d1d71-1ddf-4863-bdf0-ed2797e31c01
    resourceVersion: "398"
    uid: 0f2a5944-3ae6-411d-b10c-cdc4f161d352
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 1Gi
    storageClassName: standard
    volumeMode: Filesystem
    volumeName: pvc-0f2a5944-3ae6-411d-b10c-cdc4f161d352
  status:
    accessModes:
    - ReadWriteOnce
    capacity:
      storage: 1Gi
    phase: Bound
kind: List
metadata:
  resourceVersion: ""
