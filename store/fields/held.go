package fields

import (
	"regexp"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

var strategyType = regexp.MustCompile(`^(?:componentSpecs\[([^]]+)]|shardings\[([^]]+)]\.template)\.instanceUpdateStrategy\.type$`)

// Held reports whether a field's value in one version of a Cluster, which may be nil, is the OnDelete with which opslog holds a roll.
func Held(cluster *record.Object, field, value string) bool {
	if cluster == nil || value != string(appsv1.StrategyOnDelete) {
		return false
	}
	match := strategyType.FindStringSubmatch(field)
	return match != nil && cluster.Annotations[record.HeldPrefix+match[1]+match[2]] != ""
}
