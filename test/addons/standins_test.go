package addons

import (
	"cmp"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

type fields = map[string]any

// roles are those that each addon's examples select by, highest first.
var roles = map[string][]string{
	"apecloud-mysql": {"leader", "follower"},
	"etcd":           {"leader", "follower"},
	"mongodb":        {"primary", "secondary"},
	"mysql":          {"primary", "secondary"},
	"postgresql":     {"primary", "secondary"},
	"redis":          {"primary", "secondary"},
}

// standIns returns definitions under the names and versions that a Cluster and its upgrades ask for.
func standIns(addon string, c *appsv1.Cluster, upgrades []string) (all []fields) {
	add := func(kind, name string, spec fields) {
		all = append(all, fields{"apiVersion": appsv1.GroupVersion.String(), "kind": kind, "metadata": fields{"name": name}, "spec": spec})
	}
	components := c.Spec.ComponentSpecs
	for _, sharding := range c.Spec.Shardings {
		components = append(components, sharding.Template)
	}
	var topology []fields
	for _, component := range components {
		name, version := cmp.Or(component.ComponentDef, component.Name), cmp.Or(component.ServiceVersion, "1.0.0")
		topology = append(topology, fields{"name": component.Name, "compDef": name})
		add("ComponentDefinition", name, definition(version, roles[addon]))
		var releases []fields
		for _, v := range upgrades {
			releases = append(releases, fields{"name": v, "serviceVersion": v, "images": fields{"db": "db:" + v}})
		}
		add("ComponentVersion", name, fields{"compatibilityRules": []fields{{"compDefs": []string{name}, "releases": upgrades}}, "releases": releases})
	}
	if c.Spec.ClusterDef != "" {
		add("ClusterDefinition", c.Spec.ClusterDef, fields{"topologies": []fields{{"name": c.Spec.Topology, "components": topology}}})
	}
	return all
}

func definition(version string, roles []string) fields {
	spec := fields{
		"serviceVersion": version,
		"services":       []fields{{"name": "default", "spec": fields{"ports": []fields{{"name": "db", "port": 5000}}}}},
		"tls":            fields{"volumeName": "tls", "mountPath": "/tls", "caFile": "ca.pem", "certFile": "cert.pem", "keyFile": "key.pem"},
		"runtime":        fields{"containers": []fields{{"name": "db", "image": "db:" + version}}},
	}
	if roles != nil {
		action := fields{"exec": fields{"command": []string{"true"}}}
		spec["roles"] = []fields{{"name": roles[0], "updatePriority": 2}, {"name": roles[1], "updatePriority": 1}}
		spec["lifecycleActions"] = fields{"roleProbe": action, "switchover": action, "memberJoin": action, "memberLeave": action}
	}
	return spec
}
