package render

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func component(t *testing.T, spec string) *Component {
	c := &Component{Cluster: &unstructured.Unstructured{}, ClusterDomain: "example.test"}
	for text, into := range map[string]any{
		`{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: c, namespace: ns}, spec: {componentSpecs: [{name: db}]}}`: c.Cluster,
		`
metadata: {name: kv}
spec:
  runtime:
    volumes: [{name: tmp, emptyDir: {medium: Memory}}]
    containers:
      - name: main
        resources: {limits: {cpu: "8", memory: 64Gi}}
        ports: [{name: client, containerPort: 3306}]
        volumeMounts: [{name: data, mountPath: /data}]
        env:
          - {name: ZONE, value: UTC}
          - {name: BOTH, value: $(ZONE)/$(MINE)}
          - {name: LOOP, value: $(LOOP)}
          - {name: PASSWORD, valueFrom: {secretKeyRef: {name: s, key: k}}}
      - name: exporter`: &c.Definition,
		spec: &c.Spec,
	} {
		if err := yaml.Unmarshal([]byte(text), into); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

func TestObjectsOfAManagedConfig(t *testing.T) {
	in := Input{Variables: map[string]string{"VAR": "v"}, Component: component(t, `
name: db
replicas: 3
env: [{name: MINE, value: m}]
resources: {limits: {cpu: 1500m, memory: 2Gi}, requests: {memory: 1Gi}}
volumeClaimTemplates: [{name: data, spec: {resources: {requests: {storage: 1Gi}}}}]`)}
	for _, c := range []struct{ template, want, refusal string }{
		{template: `{{ .VAR }} {{ $.cluster.metadata.namespace }} {{ $.clusterDomain }}`, want: "v ns example.test"},
		{template: `{{ hasKey $.cluster.metadata.annotations "any" }}`, want: "false"},
		{template: `{{ range $.cluster.spec.componentSpecs }}{{ .name }}{{ end }}`, want: "db"},
		{template: `{{ $.component.fullCompName }} {{ $.component.replicas }} {{ not $.component.tlsConfig }}`, want: "c-db 3 true"},
		{template: `{{ getContainerCPU $c }} {{ getContainerMemory $c }} {{ getContainerRequestMemory $c }}`, want: "2 2147483648 1073741824"},
		{template: `{{ getContainerMemory (getContainerByName $.podSpec.containers "exporter") }}`, want: "0"},
		{template: `{{ getContainerMemory (getContainerByName $.podSpec.containers "none") }}`, want: "0"},
		{template: `{{ (getPortByName $c "client").containerPort }} {{ not (getPortByName $c "none") }}`, want: "3306 true"},
		{template: `{{ getVolumePathByName $c "data" }}|{{ getVolumePathByName $c "none" }}`, want: "/data|"},
		{template: `{{ getPVCByName $.podSpec.volumes "tmp" | toJson }}`, want: `{"emptyDir":{"medium":"Memory"}}`},
		{template: `{{ getComponentPVCSizeByName $.component "data" }} {{ getComponentPVCSizeByName $.component "log" }}`, want: "1073741824 -1"},
		{template: `{{ getPVCSize (index $.component.volumeClaimTemplates 0) }}`, want: "1073741824"},
		{template: `{{ getEnvByName $c "BOTH" }}|{{ getEnvByName $c "NONE" }}`, want: "UTC/m|"},
		{template: `{{ (fromYaml "a: 1").a }} {{ fromYamlArray "[x]" }} {{ regexStringSubmatch "a(.)" "ab" }}`, want: "1 [x] [ab b]"},
		{template: `{{ getEnvByName $c "LOOP" }}`, refusal: "refers to itself"},
		{template: `{{ getEnvByName $c "PASSWORD" }}`, refusal: "PASSWORD may come from valueFrom"},
		{template: `{{ $.component.lifecycleActions }}`, refusal: `no entry for key "lifecycleActions"`},
		{template: `{{ import "other.library" }}`, refusal: "calling import: templates do not have"},
		{template: `{{ failed "need %d" 2 }}`, refusal: "need 2"},
	} {
		files, err := Files(map[string]string{"f": `{{ $c := index $.podSpec.containers 0 }}` + c.template}, in)
		check(t, c.template, files["f"], err, c.want, c.refusal)
	}
}

func TestBufferPoolFitsTheLimits(t *testing.T) {
	const template = `{{ $c := index $.podSpec.containers 0 }}{{ callBufferSizeByResource $c }} {{ callBufferSizeByResource $c true }}`
	for resources, want := range map[string]string{
		`{}`:                                   "45056M 49152M", // The definition's.
		`{requests: {cpu: "2", memory: 4Gi}}`:  " ",
		`{limits: {memory: 4Gi}}`:              "128M 128M",
		`{limits: {cpu: 500m, memory: 512Mi}}`: "128M 128M",
		`{limits: {cpu: 500m, memory: 8Gi}}`:   "256M 512M",
		`{limits: {cpu: "2", memory: 1Gi}}`:    "256M 512M",
		`{limits: {cpu: "2", memory: 2Gi}}`:    "384M 1024M",
		`{limits: {cpu: "2", memory: 4Gi}}`:    "1024M 3072M",
	} {
		files, err := Files(map[string]string{"f": template}, Input{Component: component(t, "resources: "+resources)})
		check(t, resources, files["f"], err, want, "")
	}
}
