package redact_test

import (
	"encoding/json"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fromYAML(cv *convert.Converter, kind record.Kind, manifest string) *record.Object {
	u := &unstructured.Unstructured{}
	if err := kjson.Unmarshal(must(yaml.YAMLToJSON([]byte(manifest))), &u.Object); err != nil {
		panic(err)
	}
	u.SetKind(kind.Name())
	return must(cv.Object(u))
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

func cluster(cv *convert.Converter, uid string, generation int, password string) *record.Object {
	return fromYAML(cv, record.KindCluster, fmt.Sprintf(
		`{"metadata":{"name":"orders","uid":%q,"generation":%d},"spec":{"componentSpecs":[{"env":[{"name":"PASSWORD","value":%s},{"name":"ZONE","value":"west"},{"name":"N","value":"1"}]}]}}`,
		uid, generation, must(json.Marshal(password))))
}
