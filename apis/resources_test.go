package apis

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/json"
)

func TestSameResource(t *testing.T) {
	for _, c := range []struct {
		name corev1.ResourceName
		a, b string
		want bool
	}{
		{"memory", "0.5Gi", "512Mi", true},
		{"memory", "0.6Gi", "644245094400m", true},
		{"memory", "0.6Gi", "644245095", true},
		{"memory", "0.6Gi", "644245094", false},
		{"memory", "1G", "1Gi", false},
		{"memory", "1e30", "2e30", false},
		{"cpu", "0.5", "500m", true},
		{"cpu", "500m", "1", false},
		{"cpu", "0.0001", "1m", true},
	} {
		a, b := resource.MustParse(c.a), resource.MustParse(c.b)
		if SameResource(c.name, a, b) != c.want || SameResource(c.name, b, a) != c.want {
			t.Errorf("SameResource(%s, %s, %s) is not %t", c.name, c.a, c.b, c.want)
		}
		if a.Cmp(resource.MustParse(c.a)) != 0 {
			t.Errorf("%s was changed to %s", c.a, &a)
		}
	}
}

func TestCheckResources(t *testing.T) {
	for spec, want := range map[string]string{
		`{}`: "<nil>",
		`{"requests":{"cpu":"2","memory":"1Gi"},"limits":{"memory":"1024Mi","hugepages-2Mi":"4Mi"}}`: "<nil>",
		`{"requests":{"cpu":"2"},"limits":{"cpu":"1500m"}}`:                                          "cpu request 2 is above its limit 1500m",
		`{"limits":{"memory":"-1Gi"}}`:                                                               "memory limit -1Gi is negative",
		`{"requests":{"gpu":"1"}}`:                                                                   `request "gpu" is not cpu, memory or hugepages-*`,
	} {
		var r corev1.ResourceRequirements
		if err := json.Unmarshal([]byte(spec), &r); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(CheckResources(r)); got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}
