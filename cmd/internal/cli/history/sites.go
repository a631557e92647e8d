package history

import (
	"fmt"
	"time"

	"github.com/opslog/opslog/executor/explain"
)

// listedSites is how many sites in good order are listed one by one.
const listedSites = 10

// siteNotes says how fresh a hub's answer is.
func siteNotes(sites []explain.Site, now time.Time) (notes []string) {
	var unlisted int
	var oldest time.Duration
	for _, site := range sites {
		if site.State == explain.SiteConnected && len(sites) > listedSites {
			unlisted, oldest = unlisted+1, max(oldest, now.Sub(site.LastContact))
		} else {
			notes = append(notes, fmt.Sprintf("Site %s: %s: %s.", site.Name, site.State, site.Summary))
		}
	}
	if unlisted > 0 {
		notes = append(notes, fmt.Sprintf("%s connected, each heard within %s; opslog hub sites lists them.", explain.Count(unlisted, "site"), explain.Duration(oldest)))
	}
	return notes
}

// siteFlag returns the flag with which a suggested command asks about the same site, after a space, or nothing.
func siteFlag(site string) string {
	if site == "" {
		return ""
	}
	return " --site " + site
}
