package addons

import (
	"slices"
	"testing"

	"sigs.k8s.io/yaml"
)

// The same pod, as the two sides might write it.
const (
	byReference = `
Definitions: {"": {}}
Stages:
- Name: create
  Calls: [{Action: memberJoin, Pod: db-0, Parameters: {KB_JOIN_MEMBER_POD_NAME: db-1}}]
  Secrets: [{metadata: {name: root, labels: {app.kubernetes.io/managed-by: kubeblocks}}, data: {password: YWJjZDEy}}]
  ConfigMaps: [{metadata: {name: vars}, data: {PORT: "5000"}}, {metadata: {name: a}, data: {db.conf: "password abcd12"}}]
  Rights: {default: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
  Pods:
  - metadata: {name: db-0}
    spec:
      volumes: [{name: a, configMap: {name: a, defaultMode: 292}}]
      containers:
      - {name: db, image: "db:1", args: ["--port=$(PORT)"], envFrom: [{configMapRef: {name: vars}}],
        volumeMounts: [{name: a, mountPath: /etc}]}
`
	byValue = `
Definitions: {"": {}}
Stages:
- Name: create
  Calls: [{Action: memberJoin, Pod: db-0, Parameters: {KB_JOIN_MEMBER_POD_NAME: db-1}}]
  Secrets: [{metadata: {name: root, labels: {app.kubernetes.io/managed-by: kubeblocks}}, data: {password: d3h5ejM0}}]
  ConfigMaps: [{metadata: {name: b}, data: {db.conf: "password wxyz34"}}]
  Rights: {default: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
  Pods:
  - metadata: {name: db-0}
    spec:
      volumes: [{name: b, configMap: {name: b, defaultMode: 292}}]
      containers:
      - {name: db, image: "db:1", args: ["--port=5000"], env: [{name: PORT, value: "5000"}], volumeMounts: [{name: b, mountPath: /etc}]}
`
)

func TestTheComparisonFindsPlantedDifferences(t *testing.T) {
	var theirs recording
	must(t, yaml.Unmarshal([]byte(byReference), &theirs))
	const container = "x create pod db-0 container db "
	for name, test := range map[string]struct {
		plant func(*stage)
		found []string
	}{
		"nothing":  {func(*stage) {}, nil},
		"image":    {func(s *stage) { s.Pods[0].Spec.Containers[0].Image = "db:2" }, []string{"~ " + container + "image"}},
		"variable": {func(s *stage) { s.Pods[0].Spec.Containers[0].Env = nil }, []string{"- " + container + "env PORT"}},
		"another password in a file": {
			func(s *stage) { s.ConfigMaps[0].Data["db.conf"] = "password abcd12" }, []string{"~ " + container + "mount /etc file db.conf"},
		},
		"mode": {
			func(s *stage) { *s.Pods[0].Spec.Volumes[0].ConfigMap.DefaultMode = 0o555 }, []string{"~ " + container + "mount /etc file db.conf mode"},
		},
		"right": {func(s *stage) { s.Rights["default"][0].Verbs = []string{"get", "delete"} }, []string{"+ x create pod db-0 right delete pods"}},
		"call":  {func(s *stage) { s.Calls = nil }, []string{"- x create call memberJoin db-1"}},
		"pod":   {func(s *stage) { s.Pods, s.Calls = nil, nil }, []string{"- x create call memberJoin db-1", "- x create pod db-0"}},
		"stuck": {func(s *stage) { s.Stuck = "it waits" }, []string{"? x create"}},
	} {
		var ours recording
		must(t, yaml.Unmarshal([]byte(byValue), &ours))
		test.plant(&ours.Stages[0])
		all, _ := compare("x", &theirs, &ours)
		var lines []string
		for _, d := range all {
			lines = append(lines, d.line())
			if slices.ContainsFunc(readTable(t), func(p pattern) bool { return p.matches(d) }) {
				t.Errorf("the table explains %s", d.line())
			}
		}
		want(t, name, lines, test.found)
	}
}
