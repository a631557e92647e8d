package model

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

func TestAnInitContainerCountsOnlyWhereItAsksForMore(t *testing.T) {
	asks := func(isInit bool, cpu, memory string) record.Container {
		requests := corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory)}
		return record.Container{Init: isInit, Resources: corev1.ResourceRequirements{Requests: requests}}
	}
	got := layout.DescribeResources(Requests([]record.Container{asks(false, "1", "1Gi"), asks(false, "2", "1Gi"), asks(true, "1", "8Gi")}))
	if want := "cpu: 3, memory: 8Gi"; got != want {
		t.Errorf("the pod requests %s, want %s", got, want)
	}
}
