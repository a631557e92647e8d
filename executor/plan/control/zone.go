package control

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // The image has no zone database.
)

// zoneName leaves out Local and localtime, which would mean something else on each machine.
var zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+)+$`)

var zones sync.Map

// zone is the one place where a planner reads anything but its view. Zone
// databases agree on the past, which is all that a replay asks about.
func zone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if known, found := zones.Load(name); found {
		return known.(*time.Location), nil
	}
	if zoneName.MatchString(name) {
		if location, err := time.LoadLocation(name); err == nil {
			zones.Store(name, location)
			return location, nil
		}
	}
	return nil, fmt.Errorf("%.80q is neither UTC nor a time zone as IANA spells it, such as Europe/Berlin", name)
}
