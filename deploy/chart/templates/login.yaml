{{- /* How a user's opslog command finds this release and logs in. cmd/internal/client has the other end. */}}
{{- $name := include "opslog.name" . }}
{{- $global := include "opslog.globalName" . }}
{{- $login := include "opslog.login" . }}
{{- $facts := printf "namespace=%s&service=%s&role=%s&site=%s&login=%s" .Release.Namespace $name .Values.role .Values.site $login }}
{{- range .Values.namespaces }}{{ $facts = printf "%s&watches=%s" $facts . }}{{ end }}
# Nothing is served at this URL. A command finds it among the user's own rules, and so needs no right to list anything.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $global }}-release}
rules: [{nonResourceURLs: ["/opslog.io/release?{{ $facts }}"], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $global }}-release}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global }}-release}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
{{- if eq $login "on" }}
{{- $namespace := .Release.Namespace | quote }}
---
# The name of the proxy includes the port, so the webhook's stays out of reach. The policy lets through no Event but a login.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}-login, namespace: {{ $namespace }}}
rules:
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["https:{{ $name }}:https"], verbs: [get, create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
# The engine reads logins. It creates only a false one, as a dry run, to see that the policy refuses it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}-login-check, namespace: {{ $namespace }}}
rules: [{apiGroups: [events.k8s.io], resources: [events], verbs: [get, create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}-login-check, namespace: {{ $namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-login-check}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $global }}-login-check}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [{{ $global }}-login]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $global }}-login-check}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global }}-login-check}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace }}}]
---
# The grant is unsafe without the policy, so it comes last. Helm sorts by kind, but keeps the order of a List, as kubectl does.
apiVersion: v1
kind: List
# Only helm lint reads this name.
metadata: {name: login}
items:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: {{ $global }}-login}
    spec:
      failurePolicy: Fail
      matchConstraints:
        matchPolicy: Exact
        namespaceSelector:
          matchLabels: {kubernetes.io/metadata.name: {{ $namespace }}}
        resourceRules:
          # Both groups store the same Events.
          - {apiGroups: ["", events.k8s.io], apiVersions: ["*"], resources: [events], operations: [CREATE, UPDATE]}
      variables:
        # No quota counts Events, so the few names are what limits their number.
        - name: login
          expression: object.metadata.name.matches('^opslog-login-[0-9a-f]{4}$')
        - name: newLogin
          expression: variables.login && request.operation == 'CREATE'
        # This is the one request that the Role above allows.
        - name: granted
          expression: request.resource.group == 'events.k8s.io' && request.operation == 'CREATE'
        - name: claims
          expression: object.metadata.annotations
        - name: claimedGroups
          expression: variables.claims['opslog.io/groups'].split('\n')
        - name: claimedExtra
          expression: >-
            variables.claims['opslog.io/extra'] == '' ? [] : variables.claims['opslog.io/extra'].split('\n').map(line, line.split('\t'))
        - name: extra
          expression: "has(request.userInfo.extra) ? request.userInfo.extra : {}"
      validations:
        - message: opslog lets every user create a login in this namespace, and no other Event; that needs the right to patch Events too
          reason: Forbidden
          expression: >-
            variables.login || !variables.granted ||
            authorizer.group('events.k8s.io').resource('events').namespace(request.namespace).check('patch').allowed() ||
            authorizer.group('').resource('events').namespace(request.namespace).check('create').allowed()
        - message: a login is created through events.k8s.io
          reason: Forbidden
          expression: "!variables.newLogin || variables.granted"
        # Other annotations may change: KubeBlocks marks every Event that it has seen, and retries until it can.
        - message: what a login says is never changed
          reason: Forbidden
          expression: >-
            !variables.login || variables.newLogin ||
            ['opslog.io/hash', 'opslog.io/user', 'opslog.io/uid', 'opslog.io/groups', 'opslog.io/extra'].all(key,
            variables.claims[key] == oldObject.metadata.annotations[key])
        # The engine looks for these words.
        - message: a login must name exactly the user who creates it
          reason: Forbidden
          expression: >-
            !variables.newLogin || (
            variables.claims['opslog.io/user'] == request.userInfo.username &&
            variables.claims['opslog.io/uid'] == (has(request.userInfo.uid) ? request.userInfo.uid : '') &&
            size(variables.claimedGroups) == size(request.userInfo.groups) &&
            sets.equivalent(variables.claimedGroups, request.userInfo.groups) &&
            size(variables.claimedExtra) == size(variables.extra) &&
            variables.extra.all(key, [key] + variables.extra[key] in variables.claimedExtra))
        - message: a login holds nothing but its user
          reason: Forbidden
          expression: >-
            !variables.newLogin || (
            size(variables.claims) == 5 && variables.claims['opslog.io/hash'].matches('^[0-9a-f]{64}$') &&
            (!has(object.metadata.managedFields) || size('%s'.format([object.metadata.managedFields])) < 2048) &&
            !has(object.metadata.labels) && !has(object.metadata.finalizers) && !has(object.metadata.ownerReferences) &&
            !has(object.metadata.generateName) && !has(object.note) && !has(object.related) && !has(object.series) &&
            object.type == 'Normal' && object.reason == 'Login' && object.action == 'Login' &&
            object.reportingController == 'opslog.io/login' && object.reportingInstance == 'cli' &&
            object.regarding == {'kind': 'Service', 'namespace': request.namespace})
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: {{ $global }}-login}
    spec:
      policyName: {{ $global }}-login
      validationActions: [Deny]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata:
      name: {{ $name }}-login
      namespace: {{ $namespace }}
      # Argo CD sorts the items of a List too.
      annotations: {argocd.argoproj.io/sync-wave: "1"}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-login}
    subjects:
      # For the commands that kubectl exec runs in the engine's pod.
      - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace }}}
      {{- range .Values.login.groups }}
      - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
      {{- end }}
{{- end }}
