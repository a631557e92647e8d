package layout

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"
)

// leastMemory is the lowest limit that Docker accepts. Under it a runtime's own start-up is killed.
const leastMemory = 6 << 20

// TooLittleMemory reports whether no container can start under a memory limit. Zero is no limit.
func TooLittleMemory(limit resource.Quantity) bool {
	return limit.Sign() > 0 && limit.CmpInt64(leastMemory) < 0
}

// MemoryMeant returns the amount that a limit such as 700m or 512 is likely a slip for, or "".
func MemoryMeant(limit resource.Quantity) string {
	const smallestMi, largestMi = 64, 1 << 16
	switch thousandths := limit.MilliValue(); {
	case !TooLittleMemory(limit):
	case thousandths%1000 != 0 && thousandths < largestMi:
		return fmt.Sprintf("%dMi", thousandths)
	case limit.Value() < smallestMi:
		return fmt.Sprintf("%dGi", limit.Value())
	case limit.Value() < largestMi && limit.Format != resource.BinarySI:
		return fmt.Sprintf("%dMi", limit.Value())
	}
	return ""
}
