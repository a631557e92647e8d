package apis

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

func template(name string, replicas int32, ranges ...appsv1.Range) appsv1.InstanceTemplate {
	return appsv1.InstanceTemplate{Name: name, Replicas: &replicas, Ordinals: appsv1.Ordinals{Ranges: ranges}}
}

func TestInstances(t *testing.T) {
	type templates = []appsv1.InstanceTemplate
	mixed := template("a", 4, appsv1.Range{Start: 10, End: 11}, appsv1.Range{Start: 9, End: 10})
	mixed.Ordinals.Discrete = []int32{10, 2, 2}
	for _, c := range []struct {
		replicas      int32
		templates     templates
		offline, want string
	}{
		{0, nil, "", ""},
		{2, nil, "w-2", "w-0 w-1"},
		{2, nil, "w-1", "w-0 w-2"},
		{3, nil, "w-1 w-1 other-0", "w-0 w-2 w-3"},
		{4, templates{template("a", 2)}, "w-a-0", "w-0 w-1 w-a-1 w-a-2"},
		{2, templates{template("a", 2, appsv1.Range{Start: 5, End: 7})}, "w-a-5", "w-a-6 w-a-7"},
		{3, templates{{Name: "b"}, {Name: "a"}}, "", "w-0 w-a-0 w-b-0"},
		{4, templates{mixed}, "", "w-a-2 w-a-9 w-a-10 w-a-11"},
		{1, templates{template("a", 1, appsv1.Range{End: math.MaxInt32})}, "", "w-a-0"},

		{-1, nil, "", "error: replicas is -1, but must be from 0 to 16384"},
		{math.MaxInt32, nil, "", "error: replicas is 2147483647, but must be from 0 to 16384"},
		{1, templates{template("a", math.MaxInt32), template("b", math.MaxInt32)}, "", "error: instance templates take 4294967294 replicas, but the component has 1"},
		{2, templates{{Name: "a"}, {Name: "a"}}, "", `error: instance template "a" appears twice`},
		{1, templates{{}}, "", "error: an instance template has no name"},
		{1, templates{template("a", -1)}, "", `error: instance template "a" has negative replicas`},
		{1, templates{template("a", 1, appsv1.Range{Start: -1})}, "", `error: instance template "a" has the negative ordinal -1`},
		{1, templates{template("a", 1, appsv1.Range{Start: 3, End: 2})}, "", `error: instance template "a" has the backward range 3 to 2`},
		{2, templates{template("a", 2, appsv1.Range{Start: math.MaxInt32, End: math.MaxInt32})}, "", `error: instance template "a" needs 2 ordinals, but has 1 that are not offline`},
	} {
		instances, err := Instances("w", c.replicas, c.templates, strings.Fields(c.offline))
		var names []string
		for _, instance := range instances {
			names = append(names, instance.Name)
			if parsed, ok := ParseInstance("w", instance.Name); !ok || parsed != instance {
				t.Errorf("ParseInstance(%q) = %v, %t, want %v", instance.Name, parsed, ok, instance)
			}
		}
		got := strings.Join(names, " ")
		if err != nil {
			got = "error: " + err.Error()
		}
		if got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestInstancesAtTheLimit(t *testing.T) {
	if instances, err := Instances("w", MaxReplicas, nil, nil); err != nil || len(instances) != MaxReplicas {
		t.Errorf("got %d instances, %v", len(instances), err)
	}
}

func TestParseInstance(t *testing.T) {
	want := Instance{Name: "c-db-us-east-1-12", Template: "us-east-1", Ordinal: 12}
	if got, ok := ParseInstance("c-db", want.Name); !ok || got != want {
		t.Errorf("got %v, %t", got, ok)
	}
	for _, name := range []string{"", "w", "w-", "w-a", "w-a-", "w--1", "w-01", "w-+1", "w-2147483648", "wx-0", "x-0"} {
		if got, ok := ParseInstance("w", name); ok {
			t.Errorf("ParseInstance(%q) = %v, want a refusal", name, got)
		}
	}
}

func TestInstancesUnderTheNamingOf11(t *testing.T) {
	const flat = "flatInstanceOrdinal: true, "
	// An entry of assigned or of want is an ordinal, after the name of its template.
	for _, c := range []struct{ spec, assigned, want string }{
		{flat + "replicas: 4, instances: [{name: b}, {name: a}]", "", "0 1 a2 b3"},
		{flat + "replicas: 4, instances: [{name: a}]", "0 1 a2", "0 1 a2 3"},
		{flat + "replicas: 3, instances: [{name: a, replicas: 2}]", "0 1 a2 a3", "0 a2 a3"},
		{flat + "replicas: 4, instances: [{name: a, replicas: 3}]", "0 a2 a3", "0 a1 a2 a3"},
		// An ordinal that is given up is not dealt out again in the same change.
		{flat + "replicas: 2, instances: [{name: a}]", "0 1", "0 a2"},
		{flat + "replicas: 2", "0 gone1", "0 2"},
		{flat + "replicas: 2, offlineInstances: [w-0, other-1]", "0 1 2", "2 3"},
		{flat + "replicas: 3, instances: [{name: a, ordinals: {ranges: [{start: 1, end: 2147483646}]}}]", "", "0 a1 2147483647"},
		{flat + "replicas: 2, instances: [{name: a, ordinals: {discrete: [0]}}]", "0 1", "a0 1"},
		{flat + "replicas: 1, ordinals: {discrete: [3, 4]}, instances: [{name: a, replicas: 0}]", "a3", "3"},
		{flat + "replicas: 1, instances: [{name: a, ordinals: {discrete: [0, 1]}}]", "b0", "a1"},
		{flat + "replicas: 1, instances: [{name: a, ordinals: {discrete: [0]}}]", "b0", "a0"},
		{"replicas: 3, ordinals: {discrete: [9, 7, 8]}, offlineInstances: [w-8], instances: [{name: a}]", "", "7 9 a0"},

		{flat + "replicas: 1, offlineInstances: [w]", "", `error: the offline instance "w" has no ordinal`},
		{"replicas: 2, ordinals: {discrete: [4]}", "", "error: the component needs 2 ordinals, but has 1 that are not offline"},
		{flat + "replicas: 2, ordinals: {discrete: [4, 5]}, offlineInstances: [w-5]", "4 5",
			"error: the component needs 2 ordinals, but has 1 that are not offline"},
		{flat + "replicas: 2, ordinals: {ranges: [{start: 0, end: 9}]}, instances: [{name: a, ordinals: {discrete: [4]}}]", "",
			`error: the component and instance template "a" both list the ordinal 4`},
	} {
		spec, assigned := &appsv1.ClusterComponentSpec{}, Assignment{"another-0": "a"}
		if err := yaml.UnmarshalStrict([]byte("{"+c.spec+"}"), spec); err != nil {
			t.Fatal(err)
		}
		for entry := range strings.FieldsSeq(c.assigned) {
			template := strings.TrimRight(entry, "0123456789")
			assigned["w-"+strings.TrimPrefix(entry, template)] = template
		}
		instances, err := InstancesOf("w", spec, assigned)
		var entries []string
		settled := Assignment{}
		for _, i := range instances {
			entries, settled[i.Name] = append(entries, fmt.Sprint(i.Template, i.Ordinal)), i.Template
			if spec.FlatInstanceOrdinal && i.Name != fmt.Sprint("w-", i.Ordinal) {
				t.Errorf("%s: %+v", c.spec, i)
			}
		}
		got := strings.Join(entries, " ")
		if err != nil {
			got = "error: " + err.Error()
		}
		if got != c.want {
			t.Errorf("%s after %q: got %q, want %q", c.spec, c.assigned, got, c.want)
		}
		if again, _ := InstancesOf("w", spec, settled); !slices.Equal(again, instances) {
			t.Errorf("%s: %v became %v", c.spec, instances, again)
		}
	}
}
