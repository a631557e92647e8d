package reconfigure

import (
	"math/big"
	"regexp"
	"strings"

	"cuelang.org/go/cue"
	"k8s.io/apimachinery/pkg/api/resource"
)

var (
	amount = regexp.MustCompile(`^(-?\d{0,20})([A-Za-z]+)$`)

	bytesIn = map[string]int64{
		"b": 1, "k": 1 << 10, "kb": 1 << 10, "m": 1 << 20, "mb": 1 << 20, "g": 1 << 30, "gb": 1 << 30,
		"t": 1 << 40, "tb": 1 << 40, "p": 1 << 50, "pb": 1 << 50, "e": 1 << 60, "eb": 1 << 60,
	}
	millisecondsIn = map[string]int64{
		"ms": 1, "s": 1000, "m": 60_000, "min": 60_000, "h": 3_600_000, "hour": 3_600_000, "d": 86_400_000, "day": 86_400_000,
	}
)

// withUnit returns the integer that a text such as 8MB stands for, if an attribute of the parameter allows units. Otherwise it is nil.
func withUnit(parameter cue.Value, text string) *big.Int {
	if !amount.MatchString(text) {
		return nil
	}
	for _, attribute := range parameter.Attributes(cue.FieldAttr) {
		switch attribute.Name() {
		case "k8sResource":
			if quantity, err := resource.ParseQuantity(text); err == nil {
				return big.NewInt(quantity.Value())
			}
		case "storeResource":
			return inUnitsOf(attribute.Contents(), text, bytesIn)
		case "timeDurationResource":
			return inUnitsOf(attribute.Contents(), text, millisecondsIn)
		}
	}
	return nil
}

// inUnitsOf divides an amount by the schema's own unit, such as 8KB, if it has one.
func inUnitsOf(base, text string, units map[string]int64) *big.Int {
	n, unit := parseAmount(text, units), parseAmount(base, units)
	if n == nil || unit == nil || unit.Sign() == 0 {
		return n
	}
	return n.Quo(n, unit)
}

func parseAmount(text string, units map[string]int64) *big.Int {
	parts := amount.FindStringSubmatch(text)
	if parts == nil {
		return nil
	}
	n, isInt := new(big.Int).SetString(parts[1], 10)
	factor, known := units[strings.ToLower(parts[2])]
	if !isInt || !known {
		return nil
	}
	return n.Mul(n, big.NewInt(factor))
}
